"""The comparison of a pump card's loads with those that the well's rods and plunger imply."""

import numpy as np

from papers.oilwell.data.units import GRAVITY
from papers.oilwell.prediction.pump_metrics import PumpMetrics
from papers.oilwell.prediction.recommendations import ACT_SOON, UNKNOWN, Recommendation

# A solved pump card's lower line is near zero: within this fraction of the rods' weight in fluid.
MAX_LOWER_LINE = 0.3
# Its upper line is at least this fraction of that weight. On parted rods only friction raises it above zero.
MIN_UPPER_LINE = 0.1
# The fluid load as a fraction of a full column of water on the plunger. A high fluid level lowers it, and
# brine, tubing pressure and friction raise it.
MIN_COLUMN_FRACTION = 0.25
MAX_COLUMN_FRACTION = 1.75


def compare_with_well_data(metrics: PumpMetrics) -> tuple[np.ndarray, dict[int, Recommendation]]:
    """Return whether each card's loads agree with its well's data, and a recommendation if they disagree.

    A card with nothing to compare does neither. A given pump card has an arbitrary zero, so only its fluid
    load is compared.
    """
    rod_weights = np.full(len(metrics.cards), np.nan)
    column_weights = np.full(len(metrics.cards), np.nan)
    for index, card in enumerate(metrics.cards):
        if card.well and card.units.is_known:
            if not card.is_downhole:
                rod_weights[index] = sum(rod.weight for rod in card.well.rods) / 1000
            if card.well.plunger_diameter:
                depth = sum(rod.length for rod in card.well.rods)
                column_weights[index] = GRAVITY * depth * np.pi * card.well.plunger_diameter**2 / 4
    upper_lines = metrics.upper_line / rod_weights
    lower_lines = metrics.lower_line / rod_weights
    column_fractions = (metrics.upper_line - metrics.lower_line) / column_weights

    recommendations = {}
    is_working = ~(metrics.is_idle | metrics.is_parted)
    has_wrong_gap = (column_fractions < MIN_COLUMN_FRACTION) | (column_fractions > MAX_COLUMN_FRACTION)
    for index in np.flatnonzero(is_working & has_wrong_gap).tolist():
        check = f"The fluid load is {column_fractions[index]:.0%} of a full column on this plunger"
        recommendations[index] = Recommendation(
            UNKNOWN, f"{check}: check the fluid level, the load cell and the well's data."
        )
    for index in np.flatnonzero(is_working & (np.abs(lower_lines) > MAX_LOWER_LINE)).tolist():
        check = f"The downstroke load is {1 + lower_lines[index]:.0%} of the rods' weight in fluid"
        recommendations[index] = Recommendation(
            UNKNOWN, f"{check}: check for friction, the load cell and the rods on file."
        )
    for index in np.flatnonzero(is_working & (upper_lines < MIN_UPPER_LINE)).tolist():
        check = f"The upstroke load is only {1 + upper_lines[index]:.0%} of the rods' weight in fluid"
        recommendations[index] = Recommendation(
            ACT_SOON, f"{check}: look for parted rods, or wrong rods on file."
        )
    agrees = is_working & (np.isfinite(lower_lines) | np.isfinite(column_fractions))
    agrees[list(recommendations)] = False
    return agrees, recommendations
