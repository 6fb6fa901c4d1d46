"""The trivial baselines, and the controls that show how much a photo reveals without its leaf."""

from collections.abc import Iterable

import cv2
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from common.config import Config
from common.data.dataset import Dataset
from common.data.images import read_color
from common.data.splits import Split
from common.study.image_baseline import fit_logistic_regression

THUMBNAIL_SIZE = 8
# A corner is one cell of a grid with this many rows and columns.
CORNER_GRID_SIZE = 32


def predict_from_thumbnails(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict by logistic regression on 8x8 thumbnails."""
    return _predict_from_pixels(_resize_inputs(data, config, THUMBNAIL_SIZE), data, split)


def predict_nearest_thumbnail(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict the species of the training photo with the nearest 8x8 thumbnail."""
    features = _resize_inputs(data, config, THUMBNAIL_SIZE).reshape(len(data.samples), -1)
    classifier = KNeighborsClassifier(1).fit(features[split.train], data.targets[split.train])
    return classifier.predict_proba(features)


def predict_from_corners(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict by logistic regression on the colors of the four corners, which mostly show the background."""
    stride = CORNER_GRID_SIZE - 1
    corners = _resize_inputs(data, config, CORNER_GRID_SIZE)[:, ::stride, ::stride]
    return _predict_from_pixels(corners, data, split)


def predict_from_rulers(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict by logistic regression on the last row and column of the uncropped photos' 8x8 thumbnails."""
    photos = (read_color(file, THUMBNAIL_SIZE**2) for file in data.samples.raw)
    thumbnails = _resize_photos(photos, THUMBNAIL_SIZE)
    edges = np.concatenate([thumbnails[:, -1], thumbnails[:, :-1, -1]], 1)
    return _predict_from_pixels(edges, data, split)


def _resize_inputs(data: Dataset, config: Config, side: int) -> np.ndarray:
    """Return the networks' inputs with the shape (photo, `side`, `side`, channel)."""
    photos = data.preprocess(config.preprocess).values
    return _resize_photos((photo.transpose(1, 2, 0) for photo in photos), side)


def _resize_photos(photos: Iterable[np.ndarray], side: int) -> np.ndarray:
    return np.array(
        [cv2.resize(photo, (side, side), interpolation=cv2.INTER_AREA) for photo in photos], float
    )


def _predict_from_pixels(pixels: np.ndarray, data: Dataset, split: Split) -> np.ndarray:
    features = pixels.reshape(len(pixels), -1)
    return fit_logistic_regression(features[split.train], data.targets[split.train]).predict_proba(features)
