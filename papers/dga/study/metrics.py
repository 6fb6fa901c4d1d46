"""The estimates that the study's claims and plots share."""

import math

import numpy as np
from scipy.special import log_softmax

from common.reporting.intervals import Estimate, create_weighted_mean
from common.study.plan import Results
from common.study.results import Result


def select_common_seeds(results: Results, *names: str) -> list[Result]:
    """Return the results `names` under only the seeds that all of them have, so that they can be paired."""
    selected_results = [results[name] for name in names]
    shortest_result = min(selected_results, key=lambda result: len(result.trials_by_seed))
    return [result.with_seeds_of(shortest_result) for result in selected_results]


def estimate_training_loss(result: Result) -> Estimate:
    """Estimate the mean cross-entropy on the training split."""

    def compute_losses(targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return -log_softmax(logits, axis=1)[np.arange(len(targets)), targets]

    return result.estimate_statistic(
        lambda targets, logits: create_weighted_mean(compute_losses(targets, logits)), "train", (0, math.inf)
    )
