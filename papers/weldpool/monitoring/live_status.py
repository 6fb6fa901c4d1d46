"""The monitor's live status for the web app, read from the files that the monitor writes."""

import csv
from pathlib import Path
from typing import ClassVar

from common.app.hooks import MonitorHooks, MonitorSnapshot
from common.data import images
from common.data.directories import get_natural_sort_key, walk_directory
from common.inference.model import UNFAMILIAR
from common.paper import Option
from papers.weldpool.data.frames import is_video
from papers.weldpool.monitoring.alarms import ALARM, CLEAR
from papers.weldpool.monitoring.frame_analyzer import FLASH
from papers.weldpool.monitoring.outputs import EVENTS_FILE, FRAMES_FILE
from papers.weldpool.monitoring.snapshot import SNAPSHOT_FILE
from papers.weldpool.monitoring.width_range import WIDTH_FAULTS

# The app reads this much of the end of a table, which is a few thousand frames.
MAX_TAIL_BYTES = 200_000


class WeldLiveMonitor(MonitorHooks):
    tab_title = "Watch a weld"
    command = "papers.weldpool.monitor", "--snapshot"
    options: ClassVar = {
        "scale": Option("MM", "millimeters per pixel"),
        "width": Option("MIN,MAX", "the accepted width of the pool"),
        "roi": Option("LEFT,TOP,WIDTH,HEIGHT", "the region to search for the pool, in pixels"),
        "fps": Option("N", "the frame rate of an image sequence or a slow-motion video"),
        "normal": Option("STATE", "the label of a good weld"),
    }

    def list_sources(self, directory: Path) -> list[Path]:
        """List the videos and the directories of images below `directory`."""
        files = [parent / name for parent, _, names in walk_directory(directory) for name in names]
        image_directories = {file.parent for file in files if file.suffix.lower() in images.IMAGE_SUFFIXES}
        return sorted({*filter(is_video, files), *image_directories}, key=get_natural_sort_key)

    def read_snapshot(self, output_directory: Path) -> MonitorSnapshot:
        """Read the latest image, state, alarms, curves and events from `output_directory`."""
        try:
            image_bytes = (output_directory / SNAPSHOT_FILE).read_bytes()
            frames = _read_last_rows(output_directory / FRAMES_FILE)
            events = _read_last_rows(output_directory / EVENTS_FILE)
        except OSError:  # The monitor has not written a frame yet.
            return MonitorSnapshot()
        if not frames:
            return MonitorSnapshot()
        state = next((row["state"] for row in reversed(frames) if row["state"] != FLASH), FLASH)
        axis = "time" if frames[-1]["time"] else "frame"
        unit = next((row["unit"] for row in frames if row["unit"]), "")
        titles = {
            "anomaly_score": "Anomaly score (1 is the limit)",
            "confidence": "Confidence in each frame's state",
        }
        curves = {
            title: [(float(row[axis]), float(row[column])) for row in frames if row.get(column)]
            for column, title in (titles | {"width": f"Pool width ({unit})"}).items()
        }
        # Fault, `unfamiliar` and width alarms are cleared independently, so keep the last event of each type.
        last_events = {
            (row["state"] == UNFAMILIAR, row["state"] in WIDTH_FAULTS): row
            for row in events
            if row["event"] in (ALARM, CLEAR)
        }
        alarm = ", ".join(row["state"] for row in last_events.values() if row["event"] == ALARM)
        event_entries = [
            (
                float(row[axis]),
                ", ".join(filter(None, map(row.get, ("event", "state", "note")))),
                row["event"] == ALARM,
            )
            for row in events
        ]
        return MonitorSnapshot(
            image_bytes, state, alarm, "seconds" if axis == "time" else "frames", curves, event_entries
        )


def _read_last_rows(path: Path) -> list[dict[str, str]]:
    """Read the last complete rows of a CSV file that is still being written."""
    with path.open("rb") as file:
        header = file.readline()
        offset = path.stat().st_size - MAX_TAIL_BYTES
        if offset > len(header):
            file.seek(offset)
            file.readline()
        lines = [line.decode(errors="replace") for line in (header, *file) if line.endswith(b"\n")]
    return [row for row in csv.DictReader(lines) if None not in row.values()]
