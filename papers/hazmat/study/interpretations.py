"""The paper's claims under both interpretations of PSdropout's multiplier, and under its control.

The prose multiplies a unit by its mask m, and the equations by Poisson(m). The recipe `paper` and the counted
verdicts follow the prose: Poisson(1) has the mean and the variance of dropout at 0.5, so the equations cannot
produce the drop in loss that the paper describes for masked phases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from common.reporting.claims import HOLDS, Claim, mark_as_extra
from common.reporting.html import Section, Table
from papers.hazmat.study.methods import NO_MASK, PSDROPOUT, PSDROPOUT_POISSON

INTERPRETATION_NOTE = (
    "PSdropout follows the paper's prose, r = m, as in the recipe paper. The same claims under its "
    "equations, r ~ Poisson(m), are listed as additional claims."
)


class MethodClaims(NamedTuple):
    """The paper's claims, with one method in the role of PSdropout."""

    credited: Sequence[Claim]  # The claims that credit PSdropout with an effect, and so need its control.
    other: Sequence[Claim] = ()

    def to_list(self) -> list[Claim]:
        return [*self.credited, *self.other]


@dataclass(frozen=True)
class PaperClaims:
    """The paper's claims for PSdropout, for its control without a mask, and for the Poisson multiplier."""

    counted: MethodClaims
    control: MethodClaims
    poisson: MethodClaims
    control_effect: str  # All that the control changes, such as "dropout is off half the time".

    @classmethod
    def from_builder(cls, build_claims: Callable[[str], MethodClaims], control_effect: str) -> "PaperClaims":
        """Call `build_claims` with the name of each of the three methods."""
        return cls(
            build_claims(PSDROPOUT), build_claims(NO_MASK), build_claims(PSDROPOUT_POISSON), control_effect
        )

    def to_list(self) -> list[Claim]:
        """Return the counted claims with notes on their control, then the Poisson ones as extra claims."""
        pairs = zip(self.counted.credited, self.control.credited, strict=True)
        poisson_claims = [
            mark_as_extra(replace(claim, text=f"With r ~ Poisson(m). {claim.text}"))
            for claim in self.poisson.to_list()
        ]
        return [*(self._annotate_claim(*pair) for pair in pairs), *self.counted.other, *poisson_claims]

    def _annotate_claim(self, claim: Claim, control_claim: Claim) -> Claim:
        """Return `claim` with the control's result in the note of each verdict "holds"."""
        pairs = zip(claim.subclaims, control_claim.subclaims, strict=True)
        subclaims = [
            replace(subclaim, note=_describe_control(control)) if subclaim.verdict == HOLDS else subclaim
            for subclaim, control in pairs
        ]
        if claim.verdict != HOLDS:
            return replace(claim, subclaims=subclaims)
        note = _describe_control(control_claim)
        if control_claim.verdict == HOLDS:
            note += f", so this only shows that {self.control_effect}"
        return replace(claim, subclaims=subclaims, note=note)

    def summarize_control(self, data_label: str) -> list[str]:
        """Return a sentence on how many of the counted claims hold without a mask, if any claim holds."""
        holding_count = sum(claim.verdict == HOLDS for claim in self.counted.to_list())
        pairs = zip(self.counted.credited, self.control.credited, strict=True)
        explained_count = sum(claim.verdict == control.verdict == HOLDS for claim, control in pairs)
        if not holding_count:
            return []
        verb = "show" if explained_count > 1 else "shows"
        claims_text = f'{explained_count or "None"} of the {holding_count} verdicts "holds" on {data_label}'
        reason = ": the control without a mask gets the same verdict" if explained_count else ""
        return [f"{claims_text} only {verb} that {self.control_effect}{reason}."]

    def build_verdict_section(self) -> Section:
        columns = self.counted.to_list(), self.control.to_list(), self.poisson.to_list()
        rows = [
            (claim.text, claim.verdict, control_claim.verdict, poisson_claim.verdict)
            for claim, control_claim, poisson_claim in zip(*columns, strict=True)
        ]
        header = (
            "Claim",
            "r = m (the prose; counted)",
            "No mask (the control)",
            "r ~ Poisson(m) (the equations)",
        )
        caption = (
            f"The control has p0 = 0 and r = m. It differs from dropout only in that {self.control_effect}."
        )
        return Section("Verdicts by interpretation and control", [Table(header, rows, caption)])


def _describe_control(control_claim: Claim) -> str:
    effect_text = f" gives {control_claim.effect_text} and" if control_claim.comparison else ""
    verdict_text = (
        "holds too" if control_claim.verdict == HOLDS else f'has the verdict "{control_claim.verdict}"'
    )
    return f"the control without a mask{effect_text} {verdict_text}"
