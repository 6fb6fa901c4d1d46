"""The programs in each released manual still run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from common import load_model
from common.paper import load_paper
from tests.conftest import run_command
from tests.manual import read_python_examples, write_toy_paper

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
TOY_PROGRAM = """
import pathlib
from papers.toy import evaluate, predict, reproduce, sweep, train
from papers.toy.paper import PAPER

PAPER.simulate(pathlib.Path(), 1)
assert train.main(PAPER, ["--out", "run"]) == 0
assert evaluate.main(PAPER, ["run"]) == 0
assert predict.main(PAPER, ["run", "0-3.png"]) == 0
assert reproduce.main(PAPER, ["--seeds", "1"]) == 0
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.slow
def test_python_examples_run(workspace, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("runs/weld").symlink_to(workspace / "runs/weldpool-paper")
    Path("runs/gas").symlink_to(workspace / "runs/dga-best")
    Path("frames").symlink_to(workspace / "data/weldpool/normal/run00")
    for code in read_python_examples("python.md", workspace / "manual"):
        exec(code, {})
    output = capsys.readouterr().out
    assert all(text in output for text in ("'id': 'frames/", "['unreadable']", "accuracy/test"))


def add_toy_annotator(project_directory, code):
    """Follow the last section of format 2's adding-a-paper.md, whose function is `code`."""
    package = project_directory / "papers/toy"
    (package / "prediction").mkdir()
    (package / "prediction/columns.py").write_text(code)
    class_line = "class Toy(Paper):\n"
    annotator_line = '    annotator = "papers.toy.prediction.columns:annotate"\n'
    source = (package / "paper.py").read_text()
    (package / "paper.py").write_text(source.replace(class_line, class_line + annotator_line))


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.slow
def test_sixth_paper_runs(format_version, workspace, tmp_path):
    project_directory = tmp_path / "project"
    write_toy_paper(project_directory, workspace / "manual")
    if format_version == 2:
        add_toy_annotator(
            project_directory, read_python_examples("adding-a-paper.md", workspace / "manual")[-1]
        )
    (tmp_path / "images").mkdir()
    # A subprocess is needed, as this process has imported the current manual's `papers.toy`.
    environment = {"PYTHONPATH": f"{REPOSITORY_DIRECTORY}{os.pathsep}{project_directory}"}
    process = subprocess.run(
        [sys.executable, "-c", TOY_PROGRAM],
        cwd=tmp_path / "images",
        env=os.environ | environment | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-2000:]
    assert "0-3.png,0.3" in process.stdout
    assert "It beats a constant" in process.stdout
    assert (",brightest" in process.stdout) == (format_version == 2)


@pytest.mark.parametrize("format_version", [2])
@pytest.mark.slow
def test_custom_network_trains_with_custom_transforms(workspace, tmp_path, monkeypatch):
    (network_code,) = read_python_examples("own-ideas.md", workspace / "manual")
    (transforms,) = re.findall(r"```yaml\n(.*?)```", Path("manual/own-ideas.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_net.py").write_text(network_code)
    Path("transforms.yaml").write_text(transforms)
    options = ["--recipe=finetune", "--network.name=my_net:MyNet", "--config=transforms.yaml", "--out=run"]
    options += ["--trainer.epochs=1", "--trainer.epoch_steps=2", "--data", workspace / "data/weldpool"]
    assert run_command(load_paper("weldpool"), "train", *options) == 0
    stored_transforms = yaml.safe_load(Path("run/config.yaml").read_text())["augment"]["transforms"]
    assert [transform["class_path"] for transform in stored_transforms] == ["Affine", "OneOf"]
    assert all(load_model("run").predict(workspace / "data/weldpool/normal/run00")["label"])


@pytest.mark.parametrize("format_version", [2])
def test_finetune_commands_are_accepted(workspace, capsys):
    page = Path("manual/own-ideas.md").read_text()
    commands = re.findall(r"^python -m papers\.(\w+)\.train (--recipe finetune.*)", page, re.MULTILINE)
    assert len(commands) == 3
    for paper_name, options in commands:
        assert run_command(load_paper(paper_name), "train", *options.split(), "--print_config") == 0
        assert yaml.safe_load(capsys.readouterr().out)["network"]["finetune"]
