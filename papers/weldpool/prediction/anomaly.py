"""The predictions of an anomaly model: a score, and an anomaly map."""

import cv2
import numpy as np

from common.inference.model import UNCERTAIN, UNREADABLE, Predictions

ANOMALY = "anomaly"
ANOMALY_SCORE = "anomaly_score"
# The overlay's color range, in multiples of the anomaly threshold.
MIN_OVERLAY_SCORE = 1
MAX_OVERLAY_SCORE = 1.25
AMBER = np.array([255, 190, 0])
RED = np.array([255, 20, 0])


def add_anomaly_scores(predictions: Predictions) -> None:
    """Add the column `anomaly_score`, and clear `confidence`, which needs defect examples to calibrate."""
    scores = predictions.more[ANOMALY_SCORE].astype(float).round(3).tolist()
    statuses = predictions.statuses
    predictions.values["confidence"] = [None] * len(predictions)
    predictions.extra[ANOMALY_SCORE] = [
        None if status == UNREADABLE else score for status, score in zip(statuses, scores, strict=True)
    ]
    for index, status in enumerate(statuses):
        if status == UNCERTAIN:
            predictions.notes[index] = "near the limit"


def overlay_anomaly_map(image: np.ndarray, anomaly_map: np.ndarray) -> np.ndarray:
    """Return `image` in RGB: amber where `anomaly_map` exceeds the threshold, and red far above it."""
    level = cv2.resize(anomaly_map, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]
    level = ((level - MIN_OVERLAY_SCORE) / (MAX_OVERLAY_SCORE - MIN_OVERLAY_SCORE)).clip(0, 1)
    opacity = 0.5 * np.sqrt(level)
    return ((1 - opacity) * np.atleast_3d(image) + opacity * (AMBER + level * (RED - AMBER))).astype(np.uint8)
