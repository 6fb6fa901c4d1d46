"""A video of a drive, with the recorded and the predicted commands as an overlay."""

import math
from pathlib import Path

import cv2
import numpy as np

from common.data.video import draw_text, open_video_writer
from common.errors import UnreadableError
from common.inference.model import OK, Predictions
from common.utils.progress import track_progress
from papers.hazmat.data.preprocess import read_frame

VIDEO_SIZE = (480, 360)
VIDEO_FPS = 20
OVERLAY_COLORS_BGR = {"driver": (60, 220, 60), "pilot": (255, 150, 30)}


def write_drive_video(predictions: Predictions, path: Path) -> None:
    with (
        open_video_writer(path, VIDEO_FPS, VIDEO_SIZE) as write_frame,
        track_progress("Writing video", len(predictions.samples)) as advance,
    ):
        for index in range(len(predictions.samples)):
            write_frame(_render_overlay_frame(predictions, index))
            advance(1)


def _render_overlay_frame(predictions: Predictions, index: int) -> np.ndarray:
    """Render a BGR frame with a line for each source of commands.

    A line tilts by 45 degrees at an angle of 1, and its length grows with the throttle.
    """
    width, height = VIDEO_SIZE
    try:
        frame = cv2.resize(
            cv2.cvtColor(read_frame(predictions.samples.raw[index]), cv2.COLOR_RGB2BGR), VIDEO_SIZE
        )
    except UnreadableError:
        frame = np.zeros((height, width, 3), np.uint8)
    frame[:26] = frame[:26] // 3
    commands = {"driver": predictions.samples.targets[index], "pilot": predictions.outputs[index].tolist()}
    for legend_index, (name, (angle, throttle)) in enumerate(commands.items()):
        if math.isfinite(angle + throttle):
            tilt_radians = np.pi / 4 * np.clip(angle, -2, 2)
            length = height * (0.15 + min(abs(throttle), 1))
            end_point = (
                round(width / 2 + length * math.sin(tilt_radians)),
                round(height - length * math.cos(tilt_radians)),
            )
            cv2.line(frame, (width // 2, height), end_point, OVERLAY_COLORS_BGR[name], 3, cv2.LINE_AA)
            draw_text(frame, name, 8 + 65 * legend_index, OVERLAY_COLORS_BGR[name])
    status = predictions.statuses[index]
    status_text = "" if status == OK else status
    short_id = predictions.samples.ids[index].rpartition(" ")[2][-20:]
    draw_text(frame, f"{short_id} {status_text}", 170, (255, 255, 255))
    return frame
