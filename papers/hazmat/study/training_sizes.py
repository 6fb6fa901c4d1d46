"""The paper's experiments on the size of the training set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from common.config import Config
from common.data.cache import get_cached_directory
from common.data.code_digest import compute_code_digest
from common.data.dataset import SIMULATION_SEED, Dataset, open_data
from common.data.splits import Split
from common.reporting.claims import Claim, combine_claims, lower
from common.reporting.html import Section
from common.study.plan import Results, Row, Study, constant
from papers.hazmat.data.simulate import write_tub
from papers.hazmat.study import loss_claims
from papers.hazmat.study.controls import describe_control_effect
from papers.hazmat.study.interpretations import MethodClaims, PaperClaims
from papers.hazmat.study.methods import (
    DROPCONNECT,
    DROPOUT,
    METHOD_OVERRIDES,
    NO_DROPOUT,
    compare_accuracy,
    select_method_results,
)
from papers.hazmat.study.metrics import (
    CONSTANT_BASELINE,
    FOLD_SPLIT_DESCRIPTION,
    build_metrics_table,
    estimate_accuracy,
    select_fold,
    subsample_train_split,
)

TRAINING_SIZES = 5000, 10_000, 15_000, 20_000
# This covers the largest training size, plus a test fold and the gaps around its blocks.
LONG_DRIVE_FRAME_COUNT = 34_000
Splitter = Callable[[Dataset, Config], list[Split]]


class TrainingSizeExperiments:
    """The experiments and claims on training sizes, for inclusion in a study.

    `full_size_label` names the study's own experiments that train on a whole fold of `splitter`. They serve
    as the largest size if the drive is too short for the paper's sizes.
    """

    def __init__(self, data: Dataset, splitter: Splitter, config: Config, full_size_label: str) -> None:
        self.splitter = splitter
        (fold,) = splitter(data, config)
        available_count = len(fold.train)
        has_all_sizes = available_count >= TRAINING_SIZES[-1]
        # A shorter drive keeps the paper's ratio of the smallest set to the largest.
        sizes = (
            TRAINING_SIZES
            if has_all_sizes
            else [max(1, available_count * TRAINING_SIZES[0] // TRAINING_SIZES[-1])]
        )
        self.size_by_label = {f"{size:,} frames": size for size in sizes}
        self.labels = list(self.size_by_label) if has_all_sizes else [*self.size_by_label, full_size_label]

    def list_experiments(self) -> list[Row]:
        return [
            Row(
                f"{label}, {name}",
                overrides,
                splitter=partial(self._subsample_fold, size),
                splitter_description=FOLD_SPLIT_DESCRIPTION,
            )
            for label, size in self.size_by_label.items()
            for name, overrides in METHOD_OVERRIDES.items()
            if name != NO_DROPOUT
        ]

    def _subsample_fold(self, size: int, data: Dataset, config: Config) -> list[Split]:
        """Return the seed's fold with `size` training frames, and without a validation split."""
        (fold,) = self.splitter(data, config)
        return [subsample_train_split(fold._replace(validation=fold.validation[:0]), size, data, config)]

    def build_claims(self, results: Results, variant: str) -> MethodClaims:
        """Build the paper's claims, with `variant` in the role of PSdropout."""
        methods_by_size = {label: select_method_results(results, label) for label in self.labels}
        comparisons = [
            (*size, variant, baseline)
            for size in methods_by_size.items()
            for baseline in (DROPOUT, DROPCONNECT)
        ]
        size_loss_claims = [
            compare(*arguments)
            for arguments in comparisons
            for compare in (loss_claims.compare_min_loss, loss_claims.compare_steps_to_loss)
        ]
        smallest, *_, largest = methods_by_size.values()
        accuracy_claims = [
            lower(
                f"{name} tests worse on the largest",
                "stated",
                estimate_accuracy(largest[name]),
                estimate_accuracy(smallest[name]),
            )
            for name in (variant, DROPOUT, DROPCONNECT)
        ]
        credited_claims = [
            combine_claims(
                "At every size, PSdropout reaches a lower loss in fewer steps",
                "its table 1",
                size_loss_claims,
            ),
            combine_claims(
                "At every size, PSdropout tests best",
                "its table 2",
                [compare_accuracy(*arguments) for arguments in comparisons],
            ),
        ]
        trend_claim = combine_claims(
            "Accuracy falls as the training set grows", "its table 2", accuracy_claims
        )
        return MethodClaims(credited_claims, [trend_claim])


class LongDriveStudy(Study):
    """A study on a simulated drive that is long enough for all four training sizes."""

    preface = "A longer drive gives the paper's four training sizes."

    def __init__(self, data: Dataset, config: Config) -> None:
        cache_key = (
            f"hazmat/long-drive-{LONG_DRIVE_FRAME_COUNT}-{SIMULATION_SEED}-{compute_code_digest(write_tub)}"
        )
        directory = get_cached_directory(
            cache_key,
            lambda temp_directory: write_tub(
                temp_directory / "clean", False, LONG_DRIVE_FRAME_COUNT, SIMULATION_SEED
            ),
        )
        super().__init__(replace(open_data(data.paper, [str(directory)]), sources=data.sources))
        splitter = partial(select_fold, np.arange(len(self.data.samples)))
        self.size_experiments = TrainingSizeExperiments(self.data, splitter, config, full_size_label="")
        self.control_effect = describe_control_effect(config)

    @property
    def name(self) -> str:
        return "training sizes"

    def rows(self) -> list[Row]:
        return [
            *self.size_experiments.list_experiments(),
            Row(
                CONSTANT_BASELINE,
                splitter=self.size_experiments.splitter,
                splitter_description=FOLD_SPLIT_DESCRIPTION,
                estimator=constant,
            ),
        ]

    def claims(self, results: Results) -> list[Claim]:
        return self._build_paper_claims(results).to_list()

    def _build_paper_claims(self, results: Results) -> PaperClaims:
        return PaperClaims.from_builder(
            partial(self.size_experiments.build_claims, results), self.control_effect
        )

    def sections(self, results: Results) -> list[Section]:
        return [
            self._build_paper_claims(results).build_verdict_section(),
            Section("Test scores", [build_metrics_table(results)]),
        ]
