"""Speed of MyNet against stock Lightning and eager PyTorch, and of `best` against unmodified DINOv2."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import albumentations
import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.harness import (
    BenchmarkResult,
    StockClassifier,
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
from common.models.backbone import load_vision_transformer
from common.study.image_baseline import BASELINE_IMAGE_SIZE, extract_class_tokens
from common.training.device import has_cpu_bf16
from papers.leaves.paper import PAPER

STEP_COUNT = select_step_count(15)


def build_conv_bn(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
    )


class StockBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        branch_channels = out_channels // 3
        bottleneck_channels = out_channels // 6
        self.branches = nn.ModuleList(
            nn.Sequential(
                build_conv_bn(in_channels, bottleneck_channels, 1),
                nn.ReLU(),
                build_conv_bn(bottleneck_channels, bottleneck_channels, kernel_size),
                nn.ReLU(),
                build_conv_bn(bottleneck_channels, branch_channels, 1),
            )
            for kernel_size in (1, 3, 5)
        )
        self.shortcut = (
            nn.Identity() if in_channels == out_channels else build_conv_bn(in_channels, out_channels, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(torch.cat([branch(x) for branch in self.branches], 1) + self.shortcut(x))


def build_stock_mynet(class_count: int) -> nn.Sequential:
    pool = nn.MaxPool2d(3, 2)
    stem = nn.Conv2d(3, 96, 11, 4, bias=False), nn.BatchNorm2d(96), nn.ReLU(), pool
    blocks = StockBlock(96, 288), pool, StockBlock(288, 384), StockBlock(384, 384), pool, StockBlock(384, 288)
    network = nn.Sequential(
        *stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(288, class_count)
    )
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.01)  # Caffe's initialization converges much faster.
    return network


class PhotoDataset(torch.utils.data.Dataset):
    def __init__(
        self,
        samples: Sequence[Tensor],
        transforms: Sequence[albumentations.BasicTransform],
        length: int = 0,
    ) -> None:
        photos, self.targets = samples
        self.photos = photos.permute(0, 2, 3, 1).contiguous().numpy()
        self.length = length or len(photos)
        self.transform = albumentations.Compose(
            [*transforms, albumentations.Normalize(), albumentations.ToTensorV2()]
        )

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        index %= len(self.targets)
        return self.transform(image=self.photos[index])["image"], self.targets[index]


def run_stock_training(data: Dataset, config: Any, **trainer_options: Any) -> float:
    datamodule = PAPER.load_datamodule_type()(data, config)
    class_count = len(data.outputs)
    create_optimizer = partial(torch.optim.SGD, lr=config.optimizer.rate, momentum=0.9, weight_decay=0.0005)
    module = StockClassifier(
        build_stock_mynet(class_count), functional.cross_entropy, create_optimizer, class_count
    )
    train_transforms = albumentations.RandomCrop(227, 227), albumentations.HorizontalFlip()
    validation, test = (
        PhotoDataset(datamodule.splits[split_name], [albumentations.CenterCrop(227, 227)])
        for split_name in ("validation", "test")
    )
    train = PhotoDataset(datamodule.splits["train"], train_transforms, datamodule.epoch_size)
    return train_stock(module, train, validation, test, config.trainer, worker_count=8, **trainer_options)


def read_batches(files: Sequence[Path]) -> Iterator[list[np.ndarray]]:
    return ([read_image(file) for file in files[start : start + 16]] for start in range(0, len(files), 16))


@torch.inference_mode()
def predict_with_mynet(network: nn.Module, files: Sequence[Path]) -> None:
    for photos in read_batches(files):
        crops = np.stack(
            [cv2.resize(photo, (256, 256), interpolation=cv2.INTER_AREA)[14:241, 14:241] for photo in photos]
        )
        network(torch.from_numpy(crops).permute(0, 3, 1, 2).contiguous() / 255).softmax(1).topk(5)


def predict_with_dinov2(network: nn.Module, use_bf16: bool, files: Sequence[Path]) -> object:
    """Extract the class tokens of `files`. The logistic regression is omitted, as its time is negligible."""
    with torch.autocast("cpu", enabled=use_bf16):
        return [extract_class_tokens(network, photos) for photos in read_batches(files)]


def benchmark_training() -> Iterator[BenchmarkResult]:
    # Few photos are held out, so that both sides spend their time on training.
    overrides = {"trainer.epochs": 1, "trainer.epoch_steps": STEP_COUNT, "trainer.check_every": 1}
    config = PAPER.config().changed(overrides | {"split.test": 0.01, "split.validation": 0.01})
    data = open_data(PAPER, "simulated").select_protocol_subset(config).trainable(config.preprocess)
    parameter_counts = (
        sum(parameter.numel() for parameter in network.parameters())
        for network in (build_stock_mynet(len(data.outputs)), PAPER.load_module_type()(config, data.outputs))
    )
    assert len(set(parameter_counts)) == 1
    yield from compare_step_time(run_stock_training, data, config)


def benchmark_to_accuracy() -> Iterator[BenchmarkResult]:
    yield compare_time_to_score(
        run_stock_training,
        open_data(PAPER).select_protocol_subset(PAPER.config()),
        TargetScore(0.85, validation_interval=10),
        {},
        "best",
        {},
    )


def benchmark_prediction() -> Iterator[BenchmarkResult]:
    data = open_data(PAPER)
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        files = data.samples.raw
        create_train_runner = partial(
            create_python_runner, "-m", "papers.leaves.train", "--data=simulated", "--trainer.epochs=1"
        )
        create_train_runner("--recipe=best", "--out", directory / "best")()
        create_train_runner("--trainer.epoch_steps=1", "--out", directory / "paper")()
        large_files = [directory / f"{index}.jpg" for index in range(16)]
        for source, file in zip(files, large_files, strict=False):
            Image.open(source).resize((4000, 3000)).save(file, quality=92)
        dinov2 = load_vision_transformer(
            PAPER.config("best").preprocess.to_dict()["backbone"],
            "",
            (BASELINE_IMAGE_SIZE, BASELINE_IMAGE_SIZE),
        )
        files_by_case = {"1": files[:1], "96": files[:96], "16 of 12 MP": large_files}
        baselines: list[tuple[str, str, Callable[[Sequence[Path]], object]]] = [
            ("paper", "eager PyTorch", partial(predict_with_mynet, build_stock_mynet(8).eval())),
            ("best", "DINOv2", partial(predict_with_dinov2, dinov2, False)),
        ]
        if has_cpu_bf16():  # Other CPUs emulate bf16, which would make it an unrealistic baseline.
            baselines.append(("best", "DINOv2 in bf16", partial(predict_with_dinov2, dinov2, True)))
        for recipe, baseline_name, run_baseline in baselines:
            model = Model(PAPER, directory / recipe)
            for case_name, case_files in files_by_case.items():
                run_ours = partial(model.predict, Samples(list(map(str, case_files)), case_files))
                description = f"predict {case_name} with {recipe}, against {baseline_name}"
                yield compare_timings(
                    description, partial(run_baseline, case_files), run_ours, 15 if case_name == "1" else 3
                )
        yield from benchmark_startup("leaves", directory / "best", files[0])
