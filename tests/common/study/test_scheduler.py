"""The planning of workers and jobs, on fake GPUs."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from common.data.dataset import open_data
from common.errors import UserError
from common.paper import load_paper
from common.study import gpus, jobs, scheduler
from common.study.experiment import Row, Trial
from common.study.plan import constant
from common.study.workers import Gpu, GpuMemoryError
from common.training import device

GIB = 2**30


@pytest.mark.parametrize(
    ("free_gibs", "core_count", "gpu_job_count", "cpu_job_count", "expected_counts"),
    [
        ([78], 16, 100, 20, {"0": 8, None: 8}),
        ([78, 78], 8, 100, 20, {"0": 3, "1": 3, None: 2}),  # limited by cores
        ([78, 9], 32, 100, 0, {"0": 8, "1": 2}),  # by memory
        ([78], 16, 3, 1, {"0": 3, None: 1}),  # by jobs
        ([2, 2], 2, 100, 20, {"0": 1, "1": 1, None: 1}),
        ([], 2, 0, 20, {None: 2}),
        ([], 64, 0, 20, {None: 8}),
    ],
)
def test_plan_workers_respects_limits(free_gibs, core_count, gpu_job_count, cpu_job_count, expected_counts):
    fake_gpus = [Gpu(str(index), size * GIB) for index, size in enumerate(free_gibs)]
    worker_gpus = scheduler.plan_workers(fake_gpus, core_count, gpu_job_count, cpu_job_count)
    assert Counter(gpu and gpu.device_id for gpu in worker_gpus) == expected_counts


def test_plan_workers_applies_worker_limit_and_subtracts_contexts(monkeypatch):
    monkeypatch.setenv("PAPERS_GPU_WORKERS", "12")
    assert scheduler.plan_workers([Gpu("0", 78 * GIB)], 16, 100, 0) == [Gpu("0", 66 * GIB)] * 12


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "many"])
def test_invalid_worker_limit_is_rejected(text, monkeypatch):
    monkeypatch.setenv("PAPERS_GPU_WORKERS", text)
    with pytest.raises(UserError, match="PAPERS_GPU_WORKERS"):
        scheduler.get_max_workers_per_gpu()


@pytest.mark.parametrize(
    ("visible_devices", "expected_ids"), [("", ["0", "2"]), ("4, 1,GPU-a", ["4", "GPU-a"])]
)
def test_find_gpus_returns_visible_gpus_of_one_model(visible_devices, expected_ids, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    monkeypatch.setattr(gpus, "ProcessPoolExecutor", ThreadPoolExecutor)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["H100", "T4", "H100"].__getitem__)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (10 + index, 80))
    assert gpus.find_gpus.__wrapped__() == [Gpu(expected_ids[0], 10), Gpu(expected_ids[1], 12)]


def test_estimate_training_bytes_counts_weights_activations_and_data():
    module = torch.nn.Linear(100, 10, bias=False)  # Autograd saves its input.
    module.config = SimpleNamespace(trainer=SimpleNamespace(batch_size=32))
    assert gpus.estimate_training_bytes(module, torch.ones(1, 100), 500) == 4 * 4000 + 2 * (32 + 500) * 400


@pytest.fixture
def plan_gpu_jobs(tmp_path, monkeypatch):
    """Return a function that plans the jobs of some rows as on a machine with a GPU."""
    for module in (jobs, device):
        monkeypatch.setattr(module, "select_accelerator", lambda _: "cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(jobs, "_module_summaries", {})

    def plan(paper_name, rows, seed_count):
        data = open_data(load_paper(paper_name), "simulated")
        config = data.paper.config()
        split = data.create_split(config)
        trials = [
            Trial(row, config.changed({"seed": seed, **row.overrides}), split)
            for row in rows
            for seed in range(seed_count)
        ]
        return jobs.plan_jobs(SimpleNamespace(data=data, stackable_keys=()), trials, tmp_path)

    return plan


def test_job_reserves_gpu_memory_by_kind_of_row(plan_gpu_jobs):
    rows = [
        Row("shared"),
        Row("timed", is_timed=True),
        Row("trees", estimator=constant),
        Row("step times", estimator=constant, is_timed=True),
    ]
    shared, timed, trees, step_times = plan_gpu_jobs("dga", rows, 2)
    assert 0 < shared.gpu_bytes < GIB
    assert timed.gpu_bytes == step_times.gpu_bytes == math.inf
    assert trees.gpu_bytes == 0


def test_gpu_stack_is_limited_by_size_and_by_memory(plan_gpu_jobs):
    small_jobs = plan_gpu_jobs("dga", [Row("small")], 128)
    assert [len(job.trials) for job in small_jobs] == [64, 64]
    large_jobs = plan_gpu_jobs("weldpool", [Row("large", {"trainer.batch_size": 500})], 128)
    assert len(large_jobs) > 2
    assert all(len(job.trials) > 1 and job.gpu_bytes <= jobs.MAX_GPU_STACK_BYTES for job in large_jobs)


def test_job_reports_lack_of_gpu_memory_and_stores_nothing(plan_gpu_jobs):
    def allocate_too_much(*_):
        raise torch.OutOfMemoryError

    (job,) = plan_gpu_jobs("toy", [Row("large", estimator=allocate_too_much)], 1)
    with pytest.raises(GpuMemoryError, match=r'"large" .* does not fit in GPU memory'):
        job.run()
    assert not list(job.directory.glob("*.pt"))


def test_timed_gpu_job_warms_up_without_changing_its_outcome(tmp_path, monkeypatch):
    data = open_data(load_paper("toy"), "simulated")
    config = data.paper.config().changed({"trainer.accelerator": "cpu", "trainer.epochs": 2})
    monkeypatch.setattr(jobs.Job, "accelerator", "cuda")
    monkeypatch.setattr(jobs, "_warm_up_torch", lambda _: None)
    fit_modules = Mock(wraps=jobs.fit_modules)
    monkeypatch.setattr(jobs, "fit_modules", fit_modules)
    outputs = []
    for is_timed in (False, True):
        job = jobs.Job(
            data, [Trial(Row("row", is_timed=is_timed), config, data.create_split(config))], tmp_path
        )
        job.run()
        outputs.append(job.load_outcomes()[0]["outputs"])
    assert [call.args[0][0].config.trainer.epochs for call in fit_modules.call_args_list] == [2, 1, 2]
    assert torch.equal(*outputs)


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu(in_workers=True))])
@pytest.mark.slow
def test_run_jobs_trains_on_the_accelerator_and_hides_gpus_from_estimators(accelerator, tmp_path):
    def probe_device(module, *_):
        return {
            "gpu_count": np.array(torch.cuda.device_count()),
            "is_cuda": np.array(module.device.type == "cuda"),
        }

    def count_gpus(*arguments):
        return constant(*arguments), {"gpu_count": np.array(torch.cuda.device_count())}

    data = open_data(load_paper("dga"), "simulated")
    config = data.paper.config().changed({"trainer.accelerator": accelerator, "trainer.epochs": 2})
    rows = (
        Row("shared", probe=probe_device),
        Row("timed", probe=probe_device, is_timed=True),
        Row("trees", estimator=count_gpus),
    )
    study_jobs = [jobs.Job(data, [Trial(row, config, data.create_split(config))], tmp_path) for row in rows]
    scheduler.run_jobs(study_jobs)
    shared, timed, trees = (job.load_outcomes()[0]["probed"] for job in study_jobs)
    assert shared["is_cuda"] == timed["is_cuda"] == shared["gpu_count"] == (accelerator == "cuda")
    assert trees["gpu_count"] == 0
