import numpy as np
import pytest

from papers.dga.prediction import batch
from tests.papers.dga.prediction.histories import make_history, make_sample

NAN = np.nan


def compute_statuses(oil_tests):
    return batch.OilTestBatch(oil_tests).status.sample_status.tolist()


# The 90th and 95th percentiles by O2/N2 and gas, for an unknown age and for ages of 5, 20 and 40 years.
LIMITS = {
    (0.2, "H2"): [(80, 200), (75, 200), (75, 200), (100, 200)],
    (0.2, "CH4"): [(90, 150), (45, 100), (90, 150), (110, 200)],
    (0.2, "C2H6"): [(90, 175), (30, 70), (90, 175), (150, 250)],
    (0.2, "C2H4"): [(50, 100), (20, 40), (50, 95), (90, 175)],
    (0.2, "C2H2"): [(1, 2), (1, 2), (1, 2), (1, 4)],
    (0.2, "CO"): [(900, 1100)] * 4,
    (0.2, "CO2"): [(9000, 12500), (5000, 7000), (10000, 14000), (10000, 14000)],
    (0.21, "H2"): [(40, 90)] * 4,
    (0.21, "CH4"): [(20, 50), (20, 60), (20, 60), (20, 30)],
    (0.21, "C2H6"): [(15, 40), (15, 30), (15, 40), (15, 40)],
    (0.21, "C2H4"): [(50, 100), (25, 80), (60, 125), (60, 125)],
    (0.21, "C2H2"): [(2, 7)] * 4,
    (NAN, "CO"): [(500, 600)] * 4,
    (NAN, "CO2"): [(5000, 7000), (3500, 5000), (5500, 8000), (5500, 8000)],
}


@pytest.mark.parametrize(("o2_n2", "gas"), LIMITS)
def test_status_changes_at_each_level_limit(o2_n2, gas):
    for ages, (percentile_90, percentile_95) in zip(
        ([NAN], [0, 9.9], [10, 30], [30.1]), LIMITS[o2_n2, gas], strict=True
    ):
        for age in ages:
            values = percentile_90 - 0.1, percentile_90, percentile_95, percentile_95 + 0.1
            assert compute_statuses([make_sample(o2_n2=o2_n2, age=age, **{gas: ppm}) for ppm in values]) == [
                1,
                2,
                2,
                3,
            ]


def test_rise_is_computed_per_transformer_in_date_order():
    oil_tests = [
        make_sample(30, H2=38),
        make_sample(0, H2=5),
        make_sample(30, "B", H2=38),
        make_sample(30, "C", H2=29),
    ]
    assert compute_statuses([*oil_tests, make_sample(0, "C", H2=5)]) == [2, 1, 1, 1, 1]
    assert batch.OilTestBatch(oil_tests).status.format_reasons()[0] == "H2 rose since the last sample"


def test_rise_is_detected_across_sample_with_missing_gas():
    assert compute_statuses(make_history("H2", [5, NAN, 38], 30))[-1] == 2


@pytest.mark.parametrize(("last_ppm", "expected_status"), [(0.4, 1), (0.9, 1), (1.9, 3)])
def test_acetylene_rise_counts_only_beyond_measurement_error(last_ppm, expected_status):
    assert compute_statuses(make_history("C2H2", [0.3, 0.3, 0.3, last_ppm], 100))[-1] == expected_status


@pytest.mark.parametrize(("limit", "expected_status"), [(0, 3), (1, 1)])
def test_increase_within_detection_limit_is_not_a_rise(limit, expected_status):
    undetected_history = make_history("C2H2", [0, 0], detection_limits={"C2H2": limit})
    assert compute_statuses([*undetected_history, make_sample(182, C2H2=1.6)])[-1] == expected_status


@pytest.mark.parametrize(
    ("days", "ppm_per_year", "expected_status"),
    [
        ([0, 90, 180], 30, 1),  # above the limit of 25, but within the error
        ([0, 90, 180], 45, 3),
        ([0, 350, 700], 9, 1),
        ([0, 350, 700], 14, 3),  # over ten months the limit is 10
        ([0, 40, 80], 90, 1),  # under four months
        ([0, 360], 20, 1),  # two samples
        ([0, 400, 800], 14, 1),  # two within 24 months
        (list(range(0, 200, 2)), 55, 3),  # an online monitor
    ],
)
def test_rate_limit_depends_on_span_and_measurement_error(days, ppm_per_year, expected_status):
    assert (
        compute_statuses([make_sample(day, H2=ppm_per_year * day / 365.25) for day in days])[-1]
        == expected_status
    )


def test_missing_gas_suppresses_status_1_but_not_status_3():
    assert compute_statuses([make_sample(C2H2=NAN), make_sample(H2=500, C2H2=NAN), make_sample(CO=NAN)]) == [
        0,
        3,
        1,
    ]
