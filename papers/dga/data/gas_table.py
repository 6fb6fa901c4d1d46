"""Conversion of a table with one row per sample to oil tests."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.columns import Column
from common.data.tables.dates import looks_like_date
from common.data.tables.equipment_id import EquipmentId
from common.data.tables.overrides import ColumnOverrides
from common.data.tables.schema import UNITS_ROLE
from common.data.tables.table import Table
from papers.dga.data import swapped_columns
from papers.dga.data.concentrations import Concentrations, RowMessages
from papers.dga.data.degassing import read_degassings
from papers.dga.data.oil_test import MAIN_TANK, OilTest, StatedMetadata
from papers.dga.data.sample_metadata import identify_monitor_log, read_sample_metadata
from papers.dga.standards.fluids import MINERAL
from papers.dga.standards.gases import FAULT_GASES, GASES
from papers.dga.standards.ieee_limits import get_percentile_90

NO_ANALYSIS_ERROR = "none of the five fault gases was measured"
IDENTITY_ROLES = "site", "location", "unit", "serial", "phase", "compartment"
# A larger voltage is assumed to be in volts.
MAX_KILOVOLTS = 1500


class ReadOptions(NamedTuple):
    """The parsed values of `--columns`, `--dates` and `--units`."""

    overrides: ColumnOverrides
    date_order: str
    unit: str


class GasTable:
    """The parsed columns of one table. An error makes a sample unreadable, and a warning uncertain."""

    def __init__(self, table: Table, pivot_errors: Mapping[int, str], options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.notes: list[str] = []
        self.errors: RowMessages = defaultdict(
            list, {row: [message] for row, message in pivot_errors.items()}
        )
        self.warnings: RowMessages = defaultdict(list)
        self.concentrations = Concentrations(table, options.unit, self.errors, self.warnings)
        self.dates = table.read_dates("date", options.date_order)
        self._add_warnings(self.dates.errors.map_values(lambda error: error and f"date: {error}"))
        self.metadata = read_sample_metadata(table)
        self._add_warnings(self.metadata.map_values(lambda metadata: metadata.warning))
        self.equipment_ids = self.metadata.map_values(lambda metadata: metadata.equipment_id)
        if log_id := identify_monitor_log(table, self.dates.values, self.concentrations.ppm):
            self.equipment_ids = Categorical.from_constant(log_id, len(table))
            self.notes.append(f"{table.source}: read as the log of one unit's monitor, {log_id.name}")

    def build_oil_tests(self, equipment_ids: Categorical[EquipmentId]) -> Iterator[OilTest]:
        """Return an oil test for each row.

        Its `transformer_id`, `fluid` and `is_degassed` are final only after `join_histories`.
        """
        table = self.table
        ppm = self.concentrations.ppm
        self._note_missing_history(equipment_ids)
        for row in np.flatnonzero(np.isnan(ppm[: len(FAULT_GASES)]).all(axis=0)).tolist():
            self.errors.setdefault(row, [NO_ANALYSIS_ERROR])
        for row in table.find_overlong_rows().tolist():
            cell_count = table.grid.get_row_width(table.row_indices[row])
            self.errors[row] = [f"the row has {cell_count} cells, more than the header; is a comma unquoted?"]
        ages = self._read_ages()
        o2_n2 = self._read_oxygen_ratios()
        self.concentrations.warn_of_detection_limits(o2_n2, ages)
        self._warn_of_swapped_columns(equipment_ids, o2_n2, ages)
        days = self.dates.values.map_values(lambda value: value and value.date())
        degassings = read_degassings(table, days, self.dates.parser, self.options.date_order, self.warnings)
        fluids = self.metadata.map_values(lambda metadata: metadata.fluid)
        return map(
            OilTest,
            zip(*ppm.tolist(), strict=True),
            self._join_messages(self.errors),
            self._join_messages(self.warnings),
            repeat(""),
            days.to_list(),
            ages.tolist(),
            table.read_texts("kv").map_values(_parse_kilovolts).to_list(),
            o2_n2.tolist(),
            table.read_texts("label").to_list(),
            repeat(table.source),
            self._read_other_columns(),
            self.metadata.map_values(lambda metadata: metadata.compartment).to_list(),
            fluids.map_values(lambda fluid: fluid or MINERAL).to_list(),
            degassings.map_values(lambda degassing: degassing.just_done).to_list(),
            self.concentrations.iterate_detection_limits(),
            self.dates.values.map_values(
                lambda value: value.hour + value.minute / 60 if value else 0.0
            ).to_list(),
            zip_columns(equipment_ids, fluids, degassings).map_values(StatedMetadata._make).to_list(),
        )

    def _add_warnings(self, messages: Categorical[str]) -> None:
        for row in np.flatnonzero(messages.evaluate(bool)).tolist():
            self.warnings[row].append(messages.get_value(row))

    def _join_messages(self, messages: RowMessages) -> list[str]:
        texts = [""] * len(self.table)
        for row, row_messages in messages.items():
            texts[row] = "; ".join(row_messages)
        return texts

    def _read_quantity(self, role: str) -> np.ndarray:
        quantities = self.table.read_quantities(role)
        for row, error in quantities.errors.items():
            self.warnings[row].append(f"{role}: {error}")
        return quantities.values

    def _read_ages(self) -> np.ndarray:
        """Return the stated age in years, or else the years from `built` to the sample's date."""
        ages = self._read_quantity("age")
        built = self.table.read_texts("built")
        self._add_warnings(
            built.map_values(
                lambda text: (
                    f"built: '{text}' holds no year" if text and math.isnan(_parse_year(text)) else ""
                )
            )
        )
        sample_years = self.dates.values.evaluate(lambda value: value.year if value else math.nan, float)
        years_since_built = sample_years - built.evaluate(_parse_year, float)
        for row in np.flatnonzero(years_since_built < 0).tolist():
            self.warnings[row].append(f"built: {built.get_value(row)} is after the sample's date")
        return np.where(np.isnan(ages) & (years_since_built >= 0), years_since_built, ages)

    def _read_oxygen_ratios(self) -> np.ndarray:
        """Return O2/N2 from the two gases where possible, and otherwise from a column of ratios."""
        with np.errstate(all="ignore"):
            ratios = self.concentrations.ppm[GASES.index("O2")] / self.concentrations.ppm[GASES.index("N2")]
        return np.where(np.isfinite(ratios), ratios, self._read_quantity("o2/n2"))

    def _warn_of_swapped_columns(
        self, equipment_ids: Categorical[EquipmentId], o2_n2: np.ndarray, ages: np.ndarray
    ) -> None:
        """Warn if ethane and ethylene appear to be swapped, unless `--columns` assigns both."""
        if {"C2H6", "C2H4"} <= self.options.overrides.names:
            return
        ppm = self.concentrations.ppm
        is_mineral = self.metadata.evaluate(
            lambda metadata: metadata.compartment == MAIN_TANK and metadata.fluid in ("", MINERAL)
        )
        # A sample without a transformer id counts as a separate transformer.
        transformer_codes = np.where(
            equipment_ids.evaluate(any), -1 - equipment_ids.codes, np.arange(len(self.table))
        )
        if warning := swapped_columns.detect_swapped_columns(
            np.where(is_mineral, ppm, np.nan).T, transformer_codes.tolist()
        ):
            self.notes.append(f"{self.table.source}: {warning}")
            fault_count = len(FAULT_GASES)
            is_gassing = (get_percentile_90(o2_n2, ages)[:, :fault_count] <= ppm[:fault_count].T).any(axis=1)
            differs = ppm[GASES.index("C2H6")] != ppm[GASES.index("C2H4")]
            for row in np.flatnonzero(is_gassing & differs).tolist():
                self.warnings[row].append("this table's ethane (C2H6) and ethylene (C2H4) may be exchanged")

    def _note_missing_history(self, equipment_ids: Categorical[EquipmentId]) -> None:
        """Add a note if the table lacks a column that rises and rates require."""
        table = self.table
        is_named = equipment_ids.evaluate(any)
        if table.has_role("date"):
            if len(table) > 1 and not is_named.all():
                self.notes.append(
                    f"{table.source}: dated samples without a unit get no rises or rates; "
                    "add a column 'unit', or give --columns unit=HEADER"
                )
            return
        for column in table.get_columns(""):
            if column.header and all(map(looks_like_date, table.cells[:20, column.offset].to_list())):
                self.notes.append(
                    f"{table.source}: if '{column.header}' is when samples were taken, "
                    f"give --columns date={column.offset + 1}"
                )
        if len(np.unique(equipment_ids.codes[is_named])) < is_named.sum():
            self.notes.append(
                f"{table.source}: without dates there are no rises or rates; add a column 'date'"
            )

    def _read_other_columns(self) -> Iterator[tuple[tuple[str, Any], ...]]:
        """Return each sample's (header, cell) pairs that are copied to the output unchanged.

        The remaining columns appear in the output as parsed values.
        """
        parsed_roles = {*GASES, "id", "date", "age", UNITS_ROLE, *(f"{gas}_unit" for gas in GASES)}
        identity_roles = [column.role for column in self.table.columns if column.role in IDENTITY_ROLES]
        if identity_roles in (["unit"], ["serial"]) and any(map(any, self.equipment_ids.values)):
            parsed_roles.update(identity_roles)
        columns = [
            column for column in self.table.columns if column.header and column.role not in parsed_roles
        ]
        if not columns:
            return repeat(())
        return zip(*(zip(repeat(column.header), self._read_cells(column)) for column in columns), strict=True)

    def _read_cells(self, column: Column) -> list[Any]:
        """Return a column's text, and a workbook's numbers as numbers."""
        cells = self.table.cells[:, column.offset]
        texts = cells.to_categorical().to_list()
        if (numbers := cells.stored_numbers) is None:
            return texts
        return [
            text if math.isnan(number) else number
            for text, number in zip(texts, numbers.tolist(), strict=True)
        ]


def _parse_year(text: str) -> float:
    match = re.search(r"(?<!\d)(19|20)\d\d", text)
    return float(match[0]) if match else math.nan


def _parse_kilovolts(text: str) -> float:
    """Return the highest voltage in a text such as "400/132 kV" or "11000"."""
    voltages = [float(number) for number in re.findall(r"(?<![\d.,])\d{1,7}", text)]
    return max(
        (voltage / 1000 if voltage > MAX_KILOVOLTS else voltage for voltage in voltages), default=math.nan
    )
