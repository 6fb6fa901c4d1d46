"""Reading of frames from tubs, archives, tables or plain images, in blocks of consecutive frames."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from common.data import archives, images
from common.data.directories import get_natural_sort_key, walk_directory
from common.data.samples import Samples
from common.data.tables.overrides import ColumnOverrides, build_missing_columns_error
from common.data.tables.sources import TABLE_SUFFIXES
from common.errors import UserError
from common.utils.text import format_count
from papers.hazmat.data.filters import RecordFilter
from papers.hazmat.data.tubs import ALL_KEYS, REQUIRED_KEYS, Record, Tub, is_tub, read_tub

MAX_BLOCK_FRAMES = 250
MIN_BLOCK_FRAMES = 100
TARGET_BLOCK_COUNT = 20
BLOCK_SEPARATOR = ", block "
READ_OPTION_NAMES = "columns", "records", "throttle"
# A joystick's calibration can slightly exceed the range from -1 to 1.
MAX_ABS_COMMAND = 1.05


def read_frames(path: Path, options: Mapping[str, str], require_labels: bool) -> Samples:
    """Read the frames at `path`, with the driver's commands as targets.

    Without `require_labels`, targets may be NaN, and the ids of a single tub are its record indices.
    """
    columns, records, throttle = (options.get(name, "") for name in READ_OPTION_NAMES)
    record_filter = RecordFilter.from_options(records, throttle)
    tubs = dict(_find_tubs(path, ColumnOverrides.from_text(columns, ALL_KEYS)))
    if not tubs:
        if require_labels:
            raise UserError(f"{path} contains no Donkey Car tub, and no table of image, angle, throttle")
        files = images.find_images(archives.unpack_archive(path) if archives.is_archive(path) else path)
        unused_options = {
            name: f"{path} contains no tub and no table" for name in READ_OPTION_NAMES if options.get(name)
        }
        return Samples(
            list(map(str, files)), files, [(math.nan, math.nan)] * len(files), unused_options=unused_options
        )
    if not any(_has_required_columns(tub, require_labels) for tub in tubs.values()):
        name, tub = next(iter(tubs.items()))
        required_roles = REQUIRED_KEYS if require_labels else ["image"]
        missing_roles = [role for role in required_roles if role not in tub.key_by_role]
        raise build_missing_columns_error(name, list(tub.available_keys), missing_roles)
    tub_samples = [
        _build_samples(name, tub, record_filter, require_labels, is_only_tub=len(tubs) == 1)
        for name, tub in tubs.items()
    ]
    samples = Samples.concatenate(tub_samples)
    if not samples:
        range_text = f" in {records}" if records else ""
        raise UserError(" ".join([f"{path} has no usable record{range_text}.", *samples.notes]))
    return samples


def _has_required_columns(tub: Tub, require_labels: bool) -> bool:
    """Return whether `tub` has every required column, or has no records to check."""
    required_roles = REQUIRED_KEYS.keys() if require_labels else {"image"}
    return not tub.available_keys or tub.key_by_role.keys() >= required_roles


def get_tub_name(group: str) -> str:
    """Return the name of the tub that the block named `group` belongs to."""
    return group.rpartition(BLOCK_SEPARATOR)[0]


def _find_tubs(
    path: Path, overrides: ColumnOverrides, archive_path: Path | None = None
) -> Iterator[tuple[str, Tub]]:
    """Yield the display name and the records of each tub under `path`.

    `archive_path` is the archive that `path` was extracted from, if any. Tables in a directory are read only
    if it has no tub.
    """
    if archives.is_archive(path):
        yield from _find_tubs(archives.unpack_archive(path), overrides, path)
    elif path.is_file() and path.suffix.lower() not in images.IMAGE_SUFFIXES:
        yield str(path), _read_table(path, overrides)
    tub_paths = []
    table_paths = []
    for directory, subdirectories, file_names in walk_directory(path):
        if is_tub(file_names):
            tub_paths.append(directory)
            subdirectories[:] = [name for name in subdirectories if name != "images"]
        elif not archive_path:
            tub_paths += [
                directory / file_name
                for file_name in file_names
                if file_name.lower().endswith(archives.ARCHIVE_SUFFIXES)
            ]
        table_paths += [
            directory / file_name
            for file_name in file_names
            if file_name.lower().endswith(tuple(TABLE_SUFFIXES))
        ]
    extracted_names = {source_path.name for source_path in tub_paths if source_path.is_dir()}
    for source_path in sorted(tub_paths or table_paths, key=get_natural_sort_key):
        name = str((archive_path or path) / source_path.relative_to(path))
        if source_path.is_dir():
            yield name, read_tub(source_path, overrides)
        elif not tub_paths:
            yield name, _read_table(source_path, overrides)
        elif source_path.name.partition(".")[0] not in extracted_names:  # Avoid duplicate frames.
            yield from _find_tubs(source_path, overrides)


def _read_table(path: Path, overrides: ColumnOverrides) -> Tub:
    # The table reader imports PyArrow, which is not installed on a car.
    from papers.hazmat.data.record_table import read_record_table

    return read_record_table(path, overrides)


def _build_samples(
    name: str, tub: Tub, record_filter: RecordFilter, require_labels: bool, is_only_tub: bool
) -> Samples:
    """Convert the usable records of `tub` to samples, with a note that counts the skipped ones."""
    records = []
    for record in (record for record in tub.records if record_filter.accepts_index(record.record_index)):
        if record.autopilot:
            record = record._replace(angle=math.nan, throttle=math.nan)
        if require_labels and record.autopilot:
            tub.skipped_counts["record made under the autopilot"] += 1
        elif not record_filter.accepts_throttle(record.throttle):
            tub.skipped_counts["record outside --throttle"] += 1
        elif require_labels and (skip_reason := _validate_record(name, record)):
            tub.skipped_counts[skip_reason] += 1
        else:
            records.append(record)
    skipped_text = ", ".join(f"{reason}: {count:,}" for reason, count in tub.skipped_counts.items() if count)
    messages = [f"left out {skipped_text}", *tub.warnings] if skipped_text else tub.warnings
    notes = (f"{name}: {'; '.join([format_count(len(records), 'record'), *messages])}.",) if messages else ()
    prefix = f"{name}: " if require_labels or not is_only_tub else ""
    block_length = min(MAX_BLOCK_FRAMES, max(MIN_BLOCK_FRAMES, len(records) / TARGET_BLOCK_COUNT))
    block_count = max(1, round(len(records) / block_length))
    return Samples(
        [f"{prefix}{record.record_index}" for record in records],
        [record.image for record in records],
        [(record.angle, record.throttle) for record in records],
        [f"{name}{BLOCK_SEPARATOR}{1 + i * block_count // len(records)}" for i in range(len(records))],
        notes,
        read_report=tub.read_report,
    )


def _validate_record(tub_name: str, record: Record) -> str:
    """Return why `record` is unusable for training, or an empty string. Raise for commands out of range."""
    if not math.isfinite(record.angle + record.throttle):
        return "record without the driver's commands"
    if max(abs(record.angle), abs(record.throttle)) > MAX_ABS_COMMAND:
        commands = f"angle {record.angle:g} and throttle {record.throttle:g}"
        raise UserError(
            f"{tub_name}: record {record.record_index} has {commands}; scale both to the range from -1 to 1"
        )
    try:
        return "" if record.image.stat().st_size else "empty image"
    except OSError:
        return "missing image"
