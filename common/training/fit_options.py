"""The arguments of a fit that its config does not hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lightning import Callback
from lightning.pytorch.loggers import Logger

StepHook = Callable[[int], None]


@dataclass(frozen=True)
class FitOptions:
    """The checkpoint, loggers and hooks of a fit. All but `description` need a single module."""

    # The fit saves its state here, and resumes from the file if it exists.
    checkpoint_path: Path | None = None
    loggers: Sequence[Logger] = ()
    # Each receives the count of trained batches: at least at each logging step, and at the end.
    step_hooks: Sequence[StepHook] = ()
    description: str = ""  # The label of the progress bar. Without one, there is no bar.
    callbacks: Sequence[Callback] = ()  # They need a Trainer, so they turn the fast path off.
