"""Alternating timings, and the stock baseline: training as Lightning's tutorials write it."""

import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import lightning
import numpy as np
import torch
import torchmetrics
from torch import Tensor, nn
from torch.utils.data import DataLoader

from common.config import Config, TrainerConfig
from common.data.dataset import Dataset
from common.training.device import select_hardware, use_inference_device
from common.training.fit import FitOptions, fit_modules

BenchmarkResult = dict[str, Any]  # One entry of the JSON output; see `build_result`.

OUTPUT_DIRECTORY = Path("runs", "bench")
HAS_GPU = torch.cuda.is_available()
WARMUP_STEP_COUNT = 10 if HAS_GPU else 2  # A GPU's first steps select kernels and record CUDA graphs.
LIGHTNING_PRECISIONS: dict[str, Any] = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


def select_step_count(cpu_step_count: int) -> int:
    """Return the number of steps to time. A GPU needs more, or its setup would dominate."""
    return 500 if HAS_GPU else cpu_step_count


def compare_timings(
    description: str,
    baseline: Callable[[], Any],
    ours: Callable[[], Any],
    repeat_count: int = 3,
    format_remark: Callable[[Any, Any], str] = lambda baseline, ours: "",
    baseline_multiplier: float = 1,
) -> BenchmarkResult:
    """Run `baseline` and `ours` alternately, and compare their median times.

    `format_remark` receives the return values of both. `baseline_multiplier` is how many runs of `baseline`
    do the work of one run of `ours`.
    """
    seconds: dict[Callable[[], Any], list[float]] = {baseline: [], ours: []}
    return_values = {}
    for _ in range(repeat_count):
        for function in (baseline, ours):
            start_time = time.perf_counter()
            return_values[function] = function()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[function].append(time.perf_counter() - start_time)
    baseline_seconds = baseline_multiplier * statistics.median(seconds[baseline])
    our_seconds = statistics.median(seconds[ours])
    return build_result(
        description,
        baseline_seconds,
        our_seconds,
        format_remark(return_values[baseline], return_values[ours]),
    )


def build_result(
    description: str, baseline_seconds: float, our_seconds: float, remark: str = ""
) -> BenchmarkResult:
    seconds = {"peer_seconds": baseline_seconds, "our_seconds": our_seconds}
    return {"what": description, "ratio": baseline_seconds / our_seconds, **seconds, "remark": remark}


def format_accuracies(baseline: float, ours: float) -> str:
    return f"test accuracy {baseline:.1%} against ours {ours:.1%}"


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR_RGB) -> np.ndarray:
    image = cv2.imread(str(path), flags)
    if image is None:
        raise OSError(f"cannot read the image {path}")
    return image


def create_python_runner(*arguments: object) -> Callable[[], object]:
    """Return a function that runs the Python interpreter with `arguments` in a subprocess."""
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def benchmark_startup(paper_name: str, model_path: Path, sample_path: Path) -> Iterator[BenchmarkResult]:
    """Compare the time to the first prediction, and that of `--help`, with `import lightning`."""
    lightning_import = create_python_runner("-c", "import lightning")
    predict_module = f"papers.{paper_name}.predict"
    yield compare_timings(
        "first prediction, against `import lightning`",
        lightning_import,
        create_python_runner("-m", predict_module, model_path, sample_path),
        5,
    )
    yield compare_timings(
        "--help, against `import lightning`",
        lightning_import,
        create_python_runner("-m", predict_module, "--help"),
        3,
    )


class StockClassifier(lightning.LightningModule):
    """A classifier that logs its loss and its accuracy at every step."""

    def __init__(
        self,
        network: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor],
        create_optimizer: Callable[..., torch.optim.Optimizer],
        class_count: int,
    ) -> None:
        super().__init__()
        self.network = network
        self.loss = loss
        self.create_optimizer = create_optimizer
        self.train_accuracy = torchmetrics.Accuracy("multiclass", num_classes=class_count, average="micro")
        self.val_accuracy = self.train_accuracy.clone()

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        inputs, targets = batch
        logits = self.network(inputs)
        loss = self.loss(logits, targets)
        self.train_accuracy(logits, targets)
        self.log("train_loss", loss)
        self.log("train_accuracy", self.train_accuracy)
        return loss

    def validation_step(self, batch: Sequence[Tensor]) -> None:
        inputs, targets = batch
        self.val_accuracy.update(self.network(inputs), targets)
        self.log("val_accuracy", self.val_accuracy)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.create_optimizer(self.parameters())


def train_stock(
    module: lightning.LightningModule,
    train_dataset: torch.utils.data.Dataset,
    validation_dataset: torch.utils.data.Dataset,
    test_dataset: torch.utils.data.Dataset,
    trainer_config: TrainerConfig,
    worker_count: int = 0,
    **trainer_options: Any,
) -> float:
    """Train `module` with a stock Trainer and DataLoaders, and return its test score.

    `worker_count` applies only on a GPU. On a CPU, loader workers would take cores from training.
    """
    trainer_options.setdefault("check_val_every_n_epoch", max(1, round(trainer_config.check_every)))
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        trainer = lightning.Trainer(
            default_root_dir=directory,
            devices=1,
            precision=LIGHTNING_PRECISIONS[trainer_config.precision],
            max_epochs=trainer_config.epochs,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **trainer_options,
        )
        batch_size = trainer_config.batch_size
        worker_count = min(worker_count, os.cpu_count() or 1) if HAS_GPU else 0
        loader_options: dict[str, Any] = {
            "num_workers": worker_count,
            "persistent_workers": worker_count > 0,
            "pin_memory": worker_count > 0,
        }
        trainer.fit(
            module,
            DataLoader(train_dataset, batch_size, shuffle=True, **loader_options),
            DataLoader(validation_dataset, batch_size),
        )
        (score,) = trainer.validate(module, DataLoader(test_dataset, batch_size), verbose=False)[0].values()
        return score


def select_fastest_precision(config: Config, is_large_network: bool) -> str:
    return select_hardware(config.trainer, float("inf") if is_large_network else 0).precision


def compare_training_time(
    description: str, run_stock: Callable[..., float], data: Dataset, config: Config
) -> BenchmarkResult:
    """Compare complete trainings of a small network at one precision, after a warm-up epoch."""
    config = config.changed({"trainer.precision": select_fastest_precision(config, is_large_network=False)})
    warmup_config = config.changed({"trainer.epochs": 1})
    run_stock(data, warmup_config)
    train_ours(data, [warmup_config])
    functions = partial(run_stock, data, config), partial(train_ours, data, [config])
    description = f"{description} in {config.trainer.precision}, against stock"
    return compare_timings(description, *functions, 1 if HAS_GPU else 2, format_accuracies)


class StepTimer(lightning.Callback):
    """A callback that measures the mean time between the ends of consecutive steps, after the warm-up."""

    def __init__(self) -> None:
        self.timestamps: list[tuple[int, float]] = []  # (global step, seconds)

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, outputs: Any, *_: Any) -> None:
        if HAS_GPU and not outputs["loss"].is_cuda:
            raise RuntimeError(f"the timed step ran on {outputs['loss'].device}, and not on the GPU")
        # The last step is excluded, because a validation follows it.
        if trainer.global_step in (WARMUP_STEP_COUNT, trainer.estimated_stepping_batches - 1):
            if HAS_GPU:
                torch.cuda.synchronize()
            self.timestamps.append((trainer.global_step, time.perf_counter()))

    @property
    def seconds_per_step(self) -> float:
        (first_step, start_time), (last_step, end_time) = self.timestamps
        return (end_time - start_time) / (last_step - first_step)


def compare_step_time(
    run_stock: Callable[..., float], data: Dataset, config: Config
) -> Iterator[BenchmarkResult]:
    """Compare the time of one step of a large network, whose steps are nearly all of its training."""
    config = config.changed({"trainer.precision": select_fastest_precision(config, is_large_network=True)})
    repeat_count = 1 if HAS_GPU else 2
    stock_timers = [StepTimer() for _ in range(repeat_count)]
    our_timers = [StepTimer() for _ in range(repeat_count)]
    for stock_timer, our_timer in zip(stock_timers, our_timers, strict=True):
        run_stock(data, config, callbacks=[stock_timer])
        _train_with_timer(data, config, our_timer)
    stock_seconds = statistics.mean(timer.seconds_per_step for timer in stock_timers)
    our_seconds = statistics.mean(timer.seconds_per_step for timer in our_timers)
    description = f"a step in {config.trainer.precision}, against stock"
    yield build_result(description, stock_seconds, our_seconds)
    if HAS_GPU:
        timer = StepTimer()
        _train_with_timer(data, config.changed({"trainer.compile": True}), timer)
        yield build_result(f"{description}, with trainer.compile", stock_seconds, timer.seconds_per_step)


def _train_with_timer(data: Dataset, config: Config, timer: StepTimer) -> None:
    module = data.paper.load_module_type()(config, data.outputs)
    datamodule = data.paper.load_datamodule_type()(data, config)
    fit_modules([module], [datamodule], [], FitOptions(callbacks=[timer]))


def train_ours(data: Dataset, configs: Sequence[Config]) -> float:
    """Train `configs`, including setup, tracing and metric history. Return the first's test accuracy."""
    modules = [data.paper.load_module_type()(config, data.outputs) for config in configs]
    datamodules = [data.paper.load_datamodule_type()(data, config) for config in configs]
    fit_modules(modules, datamodules)
    inputs, targets = datamodules[0].splits["test"]
    with use_inference_device(modules[0]) as module:
        outputs = module.run_inference(inputs)
    return float(module.compute_metrics(outputs, targets)["accuracy"])
