import pytest

from papers.dga.data.oil_test import TAP_CHANGER
from papers.dga.standards.fluids import NATURAL_ESTER, SILICONE, SYNTHETIC_ESTER
from tests.papers.dga.prediction.histories import THERMAL_GASES, make_history, make_sample, predict_latest

SWITCHING_GASES = {"H2": 1200, "CH4": 200, "C2H6": 30, "C2H4": 350, "C2H2": 2400}


def test_tap_changer_switching_gas_is_normal_at_any_rate():
    oil_tests = [
        make_sample(91 * index, gases=SWITCHING_GASES, scale=1 + index, compartment=TAP_CHANGER)
        for index in range(4)
    ]
    prediction = predict_latest(oil_tests)
    assert [prediction[name] for name in ("label", "status", "action", "duval_triangle_2")] == [
        "normal", "ok", "routine", "N",
    ]  # fmt: skip
    assert not any(prediction[name] for name in ("confidence", "ieee_status", "duval_triangle_1"))


def test_tap_changer_with_hot_contacts_is_investigated():
    prediction = predict_latest([make_sample(gases=THERMAL_GASES, compartment=TAP_CHANGER)])
    assert (prediction["label"], prediction["action"]) == ("T3", "investigate")


@pytest.mark.parametrize(
    ("fluid", "zone"), [(NATURAL_ESTER, "T1"), (SYNTHETIC_ESTER, "T2"), (SILICONE, "T2")]
)
def test_each_fluid_uses_its_own_triangle(fluid, zone):
    prediction = predict_latest([make_sample(CH4=590, C2H4=410, fluid=fluid)])
    assert prediction["evidence"] == "CH4 590 ppm; C2H4 410 ppm"
    assert (prediction["duval_triangle_3"], prediction["label"], prediction["status"]) == (
        zone,
        "T12",
        "uncertain",
    )
    assert not any(prediction[name] for name in ("confidence", "ieee_status", "duval_triangle_1"))


def test_natural_ester_ethane_is_not_a_fault():
    prediction = predict_latest(make_history("C2H6", [100, 250, 400, 600], fluid=NATURAL_ESTER))
    assert (prediction["label"], prediction["action"]) == (None, "routine")


@pytest.mark.parametrize("equipment", [{"compartment": "bushing"}, {"fluid": "askarel"}])
def test_equipment_without_method_gets_action_but_no_label(equipment):
    prediction = predict_latest([make_sample(gases=THERMAL_GASES, **equipment)])
    assert (prediction["label"], prediction["status"], prediction["ieee_status"]) == (None, "uncertain", None)
    assert prediction["action"] in ("act now", "investigate")
