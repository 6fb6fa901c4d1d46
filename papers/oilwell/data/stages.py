"""Images of a card at each stage of preprocessing."""

import numpy as np

from common.data.bar_chart import BACKGROUND_COLOR, BAR_COLOR, draw_bar_chart
from papers.oilwell.config import ImagePreprocessConfig, PreprocessConfig
from papers.oilwell.data.cards import Card
from papers.oilwell.data.preprocess import draw_card, encode_cards, select_model_cards

MAX_FEATURE_MAGNITUDE = 6


def render_stages(card: Card, config: PreprocessConfig) -> dict[str, np.ndarray]:
    """Return an image of `card` at each stage, by the stage's name."""
    (model_card,) = select_model_cards([card], config)
    stages = {"card": _render_card(card)}
    if config.card == "pump":
        stages["pump card"] = _render_card(model_card)
    (inputs,) = encode_cards([model_card], config)
    if not isinstance(config, ImagePreprocessConfig):
        stages[config.output] = draw_bar_chart(inputs, -MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE)
    else:
        stages[f"{config.size}x{config.size}"] = inputs[0]
    return stages


def _render_card(card: Card) -> np.ndarray:
    image = np.full((168, 252, 3), BACKGROUND_COLOR, np.uint8)
    draw_card(image, card.position, card.load, BAR_COLOR, 2)
    return image
