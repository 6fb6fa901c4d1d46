"""Duval's triangles and pentagon, with one point per transformer in the color of its action."""

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from common.reporting.html import SEVERITY_COLORS, Figure
from common.reporting.plots import open_figure
from papers.dga.data.oil_test import TAP_CHANGER
from papers.dga.prediction.fleet import Fleet
from papers.dga.prediction.other_equipment import NON_ARCING_TAP_CHANGERS
from papers.dga.prediction.unit_table import TAP_CHANGER_ZONE_DESCRIPTIONS, ZONE_DESCRIPTIONS
from papers.dga.standards import classical_methods
from papers.dga.standards.fluids import MINERAL
from papers.dga.standards.gases import FAULT_GASES

MAX_ANNOTATED_POINT_COUNT = 10
MAX_POINT_COUNT = 3000
FIGURE_SIZE_INCHES = (5.6, 5.2)
FOREGROUND_COLOR = "#46515e"
BACKGROUND_COLOR = "#f3f6f9"
BORDER_COLOR = "#aab4bf"
# The vertices at 100% of CH4, C2H4 and C2H2.
TRIANGLE_CORNERS = np.array([[0.5, 0.75**0.5], [1, 0], [0, 0]])
# Label positions for zones that are too small to contain their label.
EXTERNAL_LABEL_POSITIONS = {"PD": (0.44, 0.85)}
TRIANGLES = {
    MINERAL: ("Triangle 1, for mineral oil", classical_methods.classify_triangle_1),
    TAP_CHANGER: ("Triangle 2, for tap changers", classical_methods.classify_triangle_2),
    **{
        name: (f"Triangle 1, for {name}s", classical_methods.classify_triangle_1)
        for name in NON_ARCING_TAP_CHANGERS
    },
    **{
        fluid: (f"Triangle 3, for {fluid}", method)
        for fluid, method in classical_methods.TRIANGLE_3_BY_FLUID.items()
    },
}
Point = tuple[float, float]


def plot_duval_diagrams(fleet: Fleet) -> list[Figure]:
    """Plot a triangle for each equipment type in `fleet`, and also a pentagon for mineral oil.

    The diagrams have no normal zone, so mineral oil is plotted only where a fault gas is elevated.
    """
    batch = fleet.batch
    figures = []
    is_plotted = (fleet.zones != "") & (fleet.assessment.is_suspect | ~batch.is_mineral)
    for equipment in TRIANGLES:
        indices = [
            index
            for index in fleet.ranked_indices
            if is_plotted[index] and batch.equipment[index] == equipment
        ][:MAX_POINT_COUNT]
        if indices:
            figures.append(_plot_triangle(fleet, indices, equipment))
            if equipment == MINERAL:
                figures.append(_plot_pentagon(fleet, indices))
    return figures


def _plot_triangle(fleet: Fleet, indices: list[int], equipment: str) -> Figure:
    title, method = TRIANGLES[equipment]
    borders, labels = _compute_zone_layout(method)
    descriptions = TAP_CHANGER_ZONE_DESCRIPTIONS if equipment == TAP_CHANGER else ZONE_DESCRIPTIONS
    caption = f"{title}. {_format_legend(labels, descriptions)}"
    with open_figure(caption, FIGURE_SIZE_INCHES) as (canvas, figure):
        axes = canvas.add_axes((0, 0, 1, 1), xlim=(-0.1, 1.1), ylim=(-0.1, 0.95))
        axes.fill(*TRIANGLE_CORNERS.T, facecolor=BACKGROUND_COLOR, edgecolor=FOREGROUND_COLOR, lw=0.8)
        axes.add_collection(LineCollection(list(borders), color=BORDER_COLOR, lw=0.8, capstyle="round"))
        for gas, (x, y) in zip(("CH4", "C2H4", "C2H2"), TRIANGLE_CORNERS, strict=True):
            labels[f"100% {gas}"] = x, y + (0.05 if y else -0.04)
        percentages = classical_methods.compute_percentages(
            *fleet.batch.status.trends.level[indices].T[[1, 3, 4]]
        )
        _draw_transformers(axes, percentages.T / 100 @ TRIANGLE_CORNERS, labels, fleet, indices)
    return figure


def _compute_zone_layout(method: classical_methods.ClassicalMethod) -> tuple[np.ndarray, dict[str, Point]]:
    """Return the zone borders as line segments in steps of 1%, and the position of each zone's label.

    Both are derived by evaluating `method` on a lattice, so the diagram always matches the classification.
    """

    def classify_points(percentages: np.ndarray) -> np.ndarray:
        return method(percentages[:, [0, 0, 0, 1, 2]])

    lattice = np.array(
        [(ch4, c2h4, 100 - ch4 - c2h4) for ch4 in range(101) for c2h4 in range(101 - ch4)], float
    )
    borders = []
    for direction in range(3):
        step = np.roll([1, -1, 0], direction)
        normal_offset = np.roll([0.1, 0.1, -0.2], direction)
        starts = lattice[(lattice + step / 2 - abs(normal_offset) > 0).all(1)]
        starts = starts[
            classify_points(starts + step / 2 + normal_offset)
            != classify_points(starts + step / 2 - normal_offset)
        ]
        borders.append(np.stack([starts, starts + step], 1))

    cell_centers = lattice[lattice[:, 2] > 0] + np.array([1, 1, -2]) / 3
    zones = classify_points(cell_centers)
    positions = cell_centers / 100 @ TRIANGLE_CORNERS
    labels = {}
    for zone in np.unique(zones).tolist():
        x, y = positions[zones == zone].T
        height = np.quantile(y, 0.5, method="nearest")
        labels[zone] = EXTERNAL_LABEL_POSITIONS.get(zone, (np.median(x[np.isclose(y, height)]), height))
    return np.concatenate(borders) / 100 @ TRIANGLE_CORNERS, labels


def _plot_pentagon(fleet: Fleet, indices: list[int]) -> Figure:
    caption = f"Pentagon 1, for mineral oil, from all five gases. {_format_legend(['S'], ZONE_DESCRIPTIONS)}"
    with open_figure(caption, FIGURE_SIZE_INCHES) as (canvas, figure):
        axes = canvas.add_axes((0, 0, 1, 1), xlim=(-48, 48), ylim=(-41, 48))
        labels = {}
        for zone, corners in classical_methods.PENTAGON_1.items():
            axes.fill(*np.transpose(corners), facecolor=BACKGROUND_COLOR, edgecolor=BORDER_COLOR, lw=0.8)
            labels[zone] = tuple(np.mean({"PD": [(-4, 29)], "S": [(-20, 14)]}.get(zone, corners), axis=0))
        for gas, angle in zip(FAULT_GASES, classical_methods.PENTAGON_ANGLES, strict=True):
            labels[gas] = 44 * np.cos(angle), 44 * np.sin(angle)
        points = classical_methods.compute_pentagon_centroid(fleet.batch.status.trends.level[indices, :5])
        _draw_transformers(axes, points, labels, fleet, indices)
    return figure


def _format_legend(zones: Iterable[str], descriptions: Mapping[str, str]) -> str:
    return "; ".join(f"{zone}: {descriptions[zone]}" for zone in sorted(zones)) + "."


def _draw_transformers(
    axes: Axes, points: np.ndarray, labels: dict[str, Point], fleet: Fleet, indices: list[int]
) -> None:
    """Draw `points`, the text `labels`, and a rank annotation for each of the most urgent transformers."""
    colors = [SEVERITY_COLORS[fleet.actions[index].severity] for index in indices]
    marker_size = 45 if len(indices) < 50 else 12
    # Reverse the order, so that the most urgent point is drawn on top.
    x, y = points[::-1].T
    axes.scatter(x, y, marker_size, colors[::-1], lw=0.4, ec="white", zorder=3)
    label_box = {"facecolor": "white", "alpha": 0.7, "lw": 0, "pad": 1} if len(indices) >= 50 else None
    for name, position in labels.items():
        axes.text(
            *position,
            name,
            ha="center",
            va="center",
            color=FOREGROUND_COLOR,
            fontsize=10,
            zorder=4,
            bbox=label_box,
        )

    ranked_points = [
        (fleet.ranks[index], point)
        for index, point in zip(indices, points, strict=True)
        if not np.isnan(point).any()
    ]
    ranked_points = ranked_points[:MAX_ANNOTATED_POINT_COUNT]
    min_distance = np.ptp(axes.get_xlim()) / 22
    character_positions = [
        (x + (offset - len(name) / 2 + 0.5) * min_distance / 3, y)
        for name, (x, y) in labels.items()
        for offset in range(len(name))
    ]
    occupied_points = [*character_positions, *(point for _, point in ranked_points)]
    for rank, point in ranked_points:
        occupied_points.append(find_label_position(point, np.array(occupied_points), min_distance))
        arrow_style = {"arrowstyle": "-", "color": FOREGROUND_COLOR, "lw": 0.6, "shrinkA": 0, "shrinkB": 2}
        rank_box = {
            "boxstyle": "round,pad=0.2",
            "facecolor": "white",
            "edgecolor": FOREGROUND_COLOR,
            "lw": 0.6,
        }
        axes.annotate(
            str(rank),
            tuple(point),
            occupied_points[-1],
            ha="center",
            va="center",
            weight="bold",
            arrowprops=arrow_style,
            bbox=rank_box,
            zorder=5,
        )
    axes.set_aspect("equal")
    axes.set_axis_off()


def find_label_position(point: np.ndarray, occupied_points: np.ndarray, min_distance: float) -> Point:
    """Return the candidate position closest to `point` that is `min_distance` from all `occupied_points`.

    If no candidate has that clearance, return the one with the largest clearance.
    """
    polar_offsets = product((1.1, 1.7, 2.3, 3), np.radians(np.arange(45, 405, 30)))
    candidates = point + min_distance * np.array(
        [(radius * np.cos(angle), radius * np.sin(angle)) for radius, angle in polar_offsets]
    )
    clearances = np.linalg.norm(candidates[:, None] - occupied_points, axis=2).min(1)
    return tuple(candidates[clearances.clip(max=min_distance).argmax()])
