from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from papers.dga.paper import PAPER
from papers.dga.standards.gases import CLASSES
from papers.dga.study import class_mix
from papers.dga.study.claims import DGAStudy
from papers.dga.study.class_mix import INFERRED_MIXES, format_mix_experiment_name
from papers.dga.study.experiments import CNN, VARIANT_OVERRIDES
from tests.synthetic_results import Performance, make_dataset, make_results


@pytest.fixture(scope="module")
def data():
    return make_dataset(PAPER, tuple(CLASSES))


def make_mix_results(data, performances):
    """Return synthetic results for only the rows that the class mix needs."""
    rows = [row for row in DGAStudy(data).rows() if row.name == CNN] + class_mix.build_mix_experiments()
    return make_results(SimpleNamespace(data=data, rows=lambda: rows), performances)


def assert_plausible(mix):
    assert sum(mix.values()) == 118
    assert all(2 <= count <= 59 for count in mix.values())
    assert min(mix["D2"], mix["T3"]) >= max(mix[label] for label in ("normal", "PD", "D1", "T12"))


@pytest.mark.parametrize("mix", INFERRED_MIXES.values(), ids=INFERRED_MIXES)
def test_inferred_mix_agrees_with_paper_text(mix):
    assert_plausible(mix)
    assert mix["D1"] % 2 == 0
    assert mix["normal"] + mix["PD"] + mix["D1"] <= 34


@settings(max_examples=10, deadline=None)
@given(seed=st.integers(0, 1000), mix=st.sampled_from(list(INFERRED_MIXES.values())))
def test_split_trains_under_mix_and_tests_every_sample(data, seed, mix):
    splits = class_mix.split_with_mix(mix, data, PAPER.config().changed(VARIANT_OVERRIDES | {"seed": seed}))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(data.samples)))
    for split in splits:
        assert len(np.union1d(split.train, split.test)) == len(split.train) + len(split.test)
        assert 240 <= len(split.train) <= 278
        class_fractions = np.bincount(data.targets[split.train]) / len(split.train)
        assert class_fractions == pytest.approx([mix[label] / 118 for label in data.outputs], abs=0.005)


def test_mix_accuracy_weights_recalls_by_mix(data):
    is_d2 = np.array(data.samples.targets) == "D2"
    result = make_mix_results(data, {CNN: Performance(is_d2.astype(float))})[CNN]
    assert class_mix.compute_recalls(result) == dict.fromkeys(CLASSES, 0) | {"D2": 1}
    assert class_mix.estimate_mix_accuracy(result, INFERRED_MIXES["strong"]).value == pytest.approx(44 / 118)
    assert class_mix.estimate_accuracy_bound(result).value == pytest.approx(59 / 118)


@settings(max_examples=20, deadline=None)
@given(st.fixed_dictionaries(dict.fromkeys(CLASSES, st.floats(0, 1))))
def test_best_mix_is_plausible_and_bounds_inferred_mixes(recalls):
    def count_correct(mix):
        return sum(count * recalls[label] for label, count in mix.items())

    best_mix = class_mix.find_best_mix(recalls)
    assert_plausible(best_mix)
    assert count_correct(best_mix) >= max(map(count_correct, INFERRED_MIXES.values())) - 0.05


def test_pass_probability_needs_107_of_118_records():
    correct_counts = np.random.default_rng(0).binomial(118, 0.88, 100_000)
    assert class_mix.compute_pass_probability(0.88) == pytest.approx(np.mean(correct_counts >= 107), abs=0.01)


@pytest.mark.parametrize(
    ("dataset_accuracy", "strong_accuracy", "expected_text"),
    [
        (0.7, 0.75, "none reaches 90%. No other plausible mix reaches it"),
        (0.7, 0.95, "under 1 of 3 mixes (strong)"),
        (0.95, 0.95, "needs no class imbalance"),
    ],
)
def test_finding_follows_results(data, dataset_accuracy, strong_accuracy, expected_text):
    performances = {
        CNN: Performance(dataset_accuracy),
        format_mix_experiment_name(CNN, "strong"): Performance(strong_accuracy),
    }
    conclusion, _ = DGAStudy(data).findings(make_mix_results(data, performances))
    assert expected_text in conclusion


def test_finding_reports_bound_that_reaches_paper_accuracy(data):
    accuracies = np.where(np.isin(data.samples.targets, ["D2", "T3"]), 1, 0.2)
    results = make_mix_results(data, {CNN: Performance(accuracies)})
    conclusion, _ = DGAStudy(data).findings(results)
    assert "none reaches 90%. The most favorable plausible mix could reach it" in conclusion


def test_untrained_cnn_gives_no_finding(data):
    assert DGAStudy(data).findings(make_mix_results(data, {CNN: Performance(0.2, 0.2)})) == []


def test_dataset_with_other_classes_has_no_mix_experiments():
    study = DGAStudy(make_dataset(PAPER))
    assert not any("mix" in row.name for row in study.rows())
    assert study.findings({}) == []
