"""A columnar view of the oil tests in one prediction, with their limits and trends."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from common.errors import UserError
from papers.dga.data.concentrations import MAX_PPM
from papers.dga.data.oil_test import MAIN_TANK, TAP_CHANGER, TAP_CHANGER_TYPES, OilTest
from papers.dga.prediction.ieee_status import IEEEStatus
from papers.dga.prediction.timeline import Timeline
from papers.dga.prediction.trends import compute_trends
from papers.dga.standards.fluids import MINERAL, NATURAL_ESTER
from papers.dga.standards.gases import FAULT_GASES
from papers.dga.standards.ieee_limits import Limits, get_ieee_limits

# A monitor's jump bypasses smoothing only above this level, because twice the limit for acetylene is still
# within the range of sensor spikes.
MIN_UNSMOOTHED_PPM = 10
# The gases that each equipment type generates in normal operation.
NORMAL_GASES = {NATURAL_ESTER: ["C2H6"], TAP_CHANGER: ["H2", "C2H2"]}


@dataclass
class OilTestBatch:
    """Oil tests as arrays with a row for each sample."""

    oil_tests: list[OilTest]
    # The limits from `--limits`, by equipment type.
    company_limits: dict[str, Limits] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.company_limits and not any(
            self._select_equipment(name).any() for name in self.company_limits
        ):
            equipment_names = ", ".join(self.company_limits)
            raise UserError(
                f"--limits would have no effect: no sample is of its equipment types ({equipment_names})"
            )

    def get_column(self, name: str) -> np.ndarray:
        """Return the `OilTest` field `name` of every sample."""
        return np.array([getattr(oil_test, name) for oil_test in self.oil_tests])

    @cached_property
    def gases(self) -> np.ndarray:
        # Without rounding, a value that was converted from ppb could fall just below a limit.
        return self.get_column("gases").round(9)

    @cached_property
    def is_readable(self) -> np.ndarray:
        return np.array([not oil_test.error for oil_test in self.oil_tests])

    @cached_property
    def usable_gases(self) -> np.ndarray:
        """Return the concentrations of `STATUS_GASES`, with NaN for an unreadable sample."""
        return np.where(self.is_readable[:, None], self.gases[:, :7], np.nan)

    @cached_property
    def detection_limits(self) -> np.ndarray:
        """Return the detection limits in ppm. An unparsable one is infinite, and is clipped to `MAX_PPM`."""
        return self.get_column("detection_limits")[:, :7].clip(max=MAX_PPM)

    @cached_property
    def equipment(self) -> np.ndarray:
        """Return each sample's equipment type: the fluid for a main tank, and otherwise the compartment."""
        return np.array(
            [
                oil_test.fluid if oil_test.compartment == MAIN_TANK else oil_test.compartment
                for oil_test in self.oil_tests
            ],
            object,
        )

    @cached_property
    def is_mineral(self) -> np.ndarray:
        """Return the mask of samples to which the model and IEEE's limits apply."""
        return self.equipment == MINERAL

    @cached_property
    def transformer_keys(self) -> list[str]:
        return [oil_test.transformer_id and oil_test.transformer_key for oil_test in self.oil_tests]

    @cached_property
    def dates(self) -> list[date | None]:
        """Return each sample's date for trend analysis.

        It is None for a sample without any fault gas, which may not have been analyzed and must not start a
        trend.
        """
        has_gas_mask = (np.nansum(self.usable_gases[:, :5], axis=1) > 0).tolist()
        return [
            oil_test.day if has_gas else None
            for oil_test, has_gas in zip(self.oil_tests, has_gas_mask, strict=True)
        ]

    @cached_property
    def day_ordinals(self) -> np.ndarray:
        """Return the ordinal of each sample's date, or 0 if it has none."""
        return np.array([oil_test.day.toordinal() if oil_test.day else 0 for oil_test in self.oil_tests], int)

    @cached_property
    def o2_n2(self) -> np.ndarray:
        return self.get_column("o2_n2")

    @cached_property
    def ages(self) -> np.ndarray:
        return self.get_column("age")

    @cached_property
    def is_degassed(self) -> np.ndarray:
        return self.get_column("is_degassed")

    @cached_property
    def has_unreadable_date(self) -> np.ndarray:
        return np.array(
            [
                bool(oil_test.transformer_id and oil_test.warning and not oil_test.day)
                for oil_test in self.oil_tests
            ]
        )

    @cached_property
    def is_indicator(self) -> np.ndarray:
        """Return, for each sample and fault gas, whether the gas indicates a fault in that equipment."""
        is_indicator = np.ones((len(self.oil_tests), len(FAULT_GASES)), bool)
        for equipment, gases in NORMAL_GASES.items():
            is_indicator[self.equipment == equipment] = ~np.isin(FAULT_GASES, gases)
        return is_indicator

    @cached_property
    def status(self) -> IEEEStatus:
        """Compute the trends of every sample, and compare them with its limits."""
        limits, has_company_levels = self.get_limits(self.o2_n2)
        trends = compute_trends(
            Timeline(self.transformer_keys, self.dates),
            self.usable_gases,
            self.detection_limits,
            self.is_degassed,
            np.maximum(2 * limits.alarm, MIN_UNSMOOTHED_PPM),
            self.is_indicator,
        )
        return IEEEStatus(trends, limits, has_company_levels)

    def get_limits(self, o2_n2: np.ndarray) -> tuple[Limits, np.ndarray]:
        """Return each sample's limits at the ratios `o2_n2`, and the mask of levels set by `--limits`."""
        limits = get_ieee_limits(o2_n2, self.ages)
        for limit in limits:
            limit[~self.is_mineral] = np.nan
        has_company_levels = np.zeros(self.usable_gases.shape, bool)
        for equipment, overrides in self.company_limits.items():
            row_mask = self._select_equipment(equipment)
            for limit, override in zip(limits, overrides, strict=True):
                limit[row_mask] = np.where(np.isnan(override), limit[row_mask], override)
            has_company_levels[row_mask] = ~np.isnan(overrides.watch)
        return limits, has_company_levels

    def _select_equipment(self, name: str) -> np.ndarray:
        """Return the samples that a company's limits for `name` apply to."""
        return np.isin(self.equipment, TAP_CHANGER_TYPES if name == TAP_CHANGER else [name])
