"""The trivial baselines that stand beside the headline. Like the networks, they see only a card's shape."""

import cv2
import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.study.experiment import Estimator
from common.study.image_baseline import fit_logistic_regression
from common.study.plan import constant
from papers.oilwell.study.baselines import run_nearest_shape

THUMBNAIL_SIZE = 8, 8


def predict_from_thumbnails(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict by logistic regression on 8x8 thumbnails of the networks' input images."""
    images = data.preprocess(config.preprocess).values[:, 0]
    thumbnails = np.array(
        [cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel() for image in images]
    )
    classifier = fit_logistic_regression(thumbnails[split.train], data.targets[split.train])
    return classifier.predict_proba(thumbnails)


TRIVIAL_BASELINES: dict[str, Estimator] = {
    "Nearest shape": run_nearest_shape,
    "8x8 thumbnails": predict_from_thumbnails,
    "Majority class": constant,
}
