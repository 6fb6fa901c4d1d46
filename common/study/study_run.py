"""The execution of one study on one dataset: its jobs, results and claims."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from common.config import Config, UsageContext, flatten_dict
from common.data.dataset import Dataset
from common.reporting.claims import Claim
from common.reporting.headline import Headline
from common.reporting.undecided import explain_undecided_claims
from common.study.benchmark import Benchmark
from common.study.jobs import Job, Trial, plan_jobs
from common.study.leaderboard import Leaderboard
from common.study.plan import SHARED_OVERRIDE_PREFIXES, Row, Study
from common.study.results import Result
from common.study.tensorboard import write_tensorboard_run
from common.utils.io import sanitize_file_name


@dataclass
class StudyRun:
    """A study together with the user's options and its output directory."""

    study: Study
    overrides: dict[str, Any]  # The user's overrides, and those of `--scale quick`.
    seed_count: int | None  # With None, each row has its own.
    output_directory: Path
    only_main_rows: bool = False
    other_runs: Sequence["StudyRun"] = field(default=(), repr=False, compare=False)  # of the same report

    @property
    def data(self) -> Dataset:
        return self.study.data

    @property
    def jobs_directory(self) -> Path:
        return self.output_directory / "rows"

    @cached_property
    def rows(self) -> list[Row]:
        return [row for row in self.study.rows() if row.is_main or not self.only_main_rows]

    @cached_property
    def effective_overrides(self) -> dict[str, Any]:
        """Return the overrides that change the config of at least one row."""
        changed_keys: set[str] = set()
        for row in self.rows:
            config = self._build_config(row)
            default_config = self.data.paper.config(row.recipe).changed(row.overrides)
            changed_keys.update(_list_differing_keys(config, default_config))
        return {key: value for key, value in self.overrides.items() if key in changed_keys}

    @property
    def is_indicative(self) -> bool:
        """Return whether simulated data, overrides or under 3 seeds make the verdicts only indicative."""
        has_method_overrides = any(
            not key.startswith(("seed", "trainer.stack", "trainer.accelerator"))
            for key in self.effective_overrides
        )
        return self.data.is_simulated or has_method_overrides or (self.seed_count or 3) < 3

    @cached_property
    def jobs(self) -> list[Job]:
        """Return the jobs that cover every seed and fold of every row."""
        trials = []
        for row in self.rows:
            base_config = self._build_config(row)
            for seed_offset in range(self.seed_count or row.seed_count):
                config = base_config.changed({"seed": base_config.seed + seed_offset})
                for fold_index, split in enumerate(self.study.get_splits(row, config)):
                    is_first_trial = seed_offset == fold_index == 0
                    trials.append(Trial(row, config, split, keep_network=row.keep_network and is_first_trial))
        return plan_jobs(self.study, trials, self.jobs_directory)

    def uses_option(self, key: str) -> bool:
        """Return whether the config key or paper option `key` has an effect in at least one row."""
        context = UsageContext("reproduce", self.data.name)
        if key in self.data.paper.options:
            return any(key not in self._build_config(row).find_unused_keys(context) for row in self.rows)
        return any(self._is_override_applied(key, row, context) for row in self.rows)

    def _is_override_applied(self, key: str, row: Row, context: UsageContext) -> bool:
        """Return whether the user's override of the config `key` has an effect in `row`."""
        if key in row.overrides:
            return False
        if row.recipe != "paper" and not key.startswith(SHARED_OVERRIDE_PREFIXES):
            return False
        if row.estimator and key.startswith(("trainer.", "optimizer.", "network.")):
            return False
        config = self._build_config(row)
        if key in config.find_unused_keys(context):
            return False
        # `Study.build_config` can cap the epochs at the recipe's value.
        return key != "trainer.epochs" or config.trainer.epochs == float(self.overrides[key])

    def _build_config(self, row: Row) -> Config:
        return self.study.build_config(row, self.overrides)

    @cached_property
    def results(self) -> dict[str, Result]:
        """Load the outcomes of the finished jobs, by row name."""
        results = {row.name: Result(self.data, row, []) for row in self.rows}
        for job in self.jobs:
            for trial, outcome in zip(job.trials, job.load_outcomes(), strict=True):
                results[trial.row.name].trials.append((trial, outcome))
        return results

    @cached_property
    def claims(self) -> list[Claim]:
        if self.only_main_rows:
            return self.study.main_claims(self.results)
        return self.study.claims(self.results)

    @cached_property
    def headline(self) -> Headline | None:
        headline = None if self.only_main_rows and not self.claims else self.study.headline(self.results)
        if not headline:
            return None
        results_by_study = {study_run.study.name: study_run.results for study_run in self.other_runs}
        headline = self.study.extend_headline(headline, results_by_study)
        return replace(headline, is_reduced=bool(self.effective_overrides))

    @cached_property
    def findings(self) -> list[str]:
        return [] if self.only_main_rows else self.study.findings(self.results)

    @cached_property
    def leaderboard(self) -> Leaderboard | None:
        if not isinstance(self.study, Benchmark):
            return None
        return self.study.build_leaderboard(self.results, self.output_directory)

    def describe(self) -> str:
        """Return one line on the samples of the study, which for a benchmark may be a part of the dataset."""
        return self.study.describe_samples() if isinstance(self.study, Benchmark) else self.data.describe()

    def to_dict(self) -> dict[str, Any]:
        """Return this study's entry in `results.json`."""
        return {
            "description": self.describe(),
            "fingerprint": self.data.fingerprint,
            "indicative": self.is_indicative,
            "headline": self.headline.to_dict() if self.headline else None,
            "findings": self.findings,
            "leaderboard": self.leaderboard.to_dict() if self.leaderboard else None,
            "claims": [claim.to_dict() for claim in self.claims],
            "undecided": [explanation._asdict() for explanation in explain_undecided_claims(self.claims)],
            "rows": {name: result.to_dict() for name, result in self.results.items()},
        }

    def write_tensorboard_runs(self) -> None:
        """Write one TensorBoard run per row, with curves averaged and confusion summed over its trials."""
        directory = self.output_directory / "tensorboard" / sanitize_file_name(self.study.name)
        shutil.rmtree(directory, ignore_errors=True)  # It is rebuilt from the stored jobs.
        metric_name = "mse" if self.data.paper.quantities else "accuracy"
        for name, result in self.results.items():
            metadata = {"data": self.study.name, "row": name}
            write_tensorboard_run(
                directory / sanitize_file_name(name), result, metadata, {metric_name: result.score().value}
            )


def _list_differing_keys(config: Config, other_config: Config) -> list[str]:
    other_values = flatten_dict(other_config.to_dict())
    return [key for key, value in flatten_dict(config.to_dict()).items() if value != other_values.get(key)]
