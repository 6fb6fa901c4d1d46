import pickle
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from papers.weldpool.data.pool import FlashDetector, measure_bright_pool
from papers.weldpool.monitoring.alarms import ALARM, CLEAR, AlarmDetector, resolve_normal_states
from papers.weldpool.monitoring.criteria import Criteria
from papers.weldpool.monitoring.current import detect_short_circuits, read_trace
from papers.weldpool.monitoring.cusum import Cusum
from papers.weldpool.monitoring.frame_analyzer import FrameResult
from papers.weldpool.monitoring.sizes import PoolSize, SizeHistogram
from papers.weldpool.monitoring.sources import Frame
from papers.weldpool.monitoring.weld_log import WeldLog


def generate_results(states, confidence=0.99):
    for index, state in enumerate(states):
        probabilities = dict.fromkeys(["good", "hole", "crack"], (1 - confidence) / 2) | {state: confidence}
        yield FrameResult(
            Frame(index, index / 50, None),
            state,
            "ok" if confidence >= 0.8 else "uncertain",
            confidence,
            probabilities,
        )


def detect_events(states, confidence=0.99):
    alarm_detector = AlarmDetector(Criteria({"good"}))
    return [
        (event.event, event.state, event.frame)
        for result in generate_results(states, confidence)
        for event in alarm_detector(result)
    ]


@given(st.lists(st.floats(-50, 50), max_size=80))
def test_cusum_toggles_when_evidence_first_reaches_threshold(scores):
    cusum = Cusum(threshold=5, max_evidence=2)
    recent_evidence = []
    for score in scores:
        recent_evidence.insert(0, np.clip(score, -2, 2) * (-1 if cusum.is_raised else 1))
        max_sum = np.cumsum(recent_evidence).max()
        if cusum.add_evidence(score):
            assert (max_sum > 5 - 1e-9, len(recent_evidence) >= 3) == (True, True)
            recent_evidence = []
        else:
            assert max_sum < 5 + 1e-9


def test_alarm_delay_depends_on_confidence():
    assert detect_events(["good"] * 4 + ["hole"] * 5 + ["good"] * 4) == []
    assert detect_events(["hole"] * 10 + ["crack"] * 10 + ["good"] * 10) == [
        (ALARM, "hole", 5),
        (ALARM, "crack", 16),
        (CLEAR, "crack", 25),
    ]
    assert detect_events(["hole"] * 30, confidence=0.6) == [(ALARM, "hole", 18)]
    assert detect_events(["hole"] * 500, confidence=0.4) == []


def test_persistent_ood_frames_raise_unfamiliar_alarm():
    def detect_ood_events(ood_scores):
        alarm_detector = AlarmDetector(Criteria({"good"}))
        events = []
        for index, ood_score in enumerate(ood_scores):
            state, status = ("unfamiliar", "unfamiliar") if ood_score > 1 else ("good", "ok")
            events += alarm_detector(
                FrameResult(Frame(index, None, None), state, status, ood_score=ood_score)
            )
        return [(event.event, event.state, event.frame) for event in events if event.event in (ALARM, CLEAR)]

    assert detect_ood_events([0.7] * 5 + [2] * 20 + [0.7] * 20) == [
        (ALARM, "unfamiliar", 14),
        (CLEAR, "unfamiliar", 39),
    ]
    assert detect_ood_events([1.14] * 30) == [(ALARM, "unfamiliar", 18)]
    assert detect_ood_events(([9] * 4 + [0.7] * 4) * 20) == []
    assert detect_ood_events([1.05] * 500) == []


def test_occasional_normal_frames_do_not_prevent_alarm():
    assert detect_events((["hole"] * 3 + ["good"]) * 5) == [(ALARM, "hole", 9)]


@given(st.lists(st.floats(1, 2000), min_size=1, max_size=50))
def test_size_histogram_approximates_median_and_variation(widths):
    sizes = SizeHistogram()
    for width in widths:
        sizes.add_size(PoolSize(width, 10, 100))
    width_statistics = sizes.compute_statistics()["width"]
    assert width_statistics.median == pytest.approx(statistics.median_low(widths), rel=0.002)
    assert width_statistics.variation == pytest.approx(np.std(widths) / np.mean(widths), rel=0.003, abs=0.002)


def test_resolve_normal_states_uses_standard_or_requested_names():
    assert resolve_normal_states(["Good_Weld", "hole"], []) == {"Good_Weld"}
    assert resolve_normal_states(["A", "B", "normal"], ["b"]) == {"B"}
    with pytest.raises(UserError, match="--normal"):
        resolve_normal_states(["A", "B"], [])


def test_weld_log_counts_all_frames_in_bounded_memory():
    weld = WeldLog(Criteria({"good"}))
    sizes = []
    for index, result in enumerate(generate_results(["good"] * 51_200), 1):
        weld.add_result(result)
        if index in (3200, 51_200):
            sizes.append(len(pickle.dumps(weld)))
    assert weld.state_counts == {"good": 51_200}
    assert sizes[1] < 1.1 * sizes[0]


def test_short_circuit_ends_at_current_peak():
    cycle = np.concatenate(
        [np.full(60, 120.0), np.linspace(120, 380, 30), 120 + 260 * np.exp(-np.arange(60) / 20)]
    )
    current = np.concatenate([np.zeros(900), np.tile(cycle, 8) + np.random.default_rng(0).normal(0, 4, 1200)])
    cycle_offsets = np.flatnonzero(detect_short_circuits(current)) % 150
    assert 70 <= cycle_offsets.min() < 80
    assert 89 <= cycle_offsets.max() < 97
    assert not detect_short_circuits(np.random.default_rng(0).normal(200, 3, 1000)).any()


@pytest.mark.parametrize(
    ("header", "step"), [("time,current", 0.01), ("t_ms,I_A", 10), ("Time,Welding current\nus,A", 10_000)]
)
def test_read_trace_converts_time_unit(tmp_path, header, step):
    path = tmp_path / "trace.csv"
    path.write_text(
        "\n".join([header, *(f"{index * step},{100 + 200 * (index % 5 == 2)}" for index in range(20))])
    )
    trace = read_trace(path, None)
    expected = {0: False, 0.02: True, 0.035: False, 0.07: True, 0.3: None}
    assert {time: trace.is_shorted(0, time) for time in expected} == expected


def test_trace_detects_timeout_and_wrong_unit(tmp_path):
    rows = (f"{index},{index / 100},{100 + 200 * (index < 100 and index % 5 == 2)}" for index in range(400))
    path = tmp_path / "trace.csv"
    path.write_text("\n".join(["i,time,current", *rows]))
    trace = read_trace(path, None)
    assert [trace.is_shorted(0, time) for time in (0.97, 1.2, 2)] == [True, False, None]
    trace.check_alignment(100, 25)
    with pytest.raises(UserError, match="name its unit"):
        trace.check_alignment(100, 25_000)


@given(st.floats(0, np.pi), st.integers(15, 30))
def test_bright_pool_is_measured_at_any_angle(angle, half_width):
    y, x = np.mgrid[-64:64, -80:80]
    along = x * np.cos(angle) + y * np.sin(angle)
    across = y * np.cos(angle) - x * np.sin(angle)
    pool = measure_bright_pool(
        np.where(np.hypot(along / 50, across / half_width) < 1, 200, 30).astype(np.uint8)
    )
    assert (pool.width, pool.length, pool.area) == pytest.approx(
        (2 * half_width, 100, np.pi * 50 * half_width), rel=0.06
    )


def test_steady_arc_is_neither_pool_nor_flash():
    y, x = np.mgrid[-64:64, -80:80]
    glow = (400 / (1 + (x**2 + y**2) / 600)).clip(0, 255).astype(np.uint8)
    flash_detector = FlashDetector()
    assert measure_bright_pool(glow) is None
    assert not any(flash_detector.is_flash(glow, True) for _ in range(10))
