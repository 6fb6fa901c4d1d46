"""The engineering metrics of each card, as far as its data allows. `predict` and `pump` both show them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.data.pump_cards import batch_cards, compute_pump_cards
from papers.oilwell.data.units import Units
from papers.oilwell.physics.pump_shape import PumpShape, measure_pump_shape
from papers.oilwell.physics.wave_equation import compute_rod_loads
from papers.oilwell.physics.well import Well
from papers.oilwell.prediction.display_units import get_display_units, is_shape_only

QUANTITY_BY_METRIC = {
    "fillage": "fraction",
    "net_stroke": "length",
    "gross_stroke": "length",
    "tubing_movement": "length",
    "fluid_load": "load",
    "displacement": "flow",
    "intake_pressure": "pressure",
    "stroke": "length",
    "peak_load": "load",
    "min_load": "load",
}
WORKING_PUMP_METRICS = "fillage", "net_stroke", "tubing_movement", "displacement", "intake_pressure"
MAX_VERTICAL_INCLINATION_DEG = 15
# This is less than the smallest plunger carries at a depth of 200 m.
MIN_FLUID_LOAD_KN = 1
# Below this fillage the valves may not open, and the card's height is less than the fluid load.
MIN_MEASURABLE_FILLAGE = 0.15
# Friction may make the computed intake pressure negative by up to this fraction of the discharge pressure.
MAX_INTAKE_DEFICIT_FRACTION = 0.2


class PumpMetrics:
    """The metrics of a list of cards.

    `values` has an array for each metric, in m, kN, kPa and days, with NaN where it cannot be computed.
    """

    def __init__(self, cards: Sequence[Card], parted_indices: Sequence[int] = ()) -> None:
        """Compute the metrics. `parted_indices` are the cards whose rods are diagnosed as parted."""
        self.cards = cards
        self.pump_cards = compute_pump_cards(cards)
        self.values: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(cards), np.nan))
        self.quantities = dict(QUANTITY_BY_METRIC)
        self.is_idle = np.zeros(len(cards), bool)  # the pump carries almost no load
        self.is_parted = np.zeros(len(cards), bool)
        self.is_parted[list(parted_indices)] = True
        self.upper_line = np.full(len(cards), np.nan)  # of the pump card, as is `lower_line`
        self.lower_line = np.full(len(cards), np.nan)
        self._add_size_metrics()
        self._add_shape_metrics()
        self._add_flow_metrics()
        self._add_taper_metrics()
        for name in WORKING_PUMP_METRICS:
            self.values[name][[*parted_indices, *np.flatnonzero(self.is_idle)]] = np.nan
        for name in self.quantities:
            if name.startswith("taper_") and not name.startswith("taper_1_"):
                self.values[name][list(parted_indices)] = np.nan  # it may lie below the break

    def to_columns(self) -> dict[str, list[Any]]:
        """Return a column for each metric that any card has, in the most common units, which end its name."""
        unit_counts = Counter(card.units for card in self.cards if card.units.is_known)
        units = get_display_units(unit_counts.most_common(1)[0][0] if unit_counts else Units())
        is_comparable = np.array([card.units.is_known or not unit_counts for card in self.cards])
        has_well_data = any(card.well or card.is_downhole for card in self.cards)
        columns = {}
        for name, quantity in self.quantities.items():
            values = np.where(is_comparable | (quantity == "fraction"), self.values[name], np.nan)
            if not np.isnan(values).all() or (name == "fillage" and has_well_data):
                columns[name + units[quantity].column_suffix] = units[quantity].to_cells(values)
        return columns

    def format_metrics(self, index: int) -> dict[str, str]:
        """Return the formatted metrics of the card at `index`, by display name, in the units of its file."""
        units = get_display_units(self.cards[index].units)
        texts = {}
        for name, quantity in self.quantities.items():
            value = self.values[name][index]
            if not math.isnan(value):
                display_name = name.replace("_", " ").replace("goodman", "Goodman")
                texts[display_name] = units[quantity].format_value(value)
        return texts

    def find_overloaded_tapers(self, index: int) -> dict[int, float]:
        """Return the Goodman loading of each taper that exceeds its limit, by its number from the top."""
        well = self.cards[index].well
        taper_numbers = range(1, len(well.strengths) + 1) if well else ()
        loadings = {number: self.values[f"taper_{number}_goodman"][index] for number in taper_numbers}
        return {number: loading for number, loading in loadings.items() if loading > 1}

    def _add_size_metrics(self) -> None:
        scaled_indices = (
            index for index, card in enumerate(self.cards) if not card.error and not is_shape_only(card)
        )
        for indices, position, load, _ in batch_cards(self.cards, scaled_indices):
            is_downhole = [self.cards[index].is_downhole for index in indices]
            self.values["stroke"][indices] = np.where(is_downhole, np.nan, np.ptp(position, axis=1))
            self.values["peak_load"][indices] = load.max(1)
            self.values["min_load"][indices] = load.min(1)

    def _add_shape_metrics(self) -> None:
        solved_indices = (index for index, pump_card in enumerate(self.pump_cards) if not pump_card.error)
        for indices, position, load, _ in batch_cards(self.pump_cards, solved_indices):
            shape = measure_pump_shape(position, load)
            self.is_idle[indices] = is_idle = _is_idle(shape, [self.cards[index] for index in indices])
            self.upper_line[indices] = shape.upper_line
            self.lower_line[indices] = shape.upper_line - shape.fluid_load
            for name in ("fillage", "net_stroke", "gross_stroke", "tubing_movement"):
                self.values[name][indices] = getattr(shape, name)
            self.values["fluid_load"][indices] = np.where(
                is_idle, shape.max_gap.clip(min=0), shape.fluid_load
            )

    def _add_flow_metrics(self) -> None:
        wells = [card.well if card.units.is_known else None for card in self.cards]
        speed, plunger_diameter, discharge_pressure, inclination = (
            np.array([getattr(well, name, None) for well in wells], float)
            for name in ("strokes_per_min", "plunger_diameter", "discharge_pressure", "inclination")
        )
        area = np.pi * plunger_diameter**2 / 4
        discharge_pressure = discharge_pressure / 1000
        self.values["displacement"] = area * self.values["net_stroke"] * speed * 24 * 60
        intake_pressure = discharge_pressure - self.values["fluid_load"] / area
        # A deviated well's column is shorter than its rods, by an amount that is not given.
        is_valid = (inclination <= MAX_VERTICAL_INCLINATION_DEG) & (
            self.values["fillage"] >= MIN_MEASURABLE_FILLAGE
        )
        is_valid &= intake_pressure >= -MAX_INTAKE_DEFICIT_FRACTION * discharge_pressure
        self.values["intake_pressure"] = np.where(is_valid, intake_pressure.clip(min=0), np.nan)

    def _add_taper_metrics(self) -> None:
        solved_indices = (
            index
            for index, card in enumerate(self.cards)
            if not card.is_downhole and not self.pump_cards[index].error
        )
        described_indices = (
            index for index in solved_indices if (well := self.cards[index].well) and well.strengths
        )
        for indices, position, load, wells in batch_cards(self.cards, described_indices):
            area = np.array([[strength.area for strength in well.strengths] for well in wells])
            tensile = np.array([[strength.tensile for strength in well.strengths] for well in wells], float)
            loads = compute_rod_loads(position, load, wells)
            min_stress = loads.min(2) / area
            max_stress = loads.max(2) / area
            service_factor = np.array([[well.service_factor] for well in wells])
            # API RP 11BR's modified Goodman diagram, which starts at a minimum stress of 0.
            loading = max_stress / ((tensile / 1000 / 4 + 0.5625 * min_stress.clip(min=0)) * service_factor)
            for taper_index in range(area.shape[1]):
                stress_name = f"taper_{taper_index + 1}_stress"
                goodman_name = f"taper_{taper_index + 1}_goodman"
                self.quantities |= {stress_name: "stress", goodman_name: "fraction"}
                self.values[stress_name][indices] = max_stress[:, taper_index]
                self.values[goodman_name][indices] = loading[:, taper_index]


def _is_idle(shape: PumpShape, cards: Sequence[Card]) -> np.ndarray:
    """Return whether each pump card is only a line, or no wider than friction would make it."""
    rod_weights = np.array(
        [_sum_rod_weights_kn(card.well) if card.well and not card.is_downhole else np.nan for card in cards]
    )
    has_units = np.array([card.units.is_known for card in cards])
    negative_offset = shape.fluid_load - shape.upper_line  # the weight of the rods below a break
    return (
        (shape.max_gap < 0.3 * np.maximum(shape.fluid_load, negative_offset))
        | (shape.max_gap < MIN_FLUID_LOAD_KN) & has_units
        | (shape.max_gap < 0.15 * rod_weights) & (shape.upper_line < 0.05 * rod_weights)
    )


def _sum_rod_weights_kn(well: Well) -> float:
    return sum(rod.weight for rod in well.rods) / 1000


def get_deviation_warning(card: Card) -> str:
    """Return a warning if the well of `card` is too deviated for the wave equation, or an empty string."""
    if card.well and card.well.inclination > MAX_VERTICAL_INCLINATION_DEG:
        return "the well is deviated, and the rods' drag on the tubing remains in the pump card"
    return ""
