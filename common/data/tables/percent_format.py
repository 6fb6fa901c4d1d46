"""Workbook cells in percent format. calamine returns 0.948 for one that shows 94.8%, and no number format."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO, NamedTuple

CellAddress = tuple[int, int]  # the row and the column, from 0

XLSX_STYLES = "xl/styles.xml"
# Formats 9 and 10 are Excel's built-in percent formats.
XLSX_PERCENT_STYLE = re.compile(rb"""numFmtId=["'](9|10)["']|formatCode=["'][^>]*%""")
ODS_CONTENT = "content.xml"
ODS_PERCENT_VALUE = re.compile(rb'office:value-type="percentage"([^>]*?) office:value="([-+\d.eE]+)"')
LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].')


class PercentCell(NamedTuple):
    row: int
    column: int
    is_fraction: bool  # otherwise its format only appends the sign


def format_percent(value: float, is_fraction: bool = True) -> str:
    """Format the fraction 0.948 as "94.8%", without rounding."""
    return f"{Decimal(repr(value)).scaleb(2 * is_fraction):f}%"


def open_workbook(path: Path) -> BinaryIO:
    """Open a workbook for calamine. The percentages of an OpenDocument file are rewritten as text."""
    if path.suffix.lower() != ".ods":
        return path.open("rb")

    def rewrite_value(match: re.Match[bytes]) -> bytes:
        text = format_percent(float(match[2])).encode()
        return b'office:value-type="string"%s office:string-value="%s"' % (match[1], text)

    rewritten = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(rewritten, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(
                name, ODS_PERCENT_VALUE.sub(rewrite_value, content) if name == ODS_CONTENT else content
            )
    rewritten.seek(0)
    return rewritten


def find_percent_cells(path: Path) -> defaultdict[str, list[PercentCell]]:
    """Return the cells of each sheet of an Excel workbook that show a percent sign."""
    cells = defaultdict(list)
    formats = _read_xlsx_formats(path) if zipfile.is_zipfile(path) else _read_xls_formats(path)
    for sheet_name, address, number_format in formats:
        if "%" in number_format:
            cells[sheet_name].append(
                PercentCell(*address, is_fraction="%" in LITERAL_TEXT.sub("", number_format))
            )
    return cells


def _read_xlsx_formats(path: Path) -> Iterator[tuple[str, CellAddress, str]]:
    with zipfile.ZipFile(path) as archive:
        styles = archive.read(XLSX_STYLES) if XLSX_STYLES in archive.namelist() else b""
    # openpyxl is many times slower than calamine, so it is used only if a cell style has a percent format.
    if not XLSX_PERCENT_STYLE.search(re.sub(rb"(?s)<cellStyleXfs.*</cellStyleXfs>", b"", styles)):
        return
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            for cell in (cell for row in sheet.iter_rows() for cell in row if cell.value is not None):
                yield sheet.title, (cell.row - 1, cell.column - 1), cell.number_format


def _read_xls_formats(path: Path) -> Iterator[tuple[str, CellAddress, str]]:
    import xlrd

    workbook = xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True, ragged_rows=True)
    formats = [workbook.format_map[style.format_key].format_str or "" for style in workbook.xf_list]
    for sheet in workbook.sheets():
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                yield sheet.name, (row, column), formats[cell.xf_index]
