"""Arrays that are too large for memory, and are read from a memory-mapped `.npy` file."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from common.data.cache_store import get_workspace

MAX_IN_MEMORY_BYTES = 512 * 2**20


@dataclass(frozen=True, eq=False)
class DiskArray:
    """A selection of rows of a memory map. Indexing returns an array, or a `DiskArray` if that is too large.

    Indexing a plain `np.memmap` with a split's indices would copy the whole split into memory.
    """

    path: Path
    row_indices: np.ndarray
    row_shape: tuple[int, ...]
    dtype: np.dtype
    header_bytes: int
    # The file is deleted when the last selection that references this directory is garbage-collected.
    temporary_directory: tempfile.TemporaryDirectory[str] | None = field(default=None, repr=False)

    @classmethod
    def from_memmap(
        cls, memmap: np.memmap, temporary_directory: tempfile.TemporaryDirectory[str] | None = None
    ) -> "DiskArray":
        path = Path(str(memmap.filename))
        row_indices = np.arange(len(memmap))
        return cls(path, row_indices, memmap.shape[1:], memmap.dtype, memmap.offset, temporary_directory)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.row_shape

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return len(self) * self.row_bytes

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, index: Any) -> Any:
        selection = replace(self, row_indices=np.atleast_1d(self.row_indices[index]))
        if isinstance(index, int | np.integer):
            return np.asarray(selection)[0]
        return selection if selection.nbytes > MAX_IN_MEMORY_BYTES else np.asarray(selection)

    def __setitem__(self, index: Any, values: np.ndarray) -> None:
        """Write through the file: on a full disk, a write to a memory map kills the process with SIGBUS."""
        row_indices = np.atleast_1d(self.row_indices[index]).tolist()
        rows = np.reshape(values, (-1, *self.row_shape))
        with self.path.open("r+b") as file:
            for row_index, row in zip(row_indices, rows, strict=True):
                file.seek(self.header_bytes + row_index * self.row_bytes)
                file.write(np.ascontiguousarray(row, self.dtype).data)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Map the file for this read only, because the pages of a persistent map count as resident memory."""
        return np.asarray(np.load(self.path, mmap_mode="r")[self.row_indices], dtype)


def allocate_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """Return an array of zeros, as a `DiskArray` in a temporary file if it exceeds `MAX_IN_MEMORY_BYTES`."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= MAX_IN_MEMORY_BYTES:
        return np.zeros(shape, dtype)
    directory = tempfile.TemporaryDirectory(dir=get_workspace())  # the system's default may be in memory
    memmap = np.lib.format.open_memmap(Path(directory.name, "values.npy"), "w+", dtype, shape)
    return DiskArray.from_memmap(memmap, directory)


def save_array(path: Path, values: np.ndarray | DiskArray) -> None:
    """Save a result of `allocate_zeros`. A `DiskArray`'s file is moved, so it cannot be read afterwards."""
    if isinstance(values, DiskArray):
        values.path.replace(path)
    else:
        np.save(path, values)


def load_array(path: Path) -> Any:
    """Return a read-only memory map of `path`, as a `DiskArray` if it exceeds `MAX_IN_MEMORY_BYTES`."""
    memmap = np.load(path, mmap_mode="r")
    return DiskArray.from_memmap(memmap) if memmap.nbytes > MAX_IN_MEMORY_BYTES else memmap
