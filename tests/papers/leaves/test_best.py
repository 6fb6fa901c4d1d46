"""Command-level tests of the recipe `best`, on a tiny backbone that needs no download."""

import json
import shutil
from functools import partial

import numpy as np
from PIL import Image

from common.data.dataset import open_data
from common.study.report import build_report
from common.study.study_run import StudyRun
from papers.leaves.data import preprocess
from papers.leaves.paper import PAPER
from papers.leaves.study.comparison import BEST, LeavesComparison
from tests.conftest import SMALL_OVERRIDES_BY_PAPER, read_logged_scalars
from tests.papers.leaves.conftest import run_leaves, run_predict


def test_model_file_predicts_top_five_without_cache(
    run_directory, leaf_dataset, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("PAPERS_CACHE", str(tmp_path / "empty"))
    rows = run_predict(
        capsys, shutil.copy(run_directory / "model.onnx", tmp_path), leaf_dataset / "species 2"
    )
    assert np.mean([row["label"] == "species 2" for row in rows]) > 0.8
    for row in rows:
        ranks = "", "_2", "_3", "_4", "_5"
        assert len({row[f"label{rank}"] for rank in ranks}) == 5
        assert (np.diff([float(row[f"confidence{rank}"]) for rank in ranks]) <= 0).all()
    assert not (tmp_path / "empty").exists()


def test_run_has_checkpoints_and_tensorboard_events(run_directory):
    assert {"last.ckpt", "refit.ckpt", "model.ckpt"} <= {
        path.name for path in run_directory.glob("checkpoints/*")
    }
    assert {"loss/train", "final/accuracy"} <= read_logged_scalars(run_directory).keys()


def test_prediction_is_independent_of_batch(run_directory, leaf_dataset, capsys):
    batch_row = run_predict(capsys, run_directory, leaf_dataset / "species 2")[0]
    assert run_predict(capsys, run_directory, batch_row["id"]) == [batch_row]


def test_predict_flags_leafless_and_truncated_photos(run_directory, leaf_dataset, tmp_path, capsys):
    Image.new("RGB", (300, 200), (200, 200, 190)).save(tmp_path / "1 bare.jpg")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8)).save(tmp_path / "2.png")
    Image.new("L", (1, 1)).save(tmp_path / "3 dot.png")
    (tmp_path / "4.jpg").write_bytes((leaf_dataset / "species 1/1.jpg").read_bytes()[:2000])
    rows = run_predict(capsys, run_directory, tmp_path, exit_code=1)
    assert [row["status"] for row in rows] == ["unfamiliar"] * 3 + ["unreadable"]
    assert "no leaf" in rows[0]["note"]
    assert "cut off" in rows[3]["note"]
    assert not rows[3]["label_2"]
    assert run_leaves("predict", run_directory, tmp_path, "--out", tmp_path / "report.html") == 1


def test_html_report_shows_saliency_and_nearest_neighbors(run_directory, leaf_dataset, tmp_path):
    assert (
        run_leaves(
            "predict", run_directory, leaf_dataset / "species 3/1.jpg", "--out", tmp_path / "report.html"
        )
        == 0
    )
    assert (tmp_path / "report.html").read_text().count("<img") == 2 + 3


def test_train_embeds_only_uncached_photos(
    run_directory, leaf_dataset, backbone_options, tmp_path, monkeypatch
):
    PAPER.simulate(tmp_path / "other", 4)
    extended_directory = shutil.copytree(leaf_dataset, tmp_path / "grown")
    shutil.copytree(tmp_path / "other/species 1", extended_directory / "银杏")
    embedded_files = []
    read_cutout = preprocess.read_cutout
    monkeypatch.setattr(
        preprocess,
        "read_cutout",
        lambda file, config: embedded_files.append(file) or read_cutout(file, config),
    )
    assert (
        run_leaves("train", "--data", extended_directory, "--out", tmp_path / "run", *backbone_options) == 0
    )
    assert set(embedded_files) == set((extended_directory / "银杏").iterdir())


def test_evaluate_scores_only_unseen_photos_after_refit(run_directory, leaf_dataset, tmp_path):
    assert len(np.load(run_directory / "cases.zip")["ids"]) == len(list(leaf_dataset.rglob("*.jpg")))
    assert run_leaves("evaluate", run_directory, "--out", tmp_path / "evaluation") == 0
    evaluated_metrics, run_metrics = (
        json.loads((directory / "metrics.json").read_text())
        for directory in (tmp_path / "evaluation", run_directory)
    )
    assert evaluated_metrics == {name: run_metrics[name] for name in evaluated_metrics}

    mixed = shutil.copytree(leaf_dataset, tmp_path / "mixed")
    PAPER.simulate(tmp_path / "other", 4)
    shutil.copy(tmp_path / "other/species 1/1.jpg", mixed / "species 1/new.jpg")
    Image.open(mixed / "species 1/1.jpg").save(mixed / "species 1/reencoded.png")
    assert run_leaves("evaluate", run_directory, "--data", mixed, "--out", tmp_path / "new") == 0
    assert json.loads((tmp_path / "new/metrics.json").read_text())["samples"] == 1


def test_test_directory_is_excluded_from_training(leaf_dataset, backbone_options, tmp_path):
    for photo in leaf_dataset.rglob("*.jpg"):
        species_directory = (
            tmp_path / "set" / ("Test" if int(photo.stem) > 9 else "train") / photo.parent.name
        )
        species_directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, species_directory)
    shutil.copy(leaf_dataset / "species 1/1.jpg", tmp_path / "set/Test/species 1/copy.jpg")
    assert run_leaves("train", "--data", tmp_path / "set", "--out", tmp_path / "run", *backbone_options) == 0
    assert json.loads((tmp_path / "run/metrics.json").read_text())["samples"] == 8 * 3
    assert not any("/Test/" in name for name in np.load(tmp_path / "run/cases.zip")["ids"])
    assert "species 1/copy.jpg" in (tmp_path / "run/report.html").read_text()


def test_train_reports_missing_or_invalid_backbone(leaf_dataset, tmp_path, capsys):
    train = partial(run_leaves, "train", "--data", leaf_dataset, "--out", tmp_path / "run")
    assert train() == 2
    assert "--weights FILE" in capsys.readouterr().err
    (tmp_path / "wrong.pth").write_text("no weights")
    assert train("--weights", tmp_path / "wrong.pth") == 2
    assert "does not hold the weights" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_comparison_study_evaluates_all_claims(leaf_dataset, backbone_options, tmp_path, monkeypatch):
    paper = PAPER.with_options(weights=str(backbone_options[1]))
    best = paper.config("best").changed({"preprocess.backbone": backbone_options[3], "preprocess.size": 104})
    configs = {"best": best, "paper": paper.config()}
    monkeypatch.setattr(type(paper), "config", lambda self, recipe="paper": configs[recipe])
    monkeypatch.setattr(
        f"{paper.study.replace(':', '.')}.quick", SMALL_OVERRIDES_BY_PAPER["leaves"] | {"trainer.epochs": 1}
    )
    (study,) = LeavesComparison.create_benchmarks(open_data(paper, str(leaf_dataset)))
    study.cache_features()
    study_run = StudyRun(study, {}, 1, tmp_path)
    for job in study_run.jobs:
        job.run()
    assert len(study_run.claims) == len(study.main_claims(study_run.results)) + 6
    compared = [subclaim for claim in study_run.claims for subclaim in claim.subclaims or [claim]]
    assert all(np.isfinite(subclaim.comparison.effect.value) for subclaim in compared)
    assert study_run.results[BEST].score().value > 2 / 8
    assert study_run.study.sections(study_run.results)
    assert study_run.claims[0].comparison_text in build_report([study_run])[0].blocks[0].text
