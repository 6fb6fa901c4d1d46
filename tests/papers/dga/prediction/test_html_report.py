import re

import numpy as np
import openpyxl
import pytest

from papers.dga.paper import PAPER
from papers.dga.prediction.diagrams import find_label_position
from tests.conftest import run_command

REPORT = """Unit,Date,H2,CH4,C2H6,C2H4,C2H2,CO,CO2
=Quiet,2024-01-15,3,10,5,1,0,200,2000
<b>$Arc^$,2023-01-15,10,5,2,2,0,200,2000
<b>$Arc^$,2024-01-15,600,350,20,260,300,220,2100
Hot,2024-01-15,80,400,110,900,3,200,2000
Typo,2024-01-15,80,-4,110,900,3,200,2000
"""


@pytest.fixture
def predict_to_file(tmp_path):
    def run_predict(name):
        (tmp_path / "report.csv").write_text(REPORT)
        run_command(
            PAPER, "predict", tmp_path / "report.csv", "--out", tmp_path / name, "--today", "2024-01-20"
        )
        return tmp_path / name

    return run_predict


def test_report_ranks_transformers_and_colors_only_their_condition(predict_to_file):
    html = predict_to_file("page.html").read_text()
    action_table = html[html.index("<table>") : html.index("Gas levels</h2>")]
    offsets = [action_table.index(name) for name in ("&lt;b&gt;$Arc", "Hot", "Typo", "=Quiet")]
    assert offsets == sorted(offsets) and "<b>" not in html
    assert re.findall(r'badge (\w+)">([^<]+)', action_table) == [
        ("grave", "act now"), ("grave", "act now"), ("unknown", "check the sample"), ("sound", "routine"),
    ]  # fmt: skip
    assert "high-energy discharge" in action_table and action_table.count("overdue") == 2
    assert "badge ok" not in html
    assert html.count("<figure>") == 3  # One trend chart, one triangle and one pentagon.


def test_workbook_has_sample_and_transformer_sheets(predict_to_file):
    workbook = openpyxl.load_workbook(predict_to_file("book.xlsx"))
    assert (workbook.sheetnames, workbook["answers"].max_row) == (["answers", "units", "read report"], 6)
    assert [row[:5] for row in workbook["units"].values] == [
        ("rank", "unit", "action", "resample_by", "overdue"),
        (1, "<b>$Arc^$", "act now", "2024-01-16", "yes"),
        (2, "Hot", "act now", "2024-01-16", "yes"),
        (3, "Typo", "check the sample", "2024-01-29", None),
        (4, "=Quiet", "routine", "2025-01-14", None),
    ]
    assert workbook["units"]["B5"].data_type == "s"


def test_rank_labels_of_coincident_points_do_not_overlap():
    occupied_points = [(0, 0)]
    for _ in range(10):
        occupied_points.append(find_label_position(np.zeros(2), np.array(occupied_points), 1))
    distances = np.linalg.norm(np.array(occupied_points)[:, None] - occupied_points, axis=2)
    assert distances[np.triu_indices(11, 1)].min() >= 1
