"""Transposed reports, which have a row for each quantity and a column for each sample."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from common.data.tables.columns import match_header
from common.data.tables.dates import looks_like_date
from common.data.tables.grid import Grid, Row
from common.data.tables.header import HeaderMatcher, HeaderScore
from common.data.tables.numbers import looks_like_number
from common.data.tables.schema import TableSchema
from common.data.tables.titles import parse_title_fields

MAX_TRANSPOSED_ROW_COUNT = 1000


class Section(NamedTuple):
    """A grid with a row for each sample, and the rows of the sheet that are outside it."""

    grid: Grid
    score: HeaderScore
    header_index: int
    titles: tuple[Row, ...] = ()
    footnotes: tuple[Row, ...] = ()


def find_sections(grid: Grid, matcher: HeaderMatcher) -> list[Section]:
    """Return `grid` unchanged, or its transposed reports if their header scores higher."""
    untransposed = Section(grid, *matcher.find_first_header(grid))
    if untransposed.score.is_unambiguous or not 0 < len(grid.filled_rows) <= MAX_TRANSPOSED_ROW_COUNT:
        return [untransposed]
    score, header_offset = matcher.find_first_header(grid.transpose_rows(grid.filled_rows))
    if tuple(score) <= tuple(untransposed.score):
        return [untransposed]
    reports = list(_split_reports(grid, header_offset, matcher.schema))
    # Repeated names beside a column of keys are a table with a row for each quantity, and not stacked
    # reports.
    if len(reports) > 1 and grid.cells[:, :header_offset].is_filled.any():
        return [untransposed]
    sections = [_transpose_report(grid, indices, header_offset, matcher) for indices in reports]
    return sections if tuple(sections[0].score) > tuple(untransposed.score) else [untransposed]


def _split_reports(grid: Grid, header_offset: int, schema: TableSchema) -> Iterator[np.ndarray]:
    """Yield the rows of each report. A new one begins after the last measurement before one is repeated."""
    rows = grid.get_rows(grid.filled_rows)
    start = 0
    end = 0
    seen_headers: set[str] = set()
    for index, row in enumerate(rows):
        header = row.cells[header_offset]
        role = match_header(header, schema).role
        if role and schema.get_role(role).quantity and not schema.get_role(role).in_title:
            if header in seen_headers:
                yield grid.filled_rows[start:end]
                start = end
                seen_headers.clear()
            seen_headers.add(header)
            end = index + 1
        elif not role and index == end > 0 and any(map(looks_like_number, row.cells[header_offset + 1 :])):
            end += not any(map(looks_like_date, row.cells))  # Include an unrelated measurement, but no dates.
    yield grid.filled_rows[start:]


def _transpose_report(grid: Grid, indices: np.ndarray, header_offset: int, matcher: HeaderMatcher) -> Section:
    """Transpose the rows `indices` of one report, after separating its titles and footnotes."""
    schema = matcher.schema
    titles = []
    footnotes = []
    table_indices: list[int] = []
    for index, row in zip(indices.tolist(), grid.get_rows(indices), strict=True):
        title_fields = parse_title_fields(row, schema)
        cell_count = len(row.filled_cells)
        has_role = bool(match_header(row.cells[header_offset], schema).role)
        is_prose = cell_count == 1 and not has_role and bool(any(row.cells[: header_offset + 1]))
        # A key with one value holds for all samples. With several values, it is a row of the table.
        is_title = bool(title_fields) and (
            cell_count == 2 or len({title_field.role for title_field in title_fields}) > 1 or not has_role
        )
        if not table_indices and (is_prose or is_title):
            titles.append(row)
        elif is_prose:
            footnotes.append(row)
        else:
            table_indices.append(index)
    transposed = grid.transpose_rows(np.array(table_indices, int))
    return Section(transposed, *matcher.find_first_header(transposed), tuple(titles), tuple(footnotes))
