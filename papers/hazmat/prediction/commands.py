"""The annotator of steering predictions."""

from pathlib import Path

import numpy as np

from common.inference.model import Model, Predictions
from papers.hazmat.data import preprocess


def annotate_predictions(predictions: Predictions, model: Model) -> None:
    # In-memory arrays have no recorded commands.
    """Add columns for the driver's commands and the image path, and zero the throttle of blind frames."""
    targets = predictions.samples.targets or [(np.nan, np.nan)] * len(predictions)
    commands = np.array(targets, float).round(4)
    for name, column in zip(model.paper.quantities, commands.T, strict=True):
        cells = np.where(np.isfinite(column), column.astype(object), np.array(None))
        predictions.extra[f"driver_{name}"] = cells.tolist()
    predictions.extra["image"] = [
        str(raw) if isinstance(raw, Path) else "" for raw in predictions.samples.raw
    ]
    for index, frame in enumerate(predictions.inputs):
        if predictions.values["angle"][index] is not None and preprocess.is_blind(frame.transpose(1, 2, 0)):
            predictions.values["throttle"][index] = 0.0
            predictions.add_warning(index, "unfamiliar", "the frame is black or covered")
