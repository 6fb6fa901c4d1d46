"""Diagnosis of the paper insulation from CO and CO2, which its degradation produces."""

import numpy as np

from papers.dga.prediction.ieee_status import IEEEStatus
from papers.dga.standards.classical_methods import compute_ratio
from papers.dga.standards.gases import STATUS_GASES

CO = STATUS_GASES.index("CO")
CO2 = STATUS_GASES.index("CO2")
LOW_RATIO = 3
HIGH_RATIO = 10
CHARRING_FINDING = "the paper insulation may be overheated or charring"
MILD_OVERHEATING_FINDING = "the paper insulation may be mildly overheated, or the fluid oxidising"
AGING_FINDING = "the paper insulation is giving off more gas than usual"
OXIDATION_FINDING = "much CO without fault gases: the fluid may be oxidising, or the paper insulation ageing"
ABNORMAL_FINDINGS = CHARRING_FINDING, OXIDATION_FINDING, MILD_OVERHEATING_FINDING


def compute_co2_co_ratio(status: IEEEStatus) -> np.ndarray:
    """Return each sample's CO2/CO, or NaN if either gas is missing or CO is 0."""
    co = status.trends.level[:, CO]
    co2 = status.trends.level[:, CO2]
    return np.where(co > 0, compute_ratio(co2, co), np.nan)


def diagnose_insulation(
    status: IEEEStatus, co_is_forming: np.ndarray, has_fault_gas: np.ndarray
) -> np.ndarray:
    """Return each sample's finding. CO2/CO counts only above a limit, and charring needs `has_fault_gas`."""
    has_high_co = status.gas_status[:, CO] > 1
    has_high_co2 = status.gas_status[:, CO2] > 1
    ratios = compute_ratio(status.trends.level[:, CO2], status.trends.level[:, CO])
    conditions = [
        has_high_co & (ratios < LOW_RATIO) & has_fault_gas,
        has_high_co & (ratios < LOW_RATIO),
        has_high_co2 & (ratios > HIGH_RATIO),
        has_high_co | has_high_co2 | co_is_forming,
    ]
    return np.array(
        [CHARRING_FINDING, OXIDATION_FINDING, MILD_OVERHEATING_FINDING, AGING_FINDING, ""], object
    )[np.select(conditions, [0, 1, 2, 3], 4)]
