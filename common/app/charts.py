"""SVG scatter plots that are cheap enough to redraw every second."""

from collections.abc import Sequence

import numpy as np

from common.app.views import render_macro

MAX_POINT_COUNT = 600


def render_chart(
    title: str,
    points: Sequence[tuple[float, float]],
    time_range: tuple[float, float],
    alarm_times: list[float],
) -> str:
    """Return the HTML of a plot of (time, value) `points`, with a vertical line at each of `alarm_times`."""
    times, values = np.array(points).T
    start_time, end_time = time_range
    max_value = max(1.0, float(values.max()))

    def to_x(time: float) -> float:
        return round(100 * (time - start_time) / ((end_time - start_time) or 1), 2)

    # Downsampling keeps the minimum and the maximum of each bin, so that no peak is lost.
    bins = np.array_split(np.arange(len(values)), min(len(values), MAX_POINT_COUNT // 2))
    plotted_indices: set[int] = set()
    for bin_indices in bins:
        plotted_indices.add(int(bin_indices[np.argmin(values[bin_indices])]))
        plotted_indices.add(int(bin_indices[np.argmax(values[bin_indices])]))
    coordinates = [
        (to_x(times[index]), round(95 - 90 * values[index] / max_value, 1))
        for index in sorted(plotted_indices)
    ]
    alarm_xs = [to_x(time) for time in alarm_times if time >= start_time]
    return render_macro("chart", title, coordinates, f"{max_value:.3g}", start_time, end_time, alarm_xs)
