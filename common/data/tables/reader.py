"""Reading the tables of a file, by a schema."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.data.tables.grid import Grid
from common.data.tables.header import HeaderMatcher, guess_header_row
from common.data.tables.orientation import Section, find_sections
from common.data.tables.overrides import NO_OVERRIDES, ColumnOverrides, build_missing_columns_error
from common.data.tables.read_report import ReadEntry
from common.data.tables.schema import TableSchema
from common.data.tables.sheet_parser import SheetParser
from common.data.tables.sources import WORKBOOK_SUFFIXES, InMemoryTable, TableSource
from common.data.tables.table import Table
from common.data.tables.text_file import parse_grid, read_utf8
from common.errors import MissingColumnsError, UserError

SEPARATORS = ",;\t| "
SAMPLE_LINE_COUNT = 200  # lines that decide the separator
MAX_SAMPLE_BYTE_COUNT = 2**20


class TableFile(NamedTuple):
    """The tables of one file."""

    tables: list[Table]  # those that have samples
    report: list[ReadEntry]  # grows as the tables are read
    incomplete_sheets: list[MissingColumnsError]  # why each other sheet was skipped


def read_tables(
    source: TableSource, schema: TableSchema, overrides: ColumnOverrides = NO_OVERRIDES
) -> TableFile:
    """Read each table of `source` whose header has all the roles of one of the schema's layouts.

    Raises `MissingColumnsError` if there is no such header.
    """
    matcher = HeaderMatcher(schema, overrides)
    result = TableFile([], [], [])
    used_names: set[str] = set()
    header_rows = []
    for grid in _load_grids(source, matcher, result.report):
        if len(grid.filled_rows) > schema.max_row_count + 1:
            raise UserError(
                f"{grid.source} has more than the limit of {schema.max_row_count:,} rows; split it"
            )
        parser = SheetParser(matcher, result.report)
        for section in find_sections(grid, matcher):
            section, header_cells, body_start = _locate_header(section)
            header_rows.append((tuple(section.score), len(grid.filled_rows), header_cells))
            used_names |= overrides.find_offsets(header_cells, grid.source).keys()
            roles = {column.role for column in matcher.match_columns(header_cells, grid.source)}
            if missing_roles := schema.find_missing_roles(roles):
                result.incomplete_sheets.append(
                    build_missing_columns_error(grid.source, header_cells, missing_roles)
                )
                reason = f"it has no column for {', '.join(missing_roles)}"
                result.report.append(ReadEntry(grid.source, "the sheet", "skip", "", reason))
            else:
                result.tables.extend(parser.parse_section(section, header_cells, body_start))
    overrides.check_used(used_names, max(header_rows, default=((), 0, []))[-1], str(source))
    if not result.tables:
        fallback = build_missing_columns_error(str(source), [], schema.find_missing_roles(()))
        raise min(result.incomplete_sheets, key=lambda error: len(error.names), default=fallback)
    return result._replace(tables=[table for table in result.tables if len(table)])


def _locate_header(section: Section) -> tuple[Section, list[str], int]:
    """Return the section with its header's index, the header's cells, and the first row below the header."""
    grid = section.grid
    if section.score:
        (row,) = grid.get_rows([section.header_index])
        return section, row.cells[: grid.get_row_width(section.header_index)], section.header_index + 1
    body_start, cells = guess_header_row(grid)
    rows_above = grid.filled_rows[grid.filled_rows < body_start]
    return section._replace(header_index=int(rows_above[-1]) if any(cells) else body_start), cells, body_start


def _load_grids(source: TableSource, matcher: HeaderMatcher, report: list[ReadEntry]) -> list[Grid]:
    """Return the grids of `source` that are not empty."""
    try:
        if isinstance(source, InMemoryTable):
            grids = [Grid.from_rows(str(source), source.rows)]
        elif source.suffix.lower() in WORKBOOK_SUFFIXES:
            from common.data.tables.workbook import read_workbook

            grids, hidden_names = read_workbook(source)
            report += (
                ReadEntry(str(source), f"sheet {name}", "skip", "", "it is hidden") for name in hidden_names
            )
        else:
            grids = [_load_text_grid(source, matcher)]
    except OSError as error:
        raise UserError(f"{source}: {error.strerror or error}") from None
    return [grid for grid in grids if len(grid.filled_rows)]


def _load_text_grid(path: Path, matcher: HeaderMatcher) -> Grid:
    """Parse a text file with the separator under which its first lines have the best header."""
    content = read_utf8(path)
    lines = content[:MAX_SAMPLE_BYTE_COUNT].splitlines(keepends=True)[:SAMPLE_LINE_COUNT]
    sample = b"".join(lines).decode(errors="ignore").encode()  # Drop a truncated last character.
    candidates = []
    for separator in [separator for separator in SEPARATORS if separator.encode() in sample] or [","]:
        grid = parse_grid(str(path), sample, separator, is_complete=False)
        if separator == " " and not grid.cells[:, 1:].starts_with_number.any():
            continue  # it separates only the words of headers
        score = find_sections(grid, matcher)[0].score
        candidates.append((tuple(score), _measure_regularity(grid), separator))
        if matcher.is_header(score):
            break
    best_separator = max(candidates, key=lambda entry: entry[:-1])[-1] if candidates else ","
    return parse_grid(str(path), content, best_separator)


def _measure_regularity(grid: Grid) -> tuple[bool, float]:
    """Return whether most rows have several cells, and the fraction of cells that hold a single number."""
    is_filled = grid.cells[grid.filled_rows].is_filled
    texts = list(filter(None, grid.cells[grid.filled_rows[:20]].to_list()))
    is_number = [text.lstrip("+-").replace(",", "", 1).replace(".", "", 1).isdigit() for text in texts]
    return 2 * int(np.sum(is_filled.sum(axis=1) > 1)) > len(is_filled), sum(is_number) / max(len(texts), 1)
