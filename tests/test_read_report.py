"""Tests that every interface shows the read report."""

import openpyxl
import pytest

from common import load_model
from papers.dga.paper import PAPER
from tests.conftest import run_command

TABLE = "All values in mL/L\nUnit,H2,CH4,C2H6,C2H4,C2H2,<b>\nT1,0.3,0.04,0.008,0.05,0.2,x\nTotal,1,1,1,1,1,\n"


@pytest.fixture
def table_path(tmp_path):
    (tmp_path / "oil.csv").write_text(TABLE)
    return tmp_path / "oil.csv"


def test_terminal_prints_conversions_and_skips(table_path, capsys):
    assert run_command(PAPER, "predict", table_path) == 0
    assert capsys.readouterr().err.splitlines() == [
        f"{table_path}: skipped row 4 'Total, 1, 1, 1, 1, 1': it is a total",
        f"{table_path}: 'H2' and 4 more: converted from mL/L to ppm, as stated in row 1",
    ]


def test_html_report_has_escaped_section(table_path, tmp_path):
    assert run_command(PAPER, "predict", table_path, "--out", tmp_path / "fleet.html") == 0
    section = (tmp_path / "fleet.html").read_text("utf-8").rpartition("Read report")[2]
    assert "converted from mL/L to ppm" in section
    assert "<td>&lt;b&gt;</td><td>not used</td>" in section


def test_workbook_matches_python_report_and_is_readable(table_path, tmp_path):
    assert run_command(PAPER, "predict", table_path, "--out", tmp_path / "fleet.xlsx") == 0
    model = load_model(PAPER.bundled_model)
    predictions = model.predict(table_path)
    header, *rows = openpyxl.load_workbook(tmp_path / "fleet.xlsx")["read report"].values
    assert header == ("source", "location", "kind", "content", "action")
    assert rows == list(predictions.read_report)
    assert set(model.predict(tmp_path / "fleet.xlsx")["H2"]) == set(predictions["H2"])
