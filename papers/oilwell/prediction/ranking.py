"""The ranking of wells by urgency."""

from collections import Counter
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from common.inference.model import OK, STATUSES, UNCERTAIN
from papers.oilwell.prediction.assessment import Assessment
from papers.oilwell.prediction.history import WEEK_DAYS, WellCards
from papers.oilwell.prediction.recommendations import SOUND, UNKNOWN, URGENCIES

if TYPE_CHECKING:
    from common.inference.model import Predictions

WEEK = timedelta(days=WEEK_DAYS)
PRECEDING_CARD_COUNT = 5


class RankedWell(NamedTuple):
    name: str
    card_indices: list[int]  # dated cards first, from the oldest
    current_index: int  # the card that decides the well's urgency
    latest_error: str = ""  # why the latest card is unreadable, if an earlier one decides
    changed_from: str = ""  # the label before a recent change
    change_index: int | None = None  # the first card after that change
    days_since_last_card: int | None = None  # up to the newest card of any well


class SortKey(NamedTuple):
    """The sort key of a card. The smallest key ranks first."""

    urgency: int
    severity: float
    status: int
    confidence: float


def rank_wells(predictions: "Predictions") -> list[RankedWell]:
    """Sort the wells by urgency, then by severity, then by how far the prediction can be trusted."""
    sort_keys = _compute_sort_keys(predictions)
    wells = [_summarize_well(predictions, well, sort_keys) for well in predictions.findings.wells]
    return sorted(wells, key=lambda well: sort_keys[well.current_index])


def _compute_sort_keys(predictions: "Predictions") -> list[SortKey]:
    assessment: Assessment = predictions.findings
    rows = zip(
        assessment.recommendations,
        assessment.severities,
        predictions.statuses,
        predictions.values["confidence"],
        strict=True,
    )
    sort_keys = []
    for recommendation, severity, status, confidence in rows:
        # A fault ranks higher the more certain it is, and any other well the less certain it is.
        sign = -1 if recommendation.urgency in (SOUND, UNKNOWN) else 1
        urgency = URGENCIES.index(recommendation.urgency)
        sort_keys.append(
            SortKey(urgency, -severity, sign * STATUSES.index(status), -sign * (confidence or 0))
        )
    return sort_keys


def _summarize_well(predictions: "Predictions", well: WellCards, sort_keys: list[SortKey]) -> RankedWell:
    assessment: Assessment = predictions.findings
    cards = predictions.samples.raw
    labels = predictions.values["label"]
    current_index = min(
        _get_uncleared_indices(predictions, well.dated) + well.undated, key=sort_keys.__getitem__
    )
    name = cards[current_index].well_name or predictions.samples.ids[current_index]
    if not well.dated:
        return RankedWell(name, well.undated, current_index)
    latest_index = well.dated[-1]
    has_latest_error = latest_index != current_index and not labels[latest_index]
    age = assessment.newest_time - cards[latest_index].timestamp if assessment.newest_time else None
    return RankedWell(
        name,
        well.dated + well.undated,
        current_index,
        predictions.notes[latest_index] if has_latest_error else "",
        *_find_change(predictions, well.dated, current_index),
        days_since_last_card=None if age is None else max(age.days, 0),
    )


def _get_uncleared_indices(predictions: "Predictions", dated_indices: list[int]) -> list[int]:
    """Return the cards that no later card has cleared, from the newest.

    A conclusive card clears all earlier ones, an inconclusive card those over a week older, and an unreadable
    card none.
    """
    uncleared_indices = []
    cleared_before = datetime.min
    for index in reversed(dated_indices):
        time = predictions.samples.raw[index].timestamp
        if time < cleared_before:
            break
        uncleared_indices.append(index)
        if predictions.findings.is_conclusive[index]:
            cleared_before = time
        elif predictions.values["label"][index] and time - cleared_before > WEEK:
            cleared_before = time - WEEK
    return uncleared_indices


def _find_change(
    predictions: "Predictions", dated_indices: list[int], current_index: int
) -> tuple[str, int | None]:
    """Return the most common label before the current one, and the first card of a change within a week."""
    cards = predictions.samples.raw
    labels = predictions.values["label"]
    current_time = cards[current_index].timestamp
    if not current_time or not labels[current_index]:
        return "", None
    familiar_indices = (index for index in dated_indices if predictions.statuses[index] in (OK, UNCERTAIN))
    earlier_indices = [index for index in familiar_indices if cards[index].timestamp < current_time]
    change_index = current_index
    while earlier_indices and labels[earlier_indices[-1]] == labels[current_index]:
        change_index = earlier_indices.pop()
    if not earlier_indices or current_time - cards[change_index].timestamp > WEEK:
        return "", None
    label_counts = Counter(labels[index] for index in reversed(earlier_indices[-PRECEDING_CARD_COUNT:]))
    ((earlier_label, _),) = label_counts.most_common(1)
    return ("", None) if earlier_label == labels[current_index] else (earlier_label, change_index)
