"""The wells that a file or a directory describes: in YAML, in JSON or in a spreadsheet."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from common.data.directories import find_files
from common.data.tables.equipment_id import EquipmentId
from common.data.tables.overrides import NO_OVERRIDES, ColumnOverrides
from common.data.tables.read_report import ReadEntry, ReadReport
from common.data.tables.sources import TABLE_SUFFIXES
from common.data.tables.vocabulary import normalize_text
from common.errors import UserError
from common.utils.yaml import FAST_LOADER, read_yaml
from papers.oilwell.data.well_sheets import WellEntry, find_well_tables, read_well_sheets
from papers.oilwell.data.wells import normalize_well_name, parse_well
from papers.oilwell.physics.well import Well

SUFFIXES = (".json", ".yaml", ".yml", *sorted(TABLE_SUFFIXES))
DEFAULT_WELL_FILE_NAMES = tuple(stem + suffix for stem in ("wells", "well") for suffix in SUFFIXES)


class WellFile(NamedTuple):
    """The wells that a file or a directory describes, and the report of how they were read."""

    wells: dict[EquipmentId, Well]  # the one well of a file that gives it no name has an empty id
    report: ReadReport = ()


def is_spreadsheet(file: Path) -> bool:
    return file.suffix.lower() in TABLE_SUFFIXES


def has_well_sheet(table: Path, overrides: ColumnOverrides) -> bool:
    """Return whether a table describes rods. One named wells.csv may also hold cards or predictions."""
    try:
        return any(sheet.get_columns("diameter") for sheet in find_well_tables(table, overrides).tables)
    except UserError:
        return False


def find_well_files(directory: Path, overrides: ColumnOverrides = NO_OVERRIDES) -> list[Path]:
    """Return the well files in `directory` that apply to its cards without `--well`."""
    files = filter(Path.is_file, (directory / name for name in DEFAULT_WELL_FILE_NAMES))
    return [file for file in files if not is_spreadsheet(file) or has_well_sheet(file, overrides)]


def read_wells(path: Path, overrides: ColumnOverrides = NO_OVERRIDES) -> WellFile:
    """Read the wells of a file, or of every file in a directory."""
    wells = {}
    keys = set()
    report: list[ReadEntry] = []
    for file in find_files(path, SUFFIXES, "well files (YAML, JSON, CSV or Excel)"):
        if not is_spreadsheet(file):
            entries = _read_entries(file)
        elif file == path or has_well_sheet(file, overrides):
            entries = read_well_sheets(file, overrides, report)
            if not entries:
                raise UserError(f"{file} has no rods; they need columns such as diameter_in and length_ft")
        else:
            continue
        for well_id, values in entries:
            location = f"{file}, well {well_id.text}" if any(well_id) else str(file)
            well_id = well_id if any(well_id) or file == path else EquipmentId(name=file.stem)
            if (key := tuple(map(normalize_well_name, well_id))) in keys:
                raise UserError(f"{location}: the well is described twice")
            keys.add(key)
            try:
                wells[well_id] = parse_well(values)
            except UserError as error:
                raise UserError(f"{location}: {error}") from None
    return WellFile(wells, tuple(report))


class _WellLoader(FAST_LOADER):  # type: ignore[misc, valid-type]
    """A loader that refuses a repeated key, and keeps values as text: YAML would parse the well 010 as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError(
                f"a key is repeated from line {node.start_mark.line + 1} on; is a - missing?"
            )
        return mapping


def _read_entries(file: Path) -> list[WellEntry]:
    """Read a YAML or JSON file that holds one well, a list of wells, or a mapping from names to wells."""
    content = read_yaml(file, _WellLoader)
    if isinstance(content, dict) and content and all(isinstance(values, dict) for values in content.values()):
        return [
            WellEntry(_find_well_id(values)._replace(name=name), values) for name, values in content.items()
        ]
    entries = content if isinstance(content, list) and content else [content]
    return [
        WellEntry(_find_well_id(values) if isinstance(values, dict) else EquipmentId(), values)
        for values in entries
    ]


def _find_well_id(values: dict[str, Any]) -> EquipmentId:
    def find_value(key_pattern: str) -> str:
        return next(
            (str(value) for key, value in values.items() if re.fullmatch(key_pattern, normalize_text(key))),
            "",
        )

    name = find_value("well.?(name|id)?|name")
    return (
        EquipmentId(region=find_value("field"), site=find_value("lease"), name=name)
        if name
        else EquipmentId()
    )
