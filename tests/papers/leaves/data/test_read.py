import pickle
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from common.data.dataset import open_data
from common.errors import UserError
from papers.leaves.data.read import read_photo
from papers.leaves.data.segmentation import BACKGROUND_LEVEL, extract_cutout, segment_leaf
from papers.leaves.data.simulate import render_leaf, sample_leaf_shape
from papers.leaves.paper import PAPER

CUTOUT_SIZE = 182, 140


@pytest.fixture
def photo_directory(leaf_dataset, tmp_path):
    return shutil.copytree(leaf_dataset, tmp_path / "photos")


def test_read_ignores_system_files_and_reports_truncated_photo(photo_directory, capsys):
    for name in (".DS_Store", "species 1/._1.jpg", "species 1/Thumbs.db"):
        (photo_directory / name).write_bytes(b"\0\5\x16\7")
    (photo_directory / "species 2/1.jpg").rename(photo_directory / "species 2/лист 叶.JPG")
    (photo_directory / "species 3/1.jpg").write_bytes(
        (photo_directory / "species 3/1.jpg").read_bytes()[:3000]
    )
    data = open_data(PAPER, str(photo_directory)).trainable(PAPER.config().preprocess)
    assert (len(data.samples), len(data.outputs)) == (95, 8)
    assert "species 3/1.jpg: the image is damaged or cut off" in capsys.readouterr().err


def test_only_near_duplicates_share_group(photo_directory):
    photo = Image.open(photo_directory / "species 1/1.jpg")
    photo.resize((700, 700)).save(photo_directory / "species 1/larger.png")
    photo.transpose(Image.Transpose.ROTATE_90).save(photo_directory / "species 1/rotated.jpg", quality=70)
    photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(photo_directory / "species 1/mirrored.webp")
    assert sorted(np.bincount(open_data(PAPER, str(photo_directory)).groups)) == [1] * 95 + [4]


def test_duplicate_with_conflicting_labels_is_reported_and_skipped(photo_directory):
    Image.open(photo_directory / "species 1/1.jpg").save(photo_directory / "species 2/duplicate.png")
    samples = open_data(PAPER, str(photo_directory)).samples
    assert len(samples) == 95
    (note,) = samples.notes
    assert "species 1/1.jpg" in note
    assert "species 2/duplicate.png" in note


def test_duplicates_are_found_across_sources(photo_directory, tmp_path):
    for species, name in (("species 1", "1"), ("species 3", "2")):
        directory = tmp_path / "more" / species
        directory.mkdir(parents=True)
        Image.open(photo_directory / f"species 1/{name}.jpg").resize((300, 300)).save(
            directory / "duplicate.png"
        )
    data = open_data(PAPER, [photo_directory, tmp_path / "more"])
    group = dict(zip(data.samples.ids, data.groups, strict=True))
    assert (
        group[str(photo_directory / "species 1/1.jpg")]
        == group[str(tmp_path / "more/species 1/duplicate.png")]
    )
    assert sorted(np.bincount(data.groups)) == [1] * 94 + [2]
    assert "several species" in data.samples.notes[0]
    assert str(photo_directory / "species 1/2.jpg") not in group


def test_channels_are_swapped_only_for_builtin_dataset(tmp_path, monkeypatch):
    directory = tmp_path / "leaves/leafsnap"
    (directory / "oak").mkdir(parents=True)
    Image.new("RGB", (64, 64), (200, 100, 0)).save(directory / "oak/1-0.jpg")
    monkeypatch.setattr("common.data.dataset.fetch_dataset", lambda *_: directory)
    by_path = open_data(PAPER, str(directory))
    builtin = open_data(PAPER, "leafsnap")
    assert (by_path.duplicate_digests, by_path.fingerprint) == (
        builtin.duplicate_digests,
        builtin.fingerprint,
    )
    for data, color in ((by_path, (200, 100, 0)), (builtin, (0, 100, 200))):
        inputs = data.preprocess(PAPER.config().preprocess).values
        np.testing.assert_allclose(inputs.mean((0, 2, 3)), color, atol=2)
        copied = pickle.loads(pickle.dumps(data.samples.raw[0]))  # A worker process receives a pickled path.
        np.testing.assert_allclose(read_photo(copied, 64).mean((0, 1)), color, atol=2)


def test_leafsnap_lab_is_grouped_by_tree_and_by_duplicate(leaf_dataset, tmp_path, monkeypatch):
    source_numbers = {"a1-01-1": 1, "a1-02-3-170": 2, "a2-01-1": 3, "a3-01-1": 4, "a3-02-1": 5, "a4-01-1": 4}
    (tmp_path / "oak").mkdir()
    for name, number in source_numbers.items():
        photo = Image.open(leaf_dataset / f"species 1/{number}.jpg")
        photo.save(tmp_path / f"oak/{name}.jpg", quality=80 if name == "a4-01-1" else 90)
    monkeypatch.setattr("common.data.dataset.fetch_dataset", lambda *_: tmp_path)
    data = open_data(PAPER, "leafsnap-lab")
    assert data.groups.tolist() == [0, 0, 1, 2, 2, 2]
    assert "6 photos in 3 trees" in data.describe()
    assert "6 photos in 5 distinct images" in open_data(PAPER, str(tmp_path)).describe()


def test_rulers_are_cropped_only_for_builtin_dataset(tmp_path, monkeypatch):
    photo = Image.new("RGB", (400, 300), "black")
    photo.paste("white", (0, 0, 300, 225))
    (tmp_path / "oak").mkdir()
    photo.save(tmp_path / "oak/a1-01-1.png")
    monkeypatch.setattr("common.data.dataset.fetch_dataset", lambda *_: tmp_path)
    preprocess_config = PAPER.config().preprocess
    assert open_data(PAPER, "leafsnap-lab").preprocess(preprocess_config).values.min() == 255
    assert open_data(PAPER, str(tmp_path)).preprocess(preprocess_config).values.min() == 0


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("flavia", "640 photos in 640 distinct images, 32 classes"),
        ("leafsnap-lab", "2,202 photos in 582 trees, 185 classes"),
    ],
)
def test_real_dataset_has_documented_counts(real_dataset, name, description):
    real_dataset(f"leaves/{name}")
    assert open_data(PAPER, name).describe() == f"{name}: {description}"


def test_read_rejects_photos_without_species_directories(leaf_dataset):
    with pytest.raises(UserError, match="a directory for each species"):
        PAPER.read(leaf_dataset / "species 1")


def test_leafsnap_subset_is_seeded_and_has_correct_colors(real_dataset):
    real_dataset("leaves/leafsnap")
    data = open_data(PAPER, "leafsnap")
    config = PAPER.config()
    first, same, other = (data.select_protocol_subset(config.changed({"seed": seed})) for seed in (0, 0, 1))
    assert np.bincount(first.targets).tolist() == [20] * 30
    assert first.samples.ids == same.samples.ids != other.samples.ids
    red, green, blue = np.mean(
        [segment_leaf(read_photo(file, 256)).median_color for file in first.samples.raw[::10]], 0
    )
    assert green > red > blue


def extract_blade_mask(cutout):
    """Return the blade's mask, cropped to its bounding box, because a detected stalk changes the zoom."""
    mask = cv2.morphologyEx(
        np.uint8(cutout.mean(2) < 0.7 * BACKGROUND_LEVEL), cv2.MORPH_OPEN, np.ones((9, 9))
    )
    left, top, width, height = cv2.boundingRect(mask)
    return cv2.resize(mask[top : top + height, left : left + width], CUTOUT_SIZE)


def compute_blade_iou(first, second):
    """Return the highest IoU of the two blades over all mirrorings."""
    first = extract_blade_mask(first)
    second = extract_blade_mask(second)
    flipped = (np.flip(second, axes) for axes in ((), 0, 1, (0, 1)))
    return max((first & other).sum() / (first | other).sum() for other in flipped)


@settings(max_examples=20)
@given(
    st.integers(0, 999), st.floats(0, 360), st.sampled_from([(255, 255, 255), (40, 70, 200), (220, 60, 50)])
)
def test_cutout_is_invariant_to_rotation_and_background(seed, angle, background):
    rng = np.random.default_rng(seed)
    photo = render_leaf(sample_leaf_shape(rng)._replace(breadth=0.45), rng)
    leaf = photo.mean(2) < 0.8 * cv2.morphologyEx(photo.mean(2), cv2.MORPH_CLOSE, np.ones((99, 99)))
    perturbed = Image.fromarray(np.where(leaf[..., None], photo, background).astype(np.uint8))
    perturbed = perturbed.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=background)
    cutout = extract_cutout(np.asarray(perturbed), CUTOUT_SIZE)
    assert compute_blade_iou(extract_cutout(photo, CUTOUT_SIZE), cutout) > 0.85
    assert np.abs(np.median(cutout[[0, -1]], (0, 1)) - BACKGROUND_LEVEL).max() < 6
