"""The recipe `anomaly`, with a small backbone that has random weights."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from common.data.dataset import open_data
from common.inference.model import load_model
from common.models.backbone import load_vision_transformer
from common.reporting.roc import create_binary_auc_statistic
from common.study.study_run import StudyRun
from papers.weldpool import monitor
from papers.weldpool.anomaly import AnomalyDataModule
from papers.weldpool.data.simulate import NORMAL
from papers.weldpool.models.detector import compute_out_of_fold_scores, compute_threshold
from papers.weldpool.models.patches import PatchMemoryBank
from papers.weldpool.module import WeldPoolModule
from papers.weldpool.monitoring.live_status import WeldLiveMonitor
from papers.weldpool.paper import PAPER
from papers.weldpool.study import patch_baseline
from papers.weldpool.study.anomaly import AnomalyStudy
from tests.conftest import read_logged_scalars, run_command, write_random_weights
from tests.papers.weldpool.conftest import simulate_frames, write_video

BACKBONE = "test_resnet.r160_in1k"


def add_defect(frame):
    """Return `frame` with a grating in its lower right corner."""
    frame = frame.copy()
    frame[-40:, -50:] = np.where(np.arange(50) % 12 < 6, frame.max(), 0)
    return frame


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Eight good welds, and a new one that has a defect from 0.24 s to 0.48 s."""
    data_directory = tmp_path_factory.mktemp("one-class")
    for seed in range(8):
        write_video(data_directory / f"welds/good/{seed}.avi", simulate_frames((NORMAL, 8), seed=seed))
    frames = simulate_frames((NORMAL, 44), seed=2)[8:]
    write_video(data_directory / "new.avi", [*frames[:12], *map(add_defect, frames[12:24]), *frames[24:]])
    return data_directory


@pytest.fixture(scope="module")
def run(data_directory, slow_setup):
    backbone = "--weights", write_random_weights(BACKBONE, data_directory), "--preprocess.backbone", BACKBONE
    options = ("--data", data_directory / "welds", "--augment.views=2", "--out", data_directory / "run")
    assert run_command(PAPER, "train", *options, *backbone) == 0
    return data_directory / "run"


def test_single_class_selects_anomaly_recipe_and_splits_by_run(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["recipe"], metrics["samples"]) == ("anomaly", 16)
    assert "roc_area" not in metrics
    assert "No defect was tested" in (run / "report.html").read_text()
    rows = list(csv.DictReader((run / "splits.csv").read_text().splitlines()))
    assert len({(row["group"], row["split"]) for row in rows}) == 8
    assert run_command(PAPER, "train", "--resume", "--out", run) == 0


def test_run_logs_threshold_and_metrics_to_tensorboard(run):
    module = WeldPoolModule.load_from_checkpoint(run / "checkpoints/last.ckpt", weights_only=True)
    scalars = read_logged_scalars(run)
    metrics = json.loads((run / "metrics.json").read_text())
    assert scalars["limit/train"] == pytest.approx(module.network.threshold)
    assert scalars["final/good_over_limit"] == pytest.approx(metrics["good_over_limit"])


def test_checkpoint_predicts_like_the_model_file(run, data_directory):
    module = WeldPoolModule.load_from_checkpoint(run / "checkpoints/model.ckpt", weights_only=True)
    data = open_data(
        PAPER.with_options(weights=str(data_directory / "weights.pth")), str(data_directory / "welds")
    )
    datamodule = AnomalyDataModule(data, module.config)
    patch_features, _ = datamodule.training_set
    expected = load_model(run).predict(data_directory / "welds")["anomaly_score"]
    scores = module.network.compute_score(
        module.run_inference(patch_features.float(), module.network.features)
    )
    assert scores.numpy() == pytest.approx(np.array(expected)[datamodule.split.train], abs=0.01)


def test_unfinished_run_resumes_to_the_same_model(run, data_directory, tmp_path):
    resumed_run = shutil.copytree(run, tmp_path / "run")
    for name in ("metrics.json", "model.onnx"):
        (resumed_run / name).unlink()
    assert run_command(PAPER, "train", "--resume", "--out", resumed_run) == 0
    expected = load_model(run).predict(data_directory / "new.avi")["anomaly_score"]
    assert load_model(resumed_run).predict(data_directory / "new.avi")["anomaly_score"] == expected


def test_sweep_rejects_the_anomaly_recipe(tmp_path, capsys):
    options = ["--data=simulated", "--recipe=anomaly", "--network.memory=200,300", "--out", tmp_path]
    assert run_command(PAPER, "sweep", *options) == 2
    assert "has no optimizer" in capsys.readouterr().err


def test_predictions_detect_and_localize_defect(run, data_directory, tmp_path):
    predictions = load_model(run).predict(data_directory / "new.avi")
    labels = predictions["label"]  # The AND mixes frames 12 and 24 with their predecessors.
    assert (set(labels[:12] + labels[25:]), set(labels[13:24])) == ({"good"}, {"anomaly"})
    assert [score > 1 for score in predictions["anomaly_score"]] == [
        label == "anomaly" for label in predictions["label"]
    ]
    assert set(predictions["confidence"]) == {None}
    row, column = np.unravel_index(predictions.more["heat"][18].argmax(), (8, 12))
    assert row >= 5
    assert column >= 8
    unreadable_path = tmp_path / "broken.png"
    unreadable_path.write_text("no image")
    assert load_model(run).predict(unreadable_path)["anomaly_score"] == [None]
    assert (
        run_command(
            PAPER, "predict", run, data_directory / "new.avi", unreadable_path, "--out", tmp_path / "a.html"
        )
        == 1
    )
    assert "anomaly, 1." in (tmp_path / "a.html").read_text()


def test_monitor_raises_and_clears_anomaly_alarm(run, data_directory, tmp_path, capsys):
    assert monitor.main([str(run), str(data_directory / "new.avi"), "--out", str(tmp_path)]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(event["event"], event["state"]) for event in events] == [
        ("alarm", "anomaly"),
        ("clear", "anomaly"),
    ]
    assert events[0]["frame"] in (17, 18)
    rows = csv.DictReader((tmp_path / "frames.csv").read_text().splitlines())
    scores = load_model(run).predict(data_directory / "new.avi")["anomaly_score"]
    assert [float(row["anomaly_score"]) for row in rows] == pytest.approx(scores, abs=0.002)


def test_live_snapshot_has_scores_and_active_alarm(run, data_directory, tmp_path):
    assert (
        monitor.main([str(run), str(data_directory / "new.avi"), "--out", str(tmp_path), "--snapshot"]) == 0
    )
    snapshot = WeldLiveMonitor().read_snapshot(tmp_path)
    assert snapshot.image_png.startswith(b"\x89PNG")
    assert (snapshot.alarm, [is_alarm for *_, is_alarm in snapshot.events]) == ("", [True, False])
    times, scores = zip(*snapshot.curves["Anomaly score (1 is the limit)"], strict=True)
    assert scores[0] < 1 < scores[times.index(snapshot.events[0][0])]
    # Truncate the last row, as if it were still being written.
    events_path = tmp_path / "events.csv"
    events_path.write_bytes(events_path.read_bytes()[:-5])
    assert WeldLiveMonitor().read_snapshot(tmp_path).alarm == "anomaly"


def test_other_camera_is_inconclusive(run, tmp_path):
    rng = np.random.default_rng(0)
    blobs = rng.choice(np.array([20, 220], np.uint8), (10, 13, 16), p=[0.55, 0.45])
    frames = [cv2.resize(blob, (160, 128), interpolation=cv2.INTER_NEAREST) for blob in blobs]
    clip = write_video(tmp_path / "other.avi", frames)
    assert monitor.main([str(run), str(clip), "--out", str(tmp_path), "--video"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["verdict"] == "inconclusive"
    assert summary["reason"].startswith("the model does not fit this camera")


def test_evaluate_counts_other_labels_as_defects(run, data_directory, tmp_path):
    labels = data_directory / "labels.csv"
    labels.write_text("video,start,end,label\nnew,0,.24,OK\nnew,.26,.48,porosity\n")
    assert run_command(PAPER, "evaluate", run, "--data", labels, "--out", tmp_path) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert [metrics[name] for name in ("roc_area", "good_over_limit", "defects_over_limit")] == [1, 0, 1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("new,0,,good", ["--trainer.epochs=3"], "no effect"),
        ("new,0,,good", ["--network.memory=500"], "only with --recipe anomaly"),
        ("new,0,0.1,good", [], "5 distinct frames of good"),
        ("new,0,0.3,a\nnew,0.3,,b", ["--recipe=anomaly"], "cannot identify the normal class"),
        ("new,0,,good", ["--recipe=light"], "--recipe anomaly"),
    ],
)
def test_train_rejects_invalid_input_before_creating_run(
    data_directory, rows, options, message, tmp_path, capsys
):
    labels = data_directory / "few.csv"
    labels.write_text(f"video,start,end,label\n{rows}\n")
    assert run_command(PAPER, "train", "--data", labels, "--out", tmp_path / "run", *options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@settings(max_examples=30)
@given(st.lists(st.integers(0, 7), min_size=2, max_size=30), st.floats(0, 0.5))
def test_threshold_uses_out_of_fold_scores(runs, false_positive_rate):
    runs = np.array(runs)

    def fit_and_score(train_mask, test_mask):
        assert train_mask.any()
        assert len(set(runs)) == 1 or not set(runs[train_mask]) & set(runs[test_mask])
        return np.flatnonzero(test_mask)

    scores = compute_out_of_fold_scores(fit_and_score, runs, np.ones(len(runs), bool))
    assert scores.tolist() == list(range(len(runs)))
    assert (scores > compute_threshold(scores, runs, false_positive_rate)).sum() <= np.ceil(
        false_positive_rate * len(runs)
    )


def test_memory_bank_matches_explicit_nearest_distance():
    patches = torch.randn(7, 2, 3, 5, generator=torch.Generator().manual_seed(0))
    memory_bank = PatchMemoryBank().fit(patches[:6], np.arange(6), 100, 0.3, seed=0)
    points = ((patches - memory_bank.mean) @ memory_bank.whitening).flatten(0, 2)
    run = torch.arange(36) // 6
    spacing = torch.cdist(points[:36], points[:36]).masked_fill(run[:, None] == run, np.inf).amin(1)
    expected = (torch.cdist(points[36:], points[:36]) / spacing.sqrt()).amin(1)
    torch.testing.assert_close(memory_bank(patches[6]).flatten(), expected, atol=1e-4, rtol=0)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(1, 3)), max_size=12))
def test_weighted_roc_area_matches_scikit_learn(frames):
    is_defect, scores, weights = map(np.array, zip((True, 2, 1), (False, 2, 1), *frames, strict=True))
    expected = roc_auc_score(is_defect, scores, sample_weight=weights)
    assert create_binary_auc_statistic(is_defect, scores)(weights[None])[0] == pytest.approx(expected)


@pytest.mark.usefixtures("run")
def test_anomaly_study_trains_on_good_runs_and_tests_every_defect(
    data_directory, tiny_transformer, tmp_path, monkeypatch
):
    rows = "".join(f"{index}.avi,,,good\n" for index in range(3))
    labels = data_directory / "both.csv"
    labels.write_text(f"video,start,end,label\n{rows}new,.26,.36,grating\n")
    anomaly_config = PAPER.config("anomaly").changed(
        {"preprocess.backbone": BACKBONE, "augment.views": 1, "network.memory": 300}
    )
    monkeypatch.setattr(type(PAPER), "config", lambda self, recipe="": anomaly_config)
    baseline_network = load_vision_transformer(tiny_transformer[3], str(tiny_transformer[1]), (224, 224))
    monkeypatch.setattr(patch_baseline, "load_network", lambda data: baseline_network)
    study = AnomalyStudy(
        open_data(PAPER.with_options(weights=str(data_directory / "weights.pth")), str(labels))
    )
    study_run = StudyRun(study.cache_features(), {}, 1, tmp_path)
    for job in study_run.jobs:
        job.run()
        for split in (trial.split for trial in job.trials):
            assert study.original_labels[split.train].tolist() == ["good"] * 16
            assert sorted(study.original_labels[split.test]) == ["good"] * 8 + ["grating"] * 5
    area, _, speed = (claim.comparison for claim in study_run.claims)
    assert area.first.value > 0.9
    assert speed.second.value > 0
    assert study.sections(study_run.results)[0].blocks[0].rows[0][0] == "grating"
