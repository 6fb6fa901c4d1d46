"""Classification of the rows below a header into samples and other rows."""

import re
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from common.data.tables.columns import Column, match_header
from common.data.tables.dates import looks_like_date
from common.data.tables.grid import Grid, Row
from common.data.tables.labels import is_limit_label, is_total_label
from common.data.tables.numbers import looks_like_number
from common.data.tables.schema import TableSchema
from common.data.tables.titles import parse_title_fields
from common.data.tables.units import find_units, is_bare_unit
from common.data.tables.vocabulary import is_missing

MAX_VALUE_TERM_COUNT = 4  # as in "ND (<0.5 ppm)"
RULE = re.compile(r"[-–—=_*~+|:`─━═ ]+")
COMMENT = re.compile(r"(#(?!\d|[a-z/0]+[!?]|n/a)|//).*", re.IGNORECASE | re.DOTALL)
IDENTIFIER = re.compile(r"\S*\d\S*")
NUMBER_LIST = re.compile(r"[\[({]?\s*[-+.]?\d[-+\d.,;|eE\s]*[\])}]?")
WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


class RowKind(StrEnum):
    """The kind of a row. The value of a skipped kind is its reason in the read report."""

    SAMPLE = "sample"
    HEADER = "header"
    UNITS = "units"
    DAMAGED = "damaged"  # a sample with text for a number if it is between samples, and otherwise TEXT
    TEXT = "it holds no sample"
    TOTAL = "it is a total"
    LIMITS = "it holds limits"
    OTHER_TABLE = "it belongs to a table with other columns"


class OtherRow(NamedTuple):
    """A row that is not a sample."""

    row_index: int
    row: Row
    kind: RowKind


class RowClassifier:
    """A classifier of the rows of a grid, by the columns of one header."""

    def __init__(self, grid: Grid, columns: Sequence[Column], schema: TableSchema) -> None:
        self.grid = grid
        self.columns = columns
        self.schema = schema
        role_columns = [column for column in columns if column.role]
        required_roles = schema.find_required_roles({column.role for column in role_columns})
        required_columns = [
            next(column for column in role_columns if column.role == role) for role in required_roles
        ]

        def find_offsets(candidates: Sequence[Column], *types: str) -> list[int]:
            return [column.offset for column in candidates if schema.get_role(column.role).type in types]

        self.measurement_offsets = find_offsets(required_columns, "number")
        self.required_text_offsets = find_offsets(required_columns, "name", "text")
        self.date_offsets = find_offsets(role_columns, "date")
        self.key_offsets = find_offsets(role_columns, "name", "date")
        self.identifier_offsets = find_offsets(role_columns, "name", "number")
        # A label counts only where a sample has its name or its numbers, and never in an unrelated column.
        unnamed_offsets = [column.offset for column in columns if not column.header]
        self.label_offsets = sorted({*self.key_offsets, *self.measurement_offsets, *unnamed_offsets})
        self.min_value_count = min(2, len(self.measurement_offsets))

    def find_irregular_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the `indices` of rows that may not be samples. The test is fast, and misses none."""
        cells = self.grid.cells
        value_counts = np.zeros(len(cells), np.int8)
        for offset in self.measurement_offsets:
            value_counts += cells[:, offset].starts_with_number
        is_irregular = value_counts < self.min_value_count
        for offset in {0, *self.label_offsets}:
            is_irregular |= cells[:, offset].match_words(
                lambda text: _may_be_label(text.translate(WITHOUT_DIGITS), self.schema)
            )
        return indices[is_irregular[indices]]

    def classify_row(self, index: int, row: Row) -> RowKind:
        """Classify an irregular row that is not a header. A row with its own date is a sample."""
        filled_cells = row.filled_cells
        if self._is_rule(filled_cells):
            return RowKind.TEXT
        if self.is_unit_row(row):
            return RowKind.UNITS
        measurements = [row.cells[offset] for offset in self.measurement_offsets]
        value_count = sum(map(self._is_value, measurements))
        word_count = sum(map(self._is_word, measurements))
        if COMMENT.fullmatch(filled_cells[0]) and value_count < max(self.min_value_count, 1):
            return RowKind.TEXT
        if (
            2 * value_count <= len(measurements)
            and self._starts_with_key(row)
            and not self.is_other_header(row)
        ):
            return RowKind.TEXT
        if word_count >= 2 and self.is_other_header(row):
            return RowKind.OTHER_TABLE
        if not value_count and filled_cells[0].endswith((":", "：")):
            return RowKind.TEXT
        if any(looks_like_date(row.cells[offset]) for offset in self.date_offsets):
            return RowKind.SAMPLE
        if value_count < self.min_value_count and self._is_labeled_quantity(filled_cells):
            return RowKind.TEXT
        if value_count and (kind := self._classify_label(index, row)):
            return kind
        if self.required_text_offsets and all(row.cells[offset] for offset in self.required_text_offsets):
            return RowKind.SAMPLE if len(filled_cells) > 1 or not measurements else RowKind.TEXT
        if value_count:
            first_offset = row.cells.index(filled_cells[0])
            is_typed = first_offset in self.measurement_offsets or first_offset in self.date_offsets
            is_word = self._is_word(filled_cells[0])
            is_short_text = word_count >= 2 and not all(measurements)
            is_damaged = (is_short_text or (is_typed and is_word)) and value_count < self.min_value_count
            return RowKind.DAMAGED if is_damaged else RowKind.SAMPLE
        if self._has_text_below_number(index, row):
            return RowKind.TEXT
        has_identifier = any(IDENTIFIER.fullmatch(row.cells[offset]) for offset in self.identifier_offsets)
        has_placeholders = all(measurements) or all(map(is_missing, filled_cells))
        return RowKind.SAMPLE if not word_count and (has_identifier or has_placeholders) else RowKind.TEXT

    def is_unit_row(self, row: Row) -> bool:
        """Return whether `row` has only units, or has them in most measurement columns and no value."""
        if any(row.cells[1:]) and all(is_bare_unit(cell, self.schema) for cell in row.filled_cells):
            return True
        cells = [row.cells[offset] for offset in self.measurement_offsets if offset < len(row.cells)]
        units = {cell: find_units(cell, self.schema) for cell in cells if not is_missing(cell)}
        if () in units.values() or any(self._is_value(cell) for cell in units if not units[cell]):
            return False
        unit_count = sum(bool(units.get(cell)) for cell in cells)
        return unit_count > 0 and 2 * unit_count >= len(cells) and len(row.filled_cells) >= min(2, len(cells))

    def has_unknown_units(self, row: Row) -> bool:
        """Return whether `row` has one word in each measurement column, and nothing else."""
        cells = [row.cells[offset] for offset in self.measurement_offsets]
        has_words = all(re.fullmatch(r"[^\d\s]+", cell) and not is_missing(cell) for cell in cells)
        return len(cells) > 1 and has_words and len(row.filled_cells) == len(cells)

    def is_other_header(self, row: Row) -> bool:
        """Return whether `row` is the header of another table: only words, of which one names a column."""
        cells = row.filled_cells
        if len(cells) < 2 or any(
            self._is_value(cell) or looks_like_date(cell) or ":" in cell for cell in cells
        ):
            return False
        roles = [role for cell in cells if (role := match_header(cell, self.schema).role)]
        is_title = 2 * len(parse_title_fields(row, self.schema)) == len(cells)
        return not is_title and any(self.schema.get_role(role).type != "text" for role in roles)

    def _is_value(self, text: str) -> bool:
        return _is_value(text, self.schema)

    def _is_word(self, text: str) -> bool:
        return not (is_missing(text) or self._is_value(text))

    def _is_rule(self, filled_cells: list[str]) -> bool:
        """Return whether a row is a line of dashes. In a table without keys, short ones are placeholders."""
        is_long = max(map(len, filled_cells)) > 2
        return all(map(RULE.fullmatch, filled_cells)) and (is_long or bool(self.key_offsets))

    def _starts_with_key(self, row: Row) -> bool:
        first_cell = row.filled_cells[0]
        is_key = (
            re.search("[:：=]", first_cell) or len(row.filled_cells) == 1 or _is_role(first_cell, self.schema)
        )
        return bool(is_key and parse_title_fields(row, self.schema))

    def _is_labeled_quantity(self, filled_cells: list[str]) -> bool:
        """Return whether the cells are a label with a unit and one value, as in "Water (ppm), 12"."""
        label, *values = filled_cells
        if len(values) != 1 or self._is_value(label) or not self._is_value(values[0]):
            return False
        return " " in label and bool(find_units(label.split()[-1], self.schema))

    def _has_text_below_number(self, index: int, row: Row) -> bool:
        """Return whether a row without a name starts with text in a column of numbers, as a footnote does."""
        if any(row.cells[offset] and not self._is_value(row.cells[offset]) for offset in self.key_offsets):
            return False
        first_cell = row.filled_cells[0]
        (previous_row,) = self.grid.get_rows([max(index - 1, 0)])
        return self._is_word(first_cell) and self._is_value(previous_row.cells[row.cells.index(first_cell)])

    def _classify_label(self, index: int, row: Row) -> RowKind | None:
        """Classify a row by its last name, if that is a label.

        A row without names is labelled by its first cell.
        """
        offsets = [offset for offset in self.label_offsets if re.search(r"[^\W\d]", row.cells[offset])]
        offsets = [offset for offset in offsets if not self._is_value(row.cells[offset])]
        if self.key_offsets and not any(row.cells[offset] for offset in self.key_offsets):
            offsets = offsets or [0]
        if not offsets:
            return None
        offset = offsets[-1]
        label = row.cells[offset]
        previous_rows = self.grid.get_rows(range(max(index - 2, 0), index))
        previous_cells = previous_rows[-1].cells if previous_rows else row.cells
        # An id of its own makes it a sample: "1002, Total" may be a sample of that customer's site.
        changed_ids = (
            row.cells[key_offset]
            for key_offset in self.key_offsets
            if key_offset < offset and row.cells[key_offset] != previous_cells[key_offset]
        )
        if any(map(IDENTIFIER.fullmatch, changed_ids)):
            return None
        next_cells = self.grid.cells[index + 1 : index + 3, offset].to_list()
        neighbors = [*(previous_row.cells[offset] for previous_row in previous_rows), label, *next_cells]
        if any(neighbors[start : start + 3] == [label] * 3 for start in range(3)):
            return None  # a run of rows shares a name, and never a label
        if is_limit_label(label, self.schema, is_lenient=bool(self.date_offsets)):
            return RowKind.LIMITS
        return RowKind.TOTAL if is_total_label(label, previous_cells[offset], self.schema) else None


def classify_rows(
    classifier: RowClassifier, indices: np.ndarray, header_indices: set[int]
) -> tuple[list[OtherRow], np.ndarray]:
    """Return the rows among `indices` that are not samples, and the indices of the samples."""
    grid = classifier.grid
    irregular_indices = np.union1d(
        classifier.find_irregular_rows(indices), np.array(sorted(header_indices)[1:], int)
    )
    rows = dict(zip(irregular_indices.tolist(), grid.get_rows(irregular_indices), strict=True))
    kinds = {
        index: RowKind.HEADER if index in header_indices else classifier.classify_row(index, row)
        for index, row in rows.items()
    }
    for index in indices[:1].tolist():
        if kinds.get(index) == RowKind.TEXT and classifier.has_unknown_units(rows[index]):
            kinds[index] = RowKind.UNITS

    is_sample = np.zeros(len(grid.cells), bool)
    is_sample[indices] = True
    is_sample[[index for index, kind in kinds.items() if kind != RowKind.SAMPLE]] = False
    # Each header starts a part of the table. Another table's header ends it.
    boundaries = np.array([*sorted(header_indices), len(grid.cells)])
    for index in [index for index, kind in kinds.items() if kind == RowKind.OTHER_TABLE]:
        end = boundaries[np.searchsorted(boundaries, index)]
        other_indices = index + np.flatnonzero(is_sample[index:end])
        is_sample[other_indices] = False
        kinds |= dict.fromkeys(other_indices.tolist(), RowKind.OTHER_TABLE)
    sample_indices = np.flatnonzero(is_sample)
    for index in [index for index, kind in kinds.items() if kind == RowKind.DAMAGED]:
        part_index = np.searchsorted(boundaries, index)
        start_rank, row_rank, end_rank = np.searchsorted(
            sample_indices, (boundaries[part_index - 1], index, boundaries[part_index])
        )
        is_sample[index] = start_rank < row_rank < end_rank
        kinds[index] = RowKind.SAMPLE if is_sample[index] else RowKind.TEXT
    other_rows = [
        OtherRow(index, rows.get(index, Row("", [])), kind)
        for index, kind in sorted(kinds.items())
        if kind != RowKind.SAMPLE
    ]
    return other_rows, np.flatnonzero(is_sample)


@lru_cache(maxsize=4096)
def _is_value(text: str, schema: TableSchema) -> bool:
    """Return whether a cell holds a number, a list of numbers, or a word that stands for a number."""
    if looks_like_date(text):
        return False
    if looks_like_number(text) or NUMBER_LIST.fullmatch(text):
        return True
    terms = schema.label_vocabulary.parse_terms(text)
    is_definition = re.search(r":|(?<![<>])=", text)  # as in "ND = not detected"
    return 0 < len(terms) <= MAX_VALUE_TERM_COUNT and "value" in terms[0].names and not is_definition


def _is_role(text: str, schema: TableSchema) -> bool:
    return bool(match_header(text, schema).role or schema.title_vocabulary.get_name(text))


@lru_cache(maxsize=4096)
def _may_be_label(text: str, schema: TableSchema) -> bool:
    """Return whether `text`, without its digits, could label a row or be the key of a title."""
    has_label_word = not schema.label_vocabulary.find_names(text).isdisjoint(("total", "limit", "limit_term"))
    return has_label_word or text.startswith(("#", "//")) or ":" in text or _is_role(text, schema)
