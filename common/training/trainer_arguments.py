"""The user's `Trainer` arguments, instantiated as LightningCLI does it."""

import logging
from typing import Any

from lightning import Trainer

from common.config import TrainerConfig
from common.errors import UserError
from common.utils import distributed

CLASS_ARGUMENTS = {"plugins", "profiler", "strategy"}


def set_lightning_log_level(level: int) -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(level)


def instantiate_arguments(trainer_config: TrainerConfig) -> dict[str, Any]:
    """Return `trainer_config.arguments`, with an object in place of each `class_path`."""
    arguments = trainer_config.arguments
    specifications = {name: arguments[name] for name in CLASS_ARGUMENTS & arguments.keys()}
    if not specifications:
        return arguments
    from jsonargparse import ArgumentParser

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Trainer, "trainer", instantiate=False)
    instances = parser.instantiate(parser.parse_object({"trainer": specifications})).trainer
    return arguments | {name: instances[name] for name in specifications}


def check_arguments(trainer_config: TrainerConfig, accelerator: str) -> None:
    """Raise `UserError` if a Trainer rejects the arguments, or would run the command a second time."""
    if not trainer_config.arguments:
        return
    device_count = distributed.get_local_world_size() if distributed.is_torchrun() else trainer_config.devices
    set_lightning_log_level(logging.ERROR)
    try:
        arguments = instantiate_arguments(trainer_config)
        arguments.setdefault("strategy", "ddp_spawn" if device_count > 1 else "auto")
        trainer = Trainer(accelerator=accelerator, devices=device_count, logger=False, **arguments)
    except Exception as error:  # a strategy, a profiler or a plugin may be the user's own class
        keys = ", ".join(f"trainer.{name}" for name in trainer_config.arguments)
        raise UserError(f"Lightning rejects {keys}: {' '.join(str(error).split())}") from None
    # Of Lightning's launchers, only the one that runs the command again has this attribute.
    starts_subprocesses = hasattr(trainer.strategy.launcher, "num_processes")
    if starts_subprocesses and device_count > 1 and not distributed.is_torchrun():
        raise UserError(
            f"trainer.strategy {trainer_config.strategy} with trainer.devices {device_count} needs torchrun; "
            "without it, use ddp_spawn"
        )
