"""The text of cells, held in one PyArrow array and selected by index.

PyArrow imports pandas whenever it converts Python objects, which takes longer than reading most files. So
arrays cross between NumPy and PyArrow as buffers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from common.data.tables.categorical import Categorical

# The index of the empty string in every pool.
EMPTY = 0
DIGITS = b"0123456789"


def to_arrow_strings(texts: Sequence[str]) -> pa.Array:
    """Convert Python strings to a PyArrow array."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def take_rows(array: pa.Array, indices: np.ndarray) -> pa.Array:
    """Select `indices` from a PyArrow array."""
    indices = np.ascontiguousarray(indices).ravel()
    if len(indices) > 1 and indices[-1] - indices[0] == len(indices) - 1 and (np.diff(indices) == 1).all():
        return array[indices[0] : indices[-1] + 1]
    buffers = [None, pa.py_buffer(indices)]
    return pc.take(array, pa.Array.from_buffers(pa.from_numpy_dtype(indices.dtype), indices.size, buffers))


def to_numpy_mask(array: pa.Array) -> np.ndarray:
    """Convert a PyArrow array of booleans."""
    return np.from_dlpack(pc.cast(array, pa.uint8())).astype(bool)


def _build_byte_mask(characters: bytes) -> np.ndarray:
    return np.isin(np.arange(256), list(characters))


IS_DIGIT = _build_byte_mask(DIGITS)
IS_NUMBER_PREFIX = _build_byte_mask(b"+-.<>[")


class CellPool:
    """The trimmed strings of a sheet's cells. The first one is empty."""

    def __init__(self, strings: pa.Array, stored_numbers: np.ndarray | None = None) -> None:
        """Index `strings`. `stored_numbers` has a workbook's numeric cells, and NaN for the others."""
        self.strings = strings
        self.stored_numbers = stored_numbers
        _, offset_buffer, byte_buffer = strings.buffers()
        self._offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1)
        self._bytes = np.frombuffer(byte_buffer or b"\0", np.uint8)

    @cached_property
    def is_filled(self) -> np.ndarray:
        return self._offsets[1:] > self._offsets[:-1]

    def contains(self, character: str) -> np.ndarray:
        """Return the mask of strings that contain an ASCII character."""
        mask = np.zeros(len(self.strings), bool)
        byte_offsets = np.flatnonzero(self._bytes[: self._offsets[-1]] == ord(character))
        mask[np.searchsorted(self._offsets, byte_offsets, side="right") - 1] = True
        return mask

    @cached_property
    def has_digit_at_both_ends(self) -> np.ndarray:
        first_bytes = self._bytes.take(self._offsets[:-1], mode="clip")
        last_bytes = self._bytes.take(self._offsets[1:] - 1, mode="clip")
        return IS_DIGIT[first_bytes] & IS_DIGIT[last_bytes] & self.is_filled

    @cached_property
    def starts_with_number(self) -> np.ndarray:
        first_bytes = self._bytes.take(self._offsets[:-1], mode="clip")
        mask = IS_DIGIT[first_bytes] & self.is_filled
        prefixed = np.flatnonzero(IS_NUMBER_PREFIX[first_bytes])
        second_offsets = self._offsets[prefixed] + 1
        has_second_byte = second_offsets < self._offsets[prefixed + 1]
        mask[prefixed] = has_second_byte & IS_DIGIT[self._bytes.take(second_offsets, mode="clip")]
        return mask


@dataclass(frozen=True)
class Cells:
    """An array of cells, of any shape. Selecting, transposing and pivoting it copy no text."""

    pool: CellPool
    indices: np.ndarray

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        """Build a row of cells."""
        return cls(CellPool(to_arrow_strings(["", *texts])), np.arange(1, len(texts) + 1, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, key: Any) -> "Cells":
        return Cells(self.pool, self.indices[key])

    @property
    def is_filled(self) -> np.ndarray:
        return self.pool.is_filled[self.indices]

    @property
    def starts_with_number(self) -> np.ndarray:
        return self.pool.starts_with_number[self.indices]

    @property
    def has_digit_at_both_ends(self) -> np.ndarray:
        return self.pool.has_digit_at_both_ends[self.indices]

    @property
    def stored_numbers(self) -> np.ndarray | None:
        """The cells that a workbook stores as numbers, with NaN for the others. None for a text file."""
        return None if self.pool.stored_numbers is None else self.pool.stored_numbers[self.indices]

    def contains(self, character: str) -> np.ndarray:
        """Return the mask of cells that contain an ASCII character."""
        return self.pool.contains(character)[self.indices]

    def to_arrow(self) -> pa.Array:
        """Return the strings as a flat array."""
        return take_rows(self.pool.strings, self.indices)

    def to_list(self) -> list[str]:
        """Return the strings as a flat list."""
        return self.to_arrow().to_pylist()

    def to_categorical(self) -> Categorical[str]:
        """Return the strings as a flat column."""
        encoded = pc.dictionary_encode(self.to_arrow())
        return Categorical(encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices))

    def match_words(self, predicate: Callable[[str], Any]) -> np.ndarray:
        """Return the mask of cells that are neither empty nor numbers, and that satisfy `predicate`."""
        mask = self.is_filled & ~self.starts_with_number
        if mask.any():
            mask[mask] = self[mask].to_categorical().evaluate(predicate)
        return mask
