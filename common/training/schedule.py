"""The steps at which a fit validates, logs and saves a checkpoint."""

import math
from dataclasses import dataclass
from functools import cached_property

from common.config import TrainerConfig

# A fit logs its loss at least this many times, if it has that many steps.
MIN_LOG_POINTS = 100


@dataclass(frozen=True)
class StepSchedule:
    """The length and the intervals of a fit. A step is one training batch."""

    trainer_config: TrainerConfig
    loader_length: int

    @cached_property
    def steps_per_epoch(self) -> int:
        """The batch count of an epoch, after the Trainer arguments that limit it."""
        config = self.trainer_config
        batch_limit = config.overfit_batches or int(config.fast_dev_run or 0) or config.limit_train_batches
        if isinstance(batch_limit, float):
            return max(1, int(batch_limit * self.loader_length))
        return min(batch_limit or self.loader_length, self.loader_length)

    @cached_property
    def total_steps(self) -> int:
        """The batch count of the entire fit."""
        config = self.trainer_config
        batch_count = (1 if config.fast_dev_run else config.epochs) * self.steps_per_epoch
        max_steps = int(config.fast_dev_run or config.max_steps or -1)
        if max_steps == -1:
            return batch_count
        batches_per_step = config.accumulate_grad_batches or 1
        epoch_count, remaining_steps = divmod(max_steps, math.ceil(self.steps_per_epoch / batches_per_step))
        return min(batch_count, epoch_count * self.steps_per_epoch + remaining_steps * batches_per_step)

    @property
    def validation_interval(self) -> int:
        """The number of steps between two validations."""
        return max(1, round(self.trainer_config.check_every * self.steps_per_epoch))

    @property
    def epochs_per_checkpoint(self) -> int:
        """The number of epochs between two checkpoints. A fit can resume exactly only after a full epoch."""
        return math.ceil(self.trainer_config.check_every)

    @property
    def log_interval(self) -> int:
        """The step count between two logged losses. It divides the validation and checkpoint intervals."""
        if self.trainer_config.log_every_n_steps:  # This argument disables the fast path.
            return self.trainer_config.log_every_n_steps
        common_divisor = math.gcd(self.validation_interval, self.epochs_per_checkpoint * self.steps_per_epoch)
        max_interval = max(1, self.total_steps // MIN_LOG_POINTS)
        return max(interval for interval in range(1, max_interval + 1) if common_divisor % interval == 0)

    def is_validation_step(self, step_count: int) -> bool:
        return step_count % self.validation_interval == 0 or step_count == self.total_steps

    def count_steps_since_validation(self, step_count: int) -> int:
        """Count the batches between the validation at `step_count` and the one before it."""
        return step_count % self.validation_interval or self.validation_interval
