"""The ordinary training path: a stock Lightning Trainer, built from a module's config."""

import logging
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from common.config import TrainerConfig
from common.errors import UserError
from common.training.callbacks import (
    EpochSeedCallback,
    MetricHistory,
    RunProgressBar,
    StepHookCallback,
    ThroughputLogger,
)
from common.training.checkpoints import RunCheckpoints
from common.training.components import instantiate_components
from common.training.datamodule import DataModule
from common.training.device import select_module_hardware
from common.training.fit_options import FitOptions
from common.training.history import CLEAN_LOSS, VALIDATION_LOSS, History, compute_stopping_state
from common.training.module import Module
from common.training.schedule import StepSchedule
from common.training.trainer_arguments import instantiate_arguments, set_lightning_log_level
from common.utils import distributed


class RunCheckpoint(ModelCheckpoint):
    """A `ModelCheckpoint` with another `state_key`, so that Lightning accepts a user's beside it."""


class RunStopping(EarlyStopping):
    """An `EarlyStopping` with another `state_key`, so that Lightning accepts a user's beside it."""


def fit_with_trainer(
    module: Module,
    datamodule: DataModule,
    split_names: Sequence[str],
    checkpoints: RunCheckpoints,
    options: FitOptions,
) -> History:
    """Train `module`, from `checkpoints.last_path` if that file exists, and return its history."""
    recorder = MetricHistory(datamodule, split_names)
    resume_path = checkpoints.last_path if checkpoints.last_path.exists() else None
    if module.config.trainer.compile:
        torch.compiler.reset()  # The networks of earlier fits count toward torch's limit on recompilations.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # advice on loaders that have no workers
        try:
            trainer = create_trainer(module, datamodule, recorder, checkpoints, options)
            trainer.fit(module, datamodule=datamodule, ckpt_path=resume_path, weights_only=True)
        except torch._dynamo.exc.BackendCompilerFailed as error:  # such as a missing C++ compiler
            cause = str(error.inner_exception).partition("\n")[0]
            raise UserError(f"torch.compile failed, so omit trainer.compile: {cause}") from None
        except (MisconfigurationException, RuntimeError) as error:
            # Lightning raises a bare RuntimeError where `EarlyStopping` monitors a name that nothing logs.
            if isinstance(error, RuntimeError) and not str(error).startswith("Early stopping"):
                raise
            raise UserError(" ".join(str(error).split())) from None
    # A spawned process returns its history only through the checkpoint.
    return recorder.history or _load_history(checkpoints)


def fit_single_step(
    module: Module, datamodule: DataModule, checkpoint_path: Path, loggers: list[Logger]
) -> None:
    """Fit a module that has no optimizer on the CPU, and save its checkpoint."""
    set_lightning_log_level(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # advice on the missing optimizer
        trainer = Trainer(
            accelerator="cpu",
            devices=1,
            plugins=[LightningEnvironment()],
            max_steps=1,
            limit_val_batches=0,
            logger=loggers,
            log_every_n_steps=1,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, datamodule=datamodule)
        trainer.save_checkpoint(checkpoint_path)
    module.eval()


def create_trainer(
    module: Module,
    datamodule: DataModule,
    recorder: MetricHistory,
    checkpoints: RunCheckpoints,
    options: FitOptions,
) -> Trainer:
    """Create the Trainer that `module.config.trainer` describes."""
    trainer_config = module.config.trainer
    schedule = datamodule.schedule
    hardware = select_module_hardware(module)
    is_torchrun = distributed.is_torchrun()
    device_count = distributed.get_local_world_size() if is_torchrun else trainer_config.devices
    user_arguments = _resolve_user_arguments(schedule, recorder.has_validation)
    user_plugins = user_arguments.pop("plugins", [])
    loggers = [*options.loggers, *instantiate_components(trainer_config.logger, Logger)]

    callbacks = [
        EpochSeedCallback(module.config.seed),
        *instantiate_components(trainer_config.callbacks, Callback),
    ]
    shows_progress = options.description and trainer_config.enable_progress_bar is not False
    if shows_progress and not any(isinstance(callback, ProgressBar) for callback in callbacks):
        callbacks.append(RunProgressBar(options.description, schedule.total_steps))
    if loggers:
        callbacks.append(ThroughputLogger(datamodule))
    if options.checkpoint_path:
        callbacks.append(_create_divergence_stopping(schedule))
    callbacks += [recorder, *map(StepHookCallback, options.step_hooks), *options.callbacks]
    if recorder.has_validation:
        callbacks += _create_validation_callbacks(trainer_config, checkpoints)
    if trainer_config.enable_checkpointing is not False and (
        options.checkpoint_path or trainer_config.strategy
    ):
        callbacks.append(_create_last_checkpoint(schedule, checkpoints))

    if is_torchrun:
        strategy = "ddp"
    elif trainer_config.devices > 1:
        strategy = "ddp_spawn"
    else:
        strategy = "auto"
    checkpoint_directory = checkpoints.last_path.parent
    arguments: dict[str, Any] = {
        "accelerator": hardware.accelerator,
        "devices": device_count,
        "num_nodes": trainer_config.devices // device_count,
        "strategy": strategy,
        "plugins": [
            hardware.create_precision_plugin(),
            checkpoints,
            # By default, Lightning would treat a task of a SLURM array as part of a larger job.
            TorchElasticEnvironment() if is_torchrun else LightningEnvironment(),
            *(user_plugins if isinstance(user_plugins, list) else [user_plugins]),
        ],
        "max_epochs": trainer_config.epochs,
        "check_val_every_n_epoch": None,
        "val_check_interval": schedule.validation_interval,
        "limit_val_batches": 1.0 if recorder.has_validation else 0,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": schedule.log_interval,
        "logger": loggers,
        "callbacks": callbacks,
        "default_root_dir": checkpoint_directory.parent if options.checkpoint_path else checkpoint_directory,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": False,
        "use_distributed_sampler": False,
    }
    set_lightning_log_level(logging.ERROR)
    trainer = Trainer(**arguments | user_arguments)
    if trainer_config.profiler or trainer_config.enable_model_summary:
        set_lightning_log_level(logging.INFO)  # at which Lightning logs their reports
    return trainer


def _resolve_user_arguments(schedule: StepSchedule, has_validation: bool) -> dict[str, Any]:
    """Return the Trainer arguments of the config, without those that do not apply to this fit."""
    arguments = instantiate_arguments(schedule.trainer_config)
    # Under `max_steps`, Lightning resumes with an empty epoch that counts toward `max_epochs`. So a Trainer
    # gets only the limit that ends its fit.
    max_steps = arguments.pop("max_steps", None)
    if max_steps and schedule.total_steps < schedule.trainer_config.epochs * schedule.steps_per_epoch:
        arguments |= {"max_steps": max_steps, "max_epochs": -1}
    if not has_validation:
        arguments.pop("limit_val_batches", None)
    return arguments


def _create_divergence_stopping(schedule: StepSchedule) -> EarlyStopping:
    """Create a callback that stops the fit only if the training loss is not finite."""
    return EarlyStopping(
        CLEAN_LOSS,
        patience=schedule.total_steps,
        strict=False,
        check_finite=True,
        check_on_train_epoch_end=True,
    )


def _create_last_checkpoint(schedule: StepSchedule, checkpoints: RunCheckpoints) -> ModelCheckpoint:
    """Create the callback that saves the state to resume from. With a `monitor`, it would skip epochs."""
    epoch_count = math.ceil(schedule.total_steps / schedule.steps_per_epoch)
    return RunCheckpoint(
        checkpoints.last_path.parent,
        checkpoints.last_path.stem,
        every_n_epochs=math.gcd(schedule.epochs_per_checkpoint, epoch_count),
        save_on_train_epoch_end=True,
        enable_version_counter=False,
    )


def _create_validation_callbacks(
    trainer_config: TrainerConfig, checkpoints: RunCheckpoints
) -> list[Callback]:
    """Create the callbacks for `trainer.patience` and `trainer.keep`.

    They start from the stored validation losses, because a checkpoint of format 1 has no state for them,
    and `ModelCheckpoint` discards its state if the run directory has moved.
    """
    if not trainer_config.patience and trainer_config.keep == "last":
        return []
    losses = _load_history(checkpoints).get(VALIDATION_LOSS, [])
    callbacks: list[Callback] = []
    if trainer_config.patience:
        callbacks.append(_create_early_stopping(trainer_config, losses))
    if trainer_config.keep == "best":
        callbacks.append(_create_best_checkpoint(checkpoints, losses))
    return callbacks


def _create_early_stopping(trainer_config: TrainerConfig, losses: list[float]) -> EarlyStopping:
    callback = RunStopping(
        VALIDATION_LOSS, trainer_config.min_delta, trainer_config.patience, check_on_train_epoch_end=False
    )
    state = compute_stopping_state(losses, trainer_config.min_delta)
    callback.best_score = torch.tensor(state.best_loss)
    callback.wait_count = state.wait_count
    return callback


def _create_best_checkpoint(checkpoints: RunCheckpoints, losses: list[float]) -> ModelCheckpoint:
    callback = RunCheckpoint(
        checkpoints.best_path.parent,
        checkpoints.best_path.stem,
        monitor=VALIDATION_LOSS,
        save_weights_only=True,
        save_on_train_epoch_end=False,
        enable_version_counter=False,
    )
    if losses:
        best_loss = torch.tensor(compute_stopping_state(losses).best_loss)
        callback.kth_best_model_path = str(checkpoints.best_path)
        callback.best_k_models = {callback.kth_best_model_path: best_loss}
        callback.best_model_score = best_loss
        callback.kth_value = best_loss
    return callback


def _load_history(checkpoints: RunCheckpoints) -> History:
    """Return the history in the last checkpoint, or an empty one if there is no checkpoint."""
    if not checkpoints.last_path.exists():
        return {}
    (history,) = checkpoints.load_last()["callbacks"][MetricHistory.STATE_KEY]["histories"]
    return history
