"""Columns stored as their distinct values and a code for each row, so that each value is processed once."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

Value = TypeVar("Value", bound=Hashable)
Result = TypeVar("Result", bound=Hashable)


@dataclass(frozen=True)
class Categorical(Generic[Value]):
    """A column in which row `i` has the value `values[codes[i]]`. Equal values have equal codes."""

    values: list[Value]
    codes: np.ndarray

    @classmethod
    def from_constant(cls, value: Value, row_count: int) -> "Categorical[Value]":
        """Repeat one value, without allocating a code for each row."""
        return cls([value], np.broadcast_to(np.int32(0), row_count))

    @classmethod
    def from_codes(cls, values: Iterable[Value], codes: np.ndarray) -> "Categorical[Value]":
        """Build a column from `values` that may contain duplicates."""
        codes_by_value: dict[Value, int] = {}
        new_codes = [codes_by_value.setdefault(value, len(codes_by_value)) for value in values]
        if len(codes_by_value) == 1:
            return cls.from_constant(next(iter(codes_by_value)), len(codes))
        if len(codes_by_value) < len(new_codes):
            codes = np.array(new_codes, np.int32)[codes]
        return cls(list(codes_by_value), codes)

    def __len__(self) -> int:
        return len(self.codes)

    def get_value(self, row: int) -> Value:
        """Return the value of one row."""
        return self.values[self.codes[row]]

    def select_rows(self, rows: np.ndarray) -> "Categorical[Value]":
        """Return the column of `rows`, which are indices or a mask. `values` keeps any unused value."""
        return Categorical(self.values, self.codes[rows])

    def map_values(self, function: Callable[[Value], Result]) -> "Categorical[Result]":
        """Apply `function` to each distinct value."""
        return Categorical.from_codes(map(function, self.values), self.codes)

    def evaluate(self, function: Callable[[Value], Any], dtype: type = bool) -> np.ndarray:
        """Return an array with the result of `function` for each row."""
        return np.array(list(map(function, self.values)), dtype)[self.codes]

    def to_list(self) -> list[Value]:
        """Return the value of each row."""
        if len(self.values) == 1:
            return self.values * len(self)
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def fill_down(self, mask: np.ndarray) -> "Categorical[Value]":
        """Give each row in `mask` the value of the nearest row above it that is not in `mask`."""
        if not mask.any():
            return self
        return self.select_rows(np.maximum.accumulate(np.where(mask, 0, np.arange(len(self)))))


def find_run_starts(values: np.ndarray) -> np.ndarray:
    """Return the indices at which a run of equal values begins."""
    return np.flatnonzero(np.concatenate((np.ones(len(values[:1]), bool), values[1:] != values[:-1])))


def zip_columns(*columns: Categorical[Any]) -> Categorical[tuple[Any, ...]]:
    """Combine columns into one of tuples, whose values are in order of their first rows."""
    row_count = len(columns[0])
    if row_count and all(len(column.values) == 1 for column in columns):
        return Categorical.from_constant(tuple(column.values[0] for column in columns), row_count)
    is_run_start = np.zeros(row_count, bool)
    is_run_start[:1] = True
    for column in columns:
        if len(column.values) > 1:
            is_run_start[1:] |= column.codes[1:] != column.codes[:-1]
    run_starts = np.flatnonzero(is_run_start)
    run_values = zip(*(column.select_rows(run_starts).to_list() for column in columns), strict=True)
    runs = Categorical.from_codes(run_values, np.arange(len(run_starts), dtype=np.int32))
    return Categorical(runs.values, np.repeat(runs.codes, np.diff(run_starts, append=row_count)))
