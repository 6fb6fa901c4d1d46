"""A paper's claims, and the rules that give each one its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from common.reporting.intervals import CONFIDENCE, PERCENT, Estimate, Unit

HOLDS = "holds"
FAILS = "does not hold"
NO_DIFFERENCE = "no real difference"
UNDECIDED = "undecided"
VERDICTS = HOLDS, FAILS, NO_DIFFERENCE, UNDECIDED
# The `paper_value` of a claim that this project makes about its own recipes.
OURS = "our own claim"
RESULTS_FORMAT = 3
MIN_PROPORTION_MARGIN = 0.02
MIN_RELATIVE_MARGIN = 0.05
PAPER_EFFECT_MARGIN_FRACTION = 0.25
VERDICT_RULE = (
    "A verdict follows from the 95% interval of a paired difference, which includes the variance across test "
    "groups and across seeds. Each claim has a margin, the smallest difference of practical importance: a "
    "quarter of the difference that the paper reports, but at least 2 points for a proportion and 5% for any "
    "other metric. If the interval lies within the margin, there is no real difference. "
    "Otherwise a claim that one method beats another holds if the interval lies on the claimed side of zero, "
    "and does not hold if it lies on the other. A claim that two methods are the same holds if the interval "
    "lies within the margin, and does not hold if it lies entirely outside. Anything else is undecided, as "
    "is a claim that rests on one seed, or on an untrained network unless it is about failing to train."
)

ComparisonKind = Literal["higher", "lower", "same", "different"]


@dataclass(frozen=True)
class Comparison:
    """A paired comparison of two estimates. `kind` is what is claimed of `first` relative to `second`."""

    kind: ComparisonKind
    first: Estimate
    second: Estimate
    effect: Estimate  # The paired difference, `first - second`.
    unit: Unit
    paper_effect: float | None  # The same difference in the paper, if it gives one.

    @property
    def margin(self) -> float:
        """Return the smallest difference of practical importance."""
        min_margin = MIN_RELATIVE_MARGIN * abs(self.second.value)
        if self.unit.is_proportion:
            min_margin = MIN_PROPORTION_MARGIN
        return max(min_margin, PAPER_EFFECT_MARGIN_FRACTION * abs(self.paper_effect or 0))

    @property
    def contains_paper_effect(self) -> bool | None:
        """Return whether the effect's interval contains the paper's, or None if the paper gives none."""
        low, high = self.effect.interval
        return None if self.paper_effect is None else bool(low <= self.paper_effect <= high)

    @property
    def undecided_reason(self) -> str:
        """Return why no verdict is possible regardless of the interval, or an empty string."""
        effect = self.effect
        if effect.invalid_reason:
            return effect.invalid_reason
        return "" if effect.is_exact or len(effect.by_seed) > 1 else "one seed gives no variance"

    @property
    def effect_in_margins(self) -> tuple[float, ...]:
        """Return the effect and its interval in units of `margin`, negated if `kind` is `lower`."""
        sign = -1 if self.kind == "lower" else 1
        numbers = self.effect.value, *self.effect.interval
        value, *interval = (sign * number / (self.margin or 1) for number in numbers)
        return value, *sorted(interval)

    def get_verdict(self, confidence: float = CONFIDENCE) -> str:
        """Apply `VERDICT_RULE` to the effect's interval at the level `confidence`."""
        if self.undecided_reason:
            return UNDECIDED
        low, high = self.effect.compute_interval(confidence)
        is_within_margin = -self.margin < low and high < self.margin
        is_outside_margin = low > self.margin or high < -self.margin
        if is_within_margin:
            return HOLDS if self.kind == "same" else NO_DIFFERENCE
        holds, fails = {
            "higher": (low > 0, high < 0),
            "lower": (high < 0, low > 0),
            "same": (False, is_outside_margin),
            "different": (is_outside_margin, False),
        }[self.kind]
        if holds:
            return HOLDS
        return FAILS if fails else UNDECIDED


@dataclass(frozen=True)
class Claim:
    """A statement, with its verdict and the comparison or subclaims behind it."""

    text: str
    paper_value: str  # The result that the paper reports, or `OURS`.
    verdict: str
    comparison: Comparison | None = None
    subclaims: Sequence["Claim"] = ()
    note: str = ""  # Why no interval can decide the claim, or how it was tested.
    is_extra: bool = False  # Extra claims are not counted among the paper's claims.

    @property
    def is_from_paper(self) -> bool:
        return not self.is_extra and self.paper_value != OURS

    @property
    def comparison_text(self) -> str:
        if not self.comparison:
            return ""
        first_text = self.comparison.unit.format_estimate(self.comparison.first)
        second_text = self.comparison.unit.format_estimate(self.comparison.second)
        return f"{first_text} against {second_text}"

    @property
    def effect_text(self) -> str:
        if not self.comparison:
            return ""
        return self.comparison.unit.format_estimate(self.comparison.effect, is_difference=True)

    @property
    def paper_effect_text(self) -> str:
        """Return whether the paper's effect lies inside our interval. It is empty for our own claim."""
        if self.paper_value == OURS:
            return ""
        comparisons = [item for item in self.list_comparisons() if item.paper_effect is not None]
        if not comparisons:
            return "not given"
        inside_count = sum(bool(comparison.contains_paper_effect) for comparison in comparisons)
        if self.comparison and self.comparison.paper_effect is not None:
            effect_text = self.comparison.unit.format_difference(self.comparison.paper_effect, is_signed=True)
            return f"{effect_text}: {'inside' if inside_count else 'outside'}"
        return f"inside in {inside_count} of {len(comparisons)}"

    def list_comparisons(self) -> list[Comparison]:
        """List the claim's own comparison, or those of its subclaims."""
        if self.comparison:
            return [self.comparison]
        return [comparison for subclaim in self.subclaims for comparison in subclaim.list_comparisons()]

    def to_dict(self) -> dict[str, Any]:
        """Return the claim as it is stored in `results.json`."""
        return {
            "claim": self.text,
            "paper": self.paper_value,
            "ours": self.comparison_text,
            "effect": self.comparison.effect.to_dict(include_seeds=True) if self.comparison else None,
            "margin": self.comparison.margin if self.comparison else None,
            "difference": self.effect_text,
            "paper_effect": self.comparison.paper_effect if self.comparison else None,
            "paper_effect_in_interval": self.paper_effect_text,
            "verdict": self.verdict,
            "note": self.note,
            "extra": self.is_extra,
            "parts": [subclaim.to_dict() for subclaim in self.subclaims],
        }


@dataclass(frozen=True)
class _ClaimFactory:
    """A callable that creates claims of one `kind`."""

    kind: ComparisonKind

    def __call__(
        self,
        text: str,
        paper_value: str,
        first: Estimate,
        second: Estimate,
        *,
        unit: Unit = PERCENT,
        paper_effect: float | None = None,
        is_about_trainability: bool = False,
    ) -> Claim:
        """Compare `first` with `second`, and return the claim `text` with its verdict.

        `paper_effect` is `first - second` as the paper reports it. With `is_about_trainability`, an untrained
        network on one side is evidence, provided that the other side is trained.
        """
        effect = first - second
        note = ""
        if is_about_trainability and bool(first.invalid_reason) != bool(second.invalid_reason):
            note = f"{effect.invalid_reason}, which is evidence here"
            effect = replace(effect, invalid_reason="")
        comparison = Comparison(self.kind, first, second, effect, unit, paper_effect)
        note = comparison.undecided_reason or note
        return Claim(text, paper_value, comparison.get_verdict(), comparison, note=note)


higher = _ClaimFactory("higher")
lower = _ClaimFactory("lower")
same = _ClaimFactory("same")
different = _ClaimFactory("different")


def combine_claims(text: str, paper_value: str, subclaims: Sequence[Claim]) -> Claim:
    """Return one claim that needs all of `subclaims`, such as that a network is best at every size.

    Any subclaim can refute it, so a refutation is tested at a Bonferroni-corrected confidence level.
    """
    corrected_confidence = 1 - (1 - CONFIDENCE) / len(subclaims)
    verdicts = {subclaim.verdict for subclaim in subclaims}
    corrected_verdicts = {
        subclaim.comparison.get_verdict(corrected_confidence) if subclaim.comparison else subclaim.verdict
        for subclaim in subclaims
    }
    if verdicts == {HOLDS}:
        verdict = HOLDS
    elif FAILS in corrected_verdicts:
        verdict = FAILS
    elif verdicts <= {HOLDS, NO_DIFFERENCE}:
        verdict = NO_DIFFERENCE
    else:
        verdict = UNDECIDED
    return Claim(text, paper_value, verdict, subclaims=subclaims)


def mark_as_extra(claim: Claim) -> Claim:
    """Mark `claim` as a question that the paper does not ask, or as its claim retested on other data."""
    return replace(claim, is_extra=True)


def create_untestable_claim(text: str, paper_value: str, reason: str) -> Claim:
    """Return an undecided claim. `reason` gives the cause, and the data that would decide it."""
    return Claim(text, paper_value, UNDECIDED, note=reason)
