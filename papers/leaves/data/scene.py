"""Analysis of a photo's scene: a descriptor of its background, and its number of leaves."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from common.data.cache import get_cached_file_array
from common.data.code_digest import compute_code_digest
from common.data.samples import preprocess_each
from papers.leaves.data.read import read_photo
from papers.leaves.data.segmentation import LOG_OFFSET, segment_leaf

# The background is measured on the border of a thumbnail. Both sizes are in pixels.
THUMBNAIL_SIZE = 64
BORDER_WIDTH = 8
# A background with more texture counts as cluttered.
MAX_PLAIN_TEXTURE = 0.02
# This is added before the logarithm. Only scans have less texture.
TEXTURE_OFFSET = 0.002
# A connected component counts as a leaf if it has this fraction of the largest one's area.
MIN_LEAF_AREA_RATIO = 0.25
_BORDER_MASK = np.pad(
    np.zeros((THUMBNAIL_SIZE - 2 * BORDER_WIDTH,) * 2, bool), BORDER_WIDTH, constant_values=True
)


def _measure_border(photo: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the border's median log color, and its texture as the median deviation from the local mean."""
    log_colors = np.log(
        cv2.resize(photo, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
        + np.float32(LOG_OFFSET)
    )
    deviations = np.abs(log_colors - cv2.blur(log_colors, (5, 5))).mean(2)
    return np.median(log_colors[_BORDER_MASK], 0), float(np.median(deviations[_BORDER_MASK]))


def compute_background_descriptor(photo: np.ndarray) -> np.ndarray:
    """Return two tints, brightness and log texture, scaled so that a difference of 1 is clearly visible."""
    (red, green, blue), texture = _measure_border(photo)
    tints = 5 * (red - green), 5 * ((red + green) / 2 - blue)
    return np.array([*tints, red + green + blue, np.log(texture + TEXTURE_OFFSET)], np.float32)


def is_cluttered(descriptors: np.ndarray) -> np.ndarray:
    return descriptors[..., 3] > np.log(MAX_PLAIN_TEXTURE + TEXTURE_OFFSET)


def read_background_descriptors(files: Sequence[Path]) -> np.ndarray:
    """Return the background descriptor of each file, cached by its content hash."""

    def read_descriptor(file: Path) -> np.ndarray:
        return compute_background_descriptor(read_photo(file, 4 * THUMBNAIL_SIZE))

    def read_descriptor_cached(file: Path) -> np.ndarray:
        # `read_photo` selects its correction by the type of the path.
        return get_cached_file_array(
            f"leaves/backgrounds-{cache_key}-{type(file).__name__}", file, read_descriptor
        )

    cache_key = compute_code_digest(read_descriptor)
    return preprocess_each(read_descriptor_cached, files, (4,), np.float32).values


def count_leaves(photo: np.ndarray) -> int:
    """Count the leaves on a plain background. Leaflets that almost touch count as one leaf."""
    leaf = segment_leaf(photo)
    if leaf is None:
        return 0
    _, component_labels = cv2.connectedComponents(leaf.dilate_mask(7).astype(np.uint8))
    areas = np.bincount(component_labels[leaf.mask])
    return int((areas >= MIN_LEAF_AREA_RATIO * areas.max()).sum())
