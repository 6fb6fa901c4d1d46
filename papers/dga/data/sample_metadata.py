"""The transformer, compartment and fluid that a table states for each sample."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.equipment_id import (
    EquipmentId,
    apply_sheet_name,
    fill_down,
    find_sheet_sites,
    is_generic_sheet_name,
    is_row_counter,
    is_written_once,
)
from common.data.tables.read_report import ReadEntry
from common.data.tables.table import Table, join_texts
from common.data.tables.vocabulary import make_key
from papers.dga.data import equipment
from papers.dga.data.oil_test import MAIN_TANK
from papers.dga.standards.gases import FAULT_GASES

# An online monitor's log has at least this many readings. The next two constants bound the median interval
# between readings, and the median change of the log of their fault gas sum.
MIN_READING_COUNT = 10
MAX_READING_INTERVAL_DAYS = 7
MAX_READING_CHANGE = 0.2
SECONDS_PER_DAY = 86_400


class SampleMetadata(NamedTuple):
    """The source of one sample, and any warning about it."""

    equipment_id: EquipmentId
    compartment: str
    # The fluid is empty if the table states none.
    fluid: str
    warning: str


def read_sample_metadata(table: Table) -> Categorical[SampleMetadata]:
    """Return the metadata of each sample, from the columns and titles that the schema declares for it."""
    locations = table.read_texts("location")
    transformer_locations = locations.map_values(
        lambda text: text if equipment.is_transformer_location(text) else ""
    )
    other_locations = locations.map_values(
        lambda text: "" if equipment.is_transformer_location(text) else text
    )
    sites = join_texts([*table.read_text_columns("site"), other_locations])
    names = join_texts(
        [
            column.map_values(lambda text: "" if equipment.is_equipment_kind(text) else text)
            for column in table.read_text_columns("unit")
        ]
    )
    headers = [make_key(column.header) for column in table.get_columns("serial")] or [""]
    has_names = any(names.values)
    serial_columns = [
        column
        for column, header in zip(table.read_text_columns("serial"), headers, strict=True)
        if not is_row_counter(column, is_header_ambiguous=has_names and header == "sn")
    ]
    serials = join_texts(serial_columns or [Categorical.from_constant("", len(table))])
    oils = table.read_texts("oil").map_values(lambda text: text if equipment.is_fluid_name(text) else "")
    fluids = zip_columns(table.read_texts("fluid"), oils).map_values(lambda texts: texts[0] or texts[1])
    details = [table.read_texts("phase"), fluids, table.read_texts("equipment_type"), transformer_locations]
    details += table.read_text_columns("compartment")
    if table.has_role("date"):
        sites, names, serials, details = _fill_histories(sites, names, serials, details)
    return zip_columns(sites, names, serials, *details).map_values(_build_metadata)


def _fill_histories(
    sites: Categorical[str],
    names: Categorical[str],
    serials: Categorical[str],
    details: list[Categorical[str]],
) -> tuple[Categorical[str], Categorical[str], Categorical[str], list[Categorical[str]]]:
    """Forward-fill the identifying columns, if each transformer is stated only in its first row."""
    transformer_ids = join_texts([names, serials])
    is_unnamed = transformer_ids.evaluate(lambda text: not text)
    sites = fill_down(sites) if is_written_once(sites) else sites
    if not is_written_once(transformer_ids, sites, *details):
        return sites, names, serials, details
    sites = sites.fill_down(is_unnamed & sites.evaluate(lambda text: not text))
    is_continuation = is_unnamed.copy()
    is_continuation[1:] &= sites.codes[1:] == sites.codes[:-1]
    filled = [
        column.fill_down(is_continuation & column.evaluate(lambda text: not text))
        for column in (names, serials, *details)
    ]
    return sites, filled[0], filled[1], filled[2:]


def _build_metadata(texts: tuple[str, ...]) -> SampleMetadata:
    site, name, serial, phase, fluid, equipment_type, *compartment_cells = texts
    compartment = equipment.parse_compartment(tuple(compartment_cells), equipment_type)
    equipment_id = EquipmentId()
    if name or serial:
        equipment_id = EquipmentId(site=site, name=name, serial=serial, phase=phase, part=compartment.part)
    warning = ""
    if not compartment.kind and equipment.mentions_other_compartment(name):
        warning = (
            f"'{name}' is judged as a main tank; if it is none, say what it is in a column 'compartment'"
        )
    return SampleMetadata(equipment_id, compartment.kind or MAIN_TANK, equipment.parse_fluid(fluid), warning)


def identify_monitor_log(
    table: Table, times: Categorical[datetime | None], ppm: np.ndarray
) -> EquipmentId | None:
    """Return an id if `table` is an online monitor's log, or else None.

    Such a log names no transformer, and has many readings that are ordered, frequent and similar.
    """
    if table.has_role("unit") or table.has_role("serial") or not table.has_role("date"):
        return None
    days = (
        times.evaluate(lambda time: (time - datetime.min).total_seconds() if time else np.nan, float)
        / SECONDS_PER_DAY
    )
    days = days[~np.isnan(days)]
    if len(days) < max(MIN_READING_COUNT, 0.9 * len(table)):
        return None
    intervals = np.diff(days)
    changes = np.diff(np.log(np.nansum(ppm[: len(FAULT_GASES)], axis=0) + 10))
    is_ordered = max((intervals > 0).mean(), (intervals < 0).mean()) >= 0.95
    if (
        is_ordered
        and np.median(abs(intervals)) <= MAX_READING_INTERVAL_DAYS
        and np.median(abs(changes)) < MAX_READING_CHANGE
    ):
        file_name, _, sheet_name = table.source.partition(", sheet ")
        return EquipmentId(name=sheet_name or Path(file_name).stem, log_file=table.source)
    return None


def apply_sheet_names(
    tables: Sequence[tuple[Table, Categorical[EquipmentId], Categorical[datetime | None]]],
) -> list[Categorical[EquipmentId]]:
    """Return the equipment ids of each table of a workbook, completed with its sheet name.

    The sheet name identifies the transformer of a dated history that names none. It is used as the site of a
    transformer whose name also occurs on other sheets.
    """
    has_several_sheets = len({table.grid.sheet_name for table, _, _ in tables}) > 1
    shared_names = find_sheet_sites([(table.grid.sheet_name, ids.values) for table, ids, _ in tables])
    results = []
    for table, ids, times in tables:
        sheet_name = table.grid.sheet_name
        is_one_history = any(times.values) and 2 * len(times.values) > len(times)
        is_unnamed = not (
            any(map(any, ids.values)) or table.has_role("unit") or is_generic_sheet_name(sheet_name)
        )
        if has_several_sheets and is_unnamed and is_one_history:
            completed_ids = Categorical.from_constant(EquipmentId(name=sheet_name), len(table))
            action = "read as the unit"
        else:
            completed_ids = ids.map_values(
                partial(apply_sheet_name, sheet_name=sheet_name, shared_names=shared_names)
            )
            action = (
                "read as the site of units whose names other sheets have too; a column of sites joins them"
            )
        if completed_ids.values != ids.values:
            table.report.append(ReadEntry(table.source, "the sheet's name", "conversion", sheet_name, action))
        results.append(completed_ids)
    return results
