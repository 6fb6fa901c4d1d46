"""The input vector of the recipe `curves`: a stroke's surface card, its pump card and their scale features.

What a file does not state stays 0, so that one model accepts an image as well as a card with well data.
"""

from collections.abc import Sequence

import numpy as np

from papers.oilwell.data.cards import RESAMPLED_POINT_COUNT, Card, resample_cards
from papers.oilwell.data.pump_cards import compute_pump_cards

# Two cards, times position and load, times upstroke and downstroke.
CHANNEL_COUNT = 8
STROKE_POINT_COUNT = RESAMPLED_POINT_COUNT // 2
SCALE_FEATURE_COUNT = 12


def encode_curves(cards: Sequence[Card]) -> np.ndarray:
    """Return a row for each card: its resampled signals from -1 to 1, followed by its scale features."""
    shapes = np.zeros((len(cards), 2, 2, RESAMPLED_POINT_COUNT), np.float32)
    pump_cards = compute_pump_cards(cards)
    surface_by_index = {index: card for index, card in enumerate(cards) if not card.is_downhole}
    pump_by_index = {index: card for index, card in enumerate(pump_cards) if not card.error}
    for type_index, cards_by_index in enumerate((surface_by_index, pump_by_index)):
        signals = [(card.position, card.load) for card in cards_by_index.values()]
        shapes[list(cards_by_index), type_index] = resample_cards(signals)
    scale_rows = list(map(_compute_scale_features, cards, pump_cards))
    scale_features = np.array(scale_rows, np.float32).reshape(len(cards), SCALE_FEATURE_COUNT)
    minima = shapes.min(-1, keepdims=True)
    maxima = shapes.max(-1, keepdims=True)
    shapes = (2 * shapes - minima - maxima) / (maxima - minima).clip(min=1e-12)
    # The downstroke is reversed, so that a convolution sees both strokes at the same position.
    strokes = np.stack([shapes[..., :STROKE_POINT_COUNT], shapes[..., : STROKE_POINT_COUNT - 1 : -1]], -2)
    return np.hstack([strokes.reshape(len(cards), CHANNEL_COUNT * STROKE_POINT_COUNT), scale_features])


def extract_strokes(inputs: np.ndarray) -> np.ndarray:
    """Return the signals in `inputs`, from -1 to 1.

    The axes are sample, card (surface, pump), signal (position, load), stroke (up, down) and point.
    """
    return inputs[:, :-SCALE_FEATURE_COUNT].reshape(len(inputs), 2, 2, 2, STROKE_POINT_COUNT)


def _compute_scale_features(card: Card, pump_card: Card) -> list[float]:
    """Return features of about unit magnitude. The first of each group says whether the group is known."""
    min_load = card.load.min()
    max_load = card.load.max()
    # An image, a normalized card and a pump card under generic column names have no true zero of load.
    swing_features = (
        [1, 1 + np.log(1 - min_load / max_load)] if min_load > 0 and not card.is_downhole else [0, 0]
    )
    absolute_features = [0.0] * 3
    if card.units.is_known:
        absolute_features = [
            1,
            np.log((max_load - min_load) / 15),
            np.log((card.position.max() - card.position.min()) / 2.5),
        ]
    rod_features = [0.0] * 5
    if card.well and not card.is_downhole and not pump_card.error:
        rod_weight = sum(rod.weight for rod in card.well.rods) / 1000
        load_quantiles = np.sort(pump_card.load)[np.array([1, 5, 9]) * len(pump_card.load) // 10] / rod_weight
        rod_features = [
            1,
            *np.tanh(2 * load_quantiles),
            np.log(np.ptp(pump_card.load) / rod_weight).clip(-4, 2),
        ]
    return [not card.is_downhole, not pump_card.error, *swing_features, *absolute_features, *rod_features]
