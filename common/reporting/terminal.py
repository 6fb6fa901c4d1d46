"""Plain-text rendering of report blocks."""

from common.reporting.html import Table
from common.utils.logging import escape_control_characters


def render_text_table(table: Table) -> str:
    """Render the header and rows of `table` in left-aligned columns."""
    rows = [[escape_control_characters(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
