"""Detection of visible causes for a status other than `ok`."""

from pathlib import Path

import numpy as np

from common.data.samples import preprocess_each
from common.inference.model import UNCERTAIN, UNFAMILIAR, Model, Predictions
from papers.leaves.data.read import read_photo
from papers.leaves.data.scene import compute_background_descriptor, count_leaves, is_cluttered
from papers.leaves.data.segmentation import SEGMENTATION_SIZE

NO_CAUSE = ""
BUSY_BACKGROUND = "a busy background; lay one leaf on plain paper"
NO_LEAF = "no leaf stands out from the background"
# The segmentation does not distinguish a second leaf from a ruler or a label.
SEVERAL_OBJECTS = "several objects; show one leaf and nothing else"
CAUSES = NO_CAUSE, BUSY_BACKGROUND, NO_LEAF, SEVERAL_OBJECTS


def detect_cause(photo: np.ndarray, trained_on_busy_backgrounds: bool) -> str:
    """Return the one of `CAUSES` that `photo` shows. Nothing here can detect an unknown species."""
    if is_cluttered(compute_background_descriptor(photo)):
        return NO_CAUSE if trained_on_busy_backgrounds else BUSY_BACKGROUND
    return {0: NO_LEAF, 1: NO_CAUSE}.get(count_leaves(photo), SEVERAL_OBJECTS)


def add_cause_warnings(predictions: Predictions, model: Model) -> None:
    """Add the detected cause, if any, to the note of each prediction that is not `ok`."""
    metadata = model.card.facts

    def get_cause_index(file: Path) -> np.ndarray:
        cause = detect_cause(read_photo(file, SEGMENTATION_SIZE), bool(metadata.get("busy_backgrounds")))
        return np.array(CAUSES.index(cause))

    indices = [
        index for index, status in enumerate(predictions.statuses) if status in (UNCERTAIN, UNFAMILIAR)
    ]
    if indices:
        files = [predictions.samples.raw[index] for index in indices]
        cause_indices = preprocess_each(get_cause_index, files, (), np.int8).values
        for index, cause_index in zip(indices, cause_indices.tolist(), strict=True):
            if cause := CAUSES[cause_index]:
                predictions.add_warning(index, UNCERTAIN, f"likely cause: {cause}")
    for index, label in enumerate(predictions.values["label"]):
        if label in metadata.get("alone_on_background", ()):
            predictions.add_warning(
                index, UNCERTAIN, f"the background may have decided, as only {label} had that kind"
            )
