"""A table's gas concentrations and detection limits, converted to ppm."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from common.data.tables.schema import UNITS_ROLE
from common.data.tables.table import Table
from common.data.tables.units import find_mentioned_units, find_units
from common.data.tables.vocabulary import build_shared_vocabulary
from common.errors import UserError
from papers.dga.data.detection_limits import find_undetected, read_detection_limits, rewrite_gas_cell
from papers.dga.data.schema import CONCENTRATION, GAS_SCHEMA
from papers.dga.standards.gases import FAULT_GASES, GASES, STATUS_GASES
from papers.dga.standards.ieee_limits import get_percentile_90

MAX_PPM = GAS_SCHEMA.roles["H2"].maximum
PPM_PER_PERCENT = CONCENTRATION.factors["vol%"]
# Oil cannot dissolve more gas than this, so larger percentages are fractions of the total gas.
MAX_DISSOLVED_PPM = 50 * PPM_PER_PERCENT
TYPICAL_DETECTION_LIMIT_PPM = 5
LABORATORY_RELATIVE_ERROR = 0.15
# A unit of measure is plausible if it gives a median sum of the fault gases of at most this value.
MAX_TYPICAL_PPM = 100_000
GAS_FRACTIONS_ERROR = "the percentages are shares of the total gas, and cannot stand for ppm"
UNIT_HEADERS = build_shared_vocabulary(UNITS_ROLE, "ambiguous_units")

RowMessages = defaultdict[int, list[str]]


class Concentrations:
    """The gases of a table. Each array has a row for each of `GASES`, and a column for each sample."""

    def __init__(self, table: Table, fallback_unit: str, errors: RowMessages, warnings: RowMessages) -> None:
        """Read each gas. `fallback_unit` is the value of `--units`.

        Messages about invalid cells are appended to `errors` for fault gases, and to `warnings` for other
        gases.
        """
        self.table = table
        self.warnings = warnings
        self.ppm = np.full((len(GASES), len(table)), np.nan)
        # A detection limit is recorded only where the gas was not detected.
        self.detection_limits = np.zeros(self.ppm.shape)
        is_percent = np.zeros(self.ppm.shape, bool)
        for index, gas in enumerate(GASES):
            if table.has_role(gas):
                values, factors, gas_errors = table.read_quantities(gas, fallback_unit, rewrite_gas_cell)
                is_below = find_undetected(table, gas)
                self.ppm[index] = np.where(is_below, 0, values)
                cell_limits = np.where(is_below & (values > 0), values, 0)
                table_limits = np.where(self.ppm[index] == 0, read_detection_limits(table, gas, factors), 0)
                self.detection_limits[index] = np.where(cell_limits > 0, cell_limits, table_limits)
                is_percent[index] = factors == PPM_PER_PERCENT
                for row, error in gas_errors.items():
                    (errors if gas in FAULT_GASES else warnings)[row].append(f"{gas}: {error}")
        unit_names = {
            gas: {unit.name for unit in table.read_units(gas).values} for gas in GASES if table.has_role(gas)
        }
        self.uses_fallback_unit = any(
            not names <= CONCENTRATION.factors.keys() for names in unit_names.values()
        )
        if not fallback_unit:
            self._check_unstated_units(unit_names)
        self._check_percentages(is_percent, errors)

    def iterate_detection_limits(self) -> Iterator[tuple[float, ...]]:
        """Return the detection limits of each sample."""
        if not self.detection_limits.any():
            return repeat((0.0,) * len(GASES))
        return zip(*self.detection_limits.tolist(), strict=True)

    def warn_of_detection_limits(self, o2_n2: np.ndarray, ages: np.ndarray) -> None:
        """Warn where a detection limit could change a sample's status or its gas proportions."""
        fault_count = len(FAULT_GASES)
        thresholds = get_percentile_90(o2_n2, ages).T
        limits = self.detection_limits[: len(STATUS_GASES)]
        is_relevant = limits > thresholds
        fault_ppm = self.ppm[:fault_count]
        is_gassing = (fault_ppm >= thresholds[:fault_count]).any(axis=0)
        negligible_ppm = np.maximum(
            TYPICAL_DETECTION_LIMIT_PPM, LABORATORY_RELATIVE_ERROR * np.nansum(fault_ppm, axis=0)
        )
        is_relevant[:fault_count] |= is_gassing & (limits[:fault_count] > negligible_ppm)
        for index in np.flatnonzero(is_relevant.any(axis=1)).tolist():
            gas = STATUS_GASES[index]
            rows = np.flatnonzero(is_relevant[index])
            for row, cell in zip(rows.tolist(), self.table.get_cells(gas)[rows].to_list(), strict=True):
                cell += "" if re.search("[1-9]", cell) else f" (under {limits[index, row]:g} ppm)"
                self.warnings[row].append(
                    f"{gas} {cell}: the detection limit could hide a level that matters"
                )

    def _check_unstated_units(self, unit_names: dict[str, set[str]]) -> None:
        """Reject a table that states no unit for a fault gas, if there is evidence that it is not ppm."""
        advice = f"state its unit, or give --units with one of {', '.join(CONCENTRATION.factors)}"
        source = self.table.source
        unitless_gases = [gas for gas, names in unit_names.items() if "" in names]
        for gas in FAULT_GASES:
            for name in unit_names.get(gas, set()) - {"", CONCENTRATION.base_unit}:
                if name in CONCENTRATION.factors and unitless_gases:
                    if unitless_gases[0] in FAULT_GASES:
                        raise UserError(
                            f"{source} gives {gas} in {name}, "
                            f"and no unit for {unitless_gases[0]} in some rows; {advice}"
                        )
                    self._discard_gases(unitless_gases)
                    return
        if not set(unitless_gases) & set(FAULT_GASES):
            return
        fault_values = self.ppm[: len(FAULT_GASES)]
        for name in sorted(self._find_unassigned_units()):
            factor = CONCENTRATION.factors.get(name, 0)
            # Percentages of dissolved gas are never all whole numbers.
            has_precision = factor < PPM_PER_PERCENT or np.any(fault_values % 1 > 0)
            if (
                factor > 1
                and has_precision
                and np.median(np.nansum(fault_values, axis=0)) * factor <= MAX_TYPICAL_PPM
            ):
                raise UserError(f"{source} mentions {name}, which could be the unit of its gases; {advice}")

    def _discard_gases(self, gases: list[str]) -> None:
        """Set the values of the optional `gases` that have no unit to NaN, and add a warning for each."""
        for gas in gases:
            values = self.ppm[GASES.index(gas)]
            is_unstated = self.table.read_units(gas).evaluate(lambda unit: not unit.name) & ~np.isnan(values)
            values[is_unstated] = np.nan
            for row in np.flatnonzero(is_unstated).tolist():
                self.warnings[row].append(f"{gas}: it has no unit")

    def _find_unassigned_units(self) -> set[str]:
        """Return the units that titles, footnotes and unrelated columns of units give for something else."""
        table = self.table
        units = {unit for row in table.other_rows for unit in find_mentioned_units(row.text, GAS_SCHEMA)}
        for column in table.get_columns(""):
            if UNIT_HEADERS.get_name(column.header):
                texts = table.cells[:, column.offset].to_categorical().values
                units.update(unit for text in texts for unit in find_units(text, GAS_SCHEMA) or ())
        return units

    def _check_percentages(self, is_percent: np.ndarray, errors: RowMessages) -> None:
        """Reject rows whose percentages are fractions of the total gas, or the table if most rows are."""
        has_percent = is_percent[: len(STATUS_GASES)].any(axis=0)
        is_gas_fraction = has_percent & (np.nansum(self.ppm, axis=0, where=is_percent) > MAX_DISSOLVED_PPM)
        if 2 * is_gas_fraction.sum() > has_percent.sum():
            raise UserError(f"{self.table.source}: {GAS_FRACTIONS_ERROR}")
        for row in np.flatnonzero(is_gas_fraction).tolist():
            errors[row].append(GAS_FRACTIONS_ERROR)
