"""The paper's protocol of 393 records split 7:3, repeated on random subsamples of a dataset."""

from dataclasses import replace

import numpy as np

from common.config import Config
from common.data.dataset import Dataset, open_data
from common.data.registry import get_dataset_directory
from common.data.splits import Split, split_holdout
from common.reporting.claims import OURS, Claim, higher
from common.reporting.html import Section, Table
from common.reporting.intervals import PERCENT, Estimate
from common.study.plan import Results, Row, Study
from papers.dga.study.baselines import predict_with_fraction_trees
from papers.dga.study.experiments import (
    CNN,
    FOLD_COUNT,
    MIN_SEED_COUNT,
    PAPER_ACCURACY,
    PAPER_TEST_COUNT,
    PAPER_TRAIN_COUNT,
    RANDOM_SPLIT_OVERRIDES,
    TREES_ON_FRACTIONS,
    VARIANT_OVERRIDES,
)

PAPER_RECORD_COUNT = PAPER_TRAIN_COUNT + PAPER_TEST_COUNT
SUBSAMPLE_COUNT = 10
SUBSAMPLED = f"{CNN} on {PAPER_RECORD_COUNT} records"
SUBSAMPLED_AS_FRACTIONS = f"{SUBSAMPLED}, shares as fractions"


def split_subsample(data: Dataset, config: Config) -> list[Split]:
    """Return a stratified holdout split of `PAPER_RECORD_COUNT` random samples."""
    indices = np.random.default_rng(config.seed).permutation(len(data.samples))[:PAPER_RECORD_COUNT]
    split = split_holdout(data.strata[indices], np.arange(len(indices)), config.split.test, 0, config.seed)
    return [Split(*(np.sort(indices[split_indices]) for split_indices in split))]


def build_subsample_experiment(name: str = SUBSAMPLED) -> Row:
    """Return the CNN experiment on subsamples. `name` selects percentages or fractions as inputs."""
    feature_overrides = {"preprocess.features": "shares"} if name == SUBSAMPLED_AS_FRACTIONS else {}
    return Row(
        name,
        VARIANT_OVERRIDES | feature_overrides,
        splitter=split_subsample,
        splitter_description="at random",
        seed_count=SUBSAMPLE_COUNT,
    )


def build_accuracy_table(results: Results, names: list[str]) -> Table:
    """Return a table of the training, test and best single-seed accuracy of the experiments `names`."""

    def build_row(name: str) -> tuple[str, ...]:
        test_accuracy = results[name].score()
        train_accuracy = results[name].score("train")
        return (
            name,
            PERCENT.format_value(train_accuracy.value),
            PERCENT.format_estimate(test_accuracy),
            PERCENT.format_value(test_accuracy.by_seed.max()),
        )

    caption = (
        f"The paper reports one test of {PAPER_TEST_COUNT} of its {PAPER_RECORD_COUNT} records, "
        "and chose its hyperparameters on it."
    )
    return Table(("Row", "Training", "Test", "Test, best seed"), list(map(build_row, names)), caption)


class UncleanedLiteratureStudy(Study):
    """The experiments on `literature` before cleaning, which may resemble other published collections."""

    preface = (
        "That is literature before cleaning, with its duplicates, swapped columns and rows that look "
        "labelled by rule. It shows how such rows inflate accuracy on a random split, and tests "
        "none of the paper's claims."
    )

    @classmethod
    def from_literature(cls, literature: Dataset, config: Config) -> "UncleanedLiteratureStudy":
        """Create the study from every row of the spreadsheet behind the `literature` dataset."""
        uncleaned_data = open_data(
            literature.paper, [str(get_dataset_directory("dga", "literature") / "data.xlsx")]
        )
        return cls(replace(uncleaned_data, sources=["literature-uncleaned"]).trainable(config.preprocess))

    def rows(self) -> list[Row]:
        trees = Row(
            TREES_ON_FRACTIONS,
            RANDOM_SPLIT_OVERRIDES,
            fold_count=FOLD_COUNT,
            seed_count=MIN_SEED_COUNT,
            estimator=predict_with_fraction_trees,
        )
        return [build_subsample_experiment(), trees]

    def claims(self, results: Results) -> list[Claim]:
        text = f"On {PAPER_RECORD_COUNT} uncleaned records, the CNN tests above the paper's 90%"
        return [higher(text, OURS, results[SUBSAMPLED].score(), Estimate.from_exact_value(PAPER_ACCURACY))]

    def sections(self, results: Results) -> list[Section]:
        return [Section("What limits the accuracy", [build_accuracy_table(results, list(results))])]
