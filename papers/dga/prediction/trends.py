"""Each sample's gas levels and generation rates, estimated from its transformer's history."""

from dataclasses import dataclass

import numpy as np

from papers.dga.prediction.changes import (
    RELATIVE_ERROR,
    Change,
    Measurements,
    Series,
    compute_standard_error,
    to_log_scale,
)
from papers.dga.prediction.timeline import (
    DAYS_PER_MONTH,
    LONG_SPAN_DAYS,
    MAX_SPAN_DAYS,
    MIN_SPAN_DAYS,
    NO_VISIT,
    Timeline,
)

# A transformer with readings on at least this many days of a month has an online monitor.
MONITOR_DAYS = 7
# A fall of the fault gases' sum is sudden if it passes both of these thresholds.
MAX_REMAINING_FRACTION = 0.5
MIN_FALL_PPM = 50
MAX_HISTORY_DAYS = 6 * 366
# Growth is bounded against the previous sample, and against those about 6, 12 and 24 months old.
UPPER_BOUND_MIN_DAYS = 1, 170, 340, 680
# Sampling and extraction affect all gases alike, so pooling cannot remove this fraction of the variance.
SHARED_VARIANCE_FRACTION = 0.5


@dataclass
class Trends:
    """The levels, increases and rates of a batch of samples.

    Arrays have a row for each sample and a column for each of `STATUS_GASES`, unless noted. `rises`, `rates`
    and `pooled_growth` have a leading axis of periods, starting with the last interval. A growth is a rate
    per year on the scale of `to_log_scale`.
    """

    timeline: Timeline
    # The concentration in ppm. An online monitor's is smoothed.
    level: np.ndarray
    # The increase in ppm since the previous sample, and since the latest one that is a month old.
    rises: Change
    # The rate in ppm a year, as IEEE C57.104 defines it.
    ieee_rate: Change
    # For each sample, whether `ieee_rate` spans at least 10 months.
    is_long_span: np.ndarray
    # The rate in ppm a year over each period.
    rates: Change
    # The rate in ppm a year, from 3 or more samples that span 10 months to 6 years.
    long_term_rate: Change
    # The growth of the fault gases together, in a single column.
    pooled_growth: Change
    # The smallest upper bound of the growth that any period gives.
    max_growth: np.ndarray
    # The unsmoothed change in ppm since the previous sample, with "<1" counted as 1 in both.
    difference: np.ndarray
    # For each sample, the sum of the fault gases before a sudden fall, or else 0.
    total_before_fall: np.ndarray
    # Whether an online monitor's reading is far above its smoothed level.
    is_spike: np.ndarray


def compute_trends(
    timeline: Timeline,
    gases: np.ndarray,
    detection_limits: np.ndarray,
    is_degassed: np.ndarray,
    max_spike: np.ndarray,
    is_indicator: np.ndarray,
) -> Trends:
    """Compare each sample with its history.

    A reading above `max_spike` is never smoothed. Only the fault gases in `is_indicator` are pooled.
    """
    dated_indices = timeline.sample_indices
    visit_by_sample = timeline.visit_by_sample
    timeline.restart_histories(visit_by_sample[is_degassed[dated_indices]])
    readings = timeline.compute_visit_medians(gases)
    visit_detection_limits = timeline.compute_visit_medians(detection_limits)
    is_monitored, visit_level, noise_std = _smooth_monitor_readings(timeline, readings)

    visit_error = np.hypot(compute_standard_error(visit_level), noise_std)
    is_jump = gases[dated_indices] - visit_level[visit_by_sample] > 4 * visit_error[visit_by_sample]
    # A fault generates several gases, whereas a sensor spike affects only one.
    is_confirmed_jump = is_jump & (
        (is_jump[:, :5].sum(1, keepdims=True) > 1) | (gases[dated_indices] > max_spike[dated_indices])
    )
    is_smoothed = is_monitored[visit_by_sample, None] & ~is_confirmed_jump & ~np.isnan(gases[dated_indices])
    level = gases.copy()
    level[dated_indices] = np.where(is_smoothed, visit_level[visit_by_sample], gases[dated_indices])

    max_readings = readings + visit_detection_limits
    total_before_fall, is_mislabeled = _restart_histories_at_falls(timeline, visit_level, max_readings)
    max_readings[is_mislabeled] = np.nan
    visit_level[is_mislabeled] = np.nan
    sample_error = np.hypot(compute_standard_error(level[dated_indices]), noise_std[visit_by_sample])
    samples = Measurements(level[dated_indices], sample_error, detection_limits[dated_indices])
    visits = Measurements(visit_level, visit_error, visit_detection_limits)
    visit_is_indicator = np.zeros((len(timeline.visit_indices), 5), bool)
    visit_is_indicator[visit_by_sample] = is_indicator[dated_indices]
    series = Series(
        timeline,
        _append_pooled_column(samples, is_indicator[dated_indices]),
        _append_pooled_column(visits, visit_is_indicator),
    )

    rises, short_term_rates = zip(*(series.compute_rise(days) for days in (1, DAYS_PER_MONTH)), strict=True)
    window = timeline.select_window(MIN_SPAN_DAYS, MAX_SPAN_DAYS)
    ieee_rate = series.compute_slope(window)
    # Long windows detect slow growth, which measurement error hides over a few months or two samples.
    long_windows = [
        timeline.select_window(min_days, MAX_HISTORY_DAYS) for min_days in (LONG_SPAN_DAYS, MAX_SPAN_DAYS)
    ]
    long_term_rate, multi_year_rate = (
        series.cap_at_recent_slope(series.compute_slope(long_window), long_window)
        for long_window in long_windows
    )
    # Only CO and CO2 change so slowly that they need a two-year window.
    multi_year_rate.value[:, :5] = np.nan
    recent_rate = series.cap_at_recent_slope(ieee_rate, window)
    rates = Change.from_periods([*short_term_rates, recent_rate, long_term_rate, multi_year_rate])

    def to_all_samples(values: np.ndarray, fill_value: float = np.nan, axis: int = 0) -> np.ndarray:
        shape = *values.shape[:axis], len(gases), *values.shape[axis + 1 :]
        if not dated_indices.size:
            return np.broadcast_to(np.array(fill_value, values.dtype), shape)
        result = np.full(shape, fill_value, values.dtype)
        result.swapaxes(0, axis)[dated_indices] = values.swapaxes(0, axis)
        return result

    def expand_change(change: Change, columns: slice = np.s_[:-1]) -> Change:
        arrays = change.value, change.error
        return Change(*(to_all_samples(array[..., columns], axis=array.ndim - 2) for array in arrays))

    previous_readings = timeline.get_earlier_values(
        timeline.find_previous_measurement(1, max_readings), max_readings
    )
    difference = (gases + detection_limits)[dated_indices] - previous_readings[visit_by_sample]
    return Trends(
        timeline=timeline,
        level=level,
        rises=expand_change(Change.from_periods(list(rises))),
        ieee_rate=expand_change(ieee_rate),
        is_long_span=to_all_samples(has_long_span(timeline, window)[visit_by_sample], False),
        rates=expand_change(rates),
        long_term_rate=expand_change(long_term_rate),
        pooled_growth=expand_change(rates, np.s_[-1:]),
        max_growth=to_all_samples(_compute_max_growth(timeline, samples, visits)),
        difference=to_all_samples(difference.round(6)),
        total_before_fall=to_all_samples(total_before_fall[visit_by_sample], 0),
        is_spike=to_all_samples(is_jump & is_smoothed, False),
    )


def has_long_span(timeline: Timeline, window: np.ndarray) -> np.ndarray:
    """Return whether each row of `window` spans at least `LONG_SPAN_DAYS`."""
    return np.nan_to_num(timeline.compute_elapsed_days(window)).max(1) >= LONG_SPAN_DAYS


def _convert_to_log_scale(ppm: Measurements) -> Measurements:
    """Return `ppm` on the scale of `to_log_scale`. A monitor's noise keeps its fraction of the error."""
    value = to_log_scale(ppm.value)
    error = RELATIVE_ERROR * ppm.error / compute_standard_error(ppm.value)
    return Measurements(value, error, to_log_scale(ppm.value + ppm.undetected) - value)


def _append_pooled_column(ppm: Measurements, is_indicator: np.ndarray) -> Measurements:
    """Append the mean of the fault gases on the log scale, which has a smaller error than any one gas."""
    log_measurements = _convert_to_log_scale(ppm)
    gas_count = is_indicator.sum(1)
    value, error, undetected = (
        array[:, :5].sum(1, where=is_indicator) / gas_count for array in log_measurements
    )
    error *= np.sqrt(SHARED_VARIANCE_FRACTION + (1 - SHARED_VARIANCE_FRACTION) / gas_count)
    return Measurements(*map(np.column_stack, zip(ppm, (value, error, undetected), strict=True)))


def _compute_max_growth(timeline: Timeline, samples: Measurements, visits: Measurements) -> np.ndarray:
    """Return the smallest upper bound of each gas's growth. A result of "<1" counts as 1."""
    log_samples = _convert_to_log_scale(samples)
    log_samples = log_samples._replace(value=log_samples.value + log_samples.undetected)
    series = Series(timeline, log_samples, _convert_to_log_scale(visits))
    comparisons = map(series.compute_rise, UPPER_BOUND_MIN_DAYS)
    return np.asarray(np.fmin.reduce([growth.upper_bound for _, growth in comparisons]))


def _smooth_monitor_readings(
    timeline: Timeline, visit_readings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mask of visits from an online monitor, each visit's level, and the monitor's noise.

    A monitor's level is the median of its last `MONITOR_DAYS` readings, and its noise is a standard
    deviation.
    """
    is_monitored = timeline.visit_indices + 1 - timeline.find_oldest_visit(DAYS_PER_MONTH) >= MONITOR_DAYS
    level = visit_readings.copy()
    noise_std = np.zeros(visit_readings.shape)
    if is_monitored.any():
        recent_visits = timeline.get_recent_visits(DAYS_PER_MONTH)[is_monitored]
        for gas in range(visit_readings.shape[1]):
            readings = np.where(recent_visits == NO_VISIT, np.nan, visit_readings[:, gas][recent_visits])
            level[is_monitored, gas] = _compute_row_medians(readings[:, -MONITOR_DAYS:])
            # Exclude the current reading, so that a jump does not inflate its own error.
            noise_std[is_monitored, gas] = _estimate_noise_std(readings[:, :-1])
    return is_monitored, level, noise_std


def _estimate_noise_std(readings: np.ndarray) -> np.ndarray:
    """Estimate the noise of each row of `readings` as a standard deviation.

    Noise occurs in bursts, so the result is the larger of the last month's and the last week's estimate.
    """
    # Second differences cancel a linear trend. For unit Gaussian noise, their median magnitude is 1.65.
    scaled_differences = np.abs(np.diff(readings, 2)) / 1.65
    return np.nan_to_num(
        np.fmax(
            _compute_row_medians(scaled_differences),
            _compute_row_medians(scaled_differences[:, -MONITOR_DAYS:]),
        )
    )


def _compute_row_medians(rows: np.ndarray) -> np.ndarray:
    """Return the median of each row, ignoring NaN. `np.nanmedian` is slower, and warns on all-NaN rows."""
    sorted_rows = np.sort(rows)
    last_indices = (~np.isnan(rows)).sum(1, keepdims=True).clip(min=1) - 1
    return np.take_along_axis(sorted_rows, np.hstack([last_indices // 2, (last_indices + 1) // 2]), 1).mean(1)


def _restart_histories_at_falls(
    timeline: Timeline, levels: np.ndarray, max_readings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Restart the history at each sudden fall, which indicates a degassing or a mislabeled sample.

    `max_readings` are unsmoothed and count "<1" as 1. They must show the fall too. Return the sum of the
    fault gases before each fall, and the mask of falls that the next visit shows to be mislabeled samples.
    """
    current = levels[:, :5]
    previous_visit = timeline.get_recent_visits(2)[:, :1]
    previous = current[previous_visit[:, 0]]
    is_comparable = ~np.isnan(current + previous)
    previous_sum = previous.sum(1, where=is_comparable)
    current_sum = np.maximum(
        current.sum(1, where=is_comparable), np.nansum(max_readings[:, :5], 1, where=is_comparable)
    )
    # A degassing lowers every gas, so a loss of H2 must not hide a rise of C2H2.
    rise = Change(
        current - np.fmax(previous, max_readings[previous_visit[:, 0], :5]),
        np.hypot(compute_standard_error(current), compute_standard_error(previous)),
    )
    is_fall = (
        (timeline.compute_elapsed_days(previous_visit)[:, 0] <= MAX_SPAN_DAYS)
        & (current_sum < MAX_REMAINING_FRACTION * previous_sum)
        & (previous_sum - current_sum > MIN_FALL_PPM)
        & ~rise.is_significant.any(1)
    )

    # If the next visit is back at the earlier level, the history continues without the fall.
    has_returned = np.roll(is_fall, 1) & (previous_visit[:, 0] != NO_VISIT)
    has_returned &= current_sum > MAX_REMAINING_FRACTION * np.roll(previous_sum, 1)
    before_fall = np.roll(previous, 1, axis=0)
    errors = np.hypot(compute_standard_error(current), compute_standard_error(before_fall))
    is_unchanged = has_returned & ~Change(abs(current - before_fall), errors).is_likely.any(1)
    is_mislabeled = np.roll(is_unchanged, -1)
    timeline.restart_histories(np.flatnonzero((is_fall & ~is_mislabeled) | (has_returned & ~is_unchanged)))
    timeline.isolate_visits(np.flatnonzero(is_mislabeled))
    return previous_sum * is_fall, is_mislabeled
