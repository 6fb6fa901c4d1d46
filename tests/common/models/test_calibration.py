import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.inference.model import softmax
from common.models.calibration import MahalanobisDetector, fit_temperature


@given(st.floats(0.2, 5))
def test_fit_temperature_recovers_known_scale(distortion):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 4))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * distortion, targets) == pytest.approx(distortion, rel=0.08)


def test_fit_temperature_limits_confidence_on_small_error_free_set():
    logits = np.tile([[9.0, 0, 0]], (8, 1))
    assert softmax(logits / fit_temperature(logits, np.zeros(8, int))).max() == pytest.approx(0.9, abs=1e-3)


def test_mahalanobis_detector_flags_only_samples_far_from_classes():
    rng = np.random.default_rng(0)
    class_indices = np.repeat([0, 1], 200)
    train_features, held_out_features, test_features = (
        rng.normal(size=(400, 8)) + 10 * class_indices[:, None] for _ in range(3)
    )
    detector = MahalanobisDetector(train_features, class_indices, held_out_features)
    assert (detector(torch.tensor(test_features).float()) <= 1).float().mean() > 0.98
    assert detector(torch.full((1, 8), 5.0)) > 1
