"""The scheduling of jobs that `reproduce`, `compare` and `sweep` share."""

import math
import os
from collections.abc import Iterator, Sequence

import joblib
import torch

from common.errors import UserError
from common.study.gpus import find_gpus
from common.study.jobs import Job, select_shard
from common.study.study_run import StudyRun
from common.study.workers import Gpu, run_in_workers
from common.utils.logging import logger
from common.utils.progress import track_progress
from common.utils.text import format_count

MAX_CPU_WORKER_COUNT = 8
DEFAULT_MAX_WORKERS_PER_GPU = 8
CUDA_CONTEXT_BYTES = 2**30  # what a worker holds on its GPU, even while it is idle
MAX_CONTEXT_MEMORY_FRACTION = 0.25


def execute_study_runs(study_runs: Sequence[StudyRun], shard: tuple[int, int] | None = None) -> None:
    """Run the unfinished jobs of `study_runs`. A `shard` (I, N) selects the Ith of N shards of them all."""
    for study_run in study_runs:
        study_run.jobs_directory.mkdir(parents=True, exist_ok=True)
        trial_count = sum(len(job.trials) for job in study_run.jobs)
        counts = (
            format_count(len(study_run.rows), "row"),
            format_count(trial_count, "trial"),
            format_count(len(study_run.jobs), "job"),
        )
        logger.info(f"{study_run.data.describe()}; {', '.join(counts)}")
    jobs = [job for study_run in study_runs for job in study_run.jobs]
    run_jobs(select_shard(jobs, *shard) if shard else jobs)
    if shard:
        remaining = format_count(sum(not job.path.exists() for job in jobs), "job")
        logger.info(
            f"This shard is done; others have {remaining} left. Run without --shard to merge the results."
        )


def run_jobs(jobs: Sequence[Job]) -> None:
    """Run the unfinished `jobs` in parallel processes: neither threads nor a GPU help small kernels much."""
    for job in jobs:
        if job.is_corrupt:
            logger.warning(f"{job.path} is corrupt, so its job runs again.")
            job.path.unlink(missing_ok=True)
    pending_jobs = sorted((job for job in jobs if not job.path.exists()), key=lambda job: -job.cost)
    if len(pending_jobs) < len(jobs):
        logger.info(f"{len(jobs) - len(pending_jobs)} of {len(jobs)} jobs are already finished")
    if not pending_jobs:
        return
    for job in pending_jobs:  # Fill the cache here, so that several workers do not compute the same inputs.
        job.data.preprocess(job.trials[0].config.preprocess)
    accelerators = [job.accelerator for job in pending_jobs]
    finished_costs: Iterator[int]
    if "mps" in accelerators or joblib.cpu_count() == 1:
        finished_costs = (job.run() for job in pending_jobs)
    else:
        torch.cuda.empty_cache()  # This process may have run a backbone on the GPU.
        gpus = find_gpus() if "cuda" in accelerators else []
        worker_gpus = plan_workers(
            gpus, joblib.cpu_count(), accelerators.count("cuda"), accelerators.count("cpu")
        )
        if gpus:
            cpu_worker_count = worker_gpus.count(None)
            logger.info(
                f"Workers: {len(worker_gpus) - cpu_worker_count} on {format_count(len(gpus), 'GPU')}, "
                f"{cpu_worker_count} on the CPU"
            )
        finished_costs = run_in_workers(pending_jobs, worker_gpus)
    with track_progress("Training", sum(job.cost for job in pending_jobs)) as advance:
        for cost in finished_costs:
            advance(cost)


def plan_workers(
    gpus: Sequence[Gpu], core_count: int, gpu_job_count: int, cpu_job_count: int
) -> list[Gpu | None]:
    """Return the GPU of each worker, or None for a worker of the CPU pool.

    Each worker gets a core, if there is one for each GPU and one for the CPU pool. The returned `free_bytes`
    exclude the workers' CUDA contexts.
    """
    worker_gpus: list[Gpu | None] = []
    gpu_core_count = core_count - min(cpu_job_count, 1)
    for gpu in gpus:
        limits = (
            get_max_workers_per_gpu(),
            gpu_core_count // len(gpus),
            math.ceil(gpu_job_count / len(gpus)),
            int(MAX_CONTEXT_MEMORY_FRACTION * gpu.free_bytes / CUDA_CONTEXT_BYTES),
        )
        worker_count = max(1, min(limits))
        free_bytes = gpu.free_bytes - worker_count * CUDA_CONTEXT_BYTES
        worker_gpus += [Gpu(gpu.device_id, free_bytes)] * worker_count
    cpu_core_count = max(1, core_count - len(worker_gpus))
    return worker_gpus + [None] * min(cpu_core_count, cpu_job_count, MAX_CPU_WORKER_COUNT)


def get_max_workers_per_gpu() -> int:
    """Return the limit that PAPERS_GPU_WORKERS sets."""
    text = os.environ.get("PAPERS_GPU_WORKERS") or str(DEFAULT_MAX_WORKERS_PER_GPU)
    if not (text.isdecimal() and int(text)):
        raise UserError(f"PAPERS_GPU_WORKERS is '{text}'; it must be a positive integer")
    return int(text)
