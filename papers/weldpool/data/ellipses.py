"""Vectorized ellipse geometry. An ellipse is a 2x3 matrix that maps (cos, sin, 1) to its points."""

import cv2
import numpy as np

RAY_COUNT = 48
RAY_ANGLE_RADIANS = 2 * np.pi / RAY_COUNT
UNIT_CIRCLE = np.array(
    [np.cos(RAY_ANGLE_RADIANS * np.arange(RAY_COUNT)), np.sin(RAY_ANGLE_RADIANS * np.arange(RAY_COUNT))],
    np.float32,
)


def compute_radius_vectors(ellipses: np.ndarray) -> np.ndarray:
    """Return the vectors from the center to the outline, with shape (ellipse, ray, xy)."""
    return (ellipses[..., :2] @ UNIT_CIRCLE).swapaxes(-1, -2)


def compute_tangents(ellipses: np.ndarray) -> np.ndarray:
    """Return the derivative of the outline by the angle: the radius vector 90 degrees further on."""
    return np.roll(compute_radius_vectors(ellipses), -RAY_COUNT // 4, -2)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def compute_normals(tangent_vectors: np.ndarray) -> np.ndarray:
    """Return the outward unit normals for the `tangent_vectors` of an outline."""
    return (
        tangent_vectors[..., ::-1] * np.array([1, -1], np.float32) / compute_norms(tangent_vectors)[..., None]
    )


def sample_points(ellipses: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return points on the `ellipses` scaled by `scales`, with shape (ellipse, ray, scale, xy)."""
    x, y = (
        ellipses[:, i, 2, None, None] + (ellipses[:, i, :2] @ UNIT_CIRCLE)[..., None] * scales for i in (0, 1)
    )
    return np.stack([x, y], -1).astype(np.float32, copy=False)


def fit_ellipses(points: np.ndarray, weights: np.ndarray, interior_points: np.ndarray) -> np.ndarray:
    """Fit an ellipse to each set of `points` by weighted least squares. It is NaN if none fits."""
    x, y = np.moveaxis(points - interior_points[:, None], 2, 0).astype(float)
    # Solve a*x*x + b*x*y + c*y*y + d*x + e*y = 1, with the origin at the interior point.
    terms = np.stack([x * x, x * y, y * y, x, y], 1)
    weighted_terms = terms * weights[:, None]
    normal_matrix = weighted_terms @ terms.swapaxes(1, 2) + 1e-4 * np.eye(5)
    a, b, c, d, e = np.linalg.solve(normal_matrix, weighted_terms.sum(2)[..., None])[..., 0].T
    with np.errstate(all="ignore"):
        determinant = 4 * a * c - b * b
        x = (b * e - 2 * c * d) / determinant
        y = (b * d - 2 * a * e) / determinant
        level = 1 - (d * x + e * y) / 2
        half_extent_x = np.sqrt(4 * c * level / determinant)
        rows = (
            [half_extent_x, 0 * a, x + interior_points[:, 0]],
            [-b / (2 * c) * half_extent_x, np.sqrt(level / c), y + interior_points[:, 1]],
        )
    return np.array(rows).transpose(2, 0, 1)


def fit_moment_ellipse(outline: np.ndarray) -> np.ndarray:
    """Return the ellipse with the centroid and second moments of the convex hull of `outline`."""
    moments = cv2.moments(cv2.convexHull(outline))
    covariance = (
        np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / moments["m00"]
    )
    return np.column_stack(
        [
            2 * np.linalg.cholesky(covariance),
            (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]),
        ]
    )
