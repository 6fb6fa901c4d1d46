"""The record of how tables were read: each column's role, each conversion, and each skip."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

MAX_CONTENT_LENGTH = 200
MAX_SUMMARY_CONTENT_LENGTH = 40


class ReadEntry(NamedTuple):
    """One decision of the reader."""

    source: str  # the file, and the sheet if the workbook has several
    location: str  # such as "column C", "cell A1" or "row 5-9"
    kind: Literal["column", "title", "conversion", "skip"]
    content: str  # the text at that location
    action: str  # what the reader did with it, or why it skipped it


ReadReport = tuple[ReadEntry, ...]


def to_columns(report: ReadReport) -> dict[str, list[str]]:
    """Convert a report to a table."""
    return {name: [getattr(entry, name)[:30_000] for entry in report] for name in ReadEntry._fields}


def summarize_report(report: Iterable[ReadEntry]) -> list[str]:
    """Return a line for each distinct conversion, and for each reason to skip something."""
    groups: dict[tuple[str, str], list[ReadEntry]] = {}
    for entry in report:
        if entry.kind in ("conversion", "skip"):
            groups.setdefault((entry.kind, entry.action), []).append(entry)
    return [_summarize_entries(entries) for entries in groups.values()]


def _summarize_entries(entries: list[ReadEntry]) -> str:
    first_entry = entries[0]
    location = first_entry.location.partition(", ")[0]
    content = f" '{first_entry.content[:MAX_SUMMARY_CONTENT_LENGTH]}'" if first_entry.content else ""
    other_count = sum(entry.location.count(", ") + 1 for entry in entries) - 1
    remainder_text = f" and {other_count:,} more" if other_count else ""
    if first_entry.kind == "skip":
        return f"{first_entry.source}: skipped {location}{content}{remainder_text}: {first_entry.action}"
    return f"{first_entry.source}:{content}{remainder_text}: {first_entry.action}, as stated in {location}"
