"""Video suffixes and MP4 writing. `video_decoder` reads videos, and is the only module that needs PyAV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from common.errors import UserError
from common.utils.io import atomic_write
from common.utils.signatures import append_video_tag

VIDEO_SUFFIXES = {
    ".avi",
    ".flv",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".m2ts",
    ".mxf",
    ".webm",
    ".wmv",
}


@contextmanager
def open_video_writer(
    path: Path, fps: float, size: tuple[int, int]
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends a BGR frame to the MP4 file `path`. `size` is (width, height)."""
    with atomic_write(path) as temp_path:
        writer = cv2.VideoWriter(str(temp_path), cv2.VideoWriter.fourcc(*"mp4v"), fps, size)
        frame_count = 0

        def write_frame(frame: np.ndarray) -> None:
            nonlocal frame_count
            writer.write(frame)
            frame_count += 1

        try:
            yield write_frame
        finally:
            writer.release()
        if frame_count and cv2.VideoCapture(str(temp_path)).get(cv2.CAP_PROP_FRAME_COUNT) != frame_count:
            raise UserError(f"{path} could not be written; is the disk full, or the directory read-only?")
        if frame_count:
            append_video_tag(temp_path)


def draw_text(frame: np.ndarray, text: str, left: int, color: tuple[int, int, int]) -> None:
    """Draw `text` at the top of `frame`, in place, starting at the pixel column `left`."""
    cv2.putText(frame, text, (left, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, color, 1, cv2.LINE_AA)
