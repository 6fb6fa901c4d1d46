"""An estimate of the irreducible variance of a driver's steering, by the Gamma test.

Each frame is paired with its nearest neighbor from another pass. Half the squared difference of their angles
is the noise variance, plus a term that grows with the distance between the frames. A linear fit over the
pairs extrapolates it to distance 0.
"""

from collections.abc import Iterable

import cv2
import numpy as np

THUMBNAIL_SIZE = (16, 10)
CROP_TOP_FRACTION = 0.2
# The distance between two frames is 1 minus the correlation of their thumbnails.
MAX_STATIONARY_DISTANCE = 0.003
MAX_PAIR_DISTANCE = 0.05
MOTION_LAG_FRAMES = 10
MIN_PASS_GAP_FRAMES = 60
MAX_PAIR_COUNT = 3000
MIN_PAIR_COUNT = 200
MIN_PAIRED_FRACTION = 0.2
QUERY_BATCH_SIZE = 100


def estimate_noise_floor(frames: Iterable[np.ndarray], angles: np.ndarray) -> float | None:
    """Return the lowest achievable MSE of `angles`, or None if too few frames have a close neighbor.

    `frames` must be in chronological order.
    """
    descriptors = np.array([_compute_descriptor(frame) for frame in frames])
    # A stationary car records many identical frames without steering, so those are excluded.
    motion = 1 - (descriptors * np.roll(descriptors, MOTION_LAG_FRAMES, 0)).sum(1)
    moving_indices = np.flatnonzero(motion > MAX_STATIONARY_DISTANCE)
    # Exact duplicates, as from a copied tub, are not another pass.
    moving_indices = np.sort(list({descriptors[i].tobytes(): i for i in moving_indices}.values()))
    if len(moving_indices) < MIN_PAIR_COUNT:
        return None
    query_indices = moving_indices[:: 1 + len(moving_indices) // MAX_PAIR_COUNT]
    candidates = descriptors[moving_indices].T
    neighbor_batches = []
    distance_batches = []
    for batch_indices in np.array_split(query_indices, len(query_indices) // QUERY_BATCH_SIZE):
        distance_matrix = 1 - descriptors[batch_indices] @ candidates
        distance_matrix[np.abs(batch_indices[:, None] - moving_indices) < MIN_PASS_GAP_FRAMES] = np.inf
        neighbor_batches.append(moving_indices[distance_matrix.argmin(1)])
        distance_batches.append(distance_matrix.min(1))
    pair_distances = np.concatenate(distance_batches)
    semivariances = (angles[query_indices] - angles[np.concatenate(neighbor_batches)]) ** 2 / 2
    is_close = pair_distances < MAX_PAIR_DISTANCE
    if is_close.sum() < max(MIN_PAIR_COUNT, MIN_PAIRED_FRACTION * len(query_indices)):
        return None
    intercept = np.polynomial.polynomial.polyfit(pair_distances[is_close], semivariances[is_close], 1)[0]
    return float(np.clip(intercept, 0, semivariances[is_close].mean()))


def _compute_descriptor(frame: np.ndarray) -> np.ndarray:
    """Return a unit vector that describes a channels-first `frame`, invariant to brightness and contrast."""
    cropped = frame.transpose(1, 2, 0)[round(CROP_TOP_FRACTION * frame.shape[1]) :]
    thumbnail = cv2.resize(cropped, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    descriptor = (thumbnail - thumbnail.mean((0, 1))).ravel()
    return descriptor / (np.linalg.norm(descriptor) or 1)
