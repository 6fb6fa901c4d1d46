"""The rule for output files: a command replaces only its own, and no directory lists one as a sample.

A file's signature says which command wrote it. A table keeps that signature when the user corrects its
cells, and its layout has no field for a checksum, so the cache records the checksum of each table written.
"""

import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from common.data.cache import compute_checksum
from common.data.cache_store import get_cache_directory
from common.errors import UserError
from common.utils.io import atomic_write, find_unused_path, write_json
from common.utils.logging import logger
from common.utils.signatures import identify_commands

OUTPUT_TABLE_SUFFIXES = (".csv", ".json", ".xlsx")


@dataclass(frozen=True)
class TableRecord:
    """The command that last wrote a table at some path, and the SHA-256 of what it wrote."""

    command: str
    checksum: str


def check_replaceable(command: str, *paths: Path) -> None:
    """Raise `UserError` if one of `paths` exists and is not an unedited output of `command`."""
    for path in filter(Path.exists, paths):
        record = _read_record(path)
        is_unedited = record and record.checksum == compute_checksum(path)
        commands = {record.command} if record and is_unedited else identify_commands(path)
        if command not in commands:
            reason = f"`{command}` did not write"
        elif record and not is_unedited:
            reason = f"was edited after `{command}` wrote it"
        else:
            continue
        raise UserError(f"--out would overwrite {path}, which {reason}; move it, or choose another --out")


@contextmanager
def replace_output(command: str, path: Path) -> Iterator[None]:
    """Guard a block that writes `path`. An existing table that cannot be verified is first backed up."""
    check_replaceable(command, path)
    if path.suffix.lower() not in OUTPUT_TABLE_SUFFIXES:
        yield
        return
    with _back_up_unverified_table(path):
        yield
    _write_record(path, command)


def is_output_file(path: Path) -> bool:
    """Return whether a command wrote `path`, and the user is not known to have edited it since."""
    if record := _read_record(path):
        return record.checksum == compute_checksum(path)
    # Users' own pump cards can have the header that `pump` writes, so only a record identifies those.
    return bool(identify_commands(path) - {"pump"})


@contextmanager
def _back_up_unverified_table(path: Path) -> Iterator[None]:
    """Keep a copy of a table that has no record, unless the block leaves its content as it was."""
    if not path.exists() or _read_record(path):
        yield
        return
    backup_path = find_unused_path(path.with_name(f"{path.stem}-backup"), path.suffix)
    with atomic_write(backup_path) as temp_path:
        shutil.copyfile(path, temp_path)
    try:
        yield
    finally:
        if filecmp.cmp(path, backup_path, shallow=False):
            backup_path.unlink()
        else:
            logger.warning(f"The previous {path} may have been edited, so it is kept as {backup_path}")


def _get_record_path(path: Path) -> Path:
    path_digest = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return get_cache_directory() / ".outputs" / path_digest[:32]


def _read_record(path: Path) -> TableRecord | None:
    if path.suffix.lower() not in OUTPUT_TABLE_SUFFIXES or not path.is_file():
        return None
    try:
        return TableRecord(**json.loads(_get_record_path(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _write_record(path: Path, command: str) -> None:
    """Record the table if the cache is writable. Without a record, the next write keeps a backup."""
    record_path = _get_record_path(path)
    with suppress(OSError):
        record_path.unlink(missing_ok=True)
        write_json(record_path, asdict(TableRecord(command, compute_checksum(path))))
