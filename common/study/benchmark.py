"""The base class of a paper's comparison: `best` and its reference models, on the same grouped folds."""

import pkgutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.reporting.claims import OURS, Claim, higher, lower
from common.reporting.intervals import Estimate
from common.study.entry_store import load_entries
from common.study.folds import Folds, has_frozen_folds, load_frozen_folds
from common.study.leaderboard import (
    ACCURACY,
    BASELINE,
    BEST_RECIPE,
    PAPER_NETWORK,
    TRIVIAL_BASELINE,
    Leaderboard,
    LeaderboardRow,
    Metric,
)
from common.study.plan import SHARED_OVERRIDE_PREFIXES, Results, Row, Study, constant
from common.utils.text import format_count

BEST = "Recipe best"
CONSTANT = "Constant prediction"


class Benchmark(Study):
    """A study whose main rows form a leaderboard, on which users can enter their own networks.

    Those reference rows are `best`, the paper's network, the baselines and the trivial baselines.
    """

    paper_network_name: ClassVar[str]
    fold_count: ClassVar[int]
    seed_count: ClassVar[int] = 3
    metric: ClassVar[Metric] = ACCURACY
    # The default `split.validation` of each row. With 0, a model trains on all samples of the other folds.
    validation_fraction: ClassVar[float] = 0
    # Whether each seed tests one fold instead of all, where a model takes minutes to train.
    tests_one_fold_per_seed: ClassVar[bool] = False
    # The prefixes of the config keys that select samples, which an entry cannot override.
    protocol_prefixes: ClassVar[tuple[str, ...]] = ("split.",)

    def __init__(self, data: Dataset, folds: Folds | None = None, first_seed: int = 0) -> None:
        """Store the arguments. `folds` defaults to generated folds of all samples of `data`."""
        super().__init__(data)
        self.folds = folds or Folds.from_groups(
            data, data.name, np.arange(len(data.samples)), self.fold_count
        )
        self.first_seed = first_seed

    @classmethod
    def open_default_datasets(cls, data: Dataset) -> list[Dataset]:
        """Return the datasets that `compare` uses without `--data`, given the paper's default `data`."""
        return [data]

    @classmethod
    def divide_samples(cls, data: Dataset) -> dict[str, np.ndarray]:
        """Return the sample indices of each part of `data` that gets a leaderboard, by name."""
        return {data.name: np.arange(len(data.samples))}

    @classmethod
    def create_benchmarks(cls, data: Dataset, first_seed: int = 0) -> list[Self]:
        """Create a benchmark for each part of `data`, with frozen folds if every part has them."""
        indices_by_name = cls.divide_samples(data)
        if has_frozen_folds(data) and indices_by_name.keys() == set(data.sources):
            data, all_folds = load_frozen_folds(data, indices_by_name)
        else:
            best_config = data.paper.config("best")
            data = data.select_protocol_subset(best_config).trainable(best_config.preprocess)
            all_folds = [
                Folds.from_groups(data, name, indices, cls.fold_count)
                for name, indices in cls.divide_samples(data).items()
            ]
        return [cls(data, folds, first_seed) for folds in all_folds]

    @classmethod
    def create_further_studies(cls, datasets: Sequence[Dataset]) -> list[Study]:
        """Create the studies without a leaderboard that the whole comparison on `datasets` includes."""
        return []

    @property
    def name(self) -> str:
        return self.folds.name

    @property
    def bias_note(self) -> str:
        """Return a sentence that says why the score of `best` is optimistic on this dataset, if it is."""
        return ""

    @property
    def preface(self) -> str:
        return self.bias_note

    def describe_samples(self) -> str:
        """Return one line with the name and the counts of the samples in the folds."""
        samples = self.data.select_samples(self.folds.indices.tolist())
        return f"{self.name}:{samples.describe().removeprefix(f'{samples.name}:')}"

    def is_protocol_key(self, key: str) -> bool:
        """Return whether the config `key` decides the samples or the test splits, which all rows share."""
        return key.startswith(self.protocol_prefixes) and key != "split.validation"

    def get_protocol_overrides(self) -> dict[str, Any]:
        """Return the overrides that give a row of any recipe the same splits as `best`."""
        gap = self.data.paper.config("best").split.gap
        return {"split.validation": self.validation_fraction, "split.gap": gap}

    def cache_features(self) -> None:
        """Download the weights and compute the features that several jobs share."""

    def create_splits(self, data: Dataset, config: Config) -> list[Split]:
        """Return the splits of one seed. The test samples depend only on its offset from `first_seed`."""
        seed_offset = config.seed - self.first_seed
        fold_count = self.folds.fold_count
        if self.tests_one_fold_per_seed:
            return [self.folds.create_split(data, config, *divmod(seed_offset, fold_count))]
        return [self.folds.create_split(data, config, seed_offset, index) for index in range(fold_count)]

    def create_row(self, name: str, overrides: Mapping[str, Any] | None = None, **fields: Any) -> Row:
        """Create a row on the benchmark's folds. `fields` are those of `Row`; `recipe` defaults to best."""
        grouping = f"by {self.data.group_noun}"
        row = Row(
            name,
            {**self.get_protocol_overrides(), **(overrides or {})},
            recipe="best",
            splitter=self.create_splits,
            splitter_description=grouping
            + (", a fold for each seed" if self.tests_one_fold_per_seed else ""),
            seed_count=self.seed_count,
        )
        return replace(row, **fields)

    def create_best_row(self) -> Row:
        """Create the row of the recipe `best`, which must have the name `BEST`."""
        return self.create_row(BEST)

    def create_paper_row(self) -> Row:
        """Create the row of the paper's network, at quick size on any machine if full size needs a GPU."""
        paper_study: type[Study] = pkgutil.resolve_name(self.data.paper.study)
        if paper_study.full_needs_gpu:
            return self.create_row(
                f"{self.paper_network_name}, quick size", paper_study.quick, recipe="paper"
            )
        return self.create_row(self.paper_network_name, recipe="paper")

    @abstractmethod
    def create_baseline_rows(self) -> list[Row]:
        """Create the rows of the methods that a user would otherwise choose."""

    def create_trivial_rows(self) -> list[Row]:
        """Create the rows of the trivial baselines."""
        strata = self.data.strata
        tested_indices = np.setdiff1d(self.folds.indices, self.folds.untested_indices)
        untested_classes = np.setdiff1d(strata, strata[tested_indices]).tolist()
        return [self.create_row(CONSTANT, estimator=partial(_predict_constant, untested_classes))]

    def create_further_rows(self) -> list[Row]:
        """Create the rows that only `evaluate_further_claims` and `sections` need."""
        return []

    @cached_property
    def _reference_rows(self) -> list[tuple[str, Row]]:
        """Return the kind and the row of each reference model."""
        return [
            (BEST_RECIPE, self.create_best_row()),
            (PAPER_NETWORK, self.create_paper_row()),
            *((BASELINE, row) for row in self.create_baseline_rows()),
            *((TRIVIAL_BASELINE, row) for row in self.create_trivial_rows()),
        ]

    def rows(self) -> list[Row]:
        return [*(replace(row, is_main=True) for _, row in self._reference_rows), *self.create_further_rows()]

    def build_config(self, row: Row, overrides: Mapping[str, Any]) -> Config:
        """Return the config of `row`. Even the paper's network takes only the shared overrides."""
        shared_keys = [key for key in overrides if key.startswith(SHARED_OVERRIDE_PREFIXES)]
        return super().build_config(row, {key: overrides[key] for key in shared_keys})

    def create_claim(self, text: str, best_score: Estimate, baseline_score: Estimate) -> Claim:
        """Create our claim that `best_score` is better than `baseline_score`."""
        compare_scores = higher if self.metric.higher_is_better else lower
        return compare_scores(text, OURS, best_score, baseline_score, unit=self.metric.unit)

    def main_claims(self, results: Results) -> list[Claim]:
        """Compare `best` with the strongest baseline, trivial or not, and then with each other baseline."""
        leaderboard = self._rank_reference_rows(results)
        strongest = leaderboard.strongest_baseline
        others = [row for row in leaderboard.ranked_rows if row.kind == BASELINE and row is not strongest]
        claims = []
        for row in (strongest, *others):
            qualifier = "the strongest" if row is strongest else "a weaker"
            text = f"On {self.name}, the recipe best beats {qualifier} baseline ({row.name})"
            claims.append(self.create_claim(text, leaderboard.best_recipe.score, row.score))
        return claims

    def evaluate_further_claims(self, results: Results) -> list[Claim]:
        """Test the claims that follow `main_claims` in the whole comparison."""
        return []

    def claims(self, results: Results) -> list[Claim]:
        return [*self.main_claims(results), *self.evaluate_further_claims(results)]

    def _rank_reference_rows(self, results: Results) -> Leaderboard:
        rows = [
            LeaderboardRow(row.name, kind, self.metric.estimate(results[row.name]))
            for kind, row in self._reference_rows
        ]
        return Leaderboard(self.folds, self.metric, results[BEST].protocol, rows)

    def build_leaderboard(self, results: Results, output_directory: Path) -> Leaderboard:
        """Rank the reference rows, and the entries in `output_directory` that have as many seeds."""
        leaderboard = self._rank_reference_rows(results)
        seed_count = len(results[BEST].trials_by_seed)
        entries = load_entries(output_directory, self.folds)
        entry_rows = [
            entry.to_leaderboard_row(self.data, self.folds, self.metric)
            for entry in entries
            if entry.seed_count == seed_count
        ]
        listed_names = {row.name for row in entry_rows}
        omissions = [
            f"The entry {entry.name} has {format_count(entry.seed_count, 'seed')}, "
            f"and is listed with --seeds {entry.seed_count}."
            for entry in entries
            if entry.name not in listed_names
        ]
        return replace(
            leaderboard, rows=[*leaderboard.rows, *entry_rows], caveats=[self.bias_note, *omissions]
        )


def _predict_constant(untested_classes: list[int], data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict like `constant`, but never one of `untested_classes`, which would score zero."""
    outputs = constant(data, config, split)
    outputs[:, untested_classes] = -np.inf
    return outputs
