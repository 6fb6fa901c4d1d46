"""The units in which metrics are shown: those of the cards' file, with matching pressures and volumes."""

import math
from typing import NamedTuple

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.data.units import KILONEWTONS_PER_UNIT, METERS_PER_UNIT, Units
from papers.oilwell.data.wells import PSI

CUBIC_METERS_PER_BARREL = 0.158987


class DisplayUnit(NamedTuple):
    """A unit for output, and its relation to the internal units: m, kN, kPa and days."""

    symbol: str
    scale: float  # its size in internal units
    resolution: float  # the smallest step worth showing, in internal units

    @property
    def column_suffix(self) -> str:
        """Return the suffix that names this unit in a column's name, such as `_bbl_per_day`."""
        return self.symbol and "_" + self.symbol.lower().replace("/d", "_per_day").replace("%", "pct")

    def to_cells(self, values: np.ndarray) -> list[float | None]:
        """Convert `values` to this unit and round them to `resolution`. NaN becomes None."""
        decimals = max(0, math.ceil(math.log10(self.scale / self.resolution) - 0.01))
        rounded = (values / self.scale).round(decimals)
        # Adding 0.0 turns -0.0 into 0.0.
        return [None if math.isnan(value) else value + 0.0 for value in rounded.tolist()]

    def format_value(self, value: float) -> str:
        """Convert `value` to this unit, and format it with the symbol."""
        return f"{value:.1%}" if self.symbol == "%" else format_quantity(value / self.scale, self.symbol)


PERCENT = DisplayUnit("%", 0.01, 0.001)


def get_display_units(units: Units) -> dict[str, DisplayUnit]:
    """Return the display unit of each quantity. Values in unknown `units` are not converted."""
    length = DisplayUnit("", 1, 1e-4)
    load = DisplayUnit("", 1, 1e-4)
    if units.is_known:
        length = DisplayUnit(units.position, METERS_PER_UNIT[units.position], 0.003)
        load = DisplayUnit(units.load, KILONEWTONS_PER_UNIT[units.load], 0.01)
    uses_field_units = length.symbol in ("in", "ft")
    psi = DisplayUnit("psi", PSI / 1000, 10)
    return {
        "length": length,
        "load": load,
        "fraction": PERCENT,
        "flow": DisplayUnit("bbl/d", CUBIC_METERS_PER_BARREL, 0.02)
        if uses_field_units
        else DisplayUnit("m3/d", 1, 0.01),
        "pressure": psi if uses_field_units else DisplayUnit("MPa", 1000, 10),
        "stress": psi if uses_field_units else DisplayUnit("MPa", 1000, 100),
    }


def format_quantity(value: float, unit: str = "") -> str:
    """Format `value` with three significant digits or, from 100 on, as an integer."""
    return f"{value:{',.0f' if abs(value) >= 100 else '.3g'}} {unit}".strip()


def convert_to_file_units(card: Card) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and the load of `card` in the units of its file."""
    units = get_display_units(card.units)
    return card.position / units["length"].scale, card.load / units["load"].scale


def is_shape_only(card: Card) -> bool:
    """Return whether `card` has no units and runs from 0 to 1, as a digitized image does."""
    if card.units.is_known or card.error:
        return False
    return bool(np.allclose([np.ptp(card.position), card.load.min(), card.load.max()], [1, 0, 1], atol=0.02))


def describe_card_size(card: Card) -> str:
    """Return a caption with the well, the stroke and the load range of `card`."""
    prefix = f"well {card.well_name}: " if card.well_name else ""
    if is_shape_only(card):
        return f"{prefix}a shape without a scale"
    position, load = convert_to_file_units(card)
    units = card.units if card.units.is_known else Units()
    load_range = f"{format_quantity(load.min())} to {format_quantity(load.max(), units.load)}"
    return f"{prefix}stroke {format_quantity(np.ptp(position), units.position)}, load {load_range}"
