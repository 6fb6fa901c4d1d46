"""Tests of the bundled model and of incremental updates with `train --from`."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from common.data.cache import get_file_digest
from common.data.dataset import open_data
from common.inference.model import Model, softmax
from common.models.pinned import PINNED_WEIGHTS
from papers.leaves.build_model import build_bundled_model
from papers.leaves.data import preprocess
from papers.leaves.data.embedding_store import EmbeddingStore
from papers.leaves.module import LeavesModule
from papers.leaves.paper import PAPER, Leaves
from tests.conftest import read_logged_scalars
from tests.papers.leaves.conftest import add_cluttered_background, run_leaves, run_predict


def assert_checkpoints_match_model_file(run_directory, photos):
    model = Model(PAPER, run_directory)
    predictions = model.predict(photos)
    for name in ("last.ckpt", "model.ckpt"):
        module = LeavesModule.load_from_checkpoint(run_directory / "checkpoints" / name, weights_only=True)
        logits = module.run_inference(torch.from_numpy(predictions.inputs)).numpy()
        np.testing.assert_allclose(softmax(logits / model.card.temperature), predictions.outputs, atol=2e-3)


def test_update_has_checkpoints_and_tensorboard_events_and_resumes(run_directory, unseen_input, tmp_path):
    photos = shutil.copytree(unseen_input(PAPER) / "species 1", tmp_path / "new/new species")
    update = tmp_path / "run"
    assert run_leaves("train", "--from", run_directory, "--data", photos.parent, "--out", update) == 0
    assert_checkpoints_match_model_file(update, photos)
    scalars = read_logged_scalars(update)
    metrics = json.loads((update / "metrics.json").read_text())
    assert scalars["temperature/train"] == pytest.approx(Model(PAPER, update).card.temperature)
    assert scalars["final/accuracy"] == pytest.approx(metrics["accuracy"])

    expected = Model(PAPER, update).predict(photos).columns
    for name in ("metrics.json", "model.onnx", "embeddings.npz"):
        (update / name).unlink()
    assert run_leaves("train", "--resume", "--out", update) == 0
    assert Model(PAPER, update).predict(photos).columns == expected


def test_update_adds_field_species_and_corrects_label(
    run_directory, leaf_dataset, tmp_path, capsys, monkeypatch
):
    field_directory = tmp_path / "new/field maple"
    field_directory.mkdir(parents=True)
    PAPER.simulate(tmp_path / "other", 4)
    for index in range(6):
        photo = np.array(Image.open(tmp_path / f"other/species 1/{index + 1}.jpg"))
        Image.fromarray(add_cluttered_background(photo, index)).save(field_directory / f"{index}.png")
    (tmp_path / "new/Species_2").mkdir()
    Image.open(leaf_dataset / "species 1/1.jpg").save(tmp_path / "new/Species_2/reencoded.png")
    assert all(
        "busy background" in row["note"] for row in run_predict(capsys, run_directory, field_directory)
    )

    embedded_files = []
    read_cutout = preprocess.read_cutout
    monkeypatch.setattr(
        preprocess,
        "read_cutout",
        lambda *arguments: embedded_files.append(arguments[0]) or read_cutout(*arguments),
    )
    assert (
        run_leaves("train", "--from", run_directory, "--data", tmp_path / "new", "--out", tmp_path / "run")
        == 0
    )
    assert set(embedded_files) == set((tmp_path / "new").rglob("*.png"))
    assert "background alone separates these species from species 1" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["samples"] == 7
    assert metrics["told_by_background"][1] == ["field maple"]
    species = EmbeddingStore.load(tmp_path / "run").species.tolist()
    assert [species.count(name) for name in ("species 1", "species 2", "field maple")] == [11, 13, 6]
    assert len(np.load(tmp_path / "run/cases.zip")["ids"]) == len(species)

    for row in run_predict(capsys, tmp_path / "run", field_directory):
        assert row["label"] == "field maple"
        assert row["status"] != "ok"
        assert "background may have decided" in row["note"]
    assert run_leaves("evaluate", tmp_path / "run", "--data", leaf_dataset) == 2
    assert "trained on all" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "needs --data"),
        (("--data", "x", "--trainer.epochs", 2), "--trainer.epochs would have no effect"),
        (("--data", "x", "--recipe", "paper"), "--recipe would have no effect"),
        (("--data", "x", "--weights", "x"), "--weights would have no effect"),
    ],
)
def test_update_rejects_inapplicable_options(run_directory, options, message, capsys):
    assert run_leaves("train", "--from", run_directory, *options) == 2
    assert message in capsys.readouterr().err


def test_update_reports_damaged_embedding_store(run_directory, leaf_dataset, tmp_path, capsys):
    parent_run = shutil.copytree(run_directory, tmp_path / "older")
    (parent_run / "embeddings.npz").write_bytes(b"PK")
    assert run_leaves("train", "--from", parent_run, "--data", leaf_dataset, "--out", tmp_path / "run") == 2
    assert "--data OLD,NEW" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_built_model_predicts_and_accepts_single_photo_update(
    leaf_dataset, backbone_options, tmp_path, capsys, monkeypatch
):
    _, weights, _, backbone, _, size = backbone_options
    config = PAPER.config("best").changed(
        {"preprocess.backbone": backbone, "preprocess.size": size, "augment.views": False}
    )
    monkeypatch.setitem(PINNED_WEIGHTS, f"timm/{backbone}", ("", get_file_digest(weights)))
    monkeypatch.setattr(Leaves, "bundled_model", tmp_path / "bundled/model.onnx")
    assert (
        build_bundled_model(
            tmp_path / "bundled",
            open_data(PAPER.with_options(weights=str(weights)), str(leaf_dataset)),
            config,
            24,
        )
        > 0.4
    )
    rows = run_predict(capsys, leaf_dataset / "species 2", "--weights", weights)
    assert np.mean([row["label"] == "species 2" for row in rows]) > 0.8

    PAPER.simulate(tmp_path / "other", 4)
    (tmp_path / "new/银杏").mkdir(parents=True)
    photo = shutil.copy(tmp_path / "other/species 1/1.jpg", tmp_path / "new/银杏")
    options = "--data", tmp_path / "new", "--out", tmp_path / "run", "--weights", weights
    assert run_leaves("train", "--from", "shipped", *options) == 0
    assert "Nothing added could be tested" in capsys.readouterr().out
    (tmp_path / "run/metrics.json").unlink()
    assert run_leaves("train", "--from", "shipped", *options, "--resume") == 0
    assert "Nothing added could be tested" in capsys.readouterr().out
    new_row, *known_rows = run_predict(capsys, tmp_path / "run", photo, leaf_dataset / "species 2")
    assert new_row["label"] == "银杏"
    assert_checkpoints_match_model_file(tmp_path / "run", leaf_dataset / "species 2")
    assert np.mean([row["label"] == "species 2" for row in known_rows]) > 0.6


def test_bundled_model_is_small_and_matches_embedding_store():
    model = Model(PAPER, PAPER.bundled_model)
    store = EmbeddingStore.load(PAPER.bundled_model.parent)
    assert all(file.stat().st_size < 2_000_000 for file in PAPER.bundled_model.parent.iterdir())
    assert model.card.outputs == sorted(set(store.species))
    assert len(model.card.outputs) == 130
    assert not model.card.facts["alone_on_background"]
    assert not any("/" in name for name in store.ids)


def test_bundled_model_reports_missing_backbone(run_directory, leaf_dataset, capsys, monkeypatch):
    photo = leaf_dataset / "species 1/1.jpg"
    assert run_leaves("predict", photo) == 2
    assert "--weights FILE" in capsys.readouterr().err
    assert run_leaves("predict", photo, "--weights", photo) == 2
    assert "is not the published" in capsys.readouterr().err
    assert run_leaves("predict", run_directory, photo, "--weights", photo) == 2
    assert "no effect" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "common.models.backbone", None)
    assert run_leaves("predict", photo) == 2
    assert "Install fieldnets in full" in capsys.readouterr().err
