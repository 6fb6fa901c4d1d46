"""The per-frame criteria that the alarms and the verdict share."""

from dataclasses import dataclass

from common.inference.model import OK, UNFAMILIAR
from papers.weldpool.monitoring.frame_analyzer import FrameResult
from papers.weldpool.monitoring.sizes import PoolSize
from papers.weldpool.monitoring.width_range import WidthRange

# A new weld of a known class can have an out-of-distribution score slightly over 1 throughout.
MIN_FAULT_OOD_SCORE = 1.15
# A model's errors last for one short circuit, about 4 frames. A burst is longer than that.
MIN_BURST_LENGTH = 5
BURST_FRAMES_TO_ALARM = 2 * MIN_BURST_LENGTH


@dataclass(frozen=True)
class Criteria:
    """The definitions of a normal, a suspect and a faulty frame."""

    normal_states: set[str]  # empty without a model
    width_range: WidthRange | None = None
    scale: float | None = None  # millimeters per pixel

    @property
    def unit(self) -> str:
        return "mm" if self.scale else "px"

    def get_size(self, result: FrameResult) -> PoolSize | None:
        """Return the pool's size in `unit`, or None if it has no outline."""
        pool = result.pool
        if not pool:
            return None
        pixel_size = (self.scale or 1) * result.frame.search_area.downscale_factor
        return PoolSize(
            pool.width * pixel_size,
            pool.length and pool.length * pixel_size,
            pool.area and pool.area * pixel_size**2,
        )

    def get_width_fault(self, result: FrameResult) -> str:
        size = self.get_size(result)
        return self.width_range.get_fault(size.width) if self.width_range and size else ""

    def has_model_fault(self, result: FrameResult) -> bool:
        """Return whether the model finds a fault. Gross faults have the status `unfamiliar`."""
        if result.anomaly_score is not None:
            return result.anomaly_score > 1
        if result.status == UNFAMILIAR:
            return result.ood_score is not None and result.ood_score >= MIN_FAULT_OOD_SCORE
        return bool(self.normal_states) and result.status == OK and result.state not in self.normal_states

    def is_faulty(self, result: FrameResult) -> bool:
        return self.has_model_fault(result) or bool(self.get_width_fault(result))

    def is_suspect(self, result: FrameResult) -> bool:
        """Return whether there is evidence against the frame, at any confidence. Faulty implies suspect."""
        has_prediction = bool(self.normal_states) and (result.is_classified or result.status == UNFAMILIAR)
        is_rejected = has_prediction and result.state not in self.normal_states
        return is_rejected or bool(self.get_width_fault(result))

    def is_normal(self, result: FrameResult) -> bool:
        """Return whether the frame is positive evidence: normal, with status `ok` and an accepted width."""
        if self.width_range and not result.pool:
            return False
        return result.status == OK and result.state in self.normal_states and not self.is_suspect(result)


class BurstCounter:
    """A counter of the faulty frames in bursts. Another faulty or suspect frame never lowers the count."""

    def __init__(self) -> None:
        self.run_length = 0
        self.frame_count = 0

    def add_frame(self, is_faulty: bool, is_accepted: bool) -> bool:
        """Return whether this frame calls for an alarm. Only a frame that `is_accepted` ends a burst."""
        if is_accepted:
            self.run_length = 0
        self.run_length += is_faulty
        if not is_faulty or self.run_length < MIN_BURST_LENGTH:
            return False
        self.frame_count += MIN_BURST_LENGTH if self.run_length == MIN_BURST_LENGTH else 1
        return self.frame_count >= BURST_FRAMES_TO_ALARM
