"""Thumbnail bar charts, for papers whose samples are not images."""

import numpy as np

BAR_COLOR = (11, 98, 164)
BACKGROUND_COLOR = (243, 246, 249)
CHART_WIDTH = 240
CHART_HEIGHT = 160


def draw_bar_chart(values: np.ndarray, minimum: float, maximum: float) -> np.ndarray:
    """Return an RGB image whose y axis spans `minimum` to `maximum`. Each bar runs from 0 to its value."""
    slot_width = max(1, CHART_WIDTH // len(values))
    column_values = np.repeat(values, slot_width)
    row_values = np.linspace(maximum, minimum, CHART_HEIGHT)[:, None]
    bar_mask = (np.minimum(column_values, 0) < row_values) & (row_values <= np.maximum(column_values, 0))
    # Leave a gap between bars that are wide enough.
    bar_mask &= np.arange(len(column_values)) % slot_width < 0.8 * slot_width
    return np.where(bar_mask[..., None], BAR_COLOR, BACKGROUND_COLOR).astype(np.uint8)
