"""BP's best epoch, and the pairing of the CPU times."""

import itertools

import cv2
import numpy as np
import pytest
import torch

from common.data.dataset import open_data
from common.training.fit import fit_modules
from papers.weldpool.data.simulate import STATES, simulate_run
from papers.weldpool.paper import PAPER
from papers.weldpool.study import timing
from papers.weldpool.study.baselines import predict_at_best_epochs
from papers.weldpool.study.experiments import BP_OVERRIDES


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("welds")
    for run in range(24):
        state = STATES[run % len(STATES)]
        run_directory = directory / state / f"run{run}"
        run_directory.mkdir(parents=True)
        for frame in simulate_run(state, np.random.default_rng(run)):
            cv2.imwrite(str(run_directory / f"frame{frame.number}.png"), frame.image)
    return open_data(PAPER, str(directory))


@pytest.mark.parametrize("is_fast", [True, False])
def test_best_epoch_outputs_reach_maximum_of_each_curve(data, is_fast):
    overrides = {
        "trainer.epochs": 12,
        "trainer.check_every": 1,
        "trainer.fast": is_fast,
        "optimizer.rate": 0.5,
    }
    config = PAPER.config().changed(BP_OVERRIDES | overrides)
    datamodule = PAPER.load_datamodule_type()(data, config)
    module = datamodule.create_module(config)
    (history,) = fit_modules([module], [datamodule], ("train", "test"))
    best_outputs = predict_at_best_epochs(module, data, datamodule.split)
    for split_name in ("train", "test"):
        indices = getattr(datamodule.split, split_name)
        accuracy = np.mean(best_outputs[split_name].argmax(1)[indices] == data.targets[indices])
        assert accuracy == pytest.approx(max(history[f"accuracy/{split_name}"]))
    assert history["accuracy/test"][-1] < max(history["accuracy/test"])


def test_cpu_time_difference_excludes_shared_stage_and_interference(data, monkeypatch):
    rounds = [1, 2, 9, 2, 1, 9]  # The seconds of two alternating modules, with one interruption each.
    durations = itertools.chain.from_iterable(
        [shared_seconds, *rounds] for shared_seconds in itertools.count()
    )

    def time_call(function):
        function()
        return next(durations)

    monkeypatch.setattr(timing, "_time_call", time_call)
    configs = PAPER.config(), PAPER.config().changed(BP_OVERRIDES)
    modules = [PAPER.load_module_type()(config, data.outputs) for config in configs]
    thread_count = torch.get_num_threads()
    first, second = timing.measure_cpu_times(modules, data.samples.raw[:4])
    scale = timing.TIMED_FRAME_COUNT / 4
    assert first.by_seed == pytest.approx(scale * (1 + np.arange(timing.REPEAT_COUNT)))
    assert (second - first).by_seed == pytest.approx(scale)
    assert torch.get_num_threads() == thread_count
