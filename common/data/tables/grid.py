"""The cells of one sheet or text file, with their addresses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from common.data.tables.categorical import find_run_starts
from common.data.tables.cells import EMPTY, CellPool, Cells, to_arrow_strings
from common.errors import UserError

MAX_CELL_COUNT = 50_000_000


class Row(NamedTuple):
    """The text of a row, and its location for messages."""

    location: str
    cells: list[str]

    @property
    def filled_cells(self) -> list[str]:
        return list(filter(None, self.cells))

    @property
    def text(self) -> str:
        return ", ".join(self.filled_cells)


@dataclass(frozen=True)
class Grid:
    """A rectangle of cells."""

    source: str  # the file, and the sheet if the workbook has several
    cells: Cells
    separator: str = ""  # empty in a workbook
    row_widths: np.ndarray | None = None  # the cell count of each line of a text file
    sheet_name: str = ""
    # In a transposed grid, the original row index of each column.
    transposed_rows: np.ndarray | None = None

    @classmethod
    def from_rows(
        cls, source: str, rows: Sequence[Sequence[str]], stored_numbers: Sequence[float] | None = None
    ) -> Self:
        """Build a grid from rows of text. `stored_numbers` has an entry for each cell, row by row."""
        widths = np.array(list(map(len, rows)), int)
        is_present = np.arange(widths.max(initial=0)) < widths[:, None]
        indices = np.full(is_present.shape, EMPTY, np.int32)
        indices[is_present] = np.arange(1, widths.sum() + 1)
        strings = to_arrow_strings(["", *(cell.strip() for row in rows for cell in row)])
        numbers = None if stored_numbers is None else np.array([np.nan, *stored_numbers])
        return cls(source, Cells(CellPool(strings, numbers), indices))

    @property
    def width(self) -> int:
        return self.cells.indices.shape[1]

    @cached_property
    def filled_rows(self) -> np.ndarray:
        """The indices of the rows that are not empty."""
        return np.flatnonzero(self.cells.is_filled.any(axis=1))

    def get_rows(self, indices: np.ndarray | Sequence[int]) -> list[Row]:
        """Return the text of the rows at `indices`."""
        indices = np.asarray(indices, int)
        texts = self.cells[indices].to_list()
        return [
            Row(self.locate_row(index), texts[offset * self.width : (offset + 1) * self.width])
            for offset, index in enumerate(indices.tolist())
        ]

    def get_row_width(self, index: int) -> int:
        """Return the number of cells that the file has in a row."""
        return self.width if self.row_widths is None else int(self.row_widths[index])

    def transpose_rows(self, indices: np.ndarray) -> Self:
        """Return the grid whose columns are the given rows."""
        cells = Cells(self.cells.pool, self.cells.indices[indices].T)
        return replace(self, cells=cells, row_widths=None, transposed_rows=indices)

    def locate_row(self, index: int) -> str:
        """Return a row's location as a spreadsheet shows it."""
        return (
            f"row {index + 1}" if self.transposed_rows is None else f"column {format_column_letters(index)}"
        )

    def locate_column(self, offset: int) -> str:
        """Return a column's location as a spreadsheet shows it."""
        if self.transposed_rows is None:
            return f"column {format_column_letters(offset)}"
        return f"row {self.transposed_rows[offset] + 1}"

    def locate_cell(self, index: int, offset: int) -> str:
        """Return a cell's address, such as "cell C2"."""
        if self.transposed_rows is None:
            return f"cell {format_column_letters(offset)}{index + 1}"
        return f"cell {format_column_letters(index)}{self.transposed_rows[offset] + 1}"

    def locate_row_ranges(self, indices: np.ndarray) -> list[tuple[int, str]]:
        """Return the first index and the location of each range of consecutive rows in sorted `indices`."""
        bounds = [*find_run_starts(indices - np.arange(len(indices))).tolist(), len(indices)]
        ranges = []
        for start, end in pairwise(bounds):
            location = self.locate_row(indices[start])
            if end - start > 1:
                location += "-" + self.locate_row(indices[end - 1]).split()[-1]
            ranges.append((int(indices[start]), location))
        return ranges


def format_column_letters(offset: int) -> str:
    """Return a column's name in a spreadsheet: A for offset 0, and AA for 26."""
    prefix = format_column_letters(offset // 26 - 1) if offset >= 26 else ""
    return prefix + chr(ord("A") + offset % 26)


def check_cell_count(source: str, cell_count: int, max_cell_count: int = MAX_CELL_COUNT) -> None:
    """Raise `UserError` if `cell_count` exceeds `max_cell_count`, before the grid is allocated."""
    if cell_count > max_cell_count:
        raise build_cell_limit_error(source)


def build_cell_limit_error(source: str) -> UserError:
    """Build the error for a grid that is too large."""
    return UserError(
        f"{source} spans more than the limit of {MAX_CELL_COUNT:,} cells; "
        "delete any stray cell far from the table, or split it"
    )
