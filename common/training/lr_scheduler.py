"""The recipe's learning-rate schedule, scaled to the length of a Trainer's fit."""

import math

from lightning import Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfigType
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from common.config import Config


def create_lr_scheduler(
    optimizer: Optimizer, config: Config, trainer: Trainer | None
) -> LRSchedulerConfigType:
    """Create a scheduler that ends at `max_steps` or `max_epochs`, whichever `trainer` reaches first.

    Where the Trainer has neither limit, the schedule ends at `config.trainer.epochs`.
    """
    optimizer_config = config.optimizer
    if trainer and trainer.max_steps > 0 and trainer.estimated_stepping_batches == trainer.max_steps:
        step_count = trainer.max_steps
        steps_per_epoch = _count_steps_per_epoch(trainer)
        scheduler = LambdaLR(
            optimizer,
            lambda step: (
                optimizer_config.compute_learning_rate(step, step_count, steps_per_epoch)
                / optimizer_config.rate
            ),
        )
        return {"scheduler": scheduler, "interval": "step"}
    max_epochs = trainer.max_epochs if trainer else None
    epoch_count = max_epochs if max_epochs and max_epochs > 0 else config.trainer.epochs
    scheduler = LambdaLR(
        optimizer,
        lambda epoch: optimizer_config.compute_learning_rate(epoch, epoch_count) / optimizer_config.rate,
    )
    return {"scheduler": scheduler, "interval": "epoch"}


def _count_steps_per_epoch(trainer: Trainer) -> int:
    """Count the optimizer steps of an epoch. A loader without a length has a single epoch."""
    trainer.fit_loop.setup_data()
    batch_count = min(trainer.num_training_batches, trainer.max_steps * trainer.accumulate_grad_batches)
    return max(1, math.ceil(batch_count / trainer.accumulate_grad_batches))
