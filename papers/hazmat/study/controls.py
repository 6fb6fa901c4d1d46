"""The comparisons of PSdropout with the two controls that the paper lacks: no mask, and no dropout."""

from collections import Counter
from collections.abc import Mapping, Sequence

from common.config import Config
from common.reporting.claims import (
    FAILS,
    HOLDS,
    NO_DIFFERENCE,
    Claim,
    combine_claims,
    higher,
    lower,
    mark_as_extra,
)
from common.reporting.intervals import PERCENT, Estimate
from common.study.results import Result
from papers.hazmat.study.loss_claims import NOT_ASKED, estimate_min_loss
from papers.hazmat.study.methods import (
    DROPOUT,
    NO_DROPOUT,
    NO_MASK,
    PSDROPOUT,
    MethodResults,
    get_network_config,
    pair_results,
)
from papers.hazmat.study.metrics import LOSS_UNIT, estimate_loss

CONTROL_PHRASES = {NO_MASK: "its control without a mask", NO_DROPOUT: "no dropout"}
# The results of each method, by the name of a scene or of an MNIST run.
ConditionResults = Mapping[str, MethodResults]


def describe_control_effect(config: Config) -> str:
    """Return the only difference between dropout and PSdropout without a mask."""
    network_config = get_network_config(config)
    masked_fraction = network_config.masked_epochs / (
        network_config.counting_epochs + network_config.masked_epochs
    )
    fraction_text = "half" if masked_fraction == 0.5 else f"{masked_fraction:.0%} of"
    return f"dropout is off {fraction_text} the time"


def estimate_masked_fraction(result: Result) -> Estimate:
    """Estimate the fraction of dense units that PSdropout masks at the end of training."""
    _, active_fractions = result.get_epoch_curve("active share/train")
    return result.estimate_over_seeds(1 - active_fractions[:, -1])


def compare_test_scores(text: str, first: Result, second: Result) -> Claim:
    """Return the claim that `first` has the lower test loss or, on MNIST, the higher test accuracy."""
    if first.data.paper.quantities:
        return lower(text, NOT_ASKED, estimate_loss(first), estimate_loss(second), unit=LOSS_UNIT)
    return higher(text, NOT_ASKED, first.score(), second.score())


def compare_with_control(conditions: ConditionResults, control: str) -> list[Claim]:
    """Return the extra claims that PSdropout beats `control`, in the training loss and on the test split."""
    training_claims = []
    test_claims = []
    for condition, methods in conditions.items():
        pair = pair_results(methods, PSDROPOUT, control)
        training_claims.append(lower(condition, NOT_ASKED, *map(estimate_min_loss, pair), unit=LOSS_UNIT))
        test_claims.append(compare_test_scores(condition, *pair))
    is_regression = bool(next(iter(conditions.values()))[PSDROPOUT].data.paper.quantities)
    test_phrase = "has a lower test loss" if is_regression else "has a higher test accuracy"
    return [
        mark_as_extra(
            combine_claims(f"PSdropout {phrase} than {CONTROL_PHRASES[control]}", NOT_ASKED, claims)
        )
        for phrase, claims in (("reaches a lower training loss", training_claims), (test_phrase, test_claims))
    ]


def build_control_claims(conditions: ConditionResults) -> list[Claim]:
    return [claim for control in CONTROL_PHRASES for claim in compare_with_control(conditions, control)]


def summarize_mask_effect(conditions: ConditionResults, data_label: str) -> str:
    """Return whether the mask has an effect, followed by the lowest losses of the first condition."""
    verdicts = [
        subclaim.verdict
        for claim in compare_with_control(conditions, NO_MASK)
        for subclaim in claim.subclaims
    ]
    condition, methods = next(iter(conditions.items()))
    min_losses = {
        name: LOSS_UNIT.format_value(estimate_min_loss(result).value) for name, result in methods.items()
    }
    threshold = get_network_config(methods[PSDROPOUT].config).threshold
    masked_percent = PERCENT.format_value(estimate_masked_fraction(methods[PSDROPOUT]).value)
    return (
        f"On {data_label}, PSdropout's mask {describe_mask_verdicts(verdicts)} with p0 = 0, which masks no "
        f"unit. They cover the training loss and the test score. {condition}: p0 = {threshold:g} masks "
        f"{masked_percent} of the dense units, and the lowest training loss is {min_losses[PSDROPOUT]}. That "
        f"loss is {min_losses[NO_MASK]} without a mask, {min_losses[DROPOUT]} with dropout, and "
        f"{min_losses[NO_DROPOUT]} with no dropout at all."
    )


def describe_mask_verdicts(verdicts: Sequence[str]) -> str:
    """Return the predicate of the finding. An undecided comparison never counts as an absent effect."""
    counts = Counter(verdicts)
    if counts[NO_DIFFERENCE] == len(verdicts):
        return f"makes no real difference in all {len(verdicts)} comparisons"
    phrases = {HOLDS: "helps", FAILS: "does harm", NO_DIFFERENCE: "makes no real difference"}
    parts = [f"{phrase} in {counts.pop(verdict)}" for verdict, phrase in phrases.items() if verdict in counts]
    parts += [f"has an undecided effect in {count}" for count in counts.values()]
    return f"{' and '.join(parts)} of the {len(verdicts)} comparisons"
