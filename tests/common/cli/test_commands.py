"""The behavior of the commands on valid and invalid input."""

import csv
import json
import shutil
from functools import partial

import cv2
import numpy as np
import onnx
import pytest
import yaml
from papers.toy import paper as toy

from common.runs.run_directory import Run
from papers.weldpool.data.simulate import simulate_run
from papers.weldpool.paper import PAPER
from tests.conftest import run_command

run_weldpool_command = partial(run_command, PAPER)
run_toy_command = partial(run_command, toy.PAPER)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_directory(trained_run, capsys):
    directory = trained_run(PAPER)
    capsys.readouterr()
    return directory


@pytest.fixture
def frame_path(tmp_path):
    cv2.imwrite(str(tmp_path / "frame.png"), next(simulate_run("normal", np.random.default_rng(7))).image)
    return tmp_path / "frame.png"


def read_error_line(capsys):
    """Return the captured standard error, which must be exactly one line."""
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trainer.epoch", 3], "did you mean --trainer.epochs?"),
        (["--trainer.epochs", "many"], "config key trainer.epochs"),
        (["--split.test", 0.95], "split.test (0.95) + split.validation (0.1) must be less than 1"),
        (["--network.name", "bp"], "preprocess.output shape"),
        (["--data", "tig305"], "the built-in datasets are tig304, simulated"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--resume"], "no unfinished run"),
        (
            ["--preprocess.backbone", "resnet18"],
            "backbone would have no effect: it applies only with preprocess.output",
        ),
        (["--weights", __file__], "--weights would have no effect"),
        (["--recipe", "best", "--network.hidden", 275], "only with network.name cnn_m or bp"),
        (["--recipe", "best", "--trainer.keep", "best"], "only with split.validation"),
        (["--trainer.stack", 2], "only with the command reproduce"),
        (["--data", "simulated", "--out", f"{__file__}/run"], "test_commands.py is not a directory"),
    ],
)
def test_train_rejects_invalid_arguments_without_writing_files(arguments, message, capsys, tmp_path):
    assert run_weldpool_command("train", *arguments) == 2
    assert message in read_error_line(capsys)
    assert not list(tmp_path.iterdir())


def test_options_override_config_file_on_recipe_best_for_user_data(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("optimizer: {rate: 1e-4}\nseed: 5")
    assert (
        run_weldpool_command("train", "--data", ".", "--config", "mine.yaml", "--seed", 6, "--print_config")
        == 0
    )
    expected = PAPER.config("best").changed({"optimizer.rate": 0.0001, "seed": 6})
    assert yaml.safe_load(capsys.readouterr().out) == expected.to_effective_dict()


def test_config_file_may_repeat_but_not_change_unused_key(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("network: {beta: 0.25}")
    arguments = (
        "--network.name",
        "bp",
        "--preprocess.output",
        "shape",
        "--config",
        "mine.yaml",
        "--print_config",
    )
    assert run_weldpool_command("train", *arguments) == 0
    assert "beta" not in capsys.readouterr().out
    (tmp_path / "mine.yaml").write_text("network: {beta: 0.5}")
    assert run_weldpool_command("train", *arguments) == 2
    assert "network.beta would have no effect" in read_error_line(capsys)


def test_predict_and_reproduce_reject_unused_options(run_directory, frame_path, capsys):
    assert run_weldpool_command("predict", run_directory, frame_path, "--weights", frame_path) == 2
    assert "unknown argument --weights" in read_error_line(capsys)
    assert run_toy_command("reproduce", "--trainer.min_delta", 0.1) == 2
    assert "min_delta would have no effect" in read_error_line(capsys)


@pytest.mark.parametrize(
    ("classes", "message"), [(["a", "a"], "two classes"), (["a", "b"], "one frame each")]
)
def test_train_rejects_too_few_classes_or_samples_before_download(classes, message, frame_path, capsys):
    for index, label in enumerate(classes):
        directory = frame_path.parent / "mine" / label
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(frame_path, directory / f"{index}.png")
    assert run_weldpool_command("train", "--data", "mine", "--recipe", "best") == 2
    assert message in read_error_line(capsys)


def test_run_with_comma_in_data_path_evaluates_and_reports_corrupt_checkpoint(tmp_path, capsys):
    directory = tmp_path / "bay 1, north"
    directory.mkdir()
    toy.PAPER.simulate(directory, 0)
    assert run_toy_command("train", "--data", directory.name, "--out", "run") == 0
    assert run_toy_command("evaluate", "run") == 0
    (tmp_path / "run/metrics.json").unlink()
    checkpoint = tmp_path / "run/checkpoints/last.ckpt"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-3000])
    assert run_toy_command("train", "--resume", "--out", "run") == 2
    assert "run/checkpoints/last.ckpt is damaged" in capsys.readouterr().err


@pytest.mark.slow
def test_train_never_overwrites_run_and_resumes_only_with_same_config(tmp_path, capsys):
    assert run_toy_command("train") == 0
    first_directory = tmp_path / "runs/toy/paper-simulated"
    assert run_toy_command("train", "--config", first_directory / "config.yaml") == 0
    second_directory = first_directory.with_name("paper-simulated-2")
    assert (first_directory / "model.onnx").read_bytes() == (second_directory / "model.onnx").read_bytes()
    assert run_toy_command("train", "--out", first_directory) == 2

    (second_directory / "metrics.json").unlink()
    capsys.readouterr()
    assert run_toy_command("train", "--resume", "--seed", 9) == 2
    assert "began with seed 0, not 9" in read_error_line(capsys)
    assert run_toy_command("train", "--resume") == 0
    first_metrics = json.loads((first_directory / "metrics.json").read_text())
    second_metrics = json.loads((second_directory / "metrics.json").read_text())
    assert first_metrics["mse"] == second_metrics["mse"] < first_metrics["constant_mse"] / 10


@pytest.mark.slow
def test_resume_rejects_locked_run_and_removes_temp_files(tmp_path, capsys):
    locked_run = Run(tmp_path / "run")
    with locked_run.acquire_lock():
        assert run_toy_command("train", "--resume", "--out", locked_run.directory) == 2
    assert "another process" in capsys.readouterr().err
    temp_path = locked_run.checkpoint_directory / ".0123456789ab.ckpt"
    temp_path.touch()
    assert run_toy_command("train", "--resume", "--out", locked_run.directory) == 0
    assert not temp_path.exists()


def test_train_fails_without_export_on_divergence(tmp_path, capsys):
    assert run_toy_command("train", "--optimizer.name", "sgd", "--optimizer.rate", 1e6, "--out", "run") == 2
    assert "diverged" in capsys.readouterr().err
    assert not (tmp_path / "run/model.onnx").exists()


def test_reproduce_reuses_only_unchanged_jobs(tmp_path, capsys):
    def run_reproduce(*arguments):
        assert run_toy_command("reproduce", "--seeds", 1, *arguments) == 0
        results = json.loads((tmp_path / "runs/toy/reproduce/results.json").read_text())
        return results["sets"]["simulated"]["rows"]["network"]["test_mse"], capsys.readouterr().err

    first_mse, _ = run_reproduce()
    repeated_mse, stderr = run_reproduce()
    quick_mse, _ = run_reproduce("--scale", "quick")
    assert first_mse == repeated_mse != quick_mse
    assert "2 of 2 jobs are already finished" in stderr


def test_predict_keeps_row_of_unreadable_image(run_directory, frame_path, tmp_path, capsys):
    (tmp_path / "bad.png").write_bytes(frame_path.read_bytes()[:500])
    assert run_weldpool_command("predict", run_directory, "bad.png", frame_path) == 1
    stdout, stderr = capsys.readouterr()
    unreadable_row, readable_row = csv.DictReader(stdout.splitlines())
    assert (unreadable_row["id"], unreadable_row["label"], unreadable_row["status"]) == (
        "bad.png",
        "",
        "unreadable",
    )
    assert readable_row["label"] in ("normal", "off-seam", "burn-through")
    assert stderr.splitlines() == [
        "This model was trained on simulated data.",
        "bad.png: the image is damaged or cut off",
    ]


def test_predict_rejects_empty_directory(run_directory, tmp_path, capsys):
    (tmp_path / "nothing").mkdir()
    assert run_weldpool_command("predict", run_directory, "nothing") == 2
    assert "nothing: no images" in read_error_line(capsys)


def test_predict_marks_random_noise_as_unfamiliar(run_directory, capsys):
    cv2.imwrite("noise.png", np.random.default_rng(0).integers(0, 256, (128, 160), np.uint8))
    assert run_weldpool_command("predict", run_directory, "noise.png") == 0
    assert next(csv.DictReader(capsys.readouterr().out.splitlines()))["status"] == "unfamiliar"


def test_output_never_overwrites_run_files(run_directory, frame_path, capsys):
    assert (
        run_weldpool_command("predict", run_directory, frame_path, "--out", run_directory / "splits.csv") == 2
    )
    assert "would overwrite" in read_error_line(capsys)
    assert run_weldpool_command("evaluate", run_directory, "--out", run_directory) == 2


def test_predict_rejects_corrupt_newer_and_other_paper_models(
    run_directory, frame_path, trained_run, tmp_path, capsys
):
    toy_run_directory = trained_run(toy.PAPER)
    (tmp_path / "cut.onnx").write_bytes((run_directory / "model.onnx").read_bytes()[:5000])
    newer_model = onnx.load(run_directory / "model.onnx")
    onnx.helper.set_model_props(newer_model, {"fieldnets": '{"format": 99}'})
    onnx.save(newer_model, "newer.onnx")
    capsys.readouterr()
    for model, message in [
        ("cut.onnx", "damaged"),
        ("newer.onnx", "newer"),
        (toy_run_directory, "paper toy"),
        (".", "no such"),
    ]:
        assert run_weldpool_command("predict", model, frame_path) == 2
        assert message in read_error_line(capsys)


def test_evaluate_normalizes_labels_and_reports_unknown_ones(run_directory, frame_path, tmp_path, capsys):
    for label in ("NORMAL", "porosity"):
        (tmp_path / "mine" / label).mkdir(parents=True)
        shutil.copy(frame_path, tmp_path / "mine" / label)
    assert run_weldpool_command("evaluate", run_directory, "--data", "mine", "--out", "scores") == 0
    assert "does not know: porosity" in capsys.readouterr().err
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["samples"] == 1
