"""Time to a given validation score: a recipe of ours against the paper's network in stock Lightning."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple
from unittest import mock

from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor

from benchmarks.harness import BenchmarkResult, build_result, select_fastest_precision
from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.training.fit import fit_modules

# The stock baseline is stopped after this multiple of our training time.
STOCK_TIMEOUT_FACTOR = 15


class TargetScore(NamedTuple):
    """A validation score close to the final one of the paper's network."""

    score: float  # An accuracy, or a regression's mean squared error.
    validation_interval: int  # The number of steps between the stock baseline's validations.


def compare_time_to_score(
    run_stock: Callable[..., float],
    data: Dataset,
    target: TargetScore,
    stock_overrides: dict[str, Any],
    recipe: str,
    overrides: dict[str, Any],
) -> BenchmarkResult:
    """Compare the time that each side needs to reach `target`.

    The stock baseline trains the paper's recipe with `stock_overrides`, and stops at the first validation
    that reaches `target`. Our time covers preprocessing and the complete training of `recipe` with
    `overrides`.
    """
    paper = data.paper
    is_regression = bool(data.paper.quantities)
    stock_config = paper.config().changed(stock_overrides)
    our_config = paper.config(recipe).changed(overrides)
    data = data.trainable(stock_config.preprocess).trainable(our_config.preprocess)
    our_seconds, our_score = _time_our_training(data, our_config, data.create_split(stock_config))

    is_large_network = bool(stock_config.trainer.epoch_steps)
    stock_config = stock_config.changed(
        {"trainer.precision": select_fastest_precision(stock_config, is_large_network)}
    )
    if is_large_network:  # The stock baseline repeats one list of samples every epoch, so use one long epoch.
        step_count = stock_config.trainer.epochs * stock_config.trainer.epoch_steps
        stock_config = stock_config.changed({"trainer.epochs": 1, "trainer.epoch_steps": step_count})
    monitor = "val_error" if is_regression else "val_accuracy"
    mode = "min" if is_regression else "max"
    early_stopping = _TimedEarlyStopping(
        monitor, mode=mode, stopping_threshold=target.score, patience=sys.maxsize
    )
    run_stock(
        data,
        stock_config,
        callbacks=[early_stopping],
        max_time=timedelta(seconds=STOCK_TIMEOUT_FACTOR * our_seconds),
        val_check_interval=target.validation_interval,
        check_val_every_n_epoch=None,
    )

    description = f"to a validation score of {target.score} with {recipe}, against stock"
    is_target_reached = our_score <= target.score if is_regression else our_score >= target.score
    if early_stopping.stopping_reason_message:
        remark = "stock reached the target"
    else:
        remark = f"stock was stopped at {early_stopping.best_score:.3f}"
    remark += f"; ours has {our_score:.3f}"
    if not is_target_reached:
        remark += ", which misses the target"
    return build_result(description, early_stopping.seconds, our_seconds, remark)


def _time_our_training(data: Dataset, config: Config, split: Split) -> tuple[float, float]:
    """Return the seconds and the validation score of a training that starts with an empty cache."""

    def train_and_score(data: Dataset, config: Config) -> Tensor:
        module = data.paper.load_module_type()(config, data.outputs)
        datamodule = data.paper.load_datamodule_type()(data, config, split)
        fit_modules([module], [datamodule], ["validation"])
        inputs, targets = datamodule.splits["validation"]
        metrics = module.compute_metrics(module.run_inference(inputs), targets)
        return metrics["mse" if data.paper.quantities else "accuracy"]

    train_and_score(data, config.changed({"trainer.epochs": 1}))  # Warm-up.
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        mock.patch.dict(os.environ, PAPERS_CACHE=cache_directory),
    ):
        start_time = time.perf_counter()
        score = float(train_and_score(replace(data, subset_of=None), config))
        return time.perf_counter() - start_time, score


class _TimedEarlyStopping(EarlyStopping):
    def on_train_start(self, *_: Any) -> None:
        self.start_time = time.perf_counter()

    def on_train_end(self, *_: Any) -> None:
        self.seconds = time.perf_counter() - self.start_time
