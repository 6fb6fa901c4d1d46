"""The HTML report of `predict --out x.html`. Its colors encode only the equipment's condition."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from common.inference.model import Predictions
from common.reporting.examples import build_predictions_table
from common.reporting.html import Block, Cell, Highlights, Section, Table, Text
from common.utils.text import format_count
from papers.dga.prediction.actions import ACTIONS, ROUTINE
from papers.dga.prediction.diagrams import plot_duval_diagrams
from papers.dga.prediction.evidence import format_ppm
from papers.dga.prediction.fleet import Fleet
from papers.dga.prediction.trend_charts import group_histories, plot_trend_chart
from papers.dga.prediction.unit_table import describe_findings, get_display_name
from papers.dga.standards.gases import CLASSES, STATUS_GASES

MAX_RANKED_ROW_COUNT = 100
MAX_GAS_LEVEL_ROW_COUNT = 25
MAX_TREND_CHART_COUNT = 8
MAX_DETAILED_GAS_COUNT = 3
RELIABILITY_BY_STATUS = {
    "ok": "reliable",
    "uncertain": "uncertain",
    "unfamiliar": "unlike the training data",
    "unreadable": "none",
}


def build_report_sections(predictions: Predictions) -> list[Section]:
    """Return the report's sections: actions, gas levels, trends, Duval diagrams and all samples."""
    fleet: Fleet = predictions.findings
    sections = [
        Section("What to do", _build_action_blocks(predictions, fleet)),
        Section("Gas levels", _build_level_blocks(predictions, fleet)),
    ]
    if charts := _build_trend_blocks(predictions, fleet):
        sections.append(Section("Gas trends", charts))
    if figures := plot_duval_diagrams(fleet):
        text = (
            "The proportions of the gases tell the kind of fault. A point is a unit, and its number the rank."
        )
        sections.append(Section("Duval's diagrams", [Text(text), *figures]))
    return [
        *sections,
        Section("What the actions mean", _build_legend_blocks()),
        Section("All samples", [_build_sample_table(predictions)], is_collapsed=True),
    ]


def _build_action_blocks(predictions: Predictions, fleet: Fleet) -> list[Block]:
    """Return the count of each action, and the tables of non-routine and routine transformers."""
    ranked_indices = fleet.ranked_indices
    counts = Counter(fleet.actions[index] for index in ranked_indices)
    metrics = {action.name: f"{counts[action]:,}" for action in ACTIONS if counts[action]}
    if overdue_count := sum(fleet.is_overdue[index] for index in ranked_indices):
        metrics["overdue for a sample"] = f"{overdue_count:,}"
    text = (
        f"{format_count(len(ranked_indices), 'unit')} on {fleet.today}, "
        f"from {format_count(len(predictions), 'sample')}. "
        "Units with the same action are in the order of the gas that they would hold in a year."
    )
    severities = {action.name: action.severity for action in ACTIONS}
    blocks: list[Block] = [Highlights(metrics, severities), Text(text)]
    if flagged_indices := [index for index in ranked_indices if fleet.actions[index] != ROUTINE]:
        header = "rank", "unit", "action", "finding", "why", "trust in the diagnosis"
        rows = [
            _build_action_row(predictions, fleet, index) for index in flagged_indices[:MAX_RANKED_ROW_COUNT]
        ]
        blocks.append(
            Table(
                header,
                rows,
                _describe_truncation(MAX_RANKED_ROW_COUNT, flagged_indices),
                widths=(4, 12, 12, 22, 28, 22),
            )
        )
    if routine_indices := [index for index in ranked_indices if fleet.actions[index] == ROUTINE]:
        routine_indices.sort(key=lambda index: fleet.due_dates[index] or date.max)
        rows = [
            _build_routine_row(predictions, fleet, index) for index in routine_indices[:MAX_RANKED_ROW_COUNT]
        ]
        columns = "rank", "unit", "action", "finding", "last sample", "next sample by"
        truncation_note = _describe_truncation(MAX_RANKED_ROW_COUNT, routine_indices)
        caption = f"Routine units, in the order of their next sample. {truncation_note}"
        blocks.append(Table(columns, rows, caption, widths=(4, 24, 10, 28, 14, 20)))
    return blocks


def _build_routine_row(predictions: Predictions, fleet: Fleet, index: int) -> tuple[Any, ...]:
    due_text = f"{fleet.due_dates[index] or 'within a year'}{', overdue' if fleet.is_overdue[index] else ''}"
    action = Cell(ROUTINE.name, severity=ROUTINE.severity)
    findings = "; ".join(describe_findings(predictions, index))
    return (
        fleet.ranks[index],
        get_display_name(predictions, index),
        action,
        findings,
        fleet.batch.oil_tests[index].day,
        due_text,
    )


def _build_action_row(predictions: Predictions, fleet: Fleet, index: int) -> tuple[Any, ...]:
    """Return the table row of the non-routine transformer that the sample at `index` represents."""
    action = fleet.actions[index]
    day = fleet.batch.oil_tests[index].day
    due_date = fleet.due_dates[index]
    due_text = (
        f"sample by {_format_nonbreaking_date(due_date)}"
        if due_date
        else f"sample within {format_count(action.interval_days, 'day')}"
    )
    main_finding, *other_findings = describe_findings(predictions, index)
    evidence = predictions.extra["evidence"][index].split("; ")
    if remaining_gases := [text.split()[0] for text in evidence[MAX_DETAILED_GAS_COUNT:]]:
        evidence[MAX_DETAILED_GAS_COUNT:] = [f"also {', '.join(remaining_gases)}"]
    if fleet.insulation_findings[index] and predictions.extra["co2_co"][index]:
        evidence.append(f"CO2/CO {predictions.extra['co2_co'][index]:g}")
    warnings = [
        note for note in predictions.notes[index].split("; ") if note != fleet.insulation_findings[index]
    ]
    return (
        fleet.ranks[index],
        Cell(get_display_name(predictions, index), [_format_nonbreaking_date(day) if day else ""]),
        Cell(action.name, [due_text, "overdue" if fleet.is_overdue[index] else ""], action.severity),
        Cell(main_finding, other_findings),
        Cell("", evidence),
        Cell(RELIABILITY_BY_STATUS[predictions.statuses[index]], [_expand_class_names("; ".join(warnings))]),
    )


def _build_level_blocks(predictions: Predictions, fleet: Fleet) -> list[Block]:
    """Return the table of gas concentrations, with cells colored where they exceed a limit."""
    status = fleet.batch.status
    ranked_indices = fleet.ranked_indices[:MAX_GAS_LEVEL_ROW_COUNT]
    levels = status.trends.level
    measured_gases = np.flatnonzero(~np.isnan(levels[ranked_indices]).all(0)).tolist()
    severities = np.select(
        [status.is_very_high[ranked_indices], status.is_high[ranked_indices]], ["grave", "doubtful"], ""
    )
    rows = [
        (
            fleet.ranks[index],
            get_display_name(predictions, index),
            *(
                None
                if np.isnan(levels[index, gas])
                else Cell(format_ppm(levels[index, gas]), severity=gas_severities[gas])
                for gas in measured_gases
            ),
            predictions.extra["co2_co"][index],
            predictions.extra["ieee_status"][index],
        )
        for index, gas_severities in zip(ranked_indices, severities, strict=True)
    ]
    header = "rank", "unit", *(STATUS_GASES[gas] for gas in measured_gases), "CO2/CO", "IEEE status"
    text = f"In ppm. Yellow has reached {_describe_limits(fleet)}."
    return [
        Text(text),
        Table(header, rows, _describe_truncation(MAX_GAS_LEVEL_ROW_COUNT, fleet.ranked_indices)),
    ]


def _build_trend_blocks(predictions: Predictions, fleet: Fleet) -> list[Block]:
    """Return trend charts for the highest-ranked transformers that have samples on several dates."""
    batch = fleet.batch
    histories = {
        key: rows
        for key, rows in group_histories(batch).items()
        if batch.dates[rows[0]] != batch.dates[rows[-1]]
    }
    charted_indices = [index for index in fleet.ranked_indices if batch.transformer_keys[index] in histories]
    text = (
        f"In ppm. The yellow line is {_describe_limits(fleet)}. "
        "Under a CO2/CO of 3, much CO points to overheated "
        "paper. A monitor's single readings are gray, and a dotted line is a degassing. "
        f"{_describe_truncation(MAX_TREND_CHART_COUNT, charted_indices)}"
    )
    charts = [
        plot_trend_chart(
            batch,
            histories[batch.transformer_keys[index]],
            f"{fleet.ranks[index]}. {get_display_name(predictions, index)[:80]}: {fleet.actions[index].name}",
        )
        for index in charted_indices[:MAX_TREND_CHART_COUNT]
    ]
    return [Text(text), *charts] if charts else []


def _build_legend_blocks() -> list[Block]:
    rows = [(Cell(action.name, severity=action.severity), action.advice) for action in ACTIONS]
    text = (
        "The actions support an engineer's judgement and do not replace it. The trust in a diagnosis says "
        "whether the fault is rightly named, and never whether the unit is healthy."
    )
    return [Table(("action", "meaning"), rows), Text(text)]


def _build_sample_table(predictions: Predictions) -> Table:
    """Return the table of all predictions.

    The `status` column is renamed to disable its coloring, which would show a green `ok` for a faulty
    transformer.
    """
    table = build_predictions_table(predictions)
    return replace(
        table, header=["status of the answer" if name == "status" else name for name in table.header]
    )


def _describe_limits(fleet: Fleet) -> str:
    company_clause = ", or your own limits where you gave them" if fleet.batch.company_limits else ""
    return f"IEEE's 90th percentile of transformers in service, and red its 95th{company_clause}"


def _describe_truncation(max_count: int, indices: list[int]) -> str:
    """Return a caption that says that only `max_count` of `indices` are shown, or "" if all are."""
    if len(indices) > max_count:
        return f"The first {max_count} of {len(indices):,}; --out FILE.xlsx saves all the units."
    return ""


def _expand_class_names(note: str) -> str:
    """Replace the class code after "could also be" in `note` with its description."""
    return re.sub(r"(?<=could also be )\w+", lambda code: CLASSES.get(code[0], code[0]), note)


def _format_nonbreaking_date(day: date) -> str:
    """Format `day` as an ISO date with non-breaking hyphens."""
    return str(day).replace("-", "\N{NON-BREAKING HYPHEN}")
