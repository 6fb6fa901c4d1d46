"""The DGA status of IEEE C57.104-2019: 1 is unexceptional, 2 possible gassing and 3 probable gassing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from papers.dga.prediction.trends import Trends
from papers.dga.standards.gases import STATUS_GASES
from papers.dga.standards.ieee_limits import Limits


@dataclass
class IEEEStatus:
    """The comparison of gases with their limits.

    Arrays have a row for each sample and, unless noted, a column for each of `STATUS_GASES`.
    """

    trends: Trends
    limits: Limits
    # True where the watch and alarm limits come from `--limits`, and are not IEEE's percentiles.
    has_company_levels: np.ndarray

    def __post_init__(self) -> None:
        trends = self.trends
        limits = self.limits
        self.is_very_high = trends.level > limits.alarm
        self.is_high = trends.level >= limits.watch
        self.exceeds_rate_limit = trends.ieee_rate.exceeds(limits.select_rate(trends.is_long_span))
        self.exceeds_rise_limit = np.asarray(trends.rises.exceeds(limits.rise).any(0))
        self.gas_status = np.select(
            [self.is_very_high | self.exceeds_rate_limit, self.is_high | self.exceeds_rise_limit], [3, 2], 1
        )

    @cached_property
    def sample_status(self) -> np.ndarray:
        """Return each sample's highest gas status.

        A status of 1 becomes 0 (unknown) if a fault gas is missing or no gas has a limit.
        """
        is_incomplete = np.isnan(self.trends.level[:, :5]).any(1) | np.isnan(self.limits.watch).all(1)
        max_status = self.gas_status.max(1)
        return np.where((max_status == 1) & is_incomplete, 0, max_status)

    @cached_property
    def fault_gas_status(self) -> np.ndarray:
        """Return each sample's status without CO and CO2, which indicate paper aging and no fault class."""
        return self.gas_status[:, :5].max(1)

    @cached_property
    def alarm_ratio(self) -> np.ndarray:
        """Return each concentration divided by its alarm limit."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.nan_to_num(self.trends.level / self.limits.alarm)

    def format_reasons(self) -> list[str]:
        """Return the text of each sample's `ieee_reason`."""
        is_only_high = self.is_high & ~self.is_very_high
        is_company_limit = self.has_company_levels
        masks_by_reason = {
            "above the 95th percentile": self.is_very_high & ~is_company_limit,
            "above your alarm limit": self.is_very_high & is_company_limit,
            "rate above the limit": self.exceeds_rate_limit,
            "at or above the 90th percentile": is_only_high & ~is_company_limit,
            "at or above your watch limit": is_only_high & is_company_limit,
            "rose since the last sample": self.exceeds_rise_limit,
        }
        flags = np.hstack(list(masks_by_reason.values()))
        gas_names = np.array(STATUS_GASES)
        # There are few distinct combinations of flags, so each is formatted only once.
        bit_patterns = flags @ 2 ** np.arange(flags.shape[1])
        _, first_rows, pattern_indices = np.unique(bit_patterns, return_index=True, return_inverse=True)
        texts = [
            "; ".join(
                f"{', '.join(gas_names[mask[row]])} {reason}"
                for reason, mask in masks_by_reason.items()
                if mask[row].any()
            )
            for row in first_rows
        ]
        return [texts[index] for index in pattern_indices]
