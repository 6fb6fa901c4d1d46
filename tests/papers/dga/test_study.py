import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from common.data.dataset import open_data
from papers.dga.data.preprocess import compute_network_inputs
from papers.dga.paper import PAPER
from papers.dga.study import baselines, experiments, subsample


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated")


def test_network_inputs_are_percentages_or_fractions():
    gases = np.array([[10.0, 20, 30, 140, 0]])
    percent_config = PAPER.config().preprocess
    assert compute_network_inputs(gases, percent_config)[0] == pytest.approx([5, 10, 15, 70, 0])
    fraction_config = percent_config.changed({"features": "shares"})
    assert compute_network_inputs(gases, fraction_config)[0] == pytest.approx([0.05, 0.1, 0.15, 0.7, 0])


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_subsample_has_393_distinct_records_split_7_to_3(data, seed):
    (split,) = subsample.split_subsample(data, PAPER.config().changed({"seed": seed}))
    assert len(np.union1d(split.train, split.test)) == len(split.train) + len(split.test) == 393
    assert abs(len(split.test) - 118) <= 3


def test_main_models_test_every_sample_in_same_folds(data):
    rows = [row for row in experiments.build_experiments(data) if row.name in experiments.MODELS]
    cnn, bpnn, svm = (
        np.concatenate(
            [split.test for split in row.create_splits(data, PAPER.config().changed(row.overrides))]
        )
        for row in rows
    )
    assert cnn.tolist() == bpnn.tolist() == svm.tolist()
    assert sorted(cnn) == list(range(len(data.samples)))


def test_nearest_neighbor_matches_scikit_learn(data):
    config = PAPER.config()
    split = data.create_split(config)
    inputs = data.preprocess(config.preprocess).values
    classifier = KNeighborsClassifier(1).fit(inputs[split.train], data.targets[split.train])
    # Two votes either agree or tie, and the nearer neighbor breaks a tie.
    for neighbor_count in (1, 2):
        votes = baselines.predict_with_nearest_neighbors(neighbor_count, data, config, split)
        assert votes[split.test].argmax(1).tolist() == classifier.predict(inputs[split.test]).tolist()
