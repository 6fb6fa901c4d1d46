import csv
import io
import json

import numpy as np
import openpyxl
from hypothesis import given
from hypothesis import strategies as st

from common.inference.writers import WRITERS, format_csv, print_table, write_excel
from common.reporting.html import Confusion, Example, Gallery, Section, Table, write_html_report

TEXTS = ["=1+1", "{=A1}", "<b>", "[red]\x1b[2J", "焊穿"]
COLUMNS = {"id": TEXTS, "confidence": [-0.5, None, 1, 1, 1], "status": ["ok"] * 5}


def write_columns(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"out{suffix}", COLUMNS)
    return tmp_path / f"out{suffix}"


def test_write_csv_escapes_formulas_but_not_numbers(tmp_path):
    rows = list(csv.reader(write_columns(tmp_path, ".csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (rows[1], rows[2][1], rows[5][0]) == (["'=1+1", "-0.5", "ok"], "", "焊穿")


texts = st.text('a ,"\r\n=-é', max_size=4)
numbers = st.none() | st.integers(-1, 1) | st.floats()
csv_columns = st.one_of(
    st.lists(cells, min_size=3, max_size=3)
    for cells in (st.none() | texts, numbers, texts | numbers | st.booleans())
)


@given(st.dictionaries(texts, csv_columns, min_size=1, max_size=3))
def test_csv_equals_standard_library_output_with_formulas_escaped(columns):
    expected = io.StringIO()
    csv.writer(expected).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell[:1] in ("=", "-", "\r") else cell for cell in row]
        for row in [columns, *zip(*columns.values(), strict=True)]
    )
    assert format_csv(columns) == expected.getvalue()


def test_write_excel_stores_formulas_as_strings(tmp_path):
    sheet = openpyxl.load_workbook(write_columns(tmp_path, ".xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:4]] == [(text, "s") for text in TEXTS[:3]]
    assert sheet["B2"].value == -0.5


def test_write_excel_appends_extra_sheets_with_formulas_as_strings(tmp_path):
    write_excel(tmp_path / "out.xlsx", COLUMNS, {"wells": {"well": ["=A1"], "rank": [1]}})
    workbook = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (workbook.sheetnames, workbook.active.title) == (["answers", "wells"], "answers")
    assert [(cell.value, cell.data_type) for cell in workbook["wells"][2]] == [("=A1", "s"), (1, "n")]


def test_write_json_records_preserves_values(tmp_path):
    assert json.loads(write_columns(tmp_path, ".json").read_bytes())[1] == {
        "id": "{=A1}",
        "confidence": None,
        "status": "ok",
    }


def test_print_table_escapes_markup_and_control_characters(capsys):
    print_table(COLUMNS)
    assert r"[red]\x1b[2J" in capsys.readouterr().out


def test_write_html_report_escapes_markup(tmp_path):
    blocks = [
        Table(["<b>"], [["<b>"]]),
        Confusion(np.eye(1, dtype=int), ["<b>"], ""),
        Gallery([Example([], "<b>")]),
    ]
    write_html_report(tmp_path / "page.html", "<b>", "<b>", [Section("<b>", blocks)])
    html = (tmp_path / "page.html").read_text()
    assert "<b>" not in html
    assert html.count("&lt;b&gt;") == 9
