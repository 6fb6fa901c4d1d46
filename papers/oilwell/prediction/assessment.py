"""The urgency of each card, from its label, its pump metrics, its well's data and its well's history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from papers.oilwell.data.conditions import PARTED_ROD
from papers.oilwell.prediction.display_units import PERCENT
from papers.oilwell.prediction.history import (
    DAY,
    WEEK_DAYS,
    Trends,
    WellCards,
    count_in_past_week,
    find_newest_time,
    group_by_well,
    measure_trends,
)
from papers.oilwell.prediction.pump_metrics import PumpMetrics
from papers.oilwell.prediction.reasons import MIN_LOAD_SWING
from papers.oilwell.prediction.recommendations import (
    ACT_NOW,
    ACT_SOON,
    REVIEW,
    SOUND,
    UNKNOWN,
    URGENCIES,
    Recommendation,
    check_metrics,
    get_recommendation,
    merge_recommendations,
)
from papers.oilwell.prediction.well_data import compare_with_well_data

if TYPE_CHECKING:
    from common.inference.model import Predictions

MIN_FILLAGE = 0.75
# Parted rods are suspected from this probability, or where a surface card swings under `MIN_LOAD_SWING`.
PARTED_PROBABILITY = 0.2

# Changes of the load lines, in fractions of the reference's gap between them.
GAP_LOSS_LIMIT = 0.2
GAP_GAIN_LIMIT = 0.25
SEVERE_FLUID_LOSS = 0.4
UPPER_LINE_COLLAPSE = 0.7
OFFSET_LIMIT = 0.25
# A surface card's gap includes the rods' drag and inertia, which dilute a change. This scales its gap limits.
SURFACE_LIMIT_FACTOR = 0.75
# A load cell's gain error moves both lines, so an offset or a collapse must also exceed this fraction of the
# peak load.
GAIN_ERROR_LIMIT = 0.12

MIN_BASELINE_AGE_DAYS = 0.5
MIN_WEEK_FAULT_COUNT = 2
MIN_WEEK_FAULT_FRACTION = 1 / 3
MAX_CARD_AGE_DAYS = 14

NO_SCALE_CHECK = "A shape without loads cannot rule out parted rods: give the card as a table."
NO_REFERENCE_CHECK = (
    "The shape is normal, but its loads are unconfirmed: give earlier dated cards of this well, or --well."
)
CONFIRM_PRODUCTION = "see that the well produces, and weigh the rods"

IndexedRecommendations = Iterator[tuple[int, Recommendation]]


@dataclass(frozen=True)
class Assessment:
    """The inputs of the ranking and the reports. Each list but `wells` has one entry for each card."""

    metrics: PumpMetrics
    wells: list[WellCards]
    trends: Trends
    newest_time: datetime | None
    recommendations: list[Recommendation]
    severities: list[float]  # orders the cards of one urgency
    is_conclusive: list[bool]  # whether the card can clear an earlier fault

    def get_trend_columns(self) -> dict[str, list[Any]]:
        """Return the changes since each well's baseline, or no columns if no well has a history."""
        change = self.trends.since_baseline
        if np.isnan(change.gap).all():
            return {}
        return {
            "fluid_load_change_pct": PERCENT.to_cells(change.fluid_load),
            "friction_change_pct": PERCENT.to_cells(change.friction),
            "load_offset_pct": PERCENT.to_cells(change.offset),
        }


def assess_cards(
    predictions: "Predictions",
    class_names: Sequence[str],
    metrics: PumpMetrics,
    blocking_checks: Mapping[int, str],
) -> Assessment:
    """Assess every card. `blocking_checks` has a check for each card index that must not be `sound`.

    Each rule only adds a recommendation, and the most urgent one counts, so no finding can lower an urgency.
    """
    labels = predictions.values["label"]
    wells = group_by_well(metrics.cards)
    trends = measure_trends(metrics, wells)
    newest_time = find_newest_time(metrics.cards)
    label_recommendations = [
        get_recommendation(label) if label else Recommendation(UNKNOWN) for label in labels
    ]
    is_readable = np.array([bool(label) for label in labels])
    has_poor_fillage = metrics.values["fillage"] < MIN_FILLAGE
    matches_well_data, well_data_recommendations = compare_with_well_data(metrics)

    findings: dict[int, list[Recommendation]] = defaultdict(list)

    def add_findings(*rules: IndexedRecommendations) -> None:
        for rule in rules:
            for index, recommendation in rule:
                if labels[index]:
                    findings[index].append(recommendation)

    def merge_findings() -> list[Recommendation]:
        return [
            merge_recommendations(recommendation, findings.get(index, ()))
            for index, recommendation in enumerate(label_recommendations)
        ]

    add_findings(
        _check_single_cards(metrics, label_recommendations, has_poor_fillage),
        _check_parted_rods(metrics, label_recommendations, predictions.outputs, class_names),
        iter(well_data_recommendations.items()),
    )
    has_fault = np.array(
        [
            recommendation.urgency in URGENCIES[: URGENCIES.index(UNKNOWN)]
            for recommendation in merge_findings()
        ]
    )
    week_flags = np.column_stack([is_readable, has_fault, has_poor_fillage & is_readable])
    card_counts, fault_counts, poor_fillage_counts = count_in_past_week(metrics.cards, wells, week_flags).T
    fault_fractions = fault_counts / card_counts.clip(min=1)
    load_deviations, load_recommendations = _check_load_trends(metrics, trends)
    is_recurrent = (fault_counts >= MIN_WEEK_FAULT_COUNT) & (fault_fractions >= MIN_WEEK_FAULT_FRACTION)
    add_findings(
        load_recommendations,
        (
            (
                index,
                _recommend_for_recurrent_fault(
                    card_counts[index], fault_counts[index], poor_fillage_counts[index]
                ),
            )
            for index in _get_indices(is_recurrent & ~has_fault)
        ),
        _check_card_ages(metrics, wells, newest_time),
    )

    recommendations = merge_findings()
    is_confirmed = matches_well_data | (trends.baseline_age_days >= MIN_BASELINE_AGE_DAYS)
    for index, recommendation in enumerate(recommendations):
        if recommendation.urgency == SOUND and (index in blocking_checks or not is_confirmed[index]):
            has_scale = np.isfinite(metrics.values["peak_load"][index])
            recommendations[index] = Recommendation(
                UNKNOWN, blocking_checks.get(index) or (NO_REFERENCE_CHECK if has_scale else NO_SCALE_CHECK)
            )

    fillage_deficits = np.where(
        has_poor_fillage, 1 - metrics.values["fillage"], metrics.is_idle | metrics.is_parted
    )
    severities = load_deviations + fillage_deficits + np.where(has_fault | is_recurrent, fault_fractions, 0)
    is_conclusive = [bool(label) and index not in blocking_checks for index, label in enumerate(labels)]
    return Assessment(
        metrics, wells, trends, newest_time, recommendations, severities.round(3).tolist(), is_conclusive
    )


def _check_single_cards(
    metrics: PumpMetrics, label_recommendations: Sequence[Recommendation], has_poor_fillage: np.ndarray
) -> IndexedRecommendations:
    """Yield the recommendations that each card's metrics add to that of its label."""
    for index, label_recommendation in enumerate(label_recommendations):
        for recommendation in check_metrics(metrics, index):
            # A label with the urgency `act now` already names the cause.
            if not recommendation.urgency == label_recommendation.urgency == ACT_NOW:
                yield index, recommendation
    for index in _get_indices(has_poor_fillage):
        if label_recommendations[index].urgency == SOUND:
            fillage = metrics.values["fillage"][index]
            yield (
                index,
                Recommendation(REVIEW, f"The pump fills to only {fillage:.0%}: shoot the fluid level."),
            )


def _check_parted_rods(
    metrics: PumpMetrics,
    label_recommendations: Sequence[Recommendation],
    probabilities: np.ndarray,
    class_names: Sequence[str],
) -> IndexedRecommendations:
    """Yield a recommendation for each card that may show parted rods under a less urgent label."""
    is_parted_class = [get_recommendation(name).condition == PARTED_ROD for name in class_names]
    parted_probabilities = probabilities[:, is_parted_class].sum(1)
    has_pump_card = np.isfinite(metrics.upper_line)
    has_small_swing = metrics.values["min_load"] > (1 - MIN_LOAD_SWING) * metrics.values["peak_load"]
    has_small_swing &= ~has_pump_card
    for index in _get_indices(has_small_swing | (parted_probabilities >= PARTED_PROBABILITY)):
        if label_recommendations[index].urgency == ACT_NOW:
            continue
        if has_small_swing[index]:
            check = f"The load swings little, as on parted rods: {CONFIRM_PRODUCTION}, or give --well."
        else:
            check = f"The rods may be parted ({parted_probabilities[index]:.0%}): {CONFIRM_PRODUCTION}."
        yield index, Recommendation(ACT_SOON, check)


def _check_load_trends(metrics: PumpMetrics, trends: Trends) -> tuple[np.ndarray, IndexedRecommendations]:
    """Return each card's largest load change that exceeds its limit, or 0, and the recommendations."""
    change = trends.since_baseline
    recent_fluid_losses = -trends.since_recent.fluid_load
    fluid_losses = np.fmax(-change.fluid_load, recent_fluid_losses)
    gap_losses = np.fmax(-change.gap, recent_fluid_losses)
    gap_gains = change.gap
    offsets = change.offset
    gain_errors = GAIN_ERROR_LIMIT * trends.baseline_peak
    limit_factors = np.where(np.isnan(metrics.upper_line), SURFACE_LIMIT_FACTOR, 1)
    has_collapsed = -change.upper >= np.maximum(UPPER_LINE_COLLAPSE, gain_errors)
    has_loss = gap_losses >= GAP_LOSS_LIMIT * limit_factors
    has_gain = gap_gains >= GAP_GAIN_LIMIT * limit_factors
    has_offset = np.abs(offsets) >= np.maximum(OFFSET_LIMIT, gain_errors)
    exceeds_limit = np.array([has_collapsed, has_loss, has_gain, has_offset])
    deviations = np.where(exceeds_limit, [-change.upper, gap_losses, gap_gains, np.abs(offsets)], 0).max(0)

    def generate_recommendations() -> IndexedRecommendations:
        is_mostly_friction = np.abs(change.friction) > np.abs(change.fluid_load)
        is_loss_recent = recent_fluid_losses > np.maximum(-change.gap, 0) + 0.005
        for index in _get_indices(deviations > 0):
            since = f"since {metrics.cards[trends.baseline_indices[index]].timestamp:%Y-%m-%d}"
            if has_collapsed[index]:
                check = f"The upstroke has lost {-change.upper[index]:.0%} of the fluid load {since}"
                yield index, Recommendation(ACT_NOW, f"{check}, as on parted rods: {CONFIRM_PRODUCTION}.")
                continue
            if has_loss[index]:
                quantity = "The fluid load has fallen"
                if is_mostly_friction[index] and not is_loss_recent[index]:
                    quantity = "The load lines have closed in"
                period = "within a month" if is_loss_recent[index] else since
                remedy = "shoot the fluid level, and test the tubing and the valves for a leak"
                urgency = ACT_SOON if fluid_losses[index] >= SEVERE_FLUID_LOSS else REVIEW
                yield (
                    index,
                    Recommendation(urgency, f"{quantity} by {gap_losses[index]:.0%} {period}: {remedy}."),
                )
            if has_gain[index] and is_mostly_friction[index]:
                check = f"Friction has widened the card by {gap_gains[index]:.0%} {since}"
                yield (
                    index,
                    Recommendation(REVIEW, f"{check}: look for wax, scale, sand or a tight stuffing box."),
                )
            elif has_gain[index]:
                check = f"The fluid load has risen by {gap_gains[index]:.0%} {since}"
                yield (
                    index,
                    Recommendation(REVIEW, f"{check}: check the fluid level and the flowline pressure."),
                )
            if has_offset[index]:
                check = f"The whole card has shifted by {offsets[index]:+.0%} of the fluid load {since}"
                yield index, Recommendation(REVIEW, f"{check}: calibrate the load cell.")

    return deviations, generate_recommendations()


def _recommend_for_recurrent_fault(
    card_count: int, fault_count: int, poor_fillage_count: int
) -> Recommendation:
    cards = f"{fault_count} of the {card_count} cards of the past {WEEK_DAYS} days"
    if poor_fillage_count == fault_count:
        return Recommendation(
            REVIEW, f"Fillage is under {MIN_FILLAGE:.0%} on {cards}: shoot the fluid level."
        )
    return Recommendation(REVIEW, f"A fault shows on {cards}: confirm that it was repaired.")


def _check_card_ages(
    metrics: PumpMetrics, wells: Sequence[WellCards], newest_time: datetime | None
) -> IndexedRecommendations:
    """Yield a recommendation for the last card of each well that stopped reporting before `newest_time`."""
    for well in wells:
        last_time = metrics.cards[well.dated[-1]].timestamp if well.dated else None
        if last_time and newest_time and (age := newest_time - last_time) > MAX_CARD_AGE_DAYS * DAY:
            check = f"Its last card is {age.days:,} days older than the newest of any well: take a new card."
            yield well.dated[-1], Recommendation(UNKNOWN, check)


def _get_indices(mask: np.ndarray) -> list[int]:
    return np.flatnonzero(mask).tolist()
