"""A dataset's inputs as a tensor, or as a tensor-like view of a disk-backed array."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.data.disk_array import DiskArray

# Inputs are copied to a GPU in chunks of about this size.
TRANSFER_CHUNK_BYTES = 2**26


@dataclass(frozen=True)
class DiskTensor:
    """A `DiskArray` with the subset of the tensor interface that a training loop needs."""

    array: DiskArray

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, indices: Any) -> Tensor:
        return as_tensor(self.array[indices.cpu().numpy() if isinstance(indices, Tensor) else indices])

    def split(self, size: int) -> Iterator[Tensor]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def numpy(self) -> DiskArray:
        return self.array


def as_tensor(values: Any) -> Any:
    """Wrap a `DiskArray` in a `DiskTensor`, or convert an array to a tensor."""
    if isinstance(values, DiskArray):
        return DiskTensor(values)
    return torch.from_numpy(np.require(values, requirements="W"))  # The cache is memory-mapped read-only.


def load_into_memory(inputs: Tensor | DiskTensor) -> Tensor:
    return torch.from_numpy(np.asarray(inputs.array)) if isinstance(inputs, DiskTensor) else inputs


def fits_on_device(device: torch.device, byte_count: int) -> bool:
    """Return whether `byte_count` is at most half of the free memory on `device`. Training needs the rest."""
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return byte_count <= free_bytes / 2


def move_to_device_if_fits(inputs: Any, device: torch.device) -> Any:
    """Copy `inputs` to a CUDA `device` if they fit. Otherwise return them as they are, for per-batch
    transfer.
    """
    if device.type != "cuda":
        return inputs
    first_sample = inputs[:1]
    if not fits_on_device(device, len(inputs) * first_sample.nbytes):
        return inputs
    device_inputs = first_sample.new_empty((len(inputs), *first_sample.shape[1:]), device=device)
    chunk_size = 1 + TRANSFER_CHUNK_BYTES // first_sample.nbytes
    for destination, chunk in zip(device_inputs.split(chunk_size), inputs.split(chunk_size), strict=True):
        destination.copy_(chunk)
    return device_inputs
