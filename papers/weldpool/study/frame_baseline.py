"""The baseline of the recipe `best`: logistic regression on the backbone's features of the whole frame."""

from pathlib import Path

import cv2
import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.images import normalize_brightness, read_grey
from common.data.splits import Split
from common.study.image_baseline import (
    BASELINE_IMAGE_SIZE,
    extract_baseline_features,
    fit_logistic_regression,
)
from papers.weldpool.data.frames import load_frame


def extract_frame_features(data: Dataset, config: Config) -> np.ndarray:
    """Return the baseline's DINOv2 features of the full frames."""

    def load_image(index: int) -> np.ndarray:
        raw = data.samples.raw[index]
        frame = read_grey(raw) if isinstance(raw, Path) else load_frame(raw)
        frame = cv2.resize(frame, (BASELINE_IMAGE_SIZE, BASELINE_IMAGE_SIZE), interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(
            frame if frame.dtype == np.uint8 else normalize_brightness(frame), cv2.COLOR_GRAY2RGB
        )

    return extract_baseline_features(
        data, config.preprocess, range(len(data.samples)), load_image, include_patch_mean=True
    )


def predict_with_frame_features(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Fit a logistic regression on `split.train`, and return the probabilities of all frames."""
    features = extract_frame_features(data, config)
    return fit_logistic_regression(features[split.train], data.targets[split.train]).predict_proba(features)
