"""Tracing of a dark pool's rim along brightness edges.

Molten metal is specular and reflects little light to the camera, while solid metal scatters it. Brightness
therefore rises sharply outwards at the rim, whereas the glow of an arc falls off smoothly.
"""

from typing import NamedTuple

import cv2
import numpy as np

from papers.weldpool.data.ellipses import (
    RAY_ANGLE_RADIANS,
    RAY_COUNT,
    compute_normals,
    compute_norms,
    compute_radius_vectors,
    compute_tangents,
    sample_points,
)

# This fraction of the maximum brightness is added before the logarithm, so that shadow noise has no edges.
LOG_OFFSET_FRACTION = 0.3
# The relative brightness gradient per pixel at which an edge vector has length 0.5.
EDGE_GRADIENT_SCALE = 0.005

# Sampling distances along a ray, as multiples of the ellipse's radius.
RADIAL_SCALES, RADIAL_SCALE_STEP = np.linspace(0.7, 1.4, 36, dtype=np.float32, retstep=True)
# The allowed changes of the index into RADIAL_SCALES from one ray to the next.
RADIAL_MOVES = np.arange(-4, 5)
# The offsets by which the rim in one frame may differ from the rim in the running average.
TRACKING_SHIFTS_PIXELS = np.linspace(-3, 3, 13)

# These are in units of edge evidence, which ranges from 0 (no edge) to 1 (a strong edge).
MOVE_COST = 0.012
DEVIATION_COST = 0.3
CROSSING_COST = 0.06
MIN_VISIBLE_EVIDENCE = 0.3
MIN_CONFIRMED_EVIDENCE = 0.25


class Rim(NamedTuple):
    """A closed outline with one point on each ray, and the edge evidence at each point."""

    points: np.ndarray  # shape (ray, xy)
    evidence: np.ndarray

    @property
    def tangents(self) -> np.ndarray:
        return (np.roll(self.points, -1, 0) - np.roll(self.points, 1, 0)) / 2

    @property
    def visible_fraction(self) -> float:
        return float(np.average(self.evidence > MIN_VISIBLE_EVIDENCE, weights=compute_norms(self.tangents)))

    @property
    def longest_occlusion_fraction(self) -> float:
        arc_lengths = compute_norms(self.tangents)
        visible_mask = self.evidence > MIN_VISIBLE_EVIDENCE
        # The modulo joins the last segment to the first, because the rim is closed.
        segment_indices = np.cumsum(visible_mask) % max(1, visible_mask.sum())
        return float(np.bincount(segment_indices, arc_lengths * ~visible_mask).max() / arc_lengths.sum())

    @property
    def confirmed_mask(self) -> np.ndarray:
        """True where four of five consecutive points are on an edge. A single one may be a speck."""
        return (
            np.sum([np.roll(self.evidence > MIN_CONFIRMED_EVIDENCE, shift) for shift in range(-2, 3)], axis=0)
            >= 4
        )

    def snap_to_edges(self, edges: np.ndarray) -> "Rim":
        """Return this rim with each point moved along its normal to the nearby `edges` of one frame."""
        normals = compute_normals(self.tangents)
        candidate_points = self.points[:, None] + TRACKING_SHIFTS_PIXELS[:, None] * normals[:, None]
        evidence = compute_edge_evidence(edges, candidate_points, normals).clip(min=0)
        shift = evidence**4 @ TRACKING_SHIFTS_PIXELS / ((evidence**4).sum(1) + MIN_VISIBLE_EVIDENCE**4)
        smoothed_shift = (np.roll(shift, 1) + 2 * shift + np.roll(shift, -1)) / 4
        return Rim(self.points + normals * smoothed_shift[:, None], evidence.max(1))


def compute_edge_field(frame: np.ndarray) -> np.ndarray:
    """Return a normalized brightness gradient for each pixel, whose length approaches 1 at a strong edge.

    The local median gradient is subtracted, so that a smooth glow has no edges.
    """
    log_brightness = cv2.log(frame.astype(np.float32) + LOG_OFFSET_FRACTION * float(frame.max()) + 1)
    blurred = cv2.GaussianBlur(log_brightness, (0, 0), 0.9)
    gradients = []
    for dx, dy in (1, 0), (0, 1):
        gradient = cv2.Sobel(blurred, cv2.CV_32F, dx, dy, scale=1 / 8)
        glow_gradient = cv2.medianBlur(cv2.resize(cv2.blur(gradient, (3, 3)), None, fx=1 / 3, fy=1 / 3), 5)
        gradients.append(gradient - cv2.resize(glow_gradient, frame.shape[::-1]))
    magnitude = cv2.magnitude(gradients[0], gradients[1]) + EDGE_GRADIENT_SCALE
    return cv2.merge([gradient / magnitude for gradient in gradients])


def _sample_edge_field(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate `edges` bilinearly at `points`."""
    coordinates = points.astype(np.float32, copy=False).reshape(len(points), -1, 2)
    return cv2.remap(edges, coordinates, np.zeros(0), cv2.INTER_LINEAR).reshape(points.shape)


def compute_edge_evidence(edges: np.ndarray, points: np.ndarray, normal_vectors: np.ndarray) -> np.ndarray:
    """Return the signed square of the edge component along each ray's normal, at the ray's `points`.

    It is negative where brightness falls outwards.
    """
    edge_vectors = _sample_edge_field(edges, points)
    projection = (
        edge_vectors[..., 0] * normal_vectors[..., :1] + edge_vectors[..., 1] * normal_vectors[..., 1:]
    )
    return projection * np.abs(projection)


def trace_rim(edges: np.ndarray, ellipse: np.ndarray) -> Rim:
    """Return the closed path near `ellipse` with the most edge evidence.

    Crossing an edge has a cost, so the path follows the rim and not the ripples of the bead behind it.
    """
    points = sample_points(ellipse[None], RADIAL_SCALES)[0]
    radius_vectors = compute_radius_vectors(ellipse)[:, None]
    edge_vectors = _sample_edge_field(edges, points)
    tangents = (
        compute_tangents(ellipse)[:, None]
        + RADIAL_MOVES[:, None] * RADIAL_SCALE_STEP / RAY_ANGLE_RADIANS * radius_vectors
    )
    evidence = (compute_normals(tangents) @ edge_vectors.swapaxes(1, 2)).clip(
        min=0
    ) ** 2  # shape (ray, move, scale)
    crossed_evidence = np.cumsum(
        compute_norms(edge_vectors) ** 2 * compute_norms(radius_vectors) * RADIAL_SCALE_STEP, 1
    )[:, None]
    costs = (
        MOVE_COST * RADIAL_MOVES[:, None] ** 2
        + DEVIATION_COST * (RADIAL_SCALES - 1) ** 2
        + CROSSING_COST * crossed_evidence
    )
    rays, moves, scale_indices = _find_best_closed_path(evidence - costs)
    return Rim(points[rays, scale_indices], evidence[rays, moves, scale_indices])


def _find_best_closed_path(gains: np.ndarray) -> np.ndarray:
    """Return the ray, move and scale indices of the path with the highest total of `gains`.

    Dynamic programming runs over two revolutions. The middle one is returned, which does not depend on the
    ends.
    """
    padding = RADIAL_MOVES[-1]
    totals = np.full((2 * RAY_COUNT + 1, len(RADIAL_SCALES) + 2 * padding), -np.inf)
    totals[0, padding:-padding] = 0
    # A view of `totals` with the predecessor of each scale under each move: shape (ray, move, scale).
    previous_totals = np.lib.stride_tricks.sliding_window_view(totals, len(RADIAL_SCALES), 1)[:, ::-1]
    for step in range(2 * RAY_COUNT):
        totals[step + 1, padding:-padding] = (previous_totals[step] + gains[step % RAY_COUNT]).max(0)
    scale_index = totals[-1, padding:-padding].argmax()
    path = []
    for step in reversed(range(RAY_COUNT // 2, 2 * RAY_COUNT)):
        move = (previous_totals[step, :, scale_index] + gains[step % RAY_COUNT, :, scale_index]).argmax()
        path.append((step % RAY_COUNT, move, scale_index))
        scale_index -= RADIAL_MOVES[move]
    return np.array(sorted(path[-RAY_COUNT:])).T
