from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.reporting.claims import HOLDS, UNDECIDED, combine_claims, create_untestable_claim, higher
from common.reporting.intervals import Estimate, create_weighted_mean
from common.reporting.undecided import explain_undecided_claims

ZERO = Estimate.from_exact_value(0)


def compare_accuracies(repeat_count):
    """Return a claim with a lead of 5 points, on 100 samples that are repeated `repeat_count` times."""
    indices = np.arange(100 * repeat_count)
    estimates = [
        Estimate.from_samples(indices, [(indices, create_weighted_mean(is_correct))] * 3, (0, 1))
        for is_correct in (indices % 100 >= 10, indices % 100 < 85)
    ]
    return higher("leads", "", *estimates)


def test_required_group_count_decides_claim():
    (explanation,) = explain_undecided_claims([compare_accuracies(1)])
    assert explanation == ("leads", "too few test groups", "500 test groups instead of 100")
    assert compare_accuracies(3).verdict == UNDECIDED
    assert compare_accuracies(5).verdict == HOLDS


def test_seed_variance_requires_only_seeds():
    claim = higher("leads", "", Estimate.from_repeats([0.0, 0.1, 0.2]), ZERO)
    assert explain_undecided_claims([claim]) == [("leads", "too few seeds", "9 seeds instead of 3")]


def test_combined_claim_requires_data_for_its_undecided_subclaim():
    claim = combine_claims("both", "", [compare_accuracies(5), compare_accuracies(1)])
    assert explain_undecided_claims([claim])[0].requirement == "500 test groups instead of 100"


@pytest.mark.parametrize(
    ("claim", "expected_cause"),
    [
        (higher("", "", Estimate.from_repeats([0.5]), ZERO), "one seed gives no variance"),
        (
            higher("", "", replace(Estimate.from_repeats([0.5, 0.6]), invalid_reason="underfit"), ZERO),
            "underfit",
        ),
        (create_untestable_claim("", "", "no second scene"), "no second scene"),
    ],
)
def test_claim_that_no_interval_can_decide_names_its_cause(claim, expected_cause):
    assert explain_undecided_claims([claim])[0].cause == expected_cause


def test_decided_claim_has_no_explanation():
    assert explain_undecided_claims([compare_accuracies(5)]) == []


@given(st.lists(st.integers(0, 100), min_size=3, max_size=8, unique=True), st.integers(2, 20))
def test_extrapolation_keeps_value_and_narrows_interval(values, factor):
    estimate = Estimate.from_repeats(values, (-np.inf, np.inf))
    extrapolated = estimate.extrapolate(1, factor)
    assert extrapolated.value == pytest.approx(estimate.value)
    assert np.ptp(extrapolated.interval) < np.ptp(estimate.interval) / np.sqrt(factor)
