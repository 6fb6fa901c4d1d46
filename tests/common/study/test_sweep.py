import csv
import json
import shlex

import numpy as np
import pytest
import yaml

from common.data.dataset import open_data
from common.paper import load_paper
from common.study.sweep import create_seed_splits
from tests.conftest import run_command

TOY = load_paper("toy")
DGA = load_paper("dga")
LEARNING_RATE_ARGUMENTS = (
    "--optimizer.name",
    "sgd",
    "--optimizer.rate",
    "1e9,1e-9,0.02,0.0200001",
    "--trainer.epochs",
    4,
)


@pytest.fixture(autouse=True)
def single_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)


def run_sweep_command(paper, *arguments):
    return run_command(paper, "sweep", "--data", "simulated", "--out", "out", *arguments)


@pytest.mark.slow
def test_shards_merge_into_ranking_with_valid_train_command(tmp_path, capsys):
    assert run_sweep_command(TOY, *LEARNING_RATE_ARGUMENTS, "--seeds", 2, "--shard", "1/2") == 0
    assert not (tmp_path / "out/report.html").exists()
    corrupt_path = next((tmp_path / "out/rows").glob("*.pt"))
    content = bytearray(corrupt_path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = b"\xff" * 200
    corrupt_path.write_bytes(content)
    assert run_sweep_command(TOY, *LEARNING_RATE_ARGUMENTS, "--seeds", 2) == 0
    stdout, stderr = capsys.readouterr()
    assert "is corrupt" in stderr
    assert "3 of 8 jobs are already finished" in stderr

    summary = json.loads((tmp_path / "out/sweep.json").read_text())
    rows = summary["rows"]
    assert [row["settings"]["optimizer.rate"] for row in rows[2:]] == [1e-9, 1e9]
    assert [row["standing"] for row in rows[::3]] == ["first", "diverged"]
    assert rows[2]["difference"]["value"] > 0
    assert rows[0]["cpu_seconds"] > 0
    assert "test" not in json.dumps(rows)
    assert len(list(csv.DictReader((tmp_path / "out/sweep.csv").read_text().splitlines()))) == 4
    assert len(list((tmp_path / "out/tensorboard").iterdir())) == 4

    command = summary["winner"]["command"]
    assert command in stdout
    assert run_command(TOY, "train", *shlex.split(command)[3:], "--print_config") == 0
    assert f"rate: {rows[0]['settings']['optimizer.rate']}\n" in capsys.readouterr().out


@pytest.mark.slow
def test_sweep_stacks_kernel_counts_and_merges_equivalent_rows(tmp_path, capsys, monkeypatch):
    from common.training import fit

    ensembles = []
    ensemble_type = fit.StackedEnsemble

    def create_ensemble(*arguments):
        ensembles.append(ensemble_type(*arguments))
        return ensembles[-1]

    monkeypatch.setattr(fit, "StackedEnsemble", create_ensemble)
    grid_arguments = "--network.name", "cnn,dense", "--network.kernels", "2,3", "--trainer.epochs", 2
    assert run_sweep_command(DGA, *grid_arguments, "--seeds", 2) == 0
    stdout, stderr = capsys.readouterr()
    assert "3 rows, 6 trials, 2 jobs" in stderr
    assert len(ensembles) == 2
    assert "padded_kernels" not in stdout


@pytest.mark.slow
def test_rows_with_equal_predictions_are_tied(tmp_path):
    callbacks = "[{class_path: lightning.pytorch.callbacks.Timer, init_args: {verbose: false}}]"
    grid_arguments = (
        "--optimizer.decay_epochs",
        "50,60",
        "--trainer.epochs",
        2,
        "--trainer.callbacks",
        callbacks,
    )
    assert run_sweep_command(TOY, *grid_arguments, "--seeds", 1) == 0
    rows = json.loads((tmp_path / "out/sweep.json").read_text())["rows"]
    assert [row["standing"] for row in rows] == ["first", "cannot be told from the first"]


def test_winner_command_keeps_mapping_values_whole(tmp_path, capsys):
    profiler = {
        "class_path": "lightning.pytorch.profilers.PassThroughProfiler",
        "init_args": {"filename": "log"},
    }
    grid_arguments = (
        "--optimizer.rate",
        "0.01,0.02",
        "--trainer.epochs",
        1,
        "--trainer.profiler",
        json.dumps(profiler),
    )
    assert run_sweep_command(TOY, *grid_arguments, "--seeds", 1) == 0
    command = json.loads((tmp_path / "out/sweep.json").read_text())["winner"]["command"]
    capsys.readouterr()
    assert run_command(TOY, "train", *shlex.split(command)[3:], "--print_config") == 0
    assert yaml.safe_load(capsys.readouterr().out)["trainer"]["profiler"] == profiler


def test_seed_splits_share_one_disjoint_test_split():
    splits = list(create_seed_splits(open_data(TOY, "simulated"), TOY.config(), 5).values())
    assert all(np.array_equal(split.test, splits[0].test) for split in splits)
    assert not any(np.isin(split.test, [*split.train, *split.validation]).any() for split in splits)
    assert len({tuple(split.validation) for split in splits}) > 1


MANY_VALUES = ",".join(map(str, range(1, 200)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--optimizer.rate", "0.1"], "nothing to sweep"),
        (["--optimizer.rate", "0.1,"], "empty value"),
        (["--optimizer.rate", "0.1,0.2", "--seeds", "0"], "--seeds: must be 1 or more"),
        (["--seed", "1,2"], "--seeds N"),
        (["--split.test", "0.1,0.2"], "different samples"),
        (["--optimizer.rate", "0.1,0.2", "--split.validation", "0"], "must be above 0"),
        (["--network.name", "dense", "--network.kernels", "2,3"], "--network.kernels would have no effect"),
        (["--network.layers", "1,2"], "with --network.layers 2: "),
        (["--network.kernels", MANY_VALUES, "--network.hidden", MANY_VALUES], "39,601 combinations"),
    ],
)
def test_sweep_rejects_invalid_arguments_before_training(arguments, message, tmp_path, capsys):
    assert run_sweep_command(DGA, *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
