"""Simulated multi-year gas histories with known ground truth, with and without faults."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from papers.dga.data.simulate import FAULT_GAS_PERCENTAGES
from papers.dga.standards.ieee_limits import get_percentile_90

DAYS_PER_YEAR = 365.25
# The ranges of the total generation rate of the fault gases.
SLOW_FAULT_PPM_PER_YEAR = 30, 300
FAST_FAULT_PPM_PER_YEAR = 1000, 10000
# The range of the sum of an old fault's gases.
OLD_FAULT_PPM = 300, 10000
# The range of the fraction of its gas that an old fault adds each year after it resumes.
OLD_FAULT_GROWTH = 0.15, 0.6


@dataclass(frozen=True)
class Conditions:
    """The noise model of a simulated fleet.

    Errors are standard deviations. Tuples have a value for each of H2, CH4, C2H6, C2H4, C2H2, CO and CO2.
    """

    # The relative error that all gases of a sample share, as from sampling and gas extraction.
    shared_error: float
    # The independent relative error of each gas.
    per_gas_error: float
    # These two fields are in ppm.
    absolute_errors: tuple[float, ...]
    detection_limits: tuple[float, ...]
    # The probability that a sample bottle leaks much of its H2 and CO.
    leak_probability: float
    # An online monitor's relative noise, in addition to `absolute_errors`.
    monitor_noise: float
    # An online monitor's relative drift, whose correlation time is about a month.
    monitor_drift: float
    # The probability that an online monitor's reading of a gas is a high outlier.
    spike_probability: float
    # The relative amplitude of the yearly exchange of gas between oil and paper insulation.
    seasonal_amplitude: float
    # The maximum yearly growth of a healthy transformer's gas, as a fraction of its initial level.
    max_aging_rate: float


# The thresholds in `prediction/` were tuned under "design". "held-out" is used only for evaluation.
CONDITIONS = {
    "design": Conditions(
        shared_error=0.07,
        per_gas_error=0.07,
        absolute_errors=(2, 1, 1, 1, 0.2, 8, 60),
        detection_limits=(2, 1, 1, 1, 0.5, 5, 10),
        leak_probability=0.02,
        monitor_noise=0.03,
        monitor_drift=0.04,
        spike_probability=0.003,
        seasonal_amplitude=0.04,
        max_aging_rate=0.08,
    ),
    "held-out": Conditions(
        shared_error=0.09,
        per_gas_error=0.06,
        absolute_errors=(3, 1.5, 0.7, 0.7, 0.25, 10, 100),
        detection_limits=(5, 0.5, 0.5, 0.5, 0.3, 10, 25),
        leak_probability=0.03,
        monitor_noise=0.05,
        monitor_drift=0.05,
        spike_probability=0.005,
        seasonal_amplitude=0.06,
        max_aging_rate=0.1,
    ),
}


@dataclass
class SimulatedFleet:
    """Four scenarios for the same transformers, with identical measurement errors.

    The axes of the arrays are transformer, sample and gas, as far as they apply. Concentrations are in ppm,
    and are 0 below the detection limit.
    """

    # The day of each sample, counted from the start of the simulation.
    days: np.ndarray
    o2_n2: np.ndarray
    # The day on which each transformer's fault begins.
    onset_days: np.ndarray
    is_fast_fault: np.ndarray
    # The concentrations without a fault.
    normal: np.ndarray
    # The concentrations with a fault that begins at `onset_days`.
    faulty: np.ndarray
    # The concentrations with the constant gas of an old fault.
    dormant: np.ndarray
    # The concentrations if that old fault grows slowly from `onset_days`.
    resumed: np.ndarray


def simulate_fleet(
    rng: np.random.Generator,
    conditions: Conditions,
    transformer_count: int,
    interval_days: int,
    year_count: int,
) -> SimulatedFleet:
    """Simulate a fleet that is sampled about every `interval_days`, or by online monitors if that is 1.

    Faults begin in the middle third of the `year_count` years.
    """
    sample_count = round(year_count * DAYS_PER_YEAR / interval_days)
    days = (
        interval_days * (np.arange(sample_count) + rng.uniform(0, 0.3, (transformer_count, sample_count)))
    ).astype(int)
    elapsed_years = days[..., None] / DAYS_PER_YEAR
    per_gas_shape = (transformer_count, 1, 7)

    # The healthy levels match IEEE's 90th percentiles, so 10% of transformers start above each limit.
    o2_n2 = rng.choice([0.05, 0.4], transformer_count)
    z_scores = 0.7 * rng.normal(size=(transformer_count, 1, 1)) + 0.7 * rng.normal(size=per_gas_shape)
    normal = get_percentile_90(o2_n2, np.full(transformer_count, np.nan))[:, None] * np.exp(
        0.8 * (z_scores - 1.28)
    )
    # Most healthy transformers contain no acetylene.
    normal[..., 4] *= rng.random((transformer_count, 1)) < 0.3
    normal = normal * (1 + rng.uniform(0, conditions.max_aging_rate, per_gas_shape) * elapsed_years)
    normal *= 1 + conditions.seasonal_amplitude * np.sin(
        2 * np.pi * (elapsed_years + rng.random((transformer_count, 1, 1)))
    )

    onset_days = rng.uniform(1, 2, transformer_count) * year_count * DAYS_PER_YEAR / 3
    is_fast_fault = np.arange(transformer_count) % 2 == 1
    ppm_per_year = np.exp(
        rng.uniform(
            *np.log(np.where(is_fast_fault[:, None], FAST_FAULT_PPM_PER_YEAR, SLOW_FAULT_PPM_PER_YEAR)).T
        )
    )
    mixture = rng.choice(list(FAULT_GAS_PERCENTAGES.values()), transformer_count) * rng.lognormal(
        0, 0.4, (transformer_count, 5)
    )
    fractions = np.pad(mixture / mixture.sum(1, keepdims=True), ((0, 0), (0, 2)))[:, None]
    fault_years = (elapsed_years - onset_days[:, None, None] / DAYS_PER_YEAR).clip(min=0)
    faulty = normal + fractions * ppm_per_year[:, None, None] * fault_years

    factor, offset = (_sample_monitor_errors if interval_days == 1 else _sample_laboratory_errors)(
        rng, conditions, normal.shape
    )

    min_ppm, max_ppm = OLD_FAULT_PPM
    old_gas = fractions * np.exp(rng.uniform(np.log(min_ppm), np.log(max_ppm), (transformer_count, 1, 1)))
    dormant = normal + old_gas
    resumed = dormant + old_gas * rng.uniform(*OLD_FAULT_GROWTH, (transformer_count, 1, 1)) * fault_years

    def apply_measurement_errors(true_ppm: np.ndarray) -> np.ndarray:
        measured = (true_ppm * factor + offset).round(1)
        return np.where(measured < conditions.detection_limits, 0, measured)

    return SimulatedFleet(
        days,
        o2_n2,
        onset_days,
        is_fast_fault,
        *map(apply_measurement_errors, (normal, faulty, dormant, resumed)),
    )


def _sample_laboratory_errors(
    rng: np.random.Generator, conditions: Conditions, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the multiplicative and additive errors of laboratory analyses."""
    per_sample_shape = *shape[:2], 1
    factor = rng.lognormal(0, conditions.shared_error, per_sample_shape) * rng.lognormal(
        0, conditions.per_gas_error, shape
    )
    is_leaky = rng.random(per_sample_shape) < conditions.leak_probability
    factor[..., [0, 5]] *= np.where(is_leaky, rng.uniform(0.3, 0.7, per_sample_shape), 1)
    return factor, rng.normal(0, conditions.absolute_errors, shape)


def _sample_monitor_errors(
    rng: np.random.Generator, conditions: Conditions, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the multiplicative and additive errors of an online monitor's daily readings."""
    autocorrelation = 1 - 1 / 30
    drift = lfilter(
        [np.sqrt(1 - autocorrelation**2)],
        [1, -autocorrelation],
        rng.normal(0, conditions.monitor_drift, shape),
        axis=1,
    )
    spikes = (rng.random(shape) < conditions.spike_probability) * rng.exponential(10, shape)
    offset = conditions.absolute_errors * (rng.normal(size=shape) + spikes)
    return np.exp(drift + rng.normal(0, conditions.monitor_noise, shape)), offset
