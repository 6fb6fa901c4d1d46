"""A paper's headline metric beside the reproduced value, and the opening sentences of a study report."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from common.reporting.claims import FAILS, HOLDS, NO_DIFFERENCE, UNDECIDED
from common.reporting.intervals import PERCENT, Estimate, Unit


class Baseline(NamedTuple):
    """The strongest trivial baseline, under the protocol of the estimate that it stands beside."""

    name: str  # For example, "8x8 thumbnails".
    estimate: Estimate


@dataclass(frozen=True)
class Headline:
    """The main metric of a paper, as the paper reports it and as a study reproduces it."""

    metric_name: str  # For example, "CNN-M's test accuracy".
    paper_value: float
    estimate: Estimate
    protocol: str  # For example, "on a random split of tig304".
    new_group_estimate: Estimate | None = None
    new_group_protocol: str = ""  # For example, "on unseen runs".
    baseline: Baseline | None = None
    new_group_baseline: Baseline | None = None
    unit: Unit = PERCENT
    higher_is_better: bool = True
    remark: str = ""  # A caveat that is needed to interpret the values.
    is_reduced: bool = False  # Whether the study overrides the paper's config, as at `quick` scale.

    @property
    def outcome(self) -> str:
        """Return a sentence that compares the estimate's interval with the paper's value."""
        low, high = self.estimate.interval
        if self.estimate.invalid_reason:
            return f"That cannot be compared, as {self.estimate.invalid_reason}."
        if low <= self.paper_value <= high:
            return "The paper's figure lies within our interval."
        if (self.paper_value < low) == self.higher_is_better:
            return "That is better than the paper's figure."
        if self.is_reduced:
            return "That falls short of the paper, but these are not the paper's settings."
        return "The paper's figure does not reproduce."

    def format_sentences(self) -> tuple[str, str]:
        """Return the text on the reproduction, and the text on unseen groups, which may be empty."""
        paper_text = f"The paper gives {self.metric_name} as {self.unit.format_value(self.paper_value)}."
        estimate_text = self._format_beside_baseline(self.estimate, self.baseline)
        our_text = f"Under its protocol, {self.protocol}, we get {estimate_text}."
        new_group_text = ""
        if self.new_group_estimate:
            estimate_text = self._format_beside_baseline(self.new_group_estimate, self.new_group_baseline)
            new_group_text = f"Tested {self.new_group_protocol}, we get {estimate_text}."
        return f"{paper_text} {our_text} {self.outcome} {self.remark}".strip(), new_group_text

    def _format_beside_baseline(self, estimate: Estimate, baseline: Baseline | None) -> str:
        text = self.unit.format_estimate(estimate)
        if not baseline:
            return text
        return f"{text}, beside {self.unit.format_estimate(baseline.estimate)} for {baseline.name}"

    def _format_baseline(self, baseline: Baseline | None) -> str:
        return f"{self.unit.format_value(baseline.estimate.value)} ({baseline.name})" if baseline else ""

    def to_dict(self) -> dict[str, str]:
        """Return the headline as it is stored in `results.json`."""
        new_group_text = ""
        if self.new_group_estimate:
            new_group_text = f"{self.unit.format_estimate(self.new_group_estimate)} {self.new_group_protocol}"
        return {
            "figure": self.metric_name,
            "paper": self.unit.format_value(self.paper_value),
            "ours": f"{self.unit.format_estimate(self.estimate)} {self.protocol}",
            "baseline": self._format_baseline(self.baseline),
            "new_groups": new_group_text,
            "new_groups_baseline": self._format_baseline(self.new_group_baseline),
            "sentences": " ".join(self.format_sentences()).strip(),
        }


def summarize_verdicts(verdicts: Iterable[str]) -> str:
    """Return a sentence with the count of each verdict in `verdicts`."""
    counts = Counter(verdicts)
    verb_forms = {
        HOLDS: ("holds", "hold"),
        FAILS: ("does not hold", "do not hold"),
        NO_DIFFERENCE: ("shows no real difference", "show no real difference"),
        UNDECIDED: ("is undecided", "are undecided"),
    }
    phrases = []
    for verdict, (singular, plural) in verb_forms.items():
        count = counts[verdict]
        if count:
            phrases.append(f"{count} {plural if count > 1 else singular}")
    *leading_phrases, last_phrase = phrases
    enumeration = f"{', '.join(leading_phrases)} and {last_phrase}" if leading_phrases else last_phrase
    return f"Of the paper's own claims, {enumeration}."
