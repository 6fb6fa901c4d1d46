"""Statistics of the pool's size over a whole weld, in bounded memory."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

# The width of a histogram bin in the logarithm of the size, which is 0.2% of the size.
LOG_BIN_WIDTH = 0.002


class PoolSize(NamedTuple):
    width: float
    length: float | None
    area: float | None


class SizeStatistics(NamedTuple):
    """The statistics of one dimension. The field names are keys in `summary.json`."""

    median: float
    percentile_5: float
    percentile_95: float
    variation: float  # The standard deviation divided by the mean.
    frames: int


class SizeHistogram:
    """A histogram with logarithmic bins for each field of `PoolSize`."""

    def __init__(self) -> None:
        self.frame_count = 0
        self.bins: dict[str, Counter[int]] = {name: Counter() for name in PoolSize._fields}

    def add_size(self, size: PoolSize) -> None:
        self.frame_count += 1
        for bins, value in zip(self.bins.values(), size, strict=True):
            if value:
                bins[round(math.log(value) / LOG_BIN_WIDTH)] += 1

    def compute_statistics(self) -> dict[str, SizeStatistics]:
        """Return the statistics of each dimension that was measured at least once."""
        return {name: _summarize_bins(bins) for name, bins in self.bins.items() if bins}


def _summarize_bins(bins: Counter[int]) -> SizeStatistics:
    values = np.exp(LOG_BIN_WIDTH * np.array(list(bins)))
    frame_counts = list(bins.values())
    percentiles = np.percentile(values, (50, 5, 95), weights=frame_counts, method="inverted_cdf")
    mean = np.average(values, weights=frame_counts)
    variation = math.sqrt(np.average((values / mean - 1) ** 2, weights=frame_counts))
    median, percentile_5, percentile_95 = (float(f"{value:.4g}") for value in percentiles)
    return SizeStatistics(median, percentile_5, percentile_95, round(variation, 4), sum(frame_counts))
