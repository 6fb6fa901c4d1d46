"""False alarm rates and detection delays on simulated fleets, for our rules and for IEEE's flow chart."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from papers.dga.data.oil_test import OilTest
from papers.dga.data.simulate_fleet import Conditions, SimulatedFleet, simulate_fleet
from papers.dga.prediction.actions import ACTIONS, INVESTIGATE, Assessment
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.prediction.changes import Series
from papers.dga.prediction.timeline import (
    DAYS_PER_MONTH,
    DAYS_PER_YEAR,
    MAX_SPAN_DAYS,
    MIN_SPAN_DAYS,
    Timeline,
)
from papers.dga.prediction.trends import has_long_span


class SamplingSchedule(NamedTuple):
    interval_days: int
    year_count: int
    unit_fraction: float  # The fleet's size as a fraction of `--units`.


SAMPLING_SCHEDULES = {
    "yearly": SamplingSchedule(interval_days=365, year_count=12, unit_fraction=1),
    "quarterly": SamplingSchedule(interval_days=91, year_count=6, unit_fraction=1),
    "monitor": SamplingSchedule(interval_days=1, year_count=3, unit_fraction=0.1),
}
START_DATE = date(2000, 1, 1)


class AlarmScore(NamedTuple):
    """The performance of one alarm method under one sampling schedule."""

    sampling: str
    method: str
    false_alarm_rate: float  # Per transformer-year.
    normal_alarm_fraction: float  # The fraction of normal transformers' samples that are in alarm.
    # Median days for slow faults and for fast ones. An alarm is not a true one if the same transformer also
    # has it on that day without the fault.
    true_alarm_delays: tuple[float, float]
    any_alarm_delays: tuple[float, float]
    # These describe an old fault's high gas level. The fractions are of samples over a year after the onset.
    dormant_alarm_fraction: float
    resumed_alarm_fraction: float
    resumed_delay: float  # Median days to a true alarm.


def apply_flow_chart(tests: OilTestBatch) -> np.ndarray:
    """Return where IEEE's flow chart gives status 3, with the same limits and no measurement uncertainty."""
    timeline = Timeline(tests.transformer_keys, tests.dates)
    limits = tests.status.limits
    window = timeline.select_window(MIN_SPAN_DAYS, MAX_SPAN_DAYS)
    dated_indices = timeline.sample_indices
    rates = np.full(tests.usable_gases.shape, np.nan)
    is_long_span = np.zeros(len(tests.oil_tests), bool)
    rates[dated_indices] = (
        Series.from_exact_values(timeline, tests.usable_gases).compute_slope(window).value.round(6)
    )
    is_long_span[dated_indices] = has_long_span(timeline, window)[timeline.visit_by_sample]
    return np.asarray(
        ((tests.usable_gases > limits.alarm) | (rates > limits.select_rate(is_long_span))).any(1)
    )


def compute_alarms(fleet: SimulatedFleet, gases: np.ndarray, conditions: Conditions) -> dict[str, np.ndarray]:
    """Return a boolean array of the shape (transformer, sample) for each alarm method."""
    detection_limits = np.where(gases == 0, conditions.detection_limits, 0).tolist()
    tests = OilTestBatch(
        [
            OilTest(
                ppm,
                transformer_id=str(transformer_index),
                day=START_DATE + timedelta(day),
                o2_n2=o2_n2,
                detection_limits=limits,
            )
            for transformer_index, o2_n2 in enumerate(fleet.o2_n2.tolist())
            for day, ppm, limits in zip(
                fleet.days[transformer_index].tolist(),
                gases[transformer_index].tolist(),
                detection_limits[transformer_index],
                strict=True,
            )
        ]
    )
    alarms_by_method = {
        "flow chart, status 3": apply_flow_chart(tests),
        "ieee_status 3": tests.status.sample_status == 3,
        "investigate or act now": Assessment(tests, tests.status).action_indices
        <= ACTIONS.index(INVESTIGATE),
    }
    return {method: is_alarm.reshape(fleet.days.shape) for method, is_alarm in alarms_by_method.items()}


def compute_false_alarm_rate(is_alarm: np.ndarray, days: np.ndarray) -> float:
    """Return the new alarms per transformer-year, excluding the first year.

    An alarm is not new if there was one at the previous sample or within the last month.
    """
    last_alarm_days = np.maximum.accumulate(np.where(is_alarm, days, -np.inf), axis=1)
    is_new_alarm = (
        is_alarm[:, 1:] & ~is_alarm[:, :-1] & (days[:, 1:] - last_alarm_days[:, :-1] > DAYS_PER_MONTH)
    )
    is_counted = days[:, 1:] >= DAYS_PER_YEAR
    return float(is_new_alarm[is_counted].sum() / (np.diff(days)[is_counted].sum() / DAYS_PER_YEAR))


def compute_median_delay(is_alarm: np.ndarray, fleet: SimulatedFleet, unit_mask: np.ndarray) -> float:
    """Return the median days from the onset to the first alarm, which are infinite for a missed fault."""
    days_since_onset = fleet.days - fleet.onset_days[:, None]
    delays = np.where(is_alarm & (days_since_onset > 0), days_since_onset, np.inf).min(1)
    return float(np.quantile(delays[unit_mask], 0.5, method="higher"))


def compute_scores(sampling: str, conditions: Conditions, unit_count: int, seed: int) -> list[AlarmScore]:
    """Simulate a fleet with the given `sampling`, and score each alarm method on it."""
    schedule = SAMPLING_SCHEDULES[sampling]
    rng = np.random.default_rng([seed, schedule.interval_days])
    fleet_size = max(2, round(unit_count * schedule.unit_fraction))
    fleet = simulate_fleet(rng, conditions, fleet_size, schedule.interval_days, schedule.year_count)
    normal, faulty, dormant, resumed = (
        compute_alarms(fleet, gases, conditions)
        for gases in (fleet.normal, fleet.faulty, fleet.dormant, fleet.resumed)
    )
    all_units = np.ones(len(fleet.onset_days), bool)
    after_first_year = fleet.days > fleet.onset_days[:, None] + DAYS_PER_YEAR

    def compute_slow_and_fast_delays(is_alarm: np.ndarray) -> tuple[float, float]:
        slow_delay = compute_median_delay(is_alarm, fleet, ~fleet.is_fast_fault)
        return slow_delay, compute_median_delay(is_alarm, fleet, fleet.is_fast_fault)

    return [
        AlarmScore(
            sampling=sampling,
            method=method,
            false_alarm_rate=compute_false_alarm_rate(normal[method], fleet.days),
            normal_alarm_fraction=float(normal[method].mean()),
            true_alarm_delays=compute_slow_and_fast_delays(faulty[method] & ~normal[method]),
            any_alarm_delays=compute_slow_and_fast_delays(faulty[method]),
            dormant_alarm_fraction=float(dormant[method][after_first_year].mean()),
            resumed_alarm_fraction=float(resumed[method][after_first_year].mean()),
            resumed_delay=compute_median_delay(resumed[method] & ~dormant[method], fleet, all_units),
        )
        for method in normal
    ]
