"""Run directories of each released format predict the same, evaluate, load and resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch.nn.utils import parameters_to_vector

from common import load_model
from common.cli import overview
from common.inference.model import softmax
from common.paper import load_paper
from tests.conftest import run_command

pytestmark = pytest.mark.usefixtures("workspace")

COMMON_RUNS = [
    "dga-paper",
    "dga-best",
    "weldpool-paper",
    "weldpool-light",
    "weldpool-best-simulated",
    "oilwell-paper",
    "oilwell-best-simulated",
    "leaves-paper",
    "leaves-best",
    "hazmat-paper",
    "hazmat-light",
    "hazmat-best",
]
RUNS = {1: COMMON_RUNS, 2: [*COMMON_RUNS, "weldpool-anomaly", "weldpool-finetune", "dga-paper-from"]}
# The dga and weldpool checkpoints come from the stacked engine, and the others from a stock Trainer.
COMMON_UNFINISHED_RUNS = ["oilwell-best-simulated", "leaves-best", "hazmat-paper", "hazmat-light"]
UNFINISHED_RUNS = {
    1: [*COMMON_UNFINISHED_RUNS, "dga-best", "weldpool-paper", "oilwell-paper", "leaves-paper"],
    2: [*COMMON_UNFINISHED_RUNS, "dga-paper", "weldpool-light"],
}
STATUSES_BY_CAUTION = ["ok", "uncertain", "unfamiliar", "unreadable"]
# Outputs are stored with four decimals, and anomaly scores with three.
TOLERANCES = {"confidence": 2e-4, "angle": 2e-4, "throttle": 2e-4, "anomaly_score": 2e-3}
# These runs round embeddings to float16, which amplifies the differences between CPUs.
FLOAT16_RUNS = {"leaves-best"}
FLOAT16_TOLERANCE = 2e-3


def parametrize_runs(runs, excluded=()):
    cases = [(version, name) for version, names in runs.items() for name in names if name not in excluded]
    return pytest.mark.parametrize(("format_version", "name"), cases)


def get_paper(run_name):
    return load_paper(run_name.split("-")[0])


def read_json(*path_parts):
    return json.loads(Path(*path_parts).read_bytes())


def load_module(paper, run_directory):
    checkpoint_path = Path(run_directory, "checkpoints/model.ckpt")
    return paper.load_module_type().load_from_checkpoint(checkpoint_path, "cpu", weights_only=True)


def predict_rows(paper, model_path, output_path):
    assert run_command(paper, "predict", model_path, f"data/{paper.name}", "--out", output_path) == 0
    return read_json(output_path)


@parametrize_runs(RUNS)
def test_model_file_predicts_the_same(name, tmp_path, monkeypatch):
    paper = get_paper(name)
    model_path = shutil.copy(f"runs/{name}/model.onnx", tmp_path)
    rows = predict_rows(paper, model_path, tmp_path / "predictions.json")
    expected_rows = read_json("expected", name, "predictions.json")
    for row, expected in zip(rows, expected_rows, strict=True):
        assert (row["id"], row.get("label")) == (expected["id"], expected.get("label"))
        for column in TOLERANCES.keys() & expected.keys():
            tolerance = FLOAT16_TOLERANCE if name in FLOAT16_RUNS else TOLERANCES[column]
            assert row[column] == pytest.approx(expected[column], abs=tolerance), (row["id"], column)

    # A status may differ only where the paper's annotator made it more cautious.
    changed_indices = [
        index for index, row in enumerate(rows) if row["status"] != expected_rows[index]["status"]
    ]
    if changed_indices:
        monkeypatch.setattr(type(paper), "annotator", "")
        unannotated_statuses = load_model(model_path).predict(f"data/{paper.name}")["status"]
        get_caution = STATUSES_BY_CAUTION.index
        for index in changed_indices:
            expected_caution = get_caution(expected_rows[index]["status"])
            assert get_caution(unannotated_statuses[index]) <= expected_caution, rows[index]
            assert get_caution(rows[index]["status"]) > expected_caution, rows[index]


@parametrize_runs(RUNS)
@pytest.mark.slow
def test_run_evaluates_on_its_own_test_split(name, tmp_path):
    assert run_command(get_paper(name), "evaluate", f"runs/{name}", "--out", tmp_path) == 0
    metrics = read_json(tmp_path, "metrics.json")
    expected = read_json("expected", name, "metrics.json")
    metric_name = next(key for key in ("mse", "roc_area", "accuracy") if key in expected)
    assert metrics["samples"] == expected["samples"]
    assert metrics[metric_name] == pytest.approx(expected[metric_name], rel=1e-3)


@parametrize_runs(RUNS)
def test_config_loads(name, format_version, capsys):
    config_path = Path("runs", name, "config.yaml")
    assert run_command(get_paper(name), "train", "--config", config_path, "--print_config") == 0
    network = yaml.safe_load(capsys.readouterr().out)["network"]
    stored_network = yaml.safe_load(config_path.read_text())["network"]
    assert network["name"] == stored_network["name"]
    # Format 1 lacks both keys, and must not inherit the values of a later recipe.
    for key, default in {"first_weights": "he", "centred": False}.items():
        assert network.get(key, default) == stored_network.get(key, default)


@parametrize_runs(RUNS, excluded={"weldpool-anomaly"})  # This recipe stores no checkpoint.
@pytest.mark.slow
def test_checkpoint_predicts_like_the_model_file(name):
    paper = get_paper(name)
    model = load_model(f"runs/{name}")
    predictions = model.predict(f"data/{paper.name}")
    outputs = load_module(paper, f"runs/{name}").run_inference(torch.from_numpy(predictions.inputs)).numpy()
    if not paper.quantities:
        outputs = softmax(outputs / (model.card.temperature or 1))
    np.testing.assert_allclose(outputs, predictions.outputs, atol=2e-3)


def mark_history(checkpoint_path, marker):
    """Set the checkpoint's first training accuracy to `marker`, which a restart from epoch 0 would lose."""
    checkpoint = torch.load(checkpoint_path, weights_only=True)
    checkpoint["callbacks"]["Curves"]["histories"][0]["accuracy/train"][0] = marker
    torch.save(checkpoint, checkpoint_path)


@parametrize_runs(UNFINISHED_RUNS)
@pytest.mark.slow
def test_unfinished_run_resumes_to_the_uninterrupted_result(name, format_version, tmp_path):
    paper = get_paper(name)
    run_directory = shutil.copytree(f"unfinished/{name}", tmp_path / "run")
    marker = 0.123456
    mark_history(run_directory / "checkpoints/last.ckpt", marker)
    assert run_command(paper, "train", "--resume", "--out", run_directory) == 0

    curves = read_json(run_directory, "metrics.json")["curves"]
    expected_curves = read_json("runs", name, "metrics.json")["curves"]
    expected_losses = expected_curves["loss/train" if format_version == 1 else "clean_loss/train"]
    assert curves["epoch"] == expected_curves["epoch"]
    assert curves["clean_loss/train"] == pytest.approx(expected_losses, rel=1e-2)
    assert curves["accuracy/train"][0] == pytest.approx(marker)
    assert curves["accuracy/train"][1:] == pytest.approx(expected_curves["accuracy/train"][1:], abs=0.02)
    if name == "leaves-best":
        # The refit computes a new projection, whose eigenvectors have arbitrary signs.
        outputs = load_model(run_directory).predict("data/leaves").outputs
        expected_outputs = load_model(f"runs/{name}").predict("data/leaves").outputs
        np.testing.assert_allclose(outputs, expected_outputs, atol=FLOAT16_TOLERANCE)
    else:
        weights = load_module(paper, run_directory).state_dict()
        expected_weights = load_module(paper, f"runs/{name}").state_dict()
        torch.testing.assert_close(weights, expected_weights, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("format_version", RUNS)
@pytest.mark.slow
def test_new_run_starts_from_stored_weights(tmp_path):
    paper = load_paper("weldpool")
    options = ["--trainer.epochs=1", "--optimizer.rate=1e-9", "--out", tmp_path]
    assert run_command(paper, "train", "--from", "runs/weldpool-paper", *options) == 0
    expected_metrics = read_json("runs/weldpool-paper/metrics.json")
    assert read_json(tmp_path, "metrics.json")["confusion"] == expected_metrics["confusion"]
    torch.testing.assert_close(
        parameters_to_vector(load_module(paper, tmp_path).parameters()),
        parameters_to_vector(load_module(paper, "runs/weldpool-paper").parameters()),
    )


@pytest.mark.parametrize("format_version", [2])
@pytest.mark.slow
def test_new_species_is_added_to_stored_embeddings(tmp_path):
    paper = load_paper("leaves")
    paper.simulate(tmp_path / "simulated", 2)
    photos = shutil.copytree(tmp_path / "simulated/species 1", tmp_path / "new/new species")
    options = ["--data", photos.parent, "--out", tmp_path / "run"]
    assert run_command(paper, "train", "--from", "runs/leaves-best", *options) == 0
    model = load_model(tmp_path / "run")
    expected_labels = [row["label"] for row in read_json("expected/leaves-best/predictions.json")]
    assert model.predict("data/leaves")["label"] == expected_labels
    new_labels = model.predict(photos)["label"]
    assert new_labels.count("new species") > len(new_labels) / 2


@pytest.mark.parametrize("format_version", RUNS)
def test_study_results_reach_the_overview(capsys):
    (claim,) = read_json("runs/toy/reproduce/results.json")["sets"]["simulated"]["claims"]
    assert overview.main(["--markdown"]) == 0
    ours, baseline = claim["ours"].split(" against ")
    assert f"| {ours} | {baseline} |" in capsys.readouterr().out
