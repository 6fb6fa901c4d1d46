"""The flow of `reproduce` and `compare`: plan a study, run its missing jobs, and write the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.config import Config
from common.data.dataset import Dataset
from common.errors import UserError
from common.paper import Paper
from common.reporting.claims import RESULTS_FORMAT, Claim
from common.reporting.html import write_html_report
from common.runs.run_directory import get_package_versions
from common.study.plan import Study
from common.study.provenance import describe_provenance, remove_directories
from common.study.report import build_report, summarize_findings
from common.study.scheduler import execute_study_runs
from common.study.study_run import StudyRun
from common.training.device import select_accelerator
from common.utils.io import write_json
from common.utils.logging import logger


@dataclass(frozen=True)
class StudyOptions:
    """The command-line options of `reproduce` and `compare`."""

    output_directory: Path
    scale: str | None = None
    seed_count: int | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    explicit_keys: Sequence[str] = ()  # The overrides that must have an effect in at least one row.
    shard: tuple[int, int] | None = None  # (I, N) runs one shard. A later call writes the report.
    only_main_rows: bool = False
    command: str = ""  # The command line, for `results.json`.


def run_study(data: Dataset, study_type: type[Study], options: StudyOptions) -> None:
    """Run the study on `data`, and write `report.html`, `results.json` and the TensorBoard runs."""
    config = build_base_config(data.paper, options.overrides)
    is_full_too_slow = study_type.full_needs_gpu and select_accelerator(config.trainer) == "cpu"
    scale = options.scale or ("quick" if is_full_too_slow else "full")
    overrides = (dict(study_type.quick) if scale == "quick" else {}) | options.overrides
    study_runs = plan_study_runs(study_type.parts(data, config.changed(overrides)), overrides, options)
    provenance = describe_provenance(options.command)
    logger.info(f"Running at {scale} scale")
    execute_study_runs(study_runs, options.shard)
    if not options.shard:
        header = {"scale": scale, "changed_settings": overrides} | provenance
        write_study_outputs(study_runs, options.output_directory, header)


def build_base_config(paper: Paper, overrides: dict[str, Any]) -> Config:
    """Return the recipe `paper` with `overrides`. Raise `UserError` if a study cannot train with it."""
    config = paper.config().changed(overrides)
    check_single_device(config)
    return config


def check_single_device(config: Config) -> None:
    if config.trainer.devices > 1:
        raise UserError("a study trains each network on one device; omit --trainer.devices")


def write_study_outputs(
    study_runs: Sequence[StudyRun], output_directory: Path, header: dict[str, Any]
) -> None:
    """Write the files of the finished `study_runs`, and print a summary. `header` opens `results.json`."""
    paper = study_runs[0].data.paper
    logger.info("Writing the report")
    for study_run in study_runs:
        study_run.write_tensorboard_runs()
    read_report = tuple(entry for study_run in study_runs for entry in study_run.data.samples.read_report)
    write_html_report(
        output_directory / "report.html",
        paper.title,
        paper.citation,
        build_report(study_runs),
        read_report,
    )
    results_by_dataset = {study_run.study.name: study_run.to_dict() for study_run in study_runs}
    content = {"format": RESULTS_FORMAT, "paper": paper.name, **header, "versions": get_package_versions()}
    write_json(output_directory / "results.json", remove_directories(content | {"sets": results_by_dataset}))
    _print_summary(study_runs)
    print(f"\nReport: {output_directory / 'report.html'}")


def plan_study_runs(
    studies: Sequence[Study], overrides: dict[str, Any], options: StudyOptions
) -> list[StudyRun]:
    """Return a run for each study with rows to run. Raise `UserError` for an option that none uses."""
    study_runs = [
        StudyRun(study, overrides, options.seed_count, options.output_directory, options.only_main_rows)
        for study in studies
    ]
    study_runs = [study_run for study_run in study_runs if study_run.rows]
    if not study_runs:
        raise UserError("this study has no main experiments; omit --main")
    for study_run in study_runs:
        study_run.other_runs = [other_run for other_run in study_runs if other_run is not study_run]
    for key in (*options.explicit_keys, *study_runs[0].data.paper.option_values):
        if not any(study_run.uses_option(key) for study_run in study_runs):
            raise UserError(f"--{key} would have no effect: no experiment of this study uses it")
    return study_runs


def _print_summary(study_runs: Sequence[StudyRun]) -> None:
    for study_run in study_runs:
        print(f"\n{study_run.describe()}" + (" (only indicative)" if study_run.is_indicative else ""))
        if study_run.leaderboard:
            print(f"\n{study_run.leaderboard.to_text()}\n")
        for claim in study_run.claims:
            print(_format_claim(claim))
            for subclaim in claim.subclaims:
                print(_format_claim(subclaim, indent="  "))
    print("", *summarize_findings(study_runs), sep="\n")


def _format_claim(claim: Claim, indent: str = "") -> str:
    details = "; ".join(filter(None, (claim.effect_text, claim.note)))
    return f"  {claim.verdict:20}{indent}{claim.text}" + (f": {details}" if details else "")
