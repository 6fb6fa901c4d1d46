"""Digitization of a card from an image, in which it is drawn filled or as a line."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from common.data.images import downscale_image, read_color
from common.errors import UnreadableError
from papers.oilwell.data.clutter import remove_ruled_lines, trim_captions

MAX_IMAGE_SIDE = 1600
# Marks with a lower contrast, out of 255, are grids, shading or JPEG noise.
MIN_CONTRAST = 48
# Binarization thresholds, as fractions of the largest contrast. The high one excludes a gray grid.
LOW_THRESHOLD_FRACTION = 0.3
HIGH_THRESHOLD_FRACTION = 0.55
# of a card's width and height
MIN_CARD_SIDE_PIXELS = 24
# The smallest width of a card, as a fraction of the image's width.
MIN_CARD_WIDTH_FRACTION = 0.1
NO_CARD_ERROR = (
    "no card is found in the picture; it must show one closed curve on a plain ground, clear of the axes"
)


def digitize_card(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and the load from 0 to 1, along the card's upper edge and back along its lower
    edge.
    """
    image = downscale_image(read_color(path, MAX_IMAGE_SIDE // 2), MAX_IMAGE_SIDE)
    shape = find_card_mask(image)
    columns = np.flatnonzero(shape.any(0))
    upper, lower = (edge[columns] for edge in _find_column_edges(shape))
    position = np.concatenate([columns, columns[::-1]])
    height = np.concatenate([upper, lower[::-1]])
    return (position - columns[0]) / np.ptp(columns), (height.max() - height) / np.ptp(height)


def find_card_mask(image: np.ndarray) -> np.ndarray:
    """Return the mask of the pixels on or within the card."""
    for mask in _generate_candidate_masks(image):
        contours = sorted(_find_closed_contours(mask), key=cv2.contourArea, reverse=True)
        if not contours:
            continue
        if len(contours) > 1 and cv2.contourArea(contours[1]) > 0.1 * cv2.contourArea(contours[0]):
            raise UnreadableError("the picture shows several closed curves; crop it to one card")
        shape = trim_captions(_rasterize_contour(contours[0], mask.shape, cv2.FILLED), mask)
        if shape is not None and _has_two_strokes(shape) and _has_uniform_interior(image, shape):
            return shape
    raise UnreadableError(NO_CARD_ERROR)


def _generate_candidate_masks(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each mask without its ruled lines, then with them, in case they were the card's own edges."""
    ruled_masks = []
    for masks in _generate_threshold_masks(image):
        cleaned_masks = [remove_ruled_lines(mask) for mask in masks]
        line_areas = [
            np.count_nonzero(mask != cleaned) for mask, cleaned in zip(masks, cleaned_masks, strict=True)
        ]
        ruled_masks += [mask for mask, area in zip(masks, line_areas, strict=True) if area]
        # A threshold that drops a gray grid is more exact than erasing the grid.
        yield from reversed(cleaned_masks) if line_areas[-1] < line_areas[0] / 2 else cleaned_masks
    yield from ruled_masks


def _generate_threshold_masks(image: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Yield the mask of colored pixels, then the masks of faint and strong contrast with each background."""
    chroma = _compute_channel_max(image) - (255 - _compute_channel_max(255 - image))
    yield [
        _threshold_contrast(
            cv2.subtract(chroma, np.full_like(chroma, np.median(_get_border_pixels(chroma)))),
            LOW_THRESHOLD_FRACTION,
        )
    ]
    # In a screenshot, the border's color can differ from the plot's background.
    for background in (_get_border_pixels(image), image[::4, ::4].reshape(-1, 3)):
        contrast = _compute_channel_max(cv2.absdiff(image, np.full_like(image, np.median(background, 0))))
        yield [
            _threshold_contrast(contrast, fraction)
            for fraction in (LOW_THRESHOLD_FRACTION, HIGH_THRESHOLD_FRACTION)
        ]


def _compute_channel_max(image: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(cv2.split(image))


def _get_border_pixels(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _threshold_contrast(contrast: np.ndarray, threshold_fraction: float) -> np.ndarray:
    """Binarize `contrast`, and close the gaps that a grid leaves where it is drawn over the curve."""
    mask = (contrast > max(MIN_CONTRAST, threshold_fraction * contrast.max())).astype(np.uint8)
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def _find_closed_contours(mask: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the outer contours that are large, uncropped, closed and not axes, even within a frame."""
    image_height, image_width = mask.shape
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, contour in enumerate(contours):
        left, top, width, height = cv2.boundingRect(contour)
        is_hole = hierarchy[0, index, 3] >= 0
        is_large = (
            min(width, height) >= MIN_CARD_SIDE_PIXELS and width >= MIN_CARD_WIDTH_FRACTION * image_width
        )
        is_uncropped = left > 0 and top > 0 and left + width < image_width and top + height < image_height
        if is_hole or not (is_large and is_uncropped):
            continue
        box = np.s_[top : top + height, left : left + width]
        shape = _rasterize_contour(contour, mask.shape, cv2.FILLED)[box]
        if _is_closed_curve(shape, mask[box]) and not _has_axes(
            _rasterize_contour(contour, mask.shape, 1)[box]
        ):
            yield contour


def _rasterize_contour(contour: np.ndarray, size: tuple[int, ...], thickness: int) -> np.ndarray:
    return cv2.drawContours(np.zeros(size, np.uint8), [contour], 0, (1,), thickness).astype(bool)


def _is_closed_curve(shape: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether `shape` has an interior. The filled contour of an open curve is only its line."""
    is_hollow = np.count_nonzero(shape & (mask == 0)) > 0.2 * np.count_nonzero(shape)
    depth = cv2.distanceTransform(np.pad(shape, 1).astype(np.uint8), cv2.DIST_L2, 3).max()
    return bool(is_hollow or depth > max(3, 0.04 * min(shape.shape)))


def _has_axes(contour_mask: np.ndarray) -> bool:
    """Return whether `contour_mask` has ruled lines along its bottom and left, as a frame or axes have."""
    height, width = contour_mask.shape
    bottom_coverage = contour_mask[-height // 8 :].mean(1)
    left_coverage = contour_mask[:, : width // 8].mean(0)
    return bool(bottom_coverage.max() > 0.8 and left_coverage.max() > 0.8)


def _find_column_edges(shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last set row in each column of `shape`."""
    return shape.argmax(0), len(shape) - 1 - shape[::-1].argmax(0)


def _has_two_strokes(shape: np.ndarray) -> bool:
    """Return whether `shape` is nearly solid in each column, as the rods pass each position only twice."""
    upper, lower = _find_column_edges(shape[:, shape.any(0)])
    return bool(shape.sum() > 0.95 * (lower - upper + 1).sum())


def _has_uniform_interior(image: np.ndarray, shape: np.ndarray) -> bool:
    """Return whether the interior of `shape` has one color, as in a drawing and unlike in a photo."""
    depth = cv2.distanceTransform(shape.astype(np.uint8), cv2.DIST_L2, 3)
    inside = image[depth >= depth.max() / 2].astype(int)
    return bool(np.mean(np.abs(inside - np.median(inside, 0)).max(1) <= 1) > 0.35)
