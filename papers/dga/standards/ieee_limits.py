"""The limits of IEEE C57.104-2019 for each gas: its level, its rise and its rate."""

from typing import NamedTuple

import numpy as np


class Limits(NamedTuple):
    """Gas limits, with a row for each sample and a column for each gas. NaN means no limit."""

    # The concentration in ppm from which the status is 2.
    watch: np.ndarray
    # The concentration in ppm above which the status is 3.
    alarm: np.ndarray
    # The increase in ppm since the previous sample.
    rise: np.ndarray
    # The generation rates in ppm a year, over 4 to 9 months and over 10 to 24 months.
    short_rate: np.ndarray
    long_rate: np.ndarray

    def select_rate(self, is_long_span: np.ndarray) -> np.ndarray:
        """Return `long_rate` for the samples in `is_long_span`, and `short_rate` for the others."""
        return np.where(is_long_span[:, None], self.long_rate, self.short_rate)


def _parse_limit_table(column_count: int, sealed_limits: str, breathing_limits: str) -> np.ndarray:
    """Return limits that are indexed by whether O2/N2 exceeds 0.2, by column and by gas.

    In the strings, spaces separate gases and slashes separate columns. A single value fills all columns.
    """
    rows = [
        [np.resize(np.array(cell.split("/"), float), column_count) for cell in text.split()]
        for text in (sealed_limits, breathing_limits)
    ]
    return np.array(rows).transpose(0, 2, 1)


# The gases are H2, CH4, C2H6, C2H4, C2H2, CO and CO2. The columns are age bands: unknown, under 10 years, 10
# to 30, and over 30.
PERCENTILE_90 = _parse_limit_table(
    4,
    "80/75/75/100 90/45/90/110 90/30/90/150 50/20/50/90 1 900 9000/5000/10000/10000",
    "40 20 15 50/25/60/60 2 500 5000/3500/5500/5500",
)
PERCENTILE_95 = _parse_limit_table(
    4,
    "200 150/100/150/200 175/70/175/250 100/40/95/175 2/2/2/4 1100 12500/7000/14000/14000",
    "90 50/60/60/30 40/30/40/40 100/80/125/125 7 600 7000/5000/8000/8000",
)
RISE_LIMITS = _parse_limit_table(1, "40 30 25 20 0 250 2500", "25 10 7 20 0 175 1750")
# Rates are in ppm a year. The columns are the time spanned by the samples: 4 to 9, and 10 to 24 months.
RATE_LIMITS = _parse_limit_table(
    2, "50/20 15/10 15/9 10/7 0 200/100 1750/1000", "25/10 4/3 3/2 7/5 0 100/80 1000/800"
)


def get_table_indices(o2_n2: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's O2/N2 index and age band. A missing O2/N2 counts as above 0.2."""
    oxygen_indices = (~(o2_n2.round(9) <= 0.2)).astype(int)
    return oxygen_indices, np.select([ages < 10, ages <= 30, ages > 30], [1, 2, 3], 0)


def get_percentile_90(o2_n2: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Return the concentration in ppm from which the status is 2, for each sample and gas."""
    return PERCENTILE_90[get_table_indices(o2_n2, ages)]


def get_ieee_limits(o2_n2: np.ndarray, ages: np.ndarray) -> Limits:
    """Return IEEE's limits for each sample's O2/N2 ratio and age in years."""
    oxygen_indices, age_indices = get_table_indices(o2_n2, ages)
    return Limits(
        watch=PERCENTILE_90[oxygen_indices, age_indices],
        alarm=PERCENTILE_95[oxygen_indices, age_indices],
        rise=RISE_LIMITS[oxygen_indices, 0],
        short_rate=RATE_LIMITS[oxygen_indices, 0],
        long_rate=RATE_LIMITS[oxygen_indices, 1],
    )
