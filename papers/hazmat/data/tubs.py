"""The reader of Donkey Car tubs of version 1 and 2. It skips damaged records and keeps the others."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from common.data.directories import get_natural_sort_key
from common.data.tables.overrides import NO_OVERRIDES, ColumnOverrides
from common.data.tables.read_report import ReadReport
from common.errors import UserError
from common.utils.text import format_list

IMAGE_KEY = "cam/image_array"
ANGLE_KEY = "user/angle"
THROTTLE_KEY = "user/throttle"
REQUIRED_KEYS = {"image": IMAGE_KEY, "angle": ANGLE_KEY, "throttle": THROTTLE_KEY}
ALL_KEYS = REQUIRED_KEYS | {"mode": "user/mode"}
# Donkey Car's modes are user, local_angle and local.
AUTOPILOT_MODE_PATTERN = re.compile("local|pilot|auto", re.IGNORECASE)
RECORD_FILE_PATTERN = re.compile(r"record_(\d+)\.json")
CATALOG_FILE_PATTERN = re.compile(r"catalog_\d+\.catalog")


class Record(NamedTuple):
    record_index: int  # The index in a tub, or the row number in a table.
    image: Path
    angle: float  # NaN if missing, as for `throttle`.
    throttle: float
    autopilot: bool = False  # If true, the recorded joystick commands did not control the car.


@dataclass
class Tub:
    """The records of one drive, with diagnostics from reading them."""

    records: list[Record] = field(default_factory=list)
    skipped_counts: Counter[str] = field(default_factory=Counter)  # By skip reason.
    warnings: list[str] = field(default_factory=list)
    overrides: ColumnOverrides = NO_OVERRIDES
    available_keys: dict[str, None] = field(default_factory=dict)  # An ordered set of the records' keys.
    key_by_role: dict[str, str] = field(default_factory=dict)  # The key or header of each resolved role.
    read_report: ReadReport = ()  # Only for records from a table.

    def add_record(self, record_index: int, values: dict[str, Any], image_directory: Path) -> None:
        """Append the record with the JSON `values`, and resolve the roles again if it has new keys."""
        if not values.keys() <= self.available_keys.keys():
            self.available_keys |= dict.fromkeys(values)
            keys = list(self.available_keys)
            default_keys = {
                role: key
                for role, key in ALL_KEYS.items()
                if key in keys and role not in self.overrides.headers
            }
            offsets = self.overrides.find_offsets(keys, str(image_directory))
            self.key_by_role = default_keys | {role: keys[offset] for role, offset in offsets.items()}
        image_name, angle, throttle, mode = (values.get(self.key_by_role.get(role, "")) for role in ALL_KEYS)
        if not isinstance(image_name, str) or "\0" in image_name:
            self.skipped_counts["record without an image"] += 1
            return
        # A copied tub may refer to its images by their original paths.
        image = image_directory / (
            PureWindowsPath(image_name).name if "/" in image_name or "\\" in image_name else image_name
        )
        imitates_autopilot = self.key_by_role.get("angle") == "pilot/angle"
        autopilot = is_autopilot(mode) and not imitates_autopilot
        self.records.append(
            Record(record_index, image, _parse_float(angle), _parse_float(throttle), autopilot)
        )


def is_tub(file_names: list[str]) -> bool:
    """Return whether a directory with `file_names` is a tub."""
    return any(
        CATALOG_FILE_PATTERN.fullmatch(name) or RECORD_FILE_PATTERN.fullmatch(name) for name in file_names
    )


def read_tub(directory: Path, overrides: ColumnOverrides = NO_OVERRIDES) -> Tub:
    if overrides.numbers:
        raise UserError(f"{directory} is a tub, which has no column numbers; pass key names to --columns")
    file_names = [path.name for path in directory.iterdir()]
    catalogs = sorted(
        (directory / name for name in file_names if CATALOG_FILE_PATTERN.fullmatch(name)),
        key=get_natural_sort_key,
    )
    tub = Tub(overrides=overrides)
    if catalogs:
        _read_version_2(tub, directory, catalogs)
    else:
        _read_version_1(tub, directory, file_names)
    if tub.available_keys:
        overrides.check_used(tub.key_by_role, list(tub.available_keys), str(directory))
    return tub


def _read_version_1(tub: Tub, directory: Path, file_names: list[str]) -> None:
    exclude_path = directory / "exclude.json"
    excluded_indices = (
        set(map(int, re.findall(rb"\d+", exclude_path.read_bytes()))) if exclude_path.exists() else set()
    )
    matches = map(RECORD_FILE_PATTERN.fullmatch, file_names)
    for record_index, name in sorted((int(match[1]), match[0]) for match in matches if match):
        if record_index in excluded_indices:
            tub.skipped_counts["deleted record"] += 1
        elif values := _parse_json_object((directory / name).read_bytes()):
            tub.add_record(record_index, values, directory)
        else:
            tub.skipped_counts["corrupt record"] += 1


def _read_version_2(tub: Tub, directory: Path, catalogs: list[Path]) -> None:
    """Read all `catalogs` into `tub`, including any that the manifest does not list yet."""
    values_by_index = {}
    manifest_path = directory / "manifest.json"
    manifest = manifest_path.read_bytes() if manifest_path.exists() else b""
    listed_names = _parse_listed_catalogs(manifest, [catalog.name for catalog in catalogs], tub)
    # Listed catalogs are read last, so that their records take precedence.
    for catalog in sorted(catalogs, key=lambda path: path.name in listed_names):
        lines = [line for line in catalog.read_bytes().splitlines() if line.strip()]
        tub.skipped_counts["empty catalog"] += not lines
        for line in lines:
            if (line_values := _parse_json_object(line)) and isinstance(line_values.get("_index"), int):
                values_by_index[line_values["_index"]] = line_values
            else:
                tub.skipped_counts["corrupt line"] += 1
    deleted_indices = _parse_deleted_indices(manifest, tub)
    first_index = min(values_by_index, default=0)
    last_index = max(values_by_index, default=-1)
    purged_indices = {
        record_index for record_index in deleted_indices if first_index < record_index < last_index
    } - values_by_index.keys()
    tub.skipped_counts["record missing from the catalogs"] = (
        last_index + 1 - first_index - len(values_by_index) - len(purged_indices)
    )
    for record_index, values in sorted(values_by_index.items()):
        if record_index in deleted_indices or values.get("__empty__"):
            tub.skipped_counts["deleted record"] += 1
        else:
            tub.add_record(record_index, values, directory / "images")


def _parse_listed_catalogs(manifest: bytes, present_names: list[str], tub: Tub) -> list[str]:
    """Return the catalogs that `manifest` lists, and add a warning to `tub` for each mismatch.

    Donkey Car's own tools read only the listed catalogs.
    """
    paths_match = re.search(rb'"paths"\s*:\s*\[([^]]*)]', manifest)
    if not paths_match:
        return present_names
    listed_names = CATALOG_FILE_PATTERN.findall(paths_match[1].decode(errors="replace"))
    if unlisted_names := [name for name in present_names if name not in listed_names]:
        tub.warnings.append(f"also read {format_list(unlisted_names, 3)}, which its manifest does not list")
    if missing_names := [name for name in listed_names if name not in present_names]:
        tub.warnings.append(f"lacks {format_list(missing_names, 3)}, which its manifest lists")
    return listed_names


def _parse_deleted_indices(manifest: bytes, tub: Tub) -> set[int]:
    """Return the record indices that `manifest` lists as deleted.

    The list is at the end of the file and is rewritten after each record, so it is often truncated.
    """
    list_match = re.search(rb'"deleted_indexes"\s*:\s*\[([\d,\s]*)(\]?)', manifest)
    if list_match and list_match[2]:
        return set(map(int, re.findall(rb"\d+", list_match[1])))
    tub.warnings.append("its manifest is missing or truncated, so deleted records may be included")
    # The last index may be truncated, so only indices that are followed by a comma count.
    return set(map(int, re.findall(rb"(\d+),", list_match[1] if list_match else b"")))


def _parse_json_object(text: bytes) -> dict[str, Any] | None:
    try:
        values = json.loads(text.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return values if isinstance(values, dict) else None


def is_autopilot(mode: object) -> bool:
    return isinstance(mode, str) and bool(AUTOPILOT_MODE_PATTERN.search(mode))


def _parse_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
