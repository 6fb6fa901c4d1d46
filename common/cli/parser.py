"""The argument parser and the error handling that all commands share."""

import argparse
import atexit
import contextvars
import difflib
import functools
import gc
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn, ParamSpec

from common.cli.overrides import Overrides
from common.config import flatten_dict
from common.errors import UserError, find_storage_error, iterate_causes
from common.migrations import migrate_config_overrides
from common.paper import Paper
from common.trainer_arguments import explain_lightning_name
from common.utils.interrupts import INTERRUPT_EXIT_STATUS, INTERRUPT_MESSAGE
from common.utils.logging import logger, silence_stdout
from common.utils.signatures import CURRENT_COMMAND

Arguments = ParamSpec("Arguments")
TRAINING_COMMANDS = "train", "reproduce", "compare", "sweep"
GC_ALLOCATION_THRESHOLD = 100_000


def entry_point(main: Callable[Arguments, int]) -> Callable[Arguments, int]:
    """Decorate a command's `main` so that it reports a failure in one line, without a traceback.

    The exit status is 2 after a user or system error, and 130 after Ctrl-C.
    """

    @functools.wraps(main)
    def run_with_error_handling(*args: Arguments.args, **kwargs: Arguments.kwargs) -> int:
        threading.excepthook = _handle_thread_exception
        _configure_garbage_collector()
        try:
            try:
                return contextvars.copy_context().run(main, *args, **kwargs)
            finally:
                _flush_stdout()
        except BaseException as error:
            # Lightning turns Ctrl-C into `SystemExit(1)`, and cleanup code can fail after it.
            if any(isinstance(cause, KeyboardInterrupt) for cause in iterate_causes(error)):
                return _report_exit(INTERRUPT_MESSAGE, INTERRUPT_EXIT_STATUS)
            if isinstance(error, BrokenPipeError):  # The reader, such as `head`, closed the pipe.
                silence_stdout()
                return 0
            if isinstance(error, UserError):
                return _report_exit(f"error: {error}", 2)
            system_error = find_storage_error(error) or error
            if not isinstance(system_error, OSError):
                raise
            location = f"{system_error.filename}: " if system_error.filename else ""
            return _report_exit(f"error: {location}{system_error.strerror or system_error}", 2)

    return run_with_error_handling


def _configure_garbage_collector() -> None:
    """Collect rarely, and not at exit: a scan of torch's objects or of a large table takes seconds."""
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)


def _flush_stdout() -> None:
    """Flush now, because a failure in the interpreter's own flush prints a traceback and exits with 120."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        silence_stdout()
        error.filename = "standard output"
        raise


def _report_exit(message: str, exit_status: int) -> int:
    """Log `message`, and return `exit_status` even if logging fails."""
    try:
        logger.error(message)
    except OSError:  # Standard error is on the full disk too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    return exit_status


def _handle_thread_exception(hook_arguments: threading.ExceptHookArgs) -> None:
    """Ignore a thread's `OSError`. On a full disk, TensorBoard's writer raises it again in the caller."""
    if not isinstance(hook_arguments.exc_value, OSError):
        threading.__excepthook__(hook_arguments)


class CommandParser(argparse.ArgumentParser):
    """The argument parser of one command of one paper. It raises `UserError` instead of exiting."""

    def __init__(
        self,
        paper: Paper,
        command_name: str,
        description: str,
        usage: str,
        include_paper_options: bool = True,
    ) -> None:
        prog = f"python -m papers.{paper.name}.{command_name}"
        super().__init__(prog, f"{prog} {usage}", f"{paper.title}. {description}", allow_abbrev=False)
        self.paper = paper
        self.command_name = command_name
        CURRENT_COMMAND.set(command_name)
        if include_paper_options:
            self._add_paper_arguments()

    def _add_paper_arguments(self) -> None:
        """Add those of the paper's options that apply to this command."""
        is_predict = self.command_name == "predict"
        for key, option in self.paper.options.items():
            if option.predict_only and not is_predict:
                continue
            if (
                self.command_name in TRAINING_COMMANDS
                or not option.training_only
                or (option.applies_to_bundled_model and is_predict)
            ):
                self.add_argument(f"--{key}", metavar=option.metavar, help=option.help.replace("%", "%%"))

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see --help")

    def parse_options(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        """Parse `arguments`, and suggest a replacement for an unknown one."""
        options, unknown_arguments = self.parse_known_intermixed_args(arguments)
        if unknown_arguments:
            option = unknown_arguments[0].partition("=")[0]
            if self.command_name in TRAINING_COMMANDS and (explanation := explain_lightning_name(option)):
                self.error(f"{option}: {explanation}")
            close_matches = difflib.get_close_matches(option, self._option_string_actions, 1)
            hint = f" (did you mean {close_matches[0]}?)" if close_matches else ""
            self.error(f"unknown argument {unknown_arguments[0]}{hint}")
        return options

    def bind_paper_options(self, options: argparse.Namespace) -> Paper:
        """Return a copy of the paper with the values of its own options. Paths are made absolute."""
        option_values = {}
        for key, option in self.paper.options.items():
            value = getattr(options, key, None)
            if value:
                is_path = option.metavar == "PATH"
                option_values[key] = str(Path(value).expanduser().absolute()) if is_path else value
        return self.paper.with_options(**option_values)

    def add_data_argument(self, default_description: str) -> None:
        """Add `--data`, whose help describes the default as `default_description`."""
        dataset_names = ", ".join([*self.paper.datasets, "simulated"])
        self.add_argument(
            "--data",
            metavar="SET|PATH",
            help=f"{dataset_names}, or a path; separate several with commas (default: {default_description})",
        )

    def add_config_arguments(self) -> None:
        """Add `--config`, and one option for each config key."""
        group = self.add_argument_group(
            "config keys",
            "In brackets: the value in the recipe `paper`, or else the default. "
            "Lightning's other Trainer arguments work too, as in --trainer.gradient_clip_val 1.",
        )
        group.add_argument("--config", type=Path, metavar="FILE", help="a YAML file with any of these keys")
        recipe_values = flatten_dict(self.paper.config().to_dict())
        for key, field in self.paper.config_type.iterate_fields():
            help_text = argparse.SUPPRESS  # Lightning documents the Trainer arguments.
            if key in recipe_values or field.description:
                value = recipe_values.get(key, field.get_default(call_default_factory=True))
                help_text = f"{field.description} [{value}]".replace("%", "%%")
            group.add_argument(f"--{key}", metavar="N" if key == "seed" else "X", help=help_text)

    def collect_overrides(self, options: argparse.Namespace) -> Overrides:
        """Collect the overrides from the `--config` file and from the options of single keys."""
        from common.runs.run_directory import RECORD_KEY, read_config_file

        from_file = read_config_file(options.config) if options.config else {}
        record = from_file.pop(RECORD_KEY, None)
        from_file = migrate_config_overrides(flatten_dict(from_file), record, self.paper.config_type)
        option_values = {key: getattr(options, key) for key, _ in self.paper.config_type.iterate_fields()}
        from_options = {key: value for key, value in option_values.items() if value is not None}
        return Overrides(from_file, from_options, is_run_config=record is not None)
