"""Conversion of the five fault gas concentrations to network inputs."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from common.data.samples import Inputs
from papers.dga.config import PreprocessConfig
from papers.dga.data.oil_test import OilTest
from papers.dga.standards import classical_methods
from papers.dga.standards.ieee_limits import PERCENTILE_95

# This offset keeps logarithms finite. It is close to a laboratory's detection limit.
TRACE_PPM = 0.1
# A missing fault gas is imputed from these relative concentrations.
TYPICAL_PROPORTIONS = np.array([60, 40, 12, 20, 1])
GAS_PAIRS = np.array(list(combinations(range(5), 2))).T
# The gases of Duval's Triangles 1, 4 and 5.
TRIANGLE_GAS_INDICES = ([1, 3, 4], [0, 1, 2], [1, 2, 3])
# The rich features include the one-hot diagnosis of each of these methods.
FEATURE_METHODS = (
    classical_methods.classify_triangle_1,
    classical_methods.classify_iec_60599,
    classical_methods.classify_dlt_722,
)
# The columns of the log concentrations in the rich features.
LOG_CONCENTRATION_COLUMNS = slice(5, 10)


def preprocess_oil_tests(oil_tests: Sequence[OilTest], config: PreprocessConfig) -> Inputs:
    """Return the network inputs of `oil_tests`, and the error message of each unreadable one."""
    errors = {index: oil_test.error for index, oil_test in enumerate(oil_tests) if oil_test.error}
    return Inputs(compute_network_inputs(impute_fault_gases(oil_tests), config), errors)


def impute_fault_gases(oil_tests: Sequence[OilTest]) -> np.ndarray:
    """Return the five fault gases in ppm, with a missing gas set to its typical proportion to the others.

    A prediction that depends on an imputed gas never has the status `ok`.
    """
    gases = np.array([oil_test.gases[:5] for oil_test in oil_tests])
    is_measured = ~np.isnan(gases)
    log_scales = np.where(is_measured, np.log((gases + TRACE_PPM) / TYPICAL_PROPORTIONS), 0)
    mean_scale = np.exp(log_scales.sum(1) / is_measured.sum(1).clip(min=1))
    return np.where(is_measured, gases, mean_scale[:, None] * TYPICAL_PROPORTIONS)


def compute_network_inputs(gases: np.ndarray, config: PreprocessConfig) -> np.ndarray:
    """Return the float32 features that `config.features` selects, for rows of fault `gases` in ppm."""
    if config.features == "rich":
        return np.ascontiguousarray(compute_rich_features(gases), np.float32)
    scale = 100 if config.features == "percent" else 1
    return np.ascontiguousarray(scale * compute_gas_fractions(gases), np.float32)


def compute_gas_fractions(gases: np.ndarray) -> np.ndarray:
    """Divide each row of `gases` by its sum. A row of zeros stays zero."""
    return gases / gases.sum(1, keepdims=True).clip(min=1e-12)


def compute_ratio_features(gases: np.ndarray) -> np.ndarray:
    """Return the gas fractions, the log concentrations and the log ratio of each pair of gases."""
    log_ppm = np.log(gases + TRACE_PPM)
    log_ratios = log_ppm[:, GAS_PAIRS[0]] - log_ppm[:, GAS_PAIRS[1]]
    return np.column_stack([compute_gas_fractions(gases), log_ppm, log_ratios])


def compute_rich_features(gases: np.ndarray) -> np.ndarray:
    """Return the ratio features, followed by the coordinates and diagnoses of the classical methods."""
    # Column-major order is faster, because every operation below works on whole columns.
    gases = np.asfortranarray(gases)
    total_ppm = gases.sum(1)
    hydrocarbon_ppm = gases[:, 1:].sum(1)
    percent_of_limit = 100 * (gases / PERCENTILE_95[1, 0, :5]).max(1)
    features = [
        *compute_ratio_features(gases).T,
        *(
            fraction
            for indices in TRIANGLE_GAS_INDICES
            for fraction in compute_gas_fractions(gases[:, indices]).T
        ),
        *np.nan_to_num(classical_methods.compute_pentagon_centroid(gases)).T,
        *(np.log(amount + TRACE_PPM) for amount in (total_ppm, hydrocarbon_ppm, percent_of_limit)),
        *(mask for method in FEATURE_METHODS for mask in method.build_table(gases).to_one_hot()),
    ]
    return np.array(features, np.float32).T
