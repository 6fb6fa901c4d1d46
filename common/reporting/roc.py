"""ROC and precision-recall curves."""

from typing import Self

import numpy as np
from scipy.special import log_softmax

from common.reporting.intervals import WeightedStatistic


class RankedScores:
    """Scores in descending order, from which weighted curves and their areas are computed.

    Every `weights` argument has the shape (resample, sample), so that the areas can be bootstrapped.
    """

    def __init__(self, is_positive: np.ndarray, scores: np.ndarray) -> None:
        """Rank `scores`. Both arguments have the shape (sample, class)."""
        order = np.argsort(-scores.ravel(), kind="stable")
        self.sample_indices = order // scores.shape[1]
        self.is_positive = is_positive.ravel()[order]
        sorted_scores = scores.ravel()[order]
        self.threshold_indices = np.flatnonzero(np.append(sorted_scores[1:] != sorted_scores[:-1], True))

    @classmethod
    def from_logits(cls, targets: np.ndarray, outputs: np.ndarray) -> Self:
        """Rank all (sample, class) pairs by log probability, which gives micro-averaged curves."""
        scores = np.nan_to_num(log_softmax(outputs.astype(float), axis=1), nan=-np.inf)
        return cls(targets[:, None] == np.arange(outputs.shape[1]), scores)

    def compute_rates(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the recall, the false positive rate and the precision at each threshold."""
        sorted_weights = weights[:, self.sample_indices].astype(float)
        true_positives = (sorted_weights * self.is_positive).cumsum(1)[:, self.threshold_indices]
        false_positives = (sorted_weights * ~self.is_positive).cumsum(1)[:, self.threshold_indices]
        recall = true_positives / true_positives[:, -1:]
        false_positive_rate = false_positives / false_positives[:, -1:]
        precision = true_positives / (true_positives + false_positives)
        return recall, false_positive_rate, precision

    def compute_roc_auc(self, weights: np.ndarray) -> np.ndarray:
        recall, false_positive_rate, _ = (
            np.pad(rate, ((0, 0), (1, 0))) for rate in self.compute_rates(weights)
        )
        return np.trapezoid(recall, false_positive_rate)

    def compute_average_precision(self, weights: np.ndarray) -> np.ndarray:
        recall, _, precision = self.compute_rates(weights)
        return (np.diff(recall, prepend=0) * precision).sum(1)


def create_roc_auc_statistic(targets: np.ndarray, outputs: np.ndarray) -> WeightedStatistic:
    return RankedScores.from_logits(targets, outputs).compute_roc_auc


def create_average_precision_statistic(targets: np.ndarray, outputs: np.ndarray) -> WeightedStatistic:
    return RankedScores.from_logits(targets, outputs).compute_average_precision


def create_binary_auc_statistic(is_positive: np.ndarray, scores: np.ndarray) -> WeightedStatistic:
    """Return the ROC AUC statistic of `scores`, which should be higher where `is_positive`."""
    return RankedScores(is_positive[:, None], scores[:, None]).compute_roc_auc
