"""`make bench`: each result is the ratio of two timings that alternate within one run."""

import argparse
import importlib

from benchmarks.harness import OUTPUT_DIRECTORY
from common.runs.run_directory import get_package_versions
from common.study.provenance import describe_hardware
from common.utils.io import write_json

# Each paper's module has a function `benchmark_<suite>` for each of these.
SUITES = "training", "to_accuracy", "prediction"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("papers", nargs="+")
    parser.add_argument("--only", choices=SUITES)
    options = parser.parse_args()
    print(describe_hardware())
    for paper in options.papers:
        module = importlib.import_module(f"benchmarks.{paper}")
        results = []
        for suite in [options.only] if options.only else SUITES:
            for result in getattr(module, f"benchmark_{suite}")():
                results.append(result)
                times = f"{result['peer_seconds']:9.4f} s against ours {result['our_seconds']:8.4f} s"
                print(
                    f"{paper}: {result['what']:58} {result['ratio']:6.2f}x",
                    f"{times}  {result['remark']}",
                    flush=True,
                )
        file_stem = "-".join(filter(None, (paper, options.only, describe_hardware()["cpu_kernels"].lower())))
        write_json(
            OUTPUT_DIRECTORY / f"{file_stem}.json",
            {"hardware": describe_hardware(), "versions": get_package_versions(), "benchmarks": results},
        )


if __name__ == "__main__":
    main()
