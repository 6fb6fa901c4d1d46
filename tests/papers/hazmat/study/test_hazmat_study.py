import copy
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.data.dataset import open_data
from papers.hazmat.models.networks import build_paper_body
from papers.hazmat.paper import PAPER
from papers.hazmat.study.baselines import BASELINE_ESTIMATORS
from papers.hazmat.study.comparison import BEST, DONKEY_BASELINE, HazmatComparison
from papers.hazmat.study.loss_claims import compute_phase_losses, compute_steps_to_loss
from papers.hazmat.study.methods import METHOD_OVERRIDES, NO_MASK, PSDROPOUT
from papers.hazmat.study.metrics import FOLD_COUNT, group_indices_by_tub, select_fold
from papers.hazmat.study.scene_claims import CLEAN_SCENE
from papers.hazmat.study.training_sizes import TrainingSizeExperiments

EPOCHS = np.arange(1.0, 29)


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated")


@given(st.floats(0.1, 0.9))
def test_steps_to_loss_interpolates_between_evaluations(target_loss):
    steps = np.arange(1, 11) * 50.0
    assert compute_steps_to_loss(steps, 1 - steps[None] / 500, target_loss) == pytest.approx(
        [500 * (1 - target_loss)]
    )


def test_steps_to_loss_uses_first_crossing_of_each_seed():
    loss = np.tile([4.0, 2, 5, 1], (3, 1))
    crossing_steps = compute_steps_to_loss(np.array([10, 20, 30, 40]), loss, np.array([3, 9, 0.5]))
    np.testing.assert_array_equal(crossing_steps, [15, 10, np.nan])


@given(st.floats(0, 0.01), st.floats(0, 0.1), st.integers(1, 4), st.integers(1, 4))
def test_phase_losses_cancel_linear_trend(slope, dip, counting, masked):
    loss = 1 - slope * EPOCHS - dip * ((EPOCHS - 1) % (counting + masked) >= counting)
    before, during, after = compute_phase_losses(EPOCHS, loss[None], counting, masked)
    assert (before + after) / 2 - during == pytest.approx([dip], abs=1e-9)


def test_phase_losses_are_none_if_phase_ends_are_not_evaluated():
    assert compute_phase_losses(EPOCHS[2::3], np.ones((1, 9)), 2, 2) is None


def test_paper_recipe_is_the_counted_interpretation():
    assert PAPER.config().changed(METHOD_OVERRIDES[PSDROPOUT]) == PAPER.config()


def test_control_without_mask_keeps_units_that_were_never_updated():
    overrides = {"network.counting_epochs": 1, "trainer.epoch_steps": 1, "network.width": 0.06}
    masks = {}
    for method in (PSDROPOUT, NO_MASK):
        config = PAPER.config().changed(overrides | METHOD_OVERRIDES[method])
        layer = build_paper_body(config, (3, 8, 8))[-1]
        for _ in range(2):  # Zero inputs activate no unit.
            layer(torch.zeros(4, layer.in_features))
        masks[method] = layer.mask
    assert not masks[PSDROPOUT].any()
    assert masks[NO_MASK].all()


@pytest.mark.parametrize("estimator", BASELINE_ESTIMATORS.values())
def test_baseline_uses_only_training_targets(data, estimator):
    config = PAPER.config().changed({"preprocess.width": 24, "preprocess.height": 24})
    (split,) = select_fold(np.arange(len(data.samples)), data, config)
    corrupted_data = copy.copy(data)
    vars(corrupted_data)["targets"] = data.targets.copy()
    corrupted_data.targets[split.test] += 1
    outputs = estimator(data, config, split)
    assert outputs.shape == data.targets.shape
    np.testing.assert_array_equal(estimator(corrupted_data, config, split), outputs)


def test_three_seeds_test_every_frame_once(data):
    frame_indices = list(group_indices_by_tub(data).values())[1]
    splits = [
        select_fold(frame_indices, data, PAPER.config().changed({"seed": seed}))[0]
        for seed in range(FOLD_COUNT)
    ]
    assert sorted(np.concatenate([split.test for split in splits])) == list(frame_indices)
    for split in splits:
        assert set(split.train) <= set(frame_indices)
        assert not set(data.groups[split.train]) & set(data.groups[split.test])


def test_short_drive_uses_whole_scene_as_largest_size(data, monkeypatch):
    monkeypatch.setattr("papers.hazmat.study.training_sizes.TRAINING_SIZES", (5000, 20_000))
    frame_indices = next(iter(group_indices_by_tub(data).values()))
    config = PAPER.config()
    sizes = TrainingSizeExperiments(data, partial(select_fold, frame_indices), config, CLEAN_SCENE)
    (full_split,) = select_fold(frame_indices, data, config)
    assert sizes.labels[1:] == [CLEAN_SCENE]
    for row in sizes.list_experiments():
        (split,) = row.create_splits(data, config)
        assert len(split.train) == len(full_split.train) // 4
        assert set(split.train) < set(full_split.train)
        assert list(split.test) == list(full_split.test)


def test_best_and_baseline_share_seeds_and_splits(data):
    benchmarks = HazmatComparison.create_benchmarks(data)
    for benchmark, frame_indices in zip(benchmarks, group_indices_by_tub(data).values(), strict=True):
        rows = {row.name: row for row in benchmark.rows()}
        best_splits, baseline_splits = (
            [
                benchmark.get_splits(row, benchmark.build_config(row, {"seed": seed}))[0]
                for seed in range(row.seed_count)
            ]
            for row in (rows[BEST], rows[DONKEY_BASELINE])
        )
        np.testing.assert_equal(best_splits, baseline_splits)
        assert len(baseline_splits) == 3
        assert sorted(np.concatenate([split.test for split in baseline_splits])) == list(frame_indices)
        for split in baseline_splits:
            assert len(split.validation)
            assert set(split.train) <= set(frame_indices)
            assert np.abs(split.train[:, None] - split.test).min() > PAPER.config("best").split.gap
        assert rows[DONKEY_BASELINE].overrides == benchmark.get_protocol_overrides()
