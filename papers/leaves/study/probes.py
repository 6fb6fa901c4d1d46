"""Measurements besides the center crop's accuracy: ten-crop predictions, and the time of a training step."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.study.experiment import ProbeOutputs
from common.study.plan import constant
from common.training.device import select_module_hardware
from common.training.module import Module
from common.training.tensors import as_tensor
from papers.leaves.models.networks import LeafNetwork
from papers.leaves.module import CNNModule

TEN_CROP = "ten crops"
WARMUP_STEP_COUNT = 2
TIMED_STEP_COUNT = 11


def probe_ten_crop(module: Module, data: Dataset, split: Split) -> ProbeOutputs:
    """Predict the test split with the mean of ten crops."""
    network = module.network
    assert isinstance(network, LeafNetwork)
    outputs = np.zeros((len(data.samples), len(data.outputs)))
    photos = data.preprocess(module.config.preprocess).values
    original_ten_crop = network.ten_crop
    network.ten_crop = True
    outputs[split.test] = module.run_inference(as_tensor(photos[split.test])).numpy()
    network.ten_crop = original_ten_crop
    return {TEN_CROP: outputs}


def measure_step_seconds(
    data: Dataset, config: Config, split: Split, network_names: Sequence[str]
) -> tuple[np.ndarray, ProbeOutputs]:
    """Return constant predictions, and the median seconds of a training step for each of `network_names`.

    The networks alternate after each step, so that a change of the machine's load affects all of them.
    """
    batch_indices = np.random.default_rng(config.seed).choice(split.train, config.trainer.batch_size)
    photos = data.preprocess(config.preprocess).values[batch_indices]
    step_timers = [
        _create_step_timer(
            CNNModule(config.changed({"network.name": name}), data.outputs),
            photos,
            data.targets[batch_indices],
        )
        for name in network_names
    ]
    seconds = [
        [time_step() for time_step in step_timers] for _ in range(WARMUP_STEP_COUNT + TIMED_STEP_COUNT)
    ]
    median_seconds = np.median(seconds[WARMUP_STEP_COUNT:], 0)
    return constant(data, config, split), dict(zip(network_names, median_seconds[:, None], strict=True))


def _create_step_timer(module: Module, photos: np.ndarray, targets: np.ndarray) -> Callable[[], float]:
    """Return a function that runs one optimizer step, and returns its CPU time, or its wall time on a GPU."""
    hardware = select_module_hardware(module)
    precision_plugin = hardware.create_precision_plugin()
    read_clock = time.process_time if hardware.accelerator == "cpu" else time.perf_counter
    module.to(hardware.accelerator)
    optimizer = module.create_optimizer(module.parameters())
    batch = as_tensor(photos).to(module.device), as_tensor(targets).to(module.device)

    def time_step() -> float:
        start_time = read_clock()
        optimizer.zero_grad()
        with precision_plugin.forward_context():
            loss = module.compute_batch_loss(batch)
        loss.backward()
        optimizer.step()
        loss.item()  # This waits for a GPU's queued kernels.
        return read_clock() - start_time

    return time_step
