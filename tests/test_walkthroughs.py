"""The first example on a paper's page gives the predictions that the page shows."""

import re

import pytest

from common.inference.model import Model
from common.paper import load_paper
from tests.manual import DOCS_DIRECTORY


@pytest.mark.parametrize("paper_name", ["dga", "oilwell"])
def test_documented_input_gives_documented_predictions(paper_name, tmp_path):
    page = (DOCS_DIRECTORY / f"{paper_name}.md").read_text()
    input_table, documented_output, *_ = re.findall(r"```(?:csv|text)\n(.*?)```", page, re.DOTALL)
    input_path = tmp_path / "example.csv"
    input_path.write_text(input_table)
    paper = load_paper(paper_name)
    predictions = Model(paper, paper.bundled_model).predict(paper.read_unlabelled(input_path))
    documented_rows = re.findall(r"^\d+ .*", documented_output, re.MULTILINE)
    for row, rank, label, status in zip(
        documented_rows, predictions["rank"], predictions["label"], predictions["status"], strict=True
    ):
        assert re.search(rf" {rank} .*\b({label} +{status}|{status} +{label})\b", row)
