"""The definitions of the paper's experiments."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.study.experiment import Estimator, ProbeOutputs
from common.study.plan import Row, constant
from common.training.module import Module
from common.utils.text import format_count
from papers.dga.study.baselines import (
    predict_with_fraction_trees,
    predict_with_nearest_neighbors,
    predict_with_ratio_trees,
    predict_with_svm,
)

PAPER_TRAIN_COUNT = 275
PAPER_TEST_COUNT = 118
PAPER_ACCURACY = 0.9  # The paper gives only this lower bound for its CNN.
CNN = "CNN"
BPNN = "BPNN"
SVM = "SVM"
MODELS = CNN, BPNN, SVM
UNSEEN_SUFFIX = ", unseen sources"
TREES_ON_FRACTIONS = "Extra trees on the shares"
TREES_ON_CONCENTRATIONS = "Extra trees on shares and concentrations"
TRIVIAL_BASELINES: dict[str, Estimator] = {
    "Constant answer": constant,
    "Nearest neighbor": partial(predict_with_nearest_neighbors, 1),
    "5 nearest neighbors": partial(predict_with_nearest_neighbors, 5),
}
KERNEL_SIZE_2 = "Kernel size 2"
KERNEL_SIZE_3 = "Kernel size 3"
KERNEL_SIZE_3_FLOOR = "Kernel size 3, pooling rounded down"
AVERAGE_POOLING = "Average pooling"
TWO_LAYERS_A = "Two layers (a)"
TWO_LAYERS_B = "Two layers (b)"
REFERENCE = "CNN, trained as its variants are"
VARIANTS: dict[str, dict[str, Any]] = {
    REFERENCE: {},
    KERNEL_SIZE_2: {"network.kernel_size": 2},
    KERNEL_SIZE_3: {"network.kernel_size": 3},
    KERNEL_SIZE_3_FLOOR: {"network.kernel_size": 3, "network.round_up": False},
    AVERAGE_POOLING: {"network.pooling": "average"},
    TWO_LAYERS_A: {"network.layers": 2, "network.kernel_size": 2},
    TWO_LAYERS_B: {"network.layers": 2, "network.kernel_size": 3},
}
KERNEL_COUNTS = (1, 2, 3, 4, 8, 13, 17, 30)
SMALL_PADDED_KERNEL_COUNT = 8
LEARNING_RATES = (0.1, 0.01, 0.001, 0.0001)
DROPOUT_PROBABILITIES = (0.1, 0.5)
# Three folds are the closest to the paper's 7:3 split.
FOLD_COUNT = 3
# An experiment has more seeds if its claim must resolve a difference near the margin.
SEED_COUNT = 8
UNSEEN_SEED_COUNT = 5
VARIANT_SEED_COUNT = 6
MIN_SEED_COUNT = 3
SEED_COUNT_BY_LEARNING_RATE = {0.1: MIN_SEED_COUNT, 0.01: 4, 0.001: 4, 0.0001: 10}
MIN_SEED_VARIANTS = KERNEL_SIZE_2, KERNEL_SIZE_3, KERNEL_SIZE_3_FLOOR
MIN_SEED_KERNEL_COUNTS = 2, 8, 13
RANDOM_SPLIT_OVERRIDES: dict[str, Any] = {"split.grouped": False, "split.validation": 0}
# The paper's 275 training records make 9 batches, so these overrides match its number of optimizer steps.
PAPER_STEP_OVERRIDES = {"trainer.epoch_steps": 9, "trainer.stack": 72}
VARIANT_OVERRIDES = RANDOM_SPLIT_OVERRIDES | PAPER_STEP_OVERRIDES
DENSE_OVERRIDES = {"network.name": "dense", "network.dropout": 0}
ONE_KERNEL_EXCEPTION = (
    "One kernel reduces the five gases to one number, and the paper's claim is that this capacity is too low."
)
NEIGHBOR_COUNT = 10
# The data source appears to change at these spreadsheet rows, which lie in long gaps between the clean rows.
BLOCK_START_ROWS = (470, 920, 1600)


def format_kernel_count_name(kernel_count: int) -> str:
    """Return the name of the experiment with `kernel_count` kernels. The reference CNN has 17."""
    return REFERENCE if kernel_count == 17 else format_count(kernel_count, "kernel")


def format_learning_rate_name(learning_rate: float, dropout: float) -> str:
    """Return the name of the experiment at one point of the learning rate and dropout grid."""
    return f"Rate {learning_rate}, dropout {dropout}"


def build_experiments(data: Dataset) -> list[Row]:
    """Return the main models, the baselines, the architecture variants and the two sweeps."""
    return [
        *_build_random_fold_experiments(),
        *_build_unseen_source_experiments(data),
        *_build_variant_experiments(),
        *_build_kernel_count_experiments(),
        *_build_learning_rate_experiments(),
    ]


def _build_random_fold_experiments() -> list[Row]:
    """Return the paper's three models and our baselines, on the same random folds."""
    create_experiment = partial(
        Row, overrides=RANDOM_SPLIT_OVERRIDES, fold_count=FOLD_COUNT, seed_count=SEED_COUNT, is_main=True
    )
    return [
        create_experiment(CNN, keep_network=True, probe=compute_neighbor_purity),
        create_experiment(BPNN, overrides=RANDOM_SPLIT_OVERRIDES | DENSE_OVERRIDES),
        create_experiment(SVM, overrides={"split.grouped": False}, estimator=predict_with_svm),
        create_experiment(
            TREES_ON_FRACTIONS, estimator=predict_with_fraction_trees, seed_count=MIN_SEED_COUNT
        ),
        create_experiment(
            TREES_ON_CONCENTRATIONS,
            estimator=predict_with_ratio_trees,
            seed_count=MIN_SEED_COUNT,
            is_main=False,
        ),
        *(create_experiment(name, estimator=estimator) for name, estimator in TRIVIAL_BASELINES.items()),
    ]


def _build_unseen_source_experiments(data: Dataset) -> list[Row]:
    """Return the CNN and the trivial baselines, tested on held-out source blocks or transformers."""
    has_blocks = data.source == "literature"
    create_experiment = partial(
        Row,
        # `split_by_block` ignores `split.grouped`, so its trials can share a stack with the reference CNN.
        overrides=VARIANT_OVERRIDES | {"split.grouped": not has_blocks},
        fold_count=FOLD_COUNT,
        splitter=split_by_block if has_blocks else None,
        seed_count=UNSEEN_SEED_COUNT,
        is_main=True,
    )
    return [
        create_experiment(name + UNSEEN_SUFFIX, estimator=estimator)
        for name, estimator in {CNN: None, **TRIVIAL_BASELINES}.items()
    ]


def _build_variant_experiments() -> list[Row]:
    return [
        Row(
            name,
            VARIANT_OVERRIDES | overrides,
            fold_count=FOLD_COUNT,
            seed_count=MIN_SEED_COUNT if name in MIN_SEED_VARIANTS else VARIANT_SEED_COUNT,
        )
        for name, overrides in VARIANTS.items()
    ]


def _build_kernel_count_experiments() -> list[Row]:
    return [
        Row(
            format_kernel_count_name(kernel_count),
            VARIANT_OVERRIDES
            | {
                "network.kernels": kernel_count,
                "network.padded_kernels": _get_padded_kernel_count(kernel_count),
                "trainer.check_every": 500,
            },
            fold_count=FOLD_COUNT,
            seed_count=MIN_SEED_COUNT if kernel_count in MIN_SEED_KERNEL_COUNTS else VARIANT_SEED_COUNT,
            fit_exception=ONE_KERNEL_EXCEPTION if kernel_count == 1 else "",
            is_listed=False,
        )
        for kernel_count in KERNEL_COUNTS
        if format_kernel_count_name(kernel_count) != REFERENCE
    ]


def _build_learning_rate_experiments() -> list[Row]:
    return [
        Row(
            format_learning_rate_name(learning_rate, dropout),
            VARIANT_OVERRIDES | {"optimizer.rate": learning_rate, "network.dropout": dropout},
            fold_count=FOLD_COUNT,
            seed_count=SEED_COUNT_BY_LEARNING_RATE[learning_rate],
            is_listed=False,
        )
        for learning_rate in LEARNING_RATES
        for dropout in DROPOUT_PROBABILITIES
    ]


def _get_padded_kernel_count(kernel_count: int) -> int:
    """Return the padded size that lets networks of similar `kernel_count` train as one stacked ensemble."""
    return SMALL_PADDED_KERNEL_COUNT if kernel_count <= SMALL_PADDED_KERNEL_COUNT else max(KERNEL_COUNTS)


def compute_neighbor_purity(module: Module, data: Dataset, split: Split) -> ProbeOutputs:
    """Return the fraction of each sample's nearest neighbors in feature space that have its class."""
    inputs = torch.tensor(data.preprocess(module.config.preprocess).values)
    features = module.run_inference(inputs, module.network.features).numpy()
    neighbor_indices = KDTree(features).query(features, min(NEIGHBOR_COUNT + 1, len(features)))[1][:, 1:]
    return {"purity": (data.targets[neighbor_indices] == data.targets[:, None]).mean(1)}


def split_by_block(data: Dataset, config: Config) -> list[Split]:
    """Return leave-one-block-out splits over the source blocks of the `literature` spreadsheet."""
    block_indices = np.digitize(np.array(data.samples.ids, int), BLOCK_START_ROWS)
    no_validation = np.array([], int)
    return [
        Split(
            np.flatnonzero(block_indices != test_block),
            no_validation,
            np.flatnonzero(block_indices == test_block),
        )
        for test_block in np.unique(block_indices)
    ]
