"""The comparison of each card with the earlier cards of its well."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.data.pump_cards import batch_cards
from papers.oilwell.data.wells import normalize_well_name
from papers.oilwell.physics.pump_shape import measure_load_lines
from papers.oilwell.prediction.pump_metrics import MIN_MEASURABLE_FILLAGE, PumpMetrics

DAY = timedelta(days=1)
WEEK_DAYS = 7
RECENT_DAYS = 30
RECENT_SAMPLE_COUNT = 9
# A load is mostly noise if its median step between points exceeds this fraction of its range.
MAX_MEDIAN_STEP = 0.15


class WellCards(NamedTuple):
    """The indices of one well's cards."""

    dated: list[int]  # from the oldest
    undated: list[int]


class LoadChange(NamedTuple):
    """The movement of each card's two load lines, in fractions of the gap between a reference's lines."""

    upper: np.ndarray
    lower: np.ndarray

    @property
    def gap(self) -> np.ndarray:
        return self.upper - self.lower

    @property
    def offset(self) -> np.ndarray:
        """Return the movement that both lines have in common."""
        return _compute_minmod(self.upper, self.lower)

    @property
    def friction(self) -> np.ndarray:
        """Return the part of `gap` by which the lines moved equally in opposite directions."""
        return 2 * _compute_minmod(self.upper, -self.lower)

    @property
    def fluid_load(self) -> np.ndarray:
        return self.gap - self.friction


class Trends(NamedTuple):
    """One value for each card. A card without an earlier card to compare with has NaN."""

    baseline_indices: np.ndarray  # the well's first valid card, or -1
    baseline_age_days: np.ndarray
    since_baseline: LoadChange
    since_recent: LoadChange  # against the median of the preceding `RECENT_DAYS`
    baseline_peak: np.ndarray  # the baseline's peak load as recorded, in the unit of `since_baseline`


def group_by_well(cards: Sequence[Card]) -> list[WellCards]:
    """Group cards by well name. Unnamed cards form a well only if they are dated and have the same rods."""
    keys = {name: normalize_well_name(name) for name in {card.well_name for card in cards}}
    wells: dict[Hashable, WellCards] = defaultdict(lambda: WellCards([], []))
    for index, card in enumerate(cards):
        unnamed_key = card.well.rods if card.well and card.timestamp else index
        well = wells[keys[card.well_name] if card.well_name else unnamed_key]
        (well.dated if card.timestamp else well.undated).append(index)
    for well in wells.values():
        well.dated.sort(key=lambda index: cards[index].timestamp or datetime.min)
    return list(wells.values())


def find_newest_time(cards: Sequence[Card]) -> datetime | None:
    """Return the newest card time. Future times are skipped, so one mistyped year does not age every well."""
    tomorrow = datetime.now() + DAY
    return max(
        (card.timestamp for card in cards if card.timestamp and card.timestamp <= tomorrow), default=None
    )


class Timeline:
    """All wells' dated cards on one sorted axis, so that one binary search finds every card's window."""

    def __init__(self, cards: Sequence[Card], series: Sequence[Sequence[int]]) -> None:
        """Concatenate `series`, each of which lists card indices from the oldest."""
        self.indices = np.array([index for indices in series for index in indices], int)
        self.series_ids = np.repeat(np.arange(len(series)), [len(indices) for indices in series])
        times = (cards[index].timestamp or datetime.min for index in self.indices.tolist())
        seconds = np.array([(time - datetime.min) // timedelta(seconds=1) for time in times], np.int64)
        self.seconds = seconds + self.series_ids * 2**40  # longer than the range of `datetime`

    def find_window_starts(self, days: int) -> np.ndarray:
        """Return, for each card, the offset of its series' first card that is less than `days` older."""
        return self.seconds.searchsorted(self.seconds - days * int(DAY.total_seconds()), "right")


def count_in_past_week(cards: Sequence[Card], wells: Sequence[WellCards], flags: np.ndarray) -> np.ndarray:
    """Sum each column of `flags` over the week that ends with each card. An undated card counts alone."""
    timeline = Timeline(cards, [well.dated for well in wells if well.dated])
    totals = np.pad(flags[timeline.indices].cumsum(0), ((1, 0), (0, 0)))
    counts = flags.astype(int)
    ends = timeline.seconds.searchsorted(timeline.seconds, "right")
    counts[timeline.indices] = totals[ends] - totals[timeline.find_window_starts(WEEK_DAYS)]
    return counts


def measure_trends(metrics: PumpMetrics, wells: Sequence[WellCards]) -> Trends:
    """Compare each card's load lines with those of its well's baseline, and of its recent cards.

    The baseline is fixed, because a moving one would absorb a slow or lasting fault.
    """
    card_count = len(metrics.cards)
    timeline = Timeline(metrics.cards, _split_comparable_series(metrics, wells))
    lines, is_valid = _measure_lines(metrics, timeline.indices)
    valid_offsets = np.flatnonzero(is_valid)
    # These three are offsets into `valid_offsets`.
    baseline_offsets = timeline.series_ids[valid_offsets].searchsorted(timeline.series_ids)
    window_ends = timeline.seconds[valid_offsets].searchsorted(timeline.seconds)
    window_starts = valid_offsets.searchsorted(timeline.find_window_starts(RECENT_DAYS))
    has_baseline = baseline_offsets < window_ends
    baselines = valid_offsets[baseline_offsets[has_baseline]]
    previous_offsets = window_ends[has_baseline] - 1
    recent_samples = np.linspace(
        np.minimum(window_starts[has_baseline], previous_offsets), previous_offsets, RECENT_SAMPLE_COUNT
    )
    recent_lines = np.median(lines[:, valid_offsets[recent_samples.round().astype(int)]], axis=1)

    def scatter_to_cards(values: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
        result = np.full(card_count, fill_value)
        result[timeline.indices[has_baseline]] = values
        return result

    def compare_with(reference: np.ndarray) -> LoadChange:
        upper, lower = (lines[:, has_baseline] - reference) / np.subtract(*reference)
        return LoadChange(scatter_to_cards(upper), scatter_to_cards(lower))

    baseline_indices = timeline.indices[baselines]
    return Trends(
        baseline_indices=scatter_to_cards(baseline_indices, -1),
        baseline_age_days=scatter_to_cards(
            (timeline.seconds[has_baseline] - timeline.seconds[baselines]) / DAY.total_seconds()
        ),
        since_baseline=compare_with(lines[:, baselines]),
        since_recent=compare_with(recent_lines),
        baseline_peak=scatter_to_cards(
            metrics.values["peak_load"][baseline_indices] / np.subtract(*lines[:, baselines])
        ),
    )


def _split_comparable_series(metrics: PumpMetrics, wells: Sequence[WellCards]) -> list[list[int]]:
    """Split each well's dated cards into series whose loads have the same scale and the same zero."""
    has_scale = np.isfinite(metrics.values["peak_load"]).tolist()
    series = defaultdict(list)
    for well_index, well in enumerate(wells):
        for index in well.dated:
            if has_scale[index]:
                card = metrics.cards[index]
                is_solved = not metrics.pump_cards[index].error
                series[well_index, card.is_downhole, is_solved, card.units.is_known].append(index)
    return [indices for indices in series.values() if len(indices) > 1]


def _measure_lines(metrics: PumpMetrics, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the upper and lower load lines of cards, and whether each card is valid as a reference.

    The lines are the pump card's where there is one, and otherwise the surface card's.
    """
    lines = np.array([metrics.upper_line, metrics.lower_line])
    is_valid = ~(metrics.is_idle | metrics.is_parted | (metrics.values["fillage"] < MIN_MEASURABLE_FILLAGE))
    for batch_indices, position, load, _ in batch_cards(metrics.cards, indices.tolist()):
        is_surface = np.isnan(metrics.upper_line[batch_indices])
        if is_surface.any():
            lines[:, np.array(batch_indices)[is_surface]] = measure_load_lines(
                position[is_surface], load[is_surface]
            )
        is_valid[batch_indices] &= np.median(np.abs(np.diff(load)), axis=1) <= MAX_MEDIAN_STEP * np.ptp(
            load, 1
        )
    is_valid &= np.subtract(*lines) > 0
    return lines[:, indices], is_valid[indices]


def _compute_minmod(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whichever value is nearer to zero, or zero where their signs differ."""
    return np.minimum(first, second).clip(min=0) + np.maximum(first, second).clip(max=0)
