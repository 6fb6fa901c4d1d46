"""Worker processes, each bound to one GPU or to none. Each has its own executor, which attributes a crash."""

import faulthandler
import math
import os
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import joblib
from joblib.externals.loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

from common.errors import UserError
from common.utils.interrupts import ignore_interrupts
from common.utils.logging import logger

THREAD_LIMIT_VARIABLES = (
    "LOKY_MAX_CPU_COUNT",  # It limits `joblib.cpu_count`, and so a DataLoader's workers.
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
IDLE_TIMEOUT_SECONDS = 300
POLL_INTERVAL_SECONDS = 0.001


class GpuMemoryError(UserError):
    """A job ran out of GPU memory."""


class Runnable(Protocol):
    """A picklable job, whose `name` appears in error messages."""

    @property
    def name(self) -> str: ...

    @property
    def gpu_bytes(self) -> float:
        """The GPU memory to reserve: 0 for a job on the CPU, and infinity for exclusive use of a GPU."""

    def run(self) -> int: ...


class Gpu(NamedTuple):
    """A GPU, with the memory that its jobs may reserve."""

    device_id: str  # its entry in CUDA_VISIBLE_DEVICES
    free_bytes: int


class Worker(NamedTuple):
    gpu: Gpu | None
    executor: ProcessPoolExecutor


class Request(NamedTuple):
    """A job, with the GPU memory that is reserved while it runs."""

    job: Runnable
    gpu_bytes: float


class Assignment(NamedTuple):
    worker: Worker
    request: Request


def run_in_workers(jobs: Sequence[Runnable], worker_gpus: Sequence[Gpu | None]) -> Iterator[int]:
    """Run `jobs` in one process for each item of `worker_gpus`, and yield each result as it arrives.

    Exclusive jobs start first, and the others in order as memory allows. A job that runs out of memory on a
    shared GPU is repeated exclusively. Any other failure kills all workers.
    """
    workers = _get_workers(tuple(worker_gpus))
    requests = [Request(job, job.gpu_bytes) for job in jobs]
    requests.sort(key=lambda request: math.isfinite(request.gpu_bytes))
    assignments: dict[Future[int], Assignment] = {}
    try:
        while requests or assignments:
            while assignment := find_assignment(requests, workers, assignments.values()):
                request = assignment.request
                requests = [other for other in requests if other is not request]
                assignments[_start_job(assignment.worker.executor, request.job)] = assignment
            if not assignments:
                raise ValueError(f"worker_gpus has no worker for the job {requests[0].job.name}")
            for future in wait(assignments, return_when=FIRST_COMPLETED).done:
                request = assignments.pop(future).request
                if isinstance(future.exception(), GpuMemoryError) and math.isfinite(request.gpu_bytes):
                    logger.warning(f"{request.job.name} ran out of GPU memory, and will get a whole GPU.")
                    requests.append(Request(request.job, math.inf))
                else:
                    yield future.result()
    except BaseException as error:
        _get_workers.cache_clear()
        for worker in workers:
            worker.executor.shutdown(kill_workers=True)
        if isinstance(error, TerminatedWorkerError):
            raise UserError(
                f"the worker of the experiment {request.job.name} crashed or was killed, perhaps for lack of "
                "memory. Finished jobs are kept, and the same command resumes from them"
            ) from None
        raise


def find_assignment(
    requests: Sequence[Request], workers: Sequence[Worker], assignments: Collection[Assignment]
) -> Assignment | None:
    """Pair the first request that can start with an idle worker, on the GPU with the fewest running jobs.

    An idle GPU accepts any request, since `gpu_bytes` is only an estimate.
    """
    reservations: dict[Gpu | None, list[float]] = {worker.gpu: [] for worker in workers}
    for assignment in assignments:
        reservations[assignment.worker.gpu].append(assignment.request.gpu_bytes)
    busy_workers = {assignment.worker for assignment in assignments}
    idle_workers = [worker for worker in workers if worker not in busy_workers]
    idle_workers.sort(key=lambda worker: len(reservations[worker.gpu]))

    def can_start(request: Request, gpu: Gpu | None) -> bool:
        if not (gpu and request.gpu_bytes):
            return not (gpu or request.gpu_bytes)
        return not reservations[gpu] or sum(reservations[gpu]) + request.gpu_bytes <= gpu.free_bytes

    candidates = (
        Assignment(worker, request)
        for request in requests
        for worker in idle_workers
        if can_start(request, worker.gpu)
    )
    return next(candidates, None)


def _start_job(executor: ProcessPoolExecutor, job: Runnable) -> Future[int]:
    """Submit `job`, and wait until the executor has dequeued it.

    If an executor is killed while a job is still queued, loky's manager thread prints a `KeyError`.
    """
    with ignore_interrupts():  # `submit` starts the process, and on Ctrl-C the caller kills it.
        future = executor.submit(_run_job, job, Path.cwd())
        while not (future.running() or future.done()):
            time.sleep(POLL_INTERVAL_SECONDS)
    return future


@cache
def _get_workers(worker_gpus: tuple[Gpu | None, ...]) -> list[Worker]:
    """Return a worker for each of `worker_gpus`. They are reused, because importing torch takes seconds."""
    thread_count = str(max(1, joblib.cpu_count() // len(worker_gpus)))
    thread_limits = {name: os.environ.get(name, thread_count) for name in THREAD_LIMIT_VARIABLES}
    workers = []
    for gpu in worker_gpus:
        environment = thread_limits | {"CUDA_VISIBLE_DEVICES": gpu.device_id if gpu else ""}
        workers.append(Worker(gpu, ProcessPoolExecutor(1, timeout=IDLE_TIMEOUT_SECONDS, env=environment)))
    return workers


def _run_job(job: Runnable, working_directory: Path) -> int:
    os.chdir(working_directory)  # The worker may have started in another directory.
    if not os.environ.get("PYTHONFAULTHANDLER"):
        faulthandler.disable()  # loky enables it, and it prints a traceback on a crash.
    return job.run()
