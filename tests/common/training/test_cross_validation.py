"""Cross-validation of small datasets, which conftest.py turns off for every other test."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from common.data.dataset import Dataset, open_data
from common.data.splits import split_extra_folds, split_holdout
from common.errors import UserError
from common.paper import load_paper
from common.runs.parent_run import ParentRun
from tests.conftest import SHORT_TRAINING_ARGUMENTS, UNPATCHED_FOLDS_METHOD, run_command

TOY = load_paper("toy")


@pytest.fixture(autouse=True)
def cross_validation_enabled(monkeypatch):
    monkeypatch.setattr(Dataset, "create_extra_folds", UNPATCHED_FOLDS_METHOD)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 7)), min_size=4, max_size=40), st.integers(1, 4))
def test_folds_test_each_sample_once_if_class_has_several_groups(samples, extra_fold_count):
    class_indices, group_numbers = np.array(samples).T
    groups = 8 * class_indices + group_numbers
    try:
        first_split = split_holdout(class_indices, groups, 0.2, 0.1, 0)
    except UserError:
        assume(False)
    folds = [first_split, *split_extra_folds(class_indices, groups, first_split, extra_fold_count, 0.1, 0)]
    testable_indices = [
        index
        for index, class_index in enumerate(class_indices)
        if len(set(groups[class_indices == class_index])) > 1
    ]
    assert sorted(np.concatenate([fold.test for fold in folds])) == testable_indices
    for fold in folds:
        assert not set(groups[fold.test]) & {*groups[fold.train], *groups[fold.validation]}


def test_extra_folds_need_small_test_split_and_exclude_parent_training_samples():
    data = open_data(TOY, "simulated")
    config = TOY.config()
    split = data.create_split(config)
    assert not data.create_extra_folds(config.changed({"split.least_tested": len(split.test)}), split)
    folds = data.create_extra_folds(config.changed({"split.least_tested": len(split.test) + 1}), split)
    parent_train_indices = np.flatnonzero(data.groups % 2)
    rows = [
        {"id": "", "group": "", "split": "train", "digest": data.duplicate_digests[index]}
        for index in parent_train_indices
    ]
    restricted_folds = ParentRun(Path(), Path(), rows).restrict_folds(folds, data, config)
    test_indices = np.concatenate([fold.test for fold in restricted_folds])
    assert set(test_indices) == set(range(len(data.samples))) - {*parent_train_indices, *split.test}
    assert not any(set(fold.validation) & set(parent_train_indices) for fold in restricted_folds)


@pytest.mark.slow
def test_train_cross_validates_small_dataset(tmp_path, capsys):
    options = (
        "--data",
        "simulated",
        "--split.test",
        0.34,
        "--split.least_tested",
        10_000,
        *SHORT_TRAINING_ARGUMENTS,
    )
    assert run_command(TOY, "train", "--out", tmp_path, *options) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["samples"], metrics["folds"]) == (len(open_data(TOY, "simulated").samples), 3)
    assert metrics["mse"] < metrics["constant_mse"] / 2
    assert "in 3 folds" in capsys.readouterr().out
    assert "cross-validation" in (tmp_path / "report.html").read_text()
