"""Measurements of a pump card's outline: its two load lines, and the positions at which the valves open."""

from typing import NamedTuple

import numpy as np

# Positions as fractions of the plunger's travel.
POSITION_GRID = np.linspace(0, 1, 201)
# A valve is open once the load is within this fraction of the fluid load of its stroke's load line. The mean
# over several tolerances is continuous, whereas one tolerance jumps where the line has a plateau.
VALVE_OPEN_TOLERANCES = np.linspace(0.06, 0.18, 7)
# The loads at which an edge is sampled, as fractions of the fluid load. They avoid the rounded corners.
EDGE_LEVELS = 0.2, 0.35, 0.5, 0.65, 0.8
# Limits of an edge's slant, as fractions of the plunger's travel.
NEGLIGIBLE_SLANT = 0.04
MAX_TUBING_MOVEMENT = 0.4
# The largest tilt that is removed, as a fraction of the card's height over the whole stroke.
MAX_TILT = 0.5


class PumpShape(NamedTuple):
    """Measurements with one value for each card, in the cards' units."""

    upper_line: np.ndarray
    fluid_load: np.ndarray  # from the lower line to the upper
    max_gap: np.ndarray  # the widest gap between upstroke and downstroke
    gross_stroke: np.ndarray
    tubing_movement: np.ndarray  # NaN where gas hides it
    net_stroke: np.ndarray  # over which the pump moves liquid
    fillage: np.ndarray  # the fraction of the barrel's stroke that is left when the traveling valve opens


def measure_pump_shape(position: np.ndarray, load: np.ndarray) -> PumpShape:
    """Measure pump cards. `position` and `load` have a row for each card, forward in time."""
    upstroke, downstroke = _remove_tilt(*_resample_strokes(position, load))
    lower_line, upper_line = _estimate_load_lines(upstroke, downstroke)
    fluid_load = (upper_line - lower_line).clip(min=1e-9 * np.ptp(load, axis=1) + 1e-12)
    max_gap = np.quantile(upstroke - downstroke, 0.97, axis=1)
    upstroke = (upstroke - lower_line[:, None]) / fluid_load[:, None]
    downstroke = (downstroke - lower_line[:, None]) / fluid_load[:, None]

    def find_loading_position(level: float) -> np.ndarray:
        return _find_first_crossing(upstroke, level)

    def find_unloading_position(level: float) -> np.ndarray:
        return 1 - _find_first_crossing(-downstroke[:, ::-1], -level)

    def measure_loaded_travel(level: float) -> np.ndarray:
        return 1 - _find_first_crossing(upstroke[:, ::-1], level) - find_loading_position(level)

    # Tubing stretches in proportion to the load, so it gives both edges the same constant slant.
    # Gas and leaks add to the slant of one edge, or curve both.
    loading_edge = [find_loading_position(level) for level in EDGE_LEVELS]
    unloading_edge = [find_unloading_position(level) for level in EDGE_LEVELS]
    edges = np.array([loading_edge, unloading_edge])
    slants = (edges[:, 2:] - edges[:, :-2]) / (EDGE_LEVELS[2] - EDGE_LEVELS[0])
    slant = slants.min((0, 1)).clip(0, 0.9)
    is_straight = slants.max(1).min(0) < 1.5 * slant + NEGLIGIBLE_SLANT
    is_tubing = (slant < NEGLIGIBLE_SLANT) | is_straight & (slant < MAX_TUBING_MOVEMENT)
    barrel_fraction = 1 - slant * is_tubing

    # On a slanted edge, the load is within tolerance a little before it reaches the line.
    slant_bias = VALVE_OPEN_TOLERANCES.mean() * slant
    opening_positions = [find_unloading_position(tolerance) for tolerance in VALVE_OPEN_TOLERANCES]
    loaded_travels = [measure_loaded_travel(1 - tolerance) for tolerance in VALVE_OPEN_TOLERANCES]
    filled_fraction = (np.mean(opening_positions, 0) - slant_bias).clip(0, barrel_fraction)
    loaded_fraction = (np.mean(loaded_travels, 0) - slant_bias).clip(0, barrel_fraction)
    gross_stroke = np.ptp(position, axis=1)
    return PumpShape(
        upper_line=upper_line,
        fluid_load=fluid_load,
        max_gap=max_gap,
        gross_stroke=gross_stroke,
        tubing_movement=np.where(is_tubing, slant, np.nan) * gross_stroke,
        net_stroke=np.minimum(filled_fraction, loaded_fraction) * gross_stroke,
        fillage=filled_fraction / barrel_fraction,
    )


def measure_load_lines(position: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the upper and the lower load line of each row, of a surface card or a pump card."""
    lower, upper = _estimate_load_lines(*_resample_strokes(position, load))
    return upper, lower


def _resample_strokes(position: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the upstroke and downstroke loads where the plunger first passes each of `POSITION_GRID`."""
    card_count, point_count = position.shape
    steps = np.arange(point_count + 1)
    order = (position.argmin(1)[:, None] + steps) % point_count
    position, load = (np.take_along_axis(signal, order, 1) for signal in (position, load))
    heights = (position - position[:, :1]) / np.ptp(position, axis=1, keepdims=True).clip(min=1e-12)
    is_downstroke = steps > heights.argmax(1)[:, None]
    distances = np.maximum.accumulate(np.where(is_downstroke, 2 - heights, heights), 1)
    # Offsetting each card's distances lets one `np.interp` call handle all cards.
    card_offsets = 3 * np.arange(card_count)[:, None]
    grid = POSITION_GRID.clip(1e-6, 1 - 1e-6)
    upstroke, downstroke = (
        np.interp(card_offsets + query, (card_offsets + distances).ravel(), load.ravel())
        for query in (grid, 2 - grid)
    )
    return upstroke, downstroke


def _remove_tilt(upstroke: np.ndarray, downstroke: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove a slope that both load lines share, which is caused by inertia and not by the valves."""

    def estimate_slope(stroke: np.ndarray, start: float) -> np.ndarray:
        first, second = (
            np.median(stroke[:, np.abs(POSITION_GRID - center) < 0.1], 1) for center in (start, start + 0.2)
        )
        return (second - first) / 0.2

    slopes = np.array(
        [
            estimate_slope(upstroke, 0.4),
            estimate_slope(upstroke, 0.6),
            estimate_slope(downstroke, 0.15),
            estimate_slope(downstroke, 0.35),
        ]
    )
    tilt = slopes.min(0).clip(min=0) + slopes.max(0).clip(max=0)  # the smallest, if all have one sign
    tilt[np.abs(tilt) > MAX_TILT * (upstroke - downstroke).max(1)] = 0
    ramp = tilt[:, None] * (POSITION_GRID - 0.5)
    return upstroke - ramp, downstroke - ramp


def _estimate_load_lines(upstroke: np.ndarray, downstroke: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median loads of the unloaded downstroke and the loaded upstroke, ignoring short bumps."""
    upstroke = np.sort(upstroke)
    downstroke = np.sort(downstroke)
    low_load = downstroke[:, [len(POSITION_GRID) // 15]]
    high_load = upstroke[:, [3 * len(POSITION_GRID) // 4]]
    margin = np.abs(high_load - low_load) / 4
    unloaded_counts = (downstroke <= low_load + margin).sum(1)
    loaded_counts = (upstroke >= high_load - margin).sum(1)
    rows = np.arange(len(upstroke))
    return downstroke[rows, unloaded_counts // 2], upstroke[rows, -1 - loaded_counts // 2]


def _find_first_crossing(stroke: np.ndarray, level: float) -> np.ndarray:
    """Return the interpolated position at which each row of `stroke` first rises to `level`."""
    rows = np.arange(len(stroke))
    crossing_indices = (stroke >= level).argmax(1)
    high = stroke[rows, crossing_indices]
    low = stroke[rows, (crossing_indices - 1).clip(min=0)]
    return ((crossing_indices - (high - level) / (high - low).clip(min=1e-12)) * POSITION_GRID[1]).clip(0, 1)
