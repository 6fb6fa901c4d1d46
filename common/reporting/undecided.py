"""The cause of each undecided claim, and the amount of data that would decide it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from common.reporting.claims import UNDECIDED, Claim, combine_claims

UNDECIDED_HEADER = "Undecided claim", "Cause", "What would decide it"
UNDECIDED_CAPTION = (
    "The amount that would decide a claim assumes that its measured effect and variances stay the same."
)
SEED_FACTORS = 1.5, 2, 3, 5, 10, 20
GROUP_FACTORS = 1.5, 2, 3, 5, 10, 20, 50, 100, 1000
# The multiples of the test groups and of the seeds, in the order tried. Seeds come first: they need no data.
EVIDENCE_FACTORS = (
    *((1, factor) for factor in SEED_FACTORS),
    *((factor, seed_factor) for factor in GROUP_FACTORS for seed_factor in (1, factor)),
)


class Explanation(NamedTuple):
    """The cells of one row under `UNDECIDED_HEADER`."""

    claim: str
    cause: str
    requirement: str


def explain_undecided_claims(claims: Iterable[Claim]) -> list[Explanation]:
    """Explain each of `claims` that is undecided."""
    return [_explain_claim(claim) for claim in claims if claim.verdict == UNDECIDED]


def _explain_claim(claim: Claim) -> Explanation:
    effects = [comparison.effect for comparison in claim.list_comparisons() if not comparison.effect.is_exact]
    if not effects:
        return Explanation(claim.text, claim.note or "an exact value at the margin", "no amount of this data")
    seed_count = min(len(effect.by_seed) for effect in effects)
    group_count = min(effect.group_count for effect in effects)
    for group_factor, seed_factor in EVIDENCE_FACTORS:
        if _extrapolate_claim(claim, group_factor, seed_factor).verdict == UNDECIDED:
            continue
        requirements = {}
        if group_factor > 1 and math.isfinite(group_count):
            requirements["test groups"] = (
                f"{group_count * group_factor:,.0f} test groups instead of {group_count:,}"
            )
        if seed_factor > 1:
            requirements["seeds"] = f"{seed_count * seed_factor:,.0f} seeds instead of {seed_count}"
        cause = f"too few {' and '.join(requirements)}"
        return Explanation(claim.text, cause, ", and ".join(requirements.values()))
    if seed_count == 1:
        return Explanation(claim.text, "one seed gives no variance", "at least 3 seeds")
    if reasons := dict.fromkeys(effect.invalid_reason for effect in effects if effect.invalid_reason):
        return Explanation(claim.text, "; ".join(reasons), "a training that fits; more test data would not")
    cause = "the effect lies at a boundary of the verdict, or has no measurable variance"
    return Explanation(claim.text, cause, f"over {GROUP_FACTORS[-1]:,} times the data")


def _extrapolate_claim(claim: Claim, group_factor: float, seed_factor: float) -> Claim:
    """Return `claim` with the verdict that it would get on that many more test groups and seeds."""
    if claim.comparison:
        effect = claim.comparison.effect.extrapolate(group_factor, seed_factor)
        comparison = replace(claim.comparison, effect=effect)
        return replace(claim, comparison=comparison, verdict=comparison.get_verdict())
    subclaims = [_extrapolate_claim(subclaim, group_factor, seed_factor) for subclaim in claim.subclaims]
    return combine_claims(claim.text, claim.paper_value, subclaims) if subclaims else claim
