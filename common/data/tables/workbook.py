"""The sheets of Excel and OpenDocument workbooks."""

import math
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from common.data.tables.grid import Grid, build_cell_limit_error, check_cell_count
from common.data.tables.percent_format import PercentCell, find_percent_cells, format_percent, open_workbook
from common.data.tables.sources import check_size
from common.errors import UserError

MAX_UNPACKED_BYTE_COUNT = 500 * 2**20


class Workbook(NamedTuple):
    grids: list[Grid]  # of the visible sheets
    hidden_sheet_names: list[str]


def read_workbook(path: Path) -> Workbook:
    """Read every visible sheet. A cell in percent format gets the text that it shows, such as "94.8%"."""
    check_size(path, path.stat().st_size, MAX_UNPACKED_BYTE_COUNT)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(
                    path, sum(member.file_size for member in archive.infolist()), MAX_UNPACKED_BYTE_COUNT
                )
        with open_workbook(path) as file, CalamineWorkbook.from_filelike(file) as workbook:
            visible_names = [
                sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
            ]
            sheets = {name: _read_values(workbook, name, path) for name in visible_names}
            hidden_names = [name for name in workbook.sheet_names if name not in sheets]
    except (CalamineError, zipfile.BadZipFile) as error:
        if "limit exceeded" in str(error):
            raise build_cell_limit_error(str(path)) from None
        raise UserError(f"{path} is not a readable workbook: damaged, locked or of another format") from None
    percent_cells = find_percent_cells(path)
    grids = [
        _build_grid(
            f"{path}, sheet {name}" if len(sheets) > 1 else str(path), name, rows, percent_cells[name]
        )
        for name, rows in sheets.items()
    ]
    return Workbook(grids, hidden_names)


def count_sheets(path: Path) -> int:
    """Count the sheets of a workbook without reading their cells. A damaged workbook has none."""
    try:
        with path.open("rb") as file:
            return len(CalamineWorkbook.from_filelike(file).sheet_names)
    except (CalamineError, OSError):
        return 0


def _read_values(workbook: CalamineWorkbook, name: str, path: Path) -> list[list[Any]]:
    """Read a sheet. A cell that is merged over several rows, such as a name, is repeated in each of them."""
    has_merged_cells = path.suffix.lower() != ".ods"  # calamine cannot read them there
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
    last_row, last_column = sheet.end or (0, 0)
    check_cell_count(f"{path}, sheet {name}", (last_row + 1) * (last_column + 1))
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merged_cells else ():
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return rows


def _build_grid(
    source: str, name: str, rows: list[list[Any]], percent_cells: Collection[PercentCell]
) -> Grid:
    for row, column, is_fraction in percent_cells:
        if row < len(rows) and column < len(rows[row]) and type(rows[row][column]) in (float, int):
            rows[row][column] = format_percent(rows[row][column], is_fraction)
    rows = [row if row.count("") < len(row) else [] for row in rows]
    texts = [list(map(format_cell, row)) for row in rows]
    numbers = [value if type(value) in (float, int) else math.nan for row in rows for value in row]
    return Grid(source, Grid.from_rows(source, texts, numbers).cells, sheet_name=name)


def format_cell(value: Any) -> str:
    """Return a workbook's value as it would be typed: 7.0 is "7"."""
    return str(int(value)) if type(value) is float and value.is_integer() else str(value)
