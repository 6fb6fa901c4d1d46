import shutil

import cv2
import numpy as np
import pytest

from common.data.dataset import open_data
from common.data.samples import unify_labels
from common.errors import UserError
from common.utils.io import atomic_write
from papers.weldpool.paper import PAPER

PREPROCESS_CONFIG = PAPER.config().preprocess


def write_frames(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / name), np.random.default_rng(seed).integers(0, 256, (40, 40), np.uint8))
    return str(root)


def test_preprocess_cache_hits_only_for_same_content_and_config(tmp_path, monkeypatch):
    root = write_frames(tmp_path, ["a/x.png", "b/y.png"])
    calls = []
    original_preprocess = PAPER.preprocess
    monkeypatch.setattr(
        type(PAPER), "preprocess", lambda _, *args: calls.append(1) or original_preprocess(*args)
    )
    first_inputs = open_data(PAPER, root).preprocess(PREPROCESS_CONFIG).values
    assert np.array_equal(open_data(PAPER, root).preprocess(PREPROCESS_CONFIG).values, first_inputs)
    assert len(calls) == 1
    open_data(PAPER, root).preprocess(PREPROCESS_CONFIG.changed({"otsu": False}))
    shutil.copy(tmp_path / "b/y.png", tmp_path / "a/x.png")
    assert np.array_equal(open_data(PAPER, root).preprocess(PREPROCESS_CONFIG).values[0], first_inputs[1])
    assert len(calls) == 3


def test_groups_with_duplicate_frame_are_merged(tmp_path):
    root = write_frames(tmp_path, ["a/r1/1.png", "a/r2/1.png", "a/r3/1.png"])
    shutil.copy(tmp_path / "a/r1/1.png", tmp_path / "a/r3/7.png")
    assert open_data(PAPER, root).groups.tolist() == [0, 1, 0, 0]


def test_drop_unreadable_removes_and_logs_sample(tmp_path, capsys):
    root = write_frames(tmp_path, ["a/x.png", "a/y.png", "b/z.png"])
    (tmp_path / "a/x.png").write_text("not an image")
    data = open_data(PAPER, root).drop_unreadable(PREPROCESS_CONFIG)
    assert data.samples.ids == ["a/y.png", "b/z.png"]
    assert data.preprocess(PREPROCESS_CONFIG).values.any((1, 2, 3)).all()
    assert "a/x.png: not a readable" in capsys.readouterr().err


def test_trainable_segments_single_group_class_with_note(tmp_path):
    root = write_frames(tmp_path, [f"{label}/frame{index}.png" for label in "ab" for index in range(10)])
    data = open_data(PAPER, root).trainable(PREPROCESS_CONFIG)
    assert data.groups.tolist() == np.repeat(range(10), 2).tolist()
    assert "Only one run is known for a, b" in data.samples.notes[0]


def test_trainable_rejects_single_class(tmp_path):
    with pytest.raises(UserError, match="two classes"):
        open_data(PAPER, write_frames(tmp_path, ["Good/1.png", "good /2.png"])).trainable(PREPROCESS_CONFIG)


def test_unify_labels_uses_most_common_spelling():
    labels = ["Burn_through", "burn-through", "burn-through", "-1", "1"]
    assert unify_labels(labels) == ["burn-through"] * 3 + ["-1", "1"]


def test_failed_atomic_write_leaves_only_old_file(tmp_path):
    (tmp_path / "out.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(tmp_path / "out.txt") as temp_path:
        temp_path.write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
