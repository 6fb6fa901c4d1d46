"""A Donkey Car part that drives with a trained model. It does not import torch."""

import time
from collections import deque
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from common.inference.model import Model
from papers.hazmat.data.preprocess import is_blind, preprocess_frame
from papers.hazmat.paper import PAPER

STOP_TIMEOUT_SECONDS = 0.5
TIME_TOLERANCE_SECONDS = 1e-6
# A camera counts as rotated where a frame's novelty is this multiple of its rotated copy's.
MIN_ROTATION_NOVELTY_RATIO = 1.1
QUARTER_TURNS = 2, 1, 3


class Pilot:
    """The autopilot part of a Donkey Car.

    `status` is `ok`, or why the throttle is 0: `missing`, `blind`, `frozen` or `unfamiliar`.
    """

    def __init__(self, model_path: Path | str, rate_hz: float = 20) -> None:
        """Load the model for a drive loop that runs at `rate_hz`.

        A frame's duration is the time since the previous frame, but at least one loop period.
        """
        self.loop_seconds = 1 / rate_hz
        self.status = "missing"
        self.last_frame = np.zeros(0)
        self.last_time = time.monotonic()
        self.stale_seconds = 0.0  # The time since the last new and familiar frame.
        self.unfamiliar_seconds = 0.0  # The time in unfamiliar frames minus that in familiar ones.
        self.is_lost = False
        self.quarter_turns = deque(QUARTER_TURNS)
        self.load(model_path)

    def load(self, model_path: Path | str) -> None:
        self.model = Model(PAPER, Path(model_path).expanduser(), thread_count=1)

    def run(self, frame: Any = None) -> tuple[float, float]:
        """Return the angle and the throttle for an RGB frame, each between 0 and the driver's extremes."""
        now = time.monotonic()
        frame_seconds = max(now - self.last_time, self.loop_seconds)
        self.last_time = now
        frame = _to_rgb(frame)
        is_first = not self.last_frame.size
        if frame is None or is_blind(frame):
            self.status = "missing" if frame is None else "blind"
            self.stale_seconds += 0 if is_first else frame_seconds
            return 0.0, 0.0
        angle, throttle, is_familiar = self._predict_frame(frame, is_first)
        is_frozen = np.array_equal(frame, self.last_frame)
        self.last_frame = frame.copy()  # A camera may reuse the array for the next frame.
        self.stale_seconds = 0 if is_familiar and not is_frozen else self.stale_seconds + frame_seconds
        # A car whose first frame is unfamiliar must not start moving.
        self._update_lost_state(is_familiar, STOP_TIMEOUT_SECONDS if is_first else frame_seconds)
        is_stale = self.stale_seconds > STOP_TIMEOUT_SECONDS - TIME_TOLERANCE_SECONDS
        if self.is_lost or is_stale or not np.isfinite(angle + throttle):
            self.status = "frozen" if is_frozen else "unfamiliar"
            return float(np.nan_to_num(angle)), 0.0
        self.status = "ok"
        return angle, throttle

    def _predict_frame(self, frame: np.ndarray, try_all_rotations: bool) -> tuple[float, float, bool]:
        """Return the angle, the throttle and whether `frame` is familiar.

        The OOD threshold alone is too high to reject a rotated view of a known track. So the frame is also
        compared with a rotated copy. The rotations alternate, and one that is more familiar is tried again.
        """
        quarter_turns = self.quarter_turns if try_all_rotations else [self.quarter_turns[0]]
        views = [frame, *(np.ascontiguousarray(np.rot90(frame, turns)) for turns in quarter_turns)]
        inputs = np.stack([preprocess_frame(view, self.model.preprocess_config) for view in views])
        commands, (novelty, *rotated_novelties) = self.model.run_graph(inputs, "outputs", "novelty")
        is_rotated = novelty > MIN_ROTATION_NOVELTY_RATIO * min(rotated_novelties)
        self.quarter_turns.rotate(-int(np.argmin(rotated_novelties)) if is_rotated else -1)
        angle, throttle = commands[0].tolist()
        return angle, throttle, bool(novelty <= 1 and not is_rotated)

    def _update_lost_state(self, is_familiar: bool, frame_seconds: float) -> None:
        """Set `is_lost` with hysteresis, so that one familiar frame neither prevents a stop nor ends it."""
        # A pause of the loop is no evidence that the scene is familiar.
        step_seconds = -self.loop_seconds if is_familiar else frame_seconds
        self.unfamiliar_seconds = min(max(self.unfamiliar_seconds + step_seconds, 0), STOP_TIMEOUT_SECONDS)
        if self.unfamiliar_seconds > STOP_TIMEOUT_SECONDS - TIME_TOLERANCE_SECONDS:
            self.is_lost = True
        elif self.unfamiliar_seconds < TIME_TOLERANCE_SECONDS:
            self.is_lost = False


def _to_rgb(frame: object) -> np.ndarray | None:
    """Convert an 8-bit image to RGB, or else return None. An exception would end the drive loop."""
    if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or not frame.size:
        return None
    if frame.ndim == 2 or frame.shape[2:] == (1,):
        return cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(frame[..., :3]) if frame.shape[2:] in ((3,), (4,)) else None
