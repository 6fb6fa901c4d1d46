import math
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import UserError
from papers.dga.data.oil_test import TAP_CHANGER
from papers.dga.standards.fluids import MINERAL, SILICONE
from tests.papers.dga.prediction.histories import (
    ARCING_GASES,
    NORMAL_GASES,
    START_DATE,
    THERMAL_GASES,
    make_history,
    make_sample,
    predict_latest,
    predict_samples,
    rank_transformers,
)


def make_scaled_history(transformer_id, gases, scales, interval_days=91):
    return [
        make_sample(index * interval_days, transformer_id, gases, scale) for index, scale in enumerate(scales)
    ]


@pytest.mark.parametrize(
    ("oil_tests", "action", "interval_days"),
    [
        (make_scaled_history("A", THERMAL_GASES, [0.01, 0.1, 1]), "act now", 1),
        ([make_sample(0, gases=ARCING_GASES)], "act now", 1),
        ([make_sample(0, H2=30000, CH4=2000)], "act now", 1),
        (make_history("H2", [12, 14, 3000]), "act now", 1),
        ([make_sample(0, CH4=500, C2H6=600)], "investigate", 7),
        (make_history("H2", [12, 14, 300]), "investigate", 7),
        (make_history("C2H2", [math.nan, math.nan, 20]), "investigate", 7),
        (make_history("C2H2", [0, math.nan]), "check the sample", 14),
        (make_history("CH4", [3, 18]), "confirm", 30),
        (make_scaled_history("A", THERMAL_GASES, [0.2, 0.2, 0.2]), "watch", 90),
        (make_scaled_history("A", NORMAL_GASES, [1, 1.1, 0.9]), "routine", 365),
    ],
)
def test_history_yields_action_and_due_date(oil_tests, action, interval_days):
    prediction = predict_latest(oil_tests)
    assert (prediction["action"], prediction["resample_by"]) == (
        action,
        str(oil_tests[-1].day + timedelta(interval_days)),
    )


def test_transformers_rank_by_action_before_gas_level():
    oil_tests = [
        *make_scaled_history("quiet", NORMAL_GASES, [1, 1, 1]),
        *make_scaled_history("old heat", THERMAL_GASES, [1, 1, 1]),
        *make_scaled_history("much old heat", THERMAL_GASES, [5, 5, 5]),
        *make_scaled_history("fading arc", ARCING_GASES, [1, 0.9, 0.8]),
        *make_scaled_history("new arc", ARCING_GASES, [0.01, 0.01, 0.3]),
        *make_scaled_history("runaway", THERMAL_GASES, [0.01, 1, 8]),
    ]
    assert rank_transformers(oil_tests) == [
        "runaway",
        "new arc",
        "much old heat",
        "fading arc",
        "old heat",
        "quiet",
    ]


def test_equal_actions_rank_by_gas_projected_one_year_ahead():
    oil_tests = [
        make_sample(0, "hot", THERMAL_GASES),
        make_sample(0, "arc", ARCING_GASES),
        *make_scaled_history("runaway", THERMAL_GASES, [0.01, 0.01, 0.5]),
    ]
    assert rank_transformers(oil_tests) == ["runaway", "arc", "hot"]


def test_stopped_fault_ranks_below_smaller_active_fault():
    oil_tests = make_scaled_history("stopped", THERMAL_GASES, [0.01, 1, 3, 3, 3]) + make_scaled_history(
        "begun", THERMAL_GASES, [0.01, 0.01, 0.01, 0.01, 0.2]
    )
    assert rank_transformers(oil_tests) == ["begun", "stopped"]


def test_evidence_lists_level_rise_rate_and_limits():
    assert (
        predict_latest(make_history("C2H4", [10, 110, 210], 183))["evidence"]
        == "C2H4 210 ppm (limit 100), up 100 (limit 20), 200 ppm a year (limit 5)"
    )


@pytest.mark.parametrize(
    "later_test", [make_sample(0), make_sample(150, scale=0), make_sample(150, C2H2=math.nan)]
)
def test_only_complete_later_analysis_lowers_rank(later_test):
    assert rank_transformers(
        [make_sample(0, gases=ARCING_GASES), later_test, make_sample(0, "B", H2=400)]
    ) == [
        "A",
        "B",
    ]


def test_transformer_is_overdue_from_day_after_due_date():
    oil_tests = [make_sample(-900), make_sample(0), make_sample(-1, "B"), make_sample(None, "C")]
    assert predict_samples(oil_tests, today=str(START_DATE + timedelta(365)))["overdue"] == [
        "",
        "",
        "yes",
        "",
    ]
    assert predict_latest([make_sample((date.today() - START_DATE).days)])["overdue"] == ""


@pytest.mark.parametrize(
    ("day", "today", "message"), [(0, "soon", "YYYY"), (None, "2020-01-01", "no effect")]
)
def test_invalid_or_unused_today_option_is_rejected(day, today, message):
    with pytest.raises(UserError, match=message):
        predict_samples([make_sample(day)], today=today)


@pytest.mark.parametrize(
    ("ch4", "co", "co2", "ratio", "action", "expected_finding"),
    [
        (30, 1500, 3000, 2, "investigate", "charring"),
        (6, 1500, 3000, 2, "confirm", "without fault gases"),
        (6, 250, 20000, 80, "watch", "mildly overheated"),
        (6, 700, 4900, 7, "watch", "more gas than usual"),
    ],
)
def test_carbon_oxides_yield_insulation_finding(ch4, co, co2, ratio, action, expected_finding):
    prediction = predict_latest([make_sample(CH4=ch4, CO=co, CO2=co2)])
    assert (prediction["co2_co"], prediction["action"]) == (ratio, action)
    assert expected_finding in prediction["paper_insulation"] and (
        prediction["label"] != "normal" or "paper insulation" in prediction["note"]
    )


def test_co2_co_ratio_below_limits_yields_no_finding():
    prediction = predict_latest([make_sample(CO=200, CO2=400)])
    assert (prediction["co2_co"], prediction["paper_insulation"], prediction["status"]) == (2, "", "ok")


oil_test_strategy = st.builds(
    make_sample,
    st.none() | st.integers(0, 12) | st.integers(0, 3000),
    st.sampled_from("AAAB"),
    st.sampled_from([NORMAL_GASES, THERMAL_GASES, ARCING_GASES]),
    st.sampled_from([0, 0.01, 0.3, 1, 400]),
    H2=st.floats(0, 1e5) | st.just(np.nan),
    CO=st.floats(0, 3000) | st.just(np.nan),
    is_degassed=st.sampled_from([False] * 5 + [True]),
    fluid=st.sampled_from([MINERAL] * 5 + [SILICONE]),
    compartment=st.sampled_from(["main tank"] * 5 + [TAP_CHANGER]),
)


@settings(max_examples=40)
@pytest.mark.filterwarnings("error")
@given(st.lists(oil_test_strategy, min_size=1, max_size=16))
def test_prediction_is_independent_of_row_order_later_dates_and_other_transformers(oil_tests):
    def predict_key_columns(oil_tests):
        predictions = predict_samples(oil_tests)
        return list(zip(*(predictions[name] for name in ("action", "ieee_status", "evidence")), strict=True))

    first = oil_tests[0]
    all_outputs = predict_key_columns(oil_tests)
    assert predict_key_columns(oil_tests[::-1]) == all_outputs[::-1]
    earlier_tests = [
        oil_test
        for oil_test in oil_tests
        if oil_test.transformer_id == first.transformer_id
        and (oil_test.day or START_DATE) <= (first.day or START_DATE)
    ]
    assert predict_key_columns(earlier_tests)[0] == all_outputs[0]
    assert sorted(set(predict_samples(oil_tests)["rank"])) == list(
        range(1, len({oil_test.transformer_id for oil_test in oil_tests}) + 1)
    )


def test_missing_gas_of_another_transformer_does_not_hide_a_rise():
    history = [
        make_sample(0, "A", NORMAL_GASES, 0, H2=1),
        make_sample(1, "A", NORMAL_GASES, 0, H2=8),
        make_sample(120, "A", NORMAL_GASES, 0.3, H2=52),
    ]
    expected_evidence = predict_samples(history)["evidence"]
    assert "CH4" in expected_evidence[-1]
    evidence = predict_samples([*history, make_sample(0, "B", H2=np.nan)])["evidence"]
    assert evidence[:-1] == expected_evidence
