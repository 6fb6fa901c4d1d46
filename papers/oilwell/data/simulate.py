"""The built-in dataset `simulated`: eleven conditions in each of 53 wells, as surface sensors record them."""

import csv
import math
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from papers.oilwell.data.units import GRAVITY
from papers.oilwell.data.wells import parse_well
from papers.oilwell.physics.rod_simulator import Pump, simulate_strokes
from papers.oilwell.physics.well import Well

WELL_COUNT = 53
CARDS_PER_CONDITION = 2
PARTED_ROD = "parted rod"
# The range of each parameter that a condition changes. The ranges start mild, so that the classes overlap.
CONDITION_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "normal": {},
    "insufficient liquid": {
        "gas_fraction": (0.1, 0.7),
        "intake_ratio": (0.005, 0.05),
        "retained_gas_fraction": (0, 0.1),
    },
    "gas interference": {
        "gas_fraction": (0.12, 0.7),
        "intake_ratio": (0.06, 0.35),
        "retained_gas_fraction": (0.1, 0.7),
    },
    "gas lock": {"gas_fraction": (1, 1.8), "intake_ratio": (0.08, 0.3), "retained_gas_fraction": (0.85, 1)},
    "travelling-valve leak": {"traveling_leak": (0.3, 1.4)},
    "standing-valve leak": {"standing_leak": (0.3, 1.4)},
    PARTED_ROD: {"fluid_load": (0, 0)},
    "top bump": {"top_bump": (0.01, 0.06)},
    "bottom bump": {"bottom_bump": (0.01, 0.06)},
    "plunger out of barrel": {"out_of_barrel": (0.05, 0.3)},
    "sand": {"sand_drag": (0.08, 0.4)},
}


def sample_well(rng: np.random.Generator) -> tuple[dict[str, Any], Pump]:
    """Return the values of a random well file, and the well's pump in normal condition."""
    depth = rng.uniform(800, 2200)
    top_diameter_index = rng.integers(2)
    section_count = rng.integers(1, 4)
    diameters = (25, 22, 19)[top_diameter_index : top_diameter_index + section_count]
    lengths = depth * rng.dirichlet(np.full(len(diameters), 8))
    plunger_diameter_mm = int(rng.choice((32, 38, 44) if depth > 1500 else (38, 44, 57)))
    values = {
        "strokes_per_min": round(rng.uniform(4, 8), 1),
        "damping_per_s": round(rng.uniform(0.3, 0.9), 2),
        "plunger_diameter_mm": plunger_diameter_mm,
        "rods_top_down": [
            {"diameter_mm": diameter, "length_m": round(length)}
            for diameter, length in zip(diameters, lengths.tolist(), strict=True)
        ],
    }
    fluid_load = 950 * GRAVITY * depth * rng.uniform(0.5, 1) * math.pi * (plunger_diameter_mm / 2000) ** 2
    is_anchored = rng.random() < 0.5
    elastic_travel = rng.uniform(0.03, 0.06) + (0 if is_anchored else fluid_load * depth / 2.4e8)
    return values, Pump(
        rng.uniform(2, 5), fluid_load, rng.uniform(0, 0.12), elastic_travel, rng.uniform(100, 900)
    )


def sample_condition(
    well: Well, normal_pump: Pump, condition: str, rng: np.random.Generator
) -> tuple[Well, Pump]:
    """Return the true well and pump under `condition`.

    Every pump has a little wear and gas, and the true damping differs from that in the well file.
    """
    wear_ranges = {
        "gas_fraction": (0, 0.08),
        "traveling_leak": (0, 0.12),
        "standing_leak": (0, 0.12),
        "fluid_load": (0.8, 1.1),
    }
    parameters = {
        key: rng.uniform(*bounds) for key, bounds in (wear_ranges | CONDITION_RANGES[condition]).items()
    }
    mean_speed = normal_pump.stroke * well.strokes_per_min / 30
    for key in parameters.keys() & {"traveling_leak", "standing_leak"}:
        parameters[key] *= mean_speed
    for key in parameters.keys() & {"fluid_load", "sand_drag"}:
        parameters[key] *= normal_pump.fluid_load
    well = well._replace(damping=well.damping * rng.uniform(0.75, 1.3))
    if condition == PARTED_ROD:
        remaining_fraction = rng.uniform(0.65, 1)
        rods = tuple(
            rod._replace(length=remaining_fraction * rod.length, weight=remaining_fraction * rod.weight)
            for rod in well.rods
        )
        well = well._replace(rods=rods)
    return well, normal_pump._replace(**parameters)


def write_dataset(directory: Path, seed: int) -> None:
    """Write the dataset's `cards.csv` and `wells.yaml` to `directory`."""
    write_wells(directory, seed, [list(CONDITION_RANGES) * CARDS_PER_CONDITION] * WELL_COUNT)


def write_wells(directory: Path, seed: int, histories: list[list[str]], last_day: date | None = None) -> None:
    """Write `cards.csv` and `wells.yaml`, with a well for each list of conditions in `histories`.

    With `last_day`, each well's cards are dated one day apart, up to that day.
    """
    rng = np.random.default_rng(seed)
    values_by_well = {}
    card_metadata = []
    cases = []
    for number, conditions in enumerate(histories, 1):
        name = f"W{number:02}"
        values_by_well[name], normal_pump = sample_well(rng)
        well = parse_well(values_by_well[name])
        for day_offset, condition in enumerate(conditions, 1 - len(conditions)):
            card_metadata.append(
                (name, condition, last_day + timedelta(day_offset)) if last_day else (name, condition)
            )
            cases.append(sample_condition(well, normal_pump, condition, rng))
    wells, pumps = zip(*cases, strict=True)
    strokes = simulate_strokes(wells, pumps, seed=seed)
    position = strokes.surface_position
    load = strokes.surface_load

    def sample_per_card(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (len(cases), 1))

    load = (
        load * sample_per_card(0.96, 1.04)
        + sample_per_card(-1, 1)
        + sample_per_card(0.03, 0.3) * rng.standard_normal(load.shape)
    )
    position = position + sample_per_card(0.0005, 0.003) * rng.standard_normal(load.shape)
    (directory / "wells.yaml").write_text(yaml.safe_dump(values_by_well, sort_keys=False))
    with (directory / "cards.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        point_numbers = range(1, load.shape[1] + 1)
        signal_columns = [
            f"{name}_{point_number}" for name in ("position_m", "load_kn") for point_number in point_numbers
        ]
        writer.writerow(["card_id", "well", "label", *(["date"] if last_day else []), *signal_columns])
        for number, row in enumerate(np.hstack([position.round(3), load.round(2)]).tolist()):
            writer.writerow([number + 1, *card_metadata[number], *row])
