"""A table that labels segments of videos by time: `video, start, end, label`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from common.data import video
from common.data.directories import walk_directory
from common.data.samples import normalize_label
from common.data.tables.overrides import ColumnOverrides
from common.data.tables.read_report import ReadReport
from common.data.tables.vocabulary import is_missing, normalize_text
from common.errors import UnreadableError, UserError
from papers.weldpool.data.schema import LABEL_COLUMN_NAMES, LABEL_SCHEMA

if TYPE_CHECKING:
    from common.data.tables.table import Table

CLOCK_TIME = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)(?: ?([ap])\.?m\.?)?")
DATED_TIME = re.compile(r"\d+[./-]\d+[./-]\d+[ t](.+)")
HOURS_AND_MINUTES = re.compile(r"\bh+:m+\b(?!:)")  # in a header
SECONDS_PER_DAY = 24 * 3600
TIME_TOLERANCE = 1e-4  # frame times are rounded, and may fall just short of a bound


class Segment(NamedTuple):
    """A labeled interval in seconds since the first frame. It includes its start, and not its end."""

    start: float
    end: float
    label: str
    location: str  # The file and row, for error messages.

    def contains(self, times: Any) -> Any:
        """Return whether the segment contains `times`, which is one frame time or an array of them."""
        return (self.start - TIME_TOLERANCE <= times) & (times < self.end - TIME_TOLERANCE)


class LabelTable(NamedTuple):
    segments: dict[Path, list[Segment]]  # by video
    report: ReadReport


def read_label_table(path: Path, columns: str = "") -> LabelTable:
    """Read the segments of each video. `columns` is the value of `--columns`."""
    from common.data.tables.reader import read_tables  # Imported lazily: PyArrow loads slowly.

    table_file = read_tables(path, LABEL_SCHEMA, ColumnOverrides.from_text(columns, LABEL_COLUMN_NAMES))
    for error in table_file.incomplete_sheets:
        if len(error.names) == 1:  # A mistyped header. A sheet that lacks more columns is unrelated.
            raise error
    finder = _VideoFinder(path.parent)
    segments = defaultdict(list)
    for table in table_file.tables:
        for name, segment in _read_segments(table):
            segments[finder.find_video(name, segment.location)].append(segment)
    if not segments:
        raise UserError(f"{path} has no rows below its header")
    for video_segments in segments.values():
        _check_overlaps(video_segments)
    return LabelTable(segments, tuple(table_file.report))


def _read_segments(table: "Table") -> Iterator[tuple[str, Segment]]:
    """Yield the video's name and the segment of each row."""
    starts = _TimeColumn(table, "start")
    ends = _TimeColumn(table, "end")
    names = table.get_cells("video").to_list()
    labels = table.get_cells("label").to_list()
    recording_starts = table.read_texts("recorded").to_list()
    overlong_rows = set(table.find_overlong_rows().tolist())
    for row, (name, label) in enumerate(zip(names, labels, strict=True)):
        location = f"{table.source}, row '{name}, {starts.texts[row]}, {ends.texts[row]}, {label}'"
        try:
            if row in overlong_rows:
                raise UnreadableError(
                    "it has more cells than the header; is there a comma in a number or a name?"
                )
            if not (name and label):
                raise UnreadableError(f"it has no {'label' if name else 'video'}")
            start = starts.get_seconds(row, recording_starts[row], default=0)
            end = ends.get_seconds(row, recording_starts[row], default=math.inf)
            if not 0 <= start < end:
                raise UnreadableError("it must start at 0 or later, and end after it starts")
        except UnreadableError as error:
            raise UserError(f"{location}: {error}") from None
        yield name, Segment(start, end, label, location)


class _TimeColumn:
    """A column of numbers in some unit of time, or of clock times."""

    def __init__(self, table: "Table", role: str) -> None:
        (column,) = table.get_columns(role)
        if "frame" in normalize_text(column.header):
            raise UserError(f"{table.source}: start and end must be times, and not the numbers of frames")
        self.has_hours = bool(HOURS_AND_MINUTES.search(normalize_text(column.header)))
        self.texts = table.get_cells(role).to_list()
        self.quantities = table.read_quantities(role)

    def get_seconds(self, row: int, recording_start: str, default: float) -> float:
        """Return the seconds since the first frame. With `recording_start`, a clock time is a time of day."""
        text = normalize_text(self.texts[row])
        if is_missing(text) or text == "end":
            return default
        if ":" not in text:
            if row in self.quantities.errors:
                raise UnreadableError(
                    f"{self.quantities.errors[row]}; give seconds, or a clock time such as 1:05.5"
                )
            return float(self.quantities.values[row])
        if not recording_start:
            return _parse_clock_time(text, is_time_of_day=False, has_hours=self.has_hours)
        start = _parse_clock_time(normalize_text(recording_start), is_time_of_day=True)
        return round(_parse_clock_time(text, is_time_of_day=True) - start, 6) % SECONDS_PER_DAY


def _parse_clock_time(text: str, is_time_of_day: bool, has_hours: bool = False) -> float:
    """Return seconds.

    Two numbers are minutes and seconds in a player, and hours and minutes in a time of day.
    """
    dated = DATED_TIME.fullmatch(text)
    match = CLOCK_TIME.fullmatch(dated[1] if dated else text)
    if not match or (match[1] and int(match[2]) > 59):
        raise UnreadableError(f"'{text}' is not a clock time such as 1:05.5 or 0:01:05")
    meridiem = match[4]
    if (dated or meridiem) and not is_time_of_day:
        raise UnreadableError(
            f"'{text}' is a time of day, which needs a column `recorded`: when the video began"
        )
    parts = [float(part.replace(",", ".")) for part in match.groups()[:3] if part]
    if not match[1]:
        parts = [*parts, 0] if is_time_of_day or has_hours else [0, *parts]
    hours, minutes, seconds = parts
    if meridiem:
        hours = hours % 12 + (12 if meridiem == "p" else 0)
    return 3600 * hours + 60 * minutes + seconds


def _check_overlaps(segments: list[Segment]) -> None:
    """Raise if two overlapping `segments` have different labels."""
    for first, second in combinations(segments, 2):
        overlaps = max(first.start, second.start) < min(first.end, second.end) - 1e-6
        if overlaps and normalize_label(first.label) != normalize_label(second.label):
            raise UserError(
                f"{second.location}: it overlaps a segment of {first.label}; a frame takes one label"
            )


class _VideoFinder:
    """A resolver of videos by their path from the table's directory, or by a unique name below it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @cached_property
    def video_paths(self) -> list[Path]:
        paths = (directory / name for directory, _, names in walk_directory(self.directory) for name in names)
        return [path for path in paths if path.suffix.lower() in video.VIDEO_SUFFIXES]

    def find_video(self, name: str, location: str) -> Path:
        """Return the video that the row at `location` calls `name`."""
        typed_path = Path(name.replace("\\", "/"))
        if (path := self.directory / typed_path).is_file():
            if path.suffix.lower() not in video.VIDEO_SUFFIXES:
                raise UserError(f"{location}: {name} is not a video")
            return path.resolve()
        ending = f"/{normalize_text(typed_path.as_posix())}"
        matches = {
            path.resolve()
            for path in self.video_paths
            if any(normalize_text(form.as_posix()).endswith(ending) for form in (path, path.with_suffix("")))
        }
        if len(matches) != 1:
            cause = f"{len(matches)} videos are called {name}" if matches else f"there is no video {name}"
            raise UserError(f"{location}: {cause} in {self.directory}; give its path from there")
        return matches.pop()
