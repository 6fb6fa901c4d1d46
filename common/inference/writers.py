"""Writers of predictions for the terminal and for CSV, Excel and JSON. None lets text become code."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from common.data.tables.read_report import ReadReport, to_columns
from common.errors import UserError
from common.utils.io import atomic_write, write_json, write_text
from common.utils.logging import escape_control_characters, logger
from common.utils.text import format_count

if TYPE_CHECKING:
    from xlsxwriter import Workbook

Columns = dict[str, list[Any]]
# `ok` is not green, because a status describes the prediction and not the equipment's health.
STATUS_STYLES = {"ok": "none", "uncertain": "yellow", "unfamiliar": "magenta", "unreadable": "red"}
# A spreadsheet evaluates text with one of these prefixes as a formula, unless an apostrophe precedes it.
FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"
MAX_EXCEL_ROW_COUNT = 1_048_575
# A workbook is built in memory, which is faster, up to this size. A larger one is streamed row by row.
MAX_IN_MEMORY_EXCEL_ROW_COUNT = 50_000
MAX_TERMINAL_ROW_COUNT = 500
# In a terminal, a longer column name is broken at its underscores.
MAX_HEADER_LENGTH = 15
# In a terminal, a column with a longer cell may wrap.
MAX_UNWRAPPED_CELL_LENGTH = 18


class ColoredText(str):
    """A string whose Excel cell has the background `color`."""

    color: str


def create_colored_text(text: str, color: str) -> ColoredText:
    cell = ColoredText(text)
    cell.color = color
    return cell


def iterate_rows(columns: Columns) -> Iterator[tuple[Any, ...]]:
    return zip(*columns.values(), strict=True)


def format_csv(columns: Columns, line_end: str = "\r\n") -> str:
    """Return `columns` as CSV text with a header line."""
    return format_csv_rows([list(columns)], line_end) + _format_csv_columns(columns.values(), line_end)


def format_csv_rows(table: Iterable[Sequence[Any]], line_end: str = "\r\n") -> str:
    return _format_csv_columns(zip(*table, strict=True), line_end)


def _format_csv_columns(columns: Iterable[Sequence[Any]], line_end: str) -> str:
    """Return the CSV lines of `columns`. Unlike `csv.writer`, this escapes each distinct text only once."""
    lines = map(",".join, zip(*map(_format_csv_fields, columns), strict=True))
    # A reader skips an empty line, so a single empty field is quoted.
    return line_end.join([*(line or '""' for line in lines), ""])


def _format_csv_fields(cells: Sequence[Any]) -> list[str]:
    cell_types = set(map(type, cells)) - {NoneType}
    if cell_types <= {str}:
        fields = {cell: _format_csv_field(cell) for cell in set(cells)}
        return list(map(fields.__getitem__, cells))
    if cell_types <= {int, float}:
        return ["" if cell is None else repr(cell) for cell in cells]
    return list(map(_format_csv_field, cells))


def _format_csv_field(cell: Any) -> str:
    if cell is None:
        return ""
    text = f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else str(cell)
    if "," in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def write_csv(path: Path, columns: Columns) -> None:
    text = format_csv(columns)
    # Excel detects UTF-8 only from a byte order mark.
    write_text(path, text, "utf-8" if text.isascii() else "utf-8-sig")


def write_json_records(path: Path, columns: Columns) -> None:
    """Write `columns` as a JSON list with one object for each row."""
    write_json(path, [dict(zip(columns, row, strict=True)) for row in iterate_rows(columns)])


def write_excel(
    path: Path, columns: Columns, extra_sheets: dict[str, Columns] | None = None, read_report: ReadReport = ()
) -> None:
    """Write `columns` as the sheet `answers`, followed by `extra_sheets` and any `read_report`."""
    from xlsxwriter import Workbook

    sheets = {"answers": columns, **(extra_sheets or {})}
    if read_report:
        sheets["read report"] = to_columns(read_report)
    row_count = max((len(cells) for sheet in sheets.values() for cells in sheet.values()), default=0)
    if row_count > MAX_EXCEL_ROW_COUNT:
        raise UserError(
            f"{path}: an Excel sheet holds at most {MAX_EXCEL_ROW_COUNT:,} rows; write .csv instead"
        )
    options = {
        "constant_memory": row_count > MAX_IN_MEMORY_EXCEL_ROW_COUNT,
        "in_memory": row_count <= MAX_IN_MEMORY_EXCEL_ROW_COUNT,
        "strings_to_formulas": False,
        "strings_to_urls": False,
    }
    content = io.BytesIO()  # XlsxWriter leaves its archive open if a write to a file fails.
    with atomic_write(path) as temp_path:
        workbook = Workbook(content, options)
        for name, table in sheets.items():
            _add_sheet(workbook, name, table)
        workbook.close()
        temp_path.write_bytes(content.getbuffer())


def _add_sheet(workbook: "Workbook", name: str, columns: Columns) -> None:
    sheet = workbook.add_worksheet(name)
    sheet.freeze_panes(1, 1)
    # By default, XlsxWriter treats "{=A1}" as an array formula even with `strings_to_formulas` off.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    get_fill_format = cache(lambda color: workbook.add_format({"bg_color": color}))
    sheet.add_write_handler(
        ColoredText,
        lambda sheet, row, column, text, *_: sheet.write_string(
            row, column, text, get_fill_format(text.color)
        ),
    )
    if columns:
        sheet.autofilter(0, 0, max(map(len, columns.values())), len(columns) - 1)
    for column_index, (column_name, cells) in enumerate(columns.items()):
        max_cell_length = max(len(str(cell)) for cell in (column_name, *cells[:200]))
        sheet.set_column(column_index, column_index, min(50, 4 + max_cell_length))
    sheet.write_row(0, 0, list(columns), workbook.add_format({"bold": True}))
    writers_by_type = {str: sheet.write_string, float: sheet.write_number, int: sheet.write_number}
    for row_index, row in enumerate(iterate_rows(columns), 1):
        for column_index, cell in enumerate(row):
            if cell is not None and cell != "":
                writers_by_type.get(type(cell), sheet.write)(row_index, column_index, cell)


WRITERS: dict[str, Callable[[Path, Columns], None]] = {
    ".csv": write_csv,
    ".json": write_json_records,
    ".xlsx": write_excel,
}


def print_table(all_columns: Columns, column_names: Sequence[str] = ()) -> None:
    """Print the columns `column_names` (by default all), and log how many rows and columns are omitted."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    columns = {name: all_columns[name] for name in column_names or all_columns if name in all_columns}
    table = Table(box=None, pad_edge=False, collapse_padding=True)
    for name, column in columns.items():
        may_wrap = name in ("id", "unit", "note") or any(
            len(str(cell)) > MAX_UNWRAPPED_CELL_LENGTH for cell in column[:MAX_TERMINAL_ROW_COUNT]
        )
        header = escape_control_characters(name).replace("_", "\n" if len(name) > MAX_HEADER_LENGTH else "_")
        table.add_column(Text(header), overflow="fold", no_wrap=not may_wrap)
    for row in iterate_rows({name: cells[:MAX_TERMINAL_ROW_COUNT] for name, cells in columns.items()}):
        cells = [Text("" if cell is None else escape_control_characters(str(cell))) for cell in row]
        status_cell = cells[list(columns).index("status")]
        status_cell.stylize(STATUS_STYLES[status_cell.plain])
        table.add_row(*cells)
    Console().print(table)
    omitted_counts = {
        "row": len(all_columns["id"]) - MAX_TERMINAL_ROW_COUNT,
        "column": len(all_columns) - len(columns),
    }
    omissions = [format_count(count, f"more {noun}") for noun, count in omitted_counts.items() if count > 0]
    if omissions:
        logger.info(f"--out FILE saves {' and '.join(omissions)}")
