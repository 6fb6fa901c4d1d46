"""The key under which a study stores a job."""

import pytest

from common.data.dataset import open_data
from common.paper import load_paper
from common.study import jobs
from common.study.experiment import Row, Trial
from common.study.plan import constant
from common.training import device

ROWS = [Row("network"), Row("estimator", estimator=constant)]


@pytest.fixture
def get_job_path(tmp_path, monkeypatch):
    """Return a function that gives a job's path on a machine with or without CUDA and bf16."""
    data = open_data(load_paper("toy"), "simulated")

    def get_path(row, overrides=None, has_cuda=False, has_bf16=False):
        config = data.paper.config().changed(overrides or {})
        trial = Trial(row, config, data.create_split(config))
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "_module_summaries", {})
            patch.setattr(device, "select_accelerator", lambda _: "cuda" if has_cuda else "cpu")
            patch.setattr(device, "has_cpu_bf16", lambda: has_bf16)
            patch.setattr(device, "MIN_PARAMETERS_FOR_CPU_BF16", 0)
            patch.setattr("torch.cuda.is_bf16_supported", lambda **_: has_bf16)
            return jobs.Job(data, [trial], tmp_path).path

    return get_path


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_job_path_differs_by_resolved_accelerator_and_precision(get_job_path, row):
    paths = {
        get_job_path(row, has_cuda=has_cuda, has_bf16=has_bf16)
        for has_cuda in (False, True)
        for has_bf16 in (False, True)
    }
    assert len(paths) == 4


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_job_path_is_equal_for_auto_and_its_resolved_values(get_job_path, row):
    explicit_overrides = {"trainer.accelerator": "cpu", "trainer.precision": "fp32"}
    assert (
        get_job_path(row)
        == get_job_path(row, explicit_overrides)
        == get_job_path(row, explicit_overrides, has_bf16=True)
    )
