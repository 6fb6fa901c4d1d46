import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from common.reporting.roc import RankedScores, create_binary_auc_statistic


@given(st.integers(0, 1000))
def test_weighted_areas_match_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    targets = rng.integers(0, 3, 30)
    logits = rng.integers(0, 3, (30, 3))
    weights = rng.exponential(size=30)
    labels_and_scores = np.eye(3)[targets].ravel(), log_softmax(logits.astype(float), axis=1).ravel()
    ranked_scores = RankedScores.from_logits(targets, logits)
    for compute_actual, compute_expected in (
        (ranked_scores.compute_roc_auc, roc_auc_score),
        (ranked_scores.compute_average_precision, average_precision_score),
    ):
        assert compute_actual(weights[None])[0] == pytest.approx(
            compute_expected(*labels_and_scores, sample_weight=weights.repeat(3))
        )
    is_positive = targets == targets[0]
    scores = logits[:, 0]
    expected = roc_auc_score(is_positive, scores, sample_weight=weights)
    assert create_binary_auc_statistic(is_positive, scores)(weights[None])[0] == pytest.approx(expected)
