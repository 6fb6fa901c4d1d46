"""The recipe `best` on videos, with a backbone small enough to need no download."""

import csv
import json
import shutil

import numpy as np
import pytest

from common.data import video_decoder
from common.data.dataset import Dataset, open_data
from common.data.registry import OfflineError
from common.embedding import EmbeddingPaper
from common.errors import UserError
from common.study.reproduce import StudyRun
from papers.weldpool import monitor
from papers.weldpool.data.simulate import BURN_THROUGH, NORMAL
from papers.weldpool.paper import PAPER
from papers.weldpool.study import comparison
from tests.conftest import run_command
from tests.papers.weldpool.conftest import simulate_frames, write_video


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    for seed, state in enumerate([NORMAL, BURN_THROUGH] * 4):
        frames = simulate_frames((state, 12), seed=seed)
        write_video(directory / state / f"{seed // 2}.AVI", [frames[0] * 0, *frames])
    (directory / NORMAL / "broken.mp4").write_text("no video")
    return directory


def test_training_videos_are_grouped_and_cached(videos, monkeypatch):
    data = open_data(PAPER, str(videos)).trainable(PAPER.config().preprocess)
    assert np.bincount(data.groups).tolist() == [12] * 8
    assert data.samples.notes[0] == "Left out 8 frames without a pool."
    assert data.samples.notes[-1] == "Left out 1 unreadable frame."
    monkeypatch.setattr(video_decoder.VideoDecoder, "read_frames", None)
    assert open_data(PAPER, str(videos)).trainable(PAPER.config().preprocess).fingerprint == data.fingerprint


def test_train_falls_back_to_light_only_if_no_recipe_was_chosen(videos, tmp_path, capsys, monkeypatch):
    def raise_offline_error(*_):
        raise OfflineError("there is no network")

    def stop_before_training(data, config):
        raise UserError(f"stopped with is_embedding={config.preprocess.is_embedding}")

    monkeypatch.setattr(EmbeddingPaper, "fetch_weights", raise_offline_error)
    monkeypatch.setattr(Dataset, "select_protocol_subset", stop_before_training)
    arguments = "train", "--data", videos, "--out", tmp_path / "run"
    assert run_command(PAPER, *arguments) == 2
    messages = capsys.readouterr().err
    assert "Taking the recipe light" in messages
    assert "is_embedding=False" in messages
    assert run_command(PAPER, *arguments, "--recipe", "best") == 2
    assert "error: there is no network" in capsys.readouterr().err


def test_standalone_model_file_gives_same_labels_in_predict_and_monitor(videos, tiny_transformer, tmp_path):
    assert run_command(PAPER, "train", "--data", videos, "--out", tmp_path / "run", *tiny_transformer) == 0
    model = shutil.copy(tmp_path / "run/model.onnx", tmp_path)
    clip = videos / BURN_THROUGH / "1.AVI"
    assert run_command(PAPER, "predict", model, clip, "--out", tmp_path / "predictions.json") == 1
    assert monitor.main([model, str(clip), "--out", str(tmp_path / "monitor")]) == 0
    blank, *predictions = json.loads((tmp_path / "predictions.json").read_text())
    _, *rows = csv.DictReader((tmp_path / "monitor/frames.csv").read_text().splitlines())
    assert blank["status"] == "unreadable"
    labels = [prediction["label"] for prediction in predictions]
    assert [row["state"] for row in rows] == labels
    assert len(labels) == 12
    assert labels.count(BURN_THROUGH) >= 10  # The backbone's weights are random.


def test_comparison_fits_best_and_baseline(videos, tiny_transformer, tmp_path, monkeypatch):
    paper = PAPER.with_options(weights=str(tiny_transformer[1]))
    best_config = paper.config("best").changed({"preprocess.backbone": tiny_transformer[3]})
    configs = {"best": best_config, "paper": paper.config().changed({"trainer.epochs": 1})}
    monkeypatch.setattr(type(paper), "config", lambda self, recipe="paper": configs[recipe])
    (study,) = comparison.Comparison.create_benchmarks(open_data(paper, str(videos)))
    study_run = StudyRun(study, {}, 1, tmp_path)
    for job in study_run.jobs:
        job.run()
    assert np.isfinite(study_run.claims[0].comparison.effect.value)
    for name in (comparison.BEST, comparison.BASELINE):
        assert study_run.results[name].score("train").value > 0.7, name
