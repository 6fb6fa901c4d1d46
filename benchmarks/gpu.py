"""`make test-gpu`: the GPU tests and timings, as one record. A stage that fails does not stop the others."""

import argparse
import importlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch

from common.runs.run_directory import get_package_versions
from common.study.provenance import describe_provenance
from common.study.scheduler import get_max_workers_per_gpu
from common.training.device import get_cuda_error
from common.utils.io import write_json

RECORD_PATH = Path("results", "gpu.json")
TEST_PROCESS_COUNT = 4
Stage = Callable[[], Iterator[dict[str, Any]]]  # It yields its measurements, and raises if it fails.


def run_tests() -> Iterator[dict[str, Any]]:
    """Run the tests marked `gpu`, each of which fails unless it uses the device."""
    with tempfile.TemporaryDirectory() as directory:
        report_path = Path(directory, "tests.xml")
        options = f"--numprocesses={TEST_PROCESS_COUNT}", f"--junitxml={report_path}"
        process = subprocess.run(
            [sys.executable, "-m", "pytest", "-m", "gpu", *options], env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
        summary = summarize_tests(report_path)
    yield summary
    if process.returncode or summary["not_passed"]:
        raise RuntimeError(
            f"pytest exited with {process.returncode}; {len(summary['not_passed'])} tests did not pass"
        )


def summarize_tests(report_path: Path) -> dict[str, Any]:
    """Count the passed tests of a JUnit report, and name the others. A skipped test has not passed."""
    cases = list(ElementTree.parse(report_path).iter("testcase"))
    other_names = [
        f"{case.get('classname')}.{case.get('name')}"
        for case in cases
        if any(child.tag in ("failure", "error", "skipped") for child in case)
    ]
    return {"passed_count": len(cases) - len(other_names), "not_passed": other_names}


def time_training(paper_name: str) -> Iterator[dict[str, Any]]:
    """Run a paper's training benchmarks, and add the peak GPU memory to each result."""
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    for result in importlib.import_module(f"benchmarks.{paper_name}").benchmark_training():
        peak_bytes = torch.cuda.max_memory_allocated() - initial_bytes
        if peak_bytes <= 0:
            raise RuntimeError(f"the benchmark '{result['what']}' allocated no GPU memory")
        yield result | {"peak_gpu_bytes": peak_bytes}


def time_study(paper_name: str) -> Iterator[dict[str, Any]]:
    """Time a paper's whole study at full scale, without any finished job."""
    torch.cuda.empty_cache()
    with tempfile.TemporaryDirectory() as directory:
        options = "--scale=full", "--trainer.accelerator=cuda", f"--out={directory}"
        start_time = time.perf_counter()
        exit_status = subprocess.call([sys.executable, "-m", f"papers.{paper_name}.reproduce", *options])
        seconds = time.perf_counter() - start_time
    if exit_status:
        raise RuntimeError(f"reproduce exited with {exit_status}")
    yield {"seconds": seconds, "max_workers_per_gpu": get_max_workers_per_gpu()}


def run_stages(stages: dict[str, Stage], header: dict[str, Any], record_path: Path) -> bool:
    """Run `stages`, rewrite the record after each, and return whether all succeeded."""
    entries: dict[str, dict[str, Any]] = {name: {"results": [], "error": "not run"} for name in stages}
    for name, stage in stages.items():
        try:
            for result in stage():
                print(f"{name}: {result}", flush=True)
                entries[name]["results"].append(result)
            entries[name]["error"] = None
        except Exception as error:
            traceback.print_exc()
            entries[name]["error"] = f"{type(error).__name__}: {error}".partition("\n")[0]
        has_passed = not any(entry["error"] for entry in entries.values())
        write_json(record_path, header | {"passed": has_passed, "stages": entries})
    return has_passed


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papers", nargs="+")
    parser.add_argument("--studies", action="store_true", help="also time each paper's study at full scale")
    options = parser.parse_args(arguments)
    if get_cuda_error() or not torch.cuda.is_available():
        sys.exit(f"error: {get_cuda_error() or 'no CUDA device'}")
    stages: dict[str, Stage] = {"tests": run_tests}
    stages |= {f"{name} training": partial(time_training, name) for name in options.papers}
    if options.studies:
        stages |= {f"{name} study": partial(time_study, name) for name in options.papers}
    header = describe_provenance(shlex.join(["python", "-m", "benchmarks.gpu", *arguments]))
    gpu_versions = {"cuda": torch.version.cuda, "cudnn": torch.backends.cudnn.version()}
    header |= {"gpu_count": torch.cuda.device_count(), "versions": get_package_versions() | gpu_versions}
    has_passed = run_stages(stages, header, RECORD_PATH)
    print(f"{'Passed' if has_passed else 'Failed'}. Record: {RECORD_PATH}")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
