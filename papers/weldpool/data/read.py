"""Readers of frames and videos: class and run directories, Bacioiu's two TIG datasets, and label tables."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from common.data import images, video
from common.data.directories import SPLIT_DIRECTORY_NAMES, find_files, get_natural_sort_key, list_parent_names
from common.data.samples import Samples
from common.data.tables.sources import TABLE_SUFFIXES
from common.errors import UnreadableError, UserError
from common.utils.text import format_count
from papers.weldpool.data.frames import RawFrame, VideoFrame, is_video, read_video_frames
from papers.weldpool.data.label_table import Segment, read_label_table

SHARED_CLASSES = ("good weld", "burn through", "contamination", "lack of fusion")
STAINLESS_CLASSES = (*SHARED_CLASSES, "lack of shielding gas", "high travel speed")
ALUMINUM_CLASSES = (*SHARED_CLASSES, "misalignment", "lack of penetration")
# A clock time whose last field was parsed as a frame number and replaced by `#`.
CLOCK_TIME_PATTERN = re.compile(r"\d\d[-_:.]\d\d[-_:.](\d\d[-_:.])?#|\d{6}[-_.]#")
MIN_FRAMES_PER_RUN = 5
# A segment may end this long after its video, because players round times.
MAX_OVERRUN_SECONDS = 1
LABELING_HINT = "create a subdirectory for each class, or pass --data a table of video, start, end, label"
START_TIME_PATTERN = re.compile(r"\d{6}-\d{6}")


def read_unlabeled_frames(path: Path) -> Samples:
    return Samples.concatenate(
        [_read_file(file, str(file), for_training=False)[0] for file in _find_media_files(path)]
    )


def _find_media_files(path: Path) -> list[Path]:
    return find_files(
        path, images.IMAGE_SUFFIXES | video.VIDEO_SUFFIXES, f"images ({images.FORMAT_DESCRIPTION}) or videos"
    )


def _read_file(path: Path, name: str, for_training: bool) -> tuple[Samples, list[float]]:
    """Return the samples of an image or a video, and the times of frames skipped for lack of a pool."""
    try:
        frames, idle_times, damaged_count = (
            read_video_frames(path, for_training) if is_video(path) else (None, [], 0)
        )
    except UnreadableError:
        frames = None  # Preprocessing reports the error, and the other files are still used.
    if frames is None:
        return Samples([name], [path]), []
    notes = (
        (f"{path}: about {format_count(damaged_count, 'frame')} damaged or cut off.",)
        if damaged_count
        else ()
    )
    return Samples([f"{name}: {frame.number}" for frame in frames], list(frames), notes=notes), idle_times


def read_labeled_frames(root: Path, columns: str = "") -> Samples:
    """Read a label table, a TIG dataset or class directories. `columns` is the value of `--columns`."""
    if root.is_file() and root.suffix.lower() in {*TABLE_SUFFIXES, ".txt"}:
        return _read_labeled_segments(root, columns)
    if not root.is_dir():
        raise UserError(f"{root} is a file; to label it, {LABELING_HINT}")
    if columns:
        raise UserError(f"--columns would have no effect: {root} is a directory, not a label table")
    # The aluminum dataset contains a copy of itself one level down, so only the first matching level is read.
    for pattern in (f"{root.name}.json", "*/*.json", "*/*/*.json"):
        index_paths = sorted(
            path for path in root.glob(pattern) if path.stem == path.parent.name in SPLIT_DIRECTORY_NAMES
        )
        if index_paths:
            return _read_tig_dataset(root, index_paths)
    return _read_class_directories(root)


def parse_frame_numbers(paths: Sequence[Path]) -> dict[Path, tuple[Path, int | None]]:
    """Map each path to its pattern, with `#` in place of the frame number, and to that number.

    Among the files of a directory whose names differ only in digits, the frame number is the number with the
    most distinct values.
    """
    tokens_by_template: dict[Path, dict[Path, list[str]]] = defaultdict(dict)
    for path in paths:
        tokens = re.split(r"(\d+)", path.stem)
        tokens_by_template[path.with_name("#".join(tokens[::2]))][path] = tokens
    frame_keys: dict[Path, tuple[Path, int | None]] = {}
    for tokens_by_path in tokens_by_template.values():
        # The numbers are at the odd indices. On a tie, the last number is the frame number.
        number_indices = range(len(next(iter(tokens_by_path.values()))) - 2, 0, -2)
        frame_number_index = max(
            number_indices,
            key=lambda index: len({tokens[index] for tokens in tokens_by_path.values()}),
            default=None,
        )
        for path, tokens in tokens_by_path.items():
            if frame_number_index is None:
                frame_keys[path] = path, None
            else:
                pattern = "".join([*tokens[:frame_number_index], "#", *tokens[frame_number_index + 1 :]])
                frame_keys[path] = path.with_name(pattern), int(tokens[frame_number_index])
    return frame_keys


def find_predecessors(raw_frames: Sequence[RawFrame]) -> dict[int, int]:
    """Map each frame's index to that of the frame numbered just before it. Arrays count as ordered."""
    keys_by_path = parse_frame_numbers([raw for raw in raw_frames if isinstance(raw, Path)])

    def get_key(index: int, raw: RawFrame) -> tuple[object, int | None]:
        if isinstance(raw, Path):
            return keys_by_path[raw]
        return (raw.video, raw.number) if isinstance(raw, VideoFrame) else (None, index)

    keys = [get_key(index, raw) for index, raw in enumerate(raw_frames)]
    indices_by_key = {key: index for index, key in enumerate(keys)}
    return {
        index: indices_by_key[name, number - 1]
        for index, (name, number) in enumerate(keys)
        if number is not None and (name, number - 1) in indices_by_key
    }


def _infer_run_names(paths: list[Path]) -> dict[Path, str]:
    """Return each path's run from its name. If the names are ambiguous, like timestamps, all are one run."""
    runs = {path: pattern.name for path, (pattern, _) in parse_frame_numbers(paths).items()}
    run_sizes = sorted(Counter(runs.values()).values())
    is_unambiguous = (
        run_sizes
        and run_sizes[len(run_sizes) // 2] >= MIN_FRAMES_PER_RUN
        and not any(map(CLOCK_TIME_PATTERN.search, runs.values()))
    )
    return runs if is_unambiguous else dict.fromkeys(paths, "unknown")


def _read_class_directories(root: Path) -> Samples:
    """Read `<class>/<run>/<frames>`, `<class>/<frames>` or `<class>/<video>`, also below splits."""
    paths = _find_media_files(root)
    parents_by_path = {
        path: parent_names for path in paths if (parent_names := list_parent_names(root, path))
    }
    if not parents_by_path:
        raise UserError(f"{root}: its frames have no class; {LABELING_HINT}")
    runs_by_path = _infer_run_names(
        [
            path
            for path, parent_names in parents_by_path.items()
            if len(parent_names) == 1 and not is_video(path)
        ]
    )
    parts = []
    idle_count = 0
    for path, (label, *subdirectory_names) in parents_by_path.items():
        name = path.relative_to(root).as_posix()
        # One run can pass through several states, so equal directory names under two classes are one run.
        run = _get_run_name(subdirectory_names[0]) if subdirectory_names else runs_by_path.get(path, name)
        samples, idle_times = _read_file(path, name, for_training=True)
        parts.append(replace(samples, targets=[label] * len(samples), groups=[run] * len(samples)))
        idle_count += len(idle_times)
    omissions = [
        ("file", "outside the class directories", len(paths) - len(parents_by_path)),
        ("frame", "without a pool", idle_count),
    ]
    return _concatenate_samples(root, parts, omissions)


def _read_labeled_segments(table_path: Path, columns: str) -> Samples:
    """Read the frames that the rows of a label table cover. Each video is one run."""
    parts = []
    idle_count = 0
    unlabeled_count = 0
    directory = table_path.parent.resolve()
    segments_by_video, report = read_label_table(table_path, columns)
    for path in sorted(segments_by_video, key=get_natural_sort_key):
        segments = segments_by_video[path]
        name = (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()
        samples, idle_times = _read_file(path, name, for_training=True)
        if samples.raw == [path]:  # The video is unreadable, which preprocessing reports.
            labels: list[str | None] = [segments[0].label]
        else:
            times = [frame.time for frame in samples.raw]
            _check_segment_bounds(segments, np.array([*times, *idle_times]), is_damaged=bool(samples.notes))
            labels = [_get_label(time, segments) for time in times]
        labeled_indices = [index for index, label in enumerate(labels) if label]
        parts.append(
            replace(samples, targets=labels, groups=[name] * len(samples)).select_samples(labeled_indices)
        )
        idle_count = idle_count + len(idle_times)
        unlabeled_count = unlabeled_count + len(labels) - len(labeled_indices)
    omissions = ("frame", "that no row labels", unlabeled_count), ("frame", "without a pool", idle_count)
    return replace(_concatenate_samples(table_path, parts, omissions), read_report=report)


def _get_label(time: float, segments: list[Segment]) -> str | None:
    return next((segment.label for segment in segments if segment.contains(time)), None)


def _check_segment_bounds(segments: list[Segment], times: np.ndarray, is_damaged: bool) -> None:
    """Raise if a segment is beyond `times` or has no frame, which indicates a wrong unit or a time of day.

    A damaged video is not checked, because it lacks frames.
    """
    if is_damaged:
        return
    for segment in segments:
        last_time = times.max()
        if segment.start > last_time or last_time + MAX_OVERRUN_SECONDS < segment.end < math.inf:
            raise UserError(
                f"{segment.location}: the segment extends beyond the video, whose last frame is at "
                f"{last_time:g} s. Leave `end` empty to label the rest. In a workbook, type 1:30 as 0:01:30. "
                "Times of day need a column `recorded` with the video's start time"
            )
        if not segment.contains(times).any():
            raise UserError(
                f"{segment.location}: the segment contains no frame; check that its times are in seconds"
            )


def _concatenate_samples(
    root: Path, parts: list[Samples], omissions: Sequence[tuple[str, str, int]]
) -> Samples:
    """Concatenate `parts`, with a note for each (noun, reason, count) in `omissions`."""
    notes = tuple(
        f"Left out {format_count(count, noun)} {reason}." for noun, reason, count in omissions if count
    )
    samples = Samples.concatenate([*parts, Samples([], [], notes=notes)])
    if not samples:
        raise UserError(f"{root}: no frame of its videos shows a pool")
    return samples


def _read_tig_dataset(root: Path, index_paths: list[Path]) -> Samples:
    """Read and pool the official splits of a TIG dataset. They share runs, so they are split again later."""
    class_numbers = {
        index_path.parent / name: number
        for index_path in index_paths
        for name, number in _read_tig_index(index_path).items()
    }
    paths = sorted(class_numbers, key=get_natural_sort_key)
    if not paths:
        raise UserError(f"{index_paths[0]} lists no frames")
    is_aluminum = any(
        re.search(r"-Al\b", path.parent.name) or path.name.startswith("frame_") for path in paths
    )
    classes = ALUMINUM_CLASSES if is_aluminum else STAINLESS_CLASSES
    return Samples(
        [path.relative_to(root).as_posix() for path in paths],
        paths,
        [classes[class_numbers[path]] for path in paths],
        [_get_run_name(path.parent.name) for path in paths],
    )


def _read_tig_index(index_path: Path) -> dict[str, int]:
    """Return the class number of each relative frame path in the JSON file `index_path`."""
    try:
        entries = json.loads(index_path.read_bytes())
    except ValueError as error:
        raise UserError(f"{index_path} is not valid JSON: {error}") from None
    if not isinstance(entries, dict):
        raise UserError(f'{index_path} must be one object of "<run>/<frame>": <class number>')
    class_numbers = {}
    for key, number in entries.items():
        name = PurePosixPath(key.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:
            raise UserError(f"{index_path}: the path {key} is outside its directory")
        if not re.fullmatch(r"[0-5](\.0)?", str(number)):
            raise UserError(f"{index_path}: {key} has class {number!r}; the TIG datasets have classes 0 to 5")
        class_numbers[str(name)] = int(float(number))
    return class_numbers


def _get_run_name(directory_name: str) -> str:
    """Return a directory's run. In the TIG datasets, a run's directories begin with its start time."""
    match = START_TIME_PATTERN.match(directory_name)
    return match[0] if match else directory_name
