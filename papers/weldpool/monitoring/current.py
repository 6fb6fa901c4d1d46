"""Detection of short circuits, during which the arc is out, in a trace of the welding current."""

from pathlib import Path

import numpy as np

from common.data.tables.read_report import ReadReport
from common.errors import MissingColumnsError, UserError
from papers.weldpool.data.schema import CURRENT_SCHEMA

# The minimum current of a short circuit, as a multiple of the arc's current.
MIN_PULSE_RATIO = 1.2
# The longest expected time between short circuits, by `uses_frame_numbers`: in seconds, or in frames.
MAX_ARC_DURATION = {False: 0.5, True: 100}
# A short circuit ends when the current has fallen from its peak by this fraction of the pulse's height.
PEAK_TOLERANCE_FRACTION = 0.2


class CurrentTrace:
    """The short circuits of a trace. Its `timestamps` are seconds since the first frame, or frame numbers."""

    def __init__(
        self,
        timestamps: np.ndarray,
        short_circuit_mask: np.ndarray,
        uses_frame_numbers: bool,
        read_report: ReadReport = (),
    ) -> None:
        self.read_report = read_report
        self.timestamps = timestamps
        self.short_circuit_mask = short_circuit_mask
        self.uses_frame_numbers = uses_frame_numbers
        cycle_durations = np.diff(timestamps[1:][short_circuit_mask[1:] & ~short_circuit_mask[:-1]])
        timeout = max(
            MAX_ARC_DURATION[uses_frame_numbers],
            3 * np.median(cycle_durations) if len(cycle_durations) > 2 else 0,
        )
        last_short_circuit = np.maximum.accumulate(np.where(short_circuit_mask, timestamps, timestamps[0]))
        self.timeout_mask = timestamps - last_short_circuit > timeout

    def is_shorted(self, number: int, time: float | None) -> bool | None:
        """Return whether the wire is shorted in a frame; None outside the trace or after a timeout."""
        # The epsilon compensates for rounded frame times.
        timestamp = (number if self.uses_frame_numbers or time is None else time) + 1e-6
        sample_interval = self.timestamps[-1] - self.timestamps[-2]
        index = self.timestamps.searchsorted(timestamp, "right") - 1
        if index < 0 or timestamp >= self.timestamps[-1] + sample_interval or self.timeout_mask[index]:
            return None
        return bool(self.short_circuit_mask[index])

    def check_alignment(self, frame_count: int, fps: float) -> None:
        """Raise if the trace's time axis cannot match a recording of `frame_count` frames at `fps`."""
        if not (self.uses_frame_numbers or fps):
            raise UserError("the frames have no timestamps to match with --current; pass --fps")
        duration = frame_count / (1 if self.uses_frame_numbers else fps)
        start, end = self.timestamps[[0, -1]]
        if start > duration or end - start > 300 * duration:
            raise UserError(
                f"the trace runs from {start:g} to {end:g}, and the frames from 0 to {duration:g}; count its "
                "time from the first frame, and name its unit in the header, as in `time (ms)`"
            )


def read_trace(path: Path, trigger: float | None) -> CurrentTrace:
    """Read a table of time or frame, and current. `trigger` is the current that marks a short circuit."""
    from common.data.tables.reader import read_tables  # Imported lazily: PyArrow loads slowly.

    try:
        tables, report, _ = read_tables(path, CURRENT_SCHEMA)
    except MissingColumnsError:
        raise UserError(
            f"{path} needs the columns `time` (seconds since the first frame) or `frame`, and `current`"
        ) from None
    axis = "time" if all(table.get_columns("time") for table in tables) else "frame"
    parts = [np.zeros((0, 2))]
    for table in tables:
        columns = [table.read_quantities(role) for role in (axis, "current")]
        for error in (error for column in columns for error in column.errors.values()):
            raise UserError(f"{table.source}: {error}")
        pairs = np.column_stack([column.values for column in columns])
        is_incomplete = np.isnan(pairs).any(axis=1)
        table.report_skipped_rows(is_incomplete, f"it lacks its {axis} or its current")
        parts.append(pairs[~is_incomplete])
    pairs = np.concatenate(parts)
    timestamps, first_rows = np.unique(pairs[:, 0], return_index=True)
    if len(timestamps) < max(2, 0.9 * len(pairs)):
        raise UserError(f"{path} needs a different {axis} in each row, and two rows or more")
    current = np.abs(pairs[first_rows, 1])
    short_circuit_mask = current >= trigger if trigger else detect_short_circuits(current)
    if not short_circuit_mask.any():
        raise UserError(f"{path} shows no short circuit; --trigger sets the current that marks one")
    return CurrentTrace(timestamps, short_circuit_mask, axis == "frame", tuple(report))


def detect_short_circuits(current: np.ndarray) -> np.ndarray:
    """Return a mask of the samples of `current` that are in a short circuit.

    The current rises while the wire is shorted, and falls once the arc reignites. A short circuit therefore
    lasts from where a pulse exceeds half the typical height until it leaves its peak.
    """
    short_circuit_mask = np.zeros(len(current), bool)
    # Exclude the samples before and after the weld.
    welding_current = current[current > 0.1 * np.quantile(current, 0.99)]
    arc_current, peak_current = np.quantile(welding_current, (0.2, 0.99)) if len(welding_current) else (1, 0)
    if peak_current < MIN_PULSE_RATIO * arc_current:
        return short_circuit_mask
    pulse_mask = current > (arc_current + peak_current) / 2
    # Clip single-sample spikes, so that noise does not set a peak, but keep pulses that are one sample long.
    padded = np.pad(current, 1, "edge")
    despiked = np.minimum(
        current, np.maximum(padded[2:], padded[:-2]).clip(min=(arc_current + peak_current) / 2)
    )
    pulse_bounds = np.flatnonzero(np.diff(pulse_mask, prepend=False, append=False)).reshape(-1, 2)
    for start, end in pulse_bounds.tolist():
        pulse = despiked[start:end] - arc_current
        last_peak_index = np.flatnonzero(pulse >= (1 - PEAK_TOLERANCE_FRACTION) * pulse.max())[-1]
        short_circuit_mask[start : start + last_peak_index + 1] = True
    return short_circuit_mask
