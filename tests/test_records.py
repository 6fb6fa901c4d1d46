"""The committed records in `results/`, and the pages that are generated from them."""

import json
import re
import shutil

import pytest

from common.cli import overview
from tests.manual import DOCS_DIRECTORY

RESULTS_DIRECTORY = DOCS_DIRECTORY.parent / "results"
# Unlike the installed papers, these exclude the tests' own toy paper.
PAPER_NAMES = sorted(path.parent.name for path in DOCS_DIRECTORY.parent.glob("papers/*/paper.py"))
RECORD_PATHS = sorted(RESULTS_DIRECTORY.glob("*/*/results.json"))


def test_published_tables_match_records(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("common.reporting.overview.list_installed_papers", lambda: PAPER_NAMES)
    readme_path = DOCS_DIRECTORY.parent / "README.md"
    generated_readme_path = shutil.copyfile(readme_path, tmp_path / "README.md")

    assert overview.main([str(RESULTS_DIRECTORY), "--into", str(generated_readme_path), "--markdown"]) == 0

    assert capsys.readouterr().out == (DOCS_DIRECTORY / "results.md").read_text(encoding="utf-8")
    assert generated_readme_path.read_bytes() == readme_path.read_bytes()


@pytest.mark.parametrize("paper_name", PAPER_NAMES)
def test_recorded_headline_has_trivial_baselines(paper_name):
    record = json.loads((RESULTS_DIRECTORY / paper_name / "reproduce/results.json").read_bytes())
    headline = next(study["headline"] for study in record["sets"].values() if study["headline"])
    assert headline["baseline"]
    assert bool(headline["new_groups"]) == bool(headline["new_groups_baseline"])


@pytest.mark.parametrize("path", RECORD_PATHS, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_record_is_citable(path):
    text = path.read_text(encoding="utf-8")
    record = json.loads(text)
    assert re.fullmatch("[0-9a-f]{40}", record["commit"])
    assert record["command"].startswith(f"python -m papers.{record['paper']}.")
    assert all(row["seeds"] >= 3 for study in record["sets"].values() for row in study["rows"].values())
    assert not re.findall(r'[" ]/\w+/', text), "the record names an absolute path"
