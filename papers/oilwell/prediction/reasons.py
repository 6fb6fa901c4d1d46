"""The column `reason`: the features of each of the bundled model's conditions, measured on the card."""

from collections.abc import Sequence

import numpy as np

from papers.oilwell.data import conditions
from papers.oilwell.data.cards import Card
from papers.oilwell.prediction.shape_metrics import measure_shapes

REASON_TEMPLATES = {
    conditions.NORMAL: "the load comes on in the first {loading:.0%} of the upstroke and off in the first "
    "{unloading:.0%} of the downstroke, and holds between",
    conditions.FLUID_POUND: "the load stays on for {unloading:.0%} of the downstroke, and then falls "
    "abruptly",
    conditions.GAS_INTERFERENCE: "the load comes off along a curve, over {unloading:.0%} of the downstroke",
    conditions.GAS_LOCK: "the two strokes run side by side, and the load falls only near the bottom",
    conditions.TRAVELING_VALVE_LEAK: "the upstroke is rounded: the load is on after {loading:.0%} of it, "
    "and fades before the top",
    conditions.STANDING_VALVE_LEAK: "the downstroke is rounded: the load is off after {unloading:.0%} of it, "
    "and returns before the bottom",
    conditions.DELAYED_VALVE: "the load comes on only after {loading:.0%} of the upstroke",
    conditions.TOP_BUMP: "the load peaks at the top of the stroke, by {peak:.0%} of its range",
    conditions.BOTTOM_BUMP: "the load dips at the bottom of the stroke, by {dip:.0%} of its range",
    conditions.OUT_OF_BARREL: "the load is lost {held:.0%} of the way up",
    conditions.PARTED_ROD: "the strokes differ by little more than friction, with no sign of a fluid load",
    conditions.SAND: "the load is jagged along the stroke, as where grains catch the plunger",
    conditions.TUBING_LEAK: "the valves appear to work, but the fluid load appears small",
    conditions.HEAVY_OIL: "both strokes bulge where the rods move fastest, as under viscous drag",
    conditions.FLOWING_WELL: "the strokes differ by little more than friction, as when both valves stay open",
}
# The load range, as a fraction of the peak load, below which friction alone could explain a card.
MIN_LOAD_SWING = 1 / 3


def format_reasons(inputs: np.ndarray, labels: Sequence[str | None]) -> list[str]:
    """Describe each labeled card. `inputs` come from `encode_curves`."""
    metrics = measure_shapes(inputs)._asdict()
    return [
        REASON_TEMPLATES.get(label or "", "").format(**dict(zip(metrics, values, strict=True)))
        for label, *values in zip(labels, *metrics.values(), strict=True)
    ]


def is_friction_ambiguous(card: Card, label: str | None) -> bool:
    """Return whether the surface `card` could show either friction on parted rods or a light fluid load."""
    return label == conditions.PARTED_ROD or (label == conditions.NORMAL and has_small_swing(card))


def has_small_swing(card: Card) -> bool:
    """Return whether the load varies by less than `MIN_LOAD_SWING` of its peak, as under friction alone."""
    return bool(card.load.min() > (1 - MIN_LOAD_SWING) * card.load.max())
