"""The benchmark of the recipe `best` against Donkey Car's model, on each tub and across tubs."""

import math
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from common.config import Config
from common.data.dataset import Dataset, open_data
from common.data.registry import SIMULATED
from common.data.splits import Split
from common.reporting.claims import Claim
from common.reporting.html import Section, Table
from common.study.benchmark import BEST, Benchmark
from common.study.leaderboard import Metric
from common.study.plan import Results, Row, Study
from papers.hazmat.build_model import pretrain_without_tub
from papers.hazmat.config import IMAGENET_INIT
from papers.hazmat.paper import BUILTIN_TUBS
from papers.hazmat.study.baselines import predict_with_neighbors, predict_with_ridge
from papers.hazmat.study.driving import ClosedLoopStudy
from papers.hazmat.study.metrics import (
    DONKEY_BASELINE,
    LOSS_UNIT,
    estimate_mse,
    group_indices_by_tub,
    include_builtin_tubs,
    subsample_train_split,
)
from papers.hazmat.study.untrained import predict_without_training

BEST_ON_ONE_FIFTH = f"{BEST}, from a fifth of the driving"
BEST_FROM_IMAGENET = f"{BEST}, from ImageNet"
LIGHT = "Recipe light"
UNTRAINED = "The starter, with no training"


def _compute_angle_errors(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return (outputs - targets)[:, 0] ** 2


class HazmatComparison(Benchmark):
    """The benchmark on one tub of `data`. Its models are also tested on the other tubs."""

    paper_network_name = "PSdropout CNN"
    fold_count = 3
    tests_one_fold_per_seed = True
    validation_fraction = 0.1  # Donkey's model stops early on it.
    metric = Metric(
        "Angle MSE", _compute_angle_errors, LOSS_UNIT, higher_is_better=False, bounds=(0, math.inf)
    )

    @classmethod
    def open_default_datasets(cls, data: Dataset) -> list[Dataset]:
        return [include_builtin_tubs(data)]

    @classmethod
    def divide_samples(cls, data: Dataset) -> dict[str, np.ndarray]:
        """Return the frame indices of each tub. Tubs with equal names are named by their relative paths."""
        indices_by_tub = group_indices_by_tub(data)
        if not all(Path(tub).is_absolute() for tub in indices_by_tub):
            return indices_by_tub
        root = os.path.commonpath(list(indices_by_tub))
        return {os.path.relpath(tub, root): indices for tub, indices in indices_by_tub.items()}

    @classmethod
    def create_further_studies(cls, datasets: Sequence[Dataset]) -> list[Study]:
        (data,) = datasets
        if not (data.is_simulated or set(data.sources) == set(BUILTIN_TUBS)):
            return []
        return [ClosedLoopStudy(open_data(data.paper, SIMULATED))]

    @property
    def _is_builtin_tub(self) -> bool:
        return self.name in BUILTIN_TUBS and self.name in self.data.sources

    @property
    def bias_note(self) -> str:
        note = (
            "The design of best was chosen on other splits of this tub, so its score is optimistic. "
            "Its pretrained weights exclude this tub."
        )
        return note if self._is_builtin_tub else ""

    def cache_features(self) -> None:
        paper = self.data.paper
        paper.fetch_weights(paper.config("best").changed({"network.start": IMAGENET_INIT}))

    @cached_property
    def _init_overrides(self) -> dict[str, Any]:
        """Return the overrides that select weights pretrained without this tub, if it is a built-in tub."""
        needs_pretraining = self._is_builtin_tub and "weights" not in self.data.paper.option_values
        return {"network.start": str(pretrain_without_tub(self.name))} if needs_pretraining else {}

    def create_best_row(self) -> Row:
        return self.create_row(BEST, self._init_overrides)

    def create_baseline_rows(self) -> list[Row]:
        return [self.create_row(DONKEY_BASELINE, recipe="donkey")]

    def create_trivial_rows(self) -> list[Row]:
        return [
            self.create_row("8x8 thumbnails and ridge regression", estimator=predict_with_ridge),
            self.create_row("Nearest 8x8 thumbnails", estimator=predict_with_neighbors),
            *super().create_trivial_rows(),
        ]

    def create_further_rows(self) -> list[Row]:
        init_overrides = self._init_overrides
        rows = [
            self.create_row(BEST_ON_ONE_FIFTH, init_overrides, splitter=self._split_with_one_fifth),
            self.create_row(BEST_FROM_IMAGENET, {"network.start": IMAGENET_INIT}),
            self.create_row(LIGHT, recipe="light"),
        ]
        if init_overrides:
            rows.append(self.create_row(UNTRAINED, init_overrides, estimator=predict_without_training))
        return rows

    def _split_with_one_fifth(self, data: Dataset, config: Config) -> list[Split]:
        (split,) = self.create_splits(data, config)
        return [subsample_train_split(split, len(split.train) // 5, data, config)]

    def evaluate_further_claims(self, results: Results) -> list[Claim]:
        claims = [
            self.create_claim(
                f"From a fifth of {self.name}, the recipe best beats Donkey's model from all of it",
                *(self.metric.estimate(results[name]) for name in (BEST_ON_ONE_FIFTH, DONKEY_BASELINE)),
            )
        ]
        other_indices = np.setdiff1d(np.arange(len(self.data.samples)), self.folds.indices)
        if len(other_indices):
            # Pretraining uses the other tubs, so here `best` starts from ImageNet.
            errors = (
                self.metric.estimate(results[name].with_test_indices(other_indices))
                for name in (BEST_FROM_IMAGENET, DONKEY_BASELINE)
            )
            text = f"Trained on {self.name}, the recipe best beats Donkey's model on the other tubs"
            claims.append(self.create_claim(text, *errors))
        return claims

    def sections(self, results: Results) -> list[Section]:
        rows = [
            (
                name,
                LOSS_UNIT.format_estimate(estimate_mse(result)),
                LOSS_UNIT.format_value(estimate_mse(result, 1).value),
                f"{result.seconds_per_trial:.0f}",
            )
            for name, result in results.items()
        ]
        header = "Row", "Angle MSE (95% interval)", "Throttle MSE", "Seconds to train"
        return [Section("Errors and times", [Table(header, rows)])]
