import csv
import io
from functools import partial

import cv2
import numpy as np
import pytest

from papers.leaves.data.segmentation import segment_leaf
from papers.leaves.paper import PAPER
from tests.conftest import run_command

run_leaves = partial(run_command, PAPER)


@pytest.fixture(scope="session")
def backbone_options(tiny_transformer):
    return *tiny_transformer, "--preprocess.size", 104


@pytest.fixture(scope="session")
def leaf_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("leaf_dataset")
    PAPER.simulate(directory, 3)
    return directory


@pytest.fixture(scope="session")
def run_directory(leaf_dataset, backbone_options, tmp_path_factory, slow_setup):
    directory = tmp_path_factory.mktemp("best") / "run"
    assert run_leaves("train", "--data", leaf_dataset, "--out", directory, *backbone_options) == 0
    return directory


def run_predict(capsys, *arguments, exit_code=0):
    capsys.readouterr()
    assert run_leaves("predict", *arguments) == exit_code
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def add_cluttered_background(photo, seed):
    """Return the leaf of `photo` on a background of random green and brown patches."""
    patches = np.random.default_rng(seed).uniform((30, 50, 20), (170, 190, 110), (24, 24, 3))
    clutter = cv2.resize(patches, photo.shape[1::-1]).astype(np.uint8)
    leaf = cv2.resize(segment_leaf(photo).dilate_mask(1), photo.shape[1::-1])[..., None]
    return np.where(leaf > 0.5, photo, clutter)
