"""Recursive listing of input files."""

import os
import re
from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path

from common.data.outputs import OUTPUT_TABLE_SUFFIXES, is_output_file
from common.errors import UserError
from common.utils.logging import logger

TEST_DIRECTORY_NAMES = {"test", "testing"}
SPLIT_DIRECTORY_NAMES = {"train", "training", "valid", "validation", "val", *TEST_DIRECTORY_NAMES}
READABLE_OUTPUT_SUFFIXES = (*OUTPUT_TABLE_SUFFIXES, ".mp4", "latest.png")


def get_natural_sort_key(path: Path) -> list[list[str | int]]:
    """Return a sort key that compares digit runs as numbers, so that frame 9 precedes frame 10."""
    return [
        [int(token) if index % 2 else token for index, token in enumerate(re.split(r"(\d+)", part))]
        for part in path.parts
    ]


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is hidden, or is metadata of Office, an archiver or a file server."""
    return name.startswith((".", "~$")) or name in {"__MACOSX", "@eaDir"}


def list_parent_names(root: Path, file: Path) -> list[str]:
    """Return the directory names between `root` and `file`, except split names such as `train`."""
    return [
        name for name in file.relative_to(root).parts[:-1] if name.casefold() not in SPLIT_DIRECTORY_NAMES
    ]


def is_in_test_directory(root: Path, file: Path) -> bool:
    """Return whether a directory between `root` and `file` is named `test` or `testing`."""
    return any(name.casefold() in TEST_DIRECTORY_NAMES for name in file.relative_to(root).parts[:-1])


def walk_directory(path: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk `path` like `os.walk`, following links, and skip ignored names and fieldnets outputs."""
    for directory_name, subdirectory_names, file_names in os.walk(path, followlinks=True):
        directory = Path(directory_name)
        # A link to an ancestor would cause infinite recursion.
        ancestors = {ancestor.resolve() for ancestor in (directory, *directory.parents)}
        subdirectory_names[:] = [
            name
            for name in subdirectory_names
            if not is_ignored_name(name) and (directory / name).resolve() not in ancestors
        ]
        yield directory, subdirectory_names, [name for name in file_names if _is_input(directory, name)]


def _is_input(directory: Path, file_name: str) -> bool:
    if is_ignored_name(file_name):
        return False
    can_be_output = file_name.lower().endswith(READABLE_OUTPUT_SUFFIXES)
    if can_be_output and is_output_file(directory / file_name):
        _log_skipped_output(directory / file_name)
        return False
    return True


@cache  # A command may list the same directory several times.
def _log_skipped_output(path: Path) -> None:
    logger.warning(f"Skipped {path}, which is an output of fieldnets. To read it, name the file itself.")


def find_files(path: Path, suffixes: Container[str], description: str) -> list[Path]:
    """Return `path` if it is a file, or else the files with `suffixes` under it in natural order.

    `description` names the expected files in the error for a directory that has none.
    """
    if not path.exists():
        raise UserError(f"{path}: no such file or directory")
    if not path.is_dir():
        return [path]
    paths = [
        directory / name
        for directory, _, names in walk_directory(path)
        for name in names
        if Path(name).suffix.lower() in suffixes
    ]
    if not paths:
        raise UserError(f"{path}: no {description} in this directory")
    return sorted(paths, key=get_natural_sort_key)
