"""Conversion of cards to network inputs: the paper's image, the features of the recipe `best`, or curves."""

from collections.abc import Sequence

import cv2
import numpy as np

from common.data import disk_array
from common.data.samples import Inputs
from papers.oilwell.config import FeaturesPreprocessConfig, ImagePreprocessConfig, PreprocessConfig
from papers.oilwell.data.cards import Card, resample_cards
from papers.oilwell.data.curves import encode_curves
from papers.oilwell.data.features import extract_features
from papers.oilwell.data.pump_cards import compute_pump_cards
from papers.oilwell.data.teacher import compute_teacher_log_probabilities
from papers.oilwell.data.units import MISSING_UNITS_ERROR, Units

SUBPIXEL_BITS = 4
CHUNK_SIZE = 512


def resolve_auto_values(config: PreprocessConfig, cards: Sequence[Card]) -> PreprocessConfig:
    """Replace each `auto` in `config` by the value that suits most of the readable `cards`."""
    automatic_keys = [key for key in ("card", "scale") if getattr(config, key, None) == "auto"]
    if not automatic_keys:
        return config
    valid_cards = [card for card in cards if not card.error]
    pump_card_count = sum(bool(card.well or card.is_downhole) for card in valid_cards)
    has_pump_majority = 2 * pump_card_count > len(valid_cards)
    has_unit_majority = 2 * sum(card.units.is_known for card in valid_cards) > len(valid_cards)
    resolved_values = {
        "card": "pump" if has_pump_majority else "surface",
        "scale": "absolute" if has_unit_majority else "none",
    }
    return config.changed({key: resolved_values[key] for key in automatic_keys})


def select_model_cards(cards: Sequence[Card], config: PreprocessConfig) -> list[Card]:
    """Return the surface or pump cards that `config` requires. A card that cannot serve gets an `error`."""
    cards = compute_pump_cards(cards) if config.card == "pump" else list(cards)
    for index, card in enumerate(cards):
        if card.is_downhole and config.card == "surface" and not card.error:
            cards[index] = card._replace(error="it is a pump card, and the model knows surface cards")
        elif config.is_absolute and not card.units.is_known and not card.error:
            cards[index] = card._replace(error=MISSING_UNITS_ERROR)
    return cards


def preprocess_cards(
    cards: Sequence[Card], config: PreprocessConfig, embedded_teacher: bytes = b""
) -> Inputs:
    """Return the network inputs of `cards`, and the error of each unreadable one.

    `embedded_teacher` is the teacher that a model file embeds, if it does.
    """
    model_cards = select_model_cards(cards, config)
    valid_indices = [index for index, card in enumerate(model_cards) if not card.error]

    def encode_chunk(indices: list[int]) -> np.ndarray:
        inputs = encode_cards([model_cards[index] for index in indices], config)
        if isinstance(config, FeaturesPreprocessConfig) and config.taught:
            stripped_cards = [_strip_optional_data(model_cards[index], config) for index in indices]
            teacher_features = compute_teacher_log_probabilities(
                stripped_cards, config.teacher_version, embedded_teacher
            )
            return np.hstack([inputs, teacher_features])
        return inputs

    empty_inputs = encode_chunk([])
    values = disk_array.allocate_zeros((len(cards), *empty_inputs.shape[1:]), empty_inputs.dtype)
    for start in range(0, len(valid_indices), CHUNK_SIZE):
        indices = valid_indices[start : start + CHUNK_SIZE]
        values[indices] = encode_chunk(indices)
    return Inputs(values, {index: card.error for index, card in enumerate(model_cards) if card.error})


def _strip_optional_data(card: Card, config: PreprocessConfig) -> Card:
    """Remove the data that `config` does not require, so that no prediction depends on its presence."""
    if config.is_absolute:
        return card._replace(well=None)
    return Card(card.position, card.load - card.load.min(), Units(), card.is_downhole)


def encode_cards(cards: Sequence[Card], config: PreprocessConfig) -> np.ndarray:
    """Return the representation of `cards` that `config.output` names."""
    if config.output == "curves":
        return encode_curves(cards)
    resampled_cards = resample_cards([(card.position, card.load) for card in cards])
    if not isinstance(config, ImagePreprocessConfig):
        strokes = np.array([card.position.max() - card.position.min() for card in cards])
        return extract_features(resampled_cards[:, 1], strokes, config.is_absolute)
    images = np.zeros((len(cards), 1, config.size, config.size), np.uint8)
    for image, resampled in zip(images, resampled_cards, strict=True):
        draw_card(image[0], resampled[0], resampled[1], (255,), 1 + config.size // 150)
    return images


def draw_card(
    image: np.ndarray, position: np.ndarray, load: np.ndarray, color: tuple[int, ...], thickness: int
) -> None:
    """Draw the closed curve into `image`, with each signal scaled to fill it up to a margin of 4%."""
    points = np.column_stack([position, -load])
    normalized_points = (points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-12)
    pixels = (0.04 + 0.92 * normalized_points) * (np.array(image.shape[1::-1]) - 1) * 2**SUBPIXEL_BITS
    cv2.polylines(
        image, [pixels.round().astype(np.int32)], True, color, thickness, cv2.LINE_AA, SUBPIXEL_BITS
    )
