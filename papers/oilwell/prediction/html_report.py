"""The report of `predict --out x.html`: the wells by urgency, and then each well's cards."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from common.inference.model import Model, Predictions
from common.reporting.examples import build_predictions_table
from common.reporting.html import Example, Html, Section
from common.reporting.neighbors import MAX_SHOWN_CASE_COUNT, find_nearest_neighbors
from papers.oilwell.prediction.assessment import Assessment
from papers.oilwell.prediction.history import LoadChange
from papers.oilwell.prediction.plots import Plot, build_time_axis, plot_card, plot_fillage, plot_load_changes
from papers.oilwell.prediction.pump_metrics import PumpMetrics
from papers.oilwell.prediction.ranking import RankedWell, rank_wells
from papers.oilwell.prediction.recommendations import URGENCY_COLORS

MAX_LISTED_WELL_COUNT = 5000
MAX_PLOTTED_WELL_COUNT = 1000
MAX_OVERLAY_CARD_COUNT = 6
MAX_TREND_CARD_COUNT = 200


def build_well_sections(predictions: Predictions, model: Model) -> list[Section]:
    """Return the ranking of the wells, the plots of each well, and the table of all cards."""
    assessment: Assessment = predictions.findings
    metrics = assessment.metrics
    wells = rank_wells(predictions)
    summaries = [_summarize_well(predictions, well) for well in wells[:MAX_LISTED_WELL_COUNT]]
    similar_cards = _find_similar_cards(predictions, model, [well.current_index for well in wells])
    plotted_wells = [
        summary
        | {
            "metrics": metrics.format_metrics(well.current_index),
            "plots": [*_plot_cards(metrics, well), *_plot_trends(predictions, well)],
            "similar_cards": similar_cards.get(well.current_index, []),
        }
        for summary, well in zip(summaries, wells[:MAX_PLOTTED_WELL_COUNT], strict=False)
    ]
    loader = PackageLoader("papers.oilwell.prediction")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["css"] = lambda urgency: urgency.replace(" ", "-")
    ranking_html = environment.get_template("ranking.html").render(
        wells=summaries,
        well_count=len(wells),
        plotted_count=len(plotted_wells),
        colors=URGENCY_COLORS,
        newest_time=assessment.newest_time,
        counts=Counter(predictions.extra["urgency"][well.current_index] for well in wells),
        changed_count=sum(bool(well.changed_from) for well in wells),
    )
    wells_html = environment.get_template("wells.html").render(wells=plotted_wells, well_count=len(wells))
    return [
        Section("Wells by urgency", [Html(ranking_html)]),
        Section("Each well", [Html(wells_html)]),
        Section("Every card", [build_predictions_table(predictions)], is_collapsed=True),
    ]


def _summarize_well(predictions: Predictions, well: RankedWell) -> dict[str, Any]:
    return {
        "fillage_pct": None,
        "family": None,
        **predictions[well.current_index],
        "name": well.name,
        "card_count": len(well.card_indices),
        "taken": _format_time(predictions, well.current_index),
        "latest_error": well.latest_error,
        "changed_from": well.changed_from,
        "since": "" if well.change_index is None else _format_time(predictions, well.change_index),
    }


def _format_time(predictions: Predictions, index: int) -> str:
    time = predictions.samples.raw[index].timestamp
    return time.isoformat(" ", "minutes").removesuffix(" 00:00") if time else ""


def _plot_cards(metrics: PumpMetrics, well: RankedWell) -> list[Plot]:
    """Plot the deciding surface and pump card or, if that is unreadable, the last readable one."""
    readable_indices = [index for index in well.card_indices if not metrics.cards[index].error]
    if not readable_indices:
        return []
    shown_index = well.current_index if well.current_index in readable_indices else readable_indices[-1]
    other_indices = _subsample_evenly([index for index in readable_indices if index != shown_index])
    prefix = "" if shown_index == well.current_index else "last readable "
    plots = []
    for kind, cards in (("surface", metrics.cards), ("pump", metrics.pump_cards)):
        card = cards[shown_index]
        if not card.error and card.is_downhole == (kind == "pump"):
            title = f"{prefix}{kind} card".capitalize()
            plots.append(plot_card(title, card, [cards[index] for index in other_indices]))
    return plots


def _plot_trends(predictions: Predictions, well: RankedWell) -> list[Plot]:
    """Plot the fillage and the load changes of a well's last `MAX_TREND_CARD_COUNT` cards."""
    assessment: Assessment = predictions.findings
    indices = well.card_indices[-MAX_TREND_CARD_COUNT:]
    if len(indices) < 2:
        return []
    labels = predictions.values["label"]
    time_axis = build_time_axis(
        [predictions.samples.raw[index].timestamp for index in indices], assessment.newest_time
    )
    card_ids = predictions.samples.ids
    tooltips = [
        f"{_format_time(predictions, index) or card_ids[index]}: {labels[index] or 'unreadable'}"
        for index in indices
    ]
    urgencies = [assessment.recommendations[index].urgency for index in indices]
    plots = [plot_fillage(time_axis, assessment.metrics.values["fillage"][indices], urgencies, tooltips)]
    trends = assessment.trends
    if (trends.baseline_indices[indices] >= 0).any():
        is_baseline = np.isin(indices, trends.baseline_indices[indices])
        change = LoadChange(*(np.where(is_baseline, 0, line[indices]) for line in trends.since_baseline))
        changes = {"fluid load": change.fluid_load, "friction": change.friction, "offset": change.offset}
        plots.append(plot_load_changes(time_axis, changes))
    return plots


def _subsample_evenly(indices: list[int]) -> list[int]:
    """Return at most `MAX_OVERLAY_CARD_COUNT` of `indices`, including the first and the last."""
    offsets = np.linspace(0, len(indices) - 1, min(len(indices), MAX_OVERLAY_CARD_COUNT)).round().astype(int)
    return [indices[offset] for offset in offsets]


def _find_similar_cards(
    predictions: Predictions, model: Model, card_indices: Sequence[int]
) -> dict[int, list[Example]]:
    """Return the nearest training cards of the first few of `card_indices`, if the run stored them."""
    readable_indices = [index for index in card_indices if predictions.values["label"][index]]
    shown_indices = readable_indices[:MAX_SHOWN_CASE_COUNT]
    if not shown_indices:
        return {}
    neighbors = find_nearest_neighbors(model, *model.run_graph(predictions.inputs[shown_indices], "features"))
    return dict(zip(shown_indices, neighbors, strict=True)) if neighbors else {}
