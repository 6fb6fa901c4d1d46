"""Small plots as coordinates for the report's SVG template. matplotlib is too slow for thousands of wells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.prediction.display_units import get_display_units, is_shape_only

# The plot area, in pixels of an SVG of 600 by 380.
LEFT = 96
RIGHT = 584
TOP = 14
BOTTOM = 330
# The y value at which a card without a fillage is plotted.
MISSING_FILLAGE_Y = -0.12
MAX_POINT_COUNT = 400
MAX_OVERLAY_POINT_COUNT = 100
# The smallest half-range of a change plot, so that noise on a steady well plots flat.
MIN_CHANGE_RANGE_PCT = 25

Ticks = list[tuple[int, str]]


class Line(NamedTuple):
    """A polyline, as the value of an SVG `points` attribute."""

    points: str
    name: str = ""  # for the legend


class Band(NamedTuple):
    """A shaded interval of the time axis."""

    left: int
    width: int
    label: str


@dataclass
class Plot:
    """The elements of one plot, in pixels."""

    title: str
    x_ticks: Ticks = field(default_factory=list)
    y_ticks: Ticks = field(default_factory=list)
    polygon: str = ""  # the points of the main card
    overlay_polygons: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    band: Band | None = None
    markers: list[tuple[int, int, str, str]] = field(default_factory=list)  # x, y, urgency and tooltip


class Axis:
    """A linear map from the values `low` to `high` onto the pixels `start` to `end`, with a margin."""

    def __init__(self, low: float, high: float, start: int, end: int) -> None:
        self.low = low
        self.span = high - low or 1
        self.start = start
        self.end = end

    def to_pixels(self, values: Sequence[float] | np.ndarray) -> list[int]:
        fractions = 0.03 + 0.94 * (np.asarray(values) - self.low) / self.span
        return (self.start + fractions * (self.end - self.start)).round().astype(int).tolist()

    def compute_ticks(self) -> Ticks:
        """Return the pixel and the label of at most six ticks, at round values."""
        power = 10 ** math.floor(math.log10(self.span / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= self.span / 5.5)
        values = step * np.arange(math.ceil(self.low / step), math.floor((self.low + self.span) / step) + 1)
        return list(
            zip(self.to_pixels(values), (f"{value:,.10g}" for value in values.round(10)), strict=True)
        )


def plot_card(title: str, card: Card, other_cards: Sequence[Card]) -> Plot:
    """Plot `card` over those of `other_cards` that can share its axes."""

    def get_scale_key(card: Card) -> tuple[bool, ...]:
        return card.is_downhole, card.units.is_known, is_shape_only(card)

    units = get_display_units(card.units)
    length_unit = units["length"]
    load_unit = units["load"]
    overlay_cards = (
        other for other in other_cards if not other.error and get_scale_key(other) == get_scale_key(card)
    )
    cards = [card, *overlay_cards]
    positions = [(plotted.position - plotted.position.min()) / length_unit.scale for plotted in cards]
    loads = [plotted.load / load_unit.scale for plotted in cards]
    min_load = min(map(np.min, loads))
    max_load = max(map(np.max, loads))
    if card.is_downhole and card.units.is_known:
        # With zero in view, the card of parted rods appears as a thin line.
        min_load = min(min_load, 0)
        max_load = max(max_load, 0)
    x_axis = Axis(0, max(map(np.max, positions)), LEFT, RIGHT)
    y_axis = Axis(min_load, max_load, BOTTOM, TOP)

    def format_polygon(index: int, max_point_count: int) -> str:
        step = math.ceil(len(loads[index]) / max_point_count)
        return _format_points(
            x_axis.to_pixels(positions[index][::step]), y_axis.to_pixels(loads[index][::step])
        )

    plot = Plot(
        title,
        polygon=format_polygon(0, MAX_POINT_COUNT),
        overlay_polygons=[format_polygon(index, MAX_OVERLAY_POINT_COUNT) for index in range(1, len(cards))],
    )
    if is_shape_only(card):
        plot.title += ", without a scale"
    else:
        plot.title += (
            f" ({load_unit.symbol}, {length_unit.symbol})" if card.units.is_known else ", in unknown units"
        )
        plot.x_ticks = x_axis.compute_ticks()
        plot.y_ticks = y_axis.compute_ticks()
    return plot


class TimeAxis(NamedTuple):
    """The x coordinates of a well's cards, which its trend plots share."""

    xs: np.ndarray
    ticks: Ticks
    band: Band | None = None


def build_time_axis(times: Sequence[datetime | None], newest_time: datetime | None) -> TimeAxis:
    """Space cards by time up to `newest_time`, or evenly if any card is undated."""
    known_times = [time for time in times if time]
    if len(known_times) < len(times):
        return TimeAxis(np.array(Axis(0, len(times) - 1, LEFT, RIGHT).to_pixels(range(len(times)))), [])
    start = known_times[0]
    end = max(known_times[-1], newest_time or start)
    axis = Axis(0, (end - start).total_seconds(), LEFT, RIGHT)
    xs = axis.to_pixels([(time - start).total_seconds() for time in known_times])
    date_format = "%Y-%m-%d" if (end - start).days else "%Y-%m-%d %H:%M"
    ticks = [(LEFT + 70, start.strftime(date_format)), (RIGHT - 80, end.strftime(date_format))]
    days_without_card = (end - known_times[-1]).days
    band = (
        Band(xs[-1], RIGHT - xs[-1], f"no card for {days_without_card:,} days")
        if days_without_card > 1
        else None
    )
    return TimeAxis(np.array(xs), ticks, band)


def plot_fillage(
    time_axis: TimeAxis, fillages: np.ndarray, urgencies: Sequence[str], tooltips: Sequence[str]
) -> Plot:
    """Plot a dot for each card, in the color of its urgency. `fillages` are fractions, or NaN."""
    is_known = ~np.isnan(fillages)
    title = "Fillage" if is_known.any() else "Condition"
    if not time_axis.ticks:
        title += ", in the order of the file"
    plot = Plot(title, time_axis.ticks, band=time_axis.band)
    y_axis = Axis(MISSING_FILLAGE_Y, 1, BOTTOM, TOP)
    ys = y_axis.to_pixels(np.nan_to_num(fillages, nan=MISSING_FILLAGE_Y if is_known.any() else 0.5))
    if is_known.any():
        plot.y_ticks = list(
            zip(y_axis.to_pixels([MISSING_FILLAGE_Y, 0, 0.5, 1]), ("none", "0", "50%", "100%"), strict=True)
        )
        plot.lines = [
            Line(_format_points(time_axis.xs[is_known].tolist(), y_axis.to_pixels(fillages[is_known])))
        ]
    plot.markers = list(zip(time_axis.xs.tolist(), ys, urgencies, tooltips, strict=True))
    return plot


def plot_load_changes(time_axis: TimeAxis, changes: Mapping[str, np.ndarray]) -> Plot:
    """Plot a line for each of `changes`, which are fractions of the baseline's fluid load, or NaN."""
    percentages = 100 * np.array(list(changes.values()))
    low = min(np.nanmin(percentages), -MIN_CHANGE_RANGE_PCT)
    high = max(np.nanmax(percentages), MIN_CHANGE_RANGE_PCT)
    y_axis = Axis(low, high, BOTTOM, TOP)
    ticks = [(y, f"{text}%") for y, text in y_axis.compute_ticks()]
    plot = Plot("Change in", time_axis.ticks, ticks, band=time_axis.band)
    for name, values in zip(changes, percentages, strict=True):
        is_known = ~np.isnan(values)
        plot.lines.append(
            Line(_format_points(time_axis.xs[is_known].tolist(), y_axis.to_pixels(values[is_known])), name)
        )
    return plot


def _format_points(xs: Sequence[int], ys: Sequence[int]) -> str:
    return " ".join(f"{x},{y}" for x, y in zip(xs, ys, strict=True))
