"""The record of one dissolved gas analysis."""

import math
from datetime import date
from typing import Any, NamedTuple

from common.data.tables.equipment_id import EquipmentId
from papers.dga.data.degassing import NOT_RECORDED, Degassing
from papers.dga.standards.fluids import MINERAL
from papers.dga.standards.gases import GASES

MAIN_TANK = "main tank"
TAP_CHANGER = "tap changer"
# Unlike TAP_CHANGER, these two compartments do not arc in oil during normal switching.
VACUUM_TAP_CHANGER = "vacuum tap changer"
TAP_SELECTOR = "tap selector"
TAP_CHANGER_TYPES = TAP_CHANGER, VACUUM_TAP_CHANGER, TAP_SELECTOR


class StatedMetadata(NamedTuple):
    """The metadata in a sample's own table, before `join_histories` resolves it across all tables."""

    equipment_id: EquipmentId = EquipmentId()
    fluid: str = ""
    degassing: Degassing = NOT_RECORDED


class OilTest(NamedTuple):
    """The gas concentrations and metadata of one oil sample. Stored digests depend on the field order."""

    # Concentrations in ppm, in the order of GASES. A gas that was not measured is NaN.
    gases: tuple[float, ...]
    # The reason why the sample cannot be diagnosed.
    error: str = ""
    # Any other problem with the sample's row.
    warning: str = ""
    # A compartment other than the main tank has a separate id.
    transformer_id: str = ""
    day: date | None = None
    # The transformer's age in years.
    age: float = math.nan
    kilovolts: float = math.nan
    o2_n2: float = math.nan
    label: str = ""
    file: str = ""
    # The (header, cell) pairs that are copied to the output unchanged.
    extra_columns: tuple[tuple[str, Any], ...] = ()
    # MAIN_TANK, one of TAP_CHANGER_TYPES, or the file's text if that is not recognized.
    compartment: str = MAIN_TANK
    # One of the four standard fluids, or the file's text if that is not recognized.
    fluid: str = MINERAL
    # Whether this is the first sample since the oil was degassed, processed or changed.
    is_degassed: bool = False
    # For each of GASES, the detection limit in ppm if the gas was not detected (its value is 0), or else 0.
    detection_limits: tuple[float, ...] = (0.0,) * len(GASES)
    # The time of day, if stated. It orders an online monitor's readings.
    hour: float = 0.0
    stated: StatedMetadata = StatedMetadata()

    @property
    def transformer_key(self) -> str:
        """Return `transformer_id` in lower case and without whitespace."""
        return "".join(self.transformer_id.casefold().split())

    @property
    def is_mineral_main_tank(self) -> bool:
        """Return whether this is mineral oil from a main tank, which the model and IEEE's limits require."""
        return self.compartment == MAIN_TANK and self.fluid == MINERAL
