"""The loaders of a DataModule, which read whole batches."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from common.errors import UserError
from common.training.tensors import DiskTensor

if TYPE_CHECKING:
    from common.training.transforms import Transforms

Batch = tuple[Tensor, Tensor]  # inputs and targets
MAX_WORKER_COUNT = 8


@dataclass
class BatchLoader:
    """A data loader that starts each epoch lazily, after Lightning has restored the epoch's index."""

    iterate_epoch: Callable[[], Iterator[Batch]]
    batch_count: int

    def __iter__(self) -> Iterator[Batch]:
        return self.iterate_epoch()

    def __len__(self) -> int:
        return self.batch_count


class BatchKey(NamedTuple):
    """All that determines a training batch, so that it does not depend on the process that reads it."""

    indices: Tensor | np.ndarray
    seed_entropy: tuple[int, ...]


@dataclass
class BatchReader:
    """A reader of training batches, which applies `transforms` on the host."""

    inputs: Tensor | DiskTensor
    targets: Tensor
    transforms: "Transforms | None"

    def read_batch(self, key: BatchKey) -> Batch:
        inputs = self.inputs[key.indices]
        if self.transforms:
            (seed,) = np.random.SeedSequence(key.seed_entropy).generate_state(1)
            inputs = self.transforms(inputs, int(seed))
        return inputs, self.targets[key.indices]

    def read_batches(self, keys: Sequence[BatchKey]) -> Iterator[Batch]:
        return map(self.read_batch, keys)


@dataclass
class _BatchDataset(Dataset[Batch | UserError]):
    reader: BatchReader

    def __getitem__(self, key: BatchKey) -> Batch | UserError:
        try:
            return self.reader.read_batch(key)
        except UserError as error:  # If it were raised, DataLoader would add a traceback to its message.
            return error


class PrefetchingReader:
    """A `BatchReader` in DataLoader workers, whose batches are pinned for an asynchronous transfer."""

    def __init__(self, reader: BatchReader, worker_count: int) -> None:
        self.keys: list[BatchKey] = []
        self.loader = DataLoader(
            _BatchDataset(reader),
            batch_size=None,
            sampler=self.keys,
            num_workers=worker_count,
            pin_memory=torch.cuda.is_available(),
            persistent_workers=worker_count > 0,
            # A spawned worker would import torch again and copy the training set.
            multiprocessing_context="fork" if worker_count and sys.platform == "linux" else None,
            generator=torch.Generator(),  # Starting the workers must not advance the global RNG.
        )

    def read_batches(self, keys: Sequence[BatchKey]) -> Iterator[Batch]:
        # A tensor would reach a worker through shared memory, which is slow for a few indices.
        self.keys[:] = [key._replace(indices=np.asarray(key.indices)) for key in keys]
        for batch in self.loader:
            if isinstance(batch, UserError):
                raise batch
            yield batch


def count_loader_workers(process_count: int) -> int:
    """Return the number of loader workers for each of `process_count` training processes on this machine."""
    import joblib  # Only a GPU run pays for the import.

    return max(0, min(joblib.cpu_count() // process_count - 1, MAX_WORKER_COUNT))
