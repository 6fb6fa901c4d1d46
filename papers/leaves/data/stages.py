"""A photo at each stage of preprocessing."""

from pathlib import Path

import numpy as np

from papers.leaves.config import PreprocessConfig
from papers.leaves.data.preprocess import CUTOUT_READ_SIZE, resize_to_square
from papers.leaves.data.read import read_photo
from papers.leaves.data.segmentation import extract_cutout, segment_leaf
from papers.leaves.data.views import INFERENCE_VIEWS, render_views


def render_preprocessing_stages(file: Path, config: PreprocessConfig) -> dict[str, np.ndarray]:
    """Return the image after each preprocessing stage, by stage name."""
    photo = read_photo(file, CUTOUT_READ_SIZE)
    side = config.size
    if not config.is_embedding:
        return {"photo": photo, f"{side}x{side}": resize_to_square(read_photo(file, side), side)}
    leaf = segment_leaf(photo)
    mask = np.zeros(photo.shape[:2], bool) if leaf is None else leaf.mask
    cutout = extract_cutout(photo, config.image_size)
    return {
        "photo": photo,
        "leaf found": np.where(mask, 255, 0).astype(np.uint8),
        "cut out": cutout,
        "views": np.vstack(render_views(cutout, INFERENCE_VIEWS)),
    }
