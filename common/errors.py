"""Errors that the user can fix. Commands print them as one line, without a traceback."""

import errno
from collections.abc import Iterator, Sequence

STORAGE_ERROR_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(Exception):
    """An error in the user's input or environment that stops the command."""


class MissingColumnsError(UserError):
    """A table has no column for `names`. `--columns` can say which of its `headers` they are."""

    def __init__(self, message: str, names: Sequence[str] = (), headers: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = list(names)
        self.headers = list(headers)


class UnreadableError(UserError):
    """An error in one sample, which leaves the other samples usable."""


def iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error`, and then each exception that was being handled when the previous one was raised."""
    while error:
        yield error
        error = error.__context__


def find_storage_error(error: BaseException) -> OSError | None:
    """Return the full disk or exceeded quota behind `error`. torch and XlsxWriter wrap it in other types."""
    for cause in iterate_causes(error):
        if isinstance(cause, OSError) and cause.errno in STORAGE_ERROR_NUMBERS:
            return cause
    return None
