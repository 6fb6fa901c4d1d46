"""Pivoting of a long table, with one row per gas, to a wide table with one row per sample."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from common.data.tables.categorical import Categorical, find_run_starts, zip_columns
from common.data.tables.cells import EMPTY, Cells
from common.data.tables.columns import Column, match_header
from common.data.tables.schema import UNIT_VARIANT, UNITS_ROLE, format_variant_name
from common.data.tables.table import Table
from common.data.tables.units import find_units
from papers.dga.data.detection_limits import DETECTION_LIMIT, QUALIFIER
from papers.dga.data.schema import CONCENTRATION, GAS_SCHEMA
from papers.dga.standards.gases import FAULT_GASES, GASES

KEY_ROLES = "id", "date", "site", "location", "unit", "serial", "phase", "compartment", "equipment_type"
PARAMETERS = *GASES, "o2/n2", "fluid"
# The roles of columns that describe one row's gas, and the variant of that gas that each becomes.
GAS_VARIANTS = {
    UNITS_ROLE: UNIT_VARIANT,
    "value_unit": UNIT_VARIANT,
    DETECTION_LIMIT: DETECTION_LIMIT,
    QUALIFIER: QUALIFIER,
}


class PivotedTable(NamedTuple):
    """A table with one row per sample, and the error message of each sample index that has one."""

    table: Table
    errors: Mapping[int, str] = {}


def pivot_to_wide(table: Table) -> PivotedTable:
    """Return a table with one row per sample. Rows with the same id, transformer and date are merged."""
    keys = _read_sample_keys(table)
    parameters = table.read_texts("gas").map_values(lambda text: match_header(text, GAS_SCHEMA))
    parameter_codes = parameters.evaluate(
        lambda column: PARAMETERS.index(column.role) if column.role in PARAMETERS else -1, int
    )
    has_gas = np.isin(keys, keys[(parameter_codes >= 0) & (parameter_codes < len(GASES))])
    is_used = (parameter_codes >= 0) & has_gas
    table.report_skipped_rows(~is_used, "it names no gas")
    is_gas_fraction = _find_gas_fraction_rows(
        table, parameters, keys * len(PARAMETERS) + parameter_codes, is_used
    )
    table.report_skipped_rows(
        is_gas_fraction, "it gives a gas's share of the total, beside its concentration"
    )
    is_used &= ~is_gas_fraction
    table = table.select_rows(is_used)
    if not len(table):
        return PivotedTable(table)
    parameter_codes = parameter_codes[is_used]
    sample_indices = _split_repeated_analyses(keys[is_used], parameter_codes)
    _, first_rows = np.unique(sample_indices, return_index=True)

    (value_column,) = table.get_columns("value")
    columns, indices = _aggregate_sample_columns(table, sample_indices, first_rows)
    errors: dict[int, str] = {}
    for code, name in enumerate(PARAMETERS):
        rows = np.flatnonzero(parameter_codes == code)
        if not len(rows) and name not in FAULT_GASES:
            continue
        errors = _find_conflicts(table.cells[rows, value_column.offset], sample_indices[rows], name) | errors
        sources = [(value_column, name, name)]
        if name in GASES:
            sources += [
                (column, format_variant_name(name, UNIT_VARIANT), "") for column in table.get_columns("gas")
            ]
            sources += [
                (
                    column,
                    format_variant_name(name, variant),
                    f"{name} {column.header}" if role == DETECTION_LIMIT else "",
                )
                for role, variant in GAS_VARIANTS.items()
                for column in table.get_columns(role)
            ]
        for column, role, header in sources:
            pivoted = np.full(len(first_rows), EMPTY, np.int32)
            pivoted[sample_indices[rows]] = table.cells.indices[rows, column.offset]
            columns.append(column._replace(role=role, header=header, source_offset=column.offset))
            indices.append(pivoted)
    wide_table = replace(
        table.select_rows(first_rows),
        columns=[column._replace(offset=offset) for offset, column in enumerate(columns)],
        cells=Cells(table.cells.pool, np.column_stack(indices)),
    )
    return PivotedTable(wide_table, errors)


def _read_sample_keys(table: Table) -> np.ndarray:
    """Return an integer code for each row's sample.

    A key that appears only in a sample's first row is forward-filled.
    """
    columns: list[Categorical] = [table.blocks]
    is_continuation = np.ones(len(table), bool)
    for column in (column for column in table.columns if column.role in KEY_ROLES):
        texts = table.cells[:, column.offset].to_categorical()
        if column.role == "id" and len(texts.values) == len(texts) and all(texts.values):
            continue  # The column is a row counter.
        is_continuation &= texts.evaluate(lambda text: not text)
        columns.append(texts.fill_down(is_continuation) if not _has_repeated_neighbors(texts) else texts)
    return zip_columns(*columns).codes.astype(np.int64)


def _has_repeated_neighbors(texts: Categorical[str]) -> bool:
    return bool(np.any((texts.codes[1:] == texts.codes[:-1]) & texts.evaluate(bool)[1:]))


def _find_gas_fraction_rows(
    table: Table, parameters: Categorical[Column], groups: np.ndarray, is_used: np.ndarray
) -> np.ndarray:
    """Return the rows in percent whose sample also has that gas in another unit."""
    is_percent = parameters.evaluate(lambda column: column.unit == CONCENTRATION.secondary_unit)
    for column in (column for role in (UNITS_ROLE, "value_unit") for column in table.get_columns(role)):
        units = table.cells[:, column.offset].to_categorical()
        is_percent |= units.evaluate(
            lambda text: "%" in text or CONCENTRATION.secondary_unit in (find_units(text, GAS_SCHEMA) or ())
        )
    return is_used & is_percent & np.isin(groups, groups[is_used & ~is_percent])


def _split_repeated_analyses(keys: np.ndarray, parameter_codes: np.ndarray) -> np.ndarray:
    """Return each row's sample index.

    Complete analyses that share a key are separated by their order of occurrence.
    """
    groups = keys * len(PARAMETERS) + parameter_codes
    order = np.argsort(groups, kind="stable")
    starts = find_run_starts(groups[order])
    occurrences = np.empty(len(groups), int)
    occurrences[order] = np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))
    counts = np.bincount(groups, minlength=(keys.max() + 1) * len(PARAMETERS)).reshape(-1, len(PARAMETERS))
    analysis_counts = counts[:, : len(FAULT_GASES)].min(axis=1)
    is_repeated = (analysis_counts > 1) & (counts[:, : len(FAULT_GASES)].max(axis=1) == analysis_counts)
    # A gas that only some of the analyses have cannot be assigned to one, and is a conflict in the first.
    is_assignable = is_repeated[keys] & (counts[keys, parameter_codes] == analysis_counts[keys])
    return np.unique(keys * len(groups) + np.where(is_assignable, occurrences, 0), return_inverse=True)[1]


def _aggregate_sample_columns(
    table: Table, sample_indices: np.ndarray, first_rows: np.ndarray
) -> tuple[list[Column], list[np.ndarray]]:
    """Return the columns that describe samples, with the first filled cell of each sample."""
    columns = []
    indices = []
    for column in table.columns:
        if column.role in ("gas", "value", *GAS_VARIANTS):
            continue
        cells = table.cells[:, column.offset]
        filled_rows = np.flatnonzero(cells.is_filled)
        source_rows = first_rows.copy()
        source_rows[sample_indices[filled_rows[::-1]]] = filled_rows[::-1]
        codes = cells.to_categorical().codes
        varies = np.any(codes[filled_rows] != codes[source_rows[sample_indices[filled_rows]]])
        # Drop a column that varies within a sample. It describes individual gases, as a test method does.
        if not (varies and column.role in ("", "id")):
            columns.append(column._replace(source_offset=column.offset))
            indices.append(cells.indices[source_rows])
    return columns, indices


def _find_conflicts(cells: Cells, sample_indices: np.ndarray, name: str) -> dict[int, str]:
    """Return an error for each sample that has different values for the parameter `name`."""
    is_repeated = (
        np.bincount(sample_indices)[sample_indices] > 1 if len(sample_indices) else np.zeros(0, bool)
    )
    values_by_sample: dict[int, dict[str, None]] = {}
    for sample, text in zip(sample_indices[is_repeated].tolist(), cells[is_repeated].to_list(), strict=True):
        values_by_sample.setdefault(sample, {})[text] = None
    return {
        sample: f"{name}: '{' or '.join(filter(None, values))}' is more than one value"
        for sample, values in values_by_sample.items()
        if len(values) > 1
    }
