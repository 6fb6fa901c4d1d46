"""Families of conditions that one card cannot reliably tell apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from papers.oilwell.data import conditions
from papers.oilwell.prediction.recommendations import get_recommendation

INCOMPLETE_FILLAGE = "incomplete fillage"
VALVE_LEAK = "valve leak"
LOW_FLUID_LOAD = "low fluid load"
FAMILY_BY_CONDITION = {
    conditions.FLUID_POUND: INCOMPLETE_FILLAGE,
    conditions.GAS_INTERFERENCE: INCOMPLETE_FILLAGE,
    conditions.GAS_LOCK: INCOMPLETE_FILLAGE,
    conditions.TRAVELING_VALVE_LEAK: VALVE_LEAK,
    conditions.STANDING_VALVE_LEAK: VALVE_LEAK,
    conditions.PARTED_ROD: LOW_FLUID_LOAD,
    conditions.TUBING_LEAK: LOW_FLUID_LOAD,
    conditions.FLOWING_WELL: LOW_FLUID_LOAD,
}


def get_family(label: str) -> str:
    """Return the family of the condition that `label` names, or else `label` itself."""
    return FAMILY_BY_CONDITION.get(get_recommendation(label).condition, label)


def compute_family_columns(
    labels: Sequence[str | None], probabilities: np.ndarray, class_names: Sequence[str]
) -> dict[str, list[Any]]:
    """Return each label's family and the summed probability of its classes, or None without a label."""
    class_families = np.array([get_family(name) for name in class_names])
    is_same_family = class_families[:, None] == class_families
    member_mask = is_same_family[probabilities.argmax(1)]
    sums = probabilities.sum(1, dtype=float, where=member_mask).round(4).clip(max=1)
    return {
        "family": [label and get_family(label) for label in labels],
        "family_confidence": [label and total for label, total in zip(labels, sums.tolist(), strict=True)],
    }
