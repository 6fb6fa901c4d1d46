"""Detection of a pool that is darker than the surrounding metal, also under an arc.

Slag and reflections produce edges as the rim does, but they move, so they fade from the running average of
the edge field. The search finds the ellipse with the most edge evidence on its outline and the least in its
interior, and then traces the rim near that ellipse.
"""

import cv2
import numpy as np

from papers.weldpool.data import ellipses
from papers.weldpool.data.ellipses import (
    RAY_COUNT,
    compute_normals,
    compute_norms,
    compute_radius_vectors,
    compute_tangents,
    sample_points,
)
from papers.weldpool.data.pool import Pool, project_on_principal_axes
from papers.weldpool.data.rim import Rim, compute_edge_evidence, compute_edge_field, trace_rim

# The search runs on frames that are resized to this longer side, and needs this shorter side.
SEARCH_LONG_SIDE_PIXELS = 208
MIN_SHORT_SIDE_PIXELS = 32
# The time constant of the edge field's running average.
AVERAGE_FRAME_COUNT = 12
SEARCH_INTERVAL_FRAMES = 4
# After BACKOFF_AFTER_FRAMES without a rim, searches are BACKOFF_INTERVAL_FRAMES apart.
BACKOFF_AFTER_FRAMES = 40
BACKOFF_INTERVAL_FRAMES = 16

# The origins of the rays that propose candidates, as fractions of the longer and the shorter side.
SEED_POINTS = np.array([(x, y) for x in (0.26, 0.42, 0.58, 0.74) for y in (0.3, 0.5, 0.7)])
RAY_DISTANCES_PIXELS = np.arange(8, 0.55 * SEARCH_LONG_SIDE_PIXELS, 2, dtype=np.float32)
CANDIDATE_COUNT = 300
REFINED_CANDIDATE_COUNT = 6
MIN_RADIUS_PIXELS = 12
MAX_RADIUS_PIXELS = 0.7 * SEARCH_LONG_SIDE_PIXELS
# Roundness is a * b / (a**2 + b**2) for the semi-axes a and b. It is 0.5 for a circle.
MIN_ROUNDNESS = 0.2

# Sampling distances along a ray, as multiples of the ellipse's radius.
INTERIOR_SCALES = np.array([0.72, 0.78, 0.84, 0.9], np.float32)
RIM_SCALES = np.array([0.96, 1, 1.04], np.float32)
REFIT_SCALES = np.linspace(0.84, 1.16, 17, dtype=np.float32)

# Terms of a candidate's score, in units of edge evidence.
EVIDENCE_OFFSET = 0.2
INTERIOR_EDGE_COST = 0.7
# Fractions of the perimeter: visible in the average, visible in the current frame, and the longest gap.
MIN_VISIBLE_FRACTION = 0.8
MIN_FRAME_VISIBLE_FRACTION = 0.7
MAX_OCCLUSION_FRACTION = 0.12
# The side of the box filter that locates the arc.
ARC_KERNEL_PIXELS = 21
# A rim with this mean evidence is accepted although it does not contain the arc.
MIN_EVIDENCE_WITHOUT_ARC = 0.75
# A size is stable if this many consecutive searches agree within MAX_SIZE_DRIFT_FRACTION.
STABLE_SEARCH_COUNT = 3
MAX_SIZE_DRIFT_FRACTION = 0.06


class DarkPoolTracker:
    """A tracker of a dark pool. It reports a size once several consecutive searches agree on it."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.mean_edges = np.zeros(0, np.float32)
        self.frame_count = self.last_detection_index = 0
        # The results of the latest consecutive successful searches.
        self.rims: list[Rim] = []
        self.is_width_stable = self.is_length_stable = False

    def __call__(self, frame: np.ndarray) -> Pool | None:
        """Return the pool in `frame`, or None. Frames must be passed in order."""
        scale = SEARCH_LONG_SIDE_PIXELS / max(frame.shape)
        if scale * min(frame.shape) < MIN_SHORT_SIDE_PIXELS:
            return None
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        resized_frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=interpolation)
        edges = compute_edge_field(resized_frame)
        self._update_state(resized_frame, edges)
        if not self.is_width_stable:
            return None
        current_rim = self.rims[-1].snap_to_edges(edges)
        if current_rim.visible_fraction < MIN_FRAME_VISIBLE_FRACTION:
            return None
        outline = ((current_rim.points + 0.5) / scale - 0.5).astype(np.float32)
        width, length = np.ptp(project_on_principal_axes(outline), axis=1).tolist()
        if self.is_length_stable:
            return Pool(width, length, cv2.contourArea(outline), outline)
        return Pool(width, None, None, outline[self.rims[-1].confirmed_mask])

    def _update_state(self, frame: np.ndarray, edges: np.ndarray) -> None:
        """Add `edges` to the running average, and search it for the rim if a search is due."""
        if edges.shape != self.mean_edges.shape:
            self.mean_edges = edges.copy()
            self.frame_count = 0
            self.last_detection_index = 0
            self.rims = []
        cv2.accumulateWeighted(edges, self.mean_edges, 1 / min(self.frame_count + 1, AVERAGE_FRAME_COUNT))
        is_backing_off = self.frame_count - self.last_detection_index > BACKOFF_AFTER_FRAMES
        search_interval = BACKOFF_INTERVAL_FRAMES if is_backing_off else SEARCH_INTERVAL_FRAMES
        if self.frame_count % search_interval == 0:
            rim = _search_rim(self.mean_edges, self.rims[-1] if self.rims else None, self.rng)
            if rim and (_contains_arc(rim, frame) or rim.evidence.mean() >= MIN_EVIDENCE_WITHOUT_ARC):
                self.rims = [*self.rims, rim][-STABLE_SEARCH_COUNT:]
                self.last_detection_index = self.frame_count
            else:
                self.rims = []
            self.is_width_stable, self.is_length_stable = _check_size_stability(self.rims)
        self.frame_count += 1


def _contains_arc(rim: Rim, frame: np.ndarray) -> bool:
    """Return whether the brightest point of `frame` is in or near `rim`, which rules out shadows."""
    _, _, _, arc_point = cv2.minMaxLoc(cv2.blur(frame, (ARC_KERNEL_PIXELS, ARC_KERNEL_PIXELS)))
    return cv2.pointPolygonTest(rim.points, arc_point, measureDist=True) > -ARC_KERNEL_PIXELS / 3


def _check_size_stability(rims: list[Rim]) -> tuple[bool, bool]:
    """Return whether the width is stable over `rims`, and whether the length is.

    The length also needs both ends to be visible, and the wire often occludes the front.
    """
    if len(rims) < STABLE_SEARCH_COUNT:
        return False, False
    coordinates = np.array([project_on_principal_axes(rim.points) for rim in rims])
    sizes = np.ptp(coordinates, axis=2)
    is_width_stable, is_length_stable = sizes.max(0) <= (1 + MAX_SIZE_DRIFT_FRACTION) * sizes.min(0)
    end_visibility = [
        rim.confirmed_mask[[axial_coordinates.argmin(), axial_coordinates.argmax()]]
        for rim, axial_coordinates in zip(rims, coordinates[:, 1], strict=True)
    ]
    return bool(is_width_stable), bool(is_length_stable and np.all(end_visibility))


def _search_rim(edges: np.ndarray, previous_rim: Rim | None, rng: np.random.Generator) -> Rim | None:
    """Return the best rim in `edges`, or None if it touches the border or is too occluded."""
    candidates = _sample_candidates(edges, rng)
    if len(candidates):
        candidates = candidates[np.argsort(-_score_candidates(edges, candidates))[:REFINED_CANDIDATE_COUNT]]
    if previous_rim:
        candidates = np.concatenate([candidates, [ellipses.fit_moment_ellipse(previous_rim.points)]])
    for tolerance in (0.2, 0.15, 0.1):
        candidates = _refit_candidates(edges, candidates, tolerance) if len(candidates) else candidates
    if not len(candidates):
        return None
    initial_rim = trace_rim(edges, candidates[_score_candidates(edges, candidates).argmax()])
    rim = trace_rim(edges, ellipses.fit_moment_ellipse(initial_rim.points))
    is_in_frame = ((rim.points > 1) & (rim.points < np.array(edges.shape[1::-1]) - 2)).all()
    is_visible = (
        rim.visible_fraction >= MIN_VISIBLE_FRACTION
        and rim.longest_occlusion_fraction <= MAX_OCCLUSION_FRACTION
    )
    return rim if is_in_frame and is_visible else None


def _sample_candidates(edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return random ellipses, each fitted to one edge point on each of five rays from a seed point.

    The point on a ray is either its strongest edge or its first strong one.
    """
    is_portrait = edges.shape[0] > edges.shape[1]
    seed_points = (SEED_POINTS[:, ::-1] if is_portrait else SEED_POINTS) * edges.shape[1::-1]
    circles = np.array([[[1, 0, x], [0, 1, y]] for x, y in seed_points], np.float32)
    points = sample_points(circles, RAY_DISTANCES_PIXELS)
    evidence = compute_edge_evidence(edges, points, compute_radius_vectors(circles))
    strongest_and_first = np.stack([evidence.argmax(2), evidence.clip(max=0.5).argmax(2)])
    seed_indices = rng.integers(len(seed_points), size=(CANDIDATE_COUNT, 1))
    first_rays = rng.integers(RAY_COUNT, size=seed_indices.shape)
    ray_offsets = rng.integers(5, 13, (CANDIDATE_COUNT, 5)).cumsum(1)
    rays = (first_rays + ray_offsets) % RAY_COUNT
    distance_indices = strongest_and_first[rng.integers(2, size=rays.shape), seed_indices, rays]
    candidates = ellipses.fit_ellipses(
        points[seed_indices, rays, distance_indices], np.ones(rays.shape), seed_points[seed_indices[:, 0]]
    )
    return _filter_plausible(candidates)


def _refit_candidates(edges: np.ndarray, candidates: np.ndarray, tolerance: float) -> np.ndarray:
    """Refit each ellipse to nearby edges. `tolerance` is the search range, relative to its radius."""
    points = sample_points(candidates, REFIT_SCALES)
    evidence = compute_edge_evidence(edges, points, compute_normals(compute_tangents(candidates)))
    evidence = evidence * np.exp(-(((REFIT_SCALES - 1) / tolerance) ** 2))
    edge_points = np.take_along_axis(points, evidence.argmax(2)[..., None, None], 2)[:, :, 0]
    weights = evidence.max(2).clip(min=0) ** 2 + 1e-3
    centers = candidates[..., 2]
    return _filter_plausible(ellipses.fit_ellipses(edge_points, weights, centers))


def _filter_plausible(candidates: np.ndarray) -> np.ndarray:
    """Return the `candidates` that are finite, and not too small, too large or too elongated."""
    candidates = candidates[np.isfinite(candidates).all((1, 2))]
    # The product of the two semi-axes, and the sum of their squares.
    axis_product = candidates[:, 0, 0] * candidates[:, 1, 1]
    axis_square_sum = (candidates[..., :2] ** 2).sum((1, 2))
    min_product = np.maximum(MIN_ROUNDNESS * axis_square_sum, MIN_RADIUS_PIXELS**2)
    is_plausible = (axis_square_sum < MAX_RADIUS_PIXELS**2) & (axis_product > min_product)
    return candidates[is_plausible].astype(np.float32)


def _score_candidates(edges: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return each ellipse's edge evidence on its outline, minus a penalty for interior edges."""
    tangents = compute_tangents(candidates)
    interior_evidence, rim_evidence = (
        compute_edge_evidence(edges, sample_points(candidates, scales), compute_normals(tangents))
        for scales in (INTERIOR_SCALES, RIM_SCALES)
    )
    gains = (
        rim_evidence.max(2).clip(min=0)
        - INTERIOR_EDGE_COST * np.abs(interior_evidence).mean(2)
        - EVIDENCE_OFFSET
    )
    return (gains * compute_norms(tangents)).sum(1)
