"""The weld-pool tab of the web app."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from common.app.hooks import EXAMPLE_SEED, AppHooks, Recording, copy_to_class_directory, get_relative_path
from common.data.samples import Samples
from common.data.tables.sources import TABLE_SUFFIXES
from common.data.video import open_video_writer
from common.inference.writers import write_csv
from common.utils.io import sanitize_file_name
from papers.weldpool.data.frames import VideoFrame
from papers.weldpool.data.label_table import read_label_table
from papers.weldpool.data.simulate import BURN_THROUGH, HEIGHT, NORMAL, WIDTH, WeldSimulator
from papers.weldpool.monitoring.live_status import WeldLiveMonitor

EXAMPLE_FPS = 25
# The state of each short circuit.
EXAMPLE_STATES = [NORMAL] * 25 + [BURN_THROUGH] * 25


class WeldPoolHooks(AppHooks):
    tab_title = "Welds"
    upload_hint = "Drop videos of the weld pool, or frames."
    supports_corrections = True
    time_unit = "seconds"
    monitor = WeldLiveMonitor()

    def write_example(self, directory: Path) -> None:
        """Write an 8-second video of a weld that burns through after 4 seconds."""
        weld = WeldSimulator(np.random.default_rng(EXAMPLE_SEED))
        with open_video_writer(
            directory / "burns-through-at-4s.mp4", EXAMPLE_FPS, (WIDTH, HEIGHT)
        ) as write_frame:
            for state in EXAMPLE_STATES:
                for frame in weld.simulate_short_circuit(state, 0):
                    write_frame(cv2.cvtColor(frame.image, cv2.COLOR_GRAY2BGR))

    def is_sidecar_file(self, path: Path) -> bool:
        return path.suffix.lower() in TABLE_SUFFIXES

    def read_with_labels(self, path: Path) -> Samples:
        """Read `path`, with labels from the label table beside or in it if there is exactly one."""
        directory = path if path.is_dir() else path.parent
        table_paths = list(filter(self.is_sidecar_file, directory.glob("[!.~]*")))
        if len(table_paths) != 1:
            return super().read_with_labels(path)
        samples = self.paper.read_unlabelled(path)
        segments_by_video = read_label_table(table_paths[0]).segments

        def get_label(raw: object) -> str | None:
            if not isinstance(raw, VideoFrame):
                return None
            video_segments = segments_by_video.get(Path(raw.video), ())
            return next((segment.label for segment in video_segments if segment.contains(raw.time)), None)

        return replace(samples, targets=list(map(get_label, samples.raw)), groups=[""] * len(samples))

    def list_recordings(self, samples: Samples) -> list[Recording]:
        video_indices = (index for index, raw in enumerate(samples.raw) if isinstance(raw, VideoFrame))
        videos = [
            (name, list(indices))
            for name, indices in groupby(video_indices, lambda index: samples.raw[index].video)
        ]
        return [
            Recording(name, indices, [samples.raw[index].time for index in indices])
            for name, indices in videos
        ]

    def write_labeled(self, samples: Samples, directory: Path) -> list[str]:
        """Write a label table for the videos, and copy single frames to `frames/<class>/<run>`."""
        rows = []
        for video in self.list_recordings(samples):
            labels = [samples.targets[index] for index in video.indices]
            change_offsets = [
                offset for offset, label in enumerate(labels) if not offset or label != labels[offset - 1]
            ]
            starts = [video.timestamps[offset] for offset in change_offsets]
            for offset, start, end in zip(change_offsets, starts, [*starts[1:], None], strict=True):
                if labels[offset]:
                    rows.append((get_relative_path(directory, Path(video.name)), start, end, labels[offset]))
        if rows:
            columns = map(list, zip(*rows, strict=True))
            write_csv(
                directory / "labels.csv", dict(zip(("video", "start", "end", "label"), columns, strict=True))
            )
        for raw, label, run in zip(samples.raw, samples.targets, samples.groups, strict=True):
            if label and isinstance(raw, Path):
                copy_to_class_directory(
                    raw, directory / "frames", label, sanitize_file_name(run or raw.parent.name)
                )
        return [name for name in ("labels.csv", "frames") if (directory / name).exists()]
