"""The accumulated statistics of a weld, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from common.data.images import normalize_brightness
from common.inference.model import UNCERTAIN, UNFAMILIAR
from common.utils.text import format_count
from papers.weldpool.monitoring.alarms import ALARM, UNJUDGED_AFTER_FRAMES, Event
from papers.weldpool.monitoring.criteria import BurstCounter, Criteria
from papers.weldpool.monitoring.frame_analyzer import ARC, DROPPED, NO_POOL, NO_TRIGGER, FrameResult
from papers.weldpool.monitoring.sizes import SizeHistogram
from papers.weldpool.prediction.anomaly import overlay_anomaly_map

MAX_SEGMENT_COUNT = 400
MAX_EVENT_EXAMPLE_COUNT = 100
MAX_OUTLINE_EXAMPLE_COUNT = 10
OUTLINE_COLOR = (60, 220, 60)
WIDTH_ONLY_COLOR = (255, 180, 40)
REGION_COLOR = (90, 160, 255)


@dataclass
class TimelineSegment:
    """The totals of consecutive frames, for the report's timeline."""

    start: float
    end: float
    states: Counter[str] = field(default_factory=Counter)
    # The rows are the sum and the count. The columns are width and length.
    sizes: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    # The sum and the count of the anomaly scores.
    scores: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def __add__(self, other: "TimelineSegment") -> "TimelineSegment":
        sums = self.states + other.states, self.sizes + other.sizes, self.scores + other.scores
        return TimelineSegment(self.start, other.end, *sums)


class WeldLog:
    """The counts, timeline and examples from which the verdict and the report are built."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self.segments: list[TimelineSegment] = []
        self.segment_length = 1
        self.normal_count = 0
        self.faulty_count = 0
        self.familiar_count = 0
        self.unfamiliar_count = 0
        self.bursts = BurstCounter()
        # The frames since the last one that was classified and not suspect, without and with a pool.
        self.idle_run_length = 0
        self.unjudged_run_length = 0
        self.has_unjudged_segment = False
        self.sizes = SizeHistogram()
        # Examples for the report, evenly spaced over the measured frames.
        self.outline_examples: list[FrameResult] = []
        self.outline_stride = 1
        self.last_result: FrameResult | None = None
        self.event_counts: Counter[str] = Counter()
        self.alarm_counts: Counter[str] = Counter()
        self.event_examples: list[tuple[Event, FrameResult | None]] = []
        # Whether a recording was stopped before its end.
        self.is_interrupted = False

    def add_result(self, result: FrameResult) -> None:
        """Add one frame. At `MAX_SEGMENT_COUNT`, adjacent timeline segments are merged in pairs."""
        frame = result.frame
        timestamp = frame.number if frame.time is None else frame.time
        if not self.segments or self.segments[-1].states.total() >= self.segment_length:
            if len(self.segments) == MAX_SEGMENT_COUNT:
                self.segments = [
                    first + second
                    for first, second in zip(self.segments[::2], self.segments[1::2], strict=True)
                ]
                self.segment_length *= 2
            self.segments.append(TimelineSegment(timestamp, timestamp))
        segment = self.segments[-1]
        segment.end = timestamp
        segment.states[UNCERTAIN if result.status == UNCERTAIN else result.state] += 1
        last_number = self.last_result.frame.number if self.last_result else -1
        if dropped_count := frame.number - last_number - 1:
            segment.states[DROPPED] += dropped_count
        if size := self.criteria.get_size(result):
            segment.sizes += (size.width, size.length or 0), (1, bool(size.length))
            self._sample_outline(result)
            self.sizes.add_size(size)
        if result.anomaly_score is not None:
            segment.scores += result.anomaly_score, 1
        if result.state != ARC or result.is_classified:
            self._count_evidence(result)
        self.last_result = result

    def _count_evidence(self, result: FrameResult) -> None:
        """Update the counts that the verdict reads."""
        is_faulty = self.criteria.is_faulty(result)
        is_accepted = result.is_classified and not self.criteria.is_suspect(result)
        self.normal_count += self.criteria.is_normal(result)
        self.faulty_count += is_faulty
        self.familiar_count += result.is_classified
        self.unfamiliar_count += result.status == UNFAMILIAR
        if not result.is_duplicate:
            self.bursts.add_frame(is_faulty, is_accepted)
        # Frames without a pool are expected before the first classified frame and after the last.
        if result.state in (NO_POOL, NO_TRIGGER) and not result.is_classified:
            self.idle_run_length += self.familiar_count > 0
        elif not is_accepted:
            self.unjudged_run_length += 1
        run_length = self.unjudged_run_length + (self.idle_run_length if result.is_classified else 0)
        self.has_unjudged_segment |= run_length >= UNJUDGED_AFTER_FRAMES
        if is_accepted:
            self.idle_run_length = self.unjudged_run_length = 0

    def _sample_outline(self, result: FrameResult) -> None:
        """Keep every `outline_stride`-th result, and double the stride when the list is full."""
        if self.sizes.frame_count == len(self.outline_examples) * self.outline_stride:
            if len(self.outline_examples) == MAX_OUTLINE_EXAMPLE_COUNT:
                self.outline_examples = self.outline_examples[::2]
                self.outline_stride = 2 * self.outline_stride
            self.outline_examples.append(result)

    def add_event(self, event: Event) -> None:
        self.event_counts[event.event] += 1
        if event.event == ALARM:
            self.alarm_counts[event.state] += 1
        if len(self.event_examples) < MAX_EVENT_EXAMPLE_COUNT:
            self.event_examples.append((event, self.last_result))

    @property
    def state_counts(self) -> Counter[str]:
        return sum((segment.states for segment in self.segments), Counter())

    def summarize_pool(self) -> dict[str, Any]:
        """Return the value of `pool` in `summary.json`."""
        statistics_by_name = {
            name: statistics._asdict() for name, statistics in self.sizes.compute_statistics().items()
        }
        return {"measured_frames": self.sizes.frame_count, "unit": self.criteria.unit, **statistics_by_name}

    def describe_pool(self) -> str:
        """Return the pool's width and length as text for the terminal."""
        statistics_by_name = self.sizes.compute_statistics()
        if not statistics_by_name:
            return "no pool's outline was found"
        return "the pool's " + "; ".join(
            f"{name} is {statistics.median:g} {self.criteria.unit}, varying by {statistics.variation:.1%} "
            f"over {format_count(statistics.frames, 'frame')}"
            for name, statistics in statistics_by_name.items()
            if name != "area"
        )

    @property
    def is_model_mismatch(self) -> bool:
        """Whether no frame is familiar. With a fraction, more gross faults could excuse a failed weld."""
        return self.unfamiliar_count > 0 and not self.familiar_count


def render_annotated_frame(result: FrameResult) -> np.ndarray | None:
    """Return the frame in RGB with its anomaly map, region of interest and measured outline."""
    frame = result.frame
    pixels = frame.pixels
    if pixels is None:
        return None
    gray = pixels if pixels.dtype == np.uint8 else normalize_brightness(pixels)
    image = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    if result.anomaly_map is not None:
        image = overlay_anomaly_map(image, result.anomaly_map)
    origin = np.zeros(2)
    if frame.region:
        origin = np.array((frame.region.left, frame.region.top))
        cv2.rectangle(image, [value // frame.downscale_factor for value in frame.region], REGION_COLOR)
    if result.pool:
        source_points = origin + (result.pool.outline + 0.5) * frame.search_area.downscale_factor
        points = source_points / frame.downscale_factor
        cv2.polylines(
            image,
            [points.astype(np.int32)],
            True,
            OUTLINE_COLOR if result.pool.length else WIDTH_ONLY_COLOR,
        )
    return image
