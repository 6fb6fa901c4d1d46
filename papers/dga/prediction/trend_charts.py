"""Charts of a transformer's gas concentrations over time, with their limits."""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from common.reporting.html import SEVERITY_COLORS, Figure
from common.reporting.plots import open_figure
from papers.dga.prediction import paper_insulation
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.standards.gases import STATUS_GASES

GAS_NAMES = ("hydrogen", "methane", "ethane", "ethylene", "acetylene", "carbon monoxide", "carbon dioxide")
LEVEL_COLOR = "#1c2530"
READING_COLOR = "#c3cad2"
# A history with more samples than this is drawn without markers.
MAX_MARKER_COUNT = 40
# A longer history is subsampled.
MAX_PLOTTED_SAMPLE_COUNT = 2000


class Panel(NamedTuple):
    """The title and the series of one subplot. Each array has a value for each plotted sample."""

    title: str
    readings: np.ndarray
    levels: np.ndarray
    watch_limits: np.ndarray
    alarm_limits: np.ndarray


def group_histories(batch: OilTestBatch) -> dict[str, list[int]]:
    """Return the indices of each transformer's dated samples, oldest first."""
    histories = defaultdict(list)
    for _, index in sorted(
        (day, index) for index, day in enumerate(batch.dates) if day and batch.transformer_keys[index]
    ):
        histories[batch.transformer_keys[index]].append(index)
    return histories


def plot_trend_chart(batch: OilTestBatch, history: list[int], title: str) -> Figure:
    """Plot the samples at the indices `history`, with a panel for each measured gas and one for CO2/CO."""
    status = batch.status
    degassing_dates = [batch.dates[index] for index in history if batch.oil_tests[index].is_degassed]
    history = history[:: -(1 + len(history) // MAX_PLOTTED_SAMPLE_COUNT)][::-1]
    days = np.array([batch.dates[index] for index in history], "datetime64[D]").astype(int)
    readings = batch.usable_gases[history]
    levels = status.trends.level[history]
    panels = [
        Panel(
            f"{gas}, {name}",
            readings[:, gas_index],
            levels[:, gas_index],
            status.limits.watch[history, gas_index],
            status.limits.alarm[history, gas_index],
        )
        for gas_index, (gas, name) in enumerate(zip(STATUS_GASES, GAS_NAMES, strict=True))
    ]
    ratios = paper_insulation.compute_co2_co_ratio(status)[history]
    panels.append(
        Panel(
            "CO2/CO, for the paper",
            ratios,
            ratios,
            np.full(len(days), np.nan),
            np.full(len(days), paper_insulation.LOW_RATIO),
        )
    )
    panels = [panel for panel in panels if not np.isnan(panel.readings).all()]

    column_count = 4 if len(panels) > 5 else 5
    row_count = 1 + (len(panels) > 5)
    height = 0.35 + 1.55 * row_count
    with open_figure("", (11.4, height)) as (canvas, figure):
        canvas.text(0, 1 - 0.2 / height, title, fontsize=12, weight="bold")
        grid = canvas.add_gridspec(
            row_count,
            column_count,
            left=0.055,
            right=0.995,
            top=1 - 0.55 / height,
            bottom=0.25 / height,
            wspace=0.3,
            hspace=0.55,
        )
        for panel_index, panel in enumerate(panels):
            axes = canvas.add_subplot(grid[panel_index])
            axes.set_title(panel.title, loc="left", fontsize=10, y=1)
            _draw_panel(axes, days, panel)
            for day in np.array(degassing_dates, "datetime64[D]").astype(int):
                axes.axvline(day, color=LEVEL_COLOR, ls=":", lw=1)
    return figure


def _draw_panel(axes: Axes, days: np.ndarray, panel: Panel) -> None:
    """Draw the limits and the levels of `panel`, and its raw readings if smoothing changed them."""
    for limits, severity in ((panel.watch_limits, "doubtful"), (panel.alarm_limits, "grave")):
        axes.plot(days, limits, color=SEVERITY_COLORS[severity], ls="--", lw=1.2, drawstyle="steps-post")
    is_measured = ~np.isnan(panel.readings)
    if (panel.readings != panel.levels)[is_measured].any():
        axes.plot(days[is_measured], panel.readings[is_measured], color=READING_COLOR, lw=0.6)
    axes.plot(
        days[is_measured],
        panel.levels[is_measured],
        color=LEVEL_COLOR,
        lw=1.3,
        marker="o" if len(days) <= MAX_MARKER_COUNT else "",
        ms=3,
        clip_on=False,
    )
    axes.set_ylim(0, 1.1 * np.nanmax([panel.readings, panel.alarm_limits], initial=1))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    tick_days = days[[0, -1]]
    first_tick, last_tick = axes.set_xticks(
        tick_days, [date.isoformat(day) for day in tick_days.astype("datetime64[D]").tolist()]
    )
    first_tick.label1.set_horizontalalignment("left")
    last_tick.label1.set_horizontalalignment("right")
