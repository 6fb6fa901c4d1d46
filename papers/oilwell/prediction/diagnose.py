"""The columns that are added to a prediction: a reason, the pump metrics, what to check, and a rank."""

from typing import TYPE_CHECKING

import numpy as np

from common.inference.model import OK, UNCERTAIN, UNFAMILIAR
from papers.oilwell.data.cards import Card
from papers.oilwell.data.conditions import NORMAL, PARTED_ROD
from papers.oilwell.data.curves import encode_curves
from papers.oilwell.prediction.assessment import assess_cards
from papers.oilwell.prediction.display_units import is_shape_only
from papers.oilwell.prediction.families import LOW_FLUID_LOAD, compute_family_columns, get_family
from papers.oilwell.prediction.pump_metrics import PumpMetrics, get_deviation_warning
from papers.oilwell.prediction.ranking import rank_wells
from papers.oilwell.prediction.reasons import format_reasons, is_friction_ambiguous
from papers.oilwell.prediction.recommendations import ACT_NOW, get_recommendation
from papers.oilwell.prediction.signatures import FAMILY_THRESHOLD_KEY, require_signatures

if TYPE_CHECKING:
    from common.inference.model import Model, Predictions

FRICTION_WARNING = "only a card with units and --well tells a light fluid load from friction on parted rods"
MISSING_UNITS_WARNING = "a pump card needs units; name them in the header or with --units"
# With fewer points than this, even a clean load jumps from point to point.
MIN_NOISE_TEST_POINT_COUNT = 20


def annotate_predictions(predictions: "Predictions", model: "Model") -> None:
    """Add the warnings, the assessment and this paper's output columns to `predictions`, in place."""
    cards = predictions.samples.raw
    labels = predictions.values["label"]
    metrics = compute_pump_metrics(predictions)
    predictions.extra |= compute_family_columns(labels, predictions.outputs, model.card.outputs)
    blocking_checks = _add_warnings(predictions, metrics, model.preprocess_config.card)
    if FAMILY_THRESHOLD_KEY in model.card.facts:
        require_signatures(predictions, model.card, metrics)
    runner_up_indices = predictions.outputs.argsort(1, kind="stable")[:, -2].tolist()
    runner_up_outputs = predictions.outputs[np.arange(len(runner_up_indices)), runner_up_indices]
    runner_up_probabilities = runner_up_outputs.astype(float).round(4).tolist()
    predictions.findings = assess_cards(predictions, model.card.outputs, metrics, blocking_checks)
    recommendations = predictions.findings.recommendations
    predictions.extra |= {
        "runner_up": [
            label and model.card.outputs[index]
            for label, index in zip(labels, runner_up_indices, strict=True)
        ],
        "runner_up_confidence": [
            label and probability for label, probability in zip(labels, runner_up_probabilities, strict=True)
        ],
        "check": [recommendation.check for recommendation in recommendations],
        "well": [card.well_name for card in cards],
        "card": [
            _get_input_card_type(model.preprocess_config.card, *pair)
            for pair in zip(cards, metrics.pump_cards, strict=True)
        ],
        **metrics.to_columns(),
        **predictions.findings.get_trend_columns(),
    }
    speeds = [_get_pumping_speed(card) for card in cards]
    if any(speeds):
        predictions.extra["strokes_per_min"] = speeds
    if any(card.timestamp for card in cards):
        predictions.extra["taken"] = [
            card.timestamp and card.timestamp.isoformat(" ", "seconds") for card in cards
        ]
    predictions.extra["reason"] = _build_reason_column(predictions, model)
    predictions.extra["urgency"] = [recommendation.urgency for recommendation in recommendations]
    ranks = {
        index: rank for rank, well in enumerate(rank_wells(predictions), 1) for index in well.card_indices
    }
    predictions.extra["rank"] = [ranks[index] for index in range(len(cards))]


def compute_pump_metrics(predictions: "Predictions") -> PumpMetrics:
    """Return the metrics of all cards, taking into account which are labeled as parted rods.

    Friction on parted rods can draw a loop like that of a small pump, which only the label distinguishes.
    """
    labels = enumerate(predictions.values["label"])
    parted_indices = [
        index for index, label in labels if label and get_recommendation(label).condition == PARTED_ROD
    ]
    return PumpMetrics(predictions.samples.raw, parted_indices)


def _build_reason_column(predictions: "Predictions", model: "Model") -> list[str]:
    """Return a reason for each label, of any model, that names one of the bundled model's conditions."""
    condition_by_index = {
        index: condition
        for index, label in enumerate(predictions.values["label"])
        if label and (condition := get_recommendation(label).condition)
    }
    if model.preprocess_config.output == "curves":
        inputs = predictions.inputs[list(condition_by_index)]
    else:
        inputs = encode_curves([predictions.samples.raw[index] for index in condition_by_index])
    reasons = format_reasons(inputs, list(condition_by_index.values())) if condition_by_index else []
    reason_by_index = dict(zip(condition_by_index, reasons, strict=True))
    return [reason_by_index.get(index, "") for index in range(len(predictions))]


def _add_warnings(predictions: "Predictions", metrics: PumpMetrics, model_card_type: str) -> dict[int, str]:
    """Add the warnings about each card. `model_card_type` is the model's `preprocess.card`.

    Return, by card index, the checks that prevent the urgency `sound`.
    """
    has_well_data = any(card.well for card in metrics.cards)
    blocking_checks = {}
    for index, (card, pump_card) in enumerate(zip(metrics.cards, metrics.pump_cards, strict=True)):
        if not (label := predictions.values["label"][index]):
            continue
        recommendation = get_recommendation(label)
        if card.warning:
            predictions.add_warning(index, UNCERTAIN, card.warning)
        if deviation_warning := get_deviation_warning(card):
            predictions.add_warning(
                index, OK if model_card_type == "surface" else UNCERTAIN, deviation_warning
            )
        if (
            metrics.is_idle[index]
            and recommendation.check
            and recommendation.urgency != ACT_NOW
            and get_family(label) != LOW_FLUID_LOAD
        ):
            predictions.add_warning(
                index, UNCERTAIN, "the pump carries next to no load, which this does not explain"
            )
        if (
            pump_card.error
            and model_card_type == "both"
            and is_friction_ambiguous(card, recommendation.condition)
        ):
            predictions.add_warning(index, UNCERTAIN, FRICTION_WARNING)
            blocking_checks[index] = (
                "The load swings little, as on parted rods too: see that the well produces."
            )
        if recommendation.condition == NORMAL and is_shape_only(card):
            predictions.add_warning(
                index, UNCERTAIN, "a shape without loads cannot tell normal from parted rods"
            )
        if pump_card.error and has_well_data:
            predictions.add_warning(
                index, OK, pump_card.error if card.units.is_known else MISSING_UNITS_WARNING
            )
        if _is_noise(card.load):
            predictions.add_warning(index, UNCERTAIN, "the load is mostly noise; check its sensor")
            blocking_checks[index] = "Check the load cell and its cable."
        elif predictions.statuses[index] == UNFAMILIAR:
            blocking_checks[index] = "Look at the card: the model knows none like it."
    return blocking_checks


def _is_noise(load: np.ndarray) -> bool:
    """Return whether the lag-1 autocorrelation of `load` is below 0.5."""
    centered = load - load.sum() / len(load)
    return len(load) >= MIN_NOISE_TEST_POINT_COUNT and bool(
        centered[1:] @ centered[:-1] < centered @ centered / 2
    )


def _get_input_card_type(model_card_type: str, card: Card, pump_card: Card) -> str:
    """Return which cards the model received. One that takes `both` receives those that are available."""
    if model_card_type != "both":
        return model_card_type
    if card.is_downhole:
        return "pump"
    return "surface" if pump_card.error else "both"


def _get_pumping_speed(card: Card) -> float | None:
    """Return the strokes per minute of `card`, or else those of its well."""
    speed = card.strokes_per_min or (card.well.strokes_per_min if card.well else None)
    return speed and round(speed, 2)
