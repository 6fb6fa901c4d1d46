"""The positions at which a card gains and loses its load, measured without a model."""

from typing import NamedTuple

import numpy as np

from papers.oilwell.data.curves import extract_strokes

# The load counts as on, or off, within this fraction of the gap between the two load lines.
LINE_TOLERANCE = 0.2
# The resampled points that make up each end of a stroke: about 3.5% of its length.
END_POINT_COUNT = 12
# A load above this fraction of the stroke may be an impact, and does not count as held.
TOP_END_POSITION = 0.965


class ShapeMetrics(NamedTuple):
    """One value for each card. Distances are fractions of the stroke, and loads of the load range."""

    loading: np.ndarray  # from the bottom until the load is on
    held: np.ndarray  # from the bottom to the last point at which it is still on
    unloading: np.ndarray  # from the top until the load is off
    peak: np.ndarray  # of the load at the top, above the upstroke before it
    dip: np.ndarray  # of the load at the bottom, below the downstroke before it
    has_pump_card: np.ndarray


def measure_shapes(inputs: np.ndarray) -> ShapeMetrics:
    """Measure `inputs` from `encode_curves`: the pump card if there is one, or else the surface card."""
    strokes = extract_strokes(inputs)
    has_pump_card = np.count_nonzero(strokes[:, 1], axis=(1, 2, 3)) > 0
    cards = (np.where(has_pump_card[:, None, None, None], strokes[:, 1], strokes[:, 0]) + 1) / 2
    positions, loads = cards.swapaxes(0, 1)
    up_positions, down_positions = positions.swapaxes(0, 1)
    up_loads, down_loads = loads.swapaxes(0, 1)  # both run from the bottom to the top
    end = END_POINT_COUNT
    upper_line = np.quantile(up_loads[:, end:-end], 0.75, axis=1, keepdims=True)
    lower_line = np.quantile(down_loads[:, end:-end], 0.1, axis=1, keepdims=True)
    gap = (upper_line - lower_line).clip(min=0)
    is_loaded = up_loads >= upper_line - LINE_TOLERANCE * gap
    is_unloaded = down_loads <= lower_line + LINE_TOLERANCE * gap
    peak = loads[..., -end:].max((1, 2)) - np.median(up_loads[:, -4 * end : -end], axis=1)
    dip = np.median(down_loads[:, end : 4 * end], axis=1) - loads[..., :end].min((1, 2))
    return ShapeMetrics(
        loading=np.where(is_loaded, up_positions, 1).min(1),
        held=np.where(is_loaded & (up_positions < TOP_END_POSITION), up_positions, 0).max(1),
        unloading=1 - np.where(is_unloaded, down_positions, 0).max(1),
        peak=peak.clip(min=0),
        dip=dip.clip(min=0),
        has_pump_card=has_pump_card,
    )
