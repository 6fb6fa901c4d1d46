"""The features of the recipe `best`: a card's size, load levels, slopes, curvature and vibration."""

from functools import cache

import numpy as np

from papers.oilwell.data.cards import RESAMPLED_POINT_COUNT

SIZE_FEATURE_COUNT = 6
LEVEL_FEATURE_COUNT = 40
SECTOR_COUNT = 8
# The standard deviations of the Gaussian filters, in points.
SMOOTHING_SIGMAS = 2, 4, 8, 16
BAND_START_HARMONICS = 7, 9, 12, 16, 20, 25, 32, 40, 55, 75


@cache
def _build_filter_bank() -> np.ndarray:
    """Return one matrix of circular convolutions: the slope, curvature and residual of each smoothing."""
    frequency = 2 * np.pi * np.fft.rfftfreq(RESAMPLED_POINT_COUNT)
    responses = []
    for sigma in SMOOTHING_SIGMAS:
        low_pass = np.exp(-((sigma * frequency) ** 2) / 2)
        derivative = 1j * frequency * sigma
        responses += [low_pass * derivative, low_pass * derivative**2, 1 - low_pass]
    kernels = np.fft.irfft(np.fft.rfft(np.eye(RESAMPLED_POINT_COUNT))[:, None] * np.array(responses))
    # Ordered so that a sector's points are a leading axis, over which numpy reduces far faster.
    ordered = kernels.reshape(RESAMPLED_POINT_COUNT, len(SMOOTHING_SIGMAS), 3, SECTOR_COUNT, -1).transpose(
        4, 2, 1, 3, 0
    )
    return ordered.reshape(-1, RESAMPLED_POINT_COUNT).astype(np.float32)


def extract_features(loads: np.ndarray, strokes: np.ndarray, is_absolute: bool) -> np.ndarray:
    """Return a row of features for each row of the resampled `loads`.

    Without `is_absolute`, every card is scaled to a stroke of 1 and loads from 0 to 1.
    """
    card_count = len(loads)
    min_loads = loads.min(1, keepdims=True)
    load_ranges = np.ptp(loads, axis=1, keepdims=True).clip(min=1e-9)
    normalized_loads = (loads - min_loads) / load_ranges
    if not is_absolute:
        loads = normalized_loads
        strokes = np.ones(card_count)
        min_loads = 0 * min_loads
        load_ranges = 0 * load_ranges + 1
    sizes = [strokes, min_loads, min_loads + load_ranges, load_ranges, min_loads / load_ranges, loads.mean(1)]
    centered = normalized_loads - normalized_loads.mean(1, keepdims=True)
    windows = centered.reshape(card_count, LEVEL_FEATURE_COUNT, RESAMPLED_POINT_COUNT // LEVEL_FEATURE_COUNT)
    levels = windows.mean(2) / centered.std(1, keepdims=True).clip(min=1e-9)

    shape = RESAMPLED_POINT_COUNT // SECTOR_COUNT, 3, len(SMOOTHING_SIGMAS) * SECTOR_COUNT, card_count
    filtered = (_build_filter_bank() @ centered.T.astype(np.float32)).reshape(shape)
    extremes = np.vstack([*filtered[:, :2].max(0), *filtered[:, :2].min(0)]).T
    roughness = filtered[:, 2].std(0).T
    energies = np.add.reduceat(
        np.abs(np.fft.rfft(centered) / RESAMPLED_POINT_COUNT) ** 2, BAND_START_HARMONICS, axis=1
    )
    # The ferns depend only on each feature's ranks. These scales are for nearest neighbors and the OOD score.
    feature_groups = (
        np.arcsinh(np.column_stack(sizes)),
        levels,
        np.arcsinh(20 * extremes),
        np.arcsinh(extremes * load_ranges),
        np.arcsinh(50 * roughness),
        np.arcsinh(200 * np.sqrt(energies)),
    )
    return np.hstack(feature_groups, dtype=np.float32)
