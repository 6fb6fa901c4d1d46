import math
import os
import signal
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib.externals.loky import process_executor

from common.errors import UserError
from common.study.workers import Gpu, GpuMemoryError, Request, Worker, find_assignment, run_in_workers

CPU_WORKERS = [None, None]
GPUS = [Gpu("3", 100), Gpu("GPU-5f2a", 100)]


def create_job(name, run, gpu_bytes=0):
    return SimpleNamespace(name=name, run=run, gpu_bytes=gpu_bytes)


@pytest.mark.parametrize("signal_number", [signal.SIGABRT, signal.SIGKILL])
def test_worker_crash_names_job_and_keeps_finished_results(signal_number, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A core dump goes there.
    jobs = [
        create_job("slow", lambda: time.sleep(600)),
        create_job("finished", lambda: (tmp_path / "result").write_text("kept")),
        create_job("fatal", lambda: os.kill(os.getpid(), signal_number)),
        create_job("waiting", lambda: 0),
        create_job("waiting too", lambda: 0),
    ]
    with pytest.raises(UserError, match=r"^the worker of the experiment fatal crashed or was killed[^\n]*$"):
        list(run_in_workers(jobs, CPU_WORKERS))
    assert (tmp_path / "result").read_text() == "kept"
    assert not capfd.readouterr().err
    assert sorted(
        run_in_workers([create_job("again", lambda index=index: index) for index in range(5)], CPU_WORKERS)
    ) == list(range(5))


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_killing_a_worker_with_a_late_manager_thread_prints_nothing(capfd, monkeypatch):
    def raise_user_error():
        raise UserError("too few samples")

    list(run_in_workers([create_job("warm-up", lambda: 0), create_job("warm-up", lambda: 0)], CPU_WORKERS))
    manager_type = process_executor._ExecutorManagerThread
    is_shutting_down = manager_type.is_shutting_down

    def delay_blocking_job(manager):
        if any(item.args[0].name == "blocking" for item in list(manager.pending_work_items.values())):
            time.sleep(0.5)
        return is_shutting_down(manager)

    monkeypatch.setattr(manager_type, "is_shutting_down", delay_blocking_job)
    with pytest.raises(UserError):
        list(
            run_in_workers(
                [create_job("blocking", lambda: time.sleep(600)), create_job("failing", raise_user_error)],
                CPU_WORKERS,
            )
        )
    assert not capfd.readouterr().err


def test_job_error_propagates_unchanged():
    def raise_user_error():
        raise UserError("too few samples")

    with pytest.raises(UserError, match=r"^too few samples$"):
        list(run_in_workers([create_job("failing", raise_user_error)], CPU_WORKERS))


def test_each_worker_sees_only_its_gpu_and_all_run_concurrently(tmp_path):
    worker_gpus = [GPUS[0], GPUS[0], GPUS[1], GPUS[1], None]

    def wait_for_all_workers():
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 120
        while len(list(tmp_path.iterdir())) < len(worker_gpus):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    jobs = [create_job("job", wait_for_all_workers, gpu_bytes) for gpu_bytes in (50, 50, 50, 50, 0)]
    assert sorted(run_in_workers(jobs, worker_gpus)) == ["", "3", "3", "GPU-5f2a", "GPU-5f2a"]


def test_exclusive_jobs_run_first_and_alone():
    def measure_interval(name):
        start_time = time.monotonic()
        time.sleep(0.05)
        return SimpleNamespace(name=name, start_time=start_time, end_time=time.monotonic())

    jobs = [
        create_job(name, lambda name=name: measure_interval(name), gpu_bytes)
        for name, gpu_bytes in (("shared", 1), ("timed", math.inf), ("shared", 1), ("timed", math.inf))
    ]
    first, second, *others = run_in_workers(jobs, [GPUS[0]] * 2)
    assert first.name == second.name == "timed"
    assert first.end_time <= second.start_time
    assert second.end_time <= min(other.start_time for other in others)


def test_job_that_runs_out_of_gpu_memory_is_repeated_once(tmp_path):
    def fail_attempts(name, failure_count):
        with (tmp_path / name).open("a") as file:
            file.write("x")
        if len((tmp_path / name).read_text()) <= failure_count:
            raise GpuMemoryError("does not fit")
        return name

    jobs = [
        create_job("large", lambda: fail_attempts("large", 1), 1),
        create_job("small", lambda: "small", 1),
    ]
    assert list(run_in_workers(jobs, [GPUS[0]] * 2)) == ["small", "large"]
    with pytest.raises(GpuMemoryError):
        list(run_in_workers([create_job("huge", lambda: fail_attempts("huge", 9), 1)], [GPUS[0]] * 2))
    assert (tmp_path / "huge").read_text() == "xx"


@given(st.lists(st.sampled_from([0, 10, 40, 70, 150, math.inf]), max_size=20), st.randoms())
def test_find_assignment_runs_every_job_within_memory(job_bytes, random):
    workers = [Worker(gpu, object()) for gpu in [*GPUS * 3, None]]
    requests = [Request(index, gpu_bytes) for index, gpu_bytes in enumerate(job_bytes)]
    assignments = []
    while requests:
        while assignment := find_assignment(requests, workers, assignments):
            assert bool(assignment.worker.gpu) == bool(assignment.request.gpu_bytes)
            requests.remove(assignment.request)
            assignments.append(assignment)
        assert len({assignment.worker for assignment in assignments}) == len(assignments) > 0
        for gpu in GPUS:
            reservations = [request.gpu_bytes for worker, request in assignments if worker.gpu == gpu]
            assert len(reservations) == 1 or sum(reservations) <= gpu.free_bytes
            assert reservations or not any(request.gpu_bytes for request in requests)
        assignments.remove(random.choice(assignments))
