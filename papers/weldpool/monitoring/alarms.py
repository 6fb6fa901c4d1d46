"""Alarm events from a sequence of frame results. No single frame raises or clears an alarm."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from common.data.samples import normalize_label
from common.errors import UserError
from common.inference.model import UNFAMILIAR
from common.utils.text import format_list
from papers.weldpool.data.labels import NORMAL_CLASS_NAMES
from papers.weldpool.monitoring.criteria import BurstCounter, Criteria
from papers.weldpool.monitoring.cusum import Cusum
from papers.weldpool.monitoring.frame_analyzer import ARC, FrameResult

ALARM = "alarm"
CLEAR = "clear"
UNJUDGED = "unjudged"
JUDGED = "judged"
# A frame's evidence is the log odds of the likeliest fault against a normal weld, minus this offset.
EVIDENCE_OFFSET = 0.5
# A model's errors last for a whole short circuit, so an alarm needs more frames than one short circuit has.
MAX_FRAME_EVIDENCE = 2
ALARM_THRESHOLD = 11
# The out-of-distribution (OOD) test. A new weld of a known class can score slightly over 1 throughout.
OOD_SCORE_OFFSET = 1.1
OOD_SCORE_SCALE = 0.05
OOD_ALARM_THRESHOLD = 15
EPSILON = 1e-9
# The latest faulty frames vote on the fault's name. Renaming a raised alarm needs MIN_VOTES_TO_RENAME votes.
FAULT_VOTE_WINDOW = 8
MIN_VOTES_TO_RENAME = 7
UNJUDGED_AFTER_FRAMES = 30
JUDGED_AFTER_FRAMES = 5


class Event(NamedTuple):
    """A row of `events.csv`. The field names are its columns."""

    event: str
    frame: int
    time: float | None
    state: str = ""
    note: str = ""


def resolve_normal_states(classes: list[str], requested_names: list[str]) -> set[str]:
    """Return the `classes` that raise no alarm: `requested_names`, or else those with a standard name."""
    classes_by_key = {normalize_label(name): name for name in classes}
    unknown_names = [name for name in requested_names if normalize_label(name) not in classes_by_key]
    if unknown_names:
        raise UserError(f"--normal {unknown_names[0]}: the model's states are {format_list(classes)}")
    normal_keys = map(normalize_label, requested_names or NORMAL_CLASS_NAMES)
    normal_states = {classes_by_key[key] for key in normal_keys if key in classes_by_key}
    if not normal_states:
        raise UserError(
            f"cannot identify the model's normal state; pass --normal with one of {format_list(classes)}"
        )
    return normal_states


class AlarmDetector:
    """A detector that raises an alarm when a CUSUM test reaches its threshold, or bursts of faults recur."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self.fault_test = Cusum(ALARM_THRESHOLD, MAX_FRAME_EVIDENCE)
        self.ood_test = Cusum(OOD_ALARM_THRESHOLD, 1)
        self.width_test = Cusum(ALARM_THRESHOLD, MAX_FRAME_EVIDENCE)
        self.model_bursts = BurstCounter()
        self.width_bursts = BurstCounter()
        self.raised_fault = ""
        self.raised_width_fault = ""
        self.recent_faults: deque[str] = deque(maxlen=FAULT_VOTE_WINDOW)
        self.is_unjudged = False
        # The number of consecutive frames that contradict `is_unjudged`.
        self.transition_frame_count = 0

    @property
    def active_alarm(self) -> str:
        """The state of the currently raised alarm, or an empty string."""
        return self.raised_fault or self.raised_width_fault or (UNFAMILIAR if self.ood_test.is_raised else "")

    def __call__(self, result: FrameResult) -> Iterator[Event]:
        """Update the tests with the next frame's `result`, and yield the events that it causes."""
        if result.state == ARC and not result.is_classified:
            return
        transitions = [self._check_coverage(result)]
        if not result.is_duplicate:
            is_suspect = self.criteria.is_suspect(result)
            transitions += [
                *self._check_prediction(result, is_suspect),
                self._check_width(result, is_suspect),
            ]
        for event_name, state in filter(None, transitions):
            yield Event(event_name, result.frame.number, result.frame.time, state)

    def _check_prediction(self, result: FrameResult, is_suspect: bool) -> Iterator[tuple[str, str] | None]:
        # A good weld can stay near the threshold for long, so only frames with maximal evidence form a burst.
        """Update the fault and OOD tests, and yield each (event, state) transition or None."""
        is_clear_fault = self.criteria.has_model_fault(result) and (
            result.status == UNFAMILIAR or self._compute_evidence(result) >= MAX_FRAME_EVIDENCE
        )
        is_recurring = self.model_bursts.add_frame(is_clear_fault, result.is_classified and not is_suspect)
        force_raise = is_recurring and not (self.fault_test.is_raised or self.ood_test.is_raised)
        # An anomaly model treats an unfamiliar frame as an anomaly, so it needs no separate OOD test.
        has_score = result.anomaly_score is not None
        if result.is_classified or has_score:
            yield self._check_fault(result, is_suspect, force_raise)
        if result.ood_score is not None and not has_score:
            evidence = (result.ood_score - OOD_SCORE_OFFSET) / OOD_SCORE_SCALE
            if self.ood_test.add_frame(evidence, is_suspect, force_raise and not result.is_classified):
                yield ALARM if self.ood_test.is_raised else CLEAR, UNFAMILIAR

    def _check_width(self, result: FrameResult, is_suspect: bool) -> tuple[str, str] | None:
        """Update the width test, and return its (event, state) transition or None."""
        if not result.pool:
            return None
        fault = self.criteria.get_width_fault(result)
        is_recurring = self.width_bursts.add_frame(bool(fault), not is_suspect)
        evidence = MAX_FRAME_EVIDENCE if fault else -MAX_FRAME_EVIDENCE
        if not self.width_test.add_frame(evidence, is_suspect, is_recurring):
            return None
        event = (ALARM, fault) if fault else (CLEAR, self.raised_width_fault)
        self.raised_width_fault = fault
        return event

    def _check_coverage(self, result: FrameResult) -> tuple[str, str] | None:
        """Return an `unjudged` or `judged` transition once enough consecutive frames call for it."""
        self.transition_frame_count = (
            self.transition_frame_count + 1 if result.is_classified == self.is_unjudged else 0
        )
        if self.transition_frame_count < (JUDGED_AFTER_FRAMES if self.is_unjudged else UNJUDGED_AFTER_FRAMES):
            return None
        self.is_unjudged = not self.is_unjudged
        self.transition_frame_count = 0
        return UNJUDGED if self.is_unjudged else JUDGED, result.state

    def _get_fault_probabilities(self, result: FrameResult) -> dict[str, float]:
        normal_states = self.criteria.normal_states
        return {
            state: probability
            for state, probability in result.probabilities.items()
            if state not in normal_states
        }

    def _compute_evidence(self, result: FrameResult) -> float:
        """Return the log odds of the likeliest fault against a normal weld, minus `EVIDENCE_OFFSET`."""
        fault_probability = max(self._get_fault_probabilities(result).values(), default=0)
        normal_probability = sum(result.probabilities.get(state, 0) for state in self.criteria.normal_states)
        return math.log((fault_probability + EPSILON) / (normal_probability + EPSILON)) - EVIDENCE_OFFSET

    def _check_fault(
        self, result: FrameResult, is_suspect: bool, force_raise: bool
    ) -> tuple[str, str] | None:
        """Update the fault test. Return a transition if it toggles, or if the raised fault changes class."""
        fault_probabilities = self._get_fault_probabilities(result)
        if not fault_probabilities:
            return None
        likeliest_fault = max(fault_probabilities, key=fault_probabilities.__getitem__)
        evidence = self._compute_evidence(result)
        if evidence > 0 or force_raise:
            self.recent_faults.append(likeliest_fault)
        has_toggled = self.fault_test.add_frame(evidence, is_suspect, force_raise)
        if not self.fault_test.is_raised:
            cleared_fault = self.raised_fault
            self.raised_fault = ""
            if not self.fault_test.total:
                self.recent_faults.clear()
            return (CLEAR, cleared_fault) if has_toggled else None
        ((state, vote_count),) = Counter(self.recent_faults).most_common(1)
        if not has_toggled and (state == self.raised_fault or vote_count < MIN_VOTES_TO_RENAME):
            return None
        self.raised_fault = state
        return ALARM, state
