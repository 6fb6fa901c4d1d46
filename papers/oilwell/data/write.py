"""Writing of labeled cards and their wells, in a form that `read_cards` reads back unchanged."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from common.data.samples import Samples
from common.inference.writers import write_csv
from common.utils.io import find_unused_path, sanitize_file_name, write_text
from papers.oilwell.data.cards import Card
from papers.oilwell.data.units import GRAVITY
from papers.oilwell.data.wells import STEEL_SPECIFIC_GRAVITY
from papers.oilwell.physics.well import Rod, Strength, Well

# In kg/m³.
WATER_DENSITY = 1000


def write_cards(samples: Samples, directory: Path) -> None:
    """Write a subdirectory for each well, with its `cards.csv` and any `well.yaml`.

    The cards that are reserved for testing go below `test/`.
    """
    indices_by_well = defaultdict(list)
    for index, card in enumerate(samples.raw):
        if samples.targets[index] is not None and not card.error:
            well = card.well and card.well._replace(strokes_per_min=0)  # each card states its own
            split_name = "test" if samples.ids[index] in samples.test_ids else ""
            name = samples.groups[index] or card.well_name
            indices_by_well[split_name, name, well, card.units.is_known].append(index)
    for (split_name, name, well, _), indices in indices_by_well.items():
        well_directory = find_unused_path(directory / split_name / f"well-{sanitize_file_name(name)[:40]}")
        rows = [
            _serialize_card(samples.raw[index], index + 1, name, samples.targets[index]) for index in indices
        ]
        write_csv(well_directory / "cards.csv", {key: [row[key] for row in rows] for key in rows[0]})
        if well:
            write_text(well_directory / "well.yaml", yaml.safe_dump(_serialize_well(well), sort_keys=False))


def _serialize_card(card: Card, card_id: int, well_name: str, label: str) -> dict[str, Any]:
    """Return the table row of `card`, with each signal as a list in one cell."""
    speed = card.well.strokes_per_min if card.well else card.strokes_per_min
    row = {"card_id": card_id, "well": well_name, "label": label, "strokes_per_min": speed}
    row["card_type"] = "pump" if card.is_downhole else "surface"
    if card.units.is_known:
        row["position_unit"] = "m"
        row["load_unit"] = "kN"
    # The brackets keep a spreadsheet from taking a leading minus for a formula.
    signals = (f"[{' '.join(f'{value:.8g}' for value in signal)}]" for signal in (card.position, card.load))
    return row | dict(zip(("position", "load"), signals, strict=True))


def _serialize_well(well: Well) -> dict[str, Any]:
    """Return the keys of a well file that affect a diagnosis."""
    keys = {
        "damping_per_s": well.damping,
        "plunger_diameter_m": well.plunger_diameter,
        "max_inclination_deg": well.inclination,
        "rods_top_down": list(map(_serialize_rod, well.rods, well.strengths)),
    }
    return {key: value for key, value in keys.items() if value is not None}


def _serialize_rod(rod: Rod, strength: Strength) -> dict[str, float]:
    """Return the keys of a rod that has the submerged weight of `rod` when it is in water.

    A `Well` stores only the submerged weight, and not the fluid's density.
    """
    submerged_mass = rod.weight / GRAVITY / rod.length
    return {
        "diameter_m": math.sqrt(4 * strength.area / math.pi),
        "length_m": rod.length,
        "modulus_pa": rod.stiffness / strength.area,
        "sound_speed_m_per_s": rod.sound_speed,
        "weight_kg_per_m": max(
            submerged_mass + WATER_DENSITY * strength.area, submerged_mass / (1 - 1 / STEEL_SPECIFIC_GRAVITY)
        ),
    }
