"""Label-preserving perturbations of test photos."""

from functools import partial

import cv2
import numpy as np

from common.data.dataset import Dataset
from papers.leaves.data.preprocess import CUTOUT_READ_SIZE
from papers.leaves.data.read import read_photo
from papers.leaves.data.segmentation import segment_leaf

SWAPPED_BACKGROUND = "background and white balance of another species"
ROTATED = "turned by any angle"
COLORED_BACKGROUND = "on a colored background"
SCANNED = "as scanned, on pure white"
PERTURBATIONS = SWAPPED_BACKGROUND, ROTATED, COLORED_BACKGROUND, SCANNED


def perturb_photo(data: Dataset, index: int, perturbation: str) -> np.ndarray:
    """Return the photo at `index` with `perturbation` applied. The index is also the random seed."""
    rng = np.random.default_rng(index)
    photo = read_photo(data.samples.raw[index], CUTOUT_READ_SIZE)
    size = photo.shape[1::-1]
    if perturbation == ROTATED:
        rotation = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(0, 360), 1)
        return cv2.warpAffine(photo, rotation, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    leaf = segment_leaf(photo)
    if not leaf:
        return photo
    background = cv2.resize(leaf.background, size)
    alpha = leaf.compute_alpha(photo, background, partial(cv2.resize, dsize=size))
    old_illuminant = background.mean((0, 1)).clip(min=1)
    if perturbation == SWAPPED_BACKGROUND:
        donor_file = data.samples.raw[rng.choice(np.flatnonzero(data.targets != data.targets[index]))]
        new_background = cv2.resize(_extract_background(read_photo(donor_file, CUTOUT_READ_SIZE)), size)
        new_illuminant = new_background.mean((0, 1))
    elif perturbation == COLORED_BACKGROUND:
        new_background = np.full(photo.shape, old_illuminant.mean()) * rng.uniform(0.05, 1, 3)
        new_illuminant = old_illuminant.mean()
    else:
        new_background = np.full(photo.shape, 255.0)
        new_illuminant = 255
    foreground = (photo - (1 - alpha) * background) / alpha.clip(min=0.3) * new_illuminant / old_illuminant
    alpha = (2 * alpha - 0.8).clip(0, 1)  # Sharpening the matte removes the leaf's shadow.
    return (alpha * foreground + (1 - alpha) * new_background).clip(0, 255).astype(np.uint8)


def _extract_background(photo: np.ndarray) -> np.ndarray:
    """Return the background with its texture and shadows, and the fitted surface in place of the leaf."""
    leaf = segment_leaf(photo)
    if not leaf:
        return photo.astype(np.float32)
    leaf_weight = cv2.blur(leaf.dilate_mask(21), (13, 13))
    leaf_weight = cv2.resize(leaf_weight, photo.shape[1::-1])
    background = cv2.resize(leaf.background, photo.shape[1::-1])
    return photo + leaf_weight[..., None] * (background - photo)
