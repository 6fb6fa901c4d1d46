"""The monitor's incrementally written output files."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np

from common.data.video import draw_text, open_video_writer
from common.inference.writers import format_csv_rows
from common.utils.logging import silence_stdout
from papers.weldpool.monitoring.alarms import Event
from papers.weldpool.monitoring.frame_analyzer import FrameResult
from papers.weldpool.monitoring.weld_log import WeldLog, render_annotated_frame
from papers.weldpool.prediction.anomaly import ANOMALY_SCORE

FRAMES_FILE = "frames.csv"
EVENTS_FILE = "events.csv"
VIDEO_FILE = "annotated.mp4"
REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
FILE_NAMES = FRAMES_FILE, EVENTS_FILE, VIDEO_FILE, REPORT_FILE, SUMMARY_FILE
COLUMNS = "frame", "time", "state", "confidence", "status", "width", "length", "area", "unit", "note", "file"
VIDEO_WIDTH = 640
BANNER_HEIGHT = 26
RED = (40, 40, 200)
WHITE = (255, 255, 255)


class OutputWriter(ExitStack):
    """A context manager that writes `frames.csv`, `events.csv` and, with `video_fps`, the annotated video."""

    def __init__(
        self, directory: Path, weld: WeldLog, video_fps: float | None, has_anomaly_score: bool = False
    ) -> None:
        """Create the tables. `has_anomaly_score` adds the column `anomaly_score`."""
        super().__init__()
        self.directory = directory
        self.weld = weld
        self.video_fps = video_fps
        self.columns = (*COLUMNS, ANOMALY_SCORE) if has_anomaly_score else COLUMNS
        self.frames_file = self._open_table(FRAMES_FILE, self.columns)
        self.events_file = self._open_table(EVENTS_FILE, Event._fields)
        self.video: tuple[Callable[[np.ndarray], None], tuple[int, int]] | None = None

    def discard_files(self) -> None:
        """Delete the tables of a weld without frames, so that a retry can use the directory."""
        self.close()
        for name in FRAMES_FILE, EVENTS_FILE:
            (self.directory / name).unlink()

    def _open_table(self, name: str, header: Sequence[str]) -> TextIO:
        path = self.directory / name
        file = self.enter_context(path.open("x", encoding="utf-8", errors="backslashreplace", newline=""))
        _append_rows(file, [header])
        return file

    def add_frames(self, results: list[FrameResult]) -> None:
        def format_row(result: FrameResult) -> tuple[Any, ...]:
            frame = result.frame
            size = self.weld.criteria.get_size(result)
            unit = self.weld.criteria.unit
            size_cells = (*(value and round(value, 2) for value in size), unit) if size else (None,) * 4
            prediction_cells = result.state, result.confidence, result.status
            cells = (
                frame.number,
                _round_time(frame.time),
                *prediction_cells,
                *size_cells,
                result.note,
                frame.file,
            )
            return (*cells, result.anomaly_score)[: len(self.columns)]

        _append_rows(self.frames_file, map(format_row, results))

    def add_event(self, event: Event) -> None:
        """Append `event` to `events.csv`, and print it as a JSON line."""
        event = event._replace(time=_round_time(event.time))
        _append_rows(self.events_file, [event])
        try:
            print(json.dumps(event._asdict()), flush=True)
        except OSError:  # The reader of stdout has exited. Monitoring continues.
            silence_stdout()

    def add_video_frame(self, result: FrameResult, alarm: str) -> None:
        """Append the annotated frame to the video, under a banner that is red during an `alarm`."""
        if not self.video_fps:
            return
        image = render_annotated_frame(result)
        if image is None:
            return
        if not self.video:
            size = VIDEO_WIDTH, 2 * round(VIDEO_WIDTH * len(image) / image.shape[1] / 2) + BANNER_HEIGHT
            writer = open_video_writer(self.directory / VIDEO_FILE, self.video_fps, size)
            self.video = self.enter_context(writer), size
        write_frame, (width, height) = self.video
        resized = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (width, height - BANNER_HEIGHT))
        frame = cv2.copyMakeBorder(
            resized, BANNER_HEIGHT, 0, 0, 0, cv2.BORDER_CONSTANT, value=RED if alarm else (0, 0, 0)
        )
        confidence = "" if result.confidence is None else f" {result.confidence:.0%}"
        score = "" if result.anomaly_score is None else f" {result.anomaly_score:.2f}"
        draw_text(frame, f"{result.frame.number}  {result.state}{confidence}{score}", 8, WHITE)
        if alarm:
            draw_text(frame, f"ALARM: {alarm}", width // 2 + 40, WHITE)
        write_frame(frame)


def _round_time(time: float | None) -> float | None:
    return None if time is None else round(time, 4)


def _append_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    file.write(format_csv_rows(rows))
    file.flush()
