"""Offline augmentation that imitates a sensor with a lower sampling rate."""

from collections.abc import Sequence

import numpy as np

from papers.oilwell.data.cards import Card

MIN_POINT_COUNT = 60
MAX_POINT_COUNT = 150


def downsample_cards(cards: Sequence[Card], seed: int) -> list[Card]:
    """Return a copy of each card that is resampled at a random phase, to at most as many points."""
    rng = np.random.default_rng(seed)
    downsampled_cards = []
    for card in cards:
        original_count = len(card.load)
        point_count = min(original_count, int(rng.integers(MIN_POINT_COUNT, MAX_POINT_COUNT)))
        times = (np.arange(point_count) + rng.random()) * original_count / point_count
        position = np.interp(times, np.arange(original_count), card.position, period=original_count)
        load = np.interp(times, np.arange(original_count), card.load, period=original_count)
        downsampled_cards.append(card._replace(position=position, load=load))
    return downsampled_cards
