"""Self-contained HTML reports, built from sections of blocks. The template escapes all text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from common.data.tables.read_report import ReadEntry, ReadReport
from common.reporting.claims import Claim
from common.utils.io import write_text
from common.utils.signatures import get_generator_tag

# The colors of the equipment's condition. Each key is also a CSS class in `page.css`.
SEVERITY_COLORS = {
    "grave": "#b3200f",
    "bad": "#e8710a",
    "doubtful": "#e3b400",
    "sound": "#2e9150",
    "unknown": "#8994a1",
}
MAX_READ_REPORT_ROW_COUNT = 1000


@dataclass
class Text:
    """A paragraph."""

    text: str
    is_warning: bool = False


@dataclass
class Claims:
    """A table of claims and their verdicts."""

    claims: Sequence[Claim]


@dataclass
class Effects:
    """A forest plot of the effects of claims, with their intervals."""

    claims: Sequence[Claim]
    title: str = ""


@dataclass
class Stages:
    """A table that shows samples at each preprocessing stage."""

    names: Sequence[str]
    rows: Sequence[tuple[str, Sequence[str]]]  # Each sample's label, and a data URL for each stage.


@dataclass
class Link:
    text: str
    url: str


@dataclass
class Verdict:
    """A prominent badge, with its reason."""

    label: str
    reason: str


@dataclass
class Highlights:
    """A row of tiles, each with the name and the formatted value of a metric."""

    metrics: dict[str, str]
    severities: dict[str, str] = field(default_factory=dict)  # A key of `SEVERITY_COLORS`, by metric name.


@dataclass
class Cell:
    """A table cell with smaller `lines` below its `text`. `severity` is a key of `SEVERITY_COLORS`."""

    text: str
    lines: Sequence[str] = ()
    severity: str = ""


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    is_compact: bool = False  # Rows do not wrap, and the table scrolls if necessary.
    widths: Sequence[int] = ()  # The column widths in percent.


@dataclass
class Figure:
    data_url: str
    caption: str


@dataclass
class Confusion:
    """A confusion matrix."""

    counts: np.ndarray  # Indexed by (true class, predicted class).
    classes: Sequence[str]
    caption: str


@dataclass
class Example:
    """A sample's images, with its prediction or label as the title."""

    images: Sequence[str]  # Data URLs.
    title: str
    lines: Sequence[str] = ()
    status: str = ""


@dataclass
class Gallery:
    examples: Sequence[Example]
    caption: str = ""


@dataclass
class Case:
    """A predicted sample beside its nearest training samples."""

    example: Example
    remark: str
    neighbors: Sequence[Example]


@dataclass
class Cases:
    cases: Sequence[Case]
    caption: str


@dataclass
class Html:
    """Markup from a paper's own template, which must have escaped all text."""

    markup: str


Block = (
    Text
    | Link
    | Verdict
    | Claims
    | Effects
    | Stages
    | Highlights
    | Table
    | Figure
    | Confusion
    | Gallery
    | Cases
    | Html
)


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
    is_collapsed: bool = False


def _format_axis_position(effect_in_margins: float) -> str:
    """Return the position of an effect on the axis of `Effects`, in percent.

    `effect_in_margins` is mapped by an arctangent, so that every interval fits.
    """
    return f"{50 + 98 * np.arctan(np.nan_to_num(effect_in_margins) / 4) / np.pi:.1f}%"


def _build_read_report_section(report: ReadReport) -> Section:
    """Return the read report with conversions and skips first, because a long report is truncated."""
    entries = sorted(report, key=lambda entry: entry.kind in ("column", "title"))
    blocks: list[Block] = [Text("How each column, title and skipped row of the input tables was read.")]
    if len(entries) > MAX_READ_REPORT_ROW_COUNT:
        text = (
            f"The first {MAX_READ_REPORT_ROW_COUNT:,} of {len(entries):,} entries. An .xlsx output has all."
        )
        blocks.append(Text(text))
    blocks.append(Table(ReadEntry._fields, entries[:MAX_READ_REPORT_ROW_COUNT]))
    return Section("Read report", blocks, is_collapsed=True)


def write_html_report(
    path: Path, title: str, subtitle: str, sections: Sequence[Section], read_report: ReadReport = ()
) -> None:
    """Write `sections` to `path`, followed by `read_report` if the input had tables."""
    sections = [*sections, _build_read_report_section(read_report)] if read_report else sections
    loader = PackageLoader("common.reporting")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["type_name"] = lambda block: type(block).__name__
    environment.filters["axis_position"] = _format_axis_position
    environment.globals["generator"] = get_generator_tag()
    html = environment.get_template("page.html").render(title=title, subtitle=subtitle, sections=sections)
    write_text(path, html)
