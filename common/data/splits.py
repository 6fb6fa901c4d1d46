"""Grouped, stratified splits. No group is in two splits, and the training split has every class.

`strata` and `groups` are integer arrays with the class index and the group index of each sample.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from common.errors import UserError

# The codes of the splits in an array of assignments.
TRAIN = 0
TEST = 1
VALIDATION = 2


class Split(NamedTuple):
    """The sample indices of the training, validation and test splits."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def with_gaps(self, gap: int) -> "Split":
        """Drop the samples within `gap` indices of a held-out sample, for samples in chronological order.

        Training samples yield to validation and test samples, and validation samples to test samples.
        """

        def drop_neighbors(indices: np.ndarray, *held_out: np.ndarray) -> np.ndarray:
            held_out_indices = np.sort(np.concatenate(held_out))
            window_starts = held_out_indices.searchsorted(indices - gap)
            window_ends = held_out_indices.searchsorted(indices + gap, "right")
            return indices[window_starts == window_ends]

        train_indices = drop_neighbors(self.train, self.validation, self.test)
        validation_indices = drop_neighbors(self.validation, self.test)
        if not len(train_indices):
            raise UserError(f"too few samples: split.gap ({gap}) leaves no training samples")
        return Split(train_indices, validation_indices, self.test)

    def merge_test_into_train(self) -> "Split":
        """Return a split that also trains on the test samples, and has none."""
        return Split(np.union1d(self.train, self.test), self.validation, self.test[:0])


def find_connected_groups(*neighbor_indices: np.ndarray) -> np.ndarray:
    """Return the connected component of each sample. Each array links every sample to one other sample."""
    sample_count = len(neighbor_indices[0])
    row_indices = np.tile(np.arange(sample_count), len(neighbor_indices))
    column_indices = np.concatenate(neighbor_indices)
    edge_weights = np.ones(len(row_indices))
    adjacency = coo_array((edge_weights, (row_indices, column_indices)), (sample_count, sample_count))
    _, component_indices = connected_components(adjacency, directed=False)
    return component_indices


def find_first_occurrences(keys: Sequence[Hashable]) -> np.ndarray:
    """Return the index of the first occurrence of each of `keys`."""
    first_indices: dict[Hashable, int] = {}
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)])


def sample_balanced(strata: np.ndarray, max_count: int) -> np.ndarray:
    """Return the sorted indices of up to `max_count` samples, balanced over classes and evenly spaced.

    Every class gets at least one sample, even beyond `max_count`. Larger classes use what a small one cannot.
    """
    indices_by_class = sorted((np.flatnonzero(strata == stratum) for stratum in np.unique(strata)), key=len)
    selected_indices = []
    remaining_count = max_count
    for finished_class_count, class_indices in enumerate(indices_by_class):
        quota = max(1, remaining_count // (len(indices_by_class) - finished_class_count))
        sample_count = min(len(class_indices), quota)
        selected_indices.append(class_indices[np.arange(sample_count) * len(class_indices) // sample_count])
        remaining_count -= sample_count
    return np.sort(np.concatenate(selected_indices))


def split_holdout(
    strata: np.ndarray, groups: np.ndarray, test_fraction: float, validation_fraction: float, seed: int
) -> Split:
    """Return one split. Each class with two or more groups is in both the training and the test split."""
    rng = np.random.default_rng(seed)
    fractions = [1 - test_fraction, test_fraction]
    test_mask = _assign_groups(strata, groups, fractions, rng, initial_partitions=[TRAIN, TEST]) == TEST
    return split_with_test_mask(test_mask, strata, groups, validation_fraction / (1 - test_fraction), rng)


def split_k_fold(
    strata: np.ndarray, groups: np.ndarray, fold_count: int, validation_fraction: float, seed: int
) -> list[Split]:
    """Return `fold_count` splits with disjoint test samples. Validation samples come from the other folds."""
    rng = np.random.default_rng(seed)
    fold_indices = _assign_groups(strata, groups, [1 / fold_count] * fold_count, rng)
    return [
        split_with_test_mask(fold_indices == test_fold, strata, groups, validation_fraction, rng)
        for test_fold in range(fold_count)
    ]


def split_extra_folds(
    strata: np.ndarray,
    groups: np.ndarray,
    first_split: Split,
    fold_count: int,
    validation_fraction: float,
    seed: int,
) -> list[Split]:
    """Return up to `fold_count` splits that together test the samples that `first_split` does not."""
    rng = np.random.default_rng(seed)
    fold_indices = np.full(len(strata), -1)
    untested_indices = np.setdiff1d(np.arange(len(strata)), first_split.test)
    fold_indices[untested_indices] = _assign_groups(
        strata[untested_indices], groups[untested_indices], [1 / fold_count] * fold_count, rng
    )
    splits = []
    for test_fold in range(fold_count):
        # Skip a fold that is empty, or has only groups that training needs to cover every class.
        with suppress(UserError):
            test_mask = fold_indices == test_fold
            splits.append(split_with_test_mask(test_mask, strata, groups, validation_fraction, rng))
    return splits


def split_with_test_mask(
    test_mask: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray,
    validation_fraction: float,
    rng: np.random.Generator,
) -> Split:
    """Divide the samples outside `test_mask` between training and validation.

    Validation gets one of a class's last two groups only if it would otherwise be empty.
    """
    assignments = test_mask.astype(int)
    if validation_fraction:
        fractions = [1 - validation_fraction, validation_fraction]
        # Partition 0 is training and 1 is validation. The first attempt reserves two groups for training.
        for initial_partitions in ([0, 0, 1], [0, 1]):
            partitions = _assign_groups(
                strata[~test_mask], groups[~test_mask], fractions, rng, initial_partitions
            )
            assignments[~test_mask] = VALIDATION * partitions
            if (assignments == VALIDATION).any():
                break
    return _build_split(strata, groups, assignments)


def _assign_groups(
    strata: np.ndarray,
    groups: np.ndarray,
    fractions: Sequence[float],
    rng: np.random.Generator,
    initial_partitions: Sequence[int] | None = None,
) -> np.ndarray:
    """Return the partition of each sample, as an index into `fractions`.

    Groups are assigned class by class, starting with the class that has the fewest. A class's first groups go
    to `initial_partitions`, by default one to each partition, smallest first. Each later group goes to the
    partition that is furthest below its fraction of that class.
    """
    _, group_indices = np.unique(groups, return_inverse=True)
    # The sample counts by group and class.
    sample_counts = np.zeros((group_indices.max(initial=-1) + 1, strata.max(initial=-1) + 1), np.int32)
    np.add.at(sample_counts, (group_indices, strata), 1)
    # The sample counts by partition and class.
    target_counts = np.outer(fractions, sample_counts.sum(0))
    assigned_counts = np.zeros_like(target_counts)
    group_partitions = np.full(len(sample_counts), -1)
    for stratum in np.argsort((sample_counts > 0).sum(0), kind="stable"):
        partition_order = initial_partitions or np.argsort(assigned_counts.sum(1), kind="stable").tolist()
        empty_partitions = [index for index in partition_order if not assigned_counts[index, stratum]]
        unassigned_groups = np.flatnonzero((sample_counts[:, stratum] > 0) & (group_partitions < 0))
        for group in rng.permutation(unassigned_groups):
            if empty_partitions:
                group_partitions[group] = empty_partitions.pop(0)
            else:
                group_partitions[group] = (target_counts[:, stratum] - assigned_counts[:, stratum]).argmax()
            assigned_counts[group_partitions[group]] += sample_counts[group]
    return group_partitions[group_indices]


def _build_split(strata: np.ndarray, groups: np.ndarray, assignments: np.ndarray) -> Split:
    """Convert `assignments` to a `Split`, after moving a group to training for each class that it lacks."""
    # A group with several classes can take all samples of a rare class out of training.
    for stratum in np.unique(strata):
        class_indices = np.flatnonzero(strata == stratum)
        if (assignments[class_indices] != TRAIN).all():
            # `argmax` prefers a validation sample to a test sample.
            moved_group = groups[class_indices[assignments[class_indices].argmax()]]
            assignments[groups == moved_group] = TRAIN
    split = Split(*(np.flatnonzero(assignments == code) for code in (TRAIN, VALIDATION, TEST)))
    if not len(split.test):
        raise UserError("too few independent samples: the test split would be empty")
    return split
