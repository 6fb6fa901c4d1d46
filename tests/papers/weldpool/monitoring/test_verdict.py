from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from papers.weldpool.data.pool import Pool
from papers.weldpool.monitoring.alarms import AlarmDetector
from papers.weldpool.monitoring.criteria import Criteria
from papers.weldpool.monitoring.frame_analyzer import FrameResult
from papers.weldpool.monitoring.sources import Frame
from papers.weldpool.monitoring.verdict import VERDICTS, decide_verdict, describe_coverage
from papers.weldpool.monitoring.weld_log import WeldLog
from papers.weldpool.monitoring.width_range import WidthRange

FRAME = Frame(0, None, None)
POOL = Pool(50, None, None, np.zeros((0, 2)))
NARROW_POOL = POOL._replace(width=25)


def make_result(state, status, fault_probability, ood_score, anomaly_score=None):
    fault = "hole" if anomaly_score is None else "anomaly"
    probabilities = {"good": 1 - fault_probability, fault: fault_probability}
    return FrameResult(FRAME, state, status, None, probabilities, ood_score, anomaly_score, pool=POOL)


UNJUDGED_RESULTS = {state: FrameResult(FRAME, state) for state in ("flash", "no pool", "arc")}
RESULTS = {
    "classifier": {
        "good": make_result("good", "ok", 0.01, 0.7),
        "probably good": make_result("good", "uncertain", 0.4, 0.9),
        "probable fault": make_result("hole", "uncertain", 0.51, 0.7),
        "fault": make_result("hole", "ok", 0.95, 0.7),
        "slightly unfamiliar": make_result("unfamiliar", "unfamiliar", 0.1, 1.01),
        "gross fault": make_result("unfamiliar", "unfamiliar", 0.1, 2),
    },
    "anomaly": {
        "good": make_result("good", "ok", 0.01, 0.7, 0.8),
        "probably good": make_result("good", "uncertain", 0.4, 0.9, 0.99),
        "probable fault": make_result("anomaly", "uncertain", 0.51, 0.9, 1.001),
        "fault": make_result("anomaly", "ok", 0.95, 0.9, 1.05),
        "slightly unfamiliar": make_result("unfamiliar", "unfamiliar", 0.1, 1.01, 0.95),
        "gross fault": make_result("unfamiliar", "unfamiliar", 0.999, 2, 1.3),
    },
}
BAD_KINDS = ["probable fault", "fault", "slightly unfamiliar", "gross fault", "narrow"]
ALL_KINDS = ["good", "probably good", *BAD_KINDS, *UNJUDGED_RESULTS]
SEGMENTS = st.one_of(
    st.tuples(st.just("good"), st.sampled_from([1, 2, 10, 150])),
    st.tuples(st.sampled_from(ALL_KINDS), st.sampled_from([1, 2, 3, 4, 5, 6, 9, 29, 30])),
)


def expand_segments(segments):
    return [kind for kind, frame_count in segments for _ in range(frame_count)]


def monitor_weld(model, kinds, width_range=None):
    results = RESULTS[model] | UNJUDGED_RESULTS
    results["narrow"] = replace(results["good"], pool=NARROW_POOL)
    weld = WeldLog(Criteria({"good"}, width_range))
    alarm_detector = AlarmDetector(weld.criteria)
    for index, kind in enumerate(kinds):
        result = replace(results[kind], frame=FRAME._replace(number=index))
        weld.add_result(result)
        for event in alarm_detector(result):
            weld.add_event(event)
    return weld


@pytest.mark.parametrize("model", RESULTS)
@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    segments=st.lists(SEGMENTS, max_size=6),
    insertions=st.lists(st.tuples(st.sampled_from(BAD_KINDS), st.integers(0, 400)), min_size=1, max_size=3),
)
@example(segments=[("good", 2), ("gross fault", 17)], insertions=[("gross fault", 5)])
@example(segments=[("good", 150), ("flash", 30), ("good", 10)], insertions=[("fault", 165)])
@example(segments=[("good", 10), ("narrow", 4), ("good", 1), ("narrow", 3)], insertions=[("fault", 12)])
@example(segments=[("good", 10), *[("gross fault", 5), ("good", 9)] * 2], insertions=[("probable fault", 12)])
def test_verdict_never_improves_with_another_bad_frame(model, segments, insertions):
    kinds = expand_segments(segments)
    verdicts = [decide_verdict(monitor_weld(model, kinds, WidthRange(40, 60))).verdict]
    for kind, index in insertions:
        kinds.insert(index % (len(kinds) + 1), kind)
        verdicts.append(decide_verdict(monitor_weld(model, kinds, WidthRange(40, 60))).verdict)
    assert verdicts == sorted(verdicts, key=VERDICTS.index)


@pytest.mark.parametrize("model", RESULTS)
@settings(max_examples=50, derandomize=True, deadline=None)
@given(segments=st.lists(SEGMENTS, max_size=4))
def test_pass_requires_normal_frames(model, segments):
    kinds = [kind for kind in expand_segments(segments) if kind != "arc"]
    if decide_verdict(monitor_weld(model, kinds, WidthRange(40, 60))).verdict == "pass":
        assert kinds.count("good") >= max(8, 0.8 * len(kinds))


@pytest.mark.parametrize("model", RESULTS)
@pytest.mark.parametrize("kind", ["fault", "gross fault", "narrow"])
@pytest.mark.parametrize(("burst_count", "expected"), [(0, "pass"), (1, "inconclusive"), (2, "fail")])
def test_verdict_counts_bursts_in_long_weld(model, kind, burst_count, expected):
    kinds = expand_segments([("good", 150), *[(kind, 5), ("good", 150)] * burst_count])
    assert decide_verdict(monitor_weld(model, kinds, WidthRange(40, 60))).verdict == expected


def test_bursts_near_threshold_prevent_pass_without_alarm():
    kinds = expand_segments([("good", 150), *[("probable fault", 5), ("good", 150)] * 2])
    assert decide_verdict(monitor_weld("anomaly", kinds)).verdict == "inconclusive"


def test_width_alarm_fails_weld_although_model_does_not_fit():
    assert decide_verdict(monitor_weld("anomaly", ["gross fault"] * 20)).verdict == "inconclusive"
    weld = monitor_weld("anomaly", ["gross fault"] * 20, WidthRange(10, 20))
    assert decide_verdict(weld) == ("fail", "1 alarm of pool too wide")


def test_unmeasured_width_prevents_pass():
    weld = WeldLog(Criteria({"good"}, WidthRange(40, 60)))
    for index in range(20):
        weld.add_result(replace(RESULTS["anomaly"]["good"], frame=FRAME._replace(number=index), pool=None))
    verdict, reason = decide_verdict(weld)
    assert verdict == "inconclusive"
    assert "--width could be checked in only 0 frames" in reason


@pytest.mark.parametrize(("kind", "expected"), [("good", "inconclusive"), ("fault", "fail")])
def test_stopped_weld_reports_partial_coverage(kind, expected):
    weld = monitor_weld("anomaly", [kind] * 20)
    assert describe_coverage(weld) == ""
    weld.is_interrupted = True
    assert decide_verdict(weld).verdict == expected
    assert describe_coverage(weld).endswith("stopped before the end. It ends with frame 19.")
