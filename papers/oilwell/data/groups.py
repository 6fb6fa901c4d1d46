"""Groups of cards that a split must keep together."""

import numpy as np
from scipy.spatial import KDTree

from common.data.cache import compute_digest
from common.data.splits import find_connected_groups, find_first_occurrences
from papers.oilwell.data.cards import Card, resample_cards
from papers.oilwell.data.wells import normalize_well_name

# Near-duplicates differ by at most this in stroke, and by less than this fraction of the load range in RMS.
MAX_STROKE_DIFFERENCE_M = 0.05
MAX_RELATIVE_LOAD_RMS = 0.05
NEIGHBOR_COUNT = 24


def compute_group_names(cards: list[Card]) -> list[str]:
    """Return each card's well name.

    If some wells are unnamed, near-duplicates are merged into one group too, as they are probably of one
    well.
    """
    names = [normalize_well_name(card.well_name) for card in cards]
    if all(names):
        return names
    well_groups = find_first_occurrences([name or index for index, name in enumerate(names)])
    groups = find_connected_groups(well_groups, *_find_near_duplicates(cards).T)
    # The name is a member's content hash, so that it does not collide with the groups of another file.
    return [
        f"twins {compute_digest(cards[index].load)[:8]}" for index in find_first_occurrences(groups.tolist())
    ]


def _find_near_duplicates(cards: list[Card]) -> np.ndarray:
    """Return each card's near-duplicates among its nearest neighbors, padded with its own index."""
    duplicates = np.repeat(np.arange(len(cards))[:, None], NEIGHBOR_COUNT, 1)
    valid_indices = np.flatnonzero([not card.error for card in cards])
    if len(valid_indices) < 2:
        return duplicates
    signals = [(cards[index].position, cards[index].load) for index in valid_indices]
    loads = resample_cards(signals)[:, 1].astype(np.float32)
    strokes = np.array([np.ptp(cards[index].position) for index in valid_indices])
    load_ranges = np.ptp(loads, axis=1)
    stroke_tolerances = np.where(
        [cards[index].units.is_known for index in valid_indices],
        MAX_STROKE_DIFFERENCE_M + 1e-6,
        np.median(strokes) / 60,
    )
    sector_means = loads.reshape(len(loads), 8, -1).mean(2) / (
        MAX_RELATIVE_LOAD_RMS * np.median(load_ranges) * np.sqrt(8)
    )
    points = np.column_stack([sector_means, strokes / stroke_tolerances])
    neighbor_indices = KDTree(points).query(points, min(NEIGHBOR_COUNT, len(valid_indices)))[1]
    for column, neighbors in enumerate(neighbor_indices.T):
        distances = np.sqrt(np.square(loads - loads[neighbors]).mean(1)) / np.maximum(
            load_ranges, load_ranges[neighbors]
        )
        is_duplicate = (distances < MAX_RELATIVE_LOAD_RMS) & (
            np.abs(strokes - strokes[neighbors]) <= stroke_tolerances
        )
        duplicates[valid_indices[is_duplicate], column] = valid_indices[neighbors[is_duplicate]]
    return duplicates
