"""The HTML report of a monitored weld."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import PercentFormatter

from common.data.tables.read_report import ReadReport
from common.inference.model import UNCERTAIN, UNFAMILIAR, UNREADABLE, Model
from common.reporting.examples import to_data_url
from common.reporting.html import (
    Block,
    Example,
    Figure,
    Gallery,
    Highlights,
    Section,
    Table,
    Text,
    Verdict,
    write_html_report,
)
from common.reporting.plots import open_chart
from common.utils.text import format_count
from papers.weldpool.monitoring.alarms import ALARM, Event
from papers.weldpool.monitoring.frame_analyzer import (
    ARC,
    DROPPED,
    FLASH,
    FROZEN,
    MEASURED,
    NO_OUTLINE,
    NO_POOL,
    NO_TRIGGER,
    FrameResult,
)
from papers.weldpool.monitoring.verdict import MIN_NORMAL_FRACTION, decide_verdict, describe_coverage
from papers.weldpool.monitoring.weld_log import WeldLog, render_annotated_frame

NORMAL_COLOR = "#4fae7f"
FAULT_COLORS = ["#c62828", "#ef7d1a", "#7b3f00", "#e05a9c", "#0b62a4", "#000000"]
UNJUDGED_COLORS = {
    UNCERTAIN: "#ecd36b",
    UNFAMILIAR: "#a58bc4",
    MEASURED: "#7fa8d1",
    NO_OUTLINE: "#cfc6b8",
    FLASH: "#9fd3ec",
    FROZEN: "#4b9bb5",
    NO_POOL: "#5b6775",
    NO_TRIGGER: "#8994a1",
    UNREADABLE: "#2b333c",
    DROPPED: "#b9c1ca",
    ARC: "#e4e8ed",
}
VERDICT_RULE = (
    f"Any alarm fails a weld. It passes only if a model confidently classifies {MIN_NORMAL_FRACTION:.0%} of "
    "its frames as normal, almost none is faulty, there is no burst of faults, and no segment was lost or "
    "unjudged."
)


def write_report(
    path: Path, weld: WeldLog, model: Model | None, source: str, read_report: ReadReport = ()
) -> None:
    sections = [
        _build_pool_section(weld),
        Section("Timeline", list(_plot_timeline(weld))),
        _build_event_section(weld),
    ]
    if model or weld.criteria.width_range:
        counts = Highlights(
            {state: f"{frame_count:,}" for state, frame_count in weld.state_counts.most_common()}
        )
        verdict_blocks: list[Block] = [Verdict(*decide_verdict(weld)), counts, Text(VERDICT_RULE)]
        if model and model.card.simulated:
            verdict_blocks.append(Text("The model was trained on simulated data.", is_warning=True))
        sections.insert(0, Section("Verdict", verdict_blocks))
    if coverage := describe_coverage(weld):
        sections.insert(0, Section("Partial coverage", [Text(coverage, is_warning=True)]))
    method = f"judged by a model trained on {model.card.data}" if model else "measured without a model"
    write_html_report(path, "Weld monitor", f"{source}, {method}.", sections, read_report)


def _build_pool_section(weld: WeldLog) -> Section:
    rows = [
        (
            f"{name}, {weld.criteria.unit}{'²' if name == 'area' else ''}",
            *(
                f"{value:,g}"
                for value in (statistics.median, statistics.percentile_5, statistics.percentile_95)
            ),
            f"{statistics.variation:.1%}",
            f"{statistics.frames:,}",
        )
        for name, statistics in weld.sizes.compute_statistics().items()
    ]
    total_frames = format_count(weld.state_counts.total(), "frame")
    summary = f"The pool's outline was found in {weld.sizes.frame_count:,} of {total_frames}."
    if not rows:
        return Section("Pool", [Text(f"{summary} A size is reported only where the pool's edge is visible.")])
    header = "", "median", "5th percentile", "95th percentile", "variation", "frames"
    table_caption = (
        "The variation is the standard deviation divided by the mean: lower is steadier. "
        "A frame has a length and an area only if both ends of the pool are visible."
    )
    examples = [
        Example(_embed_images(result), _format_timestamp(result.frame.number, result.frame.time))
        for result in weld.outline_examples
    ]
    gallery = Gallery(
        examples, "Check the outlines before you rely on the sizes. An amber outline has only a width."
    )
    return Section("Pool", [Text(summary), Table(header, rows, table_caption), gallery])


def _plot_timeline(weld: WeldLog) -> list[Figure]:
    """Plot the states over time and, where available, the anomaly score and the pool's size."""
    segments = weld.segments
    has_timestamps = weld.last_result and weld.last_result.frame.time is not None
    starts = [segment.start for segment in segments]
    x_label = "seconds" if has_timestamps else "frame"
    bin_edges = np.append(starts, segments[-1].end + (segments[-1].end / weld.state_counts.total() or 1))
    faults = [
        state for state in weld.state_counts if state not in {*weld.criteria.normal_states, *UNJUDGED_COLORS}
    ]
    colors = dict.fromkeys(sorted(weld.criteria.normal_states), NORMAL_COLOR) | UNJUDGED_COLORS
    colors |= {state: FAULT_COLORS[index % len(FAULT_COLORS)] for index, state in enumerate(sorted(faults))}
    caption = "The fraction of frames in each state. A triangle marks an alarm."
    with open_chart(caption, (11, 2.3)) as (axes, state_figure):
        lower = np.zeros(len(segments))
        for state in (state for state in colors if weld.state_counts[state]):
            upper = lower + [segment.states[state] / segment.states.total() for segment in segments]
            band = axes.stairs(upper, bin_edges, baseline=lower, fill=True, color=colors[state], linewidth=0)
            band.set_label(f" {state}")  # Matplotlib hides labels that begin with an underscore.
            lower = upper
        alarm_events = [event for event, _ in weld.event_examples if event.event == ALARM]
        alarm_positions = [event.time if has_timestamps else event.frame for event in alarm_events]
        axes.plot(
            np.array(alarm_positions), np.full(len(alarm_positions), 1.05), "v", color="black", clip_on=False
        )
        axes.set(xlim=bin_edges[[0, -1]], ylim=(0, 1.05), xlabel=x_label)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.figure.legend(loc="outside upper left", ncols=8)
    sizes = np.array([segment.sizes for segment in segments])
    figures = [state_figure, *_plot_anomaly_scores(weld, bin_edges, x_label)]
    if not sizes.any():
        return figures
    with open_chart("The pool's size, where its outline was found.", (11, 2.3)) as (axes, size_figure):
        means = sizes[:, 0] / np.where(sizes[:, 1], sizes[:, 1], np.nan)
        axes.plot(
            (bin_edges[:-1] + bin_edges[1:]) / 2,
            means,
            ".-",
            markersize=3,
            linewidth=1,
            label=["width", "length"],
        )
        if width_range := weld.criteria.width_range:
            axes.axhspan(*width_range, color=NORMAL_COLOR, alpha=0.2, linewidth=0, label="accepted width")
        axes.set(xlim=bin_edges[[0, -1]], ylim=(0, None), xlabel=x_label, ylabel=weld.criteria.unit)
        axes.figure.legend(loc="outside upper left", ncols=3)
    return [*figures, size_figure]


def _plot_anomaly_scores(weld: WeldLog, bin_edges: np.ndarray, x_label: str) -> list[Figure]:
    sums, frame_counts = np.transpose([segment.scores for segment in weld.segments])
    if not frame_counts.any():
        return []
    caption = "The anomaly score. The dashed line is the limit; images are amber or red where they exceed it."
    with open_chart(caption, (11, 2.3)) as (axes, figure):
        means = sums / np.where(frame_counts, frame_counts, np.nan)
        axes.plot((bin_edges[:-1] + bin_edges[1:]) / 2, means, ".-", markersize=3, linewidth=1)
        axes.axhline(1, color="black", linestyle="--", linewidth=1)
        axes.set(xlim=bin_edges[[0, -1]], xlabel=x_label, ylabel="anomaly score")
    return [figure]


def _embed_images(result: FrameResult | None) -> list[str]:
    """Return a list with the annotated frame as a data URL, or an empty list if there is no image."""
    image = render_annotated_frame(result) if result else None
    return [] if image is None else [to_data_url(image)]


def _format_timestamp(frame_number: int, time: float | None) -> str:
    return f"frame {frame_number:,}" + ("" if time is None else f", at {time:.2f} s")


def _build_event_section(weld: WeldLog) -> Section:
    def build_example(event: Event, result: FrameResult | None) -> Example:
        return Example(
            _embed_images(result),
            event.state,
            [_format_timestamp(event.frame, event.time), event.note],
            event.event,
        )

    event_count = weld.event_counts.total()
    caption = (
        f"The first {len(weld.event_examples)} of {event_count:,}; events.csv has all."
        if event_count > len(weld.event_examples)
        else ""
    )
    gallery = Gallery([build_example(*pair) for pair in weld.event_examples], caption)
    return Section("Events", [gallery if event_count else Text("None.")])
