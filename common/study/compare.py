"""The flow of `compare` for a `Benchmark`: train the reference rows and an entry, and write the report."""

from collections.abc import Sequence
from dataclasses import replace

from common.data.dataset import Dataset
from common.errors import UserError
from common.runs.run_directory import get_package_versions
from common.study.benchmark import Benchmark
from common.study.entry import Entry, EntryStudy
from common.study.entry_store import StoredEntry, load_entries
from common.study.plan import SHARED_OVERRIDE_PREFIXES, Study
from common.study.provenance import describe_provenance
from common.study.reproduce import StudyOptions, build_base_config, plan_study_runs, write_study_outputs
from common.study.scheduler import execute_study_runs
from common.study.study_run import StudyRun


def run_benchmarks(
    datasets: Sequence[Dataset], benchmark_type: type[Benchmark], options: StudyOptions, entry: Entry | None
) -> None:
    """Run the comparison on each of `datasets`. An `entry` is added to each leaderboard.

    The overrides in `options` apply to the reference rows, and not to `entry`.
    """
    for key in options.explicit_keys:
        if not key.startswith(SHARED_OVERRIDE_PREFIXES):
            raise UserError(f"--{key} would have no effect: it applies only to an entry; add --network.name")
    if entry:
        options = replace(options, only_main_rows=True)
    first_seed = build_base_config(datasets[0].paper, options.overrides).seed
    benchmarks = [
        benchmark for data in datasets for benchmark in benchmark_type.create_benchmarks(data, first_seed)
    ]
    entry_studies = [EntryStudy(benchmark, entry) for benchmark in benchmarks] if entry else []
    for entry_study in entry_studies:
        entry_study.check()
    for benchmark in benchmarks:
        load_entries(options.output_directory, benchmark.folds)  # A damaged file fails before the training.
        benchmark.cache_features()
    further_studies = [] if options.only_main_rows else benchmark_type.create_further_studies(datasets)
    studies: list[Study] = [*benchmarks, *further_studies]
    study_runs = plan_study_runs(studies, options.overrides, options)
    entry_runs = [
        StudyRun(study, {}, options.seed_count, options.output_directory) for study in entry_studies
    ]
    provenance = describe_provenance(options.command)
    execute_study_runs([*entry_runs, *study_runs], options.shard)
    if options.shard:
        return

    for benchmark, entry_run in zip(benchmarks, entry_runs, strict=False):
        (result,) = entry_run.results.values()
        details = {
            "seconds": round(result.seconds_per_trial, 2),
            "weights": result.parameter_count,
            "config": result.config.to_effective_dict(),
            **provenance,
            "versions": get_package_versions(),
        }
        stored_entry = StoredEntry.from_result(result, benchmark.folds, benchmark.metric, details)
        stored_entry.save(options.output_directory, benchmark.folds)
        entry_run.write_tensorboard_runs()
    header = {"scale": "full", "changed_settings": options.overrides} | provenance
    write_study_outputs(study_runs, options.output_directory, header)
