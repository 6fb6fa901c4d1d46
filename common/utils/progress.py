"""Progress reporting on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from common.utils.logging import escape_control_characters, logger

FIRST_LOG_DELAY_SECONDS = 5
LOG_INTERVAL_SECONDS = 20


@contextmanager
def track_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the progress toward `total`.

    A terminal gets a progress bar, and any other stream gets a periodic log line.
    """
    if sys.stderr.isatty() and total > 1:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),
        ) as progress_bar:
            task = progress_bar.add_task(escape(escape_control_characters(description)), total=total)
            yield lambda step_count: progress_bar.advance(task, step_count)
        return

    completed_count = 0
    start_time = time.monotonic()
    next_log_time = start_time + FIRST_LOG_DELAY_SECONDS

    def advance_progress(step_count: int) -> None:
        nonlocal completed_count, next_log_time
        completed_count += step_count
        if 0 < completed_count < total and (now := time.monotonic()) > next_log_time:
            next_log_time = now + LOG_INTERVAL_SECONDS
            remaining_seconds = (now - start_time) * (total - completed_count) / completed_count
            remaining_time = timedelta(seconds=round(remaining_seconds))
            logger.info(f"{description}: {completed_count / total:.0%}, {remaining_time} left")

    yield advance_progress
