import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.splits import split_holdout, split_k_fold
from common.errors import UserError

seeds = st.integers(0, 1000)
# For each class, the size of each of its groups.
single_class_group_sizes = st.lists(
    st.lists(st.integers(1, 12), min_size=2, max_size=8), min_size=1, max_size=5
)


def build_strata_and_groups(group_sizes):
    sizes = [size for groups in group_sizes for size in groups]
    strata = [stratum for stratum, groups in enumerate(group_sizes) for _ in groups]
    return np.repeat(strata, sizes), np.repeat(np.arange(len(sizes)), sizes)


def assert_valid_split(split, strata, groups):
    assert sorted(np.concatenate(split)) == list(range(len(strata)))
    assert sum(len(set(groups[indices])) for indices in split) == len(set(groups))
    assert set(strata[split.train]) == set(strata)


@given(single_class_group_sizes, seeds)
def test_holdout_puts_class_with_two_groups_in_train_and_test(group_sizes, seed):
    strata, groups = build_strata_and_groups(group_sizes)
    split = split_holdout(strata, groups, 0.25, 0.1, seed)
    assert_valid_split(split, strata, groups)
    assert set(strata[split.test]) == set(strata)


@given(single_class_group_sizes.filter(lambda group_sizes: sum(map(len, group_sizes)) >= 3), seeds)
def test_k_fold_tests_every_sample_once(group_sizes, seed):
    strata, groups = build_strata_and_groups(group_sizes)
    splits = split_k_fold(strata, groups, 3, 0.1, seed)
    for split in splits:
        assert_valid_split(split, strata, groups)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(strata)))


@given(seeds)
def test_multi_class_groups_keep_every_class_in_train(seed):
    rng = np.random.default_rng(seed)
    strata = np.unique(rng.choice(5, 80, p=[0.5, 0.4, 0.05, 0.03, 0.02]), return_inverse=True)[1]
    groups = rng.integers(0, 25, 80)
    for split in (
        split_holdout(strata, groups, 0.25, 0.1, seed),
        *split_k_fold(strata, groups, 3, 0.1, seed),
    ):
        assert_valid_split(split, strata, groups)


def test_holdout_is_stratified_and_seeded():
    strata = np.repeat([0, 1, 2], 300)
    groups = np.arange(900)
    split = split_holdout(strata, groups, 0.25, 0.1, 0)
    assert [np.bincount(strata[indices]).tolist() for indices in split] == [[195] * 3, [30] * 3, [75] * 3]
    assert split.test.tolist() == split_holdout(strata, groups, 0.25, 0.1, 0).test.tolist()
    assert split.test.tolist() != split_holdout(strata, groups, 0.25, 0.1, 1).test.tolist()


def test_holdout_has_validation_split_with_three_groups_per_class():
    assert len(split_holdout(*build_strata_and_groups([[10] * 3] * 2), 0.25, 0.1, 0).validation) == 20


def test_holdout_rejects_empty_test_split():
    with pytest.raises(UserError, match="too few"):
        split_holdout(np.array([0, 1]), np.array([0, 1]), 0.25, 0.1, 0)
