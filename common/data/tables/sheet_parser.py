"""Splitting a sheet into tables, and each table into blocks of samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np

from common.data.tables import column_roles
from common.data.tables.blocks import Block, apply_footnotes
from common.data.tables.categorical import Categorical
from common.data.tables.columns import Column, match_header
from common.data.tables.grid import Grid, Row
from common.data.tables.header import HeaderMatcher, select_columns
from common.data.tables.numbers import NumberParser
from common.data.tables.orientation import Section
from common.data.tables.overrides import build_missing_columns_error
from common.data.tables.read_report import MAX_CONTENT_LENGTH, ReadEntry
from common.data.tables.rows import OtherRow, RowClassifier, RowKind, classify_rows
from common.data.tables.table import Table, report_skipped_rows
from common.data.tables.titles import TitleField, parse_phrase, parse_title_fields
from common.data.tables.units import UnitStatement, find_unit_statements
from common.errors import UserError

MAX_INSPECTED_ROW_COUNT = 1000  # rows that are inspected to resolve an ambiguous header


class HeaderRow(NamedTuple):
    row_index: int
    cells: list[str]


class SheetParser:
    """A top-to-bottom parser of the sections of one sheet. Title fields carry over between sections."""

    def __init__(self, matcher: HeaderMatcher, report: list[ReadEntry]) -> None:
        self.matcher = matcher
        self.schema = matcher.schema
        self.report = report
        self._block = Block()
        self._skipped_titles: set[str] = set()

    def parse_section(self, section: Section, header_cells: list[str], body_start: int) -> Iterator[Table]:
        """Yield a table for each run of equal headers.

        The first header's samples begin at row `body_start`.
        """
        grid = section.grid
        first_header = HeaderRow(section.header_index, header_cells)
        headers = [first_header, *self._find_later_headers(grid, first_header, body_start)]
        groups = [list(group) for _, group in groupby(headers, key=lambda header: header.cells)]
        ends = [group[0].row_index for group in groups[1:]] + [len(grid.cells)]
        title_indices = grid.filled_rows[: np.searchsorted(grid.filled_rows, body_start)]
        title_indices = (
            title_indices[title_indices != section.header_index] if any(header_cells) else title_indices
        )
        titles = [*section.titles, *grid.get_rows(title_indices)]
        for group, end in zip(groups, ends, strict=True):
            start = body_start if group is groups[0] else group[0].row_index + 1
            indices = grid.filled_rows[slice(*np.searchsorted(grid.filled_rows, (start, end)))]
            footnotes = section.footnotes if group is groups[-1] else None
            table, titles = self._parse_table(grid, group, indices, titles, footnotes)
            yield table

    def _find_later_headers(self, grid: Grid, first_header: HeaderRow, body_start: int) -> list[HeaderRow]:
        """Return the header rows below `first_header`, from row `body_start` on."""
        columns = self.matcher.match_columns(first_header.cells, grid.source)
        body_indices = grid.filled_rows[np.searchsorted(grid.filled_rows, body_start) :]
        indices = RowClassifier(grid, columns, self.schema).find_irregular_rows(body_indices)
        headers = []
        for index, row in zip(indices.tolist(), grid.get_rows(indices), strict=True):
            cells = row.cells[: grid.get_row_width(index)]
            if cells == first_header.cells or self.matcher.is_header(self.matcher.score_row(cells)):
                headers.append(HeaderRow(index, cells))
        return headers

    def _parse_table(
        self,
        grid: Grid,
        headers: Sequence[HeaderRow],
        indices: np.ndarray,
        titles: list[Row],
        footnotes: Sequence[Row] | None,
    ) -> tuple[Table, list[Row]]:
        """Return the table of the rows `indices`, and the rows below its last sample.

        Those are the next table's titles, unless this one is the section's last and so has `footnotes`.
        """
        columns = self._resolve_columns(grid, headers[0], indices, titles)
        classifier = RowClassifier(grid, columns, self.schema)
        other_rows, sample_indices = classify_rows(
            classifier, indices, {header.row_index for header in headers}
        )
        for kind in (RowKind.TOTAL, RowKind.LIMITS, RowKind.OTHER_TABLE):
            skipped_indices = np.array(
                [other_row.row_index for other_row in other_rows if other_row.kind == kind], int
            )
            report_skipped_rows(self.report, grid, skipped_indices, kind.value)
        for other_row in other_rows:
            if other_row.kind == RowKind.OTHER_TABLE:
                self._check_other_header(grid, other_row.row)

        # The rows between two samples form a gap, keyed by the number of samples above it.
        gaps = {
            0: [
                OtherRow(-1, row, RowKind.UNITS if classifier.is_unit_row(row) else RowKind.TEXT)
                for row in titles
            ]
        }
        gaps[0].append(OtherRow(headers[0].row_index, Row("", []), RowKind.HEADER))
        sample_counts = np.searchsorted(sample_indices, [other_row.row_index for other_row in other_rows])
        for sample_count, other_row in zip(sample_counts.tolist(), other_rows, strict=True):
            gaps.setdefault(sample_count, []).append(other_row)
        last_gap = gaps.pop(len(sample_indices), [])
        self._block = replace(self._block, unit_row=None)
        blocks_by_start = {
            start: block for start, gap in gaps.items() if (block := self._start_block(classifier, gap))
        }
        blocks = list(blocks_by_start.values())
        block_sizes = np.diff([*blocks_by_start, len(sample_indices)])
        if footnotes is not None:
            gaps[len(sample_indices)] = [*last_gap, *(OtherRow(-1, row, RowKind.TEXT) for row in footnotes)]
            blocks = self._end_blocks(classifier, gaps[len(sample_indices)], blocks)
        trailing_rows = [
            other_row.row for other_row in last_gap if other_row.kind in (RowKind.TEXT, RowKind.UNITS)
        ]

        cells = grid.cells[:, : len(columns)][_to_slice(sample_indices)]
        number_offsets = [
            column.offset
            for column in columns
            if column.role and self.schema.get_role(column.role).type == "number"
        ]
        table = Table(
            grid=grid,
            schema=self.schema,
            columns=columns,
            cells=cells,
            row_indices=sample_indices,
            blocks=Categorical.from_codes(range(len(blocks)), np.repeat(np.arange(len(blocks)), block_sizes)),
            block_list=blocks,
            other_rows=[
                *(row for gap in gaps.values() for row in _select_rows(gap, RowKind.TEXT)),
                *_select_rows(other_rows, RowKind.LIMITS),
            ],
            number_parser=NumberParser.from_cells(cells[:, number_offsets], grid.separator),
            header_index=headers[0].row_index,
            report=self.report,
        )
        return table, trailing_rows

    def _resolve_columns(
        self, grid: Grid, header: HeaderRow, indices: np.ndarray, titles: list[Row]
    ) -> list[Column]:
        """Return the columns of `header` with their final roles, and add them to the read report."""
        header_cells = header.cells
        if titles and any(header_cells) and titles[-1].location == grid.locate_row(header.row_index - 1):
            # Of two header rows, the upper one may have the names that the lower one lacks.
            upper_cells = titles[-1].cells
            header_cells = [cell or upper_cells[offset] for offset, cell in enumerate(header_cells)]
        columns = self.matcher.match_columns(header_cells, grid.source)
        cells = grid.cells[indices[:MAX_INSPECTED_ROW_COUNT]]
        overridden_offsets = set(self.matcher.overrides.find_offsets(header_cells, grid.source).values())
        resolved_columns = column_roles.resolve_unit_headers(columns, cells, self.schema)
        columns = [
            columns[offset] if offset in overridden_offsets else column
            for offset, column in enumerate(resolved_columns)
        ]
        columns = select_columns(columns, self.schema, grid.source)
        columns = column_roles.assign_unit_columns(columns, cells, self.schema)
        if grid.transposed_rows is not None:
            columns = column_roles.resolve_corner_column(columns, cells, self.schema)
        self.report += _describe_columns(grid, columns)
        return columns

    def _check_other_header(self, grid: Grid, row: Row) -> None:
        """Raise an error if `row` has most of the required columns, because its rows are likely samples."""
        roles = {match_header(cell, self.schema).role for cell in row.cells}
        missing_roles = self.schema.find_missing_roles(roles)
        if 0 < len(missing_roles) < len(self.schema.find_required_roles(roles)):
            raise build_missing_columns_error(f"{grid.source}, {row.location},", row.cells, missing_roles)

    def _start_block(self, classifier: RowClassifier, gap: Sequence[OtherRow]) -> Block | None:
        """Return the block that begins after `gap`, or None if it has no header and states nothing."""
        source = classifier.grid.source
        titles = _select_rows(gap, RowKind.TEXT)
        title_fields = [
            title_field
            for row in titles
            if not classifier.is_other_header(row)
            for title_field in self._parse_title(source, row)
        ]
        statements, unit_row = self._read_gap(classifier, gap, title_fields)
        has_header = any(other_row.kind == RowKind.HEADER for other_row in gap)
        previous_block = self._block
        self._block = previous_block.apply_title_fields(
            title_fields, has_header and bool(titles), self.schema
        ).apply_units(statements, unit_row)
        return self._block if has_header or self._block != previous_block else None

    def _end_blocks(
        self, classifier: RowClassifier, gap: Sequence[OtherRow], blocks: list[Block]
    ) -> list[Block]:
        """Apply the units that are stated below the last sample."""
        statements, unit_row = self._read_gap(classifier, gap, title_fields=[])
        blocks = [replace(block, unit_row=block.unit_row or unit_row) for block in blocks]
        return apply_footnotes(blocks, statements) if blocks else []

    def _parse_title(self, source: str, row: Row) -> list[TitleField]:
        """Return the fields of a title row. Raises `UserError` if one key has two values."""
        title_fields = parse_title_fields(row, self.schema)
        if not title_fields and row.text not in self._skipped_titles:  # A letterhead repeats on each page.
            title_fields = parse_phrase(row, self._block.title_fields.values(), self.schema)
        if not title_fields:
            self._skipped_titles.add(row.text)
        for title_field, other_field in combinations(title_fields, 2):
            if title_field.key == other_field.key and title_field.value != other_field.value:
                raise UserError(
                    f"{source}, {row.location}, gives {title_field.role} as both {title_field.value} and "
                    f"{other_field.value}; put each block below its own title"
                )
        return title_fields

    def _read_gap(
        self, classifier: RowClassifier, gap: Sequence[OtherRow], title_fields: Sequence[TitleField]
    ) -> tuple[list[UnitStatement], Row | None]:
        """Return the unit statements and the row of units in `gap`, and add its rows to the report."""
        text_rows = _select_rows(gap, RowKind.TEXT)
        unit_rows = _select_rows(gap, RowKind.UNITS)
        has_other_table = any(map(classifier.is_other_header, text_rows)) or bool(
            _select_rows(gap, RowKind.OTHER_TABLE)
        )
        statements = find_unit_statements(text_rows, self.schema, has_other_table)
        descriptions = defaultdict(list, {row.location: ["a row of units"] for row in unit_rows})
        for title_field in title_fields:
            descriptions[title_field.location].append(f"{title_field.role} = {title_field.value}")
        for statement in statements:
            descriptions[statement.unit.location].append(f"{statement.subject} in {statement.unit.name}")
        source = classifier.grid.source
        for row in (*text_rows, *unit_rows):
            entry = ReadEntry(source, row.location, "skip", row.text[:MAX_CONTENT_LENGTH], RowKind.TEXT.value)
            if description := "; ".join(descriptions[row.location]):
                entry = entry._replace(kind="title", action=f"read as {description}")
            self.report.append(entry)
        return statements, unit_rows[-1] if unit_rows else None


def _select_rows(other_rows: Sequence[OtherRow], kind: RowKind) -> list[Row]:
    return [other_row.row for other_row in other_rows if other_row.kind == kind]


def _to_slice(indices: np.ndarray) -> np.ndarray | slice:
    """Return consecutive `indices` as a slice, which selects without copying."""
    is_consecutive = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    return slice(indices[0], indices[-1] + 1) if is_consecutive else indices


def _describe_columns(grid: Grid, columns: Sequence[Column]) -> Iterator[ReadEntry]:
    """Yield an entry for each column. A series of numbered columns has one entry."""
    series: dict[str | int, list[Column]] = {}
    for column in columns:
        if column.header or column.role:
            series.setdefault(column.role if column.number else column.offset, []).append(column)
    for first_column, *other_columns in series.values():
        action = f"read as {first_column.role}" if first_column.role else "not used"
        action += f" in {first_column.unit}" if first_column.unit else ""
        action += f", with {len(other_columns):,} more numbered columns" if other_columns else ""
        yield ReadEntry(
            grid.source, grid.locate_column(first_column.offset), "column", first_column.header, action
        )
