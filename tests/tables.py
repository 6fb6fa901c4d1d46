"""Helpers that write tables for the readers' tests, and inspect their read reports."""

import csv
import re

from hypothesis import strategies as st
from xlsxwriter import Workbook


def write_csv(path, rows, separator=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


def write_workbook(path, rows_by_sheet):
    with Workbook(path) as workbook:
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


@st.composite
def draw_rows_with_unrelated_content(draw, rows, columns, lines):
    """Add some of the unrelated `columns` at any offsets, and some of the `lines` as titles and footnotes."""
    rows = [list(row) for row in rows]
    for header in draw(st.lists(st.sampled_from(sorted(columns)), max_size=3, unique=True)):
        offset = draw(st.integers(0, len(rows[0])))
        values = draw(st.lists(st.sampled_from(columns[header]), min_size=1, max_size=3))
        for index, row in enumerate(rows):
            row.insert(offset, values[index % len(values)] if index else header)
    line_lists = st.lists(st.sampled_from(lines), max_size=3)
    return [*draw(line_lists), *rows, *draw(line_lists)]


def find_reported_rows(report):
    """Return the numbers of the rows that a read report names as skipped or as titles."""
    numbers = set()
    for entry in (entry for entry in report if entry.kind in ("skip", "title")):
        for first, last in re.findall(r"row (\d+)(?:-(\d+))?", entry.location):
            numbers.update(range(int(first), int(last or first) + 1))
    return numbers
