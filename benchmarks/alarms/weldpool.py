"""`python -m papers.weldpool.drill`: the monitor's accuracy on new simulated welds."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from common.cli.parser import CommandParser, entry_point
from common.errors import UserError
from common.inference.model import Model
from common.utils.progress import track_progress
from papers.weldpool.data.simulate import (
    FRAMES_PER_SHORT_CIRCUIT,
    NORMAL,
    STATES,
    SimulatedFrame,
    WeldSimulator,
)
from papers.weldpool.monitoring.alarms import ALARM, AlarmDetector
from papers.weldpool.monitoring.criteria import Criteria
from papers.weldpool.monitoring.frame_analyzer import FLASH, FrameAnalyzer, FrameResult
from papers.weldpool.monitoring.sources import Frame
from papers.weldpool.paper import PAPER
from papers.weldpool.prediction.anomaly import ANOMALY

# A weld is described by the state of each of its short-circuit cycles.
NORMAL_WELD_STATES = [NORMAL] * 25
CYCLES_BEFORE_FAULT = 3
FAULTY_CYCLE_COUNT = 10
# The output counts the alarms that are raised within this many frames of a fault's onset.
SHORT_DELAY_FRAMES = 10
# This is part of every seed, so that the welds differ from those of the dataset `simulated`.
SEED_SALT = 7


@dataclass
class MonitoredWeld:
    """A simulated weld, with the ground truth and the monitor's result for each frame."""

    weld: WeldSimulator
    true_frames: list[SimulatedFrame]
    frame_results: list[FrameResult]

    @classmethod
    def from_states(cls, model: Model, states: list[str], seed: list[int]) -> Self:
        weld = WeldSimulator(np.random.default_rng(seed))
        true_frames = [frame for state in states for frame in weld.simulate_short_circuit(state, 0)]
        frames = [
            Frame(index, None, frame.image, is_consecutive=frame.number > 0)
            for index, frame in enumerate(true_frames)
        ]
        return cls(weld, true_frames, FrameAnalyzer(model)(frames))

    @property
    def alarm_frames(self) -> list[int]:
        detector = AlarmDetector(Criteria({NORMAL}))
        return [
            event.frame for result in self.frame_results for event in detector(result) if event.event == ALARM
        ]

    def iterate_width_errors(self) -> Iterator[float]:
        """Yield each relative error against the true pool's extent across the direction of travel."""
        for true_frame, result in zip(self.true_frames, self.frame_results, strict=True):
            if result.pool:
                true_width = float(np.ptp(self.weld.across[true_frame.pool_mask])) * self.weld.half_width + 1
                yield abs(result.pool.width / true_width - 1)


def run_alarm_benchmark(model: Model, weld_count: int, seed: int) -> dict[str, Any]:
    """Monitor `weld_count` normal welds, and a fifth as many that develop each fault."""
    faults = [state for state in STATES if state != NORMAL for _ in range(math.ceil(weld_count / 5))]
    weld_states = [NORMAL_WELD_STATES] * weld_count + [
        [NORMAL] * CYCLES_BEFORE_FAULT + [fault] * FAULTY_CYCLE_COUNT for fault in faults
    ]
    onset_frame = CYCLES_BEFORE_FAULT * FRAMES_PER_SHORT_CIRCUIT
    false_alarm_count = 0
    delays: dict[str, list[float]] = {fault: [] for fault in faults}
    width_errors: list[float] = []
    flash_counts = np.zeros((2, 2), int)  # Indexed by (is a flash, is detected as one).
    with track_progress("Welding", len(weld_states)) as advance:
        for weld_index, states in enumerate(weld_states):
            weld = MonitoredWeld.from_states(model, states, [seed, SEED_SALT, weld_index])
            if states[-1] == NORMAL:
                false_alarm_count += len(weld.alarm_frames)
            else:
                alarm_delays = (
                    frame - onset_frame + 1 for frame in weld.alarm_frames if frame >= onset_frame
                )
                delays[states[-1]].append(next(alarm_delays, np.inf))
            width_errors += weld.iterate_width_errors()
            for true_frame, result in zip(weld.true_frames, weld.frame_results, strict=True):
                flash_counts[int(true_frame.is_flash), int(result.state == FLASH)] += 1
            advance(1)
    return {
        "normal_frames": weld_count * len(NORMAL_WELD_STATES) * FRAMES_PER_SHORT_CIRCUIT,
        "false_alarms": false_alarm_count,
        **{fault: _summarize_delays(np.array(fault_delays)) for fault, fault_delays in delays.items()},
        "mean_width_error": round(float(np.mean(width_errors)), 4) if width_errors else None,
        "flashes": int(flash_counts[1].sum()),
        "flashes_found": int(flash_counts[1, 1]),
        "false_flashes": int(flash_counts[0, 1]),
    }


def _summarize_delays(delays: np.ndarray) -> dict[str, Any]:
    """Summarize `delays`, which count the faulty frames up to and including that of the alarm."""
    finite_delays = delays[np.isfinite(delays)]
    return {
        "welds": len(delays),
        "alarms": len(finite_delays),
        f"alarms_within_{SHORT_DELAY_FRAMES}_frames": int((finite_delays <= SHORT_DELAY_FRAMES).sum()),
        "median_delay": float(np.median(finite_delays)) if len(finite_delays) else None,
    }


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    description = "Measure the monitor's alarms and widths on simulated welds."
    parser = CommandParser(
        PAPER, "drill", description, "RUN [--welds N] [--seed N]", include_paper_options=False
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a model trained on `simulated`")
    parser.add_argument(
        "--welds",
        type=int,
        default=100,
        metavar="N",
        help="the number of normal welds, of 100 frames each [100]",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    options = parser.parse_options(arguments)
    if options.welds < 1 or options.seed < 0:
        parser.error("--welds must be at least 1, and --seed at least 0")
    model = Model(PAPER, options.run)
    if set(model.card.outputs) != ({NORMAL, ANOMALY} if model.is_one_class else set(STATES)):
        raise UserError(f"the model's classes must be the simulated states: {', '.join(STATES)}")
    print(json.dumps(run_alarm_benchmark(model, options.welds, options.seed), indent=1))
    return 0
