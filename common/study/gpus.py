"""The GPUs of a study: their free memory, and the memory that a trial needs."""

import os
from functools import cache

import torch
from joblib.externals.loky.process_executor import ProcessPoolExecutor
from torch import Tensor

from common.study.workers import Gpu
from common.training.module import Module
from common.utils.interrupts import ignore_interrupts
from common.utils.logging import logger

# The weights, their gradients and Adam's two moments.
PARAMETER_COPY_COUNT = 4
# This factor covers the activations' gradients and cuDNN's workspaces, and the half of the free memory that
# `fits_on_device` leaves.
MEMORY_SAFETY_FACTOR = 2


@cache
def find_gpus() -> list[Gpu]:
    """Return the visible GPUs of the first one's model, so that all trials share a precision and a speed.

    The query creates a CUDA context on each GPU, so it runs in a process that then exits.
    """
    with ProcessPoolExecutor(1) as executor:
        with ignore_interrupts():  # The process would print a traceback on Ctrl-C.
            future = executor.submit(_query_gpus)
        model_names, free_bytes = future.result()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = []
    for index, model_name in enumerate(model_names):
        device_id = visible_devices.split(",")[index].strip() if visible_devices else str(index)
        if model_name == model_names[0]:
            gpus.append(Gpu(device_id, free_bytes[index]))
        else:
            logger.warning(f"GPU {device_id} ({model_name}) is unused: the study runs on {model_names[0]}.")
    return gpus


def _query_gpus() -> tuple[list[str], list[int]]:
    """Return the model name and the free bytes of each visible GPU."""
    indices = range(torch.cuda.device_count())
    model_names = [torch.cuda.get_device_name(index) for index in indices]
    return model_names, [torch.cuda.mem_get_info(index)[0] for index in indices]


def estimate_training_bytes(module: Module, sample: Tensor, sample_count: int) -> int:
    """Estimate the GPU memory for training `module` on `sample_count` samples like the batch `sample`."""
    module.eval()
    # The difference leaves out the saved tensors that do not grow with the batch, such as the weights.
    activation_bytes = _count_saved_bytes(module, sample[[0, 0]]) - _count_saved_bytes(module, sample)
    batch_bytes = activation_bytes * module.config.trainer.batch_size
    parameter_bytes = sum(parameter.nbytes for parameter in module.parameters())
    data_bytes = sample.nbytes * sample_count
    return PARAMETER_COPY_COUNT * parameter_bytes + MEMORY_SAFETY_FACTOR * (batch_bytes + data_bytes)


def _count_saved_bytes(module: Module, inputs: Tensor) -> int:
    """Return the size of the tensors that autograd saves in a forward pass of `inputs`."""
    sizes: list[int] = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.nbytes), lambda _: _):
        module(inputs)
    return sum(sizes)
