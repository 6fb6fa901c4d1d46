"""HTML report sections with anomaly scores and anomaly maps."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from common.data.images import normalize_brightness
from common.inference.model import UNREADABLE, Model, Predictions
from common.reporting.examples import build_predictions_table, build_status_counts, to_data_url
from common.reporting.html import Block, Example, Figure, Gallery, Highlights, Section, Text
from common.reporting.plots import open_chart
from papers.weldpool.data.frames import load_frame
from papers.weldpool.prediction.anomaly import ANOMALY, ANOMALY_SCORE, overlay_anomaly_map

MAX_IMAGE_COUNT = 24
MAX_POINT_COUNT = 1000
SCORE_EXPLANATION = (
    "A score is a multiple of the limit, a threshold that was set on held-out good runs. "
    "Over 1 is an anomaly: unlike the good welds, though not always a defect."
)


def build_anomaly_sections(predictions: Predictions, model: Model) -> list[Section]:
    label_counts = Counter(filter(None, predictions.values["label"]))
    counts = Highlights({label: f"{label_counts[label]:,}" for label in model.card.outputs}, {ANOMALY: "bad"})
    readable_indices = np.flatnonzero(np.array(predictions.statuses) != UNREADABLE)
    figures: list[Block] = (
        [
            _plot_scores_by_frame(predictions, readable_indices),
            build_top_score_gallery(predictions, readable_indices),
        ]
        if len(readable_indices)
        else []
    )
    return [
        Section("Anomalies", [counts, Text(SCORE_EXPLANATION), *figures]),
        Section("Predictions", [build_status_counts(predictions), build_predictions_table(predictions)]),
    ]


def build_top_score_gallery(
    predictions: Predictions,
    indices: np.ndarray,
    true_labels: Sequence[str] = (),
    subset_name: str = "frames",
) -> Gallery:
    """Show the top-scoring frame of each segment of `indices`, so that one event cannot fill the gallery."""
    scores = predictions.more[ANOMALY_SCORE]
    peak_indices = _find_peak_indices(
        scores, indices, MAX_IMAGE_COUNT // 2 if true_labels else MAX_IMAGE_COUNT
    )

    def build_example(index: int) -> Example:
        image = overlay_anomaly_map(
            normalize_brightness(load_frame(predictions.samples.raw[index])), predictions.more["heat"][index]
        )
        lines = [
            f"true: {true_labels[index]}" if true_labels else "",
            predictions.notes[index],
            predictions.samples.ids[index],
        ]
        title = f"{predictions.values['label'][index]}, {scores[index]:.2f}"
        return Example([to_data_url(image)], title, lines, predictions.statuses[index])

    return Gallery(
        [build_example(index) for index in sorted(peak_indices, key=lambda index: -scores[index])],
        f"The highest scores among the {subset_name}. Amber regions exceed the limit, and red ones by far.",
    )


def _find_peak_indices(scores: np.ndarray, indices: np.ndarray, max_count: int) -> list[int]:
    """Split `indices` into at most `max_count` segments, and return the top-scoring index of each."""
    return [
        int(segment[scores[segment].argmax()])
        for segment in np.array_split(indices, min(max_count, len(indices)))
    ]


def _plot_scores_by_frame(predictions: Predictions, readable_indices: np.ndarray) -> Figure:
    peak_indices = _find_peak_indices(predictions.more[ANOMALY_SCORE], readable_indices, MAX_POINT_COUNT)
    with open_chart("The frames in input order. The dashed line is the limit.", (11, 2.3)) as (axes, figure):
        axes.plot(
            peak_indices, predictions.more[ANOMALY_SCORE][peak_indices], ".-", markersize=3, linewidth=1
        )
        axes.axhline(1, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel="frame", ylabel="anomaly score")
    return figure
