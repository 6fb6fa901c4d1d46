"""Increases and generation rates of a transformer's gases, each with its standard error."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from papers.dga.prediction.timeline import DAYS_PER_YEAR, NO_VISIT, Timeline

# The standard error of one result has a relative part, and a part in ppm for each of STATUS_GASES.
RELATIVE_ERROR = 0.1
ABSOLUTE_ERRORS = np.array([3, 1.5, 1.5, 1.5, 0.3, 10, 100])
# Thresholds in standard errors: above 0 for the first two, and above a limit for the third.
SIGNIFICANT_Z = 3
LIKELY_Z = 2
LIMIT_MARGIN_Z = 1
# A rise over fewer days is converted to a rate as if it took this many.
MIN_RATE_DAYS = 7


@dataclass(frozen=True)
class Change:
    """A rise or a rate. The last two axes are samples and gases; NaN means no earlier sample."""

    value: np.ndarray
    error: np.ndarray

    @classmethod
    def from_periods(cls, changes: list[Self]) -> Self:
        """Stack `changes` along a new first axis."""
        return cls(
            np.array([change.value for change in changes]), np.array([change.error for change in changes])
        )

    @cached_property
    def is_significant(self) -> np.ndarray:
        return self.value > SIGNIFICANT_Z * self.error

    @cached_property
    def is_likely(self) -> np.ndarray:
        return self.value > LIKELY_Z * self.error

    @property
    def upper_bound(self) -> np.ndarray:
        return self.value + LIKELY_Z * self.error

    def exceeds(self, limit: np.ndarray | float) -> np.ndarray:
        """Return where the change is significant and above `limit` by `LIMIT_MARGIN_Z` standard errors."""
        # Few changes are significant, so comparing only those is faster.
        is_significant = self.is_significant
        lower_bounds = self.value[is_significant] - LIMIT_MARGIN_Z * self.error[is_significant]
        is_exceeded = np.zeros_like(is_significant)
        is_exceeded[is_significant] = lower_bounds >= np.broadcast_to(limit, self.value.shape)[is_significant]
        return is_exceeded


class Measurements(NamedTuple):
    """Values with their standard errors, and the amounts that a detection limit may hide."""

    value: np.ndarray
    error: np.ndarray
    undetected: np.ndarray


def compute_standard_error(ppm: np.ndarray) -> np.ndarray:
    """Return the standard error of each result in `ppm`, whose columns follow `STATUS_GASES`."""
    return np.hypot(RELATIVE_ERROR * ppm, ABSOLUTE_ERRORS[: ppm.shape[1]])


def to_log_scale(ppm: np.ndarray) -> np.ndarray:
    """Return `ppm` on a scale on which every result has the standard error `RELATIVE_ERROR`.

    The scale is logarithmic for high concentrations, and linear near 0.
    """
    return np.arcsinh(RELATIVE_ERROR * ppm / ABSOLUTE_ERRORS)


@dataclass
class Series:
    """Time series of measurements, for comparing each dated sample with the earlier visits of its history."""

    timeline: Timeline
    # `samples` has a row for each of `timeline.sample_indices`, and `visits` a row for each visit.
    samples: Measurements
    visits: Measurements

    @classmethod
    def from_exact_values(cls, timeline: Timeline, gases: np.ndarray) -> Self:
        """Build a series that has no measurement error."""
        samples, visits = (
            Measurements(values, np.zeros(values.shape), np.zeros(values.shape))
            for values in (gases[timeline.sample_indices], timeline.compute_visit_medians(gases))
        )
        return cls(timeline, samples, visits)

    def compute_rise(self, min_days: int) -> tuple[Change, Change]:
        """Return the rise since the latest visit that is `min_days` old, and that rise per year."""
        earlier_visits = self.timeline.find_previous_measurement(min_days, self.visits.value)
        visit_by_sample = self.timeline.visit_by_sample
        baseline = self.timeline.get_earlier_values(
            earlier_visits, self.visits.value + self.visits.undetected
        )
        rise = self.samples.value - baseline[visit_by_sample]
        error = np.hypot(
            self.samples.error, np.take_along_axis(self.visits.error, earlier_visits, 0)[visit_by_sample]
        )
        years = (
            self.timeline.compute_elapsed_days(earlier_visits)[visit_by_sample].clip(min=MIN_RATE_DAYS)
            / DAYS_PER_YEAR
        )
        return Change(rise, error), Change(rise / years, error / years)

    def compute_slope(self, window: np.ndarray) -> Change:
        """Return the least-squares slope per year of each gas that 3 visits of `window` measured."""
        visit_by_sample = self.timeline.visit_by_sample
        rows = np.flatnonzero((window[visit_by_sample] != NO_VISIT).any(1))
        years = -self.timeline.compute_elapsed_days(window)[visit_by_sample[rows]].T.copy() / DAYS_PER_YEAR
        # Sums over a window are faster on contiguous rows.
        window_visits = window[visit_by_sample[rows]].T.copy()
        slope = Change(np.full(self.samples.value.shape, np.nan), np.full(self.samples.value.shape, np.nan))
        complete_weights = _compute_slope_weights(years, window_visits != NO_VISIT)
        for gas in np.flatnonzero(~np.isnan(self.samples.value).all(0)):
            values = self.visits.value[:, gas][window_visits]
            errors = self.visits.error[:, gas][window_visits]
            values[-1] = self.samples.value[rows, gas]
            errors[-1] = self.samples.error[rows, gas]
            weights = complete_weights
            is_missing = np.isnan(values)
            if is_missing.any():
                incomplete_columns = np.flatnonzero(is_missing.any(0))
                is_measured = (window_visits != NO_VISIT) & ~is_missing
                weights = complete_weights.copy()
                weights[:, incomplete_columns] = _compute_slope_weights(
                    years[:, incomplete_columns], is_measured[:, incomplete_columns]
                )
                values[is_missing] = 0
                errors[is_missing] = 0
            # This gives the smallest slope that the detection limits allow.
            if self.visits.undetected[:, gas].any():
                values += np.where(weights < 0, self.visits.undetected[:, gas][window_visits], 0)
            slope.value[rows, gas] = (weights * values).sum(0)
            slope.error[rows, gas] = np.sqrt(((weights * errors) ** 2).sum(0))
        return slope

    def cap_at_recent_slope(self, slope: Change, window: np.ndarray) -> Change:
        """Cap `slope` at that of the last three visits of `window`, since a fault may have stopped."""
        return Change(np.minimum(slope.value, self.compute_slope(window[:, -3:]).value), slope.error)


def _compute_slope_weights(years: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Return the least-squares weights whose dot product with a column of values is its slope.

    They are NaN for a column with fewer than 3 measured visits.
    """
    visit_count = is_measured.sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        offsets = np.where(is_measured, years - np.where(is_measured, years, 0).sum(0) / visit_count, 0)
        return np.where(visit_count >= 3, offsets / (offsets**2).sum(0), np.nan)
