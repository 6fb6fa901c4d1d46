"""Synthetic cards with known pump metrics, specified in inches and pounds."""

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.data.units import INCH, KILONEWTONS_PER_UNIT, Units
from papers.oilwell.data.wells import parse_well

LBF = KILONEWTONS_PER_UNIT["lbf"]
FIELD_UNITS = Units("in", "lbf")
RODS = [{"diameter_in": 0.875, "length_ft": 2000}, {"diameter_in": 0.75, "length_ft": 5000}]


def make_well(**overrides):
    return parse_well({"strokes_per_min": 6, "plunger_diameter_in": 1.25, "rods_top_down": RODS} | overrides)


def make_pump_card(barrel_travel=100, load=5000, fillage=1, tubing=0, point_count=400, **fields):
    """Return a parallelogram, whose stroke is `barrel_travel` plus the movement of the `tubing`."""
    valve_position = fillage * barrel_travel
    corners = [
        (0, 0),
        (tubing, 1),
        (barrel_travel + tubing, 1),
        (valve_position + tubing, 1),
        (valve_position, 0),
        (0, 0),
    ]
    corner_indices = np.arange(point_count) * 5 / point_count
    position, load_fraction = (
        np.interp(corner_indices, range(6), values) for values in zip(*corners, strict=True)
    )
    return Card(position * INCH, load_fraction * load * LBF, FIELD_UNITS, True, **fields)


def make_surface_card(min_load=8000, max_load=16_000, stroke=100, **fields):
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    load_fraction = (np.sin(angle) * 2 + 0.5).clip(0, 1)
    return Card(
        stroke * INCH * (1 - np.cos(angle)) / 2,
        (min_load + (max_load - min_load) * load_fraction) * LBF,
        FIELD_UNITS,
        **fields,
    )
