"""The project's logger. It writes to standard error, which leaves standard output to results."""

import logging
import os
import sys
from collections.abc import Sequence

MAX_WARNING_COUNT = 10


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a file name cannot inject terminal sequences or line breaks."""
    return "".join(
        character if character.isprintable() or character == "\u3000" else ascii(character)[1:-1]
        for character in text
    )


class ConsoleHandler(logging.Handler):
    """A handler that writes each record as one line to the current `sys.stderr`.

    Unlike `logging.StreamHandler`, it lets a write error propagate, so that a closed pipe ends the command.
    """

    def emit(self, record: logging.LogRecord) -> None:
        print(escape_control_characters(self.format(record)), file=sys.stderr, flush=True)


logger = logging.getLogger("fieldnets")
logger.addHandler(ConsoleHandler())
logger.propagate = False  # A handler of the root logger would repeat each line.
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def log_warnings(messages: Sequence[str]) -> None:
    """Log the first `MAX_WARNING_COUNT` of `messages`, and the number of the others."""
    for message in messages[:MAX_WARNING_COUNT]:
        logger.warning(message)
    if len(messages) > MAX_WARNING_COUNT:
        logger.warning(f"... and {len(messages) - MAX_WARNING_COUNT} more")


def silence_stdout() -> None:
    """Redirect standard output to the null device after a broken pipe, so that the flush at exit works."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
