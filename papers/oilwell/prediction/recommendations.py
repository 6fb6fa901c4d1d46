"""The recommendation for a label or for a card's metrics: how soon to act, and what to check."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from common.data.samples import normalize_label
from papers.oilwell.data.wells import GRADE_NAMES
from papers.oilwell.prediction.pump_metrics import PumpMetrics

ACT_NOW = "act now"
ACT_SOON = "act soon"
REVIEW = "review"
UNKNOWN = "unknown"
SOUND = "sound"
URGENCIES = ACT_NOW, ACT_SOON, REVIEW, UNKNOWN, SOUND
URGENCY_COLORS = dict(zip(URGENCIES, ("#f4a79d", "#fbcd9a", "#fcefb4", "#dfe4ea", "#c9ebd3"), strict=True))
NO_LOAD_CHECK = (
    "The pump carries next to no load: look for parted rods or gas lock, or wrong units or rods on file."
)


class Recommendation(NamedTuple):
    """One of `URGENCIES`, and what to check on the well."""

    urgency: str
    check: str = ""
    condition: str = ""  # the bundled model's name for the label, if it has one


@cache
def _load_recommendations() -> dict[str, dict[str, str]]:
    return yaml.safe_load(Path(__file__).with_name("recommendations.yaml").read_bytes())


@cache
def get_recommendation(label: str) -> Recommendation:
    """Return the recommendation of the first pattern that matches `label`.

    A label that matches none may be a fault, so its urgency is `review`.
    """
    for pattern, fields in _load_recommendations().items():
        if re.search(pattern, normalize_label(label)):
            return Recommendation(**fields)
    return Recommendation(REVIEW)


def merge_recommendations(
    label_recommendation: Recommendation, findings: Sequence[Recommendation]
) -> Recommendation:
    """Return the highest urgency of all recommendations, with their checks joined from the most urgent."""
    if not findings:
        return label_recommendation
    recommendations = findings if label_recommendation.urgency == SOUND else [label_recommendation, *findings]
    recommendations = sorted(
        recommendations, key=lambda recommendation: URGENCIES.index(recommendation.urgency)
    )
    return Recommendation(
        recommendations[0].urgency,
        " ".join(recommendation.check for recommendation in recommendations if recommendation.check),
    )


def check_metrics(metrics: PumpMetrics, index: int) -> list[Recommendation]:
    """Return the recommendations that the metrics of the card at `index` justify without a model."""
    recommendations = [Recommendation(ACT_NOW, NO_LOAD_CHECK)] if metrics.is_idle[index] else []
    if not (well := metrics.cards[index].well):
        return recommendations
    if overloaded := metrics.find_overloaded_tapers(index):
        tapers = " and ".join(f"taper {number} to {loading:.0%}" for number, loading in overloaded.items())
        remedy = "slow the unit, or fit stronger rods or a smaller plunger"
        recommendations.append(
            Recommendation(ACT_SOON, f"The rods are loaded past the Goodman limit, {tapers}: {remedy}.")
        )
    if well.unknown_grades and not metrics.cards[index].is_downhole:
        cause = f"Rod grade {' and '.join(well.unknown_grades)} is unknown, so overload is not checked"
        recommendations.append(
            Recommendation(UNKNOWN, f"{cause}: give a grade of {GRADE_NAMES}, or tensile_strength_psi.")
        )
    return recommendations
