"""Conversion of the arguments of `Model.predict` (paths, arrays or a DataFrame) to samples."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from common.data.samples import Samples
from common.data.tables.sources import InMemoryTable
from common.errors import UserError
from common.paper import ArrayLayout, Paper

IMAGE_COLUMNS = "image", "path", "file"


def to_samples(paper: Paper, source: Any) -> Samples:
    """Return the samples in `source`: a path, an array, a list of either, a DataFrame or a dict."""
    if isinstance(source, Samples):
        return source
    if isinstance(source, str | os.PathLike):
        if not str(source):
            raise UserError("an input path is an empty string")
        return paper.read_unlabelled(Path(source).expanduser())
    if hasattr(source, "columns"):
        return _read_dataframe(paper, source)
    if paper.array_layout and hasattr(source, "keys") and any(isinstance(key, str) for key in dict(source)):
        columns = {str(key): np.ravel(cells).tolist() for key, cells in dict(source).items()}
        return _read_columns(paper, columns)
    if hasattr(source, "__array_interface__"):  # This includes PIL images.
        needs_conversion = getattr(source, "mode", "") in ("P", "CMYK")
        source = np.asarray(source.convert("RGB") if needs_conversion else source)
    if not isinstance(source, Iterable):
        raise UserError(f"the input must be paths, arrays or a DataFrame, not {type(source).__name__}")
    items = source if isinstance(source, np.ndarray) else list(source)
    if not len(items):
        raise UserError("the input is empty, so there is nothing to predict")
    if any(isinstance(item, str | os.PathLike) for item in items):
        non_path_indices = [
            index for index, item in enumerate(items) if not isinstance(item, str | os.PathLike)
        ]
        if non_path_indices:
            raise UserError(
                f"the input mixes paths with other values: item {non_path_indices[0]} is not a path"
            )
        return paper.concatenate_samples([to_samples(paper, item) for item in items])
    arrays = [np.asarray(items)] if _is_single_sample(paper, items) else list(map(np.asarray, items))
    if paper.array_layout:
        return _read_columns(paper, _build_long_table(paper.array_layout, arrays))
    return Samples([str(index) for index in range(len(arrays))], arrays)


def _is_single_sample(paper: Paper, items: Any) -> bool:
    """Return whether `items` is one sample and not a batch.

    The first item of a single sample is a gas concentration, a point of a card, or a row of an image.
    """
    item_shape = np.shape(items[0])
    if paper.array_layout:
        return len(item_shape) < paper.array_layout.sample_ndim
    return len(item_shape) == 1 or (len(item_shape) == 2 and item_shape[1] <= 4)


def _read_dataframe(paper: Paper, table: Any) -> Samples:
    """Read `table` as the paper's measurement table or, for an image paper, as a list of files."""
    if paper.array_layout:
        has_named_index = any(name and name not in table.columns for name in table.index.names)
        flat_table = table.reset_index() if has_named_index else table
        has_row_per_sample = paper.array_layout.sample_ndim == 1
        if has_row_per_sample:
            empty_rows = np.flatnonzero(flat_table.isna().all(axis=1))
            if empty_rows.size:
                raise UserError(
                    f"row {empty_rows[0]} of the table is empty; skipping it would misalign the output"
                )
        return paper.read_table(InMemoryTable(_to_text_rows(flat_table)))
    for column in table.columns:
        if str(column).strip().casefold() in IMAGE_COLUMNS:
            return to_samples(paper, table[column])
    raise UserError(f"the table needs a column of file paths, named {' or '.join(IMAGE_COLUMNS)}")


def _read_columns(paper: Paper, columns: dict[str, list[Any]]) -> Samples:
    if len(set(map(len, columns.values()))) > 1:
        raise UserError("all input columns must have the same length")
    texts = [["" if cell is None else str(cell) for cell in cells] for cells in columns.values()]
    return paper.read_table(InMemoryTable([list(columns), *zip(*texts, strict=True)]))


def _build_long_table(layout: ArrayLayout, arrays: list[np.ndarray]) -> dict[str, list[Any]]:
    """Return a long table of the rows of `arrays`, with each array's index as its sample id."""
    columns = layout.value_columns
    if any(array.shape[-1:] != (len(columns),) or array.dtype.kind not in "fiu" for array in arrays):
        raise UserError(f"the last axis of an input array must hold the numeric values {', '.join(columns)}")
    tables = [array.reshape(-1, len(columns)) for array in arrays]
    ids = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    return {
        layout.id_column: ids.tolist(),
        **dict(zip(columns, np.concatenate(tables).T.tolist(), strict=True)),
    }


def _to_text_rows(frame: Any) -> list[list[str]]:
    """Return the header rows and the cells of the DataFrame `frame` as strings."""
    headers = [
        list(map(str, frame.columns.get_level_values(level))) for level in range(frame.columns.nlevels)
    ]
    return headers + np.where(frame.isna(), "", frame.astype(str).to_numpy(object)).tolist()
