"""`make test-gpu`, with a fake GPU."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from benchmarks import dga, gpu
from tests import conftest

RESULT = {"what": "a step", "ratio": 2.0}


@pytest.fixture
def run_benchmark(tmp_path, monkeypatch):
    """Return a function that gives the exit status and the record, for a test outcome and a memory use."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpu, "describe_provenance", lambda command: {"command": command})
    monkeypatch.setattr(dga, "benchmark_training", lambda: iter([RESULT]))

    def run(outcome_xml, peak_bytes):
        def run_pytest(command, env):
            report = f'<testsuite><testcase classname="c" name="t">{outcome_xml}</testcase></testsuite>'
            Path(command[-1].removeprefix("--junitxml=")).write_text(report)
            return SimpleNamespace(returncode=int("failure" in outcome_xml))

        monkeypatch.setattr(gpu, "subprocess", SimpleNamespace(run=run_pytest))
        monkeypatch.setattr(gpu, "get_cuda_error", lambda: "")
        monkeypatch.setattr(torch.backends.cudnn, "version", lambda: 9)
        values = {"is_available": True, "reset_peak_memory_stats": None, "memory_allocated": 0}
        for name, value in (values | {"max_memory_allocated": peak_bytes}).items():
            monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
        return gpu.main(["dga"]), json.loads(gpu.RECORD_PATH.read_text())

    return run


@pytest.mark.parametrize(("outcome_xml", "expected_status"), [("", 0), ("<skipped/>", 1), ("<failure/>", 1)])
def test_record_passes_only_if_every_test_did_and_keeps_timings(run_benchmark, outcome_xml, expected_status):
    status, record = run_benchmark(outcome_xml, 100)
    assert status == expected_status
    assert record["passed"] == (status == 0)
    assert record["stages"]["tests"]["results"][0]["not_passed"] == ["c.t"] * status
    assert record["stages"]["dga training"]["results"] == [RESULT | {"peak_gpu_bytes": 100}]


def test_timing_that_used_no_gpu_is_not_recorded(run_benchmark):
    status, record = run_benchmark("", 0)
    assert status == 1
    assert not record["stages"]["dga training"]["results"]
    assert "allocated no GPU memory" in record["stages"]["dga training"]["error"]


def test_machine_without_gpu_writes_no_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match=r"^error: "):
        gpu.main(["dga"])
    assert not gpu.RECORD_PATH.exists()


def test_gpu_test_that_allocates_nothing_fails():
    hook = conftest.pytest_runtest_call(SimpleNamespace(get_closest_marker=lambda _: pytest.mark.gpu.mark))
    next(hook)
    with pytest.raises(AssertionError, match="the GPU was not used"):
        next(hook)
