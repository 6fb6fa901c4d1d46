"""The estimates that the claims, the findings and the tables of `reproduce` share."""

from dataclasses import replace

import numpy as np

from common.reporting.headline import Baseline
from common.reporting.intervals import Estimate, Unit
from common.study.plan import Results
from common.study.results import Result
from papers.leaves.config import CNNConfig, LeavesConfig
from papers.leaves.models.networks import LeafNetwork
from papers.leaves.study.experiments import (
    CONVERGED_ACCURACY,
    CONVERGED_SUFFIX,
    NETWORKS,
    STEP_TIMES,
    TRIVIAL_BASELINES,
)

MEGABYTES = Unit(4e-6, 2, " MB")
MILLISECONDS = Unit(1000, 1, " ms")
PLATEAU_START_STEP = 400
# Batch norm's running statistics make each evaluation noisy, so the plateau compares means of this many.
PLATEAU_EVALUATION_COUNT = 4


def get_training_curves(result: Result) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the steps and the training accuracies of each trial, up to the step at which it stopped."""
    return [
        (steps, accuracies[0])
        for steps, accuracies in (
            replace(result, trials=[trial]).get_step_curve("accuracy/train") for trial in result.trials
        )
    ]


def has_converged(result: Result) -> bool:
    """Return whether every trial of `result` ended with a training accuracy above `CONVERGED_ACCURACY`."""
    return all(accuracies[-1] > CONVERGED_ACCURACY for _, accuracies in get_training_curves(result))


def compute_mean_step_count(result: Result) -> float:
    return float(np.mean([steps[-1] for steps, _ in get_training_curves(result)]))


def estimate_accuracy(result: Result) -> Estimate:
    """Estimate the test accuracy. It is invalid if the experiment had to converge, and did not."""
    estimate = result.score()
    name = result.row.name
    if name.endswith(CONVERGED_SUFFIX) and not has_converged(result):
        return replace(estimate, invalid_reason=f"{name.removesuffix(CONVERGED_SUFFIX)} has not converged")
    return estimate


def estimate_accuracy_pair(first: Result, second: Result) -> tuple[Estimate, Estimate]:
    """Estimate the test accuracy of both experiments, over the seeds that they share."""
    return estimate_accuracy(first.with_seeds_of(second)), estimate_accuracy(second.with_seeds_of(first))


def select_strongest_baseline(results: Results) -> Baseline:
    baselines = (Baseline(name, results[name].score()) for name in TRIVIAL_BASELINES)
    return max(baselines, key=lambda baseline: baseline.estimate.value)


def estimate_step_seconds(results: Results, name: str) -> Estimate:
    """Estimate the time of one training step of the network `name`."""
    trials = results[STEP_TIMES].trials
    return Estimate.from_repeats([outcome["probed"][NETWORKS[name]].item() for _, outcome in trials])


def count_parameters(result: Result, disabled_option: str = "") -> Estimate:
    """Count the parameters of the network of `result` with `disabled_option` off, without training it."""
    config = result.config.changed({f"network.{disabled_option}": False} if disabled_option else {})
    assert isinstance(config, LeavesConfig)
    assert isinstance(config.network, CNNConfig)
    network = LeafNetwork(config.network, config.preprocess.size, len(result.data.outputs))
    return Estimate.from_exact_value(sum(parameter.numel() for parameter in network.parameters()))


def estimate_plateau_accuracies(result: Result) -> tuple[Estimate, Estimate]:
    """Return the mean test accuracy of the last evaluations, and of those up to `PLATEAU_START_STEP`.

    In a shorter run, the second window is the one before the last.
    """
    steps, accuracies = result.get_step_curve("accuracy/test")
    window_size = max(1, min(PLATEAU_EVALUATION_COUNT, len(steps) // 2))
    end_index = min(int(steps.searchsorted(PLATEAU_START_STEP, "right")), len(steps) - window_size)
    start_window = accuracies[:, : max(end_index, 1)][:, -window_size:]
    final_window = accuracies[:, -window_size:]
    return (
        result.estimate_over_seeds(final_window.mean(1), (0, 1)),
        result.estimate_over_seeds(start_window.mean(1), (0, 1)),
    )
