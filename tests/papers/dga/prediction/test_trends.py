import numpy as np
import pytest

from tests.papers.dga.prediction.histories import (
    NORMAL_GASES,
    THERMAL_GASES,
    make_history,
    make_sample,
    predict_latest,
    predict_samples,
)


def simulate_monitor_log(day_count, seed=0):
    """Return daily readings of a healthy transformer's online monitor."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, [2, 1, 1, 0.7, 0.15], (day_count, 5))
    readings = (list(NORMAL_GASES.values()) + noise).clip(min=0).round(1).tolist()
    return [
        make_sample(day, gases=dict(zip(NORMAL_GASES, ppm, strict=True))) for day, ppm in enumerate(readings)
    ]


def test_monitor_noise_raises_no_alarm():
    predictions = predict_samples(simulate_monitor_log(400))
    assert (set(predictions["ieee_status"]), set(predictions["action"])) == ({1}, {"routine"})


def test_noise_burst_is_not_a_rise():
    burst = [make_sample(200 + day, CH4=ppm) for day, ppm in enumerate([19, 2, 24, 17, 1, 18, 30, 3, 19, 6])]
    assert set(predict_samples(simulate_monitor_log(200) + burst)["action"]) == {"routine"}


def test_slow_carbon_monoxide_growth_gets_a_rate():
    prediction = predict_latest(
        [make_sample(day, CO=500 + day * 200 / 365.25, CO2=6000) for day in range(0, 900, 30)]
    )
    assert "CO 976 ppm (limit 600), up 16.4 ppm, 200 ppm a year" in prediction["evidence"]


def test_single_gas_monitor_spike_counts_only_once_it_persists():
    predictions = predict_samples(
        simulate_monitor_log(200) + [make_sample(day, C2H2=9) for day in range(200, 205)]
    )
    assert (predictions[200]["ieee_status"], predictions[200]["status"]) == (1, "uncertain")
    assert "C2H2 alone jumped" in predictions[200]["note"]
    assert (predictions[204]["ieee_status"], predictions[204]["action"]) == (3, "act now")


@pytest.mark.parametrize("jump", [{"C2H2": 40}, {"H2": 60, "C2H2": 9}])
def test_monitor_jump_counts_immediately_if_large_or_in_two_gases(jump):
    assert predict_latest([*simulate_monitor_log(200), make_sample(200, **jump)])["action"] == "act now"


def test_laboratory_noise_at_high_level_is_not_gassing():
    oil_tests = [
        make_sample(91 * index, gases=THERMAL_GASES, scale=scale)
        for index, scale in enumerate([1, 0.92, 1.05, 0.96, 1.07])
    ]
    assert (predict_latest(oil_tests)["action"], predict_latest(oil_tests)["energy_rate"]) == (
        "investigate",
        0,
    )
    assert (
        predict_latest([*oil_tests, make_sample(730, gases=THERMAL_GASES, scale=1.02)])["action"] == "watch"
    )


def test_slow_growth_is_detected_over_several_years():
    predictions = predict_samples(make_history("C2H4", [100, 125, 150, 175, 200, 225], 365))
    assert (predictions[1]["ieee_reason"], predictions[5]["action"]) == (
        "C2H4 above the 95th percentile",
        "investigate",
    )
    assert predictions[5]["energy_rate"] == pytest.approx(25 * 104.1 / 22400, abs=0.001)


def test_sudden_fall_is_uncertain_unless_degassing_is_recorded():
    faulty_history = [make_sample(0, gases=THERMAL_GASES), make_sample(91, gases=THERMAL_GASES)]
    after_fall = predict_latest([*faulty_history, make_sample(182)])
    after_degassing = predict_latest([*faulty_history, make_sample(182, is_degassed=True)])
    assert (after_fall["status"], after_fall["action"]) == ("uncertain", "check the sample")
    assert "fell from 2,096 to 25 ppm" in after_fall["note"]
    assert (after_degassing["status"], after_degassing["action"]) == ("ok", "watch")


def test_rate_after_degassing_ignores_earlier_level():
    oil_tests = [
        make_sample(0, gases=THERMAL_GASES),
        make_sample(91, is_degassed=True),
        make_sample(182, C2H4=20),
        make_sample(273, C2H4=40),
    ]
    assert "C2H4 rate above the limit" in predict_latest(oil_tests)["ieee_reason"]


def test_return_to_level_after_mislabeled_sample_is_not_a_rise():
    oil_tests = [
        make_sample(-700, gases=THERMAL_GASES),
        make_sample(91, gases=THERMAL_GASES),
        make_sample(182),
        make_sample(196, gases=THERMAL_GASES),
    ]
    assert ", up " not in predict_latest(oil_tests)["evidence"]
    assert predict_latest(oil_tests)["action"] == "watch"
    assert predict_samples(oil_tests)[2]["note"] == predict_latest(oil_tests[:3])["note"]
    assert (
        predict_latest([*oil_tests[:3], make_sample(196, gases=THERMAL_GASES, scale=2)])["action"]
        == "act now"
    )


def test_steady_rise_at_high_level_keeps_act_now():
    predictions = predict_samples(make_history("C2H4", [5000, 6000, 7200, 8600]))
    assert predictions["action"][1:] == ["act now"] * 3
    assert predictions["energy_rate"][2] > 0
