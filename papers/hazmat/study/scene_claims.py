"""The paper's claims on the clean and the complex scene."""

from dataclasses import replace

import numpy as np

from common.reporting.claims import Claim, combine_claims, mark_as_extra
from common.reporting.intervals import PERCENT
from papers.hazmat.study import loss_claims
from papers.hazmat.study.controls import ConditionResults, compare_test_scores
from papers.hazmat.study.interpretations import MethodClaims
from papers.hazmat.study.loss_claims import NOT_ASKED, PaperValues
from papers.hazmat.study.methods import (
    DROPCONNECT,
    DROPOUT,
    PSDROPOUT,
    MethodResults,
    compare_accuracy,
    pair_results,
)
from papers.hazmat.study.metrics import LOSS_UNIT, estimate_accuracy, estimate_loss

CLEAN_SCENE = "Clean scene"
COMPLEX_SCENE = "Complex scene"
# The paper gives these for its curves of the clean scene.
PAPER_MIN_LOSSES = PaperValues(psdropout=0.122, dropout=0.129)
PAPER_MIN_LOSS_STEPS = PaperValues(psdropout=4900, dropout=6700)
PAPER_FINAL_LOSSES = PaperValues(psdropout=0.135, dropout=0.14)


def build_scene_claims(scenes: ConditionResults, transfers: ConditionResults, method: str) -> MethodClaims:
    """Build the claims that `scenes` can test, with `method` in the role of PSdropout.

    `transfers` has each scene's results on the other scene, by direction.
    """
    accuracy_claim = compare_accuracy(CLEAN_SCENE, scenes[CLEAN_SCENE], method, DROPOUT)
    credited_claims = [
        *_build_loss_claims(scenes, method),
        replace(accuracy_claim, text=f"{CLEAN_SCENE}: PSdropout tests better than dropout"),
    ]
    if COMPLEX_SCENE not in scenes:
        return MethodClaims(credited_claims)
    transfer_claim = combine_claims(
        "PSdropout transfers to the other scene better than dropout",
        "its table 5",
        [compare_accuracy(direction, methods, method, DROPOUT) for direction, methods in transfers.items()],
    )
    complex_claim = combine_claims(
        f"{COMPLEX_SCENE}: dropout tests best",
        "its table 4",
        [
            compare_accuracy(COMPLEX_SCENE, scenes[COMPLEX_SCENE], DROPOUT, name)
            for name in (method, DROPCONNECT)
        ],
    )
    return MethodClaims([*credited_claims, transfer_claim], [complex_claim])


def compare_test_losses(scenes: ConditionResults) -> Claim:
    """Return the extra claim that PSdropout beats dropout in the test loss, where the paper uses accuracy."""
    subclaims = [
        compare_test_scores(scene, *pair_results(methods, PSDROPOUT, DROPOUT))
        for scene, methods in scenes.items()
    ]
    return mark_as_extra(combine_claims("PSdropout has a lower test loss than dropout", NOT_ASKED, subclaims))


def summarize_metric_disagreement(clean_results: MethodResults) -> list[str]:
    """Return a caveat if accuracy and the test loss rank PSdropout and dropout in opposite orders."""
    pair = pair_results(clean_results, PSDROPOUT, DROPOUT)
    accuracies = [estimate_accuracy(result).value for result in pair]
    losses = [estimate_loss(result).value for result in pair]
    if np.ptp(accuracies) == 0 or np.argmax(accuracies) == np.argmin(losses):
        return []
    psdropout_accuracy, dropout_accuracy = map(PERCENT.format_value, accuracies)
    psdropout_loss, dropout_loss = map(LOSS_UNIT.format_value, losses)
    return [
        "The verdicts on which method tests better depend on the metric. They use accuracy, which on the "
        f"clean scene is {psdropout_accuracy} for PSdropout and {dropout_accuracy} for dropout. The test "
        f"loss ranks the two in the opposite order: {psdropout_loss} and {dropout_loss}."
    ]


def _build_loss_claims(scenes: ConditionResults, method: str) -> list[Claim]:
    clean_arguments = CLEAN_SCENE, scenes[CLEAN_SCENE], method
    # On the clean scene, the paper's DropConnect reaches the same loss as PSdropout.
    min_loss_claims = [loss_claims.compare_min_loss(*clean_arguments, DROPOUT, PAPER_MIN_LOSSES)]
    if COMPLEX_SCENE in scenes:
        min_loss_claims += [
            loss_claims.compare_min_loss(COMPLEX_SCENE, scenes[COMPLEX_SCENE], method, baseline)
            for baseline in (DROPOUT, DROPCONNECT)
        ]
    phase_claims = [
        claim
        for scene, methods in scenes.items()
        for claim in loss_claims.compare_phase_losses(scene, methods[method])
    ]
    scope = "In each scene" if COMPLEX_SCENE in scenes else "In the clean scene"
    return [
        combine_claims(
            f"{scope}, PSdropout reaches a loss that dropout does not",
            "0.12 and 0.13; DropConnect only the first",
            min_loss_claims,
        ),
        combine_claims(
            "The loss falls in masked phases, and rebounds in dropout phases",
            "its figures 5 and 6",
            phase_claims,
        ),
        combine_claims(
            f"{CLEAN_SCENE}: PSdropout gets there sooner than dropout, and ends lower",
            "its loss curves",
            [
                loss_claims.compare_steps_to_loss(*clean_arguments, DROPOUT, PAPER_MIN_LOSS_STEPS),
                loss_claims.compare_final_loss(*clean_arguments, PAPER_FINAL_LOSSES),
            ],
        ),
        loss_claims.compare_loss_fluctuation(*clean_arguments),
    ]
