"""The trivial baselines of the driving experiments: a constant, and two regressions on thumbnails."""

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.study.experiment import Estimator
from common.study.plan import constant
from papers.hazmat.data.preprocess import resize_frame

THUMBNAIL_SIZE = 8, 8
NEIGHBOR_COUNT = 25  # The best of 10, 25, 50, 100 and 200 on the validation frames of `lab`.
RIDGE_PENALTIES = np.logspace(-1, 4, 6)


def predict_with_ridge(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict every frame's commands by ridge regression on its thumbnail."""
    thumbnails = _create_thumbnails(data, config)
    return (
        RidgeCV(RIDGE_PENALTIES).fit(thumbnails[split.train], data.targets[split.train]).predict(thumbnails)
    )


def predict_with_neighbors(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict every frame's commands as the mean over the training frames with the nearest thumbnails."""
    thumbnails = _create_thumbnails(data, config)
    regressor = KNeighborsRegressor(min(NEIGHBOR_COUNT, len(split.train)))
    return regressor.fit(thumbnails[split.train], data.targets[split.train]).predict(thumbnails)


def _create_thumbnails(data: Dataset, config: Config) -> np.ndarray:
    """Return each frame's flattened RGB thumbnail, minus its mean brightness."""
    frames = data.preprocess(config.preprocess).values
    thumbnails = np.array(
        [resize_frame(frame.transpose(1, 2, 0), THUMBNAIL_SIZE).ravel() for frame in frames]
    )
    return (thumbnails - thumbnails.mean(1, keepdims=True)) / 255


BASELINE_ESTIMATORS: dict[str, Estimator] = {
    "a constant": constant,
    "ridge on 8x8 thumbnails": predict_with_ridge,
    "nearest 8x8 thumbnails": predict_with_neighbors,
}
