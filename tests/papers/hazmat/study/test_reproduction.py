"""Tests of the claims, controls, findings and headline of `reproduce`, on synthetic results."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from common.reporting.claims import FAILS, HOLDS, NO_DIFFERENCE, UNDECIDED, Claim
from common.reporting.html import Table
from papers.hazmat.data.read import BLOCK_SEPARATOR
from papers.hazmat.paper import PAPER
from papers.hazmat.study import controls
from papers.hazmat.study.interpretations import MethodClaims, PaperClaims
from papers.hazmat.study.methods import (
    DROPOUT,
    METHOD_OVERRIDES,
    NO_MASK,
    PSDROPOUT,
    PSDROPOUT_POISSON,
    select_method_results,
)
from papers.hazmat.study.mnist import COMPARED_METHODS, MNIST_RUNS, MnistStudy
from papers.hazmat.study.mnist_task import MnistPaper
from papers.hazmat.study.scene_claims import CLEAN_SCENE, COMPLEX_SCENE
from papers.hazmat.study.scenes import HazmatStudy
from papers.hazmat.study.threshold_sweep import ThresholdSweep
from tests.synthetic_results import SAMPLE_COUNT, Performance, assert_all_hold, make_dataset, make_results

IS_CLEAN = np.arange(SAMPLE_COUNT) < SAMPLE_COUNT // 2
WINNERS = PSDROPOUT, PSDROPOUT_POISSON
CONTROL_EFFECT = "dropout is off half the time"


@pytest.fixture(scope="module")
def study():
    groups = [
        f"{'clean' if is_clean else 'complex'}{BLOCK_SEPARATOR}{i}" for i, is_clean in enumerate(IS_CLEAN)
    ]
    return HazmatStudy(make_dataset(PAPER, groups=groups), PAPER.config().changed({"split.gap": 0}))


@pytest.fixture(scope="module")
def results(study):
    """Return results that agree with the paper, in which the mask causes PSdropout's lead."""
    return make_driving_results(study, WINNERS)


@pytest.fixture(scope="module")
def results_without_mask_effect(study):
    return make_driving_results(study, (*WINNERS, NO_MASK))


def make_history(is_winner):
    """Return falling loss curves. A winner's is the lower and smoother, and dips in masked phases."""
    network = PAPER.config().network
    epochs = np.arange(1, 141)
    is_masked = (epochs - 1) % (network.counting_epochs + network.masked_epochs) >= network.counting_epochs
    if is_winner:
        loss = 0.1 + np.exp(-epochs / 5) - 0.02 * is_masked
    else:
        loss = 0.2 + np.exp(-epochs / 20) + 0.02 * (epochs % 2)
    return {
        "epoch": epochs,
        "loss/train": loss,
        "clean_loss/train": loss / 2,
        "active share/train": 1 - 0.25 * is_masked,
    }


def make_driving_results(study, winners):
    smallest_size, *_ = study.size_experiments.labels
    performances = {
        row.name: Performance(0.1, history=make_history(False), train_accuracy=0.6) for row in study.rows()
    }
    for method in METHOD_OVERRIDES:
        gain = 0.15 if method in winners else 0
        accuracies = dict.fromkeys(study.size_experiments.labels, np.where(IS_CLEAN, 0.55, 0.4) + gain) | {
            smallest_size: np.where(IS_CLEAN, 0.75, 0.6) + gain,
            CLEAN_SCENE: np.where(IS_CLEAN, 0.55, 0.4) + gain,
            # Dropout tests best in the complex scene, and yet transfers worse to the clean one.
            COMPLEX_SCENE: np.where(IS_CLEAN, 0.3 + gain, 0.9 if method == DROPOUT else 0.4 + gain),
        }
        for label, accuracy in accuracies.items():
            if f"{label}, {method}" in performances:
                history = make_history(method in winners)
                performances[f"{label}, {method}"] = Performance(accuracy, history=history)
    performances[f"{CLEAN_SCENE}, ridge on 8x8 thumbnails"].test_accuracy = 0.3
    performances[f"{CLEAN_SCENE}, nearest 8x8 thumbnails"].train_accuracy = 0.9
    return make_results(study, performances)


def select_counted_claims(claims):
    return [claim for claim in claims if claim.is_from_paper]


def test_driving_claims_hold_on_agreeing_results(study, results):
    *claims, test_loss_claim, clean_claim, complex_claim = study.claims(results)
    assert_all_hold([*claims, clean_claim, complex_claim], 26)
    # In the paper, dropout tests best in the complex scene.
    assert [subclaim.verdict for subclaim in test_loss_claim.subclaims] == [HOLDS, FAILS]
    assert len(select_counted_claims(claims)) == 10
    assert not any("only shows" in claim.note for claim in claims)


def test_mnist_claims_hold_on_agreeing_results():
    study = MnistStudy(make_dataset(MnistPaper()), PAPER.config())
    performances = {
        f"{run}, {method}": Performance(
            0.8 if method in WINNERS else 0.7, history=make_history(method in WINNERS)
        )
        for run in MNIST_RUNS
        for method in COMPARED_METHODS
    }
    performances[f"MNIST 1, {DROPOUT}"].test_accuracy = 0.8
    results = make_results(study, performances)
    assert_all_hold(study.claims(results), 14)
    assert "mask helps in 4 of the 4 comparisons" in study.findings(results)[0]
    assert results[f"MNIST 1, {DROPOUT}"].config.optimizer.schedule == "exponential"


def test_main_claims_and_headline_need_only_main_rows(study, results):
    main_results = {name: result for name, result in results.items() if result.row.is_main}
    assert_all_hold(study.main_claims(main_results), 14)
    assert study.headline(main_results).to_dict() == study.headline(results).to_dict()


def test_claim_that_holds_without_mask_says_so(study, results_without_mask_effect):
    counted_claims = select_counted_claims(study.claims(results_without_mask_effect))
    unannotated_texts = [claim.text for claim in counted_claims if CONTROL_EFFECT not in claim.note]
    assert unannotated_texts == [
        f"{COMPLEX_SCENE}: dropout tests best",
        "Accuracy falls as the training set grows",
    ]
    assert all("without a mask gives -0.1" in subclaim.note for subclaim in counted_claims[0].subclaims)


def test_findings_follow_the_control(study, results, results_without_mask_effect):
    mask_finding, control_finding, _ = study.findings(results)
    assert "mask helps in 4 of the 4 comparisons" in mask_finding
    assert control_finding.startswith("None of the 10 ")
    mask_finding, control_finding, _ = study.findings(results_without_mask_effect)
    assert "helps" not in mask_finding
    assert control_finding.startswith("8 of the 10 ")


def test_findings_warn_if_accuracy_and_loss_rank_methods_differently(study, results):
    name = f"{CLEAN_SCENE}, {DROPOUT}"
    # Every output just misses the tolerance, which gives the lowest accuracy and the lowest loss.
    outputs = torch.tensor(study.data.targets + 0.11)
    trials = [(trial, outcome | {"outputs": outputs}) for trial, outcome in results[name].trials]
    *_, caveat = study.findings(results | {name: replace(results[name], trials=trials)})
    assert "and 0.0% for dropout" in caveat
    assert caveat.endswith("and 0.0242.")


@pytest.mark.parametrize(
    ("verdicts", "expected_text"),
    [
        ([NO_DIFFERENCE] * 2, "makes no real difference in all 2 comparisons"),
        ([UNDECIDED] * 2, "has an undecided effect in 2 of the 2 comparisons"),
        ([NO_DIFFERENCE, FAILS], "does harm in 1 and makes no real difference in 1 of the 2 comparisons"),
    ],
)
def test_mask_finding_counts_each_verdict(verdicts, expected_text):
    assert controls.describe_mask_verdicts(verdicts) == expected_text


def test_only_recipe_interpretation_is_counted():
    def build_claims(method):
        return MethodClaims([Claim("It wins", "stated", HOLDS if method == PSDROPOUT else FAILS)])

    counted_claim, poisson_claim = PaperClaims.from_builder(build_claims, CONTROL_EFFECT).to_list()
    assert (counted_claim.verdict, counted_claim.is_from_paper) == (HOLDS, True)
    assert (poisson_claim.verdict, poisson_claim.is_from_paper) == (FAILS, False)
    assert FAILS in counted_claim.note


def test_paper_effect_on_loss_is_relative_to_our_dropout(study, results):
    comparison = study.claims(results)[0].subclaims[0].comparison
    assert comparison.paper_effect / comparison.second.value == pytest.approx(0.122 / 0.129 - 1)


def test_headline_has_strongest_baseline_of_each_split(study, results):
    headline = study.headline(results)
    assert headline.baseline.name == "nearest 8x8 thumbnails"
    assert headline.new_group_baseline.name == "ridge on 8x8 thumbnails"
    mean_squared_error = results[f"{CLEAN_SCENE}, {PSDROPOUT}"].score().value
    assert headline.new_group_estimate.value == pytest.approx(2 * mean_squared_error)
    assert "cannot be compared" in headline.outcome


def test_sweep_selects_each_seeds_threshold_by_validation_loss(study, results):
    validation_indices = np.arange(0, 100, 2)
    targets = torch.tensor(study.data.targets)

    def make_candidate(result, best_seed):
        """Return `result`, exact on validation under `best_seed` and on test under the others."""
        trials = []
        for trial, outcome in result.trials:
            outputs = targets + 0.1
            exact_indices = validation_indices if trial.config.seed == best_seed else trial.split.test
            outputs[exact_indices] = targets[exact_indices]
            split = trial.split._replace(validation=validation_indices)
            trials.append((replace(trial, split=split), outcome | {"outputs": outputs}))
        return replace(result, trials=trials)

    swept_results = ThresholdSweep.from_results(results, CLEAN_SCENE).candidates
    candidates = list(map(make_candidate, swept_results, (1, None, 2, 0)))
    methods = {**select_method_results(results, CLEAN_SCENE), PSDROPOUT: candidates[0]}
    summary = ThresholdSweep(methods, candidates).summarize()
    assert "validation frames (0.4, 0.01, 0.2), the mask lowers the test loss" in summary


def test_sweep_table_has_masked_fraction_of_each_threshold(results):
    section = ThresholdSweep.from_results(results, CLEAN_SCENE).build_section()
    (table,) = (block for block in section.blocks if isinstance(block, Table))
    percents = {name: float(percent_text.removesuffix("%")) for name, percent_text, *_ in table.rows}
    swept_names = "p0 = 0", "p0 = 0.01", "p0 = 0.1", "p0 = 0.2", "p0 = 0.4"
    assert percents == pytest.approx(dict.fromkeys(swept_names, 25) | {DROPOUT: 0, "no dropout": 0}, abs=0.3)
