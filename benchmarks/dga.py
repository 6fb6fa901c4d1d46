"""Speed of dga's training against stock Lightning, and of its prediction against extra trees."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from torch import nn
from torch.utils.data import TensorDataset

from benchmarks import dga_trees
from benchmarks.harness import (
    HAS_GPU,
    BenchmarkResult,
    StockClassifier,
    benchmark_startup,
    compare_timings,
    compare_training_time,
    create_python_runner,
    format_accuracies,
    select_fastest_precision,
    train_ours,
    train_stock,
)
from benchmarks.time_to_accuracy import TargetScore, compare_time_to_score
from common.data.dataset import Dataset, open_data
from common.inference.model import Model
from common.inference.writers import write_csv
from papers.dga.data.preprocess import compute_network_inputs, impute_fault_gases
from papers.dga.data.simulate import simulate_samples
from papers.dga.paper import PAPER
from papers.dga.standards.gases import FAULT_GASES

EPOCH_COUNT = 100 if HAS_GPU else 300  # `make test-gpu` must stay short.
SEED_COUNT = 10
SWEEP_OVERRIDES = [
    {"network.kernels": kernels, "network.padded_kernels": 30}
    for kernels in (17, *range(1, 17), *range(18, 31))
]


def build_stock_cnn(class_count: int) -> nn.Sequential:
    features = nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 17, 4), nn.ReLU(), nn.MaxPool1d(2), nn.Flatten()
    network = nn.Sequential(
        *features, nn.Linear(17, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, class_count)
    )
    for name, parameter in network.named_parameters():
        (nn.init.zeros_ if "bias" in name else nn.init.xavier_uniform_)(parameter)
    return network


def run_stock_training(data: Dataset, config: Any, **trainer_options: Any) -> float:
    create_optimizer = partial(
        torch.optim.Adam, lr=config.optimizer.rate, weight_decay=config.optimizer.weight_decay
    )
    module = StockClassifier(
        build_stock_cnn(len(data.outputs)), nn.CrossEntropyLoss(), create_optimizer, len(data.outputs)
    )
    splits = PAPER.load_datamodule_type()(data, config).splits
    train, validation, test = (TensorDataset(*split) for split in splits.values())
    return train_stock(module, train, validation, test, config.trainer, **trainer_options)


def predict_file_with_trees(trees: ExtraTreesClassifier, path: Path) -> np.ndarray:
    return dga_trees.predict_labels(trees, dga_trees.read_gases(path))


def predict_file_with_model(model: Model, path: Path) -> object:
    return model.predict(PAPER.read_unlabelled(path))


def predict_array_with_model(model: Model, gases: np.ndarray) -> object:
    return model.run_graph(compute_network_inputs(gases, model.preprocess_config), "outputs", "novelty")


def benchmark_training() -> Iterator[BenchmarkResult]:
    data = open_data(PAPER)
    config = PAPER.config().changed({"trainer.epochs": EPOCH_COUNT})
    yield compare_training_time(f"{EPOCH_COUNT} epochs", run_stock_training, data, config)
    config = config.changed({"trainer.precision": select_fastest_precision(config, is_large_network=False)})
    sweep_configs = [config.changed(overrides) for overrides in SWEEP_OVERRIDES]
    # Framework overhead dominates the stock side, so one network is representative of the whole sweep.
    functions = partial(run_stock_training, data, config), partial(train_ours, data, sweep_configs)
    yield compare_timings(
        "a sweep of 30, against one stock network scaled by 30",
        *functions,
        1,
        format_accuracies,
        len(sweep_configs),
    )
    with tempfile.TemporaryDirectory() as directory:
        kernels = ",".join(str(overrides["network.kernels"]) for overrides in SWEEP_OVERRIDES)
        arguments = (
            "--network.kernels",
            kernels,
            "--seeds",
            SEED_COUNT,
            "--trainer.epochs",
            EPOCH_COUNT,
            "--out",
            directory,
        )
        run_sweep = create_python_runner("-m", "papers.dga.sweep", *arguments)
        network_count = SEED_COUNT * len(SWEEP_OVERRIDES)
        description = f"`sweep` of {network_count}, against one stock network scaled likewise"
        yield compare_timings(
            description,
            partial(run_stock_training, data, config),
            run_sweep,
            1,
            baseline_multiplier=network_count,
        )
        yield benchmark_train_overhead(Path(directory))


def benchmark_train_overhead(directory: Path) -> BenchmarkResult:
    """Compare a one-epoch `train` with `import lightning`, which shows its fixed overhead."""
    run_directories = (directory / f"run{index}" for index in count())

    def run_train_command() -> None:
        create_python_runner("-m", "papers.dga.train", "--trainer.epochs=1", "--out", next(run_directories))()

    run_train_command()  # Fill the cache.
    result = compare_timings(
        "`train` for one epoch, against `import lightning`",
        create_python_runner("-c", "import lightning"),
        run_train_command,
    )
    return result | {"remark": f"{1 / result['ratio'] - 1:.2f} import times of overhead"}


def benchmark_to_accuracy() -> Iterator[BenchmarkResult]:
    yield compare_time_to_score(
        run_stock_training,
        open_data(PAPER),
        TargetScore(0.68, validation_interval=50),
        {},
        "paper",
        {"trainer.epochs": 300},
    )


def benchmark_prediction() -> Iterator[BenchmarkResult]:
    data = open_data(PAPER)
    features = dga_trees.compute_features(impute_fault_gases(data.samples.raw))
    trees = ExtraTreesClassifier(300).fit(features, np.array(data.outputs)[data.targets])
    model = Model(PAPER, PAPER.bundled_model)
    with tempfile.TemporaryDirectory() as directory:
        trees_path = Path(directory, "trees.pkl")
        trees_path.write_bytes(pickle.dumps(trees))
        for row_count, repeat_count in ((100_000, 3), (1000, 15), (1, 50)):
            path = Path(directory, f"{row_count}.csv")
            gases = simulate_samples(np.random.default_rng(1), row_count)[0][:row_count]
            write_csv(path, dict(zip(FAULT_GASES, gases.T.tolist(), strict=True)))
            yield compare_timings(
                f"labels of {row_count:,} in memory, against extra trees",
                partial(dga_trees.predict_labels, trees, gases),
                partial(predict_array_with_model, model, gases),
                repeat_count,
            )
            yield compare_timings(
                f"whole diagnosis of {row_count:,}, against extra trees' labels",
                partial(predict_file_with_trees, trees, path),
                partial(predict_file_with_model, model, path),
                repeat_count,
            )
            yield compare_timings(
                f"`predict` of {row_count:,} to CSV, against an extra-trees script",
                create_python_runner(dga_trees.__file__, trees_path, path, Path(directory, "labels.csv")),
                create_python_runner(
                    "-m", "papers.dga.predict", path, "--out", Path(directory, "predictions.csv")
                ),
            )
        yield from benchmark_startup("dga", PAPER.bundled_model, path)
