"""The latest annotated frame as an image file, for another program to display."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from common.utils.io import atomic_write
from papers.weldpool.monitoring.frame_analyzer import FLASH, FrameResult
from papers.weldpool.monitoring.weld_log import render_annotated_frame

SNAPSHOT_FILE = "latest.png"


def write_snapshot(directory: Path, results: list[FrameResult]) -> None:
    """Write the last frame of `results` that is not a flash, or the last frame if all are flashes."""
    candidates = [result for result in results if result.state != FLASH] or results
    image = render_annotated_frame(candidates[-1]) if candidates else None
    if image is not None:
        # Windows cannot replace a file that is being read. The next batch then updates it.
        with suppress(PermissionError), atomic_write(directory / SNAPSHOT_FILE) as temp_path:
            Image.fromarray(image).save(temp_path, compress_level=1)
