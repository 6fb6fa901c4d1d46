"""The annotator of species predictions."""

import numpy as np

from common.inference.model import Model, Predictions
from papers.leaves.prediction.causes import add_cause_warnings

TOP_K = 5


def annotate_predictions(predictions: Predictions, model: Model) -> None:
    """Add columns for ranks 2 to `TOP_K` and for the OOD score, and add likely causes to the notes."""
    labels = predictions.values["label"]
    top_indices = (-predictions.outputs).argsort(1, kind="stable")[:, :TOP_K]
    probabilities = np.take_along_axis(predictions.outputs, top_indices, 1).astype(float).round(4)
    columns = {}
    for rank in range(1, top_indices.shape[1]):
        columns[f"label_{rank + 1}"] = [model.card.outputs[i] for i in top_indices[:, rank].tolist()]
        columns[f"confidence_{rank + 1}"] = probabilities[:, rank].tolist()
    columns["novelty"] = predictions.ood_scores.astype(float).round(3).tolist()
    # An unreadable photo has no label, and gets empty cells.
    for name, cells in columns.items():
        predictions.extra[name] = [label and cell for label, cell in zip(labels, cells, strict=True)]
    add_cause_warnings(predictions, model)
