import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from common.data import images
from common.data.images import find_images, read_color, read_grey
from common.errors import UnreadableError, UserError

NOISE = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("images")


def save_image(path, image):
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return path


@given(
    arrays(st.sampled_from([np.uint8, np.uint16]), array_shapes(min_dims=2, max_dims=2, max_side=9)),
    st.sampled_from([".png", ".TIF"]),
    st.booleans(),
)
def test_read_grey_preserves_bit_depth(image_directory, gray_image, suffix, is_color):
    decoded_image = read_grey(
        save_image(
            image_directory / f"熔池 1{suffix}", np.dstack([gray_image] * 3) if is_color else gray_image
        )
    )
    assert decoded_image.dtype == gray_image.dtype
    np.testing.assert_allclose(decoded_image, gray_image, atol=is_color)


@given(st.sampled_from([".png", ".jpg", ".bmp", ".tif", ".webp"]), st.floats(0, 0.9))
def test_read_grey_rejects_truncated_file(image_directory, suffix, fraction):
    path = save_image(image_directory / f"truncated{suffix}", NOISE)
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(UnreadableError):
        read_grey(path)


def test_corrupt_file_produces_no_library_output(tmp_path, capfd):
    for suffix in (".png", ".bmp", ".tif"):
        path = save_image(tmp_path / f"truncated{suffix}", NOISE)
        path.write_bytes(path.read_bytes()[:2000])
        with pytest.raises(UnreadableError):
            read_grey(path)
    assert capfd.readouterr().err == ""


def test_read_grey_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(NOISE).save(tmp_path / "rotated.jpg", exif=exif)
    assert read_grey(tmp_path / "rotated.jpg").shape == (80, 60)


def test_read_grey_rejects_stacks_and_oversized_images(tmp_path, monkeypatch):
    Image.fromarray(NOISE).save(tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(NOISE)])
    with pytest.raises(UnreadableError, match="stack"):
        read_grey(tmp_path / "stack.tif")
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="limit"):
        read_grey(save_image(tmp_path / "large.png", NOISE))


def test_find_images_sorts_naturally_and_skips_hidden_files_and_link_cycles(tmp_path):
    for name in (
        "f10.PNG",
        "f9.png",
        "._f9.png",
        "Thumbs.db",
        ".hidden/f1.png",
        "__MACOSX/f1.png",
        "run/f1.jpg",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "run/loop").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path)] == [
        "f9.png",
        "f10.PNG",
        "run/f1.jpg",
    ]


def test_find_images_rejects_empty_directory(tmp_path):
    with pytest.raises(UserError, match=f"{tmp_path}: no images"):
        find_images(tmp_path)


LEAF = np.full((60, 80, 3), 255, np.uint8)
LEAF[:32, :48] = 40, 120, 30


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.tif", "CMYK"),
        ("a.webp", "RGB"),
        ("a.avif", "RGB"),
        ("a.png", "P"),
        ("a.HEIC", "RGB"),
    ],
)
@pytest.mark.parametrize("is_rotated", [False, True])
def test_read_color_returns_upright_rgb_for_every_format(tmp_path, name, mode, is_rotated):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6 if is_rotated else 1
    image = Image.fromarray(np.rot90(LEAF) if is_rotated else LEAF).convert(
        mode, palette=Image.Palette.ADAPTIVE
    )
    image.save(tmp_path / name, exif=exif.tobytes())
    assert np.abs(read_color(tmp_path / name, 60) - LEAF.astype(int)).mean() < 4
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(UnreadableError):
        read_color(tmp_path / name, 60)


def test_read_color_converts_alpha_and_grayscale(tmp_path):
    opaque = LEAF[..., :1] < 255
    Image.fromarray(np.dstack([LEAF * opaque, np.uint8(255) * opaque])).save(tmp_path / "clear.png")
    np.testing.assert_array_equal(read_color(tmp_path / "clear.png", 60), LEAF)
    for gray_image in (LEAF[..., 1], LEAF[..., 1].astype(np.uint16) * 257):
        np.testing.assert_array_equal(
            read_color(save_image(tmp_path / "gray.png", gray_image), 60), LEAF[..., [1, 1, 1]]
        )


def test_read_color_reduces_large_jpeg(tmp_path):
    Image.fromarray(LEAF).resize((8000, 6000), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    assert read_color(tmp_path / "large.jpg", 512).shape == (750, 1000, 3)
