"""Speed of CNN-M against stock Lightning and eager PyTorch, of `best` against DINOv2, and of the monitor."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from benchmarks.harness import (
    HAS_GPU,
    BenchmarkResult,
    StockClassifier,
    benchmark_startup,
    compare_timings,
    compare_training_time,
    create_python_runner,
    read_image,
    train_stock,
)
from benchmarks.time_to_accuracy import TargetScore, compare_time_to_score
from common.data.dataset import Dataset, open_data
from common.data.samples import Samples
from common.data.video import open_video_writer
from common.inference.model import Model
from common.models.backbone import load_vision_transformer
from common.study.image_baseline import BASELINE_IMAGE_SIZE, extract_class_tokens
from papers.weldpool.models.networks import CNNM, build_c3_connections
from papers.weldpool.paper import PAPER

EPOCH_COUNT = 50 if HAS_GPU else 150  # `make test-gpu` must stay short.


class StockCNNM(nn.Module):
    c3_connections: Tensor

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.c1 = nn.Conv2d(1, 4, 5)
        self.c3 = nn.Conv2d(4, 11, 5)
        self.s2 = nn.Parameter(torch.zeros(4, 1, 1))
        self.s4 = nn.Parameter(torch.zeros(11, 1, 1))
        self.f5 = nn.Linear(275, 275)
        self.out = nn.Linear(275, class_count)
        self.register_buffer("c3_connections", build_c3_connections()[:, :, None, None])

    @torch.no_grad()
    def copy_weights(self, network: CNNM) -> None:
        """Copy the weights of our `network`, so that both compute the same function."""
        for convolution, pool_bias, stage in ((self.c1, self.s2, network.c1), (self.c3, self.s4, network.c3)):
            convolution.load_state_dict({"weight": stage.weight, "bias": stage.bias.flatten()})
            pool_bias.copy_(stage.pool_bias[..., None])
        # Our F5 reads its inputs in the order (row, feature map, column).
        f5_weight = network.f5.weight.unflatten(1, (5, 11, 5)).transpose(1, 2).flatten(1)
        self.f5.load_state_dict({"weight": f5_weight, "bias": network.f5.bias})
        self.out.load_state_dict(network.get_submodule("head.1").state_dict())

    def forward(self, x: Tensor) -> Tensor:
        x = functional.relu(0.25 * functional.max_pool2d(functional.relu(self.c1(x)), 2) + self.s2)
        x = functional.relu(functional.conv2d(x, self.c3.weight * self.c3_connections, self.c3.bias))
        x = functional.relu(0.25 * functional.max_pool2d(x, 2) + self.s4)
        x = functional.relu(self.f5(x.flatten(1)))
        return self.out(functional.dropout(x, 0.1 + 0.2 * torch.rand(()).item(), self.training))


def compute_squared_hinge_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    signs = 2 * functional.one_hot(targets, outputs.shape[1]) - 1
    return functional.relu(1 - signs * outputs).square().sum(1).mean()


def create_frame_dataset(images: Tensor, targets: Tensor) -> TensorDataset:
    return TensorDataset(images[:, :1].float() / 255, targets)


def run_stock_training(data: Dataset, config: Any, **trainer_options: Any) -> float:
    """Train from our initial weights, on our training frames and their fixed augmented copies.

    Only the batch order and the dropout masks differ from ours, and `config.seed` determines them.
    """
    datamodule = PAPER.load_datamodule_type()(data, config)
    network = StockCNNM(len(data.outputs))
    network.copy_weights(datamodule.create_module(config).network)
    create_optimizer = partial(torch.optim.SGD, lr=config.optimizer.rate)
    module = StockClassifier(network, compute_squared_hinge_loss, create_optimizer, len(data.outputs))
    torch.manual_seed(config.seed)
    return train_stock(
        module,
        create_frame_dataset(*datamodule.training_set),
        create_frame_dataset(*datamodule.splits["validation"]),
        create_frame_dataset(*datamodule.splits["test"]),
        config.trainer,
        **trainer_options,
    )


@torch.inference_mode()
def predict_eagerly(network: nn.Module, paths: Sequence[Path]) -> object:
    images = []
    for path in paths:
        frame = read_image(path, cv2.IMREAD_GRAYSCALE)
        _, pool = cv2.threshold(frame, 0, 255, cv2.THRESH_TOZERO | cv2.THRESH_OTSU)
        images.append(torch.from_numpy(cv2.resize(pool, (32, 32), interpolation=cv2.INTER_AREA)))
    return network(torch.stack(images)[:, None].float() / 255).softmax(1).max(1)


def benchmark_training() -> Iterator[BenchmarkResult]:
    config = PAPER.config().changed({"trainer.epochs": EPOCH_COUNT})
    simulated = open_data(PAPER, "simulated")
    yield compare_training_time(f"{EPOCH_COUNT} epochs", run_stock_training, simulated, config)


def predict_with_dinov2(network: nn.Module, frames: Sequence[np.ndarray]) -> None:
    for start in range(0, len(frames), 16):
        extract_class_tokens(
            network, [cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) for frame in frames[start : start + 16]]
        )


def benchmark_best_recipe(
    data: Dataset, frames: Sequence[np.ndarray], run_directory: Path
) -> Iterator[BenchmarkResult]:
    create_python_runner(
        "-m", "papers.weldpool.train", "--data", data.source, "--recipe=best", "--out", run_directory
    )()
    model = Model(PAPER, run_directory)
    dinov2 = load_vision_transformer(
        PAPER.config("best").preprocess.to_dict()["backbone"], "", (BASELINE_IMAGE_SIZE, BASELINE_IMAGE_SIZE)
    )
    for case_frames, repeat_count in ((frames[:1], 15), (frames, 2)):
        functions = partial(predict_with_dinov2, dinov2, case_frames), partial(model.predict, case_frames)
        result = compare_timings(
            f"best on {len(case_frames)} decoded frames, against DINOv2", *functions, repeat_count
        )
        yield result | {"remark": f"{len(case_frames) / result['our_seconds']:.0f} frames a second"}


def benchmark_monitor(
    run_directory: Path, frames: Sequence[np.ndarray], directory: Path, frame_count: int = 1800
) -> BenchmarkResult:
    """Compare `monitor`, including its model loading and its report, with only decoding the video."""
    from papers.weldpool import monitor  # Only this benchmark needs PyAV.

    path = directory / "weld.mp4"
    with open_video_writer(path, 55, frames[0].shape[::-1]) as write_frame:
        for index in range(frame_count):
            write_frame(cv2.cvtColor(frames[index * len(frames) // frame_count], cv2.COLOR_GRAY2BGR))

    def decode_video() -> None:
        capture = cv2.VideoCapture(str(path))
        while capture.read()[0]:
            pass

    def run_monitor() -> None:
        with redirect_stdout(None), redirect_stderr(io.StringIO()):
            assert (
                monitor.main([str(run_directory), str(path), "--out", tempfile.mkdtemp(dir=directory)]) == 0
            )

    result = compare_timings(
        f"monitor {frame_count:,} frames, against decoding alone", decode_video, run_monitor
    )
    overhead_ms = 1000 * (result["our_seconds"] - result["peer_seconds"]) / frame_count
    return result | {"remark": f"adds {overhead_ms:.2f} ms a frame"}


def benchmark_to_accuracy() -> Iterator[BenchmarkResult]:
    yield compare_time_to_score(
        run_stock_training,
        open_data(PAPER, "simulated"),
        TargetScore(0.8, validation_interval=50),
        {},
        "light",
        {"trainer.epochs": 30},
    )


def benchmark_prediction() -> Iterator[BenchmarkResult]:
    simulated = open_data(PAPER, "simulated")
    default_data = open_data(PAPER)
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        create_python_runner(
            "-m", "papers.weldpool.train", "--data", default_data.source, "--out", run_directory
        )()
        model = Model(PAPER, run_directory)
        network = StockCNNM(len(default_data.outputs)).eval()
        for data in {data.name: data for data in (default_data, simulated)}.values():
            for paths, repeat_count in ((data.samples.raw[:1], 200), (data.samples.raw, 7)):
                samples = Samples([str(path) for path in paths], paths)
                description = f"predict {len(paths)} of {data.name}, against eager PyTorch"
                yield compare_timings(
                    description,
                    partial(predict_eagerly, network, paths),
                    partial(model.predict, samples),
                    repeat_count,
                )
        frames = [read_image(path, cv2.IMREAD_GRAYSCALE) for path in default_data.samples.raw[:180]]
        yield from benchmark_best_recipe(default_data, frames, Path(directory, "best"))
        yield benchmark_monitor(run_directory, frames, Path(directory))
        yield from benchmark_startup("weldpool", run_directory, default_data.samples.raw[0])
