"""Plots for HTML reports and for TensorBoard."""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, PercentFormatter

from common.reporting.html import Figure

COLORS = ["#0b62a4", "#d55e00", "#009e73", "#b0559a", "#e69f00", "#56b4e9", "#5b6775", "#000000"]
STYLE = {
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.axisbelow": True,
    "font.size": 9,
    "grid.color": "#e4e8ed",
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser renders the text, so every writing system works.
    "svg.hashsalt": "fieldnets",
    "text.parse_math": False,
}


Layout = Literal["constrained"] | None


@contextmanager
def _open_canvas(size: tuple[float, float], layout: Layout) -> Iterator[Canvas]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Canvas(figsize=size, layout=layout)


@contextmanager
def _open_axes(size: tuple[float, float]) -> Iterator[Axes]:
    with _open_canvas(size, "constrained") as canvas:
        yield canvas.add_subplot()


@contextmanager
def open_chart(caption: str, size: tuple[float, float] = (5.6, 3.2)) -> Iterator[tuple[Axes, Figure]]:
    """Yield axes to draw on, and a `Figure` block that receives the SVG when the context exits."""
    with open_figure(caption, size, "constrained") as (canvas, block):
        yield canvas.add_subplot(), block


@contextmanager
def open_figure(
    caption: str, size: tuple[float, float], layout: Layout = None
) -> Iterator[tuple[Canvas, Figure]]:
    """Yield an empty canvas for several axes, and a `Figure` block as in `open_chart`.

    Without a `layout`, rendering takes half the time.
    """
    block = Figure("", caption)
    svg = io.BytesIO()
    with _open_canvas(size, layout) as canvas:
        yield canvas, block
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    block.data_url = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def plot_curves(
    lines: Mapping[str, tuple[np.ndarray, np.ndarray]], metric_name: str, caption: str, x_label: str = "epoch"
) -> Figure:
    """Plot the mean and the range over seeds of each of `lines`.

    A line is a pair of its epochs and its values, which have the shape (seed, epoch).
    """
    with open_chart(caption) as (axes, figure):
        for name, (epochs, values) in lines.items():
            (line,) = axes.plot(epochs, values.mean(0), label=name, marker="o" if len(epochs) < 3 else "")
            axes.fill_between(epochs, values.min(0), values.max(0), color=line.get_color(), alpha=0.15, lw=0)
        axes.set(xlabel=x_label, ylabel=metric_name)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if "accuracy" in metric_name:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend()
    return figure


def render_confusion_matrix(counts: np.ndarray, classes: list[str]) -> np.ndarray:
    """Render the confusion matrix `counts` as an RGB image for TensorBoard."""
    row_fractions = counts / counts.sum(1, keepdims=True).clip(min=1)
    side_inches = min(3 + 0.35 * len(classes), 16)
    with _open_axes((side_inches, side_inches)) as axes:
        axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(classes)), classes, rotation=90)
        axes.set_yticks(range(len(classes)), classes)
        axes.set(xlabel="predicted class", ylabel="true class")
        axes.grid(False)
        for row, column in np.argwhere(counts):
            color = "white" if row_fractions[row, column] > 0.55 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color)
        return _to_rgb_array(axes)


def render_image_grid(images: Sequence[np.ndarray], titles: Sequence[str], column_count: int) -> np.ndarray:
    """Render grayscale or RGB `images` under their `titles` as one RGB image for TensorBoard."""
    row_count = math.ceil(len(images) / column_count)
    with _open_axes((2.2 * column_count, 2.2 * row_count)) as grid_axes:
        grid_axes.set_axis_off()
        grid_axes.figure.set_layout_engine("none")  # type: ignore[union-attr]
        for index, (image, title) in enumerate(zip(images, titles, strict=True)):
            row, column = divmod(index, column_count)
            left = (column + 0.03) / column_count
            bottom = 1 - (row + 0.98) / row_count
            axes = grid_axes.figure.add_axes((left, bottom, 0.94 / column_count, 0.8 / row_count))
            axes.imshow(image, cmap="gray", vmin=0, vmax=255)
            axes.set_title(title, fontsize=9, y=1)
            axes.set_axis_off()
        return _to_rgb_array(grid_axes)


def _to_rgb_array(axes: Axes) -> np.ndarray:
    canvas = FigureCanvasAgg(axes.figure)  # type: ignore[arg-type]
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
