"""Raw samples as a reader returns them, and the network inputs that are computed from them."""

import math
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from common.data import disk_array
from common.data.tables.read_report import ReadReport
from common.errors import UnreadableError, UserError
from common.utils.progress import track_progress

MAX_CHUNK_SIZE = 32
MAX_THREAD_COUNT = 8

ItemT = TypeVar("ItemT")


@dataclass(frozen=True)
class Samples:
    """Parallel lists with one entry per sample. Samples for prediction need no targets or groups."""

    ids: list[str]
    raw: list[Any]  # the input of the paper's `preprocess`, such as a path, a record or a curve
    targets: list[Any] = field(default_factory=list)  # class labels or regression targets
    groups: list[str] = field(default_factory=list)  # Samples of one group stay in one split.
    notes: tuple[str, ...] = ()  # the reader's warnings
    test_ids: frozenset[str] = frozenset()  # the IDs of the test samples that the user chose
    unused_options: Mapping[str, str] = field(default_factory=dict)  # why each option had no effect
    read_report: ReadReport = ()

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def concatenate(cls, parts: Sequence["Samples"]) -> Self:
        """Concatenate `parts` in order. An option counts as unused only if no part used it."""
        first_unused_options = parts[0].unused_options if parts else {}
        unused_options = {
            name: reason
            for name, reason in first_unused_options.items()
            if all(name in part.unused_options for part in parts)
        }
        return cls(
            ids=[sample_id for part in parts for sample_id in part.ids],
            raw=[raw for part in parts for raw in part.raw],
            targets=[target for part in parts for target in part.targets],
            groups=[group for part in parts for group in part.groups],
            notes=tuple(note for part in parts for note in part.notes),
            test_ids=frozenset(sample_id for part in parts for sample_id in part.test_ids),
            unused_options=unused_options,
            read_report=tuple(dict.fromkeys(entry for part in parts for entry in part.read_report)),
        )

    def check_options(self) -> None:
        """Raise `UserError` for an unused option.

        Call this after concatenating all inputs of a command, because an option may apply to only one.
        """
        for name, reason in self.unused_options.items():
            raise UserError(f"--{name} would have no effect: {reason}")

    def prefix_ids(self, prefix: str) -> Self:
        """Return a copy with `prefix` before each ID."""
        test_ids = frozenset(prefix + sample_id for sample_id in self.test_ids)
        return replace(self, ids=[prefix + sample_id for sample_id in self.ids], test_ids=test_ids)

    def select_samples(self, indices: Iterable[int]) -> Self:
        """Return the samples at `indices`, in that order."""
        selected_indices = list(indices)

        def select_items(column: list[ItemT]) -> list[ItemT]:
            return [column[index] for index in selected_indices] if column else []

        return replace(
            self,
            ids=select_items(self.ids),
            raw=select_items(self.raw),
            targets=select_items(self.targets),
            groups=select_items(self.groups),
        )


class Inputs(NamedTuple):
    """Preprocessed samples."""

    values: np.ndarray  # one row per sample, zeros for an unreadable one; a `DiskArray` if it is large
    errors: dict[int, str]  # the error message of each unreadable sample, by index


def preprocess_each(
    prepare: Callable[[Any], Any],
    items: Sequence[Any],
    shape: tuple[int, ...],
    dtype: type,
    convert_chunk: Callable[[list[Any]], Iterable[np.ndarray]] = iter,
) -> Inputs:
    """Apply `prepare` to each of `items` in a thread pool, and collect its `UnreadableError` messages.

    A thread processes consecutive items in order, so that they can share work. `convert_chunk` receives
    their results together, and returns their rows.
    """
    inputs = Inputs(disk_array.allocate_zeros((len(items), *shape), dtype), {})

    def process_chunk(indices: Sequence[int]) -> int:
        results = {}
        for index in indices:
            try:
                results[index] = prepare(items[index])
            except UnreadableError as error:
                inputs.errors[index] = str(error)
        for index, row in zip(results, convert_chunk(list(results.values())), strict=True):
            inputs.values[index] = row
        return len(indices)

    if len(items) == 1:  # Avoid the overhead of a thread pool.
        process_chunk([0])
        return inputs
    with (
        track_progress("Preprocessing", len(items)) as advance_progress,
        ThreadPoolExecutor(get_thread_count()) as pool,
    ):
        for item_count in pool.map(process_chunk, split_into_chunks(range(len(items)))):
            advance_progress(item_count)
    return inputs


def split_into_chunks(items: Sequence[ItemT]) -> list[Sequence[ItemT]]:
    """Split `items` into consecutive chunks of at most `MAX_CHUNK_SIZE`, as tasks for a thread pool."""
    chunk_size = max(1, min(MAX_CHUNK_SIZE, math.ceil(len(items) / get_thread_count())))
    return [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]


def get_thread_count() -> int:
    """Return the size of a thread pool. On Linux it respects the CPU affinity that a scheduler may set."""
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(core_count, MAX_THREAD_COUNT)


def normalize_label(label: str) -> str:
    """Return the key that all spellings of a label share, such as `Burn_through ` and `burn-through`."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", unicodedata.normalize("NFKC", label).casefold()).strip()


def unify_labels(labels: list[str]) -> list[str]:
    """Replace each label with the most common spelling of its class."""
    spelling_counts = Counter(labels)
    spellings_by_key: dict[str, str] = {}
    for spelling, _ in spelling_counts.most_common():
        spellings_by_key.setdefault(normalize_label(spelling), spelling.strip())
    replacements = {spelling: spellings_by_key[normalize_label(spelling)] for spelling in spelling_counts}
    return [replacements[label] for label in labels]
