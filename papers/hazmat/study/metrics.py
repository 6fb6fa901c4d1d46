"""The folds and metrics that the hazmat studies share."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from common.config import Config
from common.data.dataset import Dataset, open_data
from common.data.registry import OfflineError
from common.data.splits import Split
from common.reporting.html import Table
from common.reporting.intervals import PERCENT, Estimate, Unit, create_weighted_mean
from common.study.results import Result
from common.utils.logging import logger
from papers.hazmat.config import HazmatConfig
from papers.hazmat.data.read import get_tub_name
from papers.hazmat.module import COMMAND_TOLERANCE
from papers.hazmat.paper import BUILTIN_TUBS

CONSTANT_BASELINE = "constant answer"
BEST = "recipe best"
BEST_FROM_IMAGENET = "recipe best, from ImageNet"
DONKEY_BASELINE = "Donkey's linear"
LOSS_UNIT = Unit(1, 4)
FOLD_COUNT = 3
FOLD_SPLIT_DESCRIPTION = "by block, a fold for each seed"


def include_builtin_tubs(data: Dataset) -> Dataset:
    """Return all built-in tubs if `data` is `lab` and they are available, and otherwise `data`."""
    try:
        return open_data(data.paper, ",".join(BUILTIN_TUBS)) if data.source == "lab" else data
    except OfflineError as error:
        logger.warning(f"{error}. Its experiments are omitted from the report.")
        return data


def group_indices_by_tub(data: Dataset) -> dict[str, np.ndarray]:
    """Return the frame indices of each tub, by its base name or, if those collide, by its path."""
    paths = np.array([get_tub_name(group) for group in data.samples.groups])
    indices_by_path = {path: np.flatnonzero(paths == path) for path in dict.fromkeys(paths.tolist())}
    indices_by_name = {Path(path).name: indices for path, indices in indices_by_path.items()}
    return indices_by_name if len(indices_by_name) == len(indices_by_path) else indices_by_path


def select_fold_with_validation(frame_indices: np.ndarray, data: Dataset, config: Config) -> list[Split]:
    """Return the fold of `frame_indices` for the seed of `config`.

    Consecutive seeds take consecutive folds, so that three runs test every block once.
    """
    partition_seed, fold_index = divmod(config.seed, FOLD_COUNT)
    subset = data.select_samples(frame_indices.tolist())
    folds = subset.create_folds(
        config.changed({"seed": partition_seed}), min(FOLD_COUNT, max(2, subset.groups.max() + 1))
    )
    return [Split(*(frame_indices[indices] for indices in folds[fold_index % len(folds)]))]


def select_fold(frame_indices: np.ndarray, data: Dataset, config: Config) -> list[Split]:
    """Return the seed's fold without a validation split, for experiments that select no model."""
    return select_fold_with_validation(frame_indices, data, config.changed({"split.validation": 0}))


def subsample_train_split(fold: Split, max_train_count: int | None, data: Dataset, config: Config) -> Split:
    """Return `fold` with at most `max_train_count` training frames, taken from random blocks."""
    block_ranks = np.random.default_rng(config.seed).permutation(data.groups.max() + 1)
    shuffled_indices = fold.train[np.argsort(block_ranks[data.groups[fold.train]], kind="stable")]
    return fold._replace(train=np.sort(shuffled_indices[:max_train_count]))


def estimate_accuracy(result: Result) -> Estimate:
    """Estimate the fraction of test frames with both commands within `COMMAND_TOLERANCE`."""
    return result.estimate_statistic(
        lambda targets, outputs: create_weighted_mean((np.abs(outputs - targets) <= COMMAND_TOLERANCE).all(1))
    )


def estimate_mse(result: Result, output_index: int = 0) -> Estimate:
    """Estimate the mean squared error of one output: the angle (0) or the throttle (1)."""
    return result.estimate_statistic(
        lambda targets, outputs: create_weighted_mean((outputs - targets)[:, output_index] ** 2),
        bounds=(0, math.inf),
    )


def estimate_loss(result: Result, split_name: str = "test") -> Estimate:
    """Estimate the loss of the paper's network on a split, with the reduction that it is trained with."""
    assert isinstance(result.config, HazmatConfig)
    reduce_errors = np.sum if result.config.get_paper_cnn().loss_reduction == "sum" else np.mean
    return result.estimate_statistic(
        lambda targets, outputs: create_weighted_mean(reduce_errors((outputs - targets) ** 2, axis=1)),
        split_name,
        (0, math.inf),
    )


def build_metrics_table(results: Mapping[str, Result]) -> Table:
    rows = [
        (
            name,
            PERCENT.format_estimate(estimate_accuracy(result)),
            LOSS_UNIT.format_estimate(estimate_mse(result)),
            LOSS_UNIT.format_value(estimate_mse(result, 1).value),
        )
        for name, result in results.items()
    ]
    caption = "If the driver mostly steers straight, this accuracy favors a constant. Read the MSE too."
    return Table(
        ("Row", f"Both commands within {COMMAND_TOLERANCE}", "Angle MSE", "Throttle MSE"), rows, caption
    )
