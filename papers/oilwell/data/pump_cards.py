"""Conversion of surface cards to pump cards, in batches for the wave equation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.data.units import MISSING_UNITS_ERROR
from papers.oilwell.physics.wave_equation import solve_wave_equation
from papers.oilwell.physics.well import Well

MIN_POINT_COUNT = 20
BATCH_SIZE = 1000


def get_pump_card_error(card: Card) -> str:
    """Return why `card` cannot be converted to a pump card, or an empty string."""
    if card.error or card.is_downhole:
        return card.error
    if not card.units.is_known:
        return MISSING_UNITS_ERROR
    if not card.well:
        well = f"well {card.well_name}" if card.well_name else "its well"
        return f"a pump card needs the rods of {well}; give them with --well"
    return f"a pump card needs {MIN_POINT_COUNT} points or more" if len(card.load) < MIN_POINT_COUNT else ""


def compute_pump_cards(cards: Sequence[Card]) -> list[Card]:
    """Return the pump card of each card. One that cannot be converted gets an `error`."""
    pump_cards = []
    for card in cards:
        error = get_pump_card_error(card)
        pump_cards.append(card._replace(error=error) if error else card)
    surface_indices = (
        index for index, card in enumerate(pump_cards) if not card.error and not card.is_downhole
    )
    for indices, positions, loads, wells in batch_cards(cards, surface_indices):
        pump_positions, pump_loads = solve_wave_equation(positions, loads, wells)
        for index, position, load in zip(indices, pump_positions, pump_loads, strict=True):
            pump_cards[index] = cards[index]._replace(position=position, load=load, is_downhole=True)
    return pump_cards


def batch_cards(
    cards: Sequence[Card], indices: Iterable[int]
) -> Iterator[tuple[list[int], np.ndarray, np.ndarray, list[Well]]]:
    """Group the cards at `indices` into batches with equal numbers of points and of rod sections.

    Yield each batch's indices, positions, loads and wells.
    """
    indices_by_shape = defaultdict(list)
    for index in indices:
        well = cards[index].well
        indices_by_shape[len(cards[index].load), len(well.rods) if well else 0].append(index)
    for group_indices in indices_by_shape.values():
        for start in range(0, len(group_indices), BATCH_SIZE):
            batch_indices = group_indices[start : start + BATCH_SIZE]
            batch = [cards[index] for index in batch_indices]
            positions = np.array([card.position for card in batch])
            loads = np.array([card.load for card in batch])
            yield batch_indices, positions, loads, [card.well for card in batch if card.well]
