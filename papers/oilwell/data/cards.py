"""The card of one stroke, and the cleaning that makes it independent of how it was stored."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from common.data.tables.equipment_id import EquipmentId
from common.errors import UnreadableError
from papers.oilwell.data.units import Units
from papers.oilwell.physics.well import Well

RESAMPLED_POINT_COUNT = 200
MIN_POINT_COUNT = 4
MAX_POINT_COUNT = 100_000
MAX_MISSING_FRACTION = 0.05
# The number of points in one batch of cards, which is small enough for the CPU's cache.
MAX_BATCH_POINT_COUNT = 16_000
CRANK_ANGLES = np.arange(RESAMPLED_POINT_COUNT) * (2 * np.pi / RESAMPLED_POINT_COUNT)
EMPTY_SIGNAL = np.zeros(0)


class Card(NamedTuple):
    """The samples of one stroke with their original timing, and its metadata.

    The samples run forward in time from the bottom of the stroke, and the first is not repeated at the end.
    """

    position: np.ndarray  # in m if `units` are known, and otherwise as in the file
    load: np.ndarray  # in kN if `units` are known, and otherwise as in the file
    units: Units = Units()  # the units of its file
    is_downhole: bool = False  # whether it is a pump card
    well: Well | None = None
    well_name: str = ""
    error: str = ""  # why it cannot be diagnosed
    warning: str = ""  # for example, that points were interpolated
    timestamp: datetime | None = None  # if its file states it
    strokes_per_min: float | None = None  # if its file states it; `well` then has the same value
    well_id: EquipmentId = EquipmentId()  # all that its file states of its well; determines `well_name`


Signals = tuple[np.ndarray, np.ndarray]
# The position and the load as a `Card` holds them, and a warning.
CleanedSignals = tuple[np.ndarray, np.ndarray, str]


def clean_card(position: np.ndarray, load: np.ndarray) -> CleanedSignals:
    """Clean one card as `clean_cards` does, and raise the error if it is unreadable."""
    (result,) = clean_cards([(position, load)])
    if isinstance(result, UnreadableError):
        raise result
    return result


def clean_cards(cards: Sequence[Signals]) -> list[CleanedSignals | UnreadableError]:
    """Return the cleaned signals of each card, or the error that makes it unreadable.

    Cards of the same length are processed in batches, which is many times faster than one by one.
    """
    results: dict[int, CleanedSignals | UnreadableError] = {}
    unpadded = {}
    repaired = {}
    warnings = {}
    for index, card in enumerate(cards):
        try:
            unpadded[index] = _strip_padding(*card)
        except UnreadableError as error:
            results[index] = error
    for indices, positions, loads in _batch_by_length(unpadded):
        positions = _mask_spikes(positions)
        loads = _mask_spikes(loads)
        missing_counts = (np.isnan(positions) | np.isnan(loads)).sum(1).tolist()
        for index, position, load, missing_count in zip(
            indices, positions, loads, missing_counts, strict=True
        ):
            try:
                repaired[index], warnings[index] = _repair_signals(position, load, missing_count)
            except UnreadableError as error:
                results[index] = error
    for indices, positions, loads in _batch_by_length(repaired):
        problems = _check_strokes(positions, loads)
        for index, position, load, problem in zip(
            indices, *_orient_cards(positions, loads), problems, strict=True
        ):
            results[index] = (
                problem
                if isinstance(problem, UnreadableError)
                else (position, load, problem or warnings[index])
            )
    return [results[index] for index in range(len(cards))]


def _batch_by_length(cards: dict[int, Signals]) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
    """Yield the indices, positions and loads of batches of cards that have the same length."""
    indices_by_length = defaultdict(list)
    for index, (_, load) in cards.items():
        indices_by_length[len(load)].append(index)
    for length, indices in indices_by_length.items():
        batch_size = max(1, MAX_BATCH_POINT_COUNT // max(length, 1))
        for start in range(0, len(indices), batch_size):
            batch_indices = indices[start : start + batch_size]
            positions, loads = zip(*(cards[index] for index in batch_indices), strict=True)
            yield batch_indices, np.array(positions), np.array(loads)


def _repair_signals(position: np.ndarray, load: np.ndarray, missing_count: int) -> tuple[Signals, str]:
    """Interpolate missing values and drop a closing point. Return the signals and a warning."""
    warning = ""
    if missing_count:
        position = _interpolate_missing(position, "position")
        load = _interpolate_missing(load, "load")
        warning = f"{missing_count} of {len(load)} points had a missing or wild value, which was interpolated"
    if len(load) > 1 and position[0] == position[-1] and load[0] == load[-1]:
        position = position[:-1]
        load = load[:-1]
    if not MIN_POINT_COUNT <= len(load) <= MAX_POINT_COUNT:
        raise UnreadableError(
            f"a card needs {MIN_POINT_COUNT} to {MAX_POINT_COUNT:,} points, and this has {len(load):,}"
        )
    return (position, load), warning


def _orient_cards(positions: np.ndarray, loads: np.ndarray) -> Signals:
    """Order each row forward in time, from the bottom of its stroke.

    The rods absorb work, so a card runs clockwise in time.
    """
    centered = loads - loads.mean(1, keepdims=True)
    is_reversed = (positions * (np.roll(centered, 1, 1) - np.roll(centered, -1, 1))).sum(1, keepdims=True) < 0
    positions, loads = (np.where(is_reversed, signals[:, ::-1], signals) for signals in (positions, loads))
    order = (_find_bottom_index(positions, loads)[:, None] + np.arange(loads.shape[1])) % loads.shape[1]
    return np.take_along_axis(positions, order, 1), np.take_along_axis(loads, order, 1)


def _find_bottom_index(position: np.ndarray, load: np.ndarray) -> np.ndarray:
    """Return the index of the least loaded of the lowest points, along the last axis."""
    return np.where(position == position.min(-1, keepdims=True), load, np.inf).argmin(-1)


def _strip_padding(position: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove blanks and (0, 0) from both ends, but keep the few true (0, 0) that slack rods can give.

    Those are told from padding by the absence of a jump in the load.
    """
    if len(position) != len(load):
        raise UnreadableError(f"it has {len(position)} positions and {len(load)} loads")
    if len(load) and abs(load[0]) > 0 and abs(load[-1]) > 0:
        return position, load
    present_indices = np.flatnonzero(~(np.isnan(position) & np.isnan(load)))
    position, load = (
        signal[present_indices[0] : present_indices[-1] + 1] if len(present_indices) else EMPTY_SIGNAL
        for signal in (position, load)
    )
    nonzero_indices = np.flatnonzero((position != 0) | (load != 0))
    if not len(nonzero_indices):
        raise UnreadableError("both signals are missing or 0")
    inner = slice(nonzero_indices[0], nonzero_indices[-1] + 1)
    has_few_zeros = len(load) - len(load[inner]) <= 3
    if has_few_zeros and np.abs(load[nonzero_indices[[0, -1]]]).min() <= 0.1 * np.ptp(load[inner]):
        return position, load
    return position[inner], load[inner]


def _mask_spikes(signals: np.ndarray) -> np.ndarray:
    """Set an isolated outlier, such as -9999, to NaN.

    A value is an outlier if its distance from both neighbors exceeds the range of the median-filtered signal.
    """
    if signals.shape[1] < 20:
        return signals
    before = np.roll(signals, 1, 1)
    after = np.roll(signals, -1, 1)
    medians = np.maximum(np.minimum(before, after), np.minimum(signals, np.maximum(before, after)))
    value_range = np.fmax.reduce(medians, 1) - np.fmin.reduce(medians, 1)
    return np.where(np.abs(signals - medians) > value_range[:, None], np.nan, signals)


def _interpolate_missing(signal: np.ndarray, name: str) -> np.ndarray:
    """Interpolate the NaNs of the periodic `signal`, which an error message calls `name`."""
    valid_indices = np.flatnonzero(~np.isnan(signal))
    if len(valid_indices) < (1 - MAX_MISSING_FRACTION) * len(signal):
        raise UnreadableError(
            f"the {name} is missing at {len(signal) - len(valid_indices)} of {len(signal)} points"
        )
    return np.interp(np.arange(len(signal)), valid_indices, signal[valid_indices], period=len(signal))


def _check_strokes(positions: np.ndarray, loads: np.ndarray) -> Iterator[str | UnreadableError]:
    """Yield, for each row, an empty string, a warning about a small gap, or an error.

    A constant signal, half a card and several strokes are errors.
    """
    position_ranges = np.ptp(positions, 1)
    load_ranges = np.ptp(loads, 1)
    divisors = np.where(position_ranges, position_ranges, 1)[:, None]
    heights = (positions - positions.min(1, keepdims=True)) / divisors
    is_near_end = np.abs(heights - 0.5) > 0.3
    is_near_top = heights[is_near_end] > 0.5
    end_offsets = is_near_end.sum(1).cumsum()
    start_offsets = np.append(0, end_offsets[:-1])
    was_near_top = np.roll(is_near_top, 1)
    # Each card's last point precedes its first.
    was_near_top[start_offsets] = is_near_top[end_offsets - 1]
    rise_counts = np.add.reduceat(is_near_top & ~was_near_top, start_offsets, dtype=int)
    # Wherever the card starts, a missing segment shows as one step far longer than the others.
    steps = np.partition(np.abs(heights - np.roll(heights, 1, 1)), -2, 1)
    statistics = np.c_[position_ranges, load_ranges, rise_counts, steps[:, -2:]].tolist()
    for position_range, load_range, rise_count, second_longest_step, longest_step in statistics:
        if not (position_range and load_range):
            yield UnreadableError(
                f"the {'load' if position_range else 'position'} is constant; check its sensor"
            )
        elif rise_count > 1:
            yield UnreadableError(
                f"the position rises and falls {rise_count:.0f} times; give each stroke its own card_id"
            )
        elif longest_step > max(0.2, 3 * second_longest_step):
            message = (
                f"the position jumps by {longest_step:.0%} of the stroke, so part of the card is missing"
            )
            yield UnreadableError(message) if longest_step > 0.5 else message
        else:
            yield ""


def resample_cards(cards: Sequence[Signals]) -> np.ndarray:
    """Return each card's position and load at `RESAMPLED_POINT_COUNT` uniform angles of an ideal crank.

    The result does not depend on the timing of the samples, or on repeated points.
    """
    resampled = np.empty((len(cards), 2, RESAMPLED_POINT_COUNT))
    for indices, positions, loads in _batch_by_length(dict(enumerate(cards))):
        point_count = loads.shape[1]
        order = (_find_bottom_index(positions, loads)[:, None] + np.arange(point_count + 1)) % point_count
        positions = np.take_along_axis(positions, order, 1)
        loads = np.take_along_axis(loads, order, 1)
        heights = positions - positions[:, :1]
        heights /= heights.max(1, keepdims=True)
        top_indices = np.where(heights == 1, loads, -np.inf).argmax(1, keepdims=True)
        angles = np.arccos(1 - 2 * heights)
        angles = np.where(np.arange(point_count + 1) < top_indices, angles, 2 * np.pi - angles)
        # A small term for the path length separates the points at which the rods stand still.
        paths = np.zeros(loads.shape)
        steps = np.hypot(np.diff(heights), np.diff(loads) / np.ptp(loads, 1, keepdims=True))
        np.cumsum(steps, 1, out=paths[:, 1:])
        angles = 0.95 * np.maximum.accumulate(angles, 1) + 0.05 * 2 * np.pi * paths / paths[:, -1:]
        for index, angle, position, load in zip(indices, angles, positions, loads, strict=True):
            resampled[index, 0] = np.interp(CRANK_ANGLES, angle, position)
            resampled[index, 1] = np.interp(CRANK_ANGLES, angle, load)
    return resampled
