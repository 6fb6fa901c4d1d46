"""Diagnosis of tap changers and non-mineral fluids, to which the model and IEEE's limits do not apply."""

from typing import TYPE_CHECKING

import numpy as np

from papers.dga.data.oil_test import TAP_CHANGER, TAP_SELECTOR, VACUUM_TAP_CHANGER
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.standards.classical_methods import (
    TRIANGLE_3_BY_FLUID,
    classify_triangle_1,
    classify_triangle_2,
)
from papers.dga.standards.fluids import MINERAL
from papers.dga.standards.gases import NORMAL

if TYPE_CHECKING:
    from common.inference.model import Predictions

# With less than these ppm of each of CH4, C2H4 and C2H2, Triangle 2 would classify noise.
MIN_TRIANGLE_2_PPM = 150, 10, 10
# Any other zone's name is used as the label.
LABEL_BY_ZONE = {"N": NORMAL, "T1": "T12", "T2": "T12"}
NON_ARCING_TAP_CHANGERS = VACUUM_TAP_CHANGER, TAP_SELECTOR
TRIANGLES = TRIANGLE_3_BY_FLUID | dict.fromkeys(NON_ARCING_TAP_CHANGERS, classify_triangle_1)


def classify_zones(batch: OilTestBatch) -> np.ndarray:
    """Return each sample's zone in the triangle for its equipment, or "" if there is none."""
    zones = np.full(len(batch.oil_tests), "", object)
    fault_gases = batch.usable_gases[:, :5]
    for equipment, classify_triangle in TRIANGLES.items():
        row_mask = batch.equipment == equipment
        zones[row_mask] = classify_triangle(fault_gases[row_mask])
    row_mask = (batch.equipment == TAP_CHANGER) & (fault_gases[:, [1, 3, 4]] >= MIN_TRIANGLE_2_PPM).any(1)
    zones[row_mask] = classify_triangle_2(fault_gases[row_mask])
    return zones


def get_zone_columns(
    batch: OilTestBatch, is_suspect: np.ndarray, main_tank_zones: np.ndarray
) -> dict[str, list[str]]:
    """Return the columns of Triangles 1 to 3. `main_tank_zones` is Triangle 1 of mineral oil."""
    other_zones = classify_zones(batch)
    uses_triangle_1 = np.isin(batch.equipment, NON_ARCING_TAP_CHANGERS) & is_suspect
    return {
        "duval_triangle_1": np.where(uses_triangle_1, other_zones, main_tank_zones).tolist(),
        "duval_triangle_2": np.where(batch.equipment == TAP_CHANGER, other_zones, "").tolist(),
        "duval_triangle_3": np.where(
            np.isin(batch.equipment, list(TRIANGLE_3_BY_FLUID)), other_zones, ""
        ).tolist(),
    }


def override_predictions(predictions: "Predictions", batch: OilTestBatch, is_suspect: np.ndarray) -> None:
    """Replace the model's prediction with a Duval triangle's, except for mineral oil in a main tank.

    `is_suspect` marks the samples that have enough gas to indicate a fault.
    """
    zones = classify_zones(batch)
    for index in np.flatnonzero(batch.is_readable & ~batch.is_mineral).tolist():
        equipment = batch.equipment[index]
        zone = zones[index]
        if equipment == TAP_CHANGER:
            label, is_reliable, note = _diagnose_tap_changer(zone, batch.oil_tests[index].fluid)
        elif equipment in TRIANGLES:
            label, is_reliable, note = _diagnose_by_triangle(
                zone, equipment, is_suspect[index], batch.status.sample_status[index]
            )
            if equipment == TAP_SELECTOR:
                is_reliable = False
                note += "; a selector switch that arcs in oil forms C2H2 without a fault"
        else:
            label = ""
            is_reliable = False
            note = f"no method here judges '{equipment}'"
        predictions.values["label"][index] = LABEL_BY_ZONE.get(label, label) or None
        predictions.values["confidence"][index] = None
        predictions.statuses[index] = "ok" if is_reliable else "uncertain"
        predictions.notes[index] = note


def _diagnose_tap_changer(zone: str, fluid: str) -> tuple[str, bool, str]:
    """Return the label, whether its status is `ok`, and the note for a `zone` of Triangle 2."""
    if not zone:
        return "", False, "tap changer: too little gas for Duval's Triangle 2"
    note = "tap changer: judged by Duval's Triangle 2"
    if fluid != MINERAL:
        return zone, False, f"{note}, which is drawn for mineral oil"
    if zone == "N":
        return zone, True, note
    return zone, False, f"{note}; some designs work normally in zone {zone}"


def _diagnose_by_triangle(
    zone: str, equipment: str, is_suspect: bool, sample_status: int
) -> tuple[str, bool, str]:
    """Return the label, whether it is `ok`, and the note. Triangles 1 and 3 have no normal zone."""
    triangle = f"Duval's Triangle {3 if equipment in TRIANGLE_3_BY_FLUID else 1}"
    if is_suspect:
        return zone, bool(zone) and sample_status > 1, f"{equipment}: judged by {triangle}"
    if sample_status == 1:
        return NORMAL, True, f"{equipment}: within your limits"
    return "", False, f"{equipment}: {triangle} cannot tell whether there is a fault; give --limits"
