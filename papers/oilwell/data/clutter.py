"""Removal of grid lines and captions from the binary mask of a card's image."""

from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

# A ruled line's minimum length, longest gap and minimum ink, in fractions of the image's side along it.
MIN_LINE_LENGTH = 0.5
MAX_DASH_GAP = 0.025
MIN_LINE_COVERAGE = 0.12
# These are fractions of the longer side of the card's bounding box.
CAPTION_HEIGHT = 0.05
CAPTION_DISTANCE = 0.025
MAX_TRIMMED_HEIGHT = 0.12
MIN_TAIL_LENGTH = 0.08
# Smaller holes, as a fraction of the area of all holes, are the insides of letters.
MIN_HOLE_AREA = 0.02
# The smallest gap between two contacts with a line. A crossing line splits one contact by less.
MIN_GAP_PIXELS = 7
# The smallest width after trimming, as a fraction of the width before.
MIN_TRIMMED_WIDTH = 0.6


class Span(NamedTuple):
    """A half-open range of indices."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


def remove_ruled_lines(mask: np.ndarray) -> np.ndarray:
    """Erase solid and dashed horizontal and vertical lines, except where a curve crosses or follows them."""
    row_bands = _find_ruled_bands(mask)
    column_bands = _find_ruled_bands(np.ascontiguousarray(mask.T))
    if not row_bands and not column_bands:
        return mask
    is_ruled = np.zeros(mask.shape, bool)
    for view, bands in ((is_ruled, row_bands), (is_ruled.T, column_bands)):
        for band in bands:
            view[band.start : band.stop] = True
    remainder = np.where(is_ruled, np.uint8(0), mask)
    result = remainder.copy()
    _restore_curve(result, mask, remainder, row_bands)
    _restore_curve(result.T, mask.T, remainder.T, column_bands)
    # A curve that passes through an intersection of two lines touches neither from both sides.
    for rows, columns in product(row_bands, column_bands):
        neighborhood = np.s_[
            max(rows.start - 2, 0) : rows.stop + 2, max(columns.start - 2, 0) : columns.stop + 2
        ]
        if result[neighborhood].any():
            result[neighborhood] = mask[neighborhood]
    return result


def _find_ruled_bands(mask: np.ndarray) -> list[Span]:
    """Return the rows of each thin horizontal line, with a margin of one row for antialiasing."""
    height, width = mask.shape
    max_thickness = max(5, max(mask.shape) // 150) | 1
    coverage = mask.mean(1, dtype=np.float32)[:, None]
    excess = cv2.morphologyEx(coverage, cv2.MORPH_TOPHAT, np.ones((max_thickness + 2, 1), np.uint8))[:, 0]
    is_ruled = np.zeros(height, bool)
    for row in np.flatnonzero(excess >= MIN_LINE_COVERAGE).tolist():
        dashes = _find_spans(_close_row(mask[row], max(5, int(MAX_DASH_GAP * width))))
        if max(span.length for span in dashes) >= MIN_LINE_LENGTH * width:
            is_ruled[max(row - 1, 0) : row + 2] = True
    return _find_spans(is_ruled)


def _restore_curve(result: np.ndarray, mask: np.ndarray, remainder: np.ndarray, bands: list[Span]) -> None:
    """Copy `mask` into `result` between each point where a curve enters a band and where it leaves.

    On a dashed line, unbroken ink between two contacts is the curve. On a solid line, so is a short
    segment, or one between contacts that pair with no nearer neighbor.
    """
    for band in bands:
        sides = [row for row in (band.start - 1, band.stop) if 0 <= row < len(mask)]
        contacts = sorted(
            span for row in sides for span in _find_spans(_close_row(remainder[row], MIN_GAP_PIXELS))
        )
        gaps = [Span(first.stop, second.start) for first, second in pairwise(contacts)]
        has_ink = mask[band.start : band.stop].max(0)
        is_dashed = max(span.length for span in _find_spans(has_ink)) < MIN_LINE_LENGTH * len(has_ink)
        paired_indices: set[int] = set()
        for index, gap in sorted(enumerate(gaps), key=lambda item: item[1].length):
            is_pair = paired_indices.isdisjoint((index, index + 1))
            if is_pair:
                paired_indices |= {index, index + 1}
            is_short = gap.length <= MAX_DASH_GAP * len(has_ink)
            if (is_pair or is_dashed or is_short) and has_ink[gap.start : gap.stop].all():
                stop = max(contacts[index].stop, contacts[index + 1].stop)
                region = np.s_[band.start : band.stop, contacts[index].start : stop]
                result[region] = mask[region]


def trim_captions(shape: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Cut the marks that touch a card off `shape`, which is its filled outline in `mask`.

    A part of the outline that leaves the card's interior is a spike or a thin end of the card, unless other
    marks lie next to it. Its form is no evidence, because rod vibration winds as letters do.
    Return None if the cut may remove part of the card.
    """
    filled = shape.astype(np.uint8)
    card_size = max(cv2.boundingRect(filled)[2:])
    (contour,), _ = cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = contour[:, 0]
    xs, ys = points.T
    interior, line_width = _find_interior(filled, mask, points, card_size)
    distances = _compute_distances(interior)[ys, xs]
    is_outside = distances > line_width + 1.5
    if is_outside.all() or not is_outside.any():
        return shape
    _, components = cv2.connectedComponents(mask)
    separate_marks = mask & (components != components[ys[0], xs[0]])
    has_neighbor = _compute_distances(separate_marks)[ys, xs] <= max(4, CAPTION_DISTANCE * card_size)
    order = np.roll(np.arange(len(points)), -is_outside.argmin())
    is_kept = np.ones(len(points), bool)
    for span in _find_spans(is_outside[order]):
        indices = order[span.start : span.stop]
        if has_neighbor[indices].any():
            if np.ptp(ys[indices]) > MAX_TRIMMED_HEIGHT * card_size:
                return None
            is_kept[indices] = False
    if is_kept.all():
        return shape
    trimmed = cv2.fillPoly(np.zeros_like(filled), [points[is_kept]], (1,)).astype(bool) & shape
    thicknesses = shape[:, ~trimmed.any(0)].sum(0)
    is_thin = (thicknesses > 0) & (thicknesses <= 2 * line_width + 1)
    has_tail = any(span.length > MIN_TAIL_LENGTH * card_size for span in _find_spans(is_thin))
    return None if has_tail or trimmed.any(0).sum() < MIN_TRIMMED_WIDTH * shape.any(0).sum() else trimmed


def _find_interior(
    filled: np.ndarray, mask: np.ndarray, points: np.ndarray, card_size: int
) -> tuple[np.ndarray, float]:
    """Return the mask of the card's interior, and its typical distance from the outline's `points`."""
    radius = CAPTION_HEIGHT * card_size / 2
    holes = filled & (mask == 0)
    if holes.sum() < 0.2 * filled.sum():
        depths = cv2.distanceTransform(filled, cv2.DIST_L2, 3)
        radius = min(radius, float(depths.max()) / 2)
        return _compute_distances(depths > radius) <= radius, 1
    _, labels, stats, _ = cv2.connectedComponentsWithStats(holes, connectivity=4)
    is_large = stats[:, cv2.CC_STAT_AREA] >= MIN_HOLE_AREA * holes.sum()
    is_large[0] = False
    interior = is_large[labels]
    line_width = float(np.median(_compute_distances(interior)[points[:, 1], points[:, 0]]))
    # A closing fills the notches that letters inside the curve leave.
    dilated = _compute_distances(interior) <= radius
    return interior | (_compute_distances(~dilated) > radius + 1), line_width


def _compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest set pixel of `mask`."""
    return cv2.distanceTransform((mask == 0).astype(np.uint8), cv2.DIST_L2, 3)


def _close_row(row: np.ndarray, gap_length: int) -> np.ndarray:
    """Fill the gaps in `row` that are shorter than `gap_length`."""
    kernel = np.ones((1, gap_length | 1), np.uint8)
    return cv2.morphologyEx(np.ascontiguousarray(row[None]), cv2.MORPH_CLOSE, kernel)[0]


def _find_spans(flags: np.ndarray) -> list[Span]:
    """Return the runs of true values in `flags`."""
    edges = np.flatnonzero(np.diff(flags.astype(bool), prepend=False, append=False))
    return [Span(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
