"""On results that agree with every claim, every claim holds. One with swapped arguments would not."""

import numpy as np
import pytest

from common.reporting.claims import FAILS, HOLDS
from common.reporting.intervals import Estimate
from common.study.results import Result
from papers.weldpool.paper import PAPER
from papers.weldpool.study import anomaly, claims, comparison
from papers.weldpool.study.experiments import BP, BY_RUN, CNN, SHAPE_NEIGHBOR, THUMBNAILS
from tests.synthetic_results import Performance, assert_all_hold, make_dataset, make_outputs, make_results


def make_history(epochs_to_converge):
    epochs = np.arange(1, 31)
    return {"epoch": epochs, "accuracy/train": 0.9 * np.minimum(epochs / epochs_to_converge, 1)}


@pytest.fixture
def study(monkeypatch):
    cpu_times = [Estimate.from_repeats([1, 1.1, 0.9]), Estimate.from_repeats([2, 2.2, 1.9])]
    monkeypatch.setattr(claims, "measure_cpu_times", lambda modules, raw_frames: cpu_times)
    monkeypatch.setattr(Result, "load_module", lambda result: None)
    study = claims.WeldPoolStudy(make_dataset(PAPER), epochs=30)
    study.has_pairs = True
    return study


def make_paper_results(study, best_bp_accuracy=0.8, thumbnail_accuracy=0.6):
    best_outputs = {
        "train": make_outputs(study.data, 0.92),
        "test": make_outputs(study.data, best_bp_accuracy),
    }
    performances = {
        CNN: Performance(0.9, 0.99, history=make_history(5)),
        BP: Performance(0.7, 0.9, history=make_history(20), probe_outputs=best_outputs),
        THUMBNAILS: Performance(thumbnail_accuracy),
        CNN + BY_RUN: Performance(0.7),
        BP + BY_RUN: Performance(0.6),
        SHAPE_NEIGHBOR + BY_RUN: Performance(0.6),
    }
    return make_results(study, performances)


def test_paper_claims_hold_on_agreeing_results(study):
    assert_all_hold(study.claims(make_paper_results(study)), 10)


def test_accuracy_claim_scores_bp_at_best_epoch(study):
    test_claim, train_claim, *_ = study.claims(make_paper_results(study, best_bp_accuracy=0.99))
    assert test_claim.verdict == FAILS
    assert train_claim.verdict == HOLDS
    assert test_claim.comparison.paper_effect == pytest.approx(0.127)


def test_headline_shows_strongest_baseline_of_each_protocol(study):
    headline = study.headline(make_paper_results(study))
    assert headline.baseline.name == THUMBNAILS
    assert headline.new_group_baseline.name == SHAPE_NEIGHBOR


def test_main_rows_suffice_for_headline_and_main_claims(study):
    results = {name: result for name, result in make_paper_results(study).items() if result.row.is_main}
    assert_all_hold(study.main_claims(results), 4)
    assert study.headline(results).baseline.name == THUMBNAILS


@pytest.mark.parametrize(
    ("thumbnail_accuracy", "verb", "is_lead_dismissed"),
    [(0.6, "beats", False), (0.86, "beats", False), (0.9, "matches", True), (0.97, "loses to", True)],
)
def test_finding_follows_thumbnail_verdict(study, thumbnail_accuracy, verb, is_lead_dismissed):
    (finding,) = study.findings(make_paper_results(study, thumbnail_accuracy=thumbnail_accuracy))
    assert f"CNN-M {verb} the thumbnails" in finding
    assert ("no evidence" in finding) == is_lead_dismissed


def test_comparison_claim_holds_on_agreeing_results():
    study = comparison.Comparison(make_dataset(PAPER))
    assert_all_hold(study.claims(make_results(study, {comparison.BEST: Performance(0.7)})), 1)


def test_anomaly_claims_hold_on_agreeing_results():
    study = anomaly.AnomalyStudy(make_dataset(PAPER, ("good", "burn through")))
    study._throughputs = Estimate.from_repeats([20, 21, 22]), Estimate.from_repeats([10, 12, 11])
    performances = {anomaly.ANOMALY: Performance(0.9), anomaly.AUGMENTED_BASELINE: Performance(0.7)}
    anomaly_claims = study.claims(make_results(study, performances))
    assert_all_hold(anomaly_claims, 3)
    strongest, weaker, _ = (claim.comparison.second.value for claim in anomaly_claims)
    assert strongest > weaker
    assert "our views and pooling" in anomaly_claims[0].text
