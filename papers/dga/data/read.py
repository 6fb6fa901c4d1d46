"""Reading of oil tests from laboratory reports and fleet tables."""

import math
from collections.abc import Mapping
from itertools import compress
from pathlib import Path

import numpy as np

from common.data.samples import Samples
from common.data.tables.labels import is_limit_label
from common.data.tables.overrides import ColumnOverrides
from common.data.tables.reader import read_tables
from common.data.tables.sources import InMemoryTable, TableSource, find_table_files
from common.data.tables.table import Table
from common.data.tables.units import parse_unit
from common.errors import UserError
from papers.dga.data.gas_table import NO_ANALYSIS_ERROR, GasTable, ReadOptions
from papers.dga.data.long_table import PivotedTable, pivot_to_wide
from papers.dga.data.oil_test import OilTest
from papers.dga.data.sample_metadata import apply_sheet_names
from papers.dga.data.schema import COLUMN_NAMES, CONCENTRATION, GAS_SCHEMA
from papers.dga.data.unit_matching import join_histories
from papers.dga.standards.gases import GASES

SAMPLE_KEYS = "id", "unit", "serial"
MAX_LIMIT_ROW_COUNT = 20


def read_oil_tests(source: TableSource, option_values: Mapping[str, str] | None = None) -> Samples:
    """Read every sample of a table or a directory.

    In a directory, an invalid file becomes one unreadable sample. `option_values` holds the values of
    `--columns`, `--dates` and `--units`.
    """
    options = _parse_options(option_values or {})
    file_samples = []
    for file in [source] if isinstance(source, InMemoryTable) else find_table_files(source):
        try:
            file_samples.append(_read_file(file, options))
        except UserError as error:
            if file == source:
                raise
            file_samples.append(
                Samples([str(file)], [OilTest((math.nan,) * len(GASES), str(error), file=str(file))])
            )
    return join_histories(Samples.concatenate(file_samples))


def _parse_options(option_values: Mapping[str, str]) -> ReadOptions:
    unit = parse_unit(option_values.get("units", ""), "concentration", GAS_SCHEMA)
    if option_values.get("units") and unit not in CONCENTRATION.factors:
        raise UserError(
            f"--units {option_values['units']}: expected one of {', '.join(CONCENTRATION.factors)}"
        )
    return ReadOptions(
        ColumnOverrides.from_text(option_values.get("columns", ""), COLUMN_NAMES),
        option_values.get("dates", ""),
        unit,
    )


def _read_file(file: Path | InMemoryTable, options: ReadOptions) -> Samples:
    """Read one file. A sample without an id gets its number in the file."""
    tables, report, _ = read_tables(file, GAS_SCHEMA, options.overrides)
    pivoted = [pivot_to_wide(table) if _is_long_format(table) else PivotedTable(table) for table in tables]
    gas_tables = [
        GasTable(*table, options)
        for table in _select_sample_tables([table for table in pivoted if len(table.table)])
    ]
    if not gas_tables:
        raise UserError(f"{file} has a header and no samples")
    equipment_ids = apply_sheet_names(
        [(table.table, table.equipment_ids, table.dates.values) for table in gas_tables]
    )
    oil_tests = [
        oil_test
        for table, ids in zip(gas_tables, equipment_ids, strict=True)
        for oil_test in table.build_oil_tests(ids)
    ]
    stated_ids = (text for table in gas_tables for text in table.table.read_texts("id").to_list())
    ids = [text or str(number) for number, text in enumerate(stated_ids, 1)]

    unused_options = {}
    if options.date_order and not any(table.dates.parser.needs_order for table in gas_tables):
        unused_options["dates"] = "no date is written like 1/6/2025"
    if options.unit and not any(table.concentrations.uses_fallback_unit for table in gas_tables):
        unused_options["units"] = "the table states the unit of every gas"
    record_indices = _move_degassing_records(oil_tests)
    first_index = 0
    for table in gas_tables:
        is_record = np.isin(first_index + np.arange(len(table.table)), record_indices)
        table.table.report_skipped_rows(is_record, "it has no gases, and is read as a record of degassing")
        first_index += len(table.table)
    notes = tuple(dict.fromkeys(note for table in gas_tables for note in table.notes))
    samples = Samples(ids, oil_tests, notes=notes, unused_options=unused_options, read_report=tuple(report))
    return (
        samples.select_samples(np.setdiff1d(range(len(ids)), record_indices).tolist())
        if record_indices
        else samples
    )


def _is_long_format(table: Table) -> bool:
    return "gas" in table.schema.find_required_roles({column.role for column in table.columns})


def _select_sample_tables(tables: list[PivotedTable]) -> list[PivotedTable]:
    """Skip each table of limits, unless the file has nothing else."""
    limit_table_mask = [_is_limit_table(pivoted.table) for pivoted in tables]
    if all(limit_table_mask):
        return tables
    for pivoted in compress(tables, limit_table_mask):
        pivoted.table.report_skipped_rows(np.arange(len(pivoted.table)), "its table holds limits")
    return [pivoted for pivoted, is_skipped in zip(tables, limit_table_mask, strict=True) if not is_skipped]


def _is_limit_table(table: Table) -> bool:
    """Return whether `table` is undated, and its sheet name or every row label denotes limits."""
    if table.has_role("date"):
        return False
    if is_limit_label(table.grid.sheet_name, GAS_SCHEMA):
        return True
    if any(map(table.has_role, SAMPLE_KEYS)):
        return False
    labels = table.cells[:MAX_LIMIT_ROW_COUNT, 0].to_list()
    return all(is_limit_label(label, GAS_SCHEMA) for label in labels) and len(table) <= MAX_LIMIT_ROW_COUNT


def _move_degassing_records(oil_tests: list[OilTest]) -> list[int]:
    """Return the indices of the rows that only record a degassing.

    The date of each such row is copied, in place, to a sample of the same transformer.
    """
    candidate_indices = [
        index
        for index, oil_test in enumerate(oil_tests)
        if oil_test.is_degassed and oil_test.error == NO_ANALYSIS_ERROR
    ]
    if not candidate_indices:
        return []
    sample_index_by_id = {
        oil_test.stated.equipment_id: index
        for index, oil_test in enumerate(oil_tests)
        if oil_test.error != NO_ANALYSIS_ERROR
    }
    record_indices = []
    for index in candidate_indices:
        record = oil_tests[index]
        equipment_id = record.stated.equipment_id
        if record.day and any(equipment_id) and equipment_id in sample_index_by_id:
            sample = oil_tests[sample_index_by_id[equipment_id]]
            days = (*sample.stated.degassing.days, *record.stated.degassing.days, record.day)
            stated = sample.stated._replace(degassing=sample.stated.degassing._replace(days=days))
            oil_tests[sample_index_by_id[equipment_id]] = sample._replace(stated=stated)
            record_indices.append(index)
    return record_indices
