"""Speed of hazmat's training against stock Lightning, and of its pilot against Donkey Car's `linear`."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import lightning
import numpy as np
import torch
import torchmetrics
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Subset

from benchmarks.harness import (
    BenchmarkResult,
    benchmark_startup,
    compare_step_time,
    compare_timings,
    create_python_runner,
    read_image,
    select_step_count,
    train_stock,
)
from benchmarks.time_to_accuracy import TargetScore, compare_time_to_score
from common.data.dataset import Dataset, open_data
from common.data.samples import Samples
from common.inference.model import Model
from common.models.layers import init_kaiming
from papers.hazmat.paper import PAPER
from papers.hazmat.pilot import Pilot

STEP_COUNT = select_step_count(24)
PHASE_STEP_COUNT = 500


class StockPSdropout(nn.Module):
    """PSdropout. One phase counts how often each unit is active, and the next keeps the active units."""

    def __init__(self, phase_step_count: int) -> None:
        super().__init__()
        self.phase_step_count = phase_step_count
        self.step_count = 0

    def forward(self, activations: Tensor) -> Tensor:
        if not self.training:
            return activations
        cycle_step = self.step_count % (2 * self.phase_step_count)
        self.step_count = self.step_count + 1
        if cycle_step == 0:
            self.active_counts = torch.zeros((), dtype=torch.int64)
            self.sample_count = 0
        if cycle_step < self.phase_step_count:
            activations = functional.dropout(activations)
            self.active_counts = self.active_counts + (activations > 0).sum(0)
            self.sample_count = self.sample_count + len(activations)
            return activations
        is_active = self.active_counts / self.sample_count >= 0.01
        return activations * is_active


def build_stock_network(phase_step_count: int = PHASE_STEP_COUNT) -> nn.Sequential:
    convolutions = (
        layer
        for sizes in ((3, 32), (32, 64))
        for layer in (nn.Conv2d(*sizes, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2))
    )
    body = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(64 * 30 * 30, 512), nn.ReLU())
    init_kaiming(body)
    return nn.Sequential(body, StockPSdropout(phase_step_count), nn.Linear(512, 2))


def build_stock_linear() -> nn.Sequential:
    """Build the network of Donkey Car's default model, `linear`."""
    stages = (3, 24, 5, 2), (24, 32, 5, 2), (32, 64, 5, 2), (64, 64, 3, 1), (64, 64, 3, 1)
    convolutions = (layer for sizes in stages for layer in (nn.Conv2d(*sizes), nn.ReLU()))
    dense = nn.Linear(6656, 100), nn.ReLU(), nn.Linear(100, 50), nn.ReLU(), nn.Linear(50, 2)
    return nn.Sequential(*convolutions, nn.Flatten(), *dense)


class StockRegressor(lightning.LightningModule):
    def __init__(self, phase_step_count: int) -> None:
        super().__init__()
        self.network = build_stock_network(phase_step_count)
        self.train_error = torchmetrics.MeanAbsoluteError()
        self.val_error = torchmetrics.MeanSquaredError()

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        inputs, targets = batch
        outputs = self.network(inputs)
        loss = functional.mse_loss(outputs, targets, reduction="sum") / len(targets)
        self.train_error(outputs, targets)
        self.log("train_loss", loss)
        self.log("train_error", self.train_error)
        return loss

    def validation_step(self, batch: Sequence[Tensor]) -> None:
        inputs, targets = batch
        self.val_error.update(self.network(inputs), targets)
        self.log("val_error", self.val_error)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)


class FrameDataset(torch.utils.data.TensorDataset):
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        frame, commands = super().__getitem__(index)
        return (frame - 128.0) / 128, commands


def run_stock_training(data: Dataset, config: Any, **trainer_options: Any) -> float:
    datamodule = PAPER.load_datamodule_type()(data, config)
    validation, test = (FrameDataset(*datamodule.splits[split_name]) for split_name in ("validation", "test"))
    # The phases are shortened so that a short run includes both.
    module = StockRegressor(min(PHASE_STEP_COUNT, config.trainer.epoch_steps // 2))
    return train_stock(
        module,
        Subset(FrameDataset(*datamodule.training_set), datamodule.get_epoch_indices(0)),
        validation,
        test,
        config.trainer,
        worker_count=8,
        **trainer_options,
    )


@torch.inference_mode()
def predict_frames_eagerly(
    network: nn.Module, size: tuple[int, int], frames: Sequence[np.ndarray]
) -> list[Tensor]:
    pixels = np.stack([cv2.resize(frame, size) for frame in frames])
    return [
        network(batch.contiguous() / 255) for batch in torch.from_numpy(pixels).permute(0, 3, 1, 2).split(50)
    ]


def predict_files_eagerly(network: nn.Module, size: tuple[int, int], files: Sequence[Path]) -> list[Tensor]:
    return predict_frames_eagerly(network, size, [read_image(file) for file in files])


def benchmark_training() -> Iterator[BenchmarkResult]:
    data = open_data(PAPER, "simulated").extract_samples(list(range(2000)))
    # Few frames are held out, so that both sides spend their time on training.
    data = replace(data, samples=replace(data.samples, groups=[str(index // 20) for index in range(2000)]))
    overrides = {
        "trainer.epochs": 1,
        "trainer.epoch_steps": STEP_COUNT,
        "trainer.check_every": 1,
        "split.gap": 0,
    }
    config = PAPER.config().changed(overrides | {"split.test": 0.01, "split.validation": 0.01})
    data.preprocess(config.preprocess)
    yield from compare_step_time(run_stock_training, data, config)


def benchmark_to_accuracy() -> Iterator[BenchmarkResult]:
    # This uses `light`, because the pretrained weights of `best` were trained on this tub.
    yield compare_time_to_score(
        run_stock_training,
        open_data(PAPER),
        TargetScore(0.06, validation_interval=100),
        {},
        "light",
        {"trainer.epochs": 2},
    )


def benchmark_prediction() -> Iterator[BenchmarkResult]:
    data = open_data(PAPER)
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        files = data.samples.raw
        train_arguments = (
            "--data=simulated",
            "--records=0-300",
            "--trainer.epochs=1",
            "--trainer.epoch_steps=2",
        )
        paper_network = build_stock_network()
        linear_network = build_stock_linear()
        baselines = {
            "paper": ("eager PyTorch", paper_network, (120, 120), 200),
            "best": ("eager linear", linear_network, (160, 120), 1000),
        }
        for recipe, (baseline_name, network, size, max_frame_count) in baselines.items():
            create_python_runner(
                "-m", "papers.hazmat.train", *train_arguments, "--recipe", recipe, "--out", directory / recipe
            )()
            model = Model(PAPER, directory / recipe)
            for frame_count in (1, max_frame_count):
                samples = Samples(
                    list(map(str, range(frame_count))),
                    files[:frame_count],
                    data.samples.targets[:frame_count],
                )
                run_ours = partial(model.predict, samples)
                run_baseline = partial(predict_files_eagerly, network.eval(), size, files[:frame_count])
                yield compare_timings(
                    f"predict {frame_count} with {recipe}, against {baseline_name}",
                    run_baseline,
                    run_ours,
                    25 if frame_count == 1 else 3,
                )
        pilot = Pilot(directory / "best")
        frames = [read_image(file) for file in files[:1000]]
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        run_baseline = partial(predict_frames_eagerly, linear_network, (160, 120))
        yield compare_timings(
            "the pilot, 1,000 frames on one core, against eager linear",
            lambda: [run_baseline([frame]) for frame in frames],
            lambda: [pilot.run(frame) for frame in frames],
        )
        torch.set_num_threads(thread_count)
        yield from benchmark_startup("hazmat", directory / "best", files[0])
