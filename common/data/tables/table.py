"""The samples below one header, read by role."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from common.data.tables.blocks import Block
from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.cells import Cells
from common.data.tables.columns import Column
from common.data.tables.dates import DateParser
from common.data.tables.grid import Grid, Row
from common.data.tables.numbers import NumberParser
from common.data.tables.read_report import MAX_CONTENT_LENGTH, ReadEntry
from common.data.tables.schema import UNIT_VARIANT, UNITS_ROLE, TableSchema, format_variant_name
from common.data.tables.units import StatedUnit, find_units, merge_units, parse_unit
from common.data.tables.vocabulary import is_missing
from common.errors import UnreadableError, UserError

MAX_RANGE_COUNT = 100  # With more ranges of skipped rows, each entry of the read report lists this many.


class Measurements(NamedTuple):
    """The numbers of a role as they are written, row by row and then column by column."""

    values: np.ndarray  # NaN where a cell is missing or invalid
    units: Categorical[str]  # empty where none is stated; an unknown unit is as it is written
    errors: dict[int, str]  # by index


class Quantities(NamedTuple):
    """The numbers of a role in its base unit."""

    values: np.ndarray
    factors: np.ndarray  # from each row's unit
    errors: dict[int, str]  # by row


class Dates(NamedTuple):
    values: Categorical[datetime | None]
    errors: Categorical[str]
    parser: DateParser


@dataclass(frozen=True)
class Table:
    """Sample rows that share a header. Reading them appends each conversion to `report`."""

    grid: Grid
    schema: TableSchema
    columns: Sequence[Column]
    cells: Cells  # a row for each sample, and a column for each of `columns`
    row_indices: np.ndarray  # of each sample in `grid`
    blocks: Categorical[int]  # the index of each sample's block in `block_list`
    block_list: Sequence[Block]
    other_rows: Sequence[Row]  # the titles, footnotes and rows of limits
    number_parser: NumberParser
    header_index: int
    report: list[ReadEntry]

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def source(self) -> str:
        return self.grid.source

    @cached_property
    def _columns_by_role(self) -> dict[str, list[Column]]:
        columns_by_role: dict[str, list[Column]] = {}
        for column in sorted(self.columns, key=lambda column: column.number):
            columns_by_role.setdefault(column.role, []).append(column)
        return columns_by_role

    def get_columns(self, role: str) -> list[Column]:
        """Return the columns of `role`, in the order of their numbers."""
        return self._columns_by_role.get(role, [])

    def has_role(self, role: str) -> bool:
        """Return whether a column or a title gives `role`."""
        return role in self._columns_by_role or any(role in block.title_fields for block in self.block_list)

    def get_cells(self, role: str) -> Cells:
        """Return the cells of `role`, with a column for each of its columns.

        A title stands in for a column.
        """
        if columns := self.get_columns(role):
            return self.cells[:, [column.offset for column in columns]]
        texts = [
            block.title_fields[role].value if role in block.title_fields else "" for block in self.block_list
        ]
        return Cells.from_texts(texts)[self.blocks.evaluate(int, np.int32)[:, None]]

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the table of some rows, given as indices or a mask."""
        return replace(
            self,
            cells=self.cells[rows],
            row_indices=self.row_indices[rows],
            blocks=self.blocks.select_rows(rows),
        )

    def read_text_columns(self, role: str) -> list[Categorical[str]]:
        """Return the text of each column of `role`. A placeholder becomes an empty string."""
        if not self.has_role(role):
            return [Categorical.from_constant("", len(self))]
        cells = self.get_cells(role)
        columns = (cells[:, offset].to_categorical() for offset in range(cells.indices.shape[1]))
        return [column.map_values(lambda text: "" if is_missing(text) else text) for column in columns]

    def read_texts(self, role: str) -> Categorical[str]:
        """Return the text of `role`. Several columns are joined with slashes."""
        return join_texts(self.read_text_columns(role))

    def read_dates(self, role: str, order: str = "") -> Dates:
        """Parse the dates of `role`. `order` is the value of `--dates`."""
        header = "".join(column.header for column in self.get_columns(role))
        return self.parse_dates(self.read_texts(role), header, order)

    def parse_dates(self, texts: Categorical[str], header: str, order: str, default_order: str = "") -> Dates:
        """Parse the dates of a column with the given `header`.

        `default_order` applies if nothing shows one.
        """
        try:
            parser = DateParser.from_texts(texts.values, header, order)
        except UserError as error:
            raise UserError(f"{self.source}: {error}") from None
        parser = replace(parser, order=parser.order or default_order)

        def parse_text(text: str) -> tuple[datetime | None, str]:
            try:
                return parser.parse_datetime(text) if text else None, ""
            except UnreadableError as error:
                return None, str(error)

        values, errors = zip(*map(parse_text, texts.values), strict=True)
        return Dates(
            Categorical.from_codes(values, texts.codes), Categorical.from_codes(errors, texts.codes), parser
        )

    def read_units(self, role: str) -> Categorical[StatedUnit]:
        """Return the unit that the table states for `role` in each row, apart from the cells themselves.

        Its header, a row of units and a column of units must agree. Only if none states one does a title
        count.
        """
        base_role = self.schema.base_roles[role]
        quantity = self.schema.roles[base_role].quantity
        columns = self.get_columns(role)
        header_units = [StatedUnit(column.unit, self._locate_header(column)) for column in columns]
        is_required = role in self.schema.find_required_roles(self._columns_by_role)
        unit_roles = [format_variant_name(base_role, UNIT_VARIANT)]
        if is_required or (self._shares_required_quantity(quantity) and not merge_units(header_units).name):
            unit_roles.append(UNITS_ROLE)
        unit_columns = [
            self._read_unit_column(column, quantity)
            for name in unit_roles
            for column in self.get_columns(name)
        ]

        def resolve_unit(values: tuple) -> StatedUnit:
            block_index, *column_units = values
            block = self.block_list[block_index]
            units = [*header_units, *column_units]
            for column in columns[:1] if block.unit_row else ():
                text = "".join(block.unit_row.cells[column.offset : column.offset + 1])
                units.append(StatedUnit(parse_unit(text, quantity, self.schema), block.unit_row.location))
            title_unit = block.units.get(base_role) or block.units.get(quantity) or StatedUnit()
            return merge_units(units) if any(unit.name for unit in units) else title_unit

        return zip_columns(self.blocks, *unit_columns).map_values(resolve_unit)

    def read_stated_units(self, role: str) -> Categorical[str]:
        """Return the names of `read_units`, for a layout that parses the numbers itself."""
        units = self.read_units(role)
        self._report_conversions(role, units.values)
        return units.map_values(lambda unit: unit.name)

    def read_measurements(
        self, role: str, fallback_unit: str = "", rewrite_cell: Callable[[str], str] = str
    ) -> Measurements:
        """Read the numbers of `role`, each with the unit of its own cell or else that of `read_units`.

        `fallback_unit` is the value of `--units`, which replaces a unit that is missing or unknown.
        `rewrite_cell` is applied to each cell that is not a plain number.
        """
        declaration = self.schema.get_role(role)

        def parse_cell(text: str) -> tuple[float, str]:
            is_unit = (lambda suffix: find_units(suffix, self.schema)) if declaration.quantity else None
            return self.number_parser.parse_cell(rewrite_cell(text), is_unit, declaration.fractions)

        cells = self.get_cells(role)
        numbers = self.number_parser.parse_cells(cells, parse_cell)
        if not declaration.quantity:
            return Measurements(numbers.values, numbers.suffixes, numbers.errors)
        factors = self.schema.quantities[declaration.quantity].factors
        stated_units = self.read_units(role)
        if len(stated_units.values) == 1:
            stated_units = Categorical.from_constant(stated_units.values[0], len(numbers.values))
        else:
            stated_units = Categorical(
                stated_units.values, np.repeat(stated_units.codes, cells.indices.shape[1])
            )

        def resolve_unit(values: tuple) -> StatedUnit:
            suffix, unit = values
            if suffix:
                unit = StatedUnit(
                    parse_unit(suffix, declaration.quantity, self.schema), "the cells themselves"
                )
            return (
                StatedUnit(fallback_unit, "--units") if fallback_unit and unit.name not in factors else unit
            )

        units = zip_columns(numbers.suffixes, stated_units).map_values(resolve_unit)
        self._report_conversions(role, units.values)
        return Measurements(numbers.values, units.map_values(lambda unit: unit.name), numbers.errors)

    def read_quantities(
        self, role: str, fallback_unit: str = "", rewrite_cell: Callable[[str], str] = str
    ) -> Quantities:
        """Read one column in its base unit, which applies where none is stated, and check its range."""
        if not self.has_role(role):
            return Quantities(np.full(len(self), np.nan), np.ones(len(self)), {})
        declaration = self.schema.get_role(role)
        quantity = self.schema.quantities.get(declaration.quantity)
        stated_values, units, errors = self.read_measurements(role, fallback_unit, rewrite_cell)
        factors_by_unit = {"": 1.0, **(quantity.factors if quantity else {})}
        factors = units.evaluate(lambda unit: factors_by_unit.get(unit, math.nan), float)
        with np.errstate(over="ignore"):
            # Rounding makes 0.0003% exactly 3 ppm.
            values = np.where(factors > 1, (stated_values * factors).round(8), stated_values * factors)
        is_plausible = (declaration.minimum <= values) & (values <= declaration.maximum)
        base_unit = f" {quantity.base_unit}" if quantity else ""
        for row in np.flatnonzero(~np.isnan(stated_values) & ~is_plausible).tolist():
            if math.isnan(values[row]):
                choices = ", ".join(filter(None, factors_by_unit))
                errors[row] = f"the unit '{units.get_value(row)}' is not known; use one of {choices}"
            else:
                bounds = f"{declaration.minimum:,.10g} to {declaration.maximum:,.10g}{base_unit}"
                errors[row] = f"{values[row]:.10g}{base_unit} is outside the plausible range of {bounds}"
        return Quantities(np.where(is_plausible, values, np.nan), factors, errors)

    def find_overlong_rows(self) -> np.ndarray:
        """Return the rows of a text file that have content beyond the header, as after an unquoted comma."""
        if self.grid.row_widths is None:
            return np.zeros(0, int)
        extra_cells = self.grid.cells[:, self.grid.get_row_width(self.header_index) :]
        return np.flatnonzero(extra_cells[self.row_indices].is_filled.any(axis=1))

    def report_skipped_rows(self, rows: np.ndarray, reason: str) -> None:
        """Record that a layout leaves out some rows, given as indices or a mask."""
        report_skipped_rows(self.report, self.grid, np.sort(self.row_indices[rows]), reason)

    def _locate_header(self, column: Column) -> str:
        return self.grid.locate_cell(
            self.header_index, column.offset if column.source_offset is None else column.source_offset
        )

    def _shares_required_quantity(self, quantity: str) -> bool:
        required_roles = self.schema.find_required_roles(self._columns_by_role)
        return any(self.schema.get_role(role).quantity == quantity for role in required_roles)

    def _read_unit_column(self, column: Column, quantity: str) -> Categorical[StatedUnit]:
        """Read a column of units. If it has only one unit, that also holds for its empty cells."""
        texts = self.cells[:, column.offset].to_categorical()
        units = texts.map_values(
            lambda text: parse_unit(text, quantity, self.schema, column.role == UNITS_ROLE)
        )
        names = list(filter(None, units.values))
        location = f"the column '{column.header}'"
        return units.map_values(lambda name: StatedUnit(names[0] if len(names) == 1 else name, location))

    def _report_conversions(self, role: str, units: Sequence[StatedUnit]) -> None:
        quantity = self.schema.quantities[self.schema.get_role(role).quantity]
        content = next((column.header for column in self.get_columns(role)), role)
        for unit in units:
            if quantity.factors.get(unit.name, 1) != 1:
                action = f"converted from {unit.name} to {quantity.base_unit}"
                self.report.append(ReadEntry(self.source, unit.location, "conversion", content, action))


def join_texts(columns: Sequence[Categorical[str]]) -> Categorical[str]:
    """Join the non-empty texts of each row with slashes."""
    if len(columns) == 1:
        return columns[0]
    return zip_columns(*columns).map_values(lambda texts: " / ".join(filter(None, texts)))


def report_skipped_rows(report: list[ReadEntry], grid: Grid, indices: np.ndarray, reason: str) -> None:
    """Append entries that name each of the sorted rows `indices`."""
    ranges = grid.locate_row_ranges(indices)
    step = 1 if len(ranges) <= MAX_RANGE_COUNT else MAX_RANGE_COUNT
    first_rows = grid.get_rows([index for index, _ in ranges[::step]])
    for start, row in zip(range(0, len(ranges), step), first_rows, strict=True):
        location = ", ".join(location for _, location in ranges[start : start + step])
        report.append(ReadEntry(grid.source, location, "skip", row.text[:MAX_CONTENT_LENGTH], reason))
