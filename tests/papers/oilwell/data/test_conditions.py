"""The physics of the simulated tubing leak, heavy oil and flowing well."""

import numpy as np
import pytest

from papers.oilwell.data import conditions
from papers.oilwell.data.conditions import FLOWING_WELL, HEAVY_OIL, NORMAL, TUBING_LEAK
from papers.oilwell.physics.rod_simulator import simulate_strokes

WELL_COUNT = 30


@pytest.fixture(scope="module")
def surface_loads():
    """Map each condition to its surface loads in the same wells."""
    rng = np.random.default_rng(0)
    wells = [conditions.sample_well(rng) for _ in range(WELL_COUNT)]
    normal_pumps = [conditions.sample_normal_pump(well, rng) for well in wells]
    names = NORMAL, TUBING_LEAK, HEAVY_OIL, FLOWING_WELL
    pumps = [
        conditions.apply_condition(well, pump, name, rng)
        for name in names
        for well, pump in zip(wells, normal_pumps, strict=True)
    ]
    loads = simulate_strokes(wells * len(names), pumps).surface_load
    return dict(zip(names, loads.reshape(len(names), WELL_COUNT, -1), strict=True))


def measure_lines(loads):
    """Return the mean loads over the middle of the upstroke and of the downstroke."""
    return loads[:, 35:75].mean(1), loads[:, 135:175].mean(1)


@pytest.mark.parametrize("condition", [TUBING_LEAK, FLOWING_WELL])
def test_lost_lift_narrows_card_and_keeps_rod_weight(surface_loads, condition):
    normal_upper, normal_lower = measure_lines(surface_loads[NORMAL])
    upper, lower = measure_lines(surface_loads[condition])
    assert (upper - lower < normal_upper - normal_lower).all()
    assert np.median(lower / normal_lower) > 1


def test_heavy_oil_widens_card_on_both_strokes(surface_loads):
    normal_upper, normal_lower = measure_lines(surface_loads[NORMAL])
    upper, lower = measure_lines(surface_loads[HEAVY_OIL])
    assert (upper > normal_upper).all()
    assert (lower < normal_lower).all()
    assert (lower > 0).all()
