"""Selection of the earlier samples with which each sample is compared. Later dates are never used."""

from collections.abc import Sequence
from datetime import date

import numpy as np

DAYS_PER_MONTH = 30
DAYS_PER_YEAR = 365.25
# IEEE C57.104 defines rates over spans of 4, 10 and 24 months.
MIN_SPAN_DAYS = 120
LONG_SPAN_DAYS = 303
MAX_SPAN_DAYS = 731
# The maximum number of visits from which one rate is computed.
MAX_WINDOW_SIZE = 6
NO_VISIT = -1
# A timestamp is the transformer's index times this stride, plus the date's ordinal, which is always smaller.
TRANSFORMER_STRIDE = 10**7


class Timeline:
    """An index of dated samples by visit and history.

    A visit is one transformer on one date. Visits are numbered by transformer and then by date. A history is
    a transformer's visits since its last restart, such as a degassing.
    """

    def __init__(self, transformer_keys: Sequence[str], dates: Sequence[date | None]) -> None:
        index_by_key = {key: index for index, key in enumerate(dict.fromkeys(transformer_keys))}
        sample_timestamps = np.array(
            [
                index_by_key[key] * TRANSFORMER_STRIDE + day.toordinal() if key and day else 0
                for key, day in zip(transformer_keys, dates, strict=True)
            ],
            int,
        )
        # Only samples with a transformer id and a date are on the timeline.
        self.sample_indices = np.flatnonzero(sample_timestamps)
        self.timestamps, self.visit_by_sample = np.unique(
            sample_timestamps[self.sample_indices], return_inverse=True
        )
        self.visit_indices = np.arange(len(self.timestamps))
        # The first visit of each visit's history.
        self.history_starts = np.searchsorted(
            self.timestamps, self.timestamps // TRANSFORMER_STRIDE * TRANSFORMER_STRIDE
        )

    def restart_histories(self, visits: np.ndarray) -> None:
        """Start a new history at each of `visits`."""
        self.history_starts[visits] = visits
        self.history_starts = np.maximum.accumulate(self.history_starts)

    def isolate_visits(self, visits: np.ndarray) -> None:
        """Make each of `visits` a separate history, without interrupting the history around it."""
        self.history_starts[visits] = visits

    def compute_visit_medians(self, values: np.ndarray) -> np.ndarray:
        """Return the median of the samples' `values` for each visit and gas, ignoring NaN."""
        if len(self.sample_indices) == len(self.visit_indices):
            return values[self.sample_indices[np.argsort(self.visit_by_sample)]]
        starts = np.searchsorted(np.sort(self.visit_by_sample), self.visit_indices)
        columns = []
        for gas_values in values[self.sample_indices].T:
            # Sort by visit and then by value, with NaN last.
            sorted_values = gas_values[np.lexsort((gas_values, self.visit_by_sample))]
            last_offsets = (
                np.bincount(self.visit_by_sample, ~np.isnan(gas_values)).astype(int).clip(min=1) - 1
            )
            columns.append(
                (sorted_values[starts + last_offsets // 2] + sorted_values[starts + (last_offsets + 1) // 2])
                / 2
            )
        return np.stack(columns, 1)

    def get_recent_visits(self, visit_count: int) -> np.ndarray:
        """Return, for each visit, the last `visit_count` visits up to and including it, oldest first."""
        return self._restrict_to_history(self.visit_indices[:, None] + np.arange(1 - visit_count, 1))

    def find_oldest_visit(self, max_days: int) -> np.ndarray:
        """Return, for each visit, the oldest visit of its history that is at most `max_days` earlier."""
        return np.maximum(np.searchsorted(self.timestamps, self.timestamps - max_days), self.history_starts)

    def find_previous_measurement(self, min_days: int, values: np.ndarray) -> np.ndarray:
        """Return, for each visit and gas, the latest visit at least `min_days` earlier that measured it."""
        last_measured_visits = np.maximum.accumulate(
            np.where(np.isnan(values), NO_VISIT, self.visit_indices[:, None])
        )
        earlier_visits = self._find_newest_visit(min_days)[:, None]
        return self._restrict_to_history(
            np.where(earlier_visits == NO_VISIT, NO_VISIT, last_measured_visits[earlier_visits[:, 0]])
        )

    def select_window(self, min_days: int, max_days: int) -> np.ndarray:
        """Return, for each visit, the latest 3 to 6 visits within `max_days`, padded with `NO_VISIT`.

        If the latest 6 visits span less than `min_days`, 6 visits are spaced evenly over that span.
        """
        oldest_visits = self.find_oldest_visit(max_days)
        starts = np.minimum(
            np.maximum(oldest_visits, self.visit_indices + 1 - MAX_WINDOW_SIZE),
            self._find_newest_visit(min_days),
        )
        step_counts = self.visit_indices - starts
        strides = np.maximum(step_counts / (MAX_WINDOW_SIZE - 1), 1)
        offsets = (strides[:, None] * np.arange(MAX_WINDOW_SIZE)[::-1]).round().astype(int)
        window = self.visit_indices[:, None] - offsets
        has_window = (starts >= oldest_visits) & (step_counts >= 2)
        return np.where(has_window[:, None] & (window >= starts[:, None]), window, NO_VISIT)

    def get_earlier_values(self, earlier_visits: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return `values` at `earlier_visits`, which has the same shape. `NO_VISIT` gives NaN."""
        return np.where(earlier_visits == NO_VISIT, np.nan, np.take_along_axis(values, earlier_visits, 0))

    def compute_elapsed_days(self, earlier_visits: np.ndarray) -> np.ndarray:
        """Return the days from `earlier_visits`, which has a row for each visit. `NO_VISIT` gives NaN."""
        return np.where(
            earlier_visits == NO_VISIT, np.nan, self.timestamps[:, None] - self.timestamps[earlier_visits]
        )

    def latch_flags(self, is_set: np.ndarray, is_reset: np.ndarray, initial: bool = False) -> np.ndarray:
        """Return flags that stay true from a sample with `is_set` until a later one with `is_reset`.

        The arrays have a row for each sample, and any number of columns. Each history starts at `initial`.
        Setting takes precedence, also between the samples of one visit.
        """
        shape = len(self.visit_indices), is_set.shape[1]
        visit_is_set = np.zeros(shape, bool)
        visit_is_reset = np.ones(shape, bool)
        rows, columns = np.nonzero(is_set[self.sample_indices])
        visit_is_set[self.visit_by_sample[rows], columns] = True
        rows, columns = np.nonzero(~is_reset[self.sample_indices])
        visit_is_reset[self.visit_by_sample[rows], columns] = False

        events = np.where(visit_is_set | visit_is_reset, self.visit_indices[:, None], NO_VISIT)
        previous_event = np.full(shape, NO_VISIT)
        previous_event[1:] = np.maximum.accumulate(events)[:-1]
        previous_event = self._restrict_to_history(previous_event)
        was_set = np.take_along_axis(visit_is_set, previous_event, 0)
        previous_flags = np.full(is_set.shape, initial)
        previous_flags[self.sample_indices] = np.where(previous_event == NO_VISIT, initial, was_set)[
            self.visit_by_sample
        ]
        return np.asarray(is_set | (previous_flags & ~is_reset))

    def get_previous_flags(self, flags: np.ndarray, max_days: int) -> np.ndarray:
        """Return whether each sample's previous visit, in any history, is flagged and within `max_days`."""
        flagged_visits = self.visit_by_sample[flags[self.sample_indices]]
        follows_flag = np.isin(self.visit_indices - 1, flagged_visits) & (
            np.diff(self.timestamps, prepend=0) <= max_days
        )
        previous_flags = np.zeros(len(flags), bool)
        previous_flags[self.sample_indices] = follows_flag[self.visit_by_sample]
        return previous_flags

    def _find_newest_visit(self, min_days: int) -> np.ndarray:
        """Return, for each visit, the newest visit at least `min_days` earlier, in any history."""
        return np.searchsorted(self.timestamps, self.timestamps - min_days, side="right") - 1

    def _restrict_to_history(self, earlier_visits: np.ndarray) -> np.ndarray:
        """Replace each of `earlier_visits` that precedes its row's history with `NO_VISIT`."""
        return np.where(earlier_visits >= self.history_starts[:, None], earlier_visits, NO_VISIT)
