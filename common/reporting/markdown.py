"""Markdown rendering of report sections, for the manual."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from common.reporting.html import Section, Table, Text


def render_markdown(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    """Return a Markdown document with the `Text` and `Table` blocks of `sections`."""
    return "\n\n".join([f"# {title}", textwrap.fill(subtitle, 120), *_render_paragraphs(sections)]) + "\n"


def _render_paragraphs(sections: Sequence[Section]) -> Iterator[str]:
    for section in sections:
        yield f"## {_escape_markdown(section.title)}"
        for block in section.blocks:
            if isinstance(block, Text):
                yield textwrap.fill(_escape_markdown(block.text), 120)
            elif isinstance(block, Table):
                yield render_markdown_table(block)


def render_markdown_table(table: Table) -> str:
    rows = table.header, ["---"] * len(table.header), *table.rows
    return "\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows)


def _escape_markdown(cell: object) -> str:
    """Return `cell` as one line of text, with Markdown's special characters escaped."""
    return re.sub(r"([\\|<*`\[])", r"\\\1", " ".join(str(cell).split()))
