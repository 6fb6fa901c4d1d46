import pytest

from common.errors import UserError
from papers.dga.data.oil_test import VACUUM_TAP_CHANGER
from papers.dga.standards.fluids import NATURAL_ESTER
from tests.papers.dga.prediction.histories import THERMAL_GASES, make_history, make_sample, predict_latest


@pytest.fixture
def write_limits(tmp_path):
    def write_file(text):
        (tmp_path / "limits.yaml").write_text(text, "utf-8")
        return str(tmp_path / "limits.yaml")

    return write_file


def test_company_limits_override_only_named_gases(write_limits):
    path = write_limits("mineral:\n  hydrogen: {watch: 100, alarm: 700}\n")
    assert [predict_latest([make_sample(H2=ppm)], limits=path)["ieee_status"] for ppm in (95, 100, 701)] == [
        1,
        2,
        3,
    ]
    assert (
        predict_latest([make_sample(H2=800, CH4=60)], limits=path)["ieee_reason"]
        == "CH4 above the 95th percentile; H2 above your alarm limit"
    )


def test_company_rise_and_rate_limits_override_ieee(write_limits):
    oil_tests = make_history("C2H4", [3, 15, 45])
    assert predict_latest(oil_tests)["ieee_status"] == 3
    assert (
        predict_latest(oil_tests, limits=write_limits("mineral: {C2H4: {rise: 60, rate: 150}}"))["action"]
        == "routine"
    )


def test_company_limits_make_ester_predictions_ok(write_limits):
    path = write_limits("natural ester: {C2H4: {watch: 20, alarm: 40}}")
    for oil_test, label in (
        (make_sample(fluid=NATURAL_ESTER), "normal"),
        (make_sample(gases=THERMAL_GASES, fluid=NATURAL_ESTER), "T3"),
    ):
        assert [predict_latest([oil_test], limits=path)[name] for name in ("label", "status")] == [
            label,
            "ok",
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a non-empty mapping of limits"),
        ("silicone: {H2: {rise: 9}}", "no effect"),
        ("H2: 100", "'H2' is not one of mineral"),
        ("mineral: {He: {rise: 1}}", "'He' is not one of H2"),
        ("mineral: {H2: {watch: 100}}", "together"),
        ("mineral: {H2: {watch: 100, alarm: 50}}", r"watch \(100\) must not exceed alarm \(50\)"),
        ("mineral: {H2: {rise: -1}}", "non-negative decimal number"),
        ("mineral: {H2: {rise: '1,200'}}", "non-negative decimal number"),
        ("mineral: {H2: {rise: 1}, Hydrogen: {rise: 2}}", "twice"),
    ],
)
def test_invalid_limits_file_raises_error_with_cause(write_limits, text, message):
    with pytest.raises(UserError, match=message):
        predict_latest([make_sample()], limits=write_limits(text))


def test_tap_changer_limits_apply_to_vacuum_type(write_limits):
    path = write_limits("tap changer: {C2H2: {watch: 5, alarm: 20}}")
    prediction = predict_latest([make_sample(C2H2=2, compartment=VACUUM_TAP_CHANGER)], limits=path)
    assert (prediction["label"], prediction["status"], prediction["action"]) == ("normal", "ok", "routine")
