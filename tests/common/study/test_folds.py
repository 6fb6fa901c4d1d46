import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.cli import freeze_folds
from common.data.dataset import Dataset, open_data
from common.data.registry import get_dataset_directory
from common.data.samples import Samples
from common.errors import UserError
from common.paper import load_paper
from common.study import folds as folds_module
from common.study.folds import (
    NEVER_TESTED,
    PARTITION_COUNT,
    Folds,
    FoldsAsset,
    get_asset_path,
    has_frozen_folds,
)

# The version, digest, sample count and fold count of each asset. Published scores rest on these folds, so an
# asset may change only together with its version.
PINNED_FOLDS = {
    "dga/literature": (1, "d01b6b95f45816fac600", 843, 5),
    "hazmat/garage": (1, "8114f0a38df947ffd9b4", 5015, 3),
    "hazmat/hall": (1, "32989a0a52b3624b37fd", 3983, 3),
    "hazmat/lab": (1, "d29798d1e3a50bcd7665", 10000, 3),
    "leaves/flavia": (1, "0a55e080df5638d2218a", 640, 4),
    "leaves/leafsnap-lab": (1, "bf7c9a9b4f2812bf4ca6", 2202, 4),
    "leaves/leafsnap": (1, "0ae5752bfd18fe84e8ee", 2600, 4),
    "oilwell/oilfield": (1, "6c07752a1886dbac0d1d", 1200, 2),
    "oilwell/owid": (1, "1fcb590d3b66d3289c4b", 640, 2),
    "weldpool/tig304": (1, "4c6f9fc0f3cff324bda8", 180, 3),
}
PAPER = load_paper("leaves")
NAME = "flavia"


def make_dataset(groups, targets, keys=None):
    """Return a built-in dataset without content, whose IDs are paths in its directory."""
    keys = keys or [f"{index}.jpg" for index in range(len(groups))]
    ids = [str(get_dataset_directory(PAPER.name, NAME) / key) for key in keys]
    return Dataset(PAPER, [NAME], Samples(ids, keys, list(targets), list(map(str, groups))), keys)


def generate_folds(data, fold_count=3):
    return Folds.from_groups(data, NAME, np.arange(len(data.samples)), fold_count)


def load_folds(data):
    data, (folds,) = folds_module.load_frozen_folds(data, {NAME: np.arange(len(data.samples))})
    return data, folds


def list_test_keys(data, folds, seed=0):
    config = PAPER.config().changed({"seed": seed})
    return [
        {data.samples.raw[index] for index in folds.create_split(data, config, partition, fold_index).test}
        for partition, fold_index in np.ndindex(PARTITION_COUNT, folds.fold_count)
    ]


@pytest.fixture
def frozen_data(tmp_path, monkeypatch):
    """Return a dataset of 12 groups, with frozen folds in a temporary asset."""
    monkeypatch.setattr(folds_module, "get_asset_path", lambda *_: tmp_path / "folds.json")
    data = make_dataset(np.arange(36) // 3, "aaabbb" * 6)
    FoldsAsset.from_folds(data, data, generate_folds(data), version=4).write(tmp_path / "folds.json")
    return data


@pytest.mark.parametrize("name", PINNED_FOLDS)
def test_asset_is_pinned(name):
    paper_name, dataset_name = name.split("/")
    asset = FoldsAsset.from_file(get_asset_path(load_paper(paper_name), dataset_name))
    assert (asset.version, asset.digest, len(asset.keys), asset.fold_indices.max() + 1) == PINNED_FOLDS[name]
    assert len(set(asset.keys)) == len(asset.keys)  # Otherwise a sample could be in two folds.
    assert len(np.unique(asset.fold_indices, axis=0)) == PARTITION_COUNT


@pytest.mark.parametrize("name", PINNED_FOLDS)
def test_no_group_of_real_dataset_crosses_frozen_folds(name, real_dataset):
    real_dataset(name)
    paper_name, dataset_name = name.split("/")
    data = open_data(load_paper(paper_name), dataset_name)
    asset = FoldsAsset.from_file(get_asset_path(data.paper, dataset_name))
    indices = asset.find_samples(data, dataset_name, np.arange(len(data.samples)))
    groups = data.groups[indices]  # These are the reader's groups, and not the asset's.
    for partition in asset.fold_indices:
        assert len(set(zip(groups, partition, strict=True))) == len(set(groups))
        for fold_index in range(partition.max() + 1):
            assert set(data.strata[indices][partition != fold_index]) == set(data.strata)


@given(st.lists(st.integers(1, 4), min_size=8, max_size=20), st.integers(2, 4), st.integers(0, 99))
def test_splits_separate_groups_and_test_each_sample_once(group_sizes, fold_count, seed):
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    data = make_dataset(groups, ["ab"[group % 2] for group in groups])
    folds = generate_folds(data, fold_count)
    config = PAPER.config().changed({"seed": seed})
    splits = [folds.create_split(data, config, seed, index) for index in range(fold_count)]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    for split in splits:
        assert sum(len(set(groups[indices])) for indices in split) == len(group_sizes)


def test_class_with_one_group_is_never_tested():
    folds = generate_folds(make_dataset([0, 1, 2, 3, 4, 5, 6, 6], "aaabbbcc"))
    assert (folds.fold_indices[:, 6:] == NEVER_TESTED).all()
    assert (folds.fold_indices[:, :6] != NEVER_TESTED).all()
    assert "omits 2 samples" in folds.describe()


def test_frozen_folds_ignore_seed_order_path_and_reader_groups(frozen_data, tmp_path, monkeypatch):
    expected_keys = list_test_keys(frozen_data, generate_folds(frozen_data))
    monkeypatch.setenv("PAPERS_DATA", str(tmp_path / "other location"))
    shuffled = frozen_data.samples.select_samples(np.random.default_rng(0).permutation(36))

    data, folds = load_folds(make_dataset(range(36), shuffled.targets, shuffled.raw))

    assert list_test_keys(data, folds, seed=7) == expected_keys
    assert data.groups.max() + 1 == 12
    assert "frozen: flavia, version 4" in folds.describe()


@pytest.mark.parametrize(
    ("keys", "targets", "expected_cause"),
    [
        (range(1, 36), ("aaabbb" * 6)[1:], r"lacks 1 sample \(0.jpg\)"),
        (range(37), "aaabbb" * 6 + "a", "other samples or other labels"),
        (range(36), "baabbb" + "aaabbb" * 5, "other samples or other labels"),
    ],
)
def test_changed_dataset_is_rejected(frozen_data, keys, targets, expected_cause):
    with pytest.raises(UserError, match=f"flavia differs .*version 4.*{expected_cause}"):
        load_folds(make_dataset(keys, targets, [f"{key}.jpg" for key in keys]))


@given(
    st.lists(st.sampled_from(["0", "1", "2", "3", "5", "10", "11", "07", "a.png"]), min_size=1, unique=True)
)
def test_asset_round_trip_keeps_keys(tmp_path_factory, keys):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    asset = FoldsAsset(1, "digest", [("01-10", keys)])
    asset.write(path)
    assert FoldsAsset.from_file(path) == asset


def test_only_unfiltered_built_in_dataset_is_frozen():
    paper = load_paper("hazmat")
    data = Dataset(paper, ["hall"], Samples([], []), [])
    assert has_frozen_folds(data)
    assert has_frozen_folds(replace(data, paper=paper.with_options(weights="resnet.pth")))
    assert not has_frozen_folds(replace(data, paper=paper.with_options(records="700-")))
    assert not has_frozen_folds(replace(data, sources=["hall", "/tubs/hall"]))
    assert not has_frozen_folds(replace(data, sources=["simulated"]))


def test_freeze_folds_keeps_existing_version(capsys):
    path = get_asset_path(PAPER, NAME)
    content = path.read_bytes()
    assert freeze_folds.main([PAPER.name, NAME]) == 2
    assert f"pass --version {json.loads(content)['version'] + 1}" in capsys.readouterr().err
    assert path.read_bytes() == content
