import json
import sys
from pathlib import Path

import numpy as np
import pytest

from common.inference.writers import write_csv
from common.paper import load_paper
from common.study.jobs import Job
from papers.dga.data.simulate import simulate_samples
from papers.dga.paper import PAPER
from papers.dga.standards.gases import FAULT_GASES
from papers.oilwell.data.simulate import CONDITION_RANGES, write_wells
from tests.conftest import SMALL_OVERRIDES_BY_PAPER, run_command, write_random_weights

BASELINE_NAMES = "Extra trees", "Nearest neighbor", "5 nearest neighbors", "Constant prediction"
REFERENCE_NAMES = "Recipe best", "CNN", *BASELINE_NAMES
MODULE_SOURCE = """
from torch import nn

class Linear(nn.Linear):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
"""
ENTRY = "--network.name=entered_net:Linear"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Run the jobs in this process.
    monkeypatch.syspath_prepend(tmp_path)
    Path("entered_net.py").write_text(MODULE_SOURCE)
    yield
    sys.modules.pop("entered_net", None)


@pytest.fixture
def trained_rows(monkeypatch):
    """Return the list to which each job that runs appends its row's name and config."""
    rows = []
    run_job = Job.run

    def record_job(job):
        rows.append((job.trials[0].row.name, job.trials[0].config))
        return run_job(job)

    monkeypatch.setattr(Job, "run", record_job)
    return rows


def shorten_recipes(monkeypatch, paper, overrides_by_recipe):
    load_config = type(paper).config

    def load_short_config(self, recipe="paper"):
        return load_config(self, recipe).changed(overrides_by_recipe.get(recipe, {}))

    monkeypatch.setattr(type(paper), "config", load_short_config)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Return a function that runs dga's `compare` on a small table, in two folds with short recipes."""
    gases, labels = simulate_samples(np.random.default_rng(0), samples_per_class=15)
    table_path = tmp_path / "gases.csv"
    write_csv(table_path, {"label": labels.tolist(), **dict(zip(FAULT_GASES, gases.T.tolist(), strict=True))})
    monkeypatch.setattr("papers.dga.study.comparison.Comparison.fold_count", 2)
    best_overrides = {"augment.samples": 5000, "trainer.epochs": 2}
    shorten_recipes(monkeypatch, PAPER, {"best": best_overrides, "paper": {"trainer.epochs": 2}})
    return lambda *options: run_command(
        PAPER, "compare", "--data", table_path, "--out=out", "--seeds=1", *options
    )


def read_results():
    (results,) = json.loads(Path("out/results.json").read_text())["sets"].values()
    return results


def read_leaderboard_rows():
    return {row["name"]: row for row in read_results()["leaderboard"]["rows"]}


@pytest.mark.slow
def test_compare_reports_leaderboard_and_claim(compare, tmp_path, capsys):
    assert compare() == 0

    results = read_results()
    assert results["indicative"]
    assert not results["leaderboard"]["folds"]["frozen"]
    accuracies = {name: row["score"]["value"] for name, row in read_leaderboard_rows().items()}
    assert accuracies == {name: results["rows"][name]["test_accuracy"]["value"] for name in REFERENCE_NAMES}
    assert min(accuracies["Recipe best"], accuracies["Extra trees"]) > 2 * accuracies["Constant prediction"]
    claim, *_ = results["claims"]
    expected_effect = accuracies["Recipe best"] - max(accuracies[name] for name in BASELINE_NAMES)
    assert expected_effect != 0  # Otherwise the next assertion would pass with the rows swapped.
    assert claim["effect"]["value"] == pytest.approx(expected_effect, abs=1e-5)
    stdout = capsys.readouterr().out
    report = Path("out/report.html").read_text()
    for text in (
        claim["claim"],
        claim["verdict"],
        "not frozen",
        *(row["test"] for row in results["rows"].values()),
    ):
        assert text in stdout
        assert text in report
    assert str(tmp_path) not in Path("out/results.json").read_text()


@pytest.mark.slow
def test_entries_accumulate_and_never_change_reference_rows(compare, trained_rows):
    assert compare("--main") == 0
    reference_scores = {name: row["score"] for name, row in read_leaderboard_rows().items()}
    trained_rows.clear()

    assert compare(ENTRY) == 0
    assert compare(ENTRY, "--trainer.epochs=1", "--seed=5") == 0
    Path("entered_net.py").unlink()
    del sys.modules["entered_net"]
    assert compare() == 0

    entry_names = ["entered_net:Linear", "entered_net:Linear (trainer.epochs=1, seed=5)"]
    settings = {name: (config.trainer.epochs, config.seed) for name, config in trained_rows}
    assert settings == dict(zip(entry_names, [(2, 0), (1, 5)], strict=True))
    rows = read_leaderboard_rows()
    assert rows.keys() == {*REFERENCE_NAMES, *entry_names}
    assert {name: rows[name]["score"] for name in REFERENCE_NAMES} == reference_scores
    assert all(name in Path("out/report.html").read_text() for name in entry_names)

    entry_path, _ = Path("out/entries").glob("*/*.json")
    entry_path.write_text("{")
    assert compare() == 2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--optimizer.rate=0.1"], "applies only to an entry"),
        (["--recipe=paper"], "applies only with --network.name"),
        (["--network.name=resnet18"], "config key network.name"),
        (["--network.name=entered_net:Missing"], "cannot import entered_net:Missing"),
        ([ENTRY, "--recipe=unknown"], "has no recipe unknown"),
        ([ENTRY, "--split.test=0.5"], "--split.test cannot be set"),
        ([ENTRY, "--network.kernels=3"], "--network.kernels would have no effect"),
        ([ENTRY, "--trainer.devices=2"], "one device"),
    ],
)
def test_invalid_option_fails_before_training(compare, trained_rows, capsys, options, expected_message):
    assert compare(*options) == 2
    assert expected_message in capsys.readouterr().err
    assert not trained_rows


@pytest.mark.slow
def test_timm_entry_alone_gets_weights_file(tmp_path, monkeypatch, trained_rows):
    paper = load_paper("oilwell")
    Path("cards").mkdir()
    write_wells(Path("cards"), 0, [list(CONDITION_RANGES)[:3] * 2] * 4)
    shorten_recipes(monkeypatch, paper, {"best": {"trainer.epochs": 1, "network.ferns": 64}})
    quick_overrides = SMALL_OVERRIDES_BY_PAPER["oilwell"] | {"trainer.epochs": 1}
    monkeypatch.setattr(f"{paper.study.replace(':', '.')}.quick", quick_overrides)
    model_name = "test_resnet.r160_in1k"
    options = ["--data=cards", "--out=out", "--seeds=1"]
    entry_options = ["--network.name", model_name, "--weights", write_random_weights(model_name, tmp_path)]
    short_training = ["--trainer.epochs=1", "--trainer.epoch_steps=2", "--preprocess.size=32"]

    assert run_command(paper, "compare", *options, *entry_options, *short_training) == 0
    trained_rows.clear()
    assert run_command(paper, "compare", *options, "--main") == 0

    assert not trained_rows
    rows_by_kind = {row["kind"]: row for row in read_leaderboard_rows().values()}
    assert rows_by_kind["paper's network"]["name"].endswith("quick size")
    assert rows_by_kind["entry"]["name"].startswith(model_name)
    assert "weights=weights.pth" in rows_by_kind["entry"]["name"]
    assert str(tmp_path) not in Path("out/results.json").read_text()


@pytest.mark.slow
def test_plain_study_works_as_comparison(monkeypatch):
    paper = load_paper("toy")
    monkeypatch.setattr(type(paper), "comparison", paper.study)
    assert (
        run_command(paper, "compare", "--data=simulated", "--out=out", "--seeds=1", "--trainer.epochs=1") == 0
    )
    results = read_results()
    assert list(results["rows"]) == ["network", "constant"]
    assert results["rows"]["network"]["config"]["trainer"]["epochs"] == 1
    assert results["leaderboard"] is None
