"""Atomic writes and file names."""

import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common.errors import find_storage_error


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        yield temp_path
        try:
            temp_path.replace(path)
        except OSError:
            if not (temp_path.is_dir() and path.is_dir()):  # Otherwise a concurrent process created it first.
                raise
    except Exception as error:
        cause = find_storage_error(error) or error
        if not (isinstance(cause, OSError) and cause.errno):
            raise
        if not cause.filename or str(cause.filename).startswith(str(temp_path)):
            cause.filename = str(path)  # Name the target, in place of no file or the temporary one.
        raise cause from None
    finally:
        if temp_path.is_dir():
            shutil.rmtree(temp_path)
        temp_path.unlink(missing_ok=True)


def remove_temp_files(*directories: Path) -> None:
    """Remove the temporary files that an interrupted `atomic_write` left in `directories`."""
    for path in (path for directory in directories for path in directory.glob(f".{'[0-9a-f]' * 12}.*")):
        path.unlink()


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    """Write `text` to `path` atomically."""
    with atomic_write(path) as temp_path:
        temp_path.write_text(text, encoding=encoding, errors="backslashreplace", newline="")


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def iterate_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, then `path-2`, `path-3` and so on."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))


def find_unused_path(stem: Path, suffix: str = "") -> Path:
    """Return the first path of `iterate_numbered_paths(stem)` that, with `suffix`, does not exist."""
    candidates = (Path(f"{numbered_stem}{suffix}") for numbered_stem in iterate_numbered_paths(stem))
    return next(path for path in candidates if not path.exists())


def sanitize_file_name(text: str) -> str:
    """Convert `text` to a safe name for one file or directory."""
    return re.sub(r"[^\w.-]+", "-", text).strip("-.") or "data"
