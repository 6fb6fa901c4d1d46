"""Fault families. Data sources agree on the family far more often than on the subtype."""

from typing import Any

import numpy as np

from papers.dga.standards.gases import NORMAL

FAMILY_BY_CLASS = {
    NORMAL: NORMAL,
    "PD": "partial discharge",
    "D1": "discharge",
    "D2": "discharge",
    "T12": "thermal",
    "T3": "thermal",
}


def build_family_columns(
    values: dict[str, list[Any]], outputs: np.ndarray, classes: list[str]
) -> dict[str, list[Any]]:
    """Return the columns `family` and `family_confidence`.

    The confidence is the total probability of the family's classes. It is None where the label does not come
    from the model.
    """
    families = list(map(FAMILY_BY_CLASS.get, values["label"]))
    confidences = np.full(len(families), None)
    is_model_label = np.array(values["confidence"], float) >= 0
    for family in set(families) - {None}:
        row_mask = is_model_label & (np.array(families, object) == family)
        class_mask = [FAMILY_BY_CLASS.get(name) == family for name in classes]
        confidences[row_mask] = outputs[np.ix_(row_mask, class_mask)].sum(1, dtype=float).round(4).clip(max=1)
    return {"family": families, "family_confidence": confidences.tolist()}
