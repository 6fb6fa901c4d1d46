"""The verdict on a weld, and the parts of the source that it does not cover.

The verdict is monotonic. A faulty frame can only add to the evidence for an alarm and to the reasons against
`pass`, and no rule divides by the frame count to excuse a fault.
"""

from typing import NamedTuple

from common.inference.model import UNREADABLE
from common.utils.text import format_count
from papers.weldpool.monitoring.frame_analyzer import ARC, DROPPED
from papers.weldpool.monitoring.sources import CUT_OFF, GAP, STREAM_LOST
from papers.weldpool.monitoring.weld_log import WeldLog
from papers.weldpool.monitoring.width_range import WIDTH_FAULTS, WidthRange

PASS = "pass"
INCONCLUSIVE = "inconclusive"
FAIL = "fail"
VERDICTS = PASS, INCONCLUSIVE, FAIL
MIN_NORMAL_FRACTION = 0.8
MIN_NORMAL_COUNT = 8
# The allowed number of faulty frames, as a fraction of the normal frames.
MAX_FAULTY_FRACTION = 0.05
TOLERATED_FAULTY_COUNT = 2
MODEL_MISMATCH_NOTE = "the model does not fit this camera, or the weld is faulty throughout"


class WeldVerdict(NamedTuple):
    verdict: str
    reason: str


def decide_verdict(weld: WeldLog) -> WeldVerdict:
    """Return `fail` after an alarm, `pass` on positive evidence, and otherwise `inconclusive`."""
    # A different camera also raises the model's alarms, so they count only if some frame is familiar.
    alarms = [
        f"{format_count(alarm_count, 'alarm')} of {state}"
        for state, alarm_count in weld.alarm_counts.most_common()
        if state in WIDTH_FAULTS or not weld.is_model_mismatch
    ]
    if alarms:
        return WeldVerdict(FAIL, ", ".join(alarms))
    if not weld.criteria.normal_states:
        return WeldVerdict(INCONCLUSIVE, _describe_measurement(weld, weld.criteria.width_range))
    if weld.is_model_mismatch:
        advice = "check the weld, and train a model on welds that were filmed like this one"
        return WeldVerdict(
            INCONCLUSIVE, f"{MODEL_MISMATCH_NOTE}: every frame is unlike its training data; {advice}"
        )
    states = weld.state_counts
    frame_count = max(1, states.total() - states[ARC])  # A current trace excludes the `arc` frames.
    normal_fraction = weld.normal_count / frame_count
    normal_summary = f"{int(100 * normal_fraction)}% of the frames are surely sound"
    max_faulty_count = max(TOLERATED_FAULTY_COUNT, MAX_FAULTY_FRACTION * weld.normal_count)
    lacks_widths = (
        bool(weld.criteria.width_range) and weld.sizes.frame_count < MIN_NORMAL_FRACTION * frame_count
    )
    objections = {
        f"only {normal_summary}": normal_fraction < MIN_NORMAL_FRACTION,
        f"--width could be checked in only {format_count(weld.sizes.frame_count, 'frame')}": lacks_widths,
        "too few frames were judged": 0 < weld.normal_count < MIN_NORMAL_COUNT,
        f"{format_count(weld.faulty_count, 'frame')} show a fault": weld.faulty_count > max_faulty_count,
        f"{weld.bursts.frame_count} faulty frames lie in bursts": weld.bursts.frame_count > 0,
        "a stretch went unjudged": weld.has_unjudged_segment,
    }
    reasons = [reason for reason, applies in objections.items() if applies] + _list_losses(weld)
    if reasons:
        return WeldVerdict(INCONCLUSIVE, "; ".join(reasons))
    return WeldVerdict(PASS, f"no alarm, and {normal_summary}")


def _describe_measurement(weld: WeldLog, width_range: WidthRange | None) -> str:
    if not width_range:
        return "without a model the pool is measured, and the weld is not judged"
    if not weld.sizes.frame_count:
        return "no pool's outline was found, so --width could not be checked"
    measured_frames = format_count(weld.sizes.frame_count, "measured frame")
    return (
        f"no alarm; the width is outside {width_range.minimum:g} to {width_range.maximum:g} "
        f"{weld.criteria.unit} in {weld.faulty_count:,} of {measured_frames}; "
        "a weld passes only with a model"
    )


def _list_losses(weld: WeldLog) -> list[str]:
    """List the omissions that rule out `pass`."""
    unreadable_count = weld.state_counts[UNREADABLE]
    losses = {
        "it was stopped before the end": weld.is_interrupted,
        "the video is damaged or cut off": weld.event_counts[CUT_OFF],
        f"{format_count(unreadable_count, 'frame')} could not be decoded": unreadable_count,
        "frames are missing": weld.event_counts[GAP],
        "the stream was lost": weld.event_counts[STREAM_LOST],
    }
    return [loss for loss, applies in losses.items() if applies]


def list_omissions(weld: WeldLog) -> list[str]:
    """List each cause for which frames of the source were not analyzed."""
    omissions = _list_losses(weld)
    dropped_count = weld.state_counts[DROPPED]
    if dropped_count:
        omissions.append(f"it dropped {format_count(dropped_count, 'frame')}")
    return omissions


def describe_coverage(weld: WeldLog) -> str:
    """Return a warning if the report covers only part of the source, and otherwise an empty string."""
    omissions = list_omissions(weld)
    if not (weld.last_result and omissions):
        return ""
    last_frame = weld.last_result.frame
    end_time = "" if last_frame.time is None else f", at {last_frame.time:.2f} s"
    return (
        f"The report covers only part of the source: {'; '.join(omissions)}. "
        f"It ends with frame {last_frame.number:,}{end_time}."
    )
