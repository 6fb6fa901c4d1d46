"""Detection of header rows in a grid, and selection of one column for each role."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from common.data.tables.columns import Column, find_header_unit, match_header
from common.data.tables.grid import Grid
from common.data.tables.overrides import ColumnOverrides
from common.data.tables.schema import TableSchema
from common.data.tables.vocabulary import is_missing
from common.errors import UserError

MAX_HEADER_ROW_COUNT = 100  # the first header must be among this many non-empty rows


class HeaderScore(NamedTuple):
    """The similarity of a row to a header. Scores compare as tuples."""

    override_count: int = 0  # of headers that `--columns` names
    is_complete: bool = False  # whether it has a column for every role of a layout
    is_unambiguous: bool = False
    required_role_count: int = 0

    def __bool__(self) -> bool:
        return bool(self.override_count or self.required_role_count)


class HeaderMatcher(NamedTuple):
    """A matcher of header cells to roles, by the schema's aliases and the user's overrides."""

    schema: TableSchema
    overrides: ColumnOverrides

    def match_columns(self, cells: Sequence[str], source: str) -> list[Column]:
        """Return a column for each cell. Several may still have one role."""
        overridden_columns = {
            offset: self._build_overridden_column(name, cells[offset])
            for name, offset in self.overrides.find_offsets(cells, source).items()
        }
        overridden_roles = {column.role for column in overridden_columns.values()}
        columns = []
        for offset, cell in enumerate(cells):
            column = match_header(cell, self.schema)
            column = Column(header=cell) if column.role in overridden_roles else column
            columns.append(overridden_columns.get(offset, column)._replace(offset=offset))
        return columns

    def score_row(self, cells: Sequence[str]) -> HeaderScore:
        """Score a row as a header."""
        words = [cell for cell in cells if cell and not cell[0].isdigit()]
        matches = [match_header(word, self.schema) for word in words]
        roles = {column.role for column in matches}
        override_count = self.overrides.count_matches(cells)
        numbered_roles = set(map(self._resolve_role, self.overrides.numbers))
        named_roles = set(map(self._resolve_role, self.overrides.headers)) if override_count else set()
        all_roles = roles | named_roles | numbered_roles
        required_roles = roles.intersection(self.schema.find_required_roles(all_roles))
        if not required_roles and not override_count:
            return HeaderScore()
        keys = [(column.role, column.number) for column in matches if column.role in required_roles]
        is_complete = not self.schema.find_missing_roles(all_roles)
        return HeaderScore(
            override_count, is_complete, is_complete and len(set(keys)) == len(keys), len(required_roles)
        )

    def find_first_header(self, grid: Grid) -> tuple[HeaderScore, int]:
        """Return the score and the index of the first row near the top that is most like a header."""
        best_score = HeaderScore()
        best_index = 0
        indices = grid.filled_rows[:MAX_HEADER_ROW_COUNT]
        for index, row in zip(indices.tolist(), grid.get_rows(indices), strict=True):
            score = self.score_row(row.cells)
            if self.is_header(score):
                return score, index
            if tuple(score) > tuple(best_score):
                best_score = score
                best_index = index
        return best_score, best_index

    def is_header(self, score: HeaderScore) -> bool:
        """Return whether `score` identifies a header at any position. A single match could be a title."""
        has_overrides = score.override_count == len(self.overrides.headers)
        return score.is_complete and has_overrides and score.required_role_count + score.override_count > 1

    def _resolve_role(self, name: str) -> str:
        return name if name in self.schema.base_roles else match_header(name, self.schema).role

    def _build_overridden_column(self, name: str, header: str) -> Column:
        """Build the column of an override. Its name may include the unit, as `length_ft` does."""
        role = self._resolve_role(name)
        unit = "" if name == role else match_header(name, self.schema).unit
        return Column(role, unit or find_header_unit(header, role, self.schema), header=header)


def guess_header_row(grid: Grid) -> tuple[int, list[str]]:
    """Return the index of the first row of numbers, and the header above it, where no header word is known.

    The header is all empty strings if the table has none.
    """
    indices = grid.filled_rows[:MAX_HEADER_ROW_COUNT]
    if not len(indices):
        return 0, []
    rows = grid.get_rows(indices)
    is_number = grid.cells[indices].starts_with_number
    if not is_number.any():
        widest_index = max(range(len(rows)), key=lambda index: len(rows[index].filled_cells))
        return int(indices[widest_index]) + 1, rows[widest_index].cells
    number_offsets = np.flatnonzero(2 * is_number.sum(axis=0) >= is_number.sum(axis=0).max())

    def is_data_row(index: int) -> bool:
        cells = rows[index].cells
        is_pandas_header = rows[index].filled_cells == list(map(str, range(len(number_offsets))))
        has_word = any(
            not (is_number[index, offset] or is_missing(cells[offset])) for offset in number_offsets
        )
        return bool(is_number[index].any()) and not has_word and not is_pandas_header

    first_index = next(filter(is_data_row, range(len(rows))), 0)
    width = grid.get_row_width(indices[first_index])
    has_header = (
        first_index
        and len(rows[first_index - 1].filled_cells) > 1
        and grid.get_row_width(indices[first_index - 1]) >= width
    )
    return int(indices[first_index]), rows[first_index - 1].cells[:width] if has_header else [""] * width


def select_columns(columns: Sequence[Column], schema: TableSchema, source: str) -> list[Column]:
    """Keep the best column of each role, and clear the role of the others."""
    columns_by_role = defaultdict(list)
    for column in columns:
        if column.role:
            columns_by_role[column.role].append(column)
    selected_offsets = {
        column.offset
        for name, candidates in columns_by_role.items()
        for column in _select_role_columns(name, candidates, schema, source)
    }
    return [
        column if column.offset in selected_offsets else Column(header=column.header, offset=column.offset)
        for column in columns
    ]


def _select_role_columns(
    name: str, candidates: list[Column], schema: TableSchema, source: str
) -> list[Column]:
    """Return the best of `candidates` for the role `name`. Raises `UserError` if two are equally good."""
    role = schema.get_role(name)
    if role.multiple:
        return candidates

    def rank_column(column: Column) -> tuple[bool, bool, int]:
        quantity = schema.quantities.get(role.quantity)
        is_secondary = bool(quantity and column.unit) and (
            column.unit not in quantity.factors or column.unit == quantity.secondary_unit  # type: ignore[union-attr]
        )
        # The aliases of a measurement are synonyms, so none of them is preferred.
        return column.is_fallback, is_secondary, 0 if role.quantity else column.alias_index

    columns_by_rank = defaultdict(list)
    for column in candidates:
        columns_by_rank[rank_column(column)].append(column)
    # A series such as x1 to x200 is preferred to a single column such as "Position".
    best_columns = columns_by_rank[
        min(
            columns_by_rank,
            key=lambda rank: (-len({column.number for column in columns_by_rank[rank]}), rank),
        )
    ]
    is_required = any(name in entry.split("|") for layout in schema.layouts for entry in layout)
    if role.type in ("name", "text") and not (role.numbered or is_required):
        return best_columns[:1]
    first_by_number: dict[int, Column] = {}
    for column in best_columns:
        if (first_column := first_by_number.setdefault(column.number, column)) is not column:
            raise UserError(
                f"{source} has two columns for {name}: '{first_column.header}' and '{column.header}'. "
                f"Say which with --columns {name}={first_column.offset + 1} or {name}={column.offset + 1}"
            )
    return best_columns
