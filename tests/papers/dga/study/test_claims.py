"""Tests that every claim holds on synthetic results that agree with it, which detects swapped arguments."""

import numpy as np
import pytest

from common.data.dataset import open_data
from common.reporting.claims import HOLDS, UNDECIDED
from papers.dga.paper import PAPER
from papers.dga.study import class_mix, comparison, experiments
from papers.dga.study.claims import DGAStudy, _evaluate_learning_rate_claims
from papers.dga.study.experiments import format_kernel_count_name, format_learning_rate_name
from papers.dga.study.subsample import SUBSAMPLED, SUBSAMPLED_AS_FRACTIONS, UncleanedLiteratureStudy
from tests.synthetic_results import Performance, assert_all_hold, make_dataset, make_results


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated")  # The ratio methods need real gas concentrations.


@pytest.fixture(scope="module")
def agreeing_results(data):
    purity = np.linspace(0.99, 1, len(data.samples))
    performances = {
        experiments.CNN: Performance(0.98, 1, probe_outputs={"purity": purity}),
        experiments.BPNN: Performance(0.65, 1),
        experiments.SVM: Performance(0.4, 0.7),
        experiments.TREES_ON_FRACTIONS: Performance(0.7),
        experiments.TREES_ON_CONCENTRATIONS: Performance(0.85),
        SUBSAMPLED: Performance(0.8, 0.95),
        SUBSAMPLED_AS_FRACTIONS: Performance(0.6, 0.8),
        experiments.REFERENCE: Performance(0.8, 0.98),
        experiments.KERNEL_SIZE_2: Performance(0.8, 0.88),
        experiments.KERNEL_SIZE_3: Performance(0.8, 0.75),
        experiments.KERNEL_SIZE_3_FLOOR: Performance(0.8, 0.75),
        experiments.AVERAGE_POOLING: Performance(0.6, 0.8),
        experiments.TWO_LAYERS_A: Performance(0.8),
        experiments.TWO_LAYERS_B: Performance(0.8),
        format_kernel_count_name(1): Performance(0.6, 0.8),
        format_kernel_count_name(3): Performance(0.8, 0.8),
        format_kernel_count_name(4): Performance(0.8, 0.8),
        format_kernel_count_name(8): Performance(0.8, 0.85),
        format_kernel_count_name(13): Performance(0.8, 0.95),
        format_kernel_count_name(30): Performance(0.8, 0.98),
    }
    accuracies_by_rate = {0.1: (0.2, 0.35), 0.01: (0.4, 0.55), 0.001: (0.6, 0.75), 0.0001: (0.9, 0.9)}
    for learning_rate, accuracies in accuracies_by_rate.items():
        for dropout, accuracy in zip(experiments.DROPOUT_PROBABILITIES, accuracies, strict=True):
            performances[format_learning_rate_name(learning_rate, dropout)] = Performance(accuracy)
    for mix_name in class_mix.INFERRED_MIXES:
        performances[class_mix.format_mix_experiment_name(experiments.CNN, mix_name)] = Performance(0.98)
    performances["Nearest neighbor"] = Performance(0.7)
    performances["5 nearest neighbors" + experiments.UNSEEN_SUFFIX] = Performance(0.6)
    return make_results(DGAStudy(data), performances)


@pytest.fixture(scope="module")
def agreeing_claims(data, agreeing_results):
    return DGAStudy(data).claims(agreeing_results)


def test_paper_claims_hold_on_agreeing_results(agreeing_claims):
    assert_all_hold(agreeing_claims, 25)


def test_margins_follow_paper_effects(agreeing_claims):
    (recall_claim,) = (claim for claim in agreeing_claims if "recalls D1" in claim.text)
    assert [comparison.margin for comparison in recall_claim.list_comparisons()] == [0.125, 0.25]


def test_headline_has_strongest_trivial_baselines_and_needs_only_main_rows(data, agreeing_results):
    study = DGAStudy(data)
    main_results = {name: result for name, result in agreeing_results.items() if result.row.is_main}
    headline = study.headline(main_results)
    assert headline.baseline.name == "nearest neighbor"
    assert headline.new_group_baseline.name == "5 nearest neighbors"
    assert len(headline.baseline.estimate.by_seed) == len(headline.estimate.by_seed)
    assert len(headline.new_group_baseline.estimate.by_seed) == len(headline.new_group_estimate.by_seed)
    assert_all_hold(study.main_claims(main_results), 9)


@pytest.mark.parametrize(("learning_rate", "expected_verdict"), [(0.1, HOLDS), (0.001, UNDECIDED)])
def test_collapse_is_evidence_only_at_highest_learning_rate(
    data, agreeing_results, learning_rate, expected_verdict
):
    names = [format_learning_rate_name(learning_rate, dropout) for dropout in (0.1, 0.5)]
    collapsed_results = make_results(DGAStudy(data), dict.fromkeys(names, Performance(0.15, 0.15)))
    results = agreeing_results | {name: collapsed_results[name] for name in names}
    rate_claim, *_ = _evaluate_learning_rate_claims(results)
    assert rate_claim.verdict == expected_verdict


def test_uncleaned_literature_claim_holds_on_agreeing_results():
    study = UncleanedLiteratureStudy(make_dataset(PAPER))
    assert_all_hold(study.claims(make_results(study, {SUBSAMPLED: Performance(0.97)})), 1)


def test_comparison_claims_hold_on_agreeing_results():
    study = comparison.Comparison(make_dataset(PAPER, source="literature"))
    performances = {
        comparison.BEST: Performance(0.9),
        comparison.EXTRA_TREES: Performance(0.8),
        comparison.BEST + experiments.UNSEEN_SUFFIX: Performance(0.7),
        comparison.EXTRA_TREES + experiments.UNSEEN_SUFFIX: Performance(0.6),
    }
    assert_all_hold(study.claims(make_results(study, performances)), 2)
