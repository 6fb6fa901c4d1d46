"""The training loop of the stacked engine: it logs, validates, stops early, saves and resumes."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from lightning.pytorch.loggers import Logger

from common.training.checkpoints import ENGINE_STATE_KEY, RunCheckpoints, create_checkpoint, write_checkpoint
from common.training.components import instantiate_components
from common.training.datamodule import MAX_HISTORY_SAMPLES
from common.training.fit_options import FitOptions
from common.training.history import (
    CLEAN_LOSS,
    TRAIN_LOSS,
    VALIDATION_LOSS,
    History,
    append_metrics,
    compute_stopping_state,
    measure_split,
    measure_subsamples,
)
from common.training.stacked.ensemble import StackedEnsemble
from common.utils.progress import track_progress


class StackedLoop:
    """A training loop for an ensemble, with the step schedule, metrics and files of a Trainer's fit.

    Loggers, checkpoints and early stopping apply to the first module. A fit that uses them has only one.
    """

    def __init__(
        self,
        ensemble: StackedEnsemble,
        split_names: Sequence[str],
        checkpoints: RunCheckpoints,
        options: FitOptions,
    ) -> None:
        self.ensemble = ensemble
        self.checkpoints = checkpoints
        self.options = options
        self.module = ensemble.modules[0]
        self.datamodule = ensemble.datamodules[0]
        self.trainer_config = self.module.config.trainer
        self.schedule = self.datamodule.schedule
        self.loggers = [*options.loggers, *instantiate_components(self.trainer_config.logger, Logger)]
        # A single module validates on as many samples as under a Trainer, and a stack on a smaller subsample.
        self.has_full_validation = (
            len(ensemble.modules) == 1
            and "validation" in split_names
            and "validation" in self.datamodule.splits
        )
        self.subsampled_splits = [
            name for name in split_names if name != "validation" or not self.has_full_validation
        ]
        self.step_count = 0
        self.loss_sums: Any = 0  # one for each module, over the steps since the last validation
        self.histories: list[History] = [{} for _ in ensemble.modules]

    def run(self) -> list[History]:
        """Train, from `checkpoints.last_path` if that file exists, and return each module's history."""
        if self.checkpoints.last_path.exists():
            self._load_checkpoint()
        for logger in self.loggers:
            logger.log_hyperparams(dict(self.module.hparams))
        description = self.options.description
        remaining_count = self.schedule.total_steps - self.step_count
        status = "failed"
        try:
            with track_progress(description, remaining_count) if description else nullcontext() as advance:
                self._train(advance)
            status = "success"
        finally:
            for logger in self.loggers:
                logger.finalize(status)
        return self.histories

    def _train(self, advance_progress: Callable[[int], None] | None) -> None:
        log_interval = self.schedule.log_interval  # It divides the intervals of validations and checkpoints.
        checkpoint_interval = self.schedule.epochs_per_checkpoint * self.schedule.steps_per_epoch
        is_finished = self._is_finished()
        while not is_finished:
            steps = range(self.step_count, min(self.step_count + log_interval, self.schedule.total_steps))
            self._train_steps(steps)
            if self.schedule.is_validation_step(self.step_count):
                self._validate()
                is_finished = self._is_finished()
            for hook in self.options.step_hooks:
                hook(self.step_count)
            if self.options.checkpoint_path and (is_finished or self.step_count % checkpoint_interval == 0):
                self._save_checkpoint()
            if advance_progress:
                advance_progress(len(steps))

    def _train_steps(self, steps: range) -> None:
        start_time = time.perf_counter()
        mean_losses = self.ensemble.train_steps(steps)
        self.loss_sums = mean_losses * len(steps) + self.loss_sums
        self.step_count = steps.stop
        if self.loggers:
            loss = mean_losses[0].item()  # before the clock is read, since it waits for a GPU
            sample_count = len(steps) * self.datamodule.epoch_size / self.datamodule.steps_per_epoch
            throughput = sample_count / (time.perf_counter() - start_time)
            self._log(
                {TRAIN_LOSS: loss, "rate": self.ensemble.learning_rate, "samples_per_second": throughput}
            )

    def _validate(self) -> None:
        """Append each module's metrics to its history, and save the weights if they are the best so far."""
        self.ensemble.copy_weights_to_modules()
        mean_losses = (self.loss_sums / self.schedule.count_steps_since_validation(self.step_count)).tolist()
        self.loss_sums = 0
        epoch = self.step_count / self.schedule.steps_per_epoch
        for module, datamodule, history, mean_loss in zip(
            self.ensemble.modules, self.ensemble.datamodules, self.histories, mean_losses, strict=True
        ):
            with self.ensemble.autocast():
                metrics = measure_subsamples(module, datamodule, self.subsampled_splits)
                if self.has_full_validation:
                    metrics |= measure_split(module, datamodule, "validation", MAX_HISTORY_SAMPLES)
            append_metrics(history, {"epoch": epoch, TRAIN_LOSS: mean_loss, **metrics})
            if module is self.module:
                self._log(metrics)
        if self.has_full_validation and self.trainer_config.keep == "best":
            losses = self.histories[0][VALIDATION_LOSS]
            if len(losses) == 1 or compute_stopping_state(losses).wait_count == 0:
                write_checkpoint(create_checkpoint(self.module), self.checkpoints.best_path)

    def _is_finished(self) -> bool:
        """Return whether the fit has run all steps, has diverged or has reached `trainer.patience`."""
        history = self.histories[0]
        if self.step_count == self.schedule.total_steps:
            return True
        # A study, which has no checkpoint, continues after divergence: it needs histories of equal length.
        has_diverged = CLEAN_LOSS in history and not math.isfinite(history[CLEAN_LOSS][-1])
        if self.options.checkpoint_path and has_diverged:
            return True
        losses = history.get(VALIDATION_LOSS)
        if not self.trainer_config.patience or not losses:
            return False
        wait_count = compute_stopping_state(losses, self.trainer_config.min_delta).wait_count
        return wait_count >= self.trainer_config.patience or not math.isfinite(losses[-1])

    def _log(self, metrics: dict[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics(metrics, self.step_count - 1)

    def _save_checkpoint(self) -> None:
        self.ensemble.copy_weights_to_modules()
        state = {
            "ensemble": self.ensemble.state_dict(),
            "epoch_count": math.ceil(self.step_count / self.schedule.steps_per_epoch),
            "loss_sums": self.loss_sums,
            "histories": self.histories,
        }
        write_checkpoint(
            create_checkpoint(self.module) | {ENGINE_STATE_KEY: state}, self.checkpoints.last_path
        )
        for logger in self.loggers:
            logger.save()

    def _load_checkpoint(self) -> None:
        state = self.checkpoints.load_last()[ENGINE_STATE_KEY]
        self.ensemble.load_state_dict(state["ensemble"])
        self.step_count = min(state["epoch_count"] * self.schedule.steps_per_epoch, self.schedule.total_steps)
        self.loss_sums = torch.as_tensor(state["loss_sums"], device=self.ensemble.device)
        self.histories = state["histories"]
