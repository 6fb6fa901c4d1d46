from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from common.reporting.claims import (
    FAILS,
    HOLDS,
    NO_DIFFERENCE,
    UNDECIDED,
    combine_claims,
    higher,
    lower,
    same,
)
from common.reporting.evaluation import compute_calibration_error
from common.reporting.intervals import AREA, PERCENT, PLAIN, Estimate, create_weighted_mean


def estimate_accuracy(groups, *is_correct_by_seed):
    return Estimate.from_samples(
        groups,
        [(np.arange(len(groups)), create_weighted_mean(is_correct)) for is_correct in is_correct_by_seed],
        (0, 1),
    )


def test_from_repeats_gives_student_t_interval():
    values = [3.0, 4.0, 4.5]
    expected = stats.t.interval(0.95, 2, np.mean(values), stats.sem(values))
    assert Estimate.from_repeats(values).interval == pytest.approx(expected)


def test_interval_has_nominal_coverage_with_grouped_samples():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 15)
    intervals = [
        estimate_accuracy(groups, rng.random(300) < rng.beta(1.4, 0.6, 20)[groups]).interval
        for _ in range(300)
    ]
    assert 0.91 <= np.mean([low <= 0.7 <= high for low, high in intervals]) <= 0.98


def test_interval_of_perfect_accuracy_is_exact_binomial_bound():
    assert estimate_accuracy(np.repeat(np.arange(5), 100), np.ones(500)).interval == pytest.approx(
        (0.478, 1), abs=1e-3
    )


def test_paired_claim_holds_despite_overlapping_intervals():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 50)
    uniform_draws = rng.random(1000)
    group_accuracy = rng.uniform(0.2, 0.9, 20)[groups]
    better = estimate_accuracy(groups, *[uniform_draws < group_accuracy + 0.05] * 3)
    worse = estimate_accuracy(groups, *[uniform_draws < group_accuracy] * 3)
    assert better.interval[0] < worse.interval[1]
    assert higher("", "", better, worse).verdict == HOLDS


@pytest.mark.parametrize(
    ("differences", "verdicts"),
    [
        ([0.10, 0.11, 0.12], (HOLDS, FAILS, FAILS)),
        ([-0.10, -0.11, -0.12], (FAILS, HOLDS, FAILS)),
        ([-0.10, 0.0, 0.12], (UNDECIDED, UNDECIDED, UNDECIDED)),
        ([-0.001, 0.0, 0.001], (NO_DIFFERENCE, NO_DIFFERENCE, HOLDS)),
        ([0.001, 0.0011, 0.0012], (NO_DIFFERENCE, NO_DIFFERENCE, HOLDS)),
        ([0.1, 0.1, 0.1], (UNDECIDED, UNDECIDED, UNDECIDED)),
    ],
)
def test_verdicts_follow_documented_rule(differences, verdicts):
    claim_arguments = (
        "",
        "",
        Estimate.from_repeats(0.5 + np.array(differences)),
        Estimate.from_repeats([0.5] * 3),
    )
    assert (
        higher(*claim_arguments).verdict,
        lower(*claim_arguments).verdict,
        same(*claim_arguments).verdict,
    ) == verdicts


def test_calibration_error_matches_worked_example():
    assert compute_calibration_error(
        np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 1, 0, 0])
    ) == pytest.approx(0.3)


def test_single_repeat_is_undecided_unless_exact():
    assert higher("", "", Estimate.from_repeats([2.0]), Estimate.from_repeats([1.0])).verdict == UNDECIDED
    assert higher("", "", Estimate.from_exact_value(2), Estimate.from_exact_value(1)).verdict == HOLDS


def test_claim_is_undecided_with_one_seed_or_invalid_estimate():
    rng = np.random.default_rng(0)
    groups = np.arange(500)
    strong_runs, weak_runs = ([rng.random(500) < probability for _ in range(3)] for probability in (0.9, 0.3))
    assert (
        higher("", "", estimate_accuracy(groups, *strong_runs), estimate_accuracy(groups, *weak_runs)).verdict
        == HOLDS
    )
    assert (
        higher(
            "", "", estimate_accuracy(groups, strong_runs[0]), estimate_accuracy(groups, weak_runs[0])
        ).verdict
        == UNDECIDED
    )
    claim = higher(
        "",
        "",
        estimate_accuracy(groups, *strong_runs),
        replace(estimate_accuracy(groups, *weak_runs), invalid_reason="it is underfit"),
    )
    assert (claim.verdict, claim.note) == (UNDECIDED, "it is underfit")


def test_identical_predictions_on_few_groups_are_undecided():
    def get_verdict(groups):
        return higher("", "", *[estimate_accuracy(groups, *[np.arange(1000) % 10 > 0] * 3)] * 2).verdict

    assert (get_verdict(np.arange(1000) // 100), get_verdict(np.arange(1000))) == (UNDECIDED, NO_DIFFERENCE)


@pytest.mark.parametrize(("seed_count", "seed_std"), [(2, 0.4), (3, 0.4), (3, 0), (8, 0.2)])
def test_false_positive_rate_of_verdicts_is_bounded(seed_count, seed_std):
    """Give each model independent noise for each group and for each seed."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 15)

    def simulate_model(group_logits):
        model_logits = group_logits + rng.normal(0, 0.5, 20)
        seed_probabilities = (
            expit(model_logits[groups] + rng.normal(0, seed_std)) for _ in range(seed_count)
        )
        return estimate_accuracy(
            groups, *(rng.random(300) < probabilities for probabilities in seed_probabilities)
        )

    verdicts = [
        higher("", "", simulate_model(group_logits), simulate_model(group_logits)).verdict
        for group_logits in rng.normal(1, 1, (300, 20))
    ]
    assert np.isin(verdicts, (HOLDS, FAILS)).mean() <= 0.07


@pytest.mark.parametrize("group_count", [4, 20])
def test_interval_has_nominal_coverage_with_skewed_errors(group_count):
    rng = np.random.default_rng(0)
    groups = np.arange(group_count)
    intervals = [
        Estimate.from_samples(groups, [(groups, create_weighted_mean(errors))], (0, np.inf)).interval
        for errors in rng.lognormal(0, 1, (600, group_count))
    ]
    assert 0.93 <= np.mean([low <= np.exp(0.5) <= high for low, high in intervals]) <= 0.98


@pytest.mark.parametrize(
    ("means", "verdict"),
    [((0.2, 0.2), HOLDS), ((0.2, -0.2), FAILS), ((0.2, 0), NO_DIFFERENCE), ((0.2, -0.0135), UNDECIDED)],
)
def test_combined_claim_holds_only_if_all_subclaims_hold(means, verdict):
    """In the last case, the second subclaim fails alone, but not after the Bonferroni correction."""
    seed_offsets = np.array([-0.005, 0, 0.005])
    baseline = Estimate.from_repeats([0.5] * 3)
    subclaims = [higher("", "", Estimate.from_repeats(0.5 + mean + seed_offsets), baseline) for mean in means]
    assert combine_claims("", "", subclaims).verdict == verdict


@pytest.mark.parametrize(
    ("unit", "paper_effect", "expected_margin"),
    [
        (PERCENT, None, 0.02),
        (AREA, 0.01, 0.02),
        (PERCENT, -0.2, 0.05),
        (PLAIN, None, 0.025),
        (PLAIN, 0.4, 0.1),
    ],
)
def test_margin_is_larger_of_minimum_and_quarter_of_paper_effect(unit, paper_effect, expected_margin):
    estimate = Estimate.from_exact_value(0.5)
    claim = higher("", "", estimate, estimate, unit=unit, paper_effect=paper_effect)
    assert claim.comparison.margin == pytest.approx(expected_margin)


def test_claim_reports_whether_paper_effect_is_inside_interval():
    estimates = Estimate.from_repeats([0.59, 0.6, 0.61]), Estimate.from_repeats([0.5] * 3)
    claims = [higher("", "", *estimates, paper_effect=effect) for effect in (0.11, 0.2, None)]
    texts = [claim.paper_effect_text for claim in (*claims, combine_claims("", "", claims))]
    assert texts == ["+11.0 points: inside", "+20.0 points: outside", "not given", "inside in 1 of 2"]


@pytest.mark.parametrize(
    ("first_reason", "second_reason", "is_about_trainability", "expected_verdict"),
    [
        ("", "collapsed", True, HOLDS),
        ("", "collapsed", False, UNDECIDED),
        ("collapsed", "collapsed", True, UNDECIDED),
    ],
)
def test_collapse_is_evidence_only_about_trainability_and_beside_trained_network(
    first_reason, second_reason, is_about_trainability, expected_verdict
):
    first = replace(Estimate.from_repeats([0.8, 0.81, 0.82]), invalid_reason=first_reason)
    second = replace(Estimate.from_repeats([0.1] * 3), invalid_reason=second_reason)
    claim = higher("", "", first, second, is_about_trainability=is_about_trainability)
    assert claim.verdict == expected_verdict
    assert "collapsed" in claim.note
