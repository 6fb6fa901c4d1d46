"""The classical DGA methods. Each maps rows of the five fault gases to diagnoses, or to "" if not applicable.

docs/dga.md lists the interpretation that is used where published sources differ.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from papers.dga.standards.fluids import NATURAL_ESTER, SILICONE, SYNTHETIC_ESTER

# The method applies, but its table has no row for the sample's ratios.
NO_CODE = "no code"
NOT_DETERMINED = "not determined"

# The angles of the axes of H2, CH4, C2H6, C2H4 and C2H2.
PENTAGON_ANGLES = np.radians([90, 234, 162, 306, 18])
Zones = dict[str, list[tuple[float, float]]]
_SHARED_PENTAGON_ZONES: Zones = {
    "PD": [(0, 33), (-1, 33), (-1, 24.5), (0, 24.5)],
    "S": [(0, 1.5), (-35, 3.1), (-38, 12.4), (0, 40), (0, 33), (-1, 33), (-1, 24.5), (0, 24.5)],
    "D2": [(4, 16), (32, -6.1), (24.3, -30), (0, -3), (0, 1.5)],
    "D1": [(0, 40), (38, 12.4), (32, -6.1), (4, 16), (0, 1.5)],
}
PENTAGON_1: Zones = _SHARED_PENTAGON_ZONES | {
    "T3": [(0, -3), (24.3, -30), (23.5, -32.4), (1, -32.4), (-6, -4)],
    "T2": [(-6, -4), (1, -32.4), (-22.5, -32.4)],
    "T1": [(-6, -4), (-22.5, -32.4), (-23.5, -32.4), (-35, 3.1), (0, 1.5), (0, -3)],
}
PENTAGON_2: Zones = _SHARED_PENTAGON_ZONES | {
    "T3-H": [(0, -3), (24.3, -30), (23.5, -32.4), (2.5, -32.4), (-3.5, -3)],
    "C": [(-3.5, -3), (2.5, -32.4), (-21.5, -32.4), (-11, -8)],
    "O": [(-3.5, -3), (-11, -8), (-21.5, -32.4), (-23.5, -32.4), (-35, 3.1), (0, 1.5), (0, -3)],
}
# The limits in ppm of the five fault gases and CO.
DOERNENBURG_LIMITS = np.array([100, 120, 65, 50, 1, 350])
# The upper ends of the typical ranges of the five fault gases, CO and CO2.
IEC_TYPICAL_PPM = np.array([150, 130, 90, 280, 20, 600, 14000])
# Rounding removes floating-point error, so that a value on a zone boundary compares equal to it.
ROUNDING_DECIMALS = 9


def compute_percentages(*gases: np.ndarray) -> np.ndarray:
    """Return each gas as a percentage of their sum. It is NaN if a gas is missing or all are 0."""
    with np.errstate(invalid="ignore"):
        return (100 * np.array(gases, float) / np.sum(gases, axis=0)).round(ROUNDING_DECIMALS)


def compute_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with x/0 defined as infinity and 0/0 as 0."""
    with np.errstate(all="ignore"):
        return np.where((numerator == 0) & (denominator == 0), 0, numerator / denominator).round(
            ROUNDING_DECIMALS
        )


def compute_three_ratios(gases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ratios C2H2/C2H4, CH4/H2 and C2H4/C2H6."""
    h2, ch4, c2h6, c2h4, c2h2 = gases.T
    return compute_ratio(c2h2, c2h4), compute_ratio(ch4, h2), compute_ratio(c2h4, c2h6)


def _is_between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low <= values) & (values <= high)


class DecisionTable(NamedTuple):
    """Ordered (zone name, mask) rules. A sample's diagnosis is the first zone whose mask is true."""

    is_applicable: np.ndarray
    zones: list[tuple[str, np.ndarray]]
    default_zone: str

    def to_one_hot(self) -> list[np.ndarray]:
        """Return a mask of the samples diagnosed as each zone, and lastly as `default_zone`."""
        masks = []
        is_unassigned = self.is_applicable
        for _, is_in_zone in self.zones:
            masks.append(is_unassigned & is_in_zone)
            is_unassigned = is_unassigned & ~is_in_zone
        return [*masks, is_unassigned]

    def to_zone_names(self) -> np.ndarray:
        """Return each sample's zone name, or "" where the method is not applicable."""
        names = np.array([*(name for name, _ in self.zones), self.default_zone, ""], object)
        return names[np.argmax([*self.to_one_hot(), ~self.is_applicable], axis=0)]


class ClassicalMethod:
    """A decorator that turns a function that builds a `DecisionTable` into one that returns zone names.

    Feature extraction calls `build_table` directly, because one-hot masks are much faster than names.
    """

    def __init__(self, build_table: Callable[[np.ndarray], DecisionTable]) -> None:
        self.build_table = build_table

    def __call__(self, gases: np.ndarray) -> np.ndarray:
        return self.build_table(gases).to_zone_names()


def _is_complete(gases: np.ndarray) -> np.ndarray:
    """Return whether each row has no NaN and at least one gas above 0."""
    return gases.sum(1) > 0


def _build_main_tank_triangle(d2_min_c2h4: float, t2_min_c2h4: float, t3_min_c2h4: float) -> ClassicalMethod:
    """Build Duval's Triangle 1 or 3, which differ only in the C2H4 percentages at which three zones begin."""

    def build_table(gases: np.ndarray) -> DecisionTable:
        ch4, c2h4, c2h2 = compute_percentages(gases[:, 1], gases[:, 3], gases[:, 4])
        zones = [
            ("PD", ch4 >= 98),
            ("T1", (c2h2 < 4) & (c2h4 < t2_min_c2h4)),
            ("T2", (c2h2 < 4) & (c2h4 < t3_min_c2h4)),
            ("T3", (c2h2 < 15) & (c2h4 >= t3_min_c2h4)),
            ("D1", (c2h2 >= 13) & (c2h4 < d2_min_c2h4)),
            ("D2", (c2h2 >= 29) | ((c2h2 >= 13) & (c2h4 < 40))),
        ]
        return DecisionTable(~np.isnan(ch4), zones, "DT")

    return ClassicalMethod(build_table)


classify_triangle_1 = _build_main_tank_triangle(23, 20, 50)
TRIANGLE_3_BY_FLUID = {
    NATURAL_ESTER: _build_main_tank_triangle(25, 43, 63),
    SYNTHETIC_ESTER: _build_main_tank_triangle(26, 39, 68),
    SILICONE: _build_main_tank_triangle(9, 16, 46),
}


@ClassicalMethod
def classify_triangle_2(gases: np.ndarray) -> DecisionTable:
    """Apply Duval's Triangle 2, for a tap changer that arcs in oil. Zone N is normal switching."""
    ch4, c2h4, c2h2 = compute_percentages(gases[:, 1], gases[:, 3], gases[:, 4])
    zones = [
        ("X3", (c2h4 >= 23) & (c2h2 >= 15)),
        ("T3", c2h4 >= 50),
        ("T2", c2h4 >= 23),
        ("X1", ch4 >= 19),
        ("N", (ch4 >= 2) & (c2h4 >= 6)),
    ]
    return DecisionTable(~np.isnan(ch4), zones, "D1")


@ClassicalMethod
def classify_triangle_4(gases: np.ndarray) -> DecisionTable:
    """Apply Duval's Triangle 4, for low-temperature faults, to H2, CH4 and C2H6."""
    h2, ch4, c2h6 = compute_percentages(*gases.T[:3])
    zones = [
        ("PD", (c2h6 < 1) & (ch4 >= 2) & (ch4 < 15)),
        ("C", np.where(c2h6 < 24, ch4 >= 36, (c2h6 < 30) & (h2 < 15))),
        ("O", (c2h6 >= 30) & (h2 < 9)),
        (NOT_DETERMINED, c2h6 >= 46),
    ]
    return DecisionTable(~np.isnan(h2), zones, "S")


@ClassicalMethod
def classify_triangle_5(gases: np.ndarray) -> DecisionTable:
    """Apply Duval's Triangle 5, for thermal faults, to CH4, C2H6 and C2H4."""
    _, c2h6, c2h4 = compute_percentages(*gases.T[1:4])
    zones = [
        ("PD", (c2h4 < 1) & (c2h6 >= 2) & (c2h6 < 14)),
        ("S", (c2h4 < 10) & (c2h6 >= 14) & (c2h6 < 54)),
        ("O", c2h4 < 10),
        ("T2", (c2h4 < 35) & (c2h6 < 12)),
        ("C", (c2h6 >= 12) & (c2h6 < 30) & (c2h4 < np.where(c2h6 < 14, 50, 70))),
        (NOT_DETERMINED, c2h4 < 35),
    ]
    return DecisionTable(~np.isnan(c2h4), zones, "T3")


def compute_pentagon_centroid(gases: np.ndarray) -> np.ndarray:
    """Return the (x, y) centroid of the polygon that the five gas percentages span.

    Each percentage is clipped to a small positive value, so that the area is never 0.
    """
    angular_order = np.argsort(PENTAGON_ANGLES)
    radii = compute_percentages(*gases.T[angular_order]).clip(min=1e-10)
    areas = radii * np.roll(radii, -1, axis=0)
    # Each vertex contributes to the two triangles that share it.
    vertex_weights = radii * (areas + np.roll(areas, 1, axis=0)) / (3 * areas.sum(0))
    angles = PENTAGON_ANGLES[angular_order]
    return vertex_weights.T @ np.stack([np.cos(angles), np.sin(angles)], 1)


def classify_pentagon(points: np.ndarray, zones: Zones) -> np.ndarray:
    """Return the zone of each of `points`. A point on a border belongs to the zone that is listed first."""
    x, y = points.T

    def is_in_polygon(corners: list[tuple[float, float]]) -> np.ndarray:
        is_inside = np.zeros(len(x), bool)
        is_on_border = np.zeros(len(x), bool)
        for (x1, y1), (x2, y2) in zip(corners, [*corners[1:], corners[0]], strict=True):
            cross_product = (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)
            is_inside ^= ((y1 > y) != (y2 > y)) & ((cross_product > 0) == (y2 > y1))
            is_on_border |= (np.abs(cross_product) < 1e-7) & (
                (x - x1) * (x - x2) + (y - y1) * (y - y2) < 1e-7
            )
        return is_inside | is_on_border

    return DecisionTable(
        ~np.isnan(x), [(name, is_in_polygon(corners)) for name, corners in zones.items()], ""
    ).to_zone_names()


@ClassicalMethod
def classify_iec_60599(gases: np.ndarray) -> DecisionTable:
    """Apply the ratio table of IEC 60599."""
    c2h2_c2h4, ch4_h2, c2h4_c2h6 = compute_three_ratios(gases)
    zones = [
        ("PD", (ch4_h2 < 0.1) & (c2h4_c2h6 < 0.2)),
        ("D1", (c2h2_c2h4 > 1) & _is_between(ch4_h2, 0.1, 0.5) & (c2h4_c2h6 > 1)),
        ("D2", _is_between(c2h2_c2h4, 0.6, 2.5) & _is_between(ch4_h2, 0.1, 1) & (c2h4_c2h6 > 2)),
        ("T1", (ch4_h2 > 1) & (c2h4_c2h6 < 1)),
        ("T2", (c2h2_c2h4 < 0.1) & (ch4_h2 > 1) & _is_between(c2h4_c2h6, 1, 4)),
        ("T3", (c2h2_c2h4 < 0.2) & (ch4_h2 > 1) & (c2h4_c2h6 > 4)),
    ]
    return DecisionTable(_is_complete(gases), zones, NO_CODE)


@ClassicalMethod
def classify_rogers(gases: np.ndarray) -> DecisionTable:
    """Apply Rogers' three-ratio method."""
    c2h2_c2h4, ch4_h2, c2h4_c2h6 = compute_three_ratios(gases)
    has_low_c2h2 = c2h2_c2h4 < 0.1
    has_medium_ch4 = _is_between(ch4_h2, 0.1, 1)
    zones = [
        ("normal", has_low_c2h2 & has_medium_ch4 & (c2h4_c2h6 < 1)),
        ("PD", has_low_c2h2 & (ch4_h2 < 0.1) & (c2h4_c2h6 < 1)),
        ("D2", _is_between(c2h2_c2h4, 0.1, 3) & has_medium_ch4 & (c2h4_c2h6 > 3)),
        ("T1", has_low_c2h2 & has_medium_ch4 & _is_between(c2h4_c2h6, 1, 3)),
        ("T2", has_low_c2h2 & (ch4_h2 > 1) & _is_between(c2h4_c2h6, 1, 3)),
        ("T3", has_low_c2h2 & (ch4_h2 > 1) & (c2h4_c2h6 > 3)),
    ]
    return DecisionTable(_is_complete(gases), zones, NO_CODE)


@ClassicalMethod
def classify_doernenburg(gases: np.ndarray) -> DecisionTable:
    """Apply Doernenburg's four-ratio method."""
    h2, ch4, c2h6, c2h4, c2h2 = gases.T
    ch4_h2 = compute_ratio(ch4, h2)
    c2h2_c2h4 = compute_ratio(c2h2, c2h4)
    c2h2_ch4 = compute_ratio(c2h2, ch4)
    c2h6_c2h2 = compute_ratio(c2h6, c2h2)
    is_non_arcing = (c2h2_ch4 < 0.3) & (c2h6_c2h2 > 0.4)
    zones = [
        ("thermal", (ch4_h2 > 1) & (c2h2_c2h4 < 0.75) & is_non_arcing),
        ("PD", (ch4_h2 < 0.1) & is_non_arcing),
        (
            "arcing",
            (ch4_h2 > 0.1) & (ch4_h2 < 1) & (c2h2_c2h4 > 0.75) & (c2h2_ch4 > 0.3) & (c2h6_c2h2 < 0.4),
        ),
    ]
    return DecisionTable(_is_complete(gases), zones, NO_CODE)


def _encode_ratios(gases: np.ndarray) -> list[np.ndarray]:
    """Return the DL/T 722 code digit of each of the three ratios."""
    scales = zip(compute_three_ratios(gases), ((0, 1, 1, 2), (1, 0, 2, 2), (0, 0, 1, 2)), strict=True)
    bounds = np.array([[0.1], [1], [3]])
    return [np.take(digits, 3 - (ratios < bounds).sum(0, dtype=np.int8)) for ratios, digits in scales]


def compute_three_ratio_code(gases: np.ndarray) -> np.ndarray:
    """Return each sample's three-digit DL/T 722 code as a string."""
    codes = np.array(list(map("".join, product("012", repeat=3))), object).reshape(3, 3, 3)
    return np.where(_is_complete(gases), codes[*_encode_ratios(gases)], "")


@ClassicalMethod
def classify_dlt_722(gases: np.ndarray) -> DecisionTable:
    """Apply the three-ratio code of DL/T 722."""
    acetylene_code, methane_code, ethylene_code = _encode_ratios(gases)
    zones = [
        ("D1+T", (acetylene_code == 2) & (methane_code == 2)),
        ("D1", acetylene_code == 2),
        ("D2+T", (acetylene_code == 1) & (methane_code == 2)),
        ("D2", acetylene_code == 1),
        ("T3", ethylene_code == 2),
        ("T2", (methane_code == 2) & (ethylene_code == 1)),
        ("T1", methane_code != 1),
        ("PD", ethylene_code == 0),
    ]
    return DecisionTable(_is_complete(gases), zones, NO_CODE)


def apply_classical_methods(
    gases: np.ndarray, is_elevated: np.ndarray, kilovolts: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each method's diagnoses, with "" where its preconditions are not met.

    `gases` includes CO and CO2. `is_elevated` is true where a fault gas has IEEE status 2 or 3.
    """
    fault_gases = gases[:, :5]
    triangle_1_zones = np.where(is_elevated, classify_triangle_1(fault_gases), "")
    centroids = compute_pentagon_centroid(fault_gases)
    acetylene_limit = np.where(kilovolts >= 330, 1, 5)
    exceeds_attention_value = (
        (fault_gases[:, 0] > 150)
        | (fault_gases[:, 1:].sum(1).round(ROUNDING_DECIMALS) > 150)
        | (fault_gases[:, 4] > acetylene_limit)
    )
    results_and_masks = {
        "duval_triangle_1": (triangle_1_zones, is_elevated),
        "duval_triangle_4": (classify_triangle_4(fault_gases), np.isin(triangle_1_zones, ("PD", "T1", "T2"))),
        "duval_triangle_5": (classify_triangle_5(fault_gases), np.isin(triangle_1_zones, ("T2", "T3"))),
        "duval_pentagon_1": (classify_pentagon(centroids, PENTAGON_1), is_elevated),
        "duval_pentagon_2": (classify_pentagon(centroids, PENTAGON_2), is_elevated),
        "iec_60599": (classify_iec_60599(fault_gases), (gases > IEC_TYPICAL_PPM).any(1)),
        "rogers": (classify_rogers(fault_gases), is_elevated),
        "doernenburg": (
            classify_doernenburg(fault_gases),
            _is_doernenburg_applicable(gases, classify_doernenburg(fault_gases)),
        ),
        "dlt_722": (classify_dlt_722(fault_gases), exceeds_attention_value),
    }
    return {
        name: np.where(is_applicable, diagnoses, "")
        for name, (diagnoses, is_applicable) in results_and_masks.items()
    }


def _is_doernenburg_applicable(gases: np.ndarray, diagnoses: np.ndarray) -> np.ndarray:
    """Return whether each sample has enough gas for the ratios that its diagnosis uses."""
    exceeds_limit = gases[:, :6] > DOERNENBURG_LIMITS
    h2, ch4, c2h6, c2h4, c2h2, _ = exceeds_limit.T
    exceeds_twice_limit = (gases[:, :6] > 2 * DOERNENBURG_LIMITS)[:, [0, 1, 3, 4]].any(1)
    has_valid_ratios = (ch4 | h2) & (c2h2 | ch4) & (c2h6 | c2h2) & (c2h2 | c2h4 | (diagnoses == "PD"))
    return exceeds_twice_limit & (exceeds_limit.sum(1) >= 2) & has_valid_ratios


# The model classes that agree with each classical diagnosis.
COMPATIBLE_CLASSES = {
    **{name: {name} for name in ("normal", "PD", "D1", "D2", "T3")},
    **{name: {"T12"} for name in ("T1", "T2", "O")},
    "T3-H": {"T3"},
    "C": {"T12", "T3"},
    "S": {"normal", "T12"},
    "DT": {"D1", "D2", "T12", "T3"},
    "D1+T": {"D1"},
    "D2+T": {"D2"},
    "thermal": {"T12", "T3"},
    "arcing": {"D1", "D2"},
}
