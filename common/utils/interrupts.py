"""Ctrl-C handling that starts before a command's imports, and leaves worker processes to their parent."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType

INTERRUPT_MESSAGE = "Interrupted."
INTERRUPT_EXIT_STATUS = 130


def install_interrupt_handler() -> None:
    """Handle Ctrl-C if `python -m` is starting one of our commands. Other programs keep their handlers."""
    is_starting_module = sys.argv[:1] == ["-m"]
    if not is_starting_module or not sys.orig_argv[-len(sys.argv)].startswith(("papers.", "common.cli.")):
        return
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_interrupt)
        sys.excepthook = _handle_uncaught_exception


@contextmanager
def ignore_interrupts() -> Iterator[None]:
    """Ignore SIGINT in the block. A process that the block starts ignores it for its whole life."""
    if threading.current_thread() is not threading.main_thread():  # only that thread can set a handler
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    """Exit at once during an import, where an extension module may swallow an exception or abort on it.

    A second thread means that a progress bar, a log writer or a worker pool needs an orderly shutdown.
    """
    while frame and threading.active_count() == 1:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            _exit_interrupted()
        frame = frame.f_back
    raise KeyboardInterrupt


def _handle_uncaught_exception(
    error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    if isinstance(error, KeyboardInterrupt):
        _exit_interrupted()
    sys.__excepthook__(error_type, error, traceback)


def _exit_interrupted() -> None:
    try:
        os.write(2, f"{INTERRUPT_MESSAGE}\n".encode())
    finally:
        os._exit(INTERRUPT_EXIT_STATUS)
