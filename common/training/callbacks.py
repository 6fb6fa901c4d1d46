"""The callbacks that a run adds to Lightning's own."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, cast

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from common.errors import UserError
from common.training.datamodule import DataModule
from common.training.fit_options import StepHook
from common.training.history import TRAIN_LOSS, History, append_metrics, measure_subsamples
from common.training.module import Module
from common.training.seed import seed_epoch
from common.utils.progress import track_progress


def count_trained_batches(trainer: Trainer) -> int:
    """Count the batches of all epochs so far. `global_step` is lower where gradients are accumulated."""
    return trainer.fit_loop.total_batch_idx + 1


class EpochSeedCallback(Callback):
    """A callback that seeds each epoch from `seed` and its index, since a checkpoint holds no RNG state."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.strategy.broadcast(trainer.current_epoch) != trainer.current_epoch:
            raise UserError("--resume requires that every machine can read the run directory")

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        seed_epoch(self.seed, trainer.current_epoch, module.device, trainer.global_rank)


class MetricHistory(Callback):
    """A recorder of the metrics of `split_names`. The validation metrics come from Lightning's loop."""

    STATE_KEY = "Curves"  # as in stored checkpoints

    def __init__(self, datamodule: DataModule, split_names: Sequence[str]) -> None:
        self.datamodule = datamodule
        self.schedule = datamodule.schedule
        self.has_validation = "validation" in split_names and "validation" in datamodule.splits
        self.split_names = [name for name in split_names if name != "validation"]
        self.history: History = {}
        self.loss_sum: Any = 0  # over the batches since the last validation
        self.has_stopped = False

    @property
    def state_key(self) -> str:
        return self.STATE_KEY

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop = self.has_stopped

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        batch_count = count_trained_batches(trainer)
        # Lightning has divided the loss by `accumulate_grad_batches`.
        self.loss_sum = outputs.get("loss", 0) * trainer.accumulate_grad_batches + self.loss_sum
        if not self.schedule.is_validation_step(batch_count):
            return
        mean_loss = float(self.loss_sum / self.schedule.count_steps_since_validation(batch_count))
        self.loss_sum = 0
        with trainer.precision_plugin.forward_context():
            metrics = measure_subsamples(cast(Module, module), self.datamodule, self.split_names)
        append_metrics(
            self.history,
            {"epoch": batch_count / self.schedule.steps_per_epoch, TRAIN_LOSS: mean_loss, **metrics},
        )
        # With `logger=True`, Lightning would repeat these values until the next validation.
        module.log_dict(metrics, logger=False, batch_size=1)
        for logger in trainer.loggers:
            logger.log_metrics(metrics, max(trainer.global_step - 1, 0))
        if batch_count == self.schedule.total_steps:
            trainer.should_stop = True
            # `should_stop` triggers a last validation only once `min_epochs` and `min_steps` are reached.
            trainer.val_check_batch = 1

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.sanity_checking and self.schedule.is_validation_step(count_trained_batches(trainer)):
            logged_metrics = trainer.callback_metrics.items()
            metrics = {name: float(value) for name, value in logged_metrics if name.endswith("/validation")}
            append_metrics(self.history, metrics)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.has_stopped = trainer.should_stop

    def state_dict(self) -> dict[str, Any]:
        return {"histories": [self.history], "summed_loss": self.loss_sum, "stopped": self.has_stopped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        (self.history,) = state_dict["histories"]
        self.loss_sum = state_dict.get("summed_loss", 0)
        self.has_stopped = state_dict["stopped"]


class StepHookCallback(Callback):
    """A callback that calls a step hook after each training batch."""

    def __init__(self, hook: StepHook) -> None:
        self.hook = hook

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.hook(count_trained_batches(trainer))


class ThroughputLogger(Callback):
    """A callback that logs `rate` and `samples_per_second`. Lightning's monitors use other metric names."""

    def __init__(self, datamodule: DataModule) -> None:
        self.log_interval = datamodule.schedule.log_interval
        self.mean_batch_size = datamodule.epoch_size / datamodule.steps_per_epoch

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.logged_batch_count = count_trained_batches(trainer)
        self.start_time = 0.0

    def on_train_batch_start(self, *_: Any) -> None:
        self.start_time = self.start_time or time.perf_counter()  # so that validation is not timed

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        batch_count = count_trained_batches(trainer)
        if batch_count % self.log_interval:
            return
        sample_count = (batch_count - self.logged_batch_count) * self.mean_batch_size
        metrics = {
            "rate": trainer.optimizers[0].param_groups[0]["lr"],
            "samples_per_second": sample_count / (time.perf_counter() - self.start_time),
        }
        module.log_dict(metrics, batch_size=1)
        self.logged_batch_count = batch_count
        self.start_time = 0.0


class RunProgressBar(ProgressBar):
    """One progress bar for all epochs, so that it can estimate the remaining time of the run."""

    def __init__(self, description: str, total_batch_count: int) -> None:
        super().__init__()
        self.description = description
        self.total_batch_count = total_batch_count
        self.is_enabled = True

    def disable(self) -> None:
        self.is_enabled = False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        remaining_count = self.total_batch_count - count_trained_batches(trainer) if self.is_enabled else 0
        self.exit_stack = ExitStack()
        self.advance = self.exit_stack.enter_context(track_progress(self.description, remaining_count))

    def on_train_batch_end(self, *_: Any) -> None:
        self.advance(1)

    def teardown(self, *_: Any, **__: Any) -> None:
        if hasattr(self, "exit_stack"):
            self.exit_stack.close()

    on_exception = teardown
