"""Occlusion saliency maps, which need no gradients."""

from collections.abc import Callable

import cv2
import numpy as np

# A grid cell is skipped if occluding it changes no pixel by more than this many gray levels.
MIN_OCCLUSION_CHANGE = 12


def render_occlusion_saliency(
    image: np.ndarray, fill: np.ndarray, grid_size: int, compute_effects: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return `image` tinted red where replacing a cell of a square grid with `fill` matters most.

    `compute_effects` receives the original image followed by its occluded copies, and returns the effect of
    each occlusion.
    """
    rows, columns = (np.arange(side) * grid_size // side for side in image.shape[:2])
    cell_by_pixel = rows[:, None] * grid_size + columns
    differs_from_fill = np.abs(image - fill.astype(float)).max(2) > MIN_OCCLUSION_CHANGE
    occluded_cells = np.unique(cell_by_pixel[differs_from_fill])
    # No pixel belongs to the cell -1, so the first image is the original.
    images = [np.where((cell_by_pixel == cell)[..., None], fill, image) for cell in (-1, *occluded_cells)]
    effects = np.zeros(grid_size**2)
    effects[occluded_cells] = compute_effects(np.array(images, np.uint8))
    saliency = (effects / max(effects.max(), 1e-9)).reshape(grid_size, grid_size)
    saliency = cv2.resize(saliency, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    opacity = 0.7 * saliency.clip(0, 1)[..., None]
    return ((1 - opacity) * image + opacity * (255, 30, 0)).astype(np.uint8)
