"""The sources of tables: files and in-memory data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.data.directories import find_files
from common.errors import UserError

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
TABLE_SUFFIXES = {".csv", ".tsv", *WORKBOOK_SUFFIXES}


@dataclass(frozen=True)
class InMemoryTable:
    """The text that a CSV file of a DataFrame, a dict or an array would hold, including its header."""

    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        return "the table"


TableSource = Path | InMemoryTable


def find_table_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the tables below it."""
    return find_files(path, TABLE_SUFFIXES, "tables (CSV, TSV or Excel)")


def check_size(path: Path, byte_count: int, max_byte_count: int) -> None:
    """Raise `UserError` if `byte_count`, the size of the content of `path`, exceeds `max_byte_count`."""
    if byte_count > max_byte_count:
        raise UserError(f"{path} is larger than the limit of {max_byte_count // 2**20:,} MB; split it")
