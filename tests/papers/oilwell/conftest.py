from typing import NamedTuple

import numpy as np
import pytest

from papers.oilwell.data import simulate
from papers.oilwell.data.wells import parse_well
from papers.oilwell.physics import rod_simulator


class Simulation(NamedTuple):
    wells: tuple
    pumps: tuple
    strokes: rod_simulator.Strokes


@pytest.fixture(scope="session")
def simulation():
    """Return the wells, pumps and noiseless strokes of each condition in four wells."""
    rng = np.random.default_rng(5)
    cases = []
    for _ in range(4):
        well_values, normal_pump = simulate.sample_well(rng)
        cases += [
            simulate.sample_condition(parse_well(well_values), normal_pump, condition, rng)
            for condition in simulate.CONDITION_RANGES
        ]
    wells, pumps = zip(*cases, strict=True)
    return Simulation(wells, pumps, rod_simulator.simulate_strokes(wells, pumps))
