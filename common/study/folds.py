"""A benchmark's grouped folds: frozen in a package asset for a built-in dataset, and otherwise generated."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from common.config import Config
from common.data.cache import compute_digest
from common.data.dataset import Dataset
from common.data.registry import get_dataset_directory
from common.data.splits import Split, split_k_fold, split_with_test_mask
from common.errors import UserError
from common.paper import Paper
from common.utils.io import write_text
from common.utils.text import format_count, format_list

# The number of independent partitions into folds. Further repeats of a cross-validation cycle through them.
PARTITION_COUNT = 5
# The fold index of a group that is always in the training split, because its class has no other group.
NEVER_TESTED = -1
NEVER_TESTED_SYMBOL = "-"
KEY_RANGE = re.compile(r"(\d+)\.\.(\d+)")


@dataclass(frozen=True)
class Folds:
    """The test fold of each of a benchmark's samples, in each partition."""

    name: str
    indices: np.ndarray  # The samples' indices in the dataset. Frozen folds keep the order of their asset.
    fold_indices: np.ndarray  # Indexed by (partition, index into `indices`).
    digest: str  # It identifies the samples, their targets and their folds.
    version: int | None = None  # None unless the folds are frozen.

    @classmethod
    def from_groups(cls, data: Dataset, name: str, indices: np.ndarray, max_fold_count: int) -> Self:
        """Generate stratified folds of the samples at `indices`. No group is in two folds."""
        groups = data.groups[indices]
        fold_count = min(max_fold_count, max(2, len(np.unique(groups))))
        fold_indices = np.full((PARTITION_COUNT, len(indices)), NEVER_TESTED)
        for partition in range(PARTITION_COUNT):
            splits = split_k_fold(data.strata[indices], groups, fold_count, 0, partition)
            for fold_index, split in enumerate(splits):
                fold_indices[partition, split.test] = fold_index
        content_digests = [data.digests[index] for index in indices]
        digest = compute_digest(content_digests, _list_targets(data, indices), fold_indices.tolist())
        return cls(name, indices, fold_indices, digest)

    @property
    def fold_count(self) -> int:
        return int(self.fold_indices.max()) + 1

    @property
    def untested_indices(self) -> np.ndarray:
        """Return the indices of the samples that no partition tests."""
        return self.indices[(self.fold_indices == NEVER_TESTED).all(0)]

    def describe(self) -> str:
        """Say whether scores on these folds are comparable with published ones, and what they omit."""
        if self.version is None:
            text = "The folds are not frozen, so the scores are comparable only within this table."
        else:
            text = f"The folds are frozen: {self.name}, version {self.version}."
        if untested_count := len(self.untested_indices):
            count_text = format_count(untested_count, "sample")
            text += f" A class with a single group is never tested, which omits {count_text}."
        return text

    def create_split(self, data: Dataset, config: Config, partition: int, fold_index: int) -> Split:
        """Return the split that tests one fold. `config` decides only how the other folds are used."""
        order = np.argsort(self.indices)
        indices = self.indices[order]
        test_mask = self.fold_indices[partition % PARTITION_COUNT, order] == fold_index
        rng = np.random.default_rng([config.seed, fold_index])
        split = split_with_test_mask(
            test_mask, data.strata[indices], data.groups[indices], config.split.validation, rng
        )
        return Split(*(indices[subset] for subset in split)).with_gaps(config.split.gap)


@dataclass(frozen=True)
class FoldsAsset:
    """The content of a file `<dataset>.folds.json`."""

    version: int
    dataset_digest: str  # A digest of the keys and targets of all samples of the dataset.
    # Each group's fold in each partition, one character each, and the keys of its samples.
    groups: list[tuple[str, list[str]]]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        content = json.loads(path.read_bytes())
        groups = [(group["folds"], _expand_key_ranges(group["samples"])) for group in content["groups"]]
        return cls(content["version"], content["dataset_digest"], groups)

    @classmethod
    def from_folds(cls, dataset: Dataset, subset: Dataset, folds: Folds, version: int) -> Self:
        """Freeze `folds`, which index `subset`, the part of the built-in `dataset` that is benchmarked."""
        members_by_group = defaultdict(list)
        for member, index in enumerate(folds.indices):
            members_by_group[subset.groups[index]].append(member)
        keys = list_sample_keys(subset, folds.name, folds.indices)
        groups = []
        for members in members_by_group.values():
            fold_indices = folds.fold_indices[:, members[0]]
            symbols = (NEVER_TESTED_SYMBOL if fold == NEVER_TESTED else str(fold) for fold in fold_indices)
            groups.append(("".join(symbols), [keys[member] for member in members]))
        all_indices = np.arange(len(dataset.samples))
        return cls(version, _compute_dataset_digest(dataset, folds.name, all_indices), groups)

    @property
    def keys(self) -> list[str]:
        return [key for _, group_keys in self.groups for key in group_keys]

    @property
    def digest(self) -> str:
        return compute_digest(self.dataset_digest, self.groups)

    @property
    def fold_indices(self) -> np.ndarray:
        """Return the fold of each of `keys`, indexed by (partition, sample)."""
        return np.array(
            [
                [NEVER_TESTED if symbol == NEVER_TESTED_SYMBOL else int(symbol) for symbol in symbols]
                for symbols, group_keys in self.groups
                for _ in group_keys
            ]
        ).T

    def write(self, path: Path) -> None:
        """Write the asset as JSON, with one line for each group."""
        lines = (
            json.dumps({"folds": symbols, "samples": _collapse_key_ranges(keys)})
            for symbols, keys in self.groups
        )
        header = f'"version": {self.version}, "dataset_digest": "{self.dataset_digest}"'
        write_text(path, "{" + header + ', "groups": [\n' + ",\n".join(lines) + "\n]}\n")

    def find_samples(self, data: Dataset, name: str, indices: np.ndarray) -> list[int]:
        """Return the index in `data` of each of `keys`, given the `indices` of the dataset `name`.

        Raises `UserError` if the samples at `indices` or their targets are not those that were frozen.
        """
        index_by_key = dict(zip(list_sample_keys(data, name, indices), indices.tolist(), strict=True))
        if _compute_dataset_digest(data, name, indices) == self.dataset_digest:
            return [index_by_key[key] for key in self.keys]
        if missing_keys := [key for key in self.keys if key not in index_by_key]:
            cause = f"it lacks {format_count(len(missing_keys), 'sample')} ({format_list(missing_keys, 3)})"
        else:
            cause = "it has other samples or other labels"
        directory = get_dataset_directory(data.paper.name, name)
        raise UserError(
            f"{name} differs from the dataset of its frozen folds (version {self.version}): {cause}. "
            f"Restore {directory}, or pass that path as --data to use folds that are not frozen"
        )


def get_asset_path(paper: Paper, dataset_name: str) -> Path:
    """Return the path for the frozen folds of a built-in dataset, which is beside its checksum file."""
    return paper.datasets[dataset_name].checksum_path.with_name(f"{dataset_name}.folds.json")


def has_frozen_folds(data: Dataset) -> bool:
    """Return whether each source of `data` has frozen folds, and no option changes how it is read."""
    paper = data.paper
    return all(paper.options[name].training_only for name in paper.option_values) and all(
        source in paper.datasets and get_asset_path(paper, source).exists() for source in data.sources
    )


def load_frozen_folds(
    data: Dataset, indices_by_name: Mapping[str, np.ndarray]
) -> tuple[Dataset, list[Folds]]:
    """Return the frozen samples of `data`, and the folds of each built-in dataset in `indices_by_name`.

    The groups are the frozen ones too, because the detection of near-duplicates depends on library versions.
    """
    assets = {name: FoldsAsset.from_file(get_asset_path(data.paper, name)) for name in indices_by_name}
    frozen_indices = {name: assets[name].find_samples(data, name, indices_by_name[name]) for name in assets}
    group_by_index: dict[int, str] = {}
    for name, asset in assets.items():
        groups = [f"{name} {number}" for number, (_, keys) in enumerate(asset.groups) for _ in keys]
        group_by_index.update(zip(frozen_indices[name], groups, strict=True))
    selected_indices = sorted(group_by_index)
    subset = data.extract_samples(selected_indices)
    samples = replace(subset.samples, groups=[group_by_index[index] for index in selected_indices])
    all_folds = [
        Folds(
            name,
            np.searchsorted(selected_indices, frozen_indices[name]),
            asset.fold_indices,
            asset.digest,
            asset.version,
        )
        for name, asset in assets.items()
    ]
    return replace(subset, samples=samples), all_folds


def list_sample_keys(data: Dataset, name: str, indices: np.ndarray) -> list[str]:
    """List the IDs of the samples at `indices`, without the directory of the built-in dataset `name`."""
    directory = get_dataset_directory(data.paper.name, name)
    spellings = "|".join(
        re.escape(str(path)) for path in (directory, directory.absolute(), directory.resolve())
    )
    prefix = re.compile(rf"^({spellings})(: |[/\\])")
    return [prefix.sub("", data.samples.ids[index]).replace("\\", "/") for index in indices]


def _list_targets(data: Dataset, indices: np.ndarray) -> list[Any]:
    return [data.samples.targets[index] for index in indices]


def _compute_dataset_digest(data: Dataset, name: str, indices: np.ndarray) -> str:
    """Return a digest of the samples' keys and targets, in any order. Checksums cover the files' content."""
    keys = list_sample_keys(data, name, indices)
    return compute_digest(sorted(zip(keys, _list_targets(data, indices), strict=True)))


def _collapse_key_ranges(keys: Sequence[str]) -> list[str]:
    """Replace each run of consecutive integers in `keys` with `FIRST..LAST`."""
    if not all(key.isdecimal() and str(int(key)) == key for key in keys):
        return list(keys)
    ranges = []
    for _, items in itertools.groupby(enumerate(keys), lambda item: int(item[1]) - item[0]):
        first_key, *later_keys = (key for _, key in items)
        ranges.append(f"{first_key}..{later_keys[-1]}" if later_keys else first_key)
    return ranges


def _expand_key_ranges(ranges: Sequence[str]) -> list[str]:
    keys: list[str] = []
    for text in ranges:
        match = KEY_RANGE.fullmatch(text)
        keys += map(str, range(int(match[1]), int(match[2]) + 1)) if match else [text]
    return keys
