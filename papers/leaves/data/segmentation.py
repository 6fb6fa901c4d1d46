"""Segmentation of a leaf on a plain background, and its cutout: aligned, scaled and in neutral light."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from common.data.images import downscale_image

# The resolutions of the background fit and of the leaf mask, in pixels.
BACKGROUND_GRID_SIZE = 48
SEGMENTATION_SIZE = 224
# This is added before logarithms, so that the noise of dark pixels does not count as color.
LOG_OFFSET = 12
# Gray levels in a cutout.
BACKGROUND_LEVEL = 235
MAX_LEAF_LEVEL = 130
TYPICAL_LEAF_LEVEL = 50
# Distances between log colors.
MIN_CONTRAST = 0.15
MAX_BACKGROUND_RESIDUAL = 0.2
# The leaf is scaled to this fraction of the cutout's width or height, up to `MAX_ZOOM`.
FRAME_FILL_FRACTION = 0.94
MAX_ZOOM = 6
# The mask is dilated by a kernel of this size. Pixels outside the result become uniform background.
NEIGHBORHOOD_SIZE = 31
# The prior of a leaf's zero-mean log color in white light.
TYPICAL_LEAF_TINT = np.array([0.03, 0.25, -0.28])
LEAF_TINT_STD = 0.25

_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + LOG_OFFSET)
_X, _Y = (
    axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, BACKGROUND_GRID_SIZE, dtype=np.float32)] * 2)
)
_QUADRATIC_TERMS = np.stack([_X**0, _X, _Y, _X * _X, _X * _Y, _Y * _Y], 1)
_BORDER_MASK = np.maximum(abs(_X), abs(_Y)) > 0.8
# Two color axes, then brightness. Brightness has a lower weight, because shadows change it too.
_OPPONENT_COLOR_MATRIX = np.array([[1.06, -1.06, 0], [0.61, 0.61, -1.22], [0.24, 0.24, 0.24]], np.float32)


# A function that maps an image of any resolution into the target coordinate frame.
WarpFunction = Callable[[np.ndarray], np.ndarray]


class LeafSegmentation(NamedTuple):
    mask: np.ndarray  # At the resolution `SEGMENTATION_SIZE`.
    background: np.ndarray  # The estimated RGB image without the leaf.
    median_color: np.ndarray

    def dilate_mask(self, kernel_size: int) -> np.ndarray:
        return cv2.dilate(self.mask.view(np.uint8), np.ones((kernel_size, kernel_size))).astype(np.float32)

    def compute_alpha(self, photo: np.ndarray, background: np.ndarray, warp: WarpFunction) -> np.ndarray:
        """Return the fraction of each pixel of `photo` that the leaf covers.

        At the leaf's edge, this is the pixel's position between the background's color and the leaf's.
        """
        color_difference = self.median_color.astype(np.float32) - background
        alpha = _sum_channels((photo - background) * color_difference) / (
            _sum_channels(color_difference * color_difference) + 1
        )
        interior = cv2.erode(self.mask.view(np.uint8), np.ones((3, 3))).astype(np.float32)
        return np.maximum(alpha.clip(0, 1) * warp(self.dilate_mask(NEIGHBORHOOD_SIZE)), warp(interior))[
            ..., None
        ]


def _sum_channels(channels: np.ndarray) -> np.ndarray:
    return cv2.transform(channels, np.ones((1, 3)))


def _compute_color_distance(differences: np.ndarray) -> np.ndarray:
    opponent_colors = cv2.transform(differences, _OPPONENT_COLOR_MATRIX)
    return cv2.sqrt(_sum_channels(opponent_colors * opponent_colors))


def _fit_background(photo: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a quadratic fit to the log colors that resemble the border, and its median residual."""
    grid = cv2.resize(photo, (BACKGROUND_GRID_SIZE, BACKGROUND_GRID_SIZE), interpolation=cv2.INTER_AREA)
    log_colors = cv2.LUT(grid, _LOG_TABLE).reshape(-1, 3)
    distances = _compute_color_distance((log_colors - np.median(log_colors[_BORDER_MASK], 0))[None])[0]
    is_inlier = _BORDER_MASK & (distances <= np.quantile(distances[_BORDER_MASK], 0.7))
    for _ in range(4):
        terms = _QUADRATIC_TERMS[is_inlier]
        ridge_penalty = np.diag(np.float32([0, 0.25, 0.25, 0.75, 0.75, 0.75]))  # type: ignore[arg-type]
        surface = _QUADRATIC_TERMS @ np.linalg.solve(
            terms.T @ terms + ridge_penalty, terms.T @ log_colors[is_inlier]
        )
        distances = _compute_color_distance((log_colors - surface)[None])[0]
        residual = float(np.median(distances[is_inlier]))
        is_inlier = distances <= max(0.06, 3 * residual)
    return surface.reshape(BACKGROUND_GRID_SIZE, BACKGROUND_GRID_SIZE, 3), residual


def _select_leaf_components(candidates: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mask of the most salient central component with its leaflets, and its contrast."""
    component_count, labels, _, centroids = cv2.connectedComponentsWithStats(candidates.view(np.uint8))
    height, width = labels.shape
    border_labels = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    # A component that touches the border is likely a table or a shadow.
    border_contact = np.bincount(border_labels, minlength=component_count) / (0.05 * (height + width))
    center_offsets = np.square(np.nan_to_num(centroids) / (width, height) - 0.5).sum(1)
    saliency = np.bincount(labels[candidates], distances[candidates] ** 2, component_count)
    saliency *= np.exp(-16 * center_offsets) / (1 + border_contact**2)
    is_selected = saliency > saliency.max() * np.where(border_contact, 0.3, 0.03)
    return is_selected[labels], float(np.median(distances[labels == saliency.argmax()]))


def segment_leaf(photo: np.ndarray) -> LeafSegmentation | None:
    """Segment the leaf in an RGB `photo`. Return None if there is no foreground, or no plain background."""
    downscaled = downscale_image(photo, SEGMENTATION_SIZE)
    surface, residual = _fit_background(downscaled)
    log_background = cv2.resize(surface, downscaled.shape[1::-1])
    distances = _compute_color_distance(cv2.LUT(downscaled, _LOG_TABLE) - log_background)
    levels = cv2.convertScaleAbs(cv2.sqrt(distances), alpha=170)
    otsu_level, _ = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    candidates = distances > max((otsu_level / 170) ** 2, MIN_CONTRAST)
    if residual > MAX_BACKGROUND_RESIDUAL or np.count_nonzero(candidates) < 8:
        return None
    _, contrast = _select_leaf_components(candidates, distances)
    mask, _ = _select_leaf_components(distances > max(0.8 * MIN_CONTRAST, 0.45 * contrast), distances)
    leaf_pixels = downscaled[mask]
    median_color = np.median(leaf_pixels[:: 1 + len(leaf_pixels) // 500], 0)
    return LeafSegmentation(mask, cv2.exp(log_background) - LOG_OFFSET, median_color)


def _estimate_channel_gains(leaf: LeafSegmentation) -> np.ndarray:
    """Return the gain of each channel that corrects white balance and exposure.

    The background's tint is attributed to the illuminant only to the extent that the leaf shares it.
    """
    log_background = np.log(leaf.background[leaf.mask].mean(0).clip(min=0) + LOG_OFFSET)
    tint = log_background - log_background.mean()
    log_leaf_color = np.log(leaf.median_color + LOG_OFFSET)
    evidence = tint @ (log_leaf_color - log_leaf_color.mean() - TYPICAL_LEAF_TINT)
    illuminant_fraction = np.clip((evidence + LEAF_TINT_STD**2) / (tint @ tint + LEAF_TINT_STD**2), 0, 1)
    gains = BACKGROUND_LEVEL / np.exp(log_background.mean() + illuminant_fraction * tint)
    # A colored background, or one that is barely brighter than the leaf, is a poor reference for exposure.
    leaf_level = max(1, (gains * leaf.median_color).mean())
    paper_weight = np.exp(-np.square((1 - illuminant_fraction) * tint / LEAF_TINT_STD).mean())
    paper_weight *= np.interp(leaf_level, (MAX_LEAF_LEVEL, BACKGROUND_LEVEL), (1, 0))
    return (
        gains
        * min(leaf_level, MAX_LEAF_LEVEL) ** paper_weight
        * TYPICAL_LEAF_LEVEL ** (1 - paper_weight)
        / leaf_level
    )


def _compute_alignment(leaf: LeafSegmentation, size: tuple[int, int]) -> np.ndarray:
    """Return the affine map that makes the leaf's major axis horizontal and fits it into `size`.

    The sign of each axis follows the mask's skewness, so that the orientation is canonical.
    """
    points = cv2.findNonZero(leaf.mask.view(np.uint8)).reshape(-1, 2).astype(np.float32)
    centroid = points.mean(0)
    points -= centroid
    axes = np.linalg.eigh(points.T @ points)[1][:, ::-1].T
    coordinates = axes @ points.T
    signs = np.where((coordinates * coordinates * coordinates).sum(1, keepdims=True) < 0, -1, 1)
    axes = axes * signs
    coordinates = coordinates * signs
    low = coordinates.min(1)
    high = coordinates.max(1)
    zoom = min(*(FRAME_FILL_FRACTION * np.array(size) / (high - low + 2)), MAX_ZOOM)
    translation = (np.array(size) - 1) / 2 - zoom * (axes @ centroid + (low + high) / 2)
    return np.column_stack([zoom * axes, translation])


def extract_cutout(photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the leaf on white, at `size` (width, height). If no leaf is found, return the resized photo."""
    leaf = segment_leaf(photo)
    if leaf is None:
        landscape = np.rot90(photo) if photo.shape[0] > photo.shape[1] else photo
        return cv2.resize(landscape, size, interpolation=cv2.INTER_AREA)
    alignment = _compute_alignment(leaf, size)
    zoom = float(np.hypot(*alignment[0, :2]))
    # Downscaling before the warp prevents aliasing.
    photo = downscale_image(photo, max(leaf.mask.shape) * zoom * 1.2)

    def warp(
        image: np.ndarray, interpolation: int = cv2.INTER_LINEAR, border_mode: int = cv2.BORDER_CONSTANT
    ) -> np.ndarray:
        ratio = np.divide(leaf.mask.shape[::-1], image.shape[1::-1])
        image_to_mask = np.array(
            [[ratio[0], 0, (ratio[0] - 1) / 2], [0, ratio[1], (ratio[1] - 1) / 2], [0, 0, 1]]
        )
        return cv2.warpAffine(
            image, alignment @ image_to_mask, size, flags=interpolation, borderMode=border_mode
        )

    background = warp(leaf.background, border_mode=cv2.BORDER_REPLICATE)
    pixels = warp(photo, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    background_alpha = 1 - leaf.compute_alpha(pixels, background, warp)
    foreground = cv2.transform(pixels - background_alpha * background, np.diag(_estimate_channel_gains(leaf)))
    # Differences from the background are kept near the leaf, as the mask may miss pale stalks and fine teeth.
    neighborhood = warp(cv2.blur(leaf.dilate_mask(NEIGHBORHOOD_SIZE), (5, 5)))[..., None]
    return (
        (BACKGROUND_LEVEL + neighborhood * (foreground - (1 - background_alpha) * BACKGROUND_LEVEL))
        .clip(0, 255)
        .astype(np.uint8)
    )


def remove_shadow(cutout: np.ndarray) -> np.ndarray:
    """Return `cutout` with all pixels that are much paler than the blade set to the background level."""
    inverted = BACKGROUND_LEVEL - cutout.astype(np.float32)
    darkness = inverted.mean(2, keepdims=True)
    blade_darkness = np.median(darkness[darkness >= min(BACKGROUND_LEVEL / 4, darkness.max())]).clip(min=1)
    alpha = (darkness / blade_darkness).clip(0.3, 1)
    return (BACKGROUND_LEVEL - inverted / alpha * (2 * alpha - 0.8).clip(0, 1)).clip(0, 255).astype(np.uint8)
