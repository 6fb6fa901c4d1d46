"""Tests of each classical method against an independent statement of its table, around every boundary."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from papers.dga.data.labeled_data import read_iec_tc10
from papers.dga.data.preprocess import impute_fault_gases
from papers.dga.standards import classical_methods


def make_gas_row(h2=0, ch4=0, c2h6=0, c2h4=0, c2h2=0):
    return np.array([[h2, ch4, c2h6, c2h4, c2h2]], float)


def match_triangle_1_zones(ch4, c2h4, c2h2, d2=23, t2=20, t3=50):
    return {
        "PD": ch4 >= 98,
        "T1": ch4 < 98 and c2h4 < t2 and c2h2 < 4,
        "T2": t2 <= c2h4 < t3 and c2h2 < 4,
        "T3": c2h4 >= t3 and c2h2 < 15,
        "D1": c2h4 < d2 and c2h2 >= 13,
        "D2": (c2h4 >= d2 and c2h2 >= 29) or (d2 <= c2h4 < 40 and 13 <= c2h2 < 29),
        "DT": (c2h4 < t3 and 4 <= c2h2 < 13)
        or (40 <= c2h4 < t3 and 13 <= c2h2 < 29)
        or (c2h4 >= t3 and 15 <= c2h2 < 29),
    }


def match_triangle_2_zones(ch4, c2h4, c2h2):
    return {
        "N": 2 <= ch4 < 19 and 6 <= c2h4 < 23,
        "D1": (ch4 < 19 and c2h4 < 6) or (ch4 < 2 and c2h4 < 23),
        "X1": ch4 >= 19 and c2h4 < 23,
        "X3": c2h4 >= 23 and c2h2 >= 15,
        "T2": 23 <= c2h4 < 50 and c2h2 < 15,
        "T3": c2h4 >= 50 and c2h2 < 15,
    }


def match_triangle_4_zones(h2, ch4, c2h6):
    is_partial_discharge = c2h6 < 1 and 2 <= ch4 < 15
    return {
        "PD": is_partial_discharge,
        "S": (c2h6 < 24 and ch4 < 36 and not is_partial_discharge)
        or (24 <= c2h6 < 30 and h2 >= 15)
        or (30 <= c2h6 < 46 and h2 >= 9),
        "C": (c2h6 < 24 and ch4 >= 36) or (24 <= c2h6 < 30 and h2 < 15),
        "O": c2h6 >= 30 and h2 < 9,
        classical_methods.NOT_DETERMINED: c2h6 >= 46 and h2 >= 9,
    }


def match_triangle_5_zones(ch4, c2h4, c2h6):
    is_partial_discharge = c2h4 < 1 and 2 <= c2h6 < 14
    return {
        "PD": is_partial_discharge,
        "O": c2h4 < 10 and ((c2h6 < 14 and not is_partial_discharge) or c2h6 >= 54),
        "S": c2h4 < 10 and 14 <= c2h6 < 54,
        "T2": 10 <= c2h4 < 35 and c2h6 < 12,
        "C": (10 <= c2h4 < 50 and 12 <= c2h6 < 14) or (10 <= c2h4 < 70 and 14 <= c2h6 < 30),
        "T3": (c2h4 >= 35 and not 12 <= c2h6 < 30) or (c2h4 >= 50 and 12 <= c2h6 < 14) or c2h4 >= 70,
        classical_methods.NOT_DETERMINED: 10 <= c2h4 < 35 and c2h6 >= 30,
    }


@pytest.mark.parametrize(
    ("method", "match_zones", "columns"),
    [
        (classical_methods.classify_triangle_1, match_triangle_1_zones, [1, 3, 4]),
        (classical_methods.classify_triangle_2, match_triangle_2_zones, [1, 3, 4]),
        (
            classical_methods.TRIANGLE_3_BY_FLUID["natural ester"],
            partial(match_triangle_1_zones, d2=25, t2=43, t3=63),
            [1, 3, 4],
        ),
        (
            classical_methods.TRIANGLE_3_BY_FLUID["synthetic ester"],
            partial(match_triangle_1_zones, d2=26, t2=39, t3=68),
            [1, 3, 4],
        ),
        (
            classical_methods.TRIANGLE_3_BY_FLUID["silicone"],
            partial(match_triangle_1_zones, d2=9, t2=16, t3=46),
            [1, 3, 4],
        ),
        (classical_methods.classify_triangle_4, match_triangle_4_zones, [0, 1, 2]),
        (classical_methods.classify_triangle_5, match_triangle_5_zones, [1, 3, 2]),
    ],
)
def test_triangle_matches_reference_at_every_half_percent(method, match_zones, columns):
    points = [
        (first_steps / 2, second_steps / 2, 100 - (first_steps + second_steps) / 2)
        for first_steps in range(201)
        for second_steps in range(201 - first_steps)
    ]
    samples = np.zeros((len(points), 5))
    # The factor makes the values inexact in floating point.
    samples[:, columns] = 0.37 * np.array(points)
    expected = [[zone for zone, is_inside in match_zones(*point).items() if is_inside] for point in points]
    assert [[zone] for zone in method(samples)] == expected


def get_boundary_values(*limits):
    """Return each of `limits`, and the values 0.1% below and above it."""
    return sorted({round(limit * factor, 6) for limit in limits for factor in (0.999, 1, 1.001)})


def select_first_match(table):
    return next((name for name, applies in table if applies), classical_methods.NO_CODE)


def classify_iec_reference(c2h2_c2h4, ch4_h2, c2h4_c2h6):
    return select_first_match(
        [
            ("PD", ch4_h2 < 0.1 and c2h4_c2h6 < 0.2),
            ("D1", c2h2_c2h4 > 1 and 0.1 <= ch4_h2 <= 0.5 and c2h4_c2h6 > 1),
            ("D2", 0.6 <= c2h2_c2h4 <= 2.5 and 0.1 <= ch4_h2 <= 1 and c2h4_c2h6 > 2),
            ("T1", ch4_h2 > 1 and c2h4_c2h6 < 1),
            ("T2", c2h2_c2h4 < 0.1 and ch4_h2 > 1 and 1 <= c2h4_c2h6 <= 4),
            ("T3", c2h2_c2h4 < 0.2 and ch4_h2 > 1 and c2h4_c2h6 > 4),
        ]
    )


def classify_rogers_reference(c2h2_c2h4, ch4_h2, c2h4_c2h6):
    if c2h2_c2h4 >= 0.1:
        return "D2" if c2h2_c2h4 <= 3 and 0.1 <= ch4_h2 <= 1 and c2h4_c2h6 > 3 else classical_methods.NO_CODE
    by_methane = [("PD", None, None), ("normal", "T1", None), (None, "T2", "T3")][
        (ch4_h2 >= 0.1) + (ch4_h2 > 1)
    ]
    return by_methane[(c2h4_c2h6 >= 1) + (c2h4_c2h6 > 3)] or classical_methods.NO_CODE


def compute_reference_code(c2h2_c2h4, ch4_h2, c2h4_c2h6):
    return "".join(
        digits[(ratio >= 0.1) + (ratio >= 1) + (ratio >= 3)]
        for digits, ratio in (("0112", c2h2_c2h4), ("1022", ch4_h2), ("0012", c2h4_c2h6))
    )


def classify_dlt_reference(c2h2_c2h4, ch4_h2, c2h4_c2h6):
    digits = compute_reference_code(c2h2_c2h4, ch4_h2, c2h4_c2h6)
    thermal = {
        "000": "T1",
        "001": "T1",
        "020": "T1",
        "021": "T2",
        "010": "PD",
        "011": classical_methods.NO_CODE,
    }
    discharges = {"20": "D1", "21": "D1", "22": "D1+T", "10": "D2", "11": "D2", "12": "D2+T"}
    return discharges.get(digits[:2]) or thermal.get(digits, "T3")


@pytest.mark.parametrize(
    ("method", "classify_reference"),
    [
        (classical_methods.classify_iec_60599, classify_iec_reference),
        (classical_methods.classify_rogers, classify_rogers_reference),
        (classical_methods.compute_three_ratio_code, compute_reference_code),
        (classical_methods.classify_dlt_722, classify_dlt_reference),
    ],
)
def test_ratio_method_matches_reference_around_every_limit(method, classify_reference):
    ratios = list(
        product(
            get_boundary_values(0.1, 0.2, 0.6, 1, 2.5, 3),
            get_boundary_values(0.1, 0.5, 1, 3),
            get_boundary_values(0.1, 0.2, 1, 2, 3, 4),
        )
    )
    samples = np.array(
        [
            (70, 70 * ch4_h2, 3, 3 * c2h4_c2h6, 3 * c2h4_c2h6 * c2h2_c2h4)
            for c2h2_c2h4, ch4_h2, c2h4_c2h6 in ratios
        ]
    )
    assert method(samples).tolist() == [classify_reference(*point) for point in ratios]


def test_doernenburg_matches_reference_around_every_limit():
    ratios = list(
        product(
            get_boundary_values(0.1, 1),
            get_boundary_values(0.75),
            get_boundary_values(0.3),
            get_boundary_values(0.4),
        )
    )
    samples = np.array(
        [
            (30 / c2h2_ch4 / ch4_h2, 30 / c2h2_ch4, 30 * c2h6_c2h2, 30 / c2h2_c2h4, 30)
            for ch4_h2, c2h2_c2h4, c2h2_ch4, c2h6_c2h2 in ratios
        ]
    )
    expected = [
        select_first_match(
            [
                ("thermal", ch4_h2 > 1 and c2h2_c2h4 < 0.75 and c2h2_ch4 < 0.3 and c2h6_c2h2 > 0.4),
                ("PD", ch4_h2 < 0.1 and c2h2_ch4 < 0.3 and c2h6_c2h2 > 0.4),
                ("arcing", 0.1 < ch4_h2 < 1 and c2h2_c2h4 > 0.75 and c2h2_ch4 > 0.3 and c2h6_c2h2 < 0.4),
            ]
        )
        for ch4_h2, c2h2_c2h4, c2h2_ch4, c2h6_c2h2 in ratios
    ]
    assert classical_methods.classify_doernenburg(samples).tolist() == expected


@pytest.mark.parametrize(
    ("sample", "point", "zones"),
    [
        (make_gas_row(40, 200, 120, 40, 0), (-15.54, -9.46), ["T1", "O"]),
        (make_gas_row(h2=50, c2h2=50), (15.85, 21.82), ["D1", "D1"]),
        (make_gas_row(7, 7, 7, 7, 7), (0, 0), ["D2", "D2"]),
    ],
)
def test_pentagons_match_worked_examples(sample, point, zones):
    centroids = classical_methods.compute_pentagon_centroid(sample)
    assert centroids[0] == pytest.approx(point, abs=0.005)
    assert [
        classical_methods.classify_pentagon(centroids, pentagon)[0]
        for pentagon in (classical_methods.PENTAGON_1, classical_methods.PENTAGON_2)
    ] == zones


@pytest.mark.parametrize("zones", [classical_methods.PENTAGON_1, classical_methods.PENTAGON_2])
def test_pentagon_border_has_its_zone_on_exactly_one_side(zones):
    for name, corners in zones.items():
        starts = np.array(corners, float)
        edges = np.roll(starts, -1, axis=0) - starts
        midpoints = starts + edges / 2
        normals = 1e-4 * edges[:, ::-1] * (1, -1)
        left, right = (
            classical_methods.classify_pentagon(midpoints + side * normals, zones) == name for side in (1, -1)
        )
        assert (left != right).all(), name
        assert all(classical_methods.classify_pentagon(midpoints, zones))


@given(st.lists(st.just(0) | st.floats(0.01, 1e5), min_size=5, max_size=5).filter(any))
def test_nonzero_sample_has_zone_in_both_pentagons(values):
    point = classical_methods.compute_pentagon_centroid(make_gas_row(*values))
    assert classical_methods.classify_pentagon(point, classical_methods.PENTAGON_1)[0]
    assert classical_methods.classify_pentagon(point, classical_methods.PENTAGON_2)[0]


def find_applicable_methods(fault_gases, is_elevated=True, co=np.nan, kilovolts=np.nan):
    """Return the names of the methods that give a diagnosis for one sample."""
    diagnoses_by_method = classical_methods.apply_classical_methods(
        np.array([[*fault_gases, co, np.nan]], float), np.array([is_elevated]), np.array([kilovolts])
    )
    return {name.removeprefix("duval_") for name, diagnoses in diagnoses_by_method.items() if diagnoses[0]}


def test_methods_apply_only_under_their_preconditions():
    status_gated_methods = {"triangle_1", "pentagon_1", "pentagon_2", "rogers"}
    assert find_applicable_methods([10, 5, 3, 2, 0], is_elevated=False) == set()
    assert find_applicable_methods([50, 10, 3, 1, 0]) == status_gated_methods | {"triangle_4"}
    assert find_applicable_methods([50, 20, 3, 10, 0]) == status_gated_methods | {"triangle_4", "triangle_5"}
    assert find_applicable_methods([150, 5, 3, 0.2, 2]) == status_gated_methods
    assert find_applicable_methods([150, 5, 3, 0.2, 2], kilovolts=330) == status_gated_methods | {"dlt_722"}
    assert find_applicable_methods([151, 5, 3, 0.2, 2]) == status_gated_methods | {"dlt_722", "iec_60599"}
    assert "doernenburg" in find_applicable_methods([101, 5, 3, 2, 2.1])
    assert "doernenburg" not in find_applicable_methods([101, 5, 3, 2, 2])  # no gas above twice its limit
    assert "doernenburg" not in find_applicable_methods(
        [10, 5, 3, 2, 9], co=400
    )  # neither gas of CH4/H2 above its limit


def test_method_abstains_if_required_gas_is_missing():
    assert find_applicable_methods([np.nan, 300, 100, 900, 5]) == {"triangle_1", "triangle_5"}
    assert find_applicable_methods([500, 300, 100, 900, np.nan]) == set()


def test_methods_reach_expected_accuracy_on_iec_tc_10(real_dataset):
    samples = read_iec_tc10(real_dataset("dga/iec-tc10"))

    def compute_accuracy(method):
        diagnoses = zip(method(impute_fault_gases(samples.raw)), samples.targets, strict=True)
        return np.mean(
            [classical_methods.COMPATIBLE_CLASSES.get(diagnosis) == {label} for diagnosis, label in diagnoses]
        )

    assert len(samples) == 117
    assert (
        compute_accuracy(classical_methods.classify_triangle_1),
        compute_accuracy(classical_methods.classify_dlt_722),
    ) == pytest.approx((0.88, 0.67), abs=0.005)
    assert (
        compute_accuracy(
            lambda fault_gases: classical_methods.classify_pentagon(
                classical_methods.compute_pentagon_centroid(fault_gases), classical_methods.PENTAGON_1
            )
        )
        > 0.75
    )
    for method in (
        classical_methods.classify_iec_60599,
        classical_methods.classify_rogers,
        classical_methods.classify_doernenburg,
    ):
        diagnoses = zip(method(impute_fault_gases(samples.raw)), samples.targets, strict=True)
        assert (
            np.mean(
                [
                    label in classical_methods.COMPATIBLE_CLASSES[diagnosis]
                    for diagnosis, label in diagnoses
                    if diagnosis in classical_methods.COMPATIBLE_CLASSES
                ]
            )
            > 0.6
        )
