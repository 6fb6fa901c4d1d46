"""Driving records in a table of image, angle and throttle."""

import math
from pathlib import Path

import numpy as np

from common.data.tables.overrides import NO_OVERRIDES, ColumnOverrides
from common.data.tables.reader import read_tables
from common.data.tables.schema import TableSchema
from common.data.tables.table import Table
from common.data.tables.vocabulary import load_aliases
from common.errors import UserError
from papers.hazmat.data.tubs import ALL_KEYS, Record, Tub, is_autopilot

RECORD_SCHEMA = TableSchema.from_dict(load_aliases(Path(__file__).with_name("schema.yaml")))
# A column with a larger fraction of invalid cells is assumed not to contain commands.
MAX_INVALID_FRACTION = 0.1


def read_record_table(path: Path, overrides: ColumnOverrides = NO_OVERRIDES) -> Tub:
    """Read a table whose image paths are relative to its directory, or to `images/` there."""
    tub = Tub()
    tables, report, _ = read_tables(path, RECORD_SCHEMA, overrides)
    for table in tables:
        if len(table.find_overlong_rows()):
            raise UserError(f"{table.source}: a row has more cells than the header; is a comma unquoted?")
        tub.available_keys |= dict.fromkeys(column.header for column in table.columns)
        tub.key_by_role |= {role: column.header for role in ALL_KEYS for column in table.get_columns(role)}
        images = [_find_image(path.parent, name) for name in table.get_cells("image").to_list()]
        commands = zip(_read_commands(table, "angle"), _read_commands(table, "throttle"), strict=True)
        modes = table.read_texts("mode").map_values(is_autopilot).to_list()
        for image, (angle, throttle), autopilot in zip(images, commands, modes, strict=True):
            if image:
                tub.records.append(Record(len(tub.records) + 1, image, angle, throttle, autopilot))
        table.report_skipped_rows(np.array([image is None for image in images]), "it names no image")
    if not tub.records:
        raise UserError(f"{path} has no rows under a header image, angle, throttle")
    tub.read_report = tuple(report)
    return tub


def _read_commands(table: Table, role: str) -> list[float]:
    if not table.get_columns(role):
        return [math.nan] * len(table)
    values, _, errors = table.read_measurements(role)
    if len(errors) > MAX_INVALID_FRACTION * len(table):
        raise UserError(f"{table.source}: {next(iter(errors.values()))}")
    return values.tolist()


def _find_image(directory: Path, text: str) -> Path | None:
    """Resolve the cell `text` to an image path, or return None if it is not a file name."""
    name = Path(text.replace("\\", "/").replace("\0", ""))
    candidates = directory / name, directory / "images" / name.name
    return next((path for path in candidates if path.is_file()), candidates[0] if name.suffix else None)
