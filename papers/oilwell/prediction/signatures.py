"""The evidence that the bundled model needs for the status `ok`.

A network that was trained on simulation is confident about real cards that it gets wrong. So `ok` also needs
the family's signature: a feature of the card, measured without the network, that friction, inertia and rod
stretch do not produce. The other families have none. Drag rounds a card as a valve leak does, a worn barrel
loses its load as if the plunger had left it, an almost empty pump dips like a bottom bump, and sensor
resonance is as jagged as sand.
"""

from typing import TYPE_CHECKING

import numpy as np

from common.inference.model import OK, UNCERTAIN
from papers.oilwell.data.conditions import DELAYED_VALVE, NORMAL, TOP_BUMP
from papers.oilwell.prediction.families import INCOMPLETE_FILLAGE, LOW_FLUID_LOAD, get_family
from papers.oilwell.prediction.pump_metrics import PumpMetrics
from papers.oilwell.prediction.reasons import has_small_swing
from papers.oilwell.prediction.shape_metrics import ShapeMetrics, measure_shapes

if TYPE_CHECKING:
    from common.inference.model import ModelCard, Predictions

# The key of a model card's `facts` that holds the family confidence which `ok` needs. Only a model that has
# it follows these rules; the status of any other model refers to its label.
FAMILY_THRESHOLD_KEY = "min_family_confidence"
# Rods stretch and contract over the same distance, so a valve opens late only if the two distances differ.
MIN_VALVE_LAG = 0.1
# A working travelling valve holds the load for at least this fraction of the upstroke.
MIN_HELD_FRACTION = 0.9
# Inertia lowers the load toward the top, so a rise there by this fraction of the load range is an impact.
MIN_BUMP_LOAD = 0.1
PUMP_CARD_FAMILIES = NORMAL, LOW_FLUID_LOAD


def detect_signatures(shapes: ShapeMetrics, is_idle: np.ndarray) -> dict[str, np.ndarray]:
    """Return a mask of the cards that show each family's signature. `is_idle` marks pumps without load."""
    holds_load = shapes.held >= MIN_HELD_FRACTION
    unloading_lag = shapes.unloading - shapes.loading
    return {
        INCOMPLETE_FILLAGE: holds_load & (unloading_lag >= MIN_VALVE_LAG),
        DELAYED_VALVE: holds_load & (unloading_lag <= -MIN_VALVE_LAG),
        TOP_BUMP: shapes.peak >= MIN_BUMP_LOAD,
        # At the surface, friction without any fluid load draws the shape of a normal card.
        NORMAL: shapes.has_pump_card & holds_load & (np.abs(unloading_lag) < MIN_VALVE_LAG) & ~is_idle,
        LOW_FLUID_LOAD: is_idle,
    }


def require_signatures(predictions: "Predictions", model_card: "ModelCard", metrics: PumpMetrics) -> None:
    """Leave `ok` only where the family is both probable and measured on the card, and say what it covers."""
    shapes = measure_shapes(predictions.inputs)
    signatures = detect_signatures(shapes, metrics.is_idle)
    class_families = np.array([get_family(name) for name in model_card.outputs])
    for index, family in enumerate(predictions.extra["family"]):
        if predictions.statuses[index] not in (OK, UNCERTAIN):
            continue
        if predictions.extra["family_confidence"][index] < model_card.facts[FAMILY_THRESHOLD_KEY]:
            other_probabilities = np.where(class_families == family, 0, predictions.outputs[index])
            alternative = model_card.outputs[other_probabilities.argmax()]
            predictions.add_warning(index, UNCERTAIN, f"could also be {alternative}")
        elif predictions.statuses[index] == UNCERTAIN:
            continue  # its note already has a cause
        elif family not in signatures:
            predictions.add_warning(index, UNCERTAIN, f"one card cannot confirm {family}")
        elif not shapes.has_pump_card[index] and (
            family in PUMP_CARD_FAMILIES or has_small_swing(metrics.cards[index])
        ):
            predictions.add_warning(
                index, UNCERTAIN, f"confirming {family} needs a pump card, or units and --well"
            )
        elif not signatures[family][index]:
            predictions.add_warning(index, UNCERTAIN, f"the card's measured shape does not confirm {family}")
        elif family != predictions.values["label"][index]:
            predictions.add_warning(index, OK, f"ok applies to the family ({family}), not to the label")
