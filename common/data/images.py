"""Listing, decoding and resizing of images."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from common.data.directories import find_files
from common.errors import UnreadableError

IMAGE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".heic",
    ".heif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
}
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "AVIF")
FORMAT_DESCRIPTION = "AVIF, BMP, HEIC, JPEG, PNG, TIFF or WebP"
MAX_PIXELS = 65_000_000
MAX_FILE_BYTES = 512 * 2**20

# Silence OpenCV and Pillow, so that a corrupt file produces only our one-line message.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # 0 is silent; the function moved in OpenCV 4.13
warnings.filterwarnings("ignore", module=r"PIL\.")


def find_images(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the images under it in natural order."""
    return find_files(path, IMAGE_SUFFIXES, f"images ({FORMAT_DESCRIPTION})")


def read_grey(path: Path | np.ndarray) -> np.ndarray:
    """Read an image or array as grayscale at its own depth (uint8 or uint16), in EXIF orientation."""
    if isinstance(path, np.ndarray):
        pixels = _validate_pixels(path)
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    with _open_image(path) as (lazy_image, content):
        if lazy_image.format in ("AVIF", "HEIF"):
            return np.asarray(lazy_image.convert("L"))
        lazy_image.verify()
    # Unlike Pillow, OpenCV keeps the depth of a 16-bit color image.
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise UnreadableError("the image is damaged or cut off")
    if image.dtype not in (np.uint8, np.uint16):
        raise UnreadableError(f"its pixels are {image.dtype}; 8-bit and 16-bit images are read")
    return image


def read_color(path: Path | np.ndarray, min_side: int) -> np.ndarray:
    """Read an image or array as 8-bit RGB, with EXIF orientation applied and transparency on white.

    A large image is reduced by an integer factor that leaves its shorter side at least `min_side` pixels.
    """
    if isinstance(path, np.ndarray):
        pixels = _validate_pixels(path)
        return _convert_to_rgb(
            Image.fromarray(pixels if pixels.dtype == np.uint8 else normalize_brightness(pixels)), min_side
        )
    with _open_image(path) as (image, _):
        image.draft(None, (min_side, min_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _convert_to_rgb(image, min_side)


def _convert_to_rgb(image: Image.Image, min_side: int) -> np.ndarray:
    """Convert `image` to 8-bit RGB, reduced as far as its shorter side stays at least `min_side`."""
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(normalize_brightness(np.asarray(image, np.float32)))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    reduction_factor = min(image.size) // min_side
    if reduction_factor > 1:
        image = image.reduce(reduction_factor)
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new(mode, image.size, "white"), image).convert("RGB")
    return np.asarray(image)


def _validate_pixels(pixels: np.ndarray) -> np.ndarray:
    """Check the shape and dtype of an in-memory image, and return it as a contiguous array."""
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    has_valid_shape = pixels.size and pixels.ndim > 1 and pixels.shape[2:] in ((), (3,), (4,))
    if not has_valid_shape or pixels.dtype not in (np.uint8, np.uint16):
        raise UnreadableError(
            f"an image must be grayscale, RGB or RGBA in uint8 or uint16, not {pixels.dtype} {pixels.shape}"
        )
    return np.ascontiguousarray(pixels)


@contextmanager
def _open_image(path: Path) -> Iterator[tuple[Image.Image, bytes]]:
    """Yield the image at `path`, not yet decoded, and the file's bytes.

    Raises `UnreadableError` if it exceeds a size limit, or if decoding fails in the block.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
        content = path.read_bytes()
    except OSError as error:
        raise UnreadableError(str(error.strerror)) from None
    is_heif = content[4:8] == b"ftyp"
    if is_heif:
        from pillow_heif import register_heif_opener

        register_heif_opener()
    try:
        with Image.open(
            io.BytesIO(content), formats=(*PILLOW_FORMATS, "HEIF") if is_heif else PILLOW_FORMATS
        ) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "TIFF" and getattr(image, "is_animated", False):
                raise UnreadableError("it is a stack of several images; save each as a file")
            yield image, content
    except Image.DecompressionBombError:
        raise UnreadableError(
            f"the image is larger than the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from None
    except Image.UnidentifiedImageError:
        raise UnreadableError(f"not a readable {FORMAT_DESCRIPTION} image") from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError):
        raise UnreadableError("the image is damaged or cut off") from None


def downscale_image(image: np.ndarray, max_side: float) -> np.ndarray:
    """Resize `image` so that its longer side is at most `max_side` pixels. It is never enlarged."""
    height, width = image.shape[:2]
    scale = max_side / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if scale < 1 else image


def create_thumbnail(image: np.ndarray, max_side: int = 192) -> np.ndarray:
    """Return an 8-bit copy with normalized brightness and at most `max_side` pixels per side."""
    return normalize_brightness(downscale_image(image, max_side))


def normalize_brightness(image: np.ndarray) -> np.ndarray:
    """Scale `image` to uint8 with a maximum of 255, whatever its bit depth and exposure."""
    return cv2.convertScaleAbs(image, alpha=255 / (float(image.max()) or 1))
