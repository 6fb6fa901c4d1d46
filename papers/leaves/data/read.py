"""Reading of photos, with one directory for each species."""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from common.data.directories import is_in_test_directory, list_parent_names
from common.data.images import find_images, read_color
from common.data.samples import Samples
from common.errors import UserError
from common.utils.text import format_count


class SwappedChannelsPath(type(Path())):  # type: ignore[misc]
    """The path of a photo that was saved with its red and blue channels swapped."""


class RulerPhotoPath(type(Path())):  # type: ignore[misc]
    """The path of a photo with a ruler and a color chart along its right and bottom edges."""


# The size of a photo in a report, in pixels.
REPORT_IMAGE_SIZE = 160
# The fraction of the width and of the height, from the top left corner, that is kept of a `RulerPhotoPath`.
RULER_FREE_FRACTION = 0.7


def read_photo(path: Path, side: int) -> np.ndarray:
    """Read an RGB photo, reduced to no less than `side` pixels, with the correction for its path type."""
    if isinstance(path, RulerPhotoPath):
        photo = read_color(path, math.ceil(side / RULER_FREE_FRACTION))
        height, width = (math.ceil(length * RULER_FREE_FRACTION) for length in photo.shape[:2])
        return np.ascontiguousarray(photo[:height, :width])
    photo = read_color(path, side)
    return cv2.cvtColor(photo, cv2.COLOR_BGR2RGB) if isinstance(path, SwappedChannelsPath) else photo


def read_unlabeled_photos(path: Path) -> Samples:
    files = find_images(path)
    return Samples([str(file) for file in files], files)


def read_labeled_photos(root: Path) -> Samples:
    """Read the photos under `root`, each labeled with the name of its species directory."""
    parents_by_file = (
        {file: list_parent_names(root, file) for file in find_images(root)} if root.is_dir() else {}
    )
    species_by_file = {file: parents[0] for file, parents in parents_by_file.items() if parents}
    if not species_by_file:
        raise UserError(f"{root}: training needs a directory for each species, with its photos inside")
    files = list(species_by_file)
    unlabeled_count = len(parents_by_file) - len(species_by_file)
    notes = (
        [f"Skipped {format_count(unlabeled_count, 'photo')} outside any species directory."]
        if unlabeled_count
        else []
    )
    ids = [str(file) for file in files]
    test_ids = frozenset(str(file) for file in files if is_in_test_directory(root, file))
    return Samples(ids, files, list(species_by_file.values()), ids, tuple(notes), test_ids)


def read_leafsnap(directory: Path) -> Samples:
    """Read the built-in dataset `leafsnap`, whose files have their red and blue channels swapped."""
    samples = read_labeled_photos(directory)
    return replace(samples, raw=[SwappedChannelsPath(file) for file in samples.raw])


def read_leafsnap_lab(directory: Path) -> Samples:
    """Read the built-in dataset `leafsnap-lab`, grouped by the tree in each `<tree>-<leaf>-<shot>.jpg`.

    The rulers are cropped, because their position identifies the photo session, and with it the species.
    """
    samples = read_labeled_photos(directory)
    trees = [file.name.partition("-")[0] for file in samples.raw]
    return replace(samples, raw=[RulerPhotoPath(file) for file in samples.raw], groups=trees)
