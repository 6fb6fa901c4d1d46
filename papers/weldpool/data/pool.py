"""Frame analysis without a network: pool contrast, arc flashes, repeated frames and the size of a bright
pool.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from common.data.images import normalize_brightness

# An opening with this kernel removes bright regions that are too small to be a pool.
SPATTER_KERNEL = np.ones((5, 5), np.uint8)
# A closing with this kernel joins the parts of a pool that the wire separates.
WIRE_KERNEL = np.ones((9, 9), np.uint8)
# The brightest region must exceed the background by both of these margins.
MIN_PEAK_GRAY_LEVELS = 12
MIN_PEAK_TO_NOISE_RATIO = 4
# The contrast of a pool that is seen by its own light. Under a lamp or a laser it can be lower.
MIN_EMISSIVE_CONTRAST = 2.3
# A pixel is saturated from this fraction of the full scale.
SATURATION_LEVEL = 0.96
MAX_SATURATED_FRACTION = 0.35
FLASH_HISTORY_LENGTH = 45
FLASH_BRIGHTNESS_RATIO = 1.3
MIN_FLASH_SATURATION_INCREASE = 0.01
CODEC_NOISE_GRAY_LEVELS = 4
# The gradient per pixel at the pool's edge, as a fraction of the pool's brightness above the background.
MIN_EDGE_GRADIENT_FRACTION = 0.07


class BitDepthConverter:
    """A converter of one source's frames to 8 bits, the scale of this module's thresholds.

    A 16-bit file may contain 10, 12 or 14 bits, so the depth is inferred from the maximum value so far.
    """

    def __init__(self) -> None:
        self.bit_depth = 10

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        if frame.dtype == np.uint8:
            return frame
        self.bit_depth = max(self.bit_depth, int(frame.max()).bit_length())
        return cv2.convertScaleAbs(frame, alpha=255 / (2**self.bit_depth - 1))


def compute_contrast(frame: np.ndarray) -> float:
    """Return the brightness ratio of the brightest region to the background, or 0 for pure noise."""
    subsampled = frame[::2, ::2].copy()
    blurred = cv2.blur(subsampled, (3, 3))
    peak = float(cv2.erode(blurred, SPATTER_KERNEL[:3, :3]).max())
    background = _compute_quantile(blurred[::3, ::3], 0.3)
    noise = cv2.mean(cv2.absdiff(subsampled, blurred))[0]
    min_difference = max(MIN_PEAK_GRAY_LEVELS, MIN_PEAK_TO_NOISE_RATIO * noise)
    return peak / max(background, 1) if peak - background > min_difference else 0


def _compute_quantile(values: np.ndarray, quantile: float) -> float:
    index = int(quantile * values.size)
    return float(np.partition(values.ravel(), index)[index])


class FlashDetector:
    """A detector of arc flashes, which saturate much of a frame, or brighten it suddenly and saturate some.

    The baseline is the 20th percentile of the recent frames by brightness, so a steady arc is not a flash.
    """

    def __init__(self) -> None:
        self.history: deque[tuple[float, float]] = deque(maxlen=FLASH_HISTORY_LENGTH)

    def is_flash(self, frame: np.ndarray, has_pool: bool) -> bool:
        """Return whether the 8-bit `frame` is a flash. Only frames with a pool enter the history."""
        brightness = cv2.mean(frame)[0]
        saturated_fraction = int(np.count_nonzero(frame >= SATURATION_LEVEL * 255)) / frame.size
        if saturated_fraction > MAX_SATURATED_FRACTION or not has_pool:
            return saturated_fraction > MAX_SATURATED_FRACTION
        self.history.append((brightness, saturated_fraction))
        baseline_brightness, baseline_saturation = sorted(self.history)[len(self.history) // 5]
        return (
            brightness > FLASH_BRIGHTNESS_RATIO * baseline_brightness
            and saturated_fraction > baseline_saturation + MIN_FLASH_SATURATION_INCREASE
        )


class RepeatCounter:
    """A counter of consecutive frames that equal an earlier frame, up to codec noise."""

    def __init__(self) -> None:
        self.reference: np.ndarray = np.zeros(0)
        self.repeat_count = 0

    def __call__(self, frame: np.ndarray) -> int:
        blurred = cv2.blur(frame, (3, 3))
        if (
            blurred.shape == self.reference.shape
            and cv2.norm(blurred, self.reference, cv2.NORM_INF) <= CODEC_NOISE_GRAY_LEVELS
        ):
            self.repeat_count += 1
        else:
            self.reference = blurred
            self.repeat_count = 0
        return self.repeat_count


class Pool(NamedTuple):
    """A measured pool, in pixels. `length` is along its major axis, and None if an end is occluded."""

    width: float
    length: float | None
    area: float | None
    outline: np.ndarray  # shape (point, xy)


def project_on_principal_axes(outline: np.ndarray) -> np.ndarray:
    """Return the coordinates of `outline` along its minor and major axes, with shape (2, point)."""
    moments = cv2.moments(outline)
    x, y = outline.T
    angle = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    return np.array([y * np.cos(angle) - x * np.sin(angle), x * np.cos(angle) + y * np.sin(angle)])


def measure_bright_pool(frame: np.ndarray) -> Pool | None:
    """Measure the largest bright region of `frame`.

    Return None if it touches the border or lacks a sharp edge, as the glow of an arc does.
    """
    cleaned_frame = normalize_brightness(cv2.morphologyEx(frame, cv2.MORPH_OPEN, SPATTER_KERNEL))
    _, bright_mask = cv2.threshold(cleaned_frame, 0, 255, cv2.THRESH_OTSU)
    bright_mask = cv2.morphologyEx(bright_mask, cv2.MORPH_CLOSE, WIRE_KERNEL)
    outlines, _ = cv2.findContours(bright_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    points = outline[:, 0]
    moments = cv2.moments(outline)
    x, y = points.T
    if not moments["m00"] or points.min() == 0 or x.max() == frame.shape[1] - 1 or y.max() == len(frame) - 1:
        return None
    levels = cleaned_frame.astype(np.int16)
    gradients = np.hypot(levels[y, x + 1] - levels[y, x - 1], levels[y + 1, x] - levels[y - 1, x]) / 2
    brightness_difference = (
        cv2.mean(cleaned_frame, bright_mask)[0] - cv2.mean(cleaned_frame, 255 - bright_mask)[0]
    )
    if _compute_quantile(gradients, 0.2) < MIN_EDGE_GRADIENT_FRACTION * brightness_difference:
        return None
    # The outline passes through the centers of the edge pixels, which extend half a pixel further.
    width, length = (np.ptp(project_on_principal_axes(points), axis=1) + 1).tolist()
    return Pool(width, length, moments["m00"] + len(points) / 2, points)
