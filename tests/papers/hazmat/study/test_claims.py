"""Tests that every claim holds on results that agree with it. A claim with swapped arguments would fail."""

import numpy as np
import pytest

from common.study.folds import Folds
from papers.hazmat.data.read import BLOCK_SEPARATOR
from papers.hazmat.paper import PAPER
from papers.hazmat.study import comparison, driving
from papers.hazmat.study.metrics import (
    BEST,
    BEST_FROM_IMAGENET,
    DONKEY_BASELINE,
)
from tests.synthetic_results import SAMPLE_COUNT, Performance, assert_all_hold, make_dataset, make_results

IS_CLEAN = np.arange(SAMPLE_COUNT) < SAMPLE_COUNT // 2


@pytest.fixture(scope="module")
def data():
    groups = [
        f"{'clean' if is_clean else 'complex'}{BLOCK_SEPARATOR}{i}" for i, is_clean in enumerate(IS_CLEAN)
    ]
    return make_dataset(PAPER, groups=groups)


def test_comparison_claims_hold_on_agreeing_results(data):
    tub, frame_indices = next(iter(comparison.HazmatComparison.divide_samples(data).items()))
    study = comparison.HazmatComparison(data, Folds.from_groups(data, tub, frame_indices, 3))
    performances = {
        comparison.BEST: Performance(0.9),
        comparison.BEST_ON_ONE_FIFTH: Performance(0.8),
        comparison.BEST_FROM_IMAGENET: Performance(0.7),
        DONKEY_BASELINE: Performance(0.55),
    }
    assert_all_hold(study.claims(make_results(study, performances)), 3)


def test_driving_claims_hold_on_agreeing_results(data):
    def make_performance(departure_count):
        return Performance(probe_outputs=lambda seed: {"driven": np.array([200 + seed, departure_count])})

    study = driving.ClosedLoopStudy(data)
    performances = {
        BEST: make_performance(1),
        BEST_FROM_IMAGENET: make_performance(3),
        DONKEY_BASELINE: make_performance(9),
    }
    assert_all_hold(study.claims(make_results(study, performances)), 2)
