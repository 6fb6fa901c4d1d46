"""Speed of GoogLeNet against stock Lightning and eager PyTorch, and of `best` against extra trees."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Subset

from benchmarks.harness import (
    BenchmarkResult,
    StockClassifier,
    benchmark_startup,
    compare_step_time,
    compare_timings,
    create_python_runner,
    select_step_count,
    train_stock,
)
from benchmarks.time_to_accuracy import TargetScore, compare_time_to_score
from common.data.dataset import Dataset, open_data
from common.inference.model import Model
from common.models.layers import init_kaiming
from papers.oilwell.data.cards import Card
from papers.oilwell.data.pump_cards import compute_pump_cards
from papers.oilwell.models.googlenet import INCEPTION_STAGES
from papers.oilwell.paper import PAPER
from papers.oilwell.study.baselines import extract_baseline_features

STEP_COUNT = select_step_count(11)
PANDAS_SCRIPT = """
import sys, pandas
cards = [card.to_numpy() for _, card in pandas.read_csv(sys.argv[1]).groupby("card_id")]
"""


class StockConvolution(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        activation: Callable[[Tensor], Tensor] = functional.elu,
    ) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2)
        self.activation = activation
        nn.init.kaiming_normal_(self.convolution.weight)
        assert self.convolution.bias is not None
        nn.init.zeros_(self.convolution.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.convolution(x))


class StockInception(nn.Module):
    def __init__(
        self,
        in_channels: int,
        channels_1x1: int,
        reduced_3x3: int,
        channels_3x3: int,
        reduced_5x5: int,
        channels_5x5: int,
        pool_channels: int,
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                StockConvolution(in_channels, channels_1x1, 1),
                nn.Sequential(
                    StockConvolution(in_channels, reduced_3x3, 1),
                    StockConvolution(reduced_3x3, channels_3x3, 3),
                ),
                nn.Sequential(
                    StockConvolution(in_channels, reduced_5x5, 1),
                    StockConvolution(reduced_5x5, channels_5x5, 5),
                ),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), StockConvolution(in_channels, pool_channels, 1)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


def build_stock_googlenet(class_count: int) -> nn.Sequential:
    pool = nn.MaxPool2d(3, 2, 1)
    relu = functional.relu
    channels = 192
    layers = [StockConvolution(3, 64, 7, 2, relu), pool, StockConvolution(64, 192, 3, 1, relu)]
    for stage in INCEPTION_STAGES:
        layers.append(pool)
        for widths in stage:
            layers.append(StockInception(channels, *widths))
            channels_1x1, _, channels_3x3, _, channels_5x5, pool_channels = widths
            channels = channels_1x1 + channels_3x3 + channels_5x5 + pool_channels
    dense = [nn.Linear(channels, 512), nn.ELU(), nn.Dropout(), nn.Linear(512, 256), nn.ELU(), nn.Dropout()]
    init_kaiming(nn.Sequential(*dense))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *dense, nn.Linear(256, class_count))


class CardImageDataset(torch.utils.data.Dataset):
    def __init__(self, mean: Tensor, std: Tensor, images: Tensor, targets: Tensor) -> None:
        self.mean = mean
        self.std = std
        self.images = images
        self.targets = targets

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return ((self.images[index] - self.mean) / self.std).repeat(3, 1, 1), self.targets[index]


def run_stock_training(data: Dataset, config: Any, **trainer_options: Any) -> float:
    datamodule = PAPER.load_datamodule_type()(data, config)
    class_count = len(data.outputs)
    create_optimizer = partial(torch.optim.Adam, lr=config.optimizer.rate)
    module = StockClassifier(
        build_stock_googlenet(class_count), functional.cross_entropy, create_optimizer, class_count
    )
    variance, mean = torch.var_mean(datamodule.splits["train"][0].float(), 0)
    # The images are normalized like ours. Otherwise the stock network would converge much more slowly.
    create_dataset = partial(CardImageDataset, mean, variance.mean().sqrt())
    validation, test = (
        create_dataset(*datamodule.splits[split_name]) for split_name in ("validation", "test")
    )
    return train_stock(
        module,
        Subset(create_dataset(*datamodule.training_set), datamodule.get_epoch_indices(0)),
        validation,
        test,
        config.trainer,
        worker_count=8,
        **trainer_options,
    )


def write_cards(path: Path, cards: Iterable[Card]) -> Path:
    with path.open("w", newline="") as file:
        rows = (
            (card_id, position, load)
            for card_id, card in enumerate(cards)
            for position, load in zip(card.position, card.load, strict=True)
        )
        csv.writer(file).writerows([("card_id", "position_m", "load_kn"), *rows])
    return path


def read_cards_with_numpy(path: Path) -> list[Card]:
    """Read the output of `write_cards`, with no validation and no support for other layouts."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    card_starts = np.flatnonzero(np.diff(table[:, 0])) + 1
    return [Card(*points.T) for points in np.split(table[:, 1:], card_starts)]


@torch.inference_mode()
def predict_eagerly(network: nn.Module, path: Path) -> object:
    images = []
    for card in read_cards_with_numpy(path):
        signals = card.position, -card.load
        points = np.column_stack([(signal - signal.min()) / np.ptp(signal) * 206 + 9 for signal in signals])
        images.append(
            cv2.polylines(np.zeros((224, 224, 3), np.uint8), [points.astype(np.int32)], True, [255] * 3, 2)
        )
    batches = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).split(32)
    return [network(batch.contiguous().float() / 255).softmax(1).max(1) for batch in batches]


def predict_file(model: Model, path: Path) -> object:
    return model.predict(PAPER.read_unlabelled(path))


def benchmark_training() -> Iterator[BenchmarkResult]:
    data = open_data(PAPER, "simulated").extract_samples(list(range(220)))
    # Few cards are held out, so that both sides spend their time on training.
    overrides = {"trainer.epochs": 1, "trainer.epoch_steps": STEP_COUNT, "trainer.check_every": 1}
    config = PAPER.config().changed(overrides | {"split.test": 0.01, "split.validation": 0.01})
    data.preprocess(config.preprocess)
    yield from compare_step_time(run_stock_training, data, config)


def benchmark_to_accuracy() -> Iterator[BenchmarkResult]:
    # On unseen wells, GoogLeNet's accuracy is dominated by variance.
    random_split = {"split.grouped": False}
    yield compare_time_to_score(
        run_stock_training,
        open_data(PAPER),
        TargetScore(0.9, validation_interval=10),
        random_split,
        "best",
        {},
    )


def benchmark_million_rows(cards: Sequence[Card], directory: Path) -> BenchmarkResult:
    """Compare two processes: pandas loading a CSV, and `predict` diagnosing it with the bundled model."""
    rounded_cards = [
        Card(card.position.round(4), card.load.round(3)) for card in cards if len(card.load) == 200
    ]
    path = write_cards(directory / "million.csv", islice(cycle(rounded_cards), 5000))
    runners = (
        create_python_runner("-c", PANDAS_SCRIPT, path),
        create_python_runner("-m", "papers.oilwell.predict", path, "--out", directory / "predictions.csv"),
    )
    return compare_timings("`predict` on 1,000,000 rows, against loading them with pandas", *runners)


def benchmark_prediction() -> Iterator[BenchmarkResult]:
    oilfield = open_data(PAPER, "oilfield")
    simulated = open_data(PAPER, "simulated")
    cards = simulated.samples.raw * 10
    yield compare_timings(
        f"pump cards for {len(cards):,} at once, against one by one",
        lambda: [compute_pump_cards([card]) for card in cards[:500]],
        partial(compute_pump_cards, cards),
        baseline_multiplier=len(cards) / 500,
    )

    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        cards = oilfield.samples.raw
        create_train_runner = partial(
            create_python_runner, "-m", "papers.oilwell.train", "--preprocess.card=surface", "--data"
        )
        create_train_runner(oilfield.source, "--recipe=best", "--out", directory / "best")()
        rows = "".join(
            f"{card.position.tolist()}:{card.load.tolist()}:{index % 12}\n"
            for index, card in enumerate(cards[::12])
        )
        (directory / "few.ts").write_text(
            "@classLabel true\n@data\n" + rows.replace("[", "").replace("]", "")
        )
        create_train_runner(
            directory / "few.ts",
            "--recipe=paper",
            "--trainer.epochs=1",
            "--trainer.epoch_steps=1",
            "--out",
            directory / "paper",
        )()
        trees = ExtraTreesClassifier(300).fit(extract_baseline_features(cards), oilfield.targets)
        baselines: dict[str, tuple[str, Callable[[Path], object], tuple[int, int]]] = {
            "paper": ("eager PyTorch", partial(predict_eagerly, build_stock_googlenet(12).eval()), (1, 100)),
            "best": (
                "extra trees",
                lambda path: trees.predict_proba(extract_baseline_features(read_cards_with_numpy(path))),
                (1, 1000),
            ),
        }
        for recipe, (baseline_name, run_baseline, card_counts) in baselines.items():
            model = Model(PAPER, directory / recipe)
            for card_count in card_counts:
                path = write_cards(directory / f"{card_count}.csv", cards[:card_count])
                yield compare_timings(
                    f"predict {card_count} with {recipe}, against {baseline_name}",
                    partial(run_baseline, path),
                    partial(predict_file, model, path),
                    15 if card_count == 1 else 3,
                )
        yield benchmark_million_rows(cards, directory)
        yield from benchmark_startup("oilwell", directory / "best", directory / "1.csv")
