"""The metrics that a fit records at each validation, with either engine."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from common.training.datamodule import MAX_HISTORY_SAMPLES, DataModule
from common.training.module import Module

History = dict[str, list[float]]  # "epoch" and each metric, with one value for each validation
TRAIN_LOSS = "loss/train"
CLEAN_LOSS = "clean_loss/train"  # without dropout or augmentation, unlike TRAIN_LOSS
VALIDATION_LOSS = "loss/validation"
MIN_SAMPLE_COUNT = 200
TRAINED_SAMPLES_PER_MEASURED_SAMPLE = 16


class StoppingState(NamedTuple):
    """The state of early stopping after a sequence of validation losses."""

    best_loss: float
    wait_count: int


def append_metrics(history: History, metrics: dict[str, float]) -> None:
    for name, value in metrics.items():
        history.setdefault(name, []).append(value)


def measure_split(
    module: Module, datamodule: DataModule, split_name: str, max_sample_count: int
) -> dict[str, float]:
    """Compute the loss and the metrics in evaluation mode, on evenly spaced samples of a split."""
    inputs, targets = datamodule.subsample_split(split_name, max_sample_count)
    values = module.compute_metrics(module.run_inference(inputs).to(module.device), targets.to(module.device))
    metrics = {f"{name}/{split_name}": float(value) for name, value in values.items()}
    return {CLEAN_LOSS if name == TRAIN_LOSS else name: value for name, value in metrics.items()}


def measure_subsamples(
    module: Module, datamodule: DataModule, split_names: Iterable[str]
) -> dict[str, float]:
    """Measure each non-empty split on a subsample that costs a small fraction of the training time."""
    trained_count = datamodule.schedule.validation_interval * module.config.trainer.batch_size
    sample_count = max(trained_count // TRAINED_SAMPLES_PER_MEASURED_SAMPLE, MIN_SAMPLE_COUNT)
    sample_count = min(sample_count, MAX_HISTORY_SAMPLES)
    metrics: dict[str, float] = {}
    for split_name in split_names:
        if split_name in datamodule.splits:
            metrics |= measure_split(module, datamodule, split_name, sample_count)
    return metrics


def compute_stopping_state(losses: Sequence[float], min_delta: float = 0) -> StoppingState:
    """Apply the rule of Lightning's `EarlyStopping`: a loss improves if it falls by more than `min_delta`."""
    best_loss = math.inf
    wait_count = 0
    for loss in losses:
        if loss + min_delta < best_loss:
            best_loss = loss
            wait_count = 0
        else:
            wait_count += 1
    return StoppingState(best_loss, wait_count)
