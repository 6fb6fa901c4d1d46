"""The HTML report of steering predictions: commands over time, and saliency maps of the largest errors."""

import math

import cv2
import numpy as np

from common.inference.model import Model, Predictions
from common.reporting.examples import (
    build_examples,
    build_predictions_section,
    build_predictions_table,
    build_status_counts,
    to_data_url,
)
from common.reporting.html import Block, Figure, Gallery, Highlights, Section
from common.reporting.plots import open_chart
from common.reporting.saliency import render_occlusion_saliency
from papers.hazmat.data.preprocess import preprocess_frame

WORST_FRAME_COUNT = 9
MIN_WORST_FRAME_GAP = 20
OCCLUSION_GRID_SIZE = 8
MIN_FRAMES_PER_PLOT = 1000
MAX_PLOT_COUNT = 12


def build_report_sections(predictions: Predictions, model: Model) -> list[Section]:
    targets = np.array(predictions.samples.targets, float)
    errors = np.square(predictions.outputs - targets)
    is_valid = np.isfinite(errors).all(1)
    if not is_valid.any():
        return [build_predictions_section(model, predictions)]
    highlights = {
        f"{name} MSE": f"{mse:.4f}"
        for name, mse in zip(model.card.outputs, errors[is_valid].mean(0), strict=True)
    }
    highlights["angle MSE of a constant"] = f"{targets[is_valid, 0].var():.4f}"
    frames_per_plot = max(MIN_FRAMES_PER_PLOT, math.ceil(len(targets) / MAX_PLOT_COUNT))
    blocks: list[Block] = [Highlights(highlights), build_status_counts(predictions)]
    blocks += [
        _plot_commands(predictions, targets, slice(start, start + frames_per_plot))
        for start in range(0, len(targets), frames_per_plot)
    ]

    worst_indices = _select_worst_frames(np.where(is_valid, errors[:, 0], -1))
    target_texts = [f"angle {angle:.2f}, throttle {throttle:.2f}" for angle, throttle in targets.tolist()]
    examples = build_examples(model, predictions, worst_indices, target_texts)
    for example, index in zip(examples, worst_indices, strict=True):
        example.images = [*example.images, to_data_url(_render_saliency(model, predictions, index))]
    caption = "The largest angle errors. Red is where blurring the frame changes the angle most."
    return [
        Section("Driver and pilot", blocks),
        Section("The worst frames", [Gallery(examples, caption)]),
        Section("Predictions", [build_predictions_table(predictions)]),
    ]


def _plot_commands(predictions: Predictions, targets: np.ndarray, rows: slice) -> Figure:
    ids = predictions.samples.ids[rows]
    row_numbers = np.arange(len(targets))[rows] + 1
    is_flagged = np.array(predictions.statuses[rows]) != "ok"
    caption = f"Records {ids[0]} to {ids[-1]}. Gray marks those whose status is not ok."
    with open_chart(caption, (11, 3)) as (angle_axes, figure):
        grid = angle_axes.figure.add_gridspec(3)
        angle_axes.set_subplotspec(grid[:2])
        throttle_axes = angle_axes.figure.add_subplot(grid[2], sharex=angle_axes)
        for column, (axes, name) in enumerate(((angle_axes, "angle"), (throttle_axes, "throttle"))):
            axes.plot(row_numbers, targets[rows, column], label="driver", linewidth=0.9, color="#009e73")
            axes.plot(
                row_numbers, predictions.outputs[rows, column], label="pilot", linewidth=0.9, color="#0b62a4"
            )
            axes.fill_between(
                row_numbers,
                0,
                1,
                is_flagged,
                step="mid",
                color="#0002",
                lw=0.5,
                transform=axes.get_xaxis_transform(),
            )
            axes.set(ylabel=name, xmargin=0)
        angle_axes.tick_params(labelbottom=False)
        angle_axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        throttle_axes.set(xlabel="row")
    return figure


def _select_worst_frames(errors: np.ndarray) -> list[int]:
    """Return the indices of the largest `errors`, suppressing their neighbors in place.

    One steering mistake spans many frames, and is shown only once.
    """
    indices: list[int] = []
    while len(indices) < WORST_FRAME_COUNT and errors.max() >= 0:
        index = int(errors.argmax())
        indices.append(index)
        errors[max(0, index - MIN_WORST_FRAME_GAP) : index + MIN_WORST_FRAME_GAP] = -1
    return indices


def _render_saliency(model: Model, predictions: Predictions, index: int) -> np.ndarray:
    """Render how much the predicted angle changes when each cell of the frame is blurred."""

    def compute_angle_changes(frames: np.ndarray) -> np.ndarray:
        (commands,) = model.run_graph(
            np.array([preprocess_frame(frame, model.preprocess_config) for frame in frames]), "outputs"
        )
        return np.abs(commands[1:, 0] - commands[0, 0])

    frame = model.paper.picture(predictions.samples.raw[index], model.preprocess_config)
    return render_occlusion_saliency(
        frame, cv2.blur(frame, (61, 31)), OCCLUSION_GRID_SIZE, compute_angle_changes
    )
