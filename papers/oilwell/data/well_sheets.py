"""Well data in a spreadsheet, with a row for each well or for each taper, as the keys of a well file."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.data.tables.columns import Column, match_header
from common.data.tables.equipment_id import EquipmentId
from common.data.tables.overrides import ColumnOverrides, build_missing_columns_error
from common.data.tables.read_report import ReadEntry
from common.data.tables.reader import TableFile, read_tables
from common.data.tables.table import Table
from common.data.tables.vocabulary import Vocabulary
from common.errors import MissingColumnsError, UserError
from papers.oilwell.data.raw_card import SIGNALS
from papers.oilwell.data.schema import ALIASES, CARD_SCHEMA, WELL_SCHEMA
from papers.oilwell.data.well_ids import read_well_ids, resolve_well_names
from papers.oilwell.data.wells import ROD_KEYS, ROD_ROLES, WELL_KEYS, WELL_ROLES

TEXT_ROLES = "grade", "material"
# The names that `--columns` takes for a well sheet, beyond those that it shares with the cards.
WELL_COLUMN_NAMES = (
    *(key for key in WELL_KEYS if key != "strokes_per_min"),
    *ROD_KEYS,
    *TEXT_ROLES,
    "taper",
    "rod_count",
)
SHARED_COLUMN_NAMES = "well", "api", "lease", "field", "strokes_per_min"
ROD_WORDS = Vocabulary({"rod": ALIASES["rods"]})
# In meters. The longest rods are 40 ft.
MAX_SINGLE_ROD_LENGTH = 12.5


class WellEntry(NamedTuple):
    """One well of a well file, before its values are parsed."""

    well_id: EquipmentId
    values: Any  # the keys and values of a well file


@dataclass
class _WellRows:
    """The values that the rows of one well state, on any sheet."""

    well_id: EquipmentId
    values: dict[str, Any] = field(default_factory=dict)
    tapers: defaultdict[float, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))


def is_well_sheet(card_table: Table) -> bool:
    """Return whether a table has rods, so that its X and Y are a well's coordinates."""
    columns = [column for role in SIGNALS for column in card_table.get_columns(role)]
    well_roles = {match_header(column.header, WELL_SCHEMA).role for column in card_table.get_columns("")}
    return (
        bool(columns)
        and any(column.is_fallback for column in columns)
        and {"diameter", "length"} <= well_roles
    )


def find_well_tables(path: Path, overrides: ColumnOverrides) -> TableFile:
    """Return the tables of a file that hold well data."""
    # The cards' header for the well, or for the speed, may be this table's too.
    optional_headers = overrides.select(SHARED_COLUMN_NAMES).headers
    table_file = read_tables(
        path, WELL_SCHEMA, replace(overrides.select(WELL_COLUMN_NAMES), optional_headers=optional_headers)
    )
    tables = []
    for table in table_file.tables:
        if reason := _find_skip_reason(table, overrides):
            table.report_skipped_rows(np.arange(len(table)), reason)
        else:
            tables.append(table)
    return table_file._replace(tables=tables)


def read_well_sheets(path: Path, overrides: ColumnOverrides, report: list[ReadEntry]) -> list[WellEntry]:
    """Return each well that has rods. Its values may come from several sheets."""
    try:
        tables, file_report, _ = find_well_tables(path, overrides)
    except MissingColumnsError as error:
        raise build_missing_columns_error(str(path), error.headers, ["diameter_in", "length_ft"]) from None
    ids_by_table = [read_well_ids(table, is_long=True) for table in tables]
    names = resolve_well_names({well_id for ids in ids_by_table for well_id in ids.values}).names
    wells: dict[str, _WellRows] = {}
    for table, ids in zip(tables, ids_by_table, strict=True):
        row_wells = [wells.setdefault(names[well_id], _WellRows(well_id)) for well_id in ids.to_list()]
        for well, well_id in zip(row_wells, ids.to_list(), strict=True):
            well.well_id = EquipmentId._make(map(max, well.well_id, well_id))
        _read_rows(table, row_wells)
    report += file_report
    entries = [
        WellEntry(well.well_id, well.values | _build_rod_string(well, path)) for well in wells.values()
    ]
    return [entry for entry in entries if entry.values["rods_top_down"]]


def _find_skip_reason(table: Table, overrides: ColumnOverrides) -> str:
    """Return why a table is no well data, or an empty string.

    A diameter and a length may be those of tubing.
    """
    signals = [match_header(column.header, CARD_SCHEMA) for column in table.get_columns("")]
    signal_roles = {
        CARD_SCHEMA.base_roles[column.role] for column in signals if column.role and not column.is_fallback
    }
    if signal_roles >= set(SIGNALS):
        return "it holds cards"
    is_only_sheet = table.source == table.source.partition(", sheet ")[0]
    if is_only_sheet or not table.get_columns("diameter") or overrides.select(ROD_KEYS).names:
        return ""
    headers = [column.header for role in ROD_ROLES for column in table.get_columns(role)]
    names_rods = any("rod" in ROD_WORDS.find_names(text) for text in (table.grid.sheet_name, *headers))
    has_pump = any(map(table.get_columns, ("strokes_per_min", "plunger_diameter", "taper")))
    is_rods = names_rods or has_pump or any(header in ROD_KEYS for header in headers)
    return "" if is_rods else "neither its headers nor its sheet's name say that it describes rods"


def _read_rows(table: Table, row_wells: Sequence[_WellRows]) -> None:
    """Add each row's values to its well."""

    def locate_well(row: int) -> str:
        name = row_wells[row].well_id.text
        return f"{table.source}, well {name}" if name else table.source

    for row in table.find_overlong_rows().tolist():
        raise UserError(f"{locate_well(row)}: a row has more cells than the header; is a comma unquoted?")
    row_counts: defaultdict[int, int] = defaultdict(int)
    taper_numbers = table.read_quantities("taper").values
    for row, well in enumerate(row_wells):
        row_counts[id(well)] += 1
        if math.isnan(taper_numbers[row]):
            taper_numbers[row] = row_counts[id(well)]
    dates = table.read_texts("date").to_list()
    for role in (*WELL_ROLES, *ROD_ROLES, *TEXT_ROLES, "rod_count"):
        columns = table.get_columns(role)
        if not columns and table.has_role(role):
            columns = [Column(role, header=role)]
        for column in columns:
            for row, key, value in _read_column(table, column):
                if isinstance(value, UserError):
                    raise UserError(f"{locate_well(row)}: {value}")
                well = row_wells[row]
                values = (
                    well.values if role in WELL_ROLES else well.tapers[column.number or taper_numbers[row]]
                )
                if values.setdefault(key, value) != value:
                    raise UserError(f"{locate_well(row)}: {key} is both {values[key]} and {value}")
                if role == "length":
                    values["date"] = dates[row]


def _read_column(table: Table, column: Column) -> Iterator[tuple[int, str, Any]]:
    """Yield the row, the key and the value of each filled cell.

    The value is an error if it cannot be read.
    """
    role = column.role
    table = replace(
        table, columns=[other for other in table.columns if other.role != role or other == column]
    )
    if role in TEXT_ROLES:
        yield from ((row, role, text) for row, text in enumerate(table.read_texts(role).to_list()) if text)
        return
    values, units, errors = table.read_measurements(role)
    quantity = WELL_SCHEMA.quantities.get(WELL_SCHEMA.roles[role].quantity)
    for row, (value, unit) in enumerate(zip(values.tolist(), units.to_list(), strict=True)):
        if row in errors:
            yield row, role, UserError(f"{column.header}: {errors[row]}")
        elif quantity and unit not in quantity.factors and not math.isnan(value):
            keys = " or ".join(f"{role}_{name}" for name in quantity.factors)
            cause = f"is in '{unit}', which is not known" if unit else "names no unit"
            yield (
                row,
                role,
                UserError(f"{column.header} {cause}; rename it to {keys}, or map it with --columns"),
            )
        elif not math.isnan(value):
            yield row, f"{role}_{unit}" if quantity else role, value


def _build_rod_string(well: _WellRows, path: Path) -> dict[str, Any]:
    """Return a well's rods from the top down.

    An unused taper may be filled with zeros, and one grade may stand for all.
    """
    tapers = [well.tapers[number] for number in sorted(well.tapers)]
    grades = {taper["grade"] for taper in tapers if "grade" in taper}
    rods = [taper for taper in tapers if any(value for key, value in taper.items() if key in ROD_KEYS)]
    if len(dates := {rod.pop("date", "") for rod in rods} - {""}) > 1:
        raise UserError(
            f"{path}, well {well.well_id.text}: it has rods from {' and '.join(sorted(dates))}; "
            "keep only the rods that are in the well, and give them one date"
        )
    for rod in rods:
        rod_count = rod.pop("rod_count", 1)
        for key in (key for key in rod if key.startswith("length")):
            # Beside a count, a length may be that of one rod or that of the whole taper.
            if rod[key] * ROD_KEYS[key].factor <= MAX_SINGLE_ROD_LENGTH:
                rod[key] *= rod_count
    return {"rods_top_down": rods} | ({"rod_grade": grades.pop()} if len(grades) == 1 else {})
