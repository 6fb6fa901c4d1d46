"""Property tests of actions and ranks. Each example is a random fleet that is assessed in one call."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from papers.dga.data.oil_test import TAP_CHANGER, TAP_SELECTOR, VACUUM_TAP_CHANGER
from papers.dga.prediction import batch, paper_insulation
from papers.dga.prediction.actions import ACT_NOW, ACTIONS, INVESTIGATE, ROUTINE
from papers.dga.prediction.evidence import format_evidence
from papers.dga.prediction.fleet import Fleet
from papers.dga.standards.fluids import NATURAL_ESTER
from papers.dga.standards.gases import STATUS_GASES
from tests.papers.dga.prediction.histories import (
    ARCING_GASES,
    START_DATE,
    THERMAL_GASES,
    make_history,
    make_sample,
    predict_latest,
    predict_samples,
)

TRANSFORMER_COUNT = 60
TYPICAL_PPM = np.array([40, 30, 20, 25, 2, 400, 3000])
EQUIPMENT_FIELDS = [
    {},
    {},
    {},
    {"fluid": NATURAL_ESTER},
    {"compartment": VACUUM_TAP_CHANGER},
    {"compartment": "bushing"},
]
random_generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
reduced_example_count = settings(max_examples=15)


def generate_histories(rng, min_sample_count=1):
    """Return the days and gases of noisy histories: daily to yearly, falling to rising, clean to extreme."""
    shape = TRANSFORMER_COUNT, rng.integers(min_sample_count, 11)
    intervals = rng.choice([1, 7, 30, 90, 365], (TRANSFORMER_COUNT, 1)) * rng.uniform(1, 2, shape)
    log_stds = np.array([1] * 5 + [0.3] * 2)
    log_levels = log_stds * (
        rng.normal(0, 1.5, (TRANSFORMER_COUNT, 1, 1)) + rng.normal(0, 1, (TRANSFORMER_COUNT, 1, 7))
    )
    log_trends = rng.choice([-0.1, 0, 0, 0.05, 0.3], (TRANSFORMER_COUNT, 1, 1)) * np.arange(shape[1])[:, None]
    gases = TYPICAL_PPM * np.exp(log_levels + log_trends + rng.uniform(-0.12, 0.12, (*shape, 7)))
    return intervals.astype(int).cumsum(1), gases


def build_fleet(days, gases, equipment=EQUIPMENT_FIELDS, **fields):
    oil_tests = [
        make_sample(
            day,
            str(transformer_index),
            dict(zip(STATUS_GASES, ppm, strict=True)),
            **equipment[transformer_index % len(equipment)],
            **fields,
        )
        for transformer_index in range(len(days))
        for day, ppm in zip(days[transformer_index].tolist(), gases[transformer_index].tolist(), strict=True)
    ]
    return Fleet(batch.OilTestBatch(oil_tests), START_DATE)


def get_action_indices(fleet):
    return fleet.assessment.action_indices.reshape(TRANSFORMER_COUNT, -1)


def generate_increases(rng):
    """Return a relative increase for each transformer and gas. About half are 0, but never that of CH4."""
    increases = rng.lognormal(-2, 1.5, (TRANSFORMER_COUNT, 7))
    return increases * ((rng.random((TRANSFORMER_COUNT, 7)) < 0.5) | (np.array(STATUS_GASES) == "CH4"))


def assert_no_less_urgent(days, gases, worse_gases):
    """Rank both versions of every transformer in one fleet. Ties rank in row order."""
    fleet = build_fleet(np.concatenate([days, days]), np.concatenate([worse_gases, gases]))
    for values in (fleet.assessment.action_indices, fleet.ranks):
        worse, original = np.reshape(values, (2, TRANSFORMER_COUNT, -1))[..., -1]
        assert np.flatnonzero(worse > original).tolist() == []


@reduced_example_count
@given(random_generators)
def test_more_gas_in_latest_sample_never_lowers_action_or_rank(rng):
    days, gases = generate_histories(rng)
    worse_gases = gases.copy()
    worse_gases[:, -1] *= 1 + generate_increases(rng) * (rng.random((TRANSFORMER_COUNT, 7)) < 0.7)
    assert_no_less_urgent(days, gases, worse_gases)


@reduced_example_count
@given(random_generators)
def test_faster_rise_to_same_level_never_lowers_action_or_rank(rng):
    days, gases = generate_histories(rng, min_sample_count=2)
    days = days[:, :2]
    gases = gases[:, :2]
    gases[:, 0] = gases[:, 1] / (1 + generate_increases(rng))
    worse_gases = gases.copy()
    worse_gases[:, 0] /= 1 + generate_increases(rng)
    assert_no_less_urgent(days, gases, worse_gases)


@reduced_example_count
@given(random_generators)
def test_sample_with_more_gas_than_previous_never_steps_down(rng):
    days, gases = generate_histories(rng, min_sample_count=2)
    gases[:, -1] = gases[:, -2] * (1 + generate_increases(rng))
    action_indices = get_action_indices(build_fleet(days, gases))
    assert (action_indices[:, -1] <= action_indices[:, -2]).all()


@reduced_example_count
@given(random_generators, st.integers(1, 100))
def test_equal_sample_within_100_days_does_not_release_alarm(rng, interval_days):
    _, gases = generate_histories(rng)
    days = np.tile([0, interval_days], (TRANSFORMER_COUNT, 1))
    first, second = get_action_indices(build_fleet(days, gases[:, [0, 0]])).T
    is_alarm = first <= ACTIONS.index(INVESTIGATE)
    assert is_alarm.any()
    assert (second == first)[is_alarm].all()


@reduced_example_count
@given(random_generators, st.sampled_from([("H2", 10_000), ("C2H4", 1500), ("C2H2", 250)]))
def test_extreme_level_is_investigated_whatever_the_history(rng, extreme_level):
    gas, ppm = extreme_level
    days, gases = generate_histories(rng)
    gases[..., STATUS_GASES.index(gas)] += ppm
    assert get_action_indices(build_fleet(days, gases)).max() <= ACTIONS.index(INVESTIGATE)


@reduced_example_count
@given(random_generators)
def test_carbon_monoxide_alone_is_neither_charring_nor_alarm(rng):
    days, gases = generate_histories(rng)
    gases[..., :5] = [12, 6, 4, 3, 0]
    gases[..., paper_insulation.CO] *= 4
    fleet = build_fleet(days, gases)
    assert paper_insulation.OXIDATION_FINDING in fleet.insulation_findings
    assert paper_insulation.CHARRING_FINDING not in fleet.insulation_findings
    assert get_action_indices(fleet).min() > ACTIONS.index(INVESTIGATE)


@reduced_example_count
@given(random_generators)
def test_equipment_without_method_is_never_routine_while_gas_rises(rng):
    days, gases = generate_histories(rng)
    gases[..., :5] = gases[..., :5].cumsum(1)
    fleet = build_fleet(days, gases, [{"compartment": "bushing"}, {"fluid": "askarel"}])
    assert ROUTINE not in fleet.actions
    assert (fleet.assessment.action_indices[fleet.assessment.is_gassing] <= ACTIONS.index(INVESTIGATE)).all()


@reduced_example_count
@given(random_generators)
def test_evidence_shows_change_of_every_listed_gas(rng):
    days, gases = generate_histories(rng, min_sample_count=2)
    texts = format_evidence(build_fleet(days, gases).assessment)[1 :: days.shape[1]]
    entries = [entry for text in texts if text for entry in text.split("; ")]
    assert entries
    assert all(", up " in entry or ", down " in entry or ", unchanged" in entry for entry in entries)


@reduced_example_count
@given(random_generators)
def test_missing_o2_n2_is_reported_exactly_where_it_decides_action(rng):
    days, gases = generate_histories(rng)
    fleet = build_fleet(days, gases)
    sealed_fleet = build_fleet(days, gases, o2_n2=0.1)
    expected = {
        index: action for index, action in enumerate(sealed_fleet.actions) if action != fleet.actions[index]
    }
    assert fleet.find_actions_if_sealed() == expected
    assert sealed_fleet.find_actions_if_sealed() == {}


@reduced_example_count
@given(random_generators)
def test_act_now_is_followed_within_60_days_by_at_least_investigate(rng):
    days, gases = generate_histories(rng, min_sample_count=2)
    gases[:, -1] *= rng.uniform(0.01, 1, (TRANSFORMER_COUNT, 1))
    action_indices = get_action_indices(build_fleet(days, gases))
    follows_act_now = (action_indices[:, :-1] == ACTIONS.index(ACT_NOW)) & (np.diff(days) <= 60)
    assert follows_act_now.any()
    assert action_indices[:, 1:][follows_act_now].max() <= ACTIONS.index(INVESTIGATE)


def test_recorded_degassing_releases_act_now():
    assert (
        predict_latest([make_sample(0, gases=ARCING_GASES), make_sample(7, is_degassed=True)])["action"]
        == "watch"
    )


@reduced_example_count
@given(random_generators, st.sampled_from([0, 0.01, np.nan]))
def test_unreliable_sample_never_lowers_rank(rng, factor):
    _, gases = generate_histories(rng)
    gases = gases[:, :1] + 20
    days = np.tile([0, 30], (TRANSFORMER_COUNT, 1))
    original = build_fleet(days[:, :1], gases)
    extended = build_fleet(days, np.concatenate([gases, gases * factor], axis=1))
    alarm_count = (get_action_indices(original) <= ACTIONS.index(INVESTIGATE)).sum()
    assert alarm_count > 0
    assert [index // 2 for index in extended.ranked_indices[:alarm_count]] == original.ranked_indices[
        :alarm_count
    ]


@reduced_example_count
@given(random_generators)
def test_loss_of_hydrogen_does_not_hide_rise_of_acetylene(rng):
    gases = np.tile([12.0, 6, 4, 3, 0, 200, 2000], (TRANSFORMER_COUNT, 2, 1))
    gases[:, 0, 0] = rng.uniform(12, 1900, TRANSFORMER_COUNT)
    gases[:, 1, 4] = rng.uniform(10, 45, TRANSFORMER_COUNT)
    fleet = build_fleet(np.tile([0, 30], (TRANSFORMER_COUNT, 1)), gases, [{}])
    assert set(fleet.actions[1::2]) == {ACT_NOW}


@reduced_example_count
@given(random_generators)
def test_pooling_detects_common_rise_that_is_insignificant_in_each_gas(rng):
    gases = np.repeat(rng.uniform(300, 3000, (TRANSFORMER_COUNT, 1, 7)), 2, axis=1)
    days = np.column_stack([np.zeros(TRANSFORMER_COUNT, int), rng.integers(30, 366, TRANSFORMER_COUNT)])
    factors = rng.uniform(1.42, 1.52, (TRANSFORMER_COUNT, 5))
    is_risen_alone = np.arange(5) == rng.integers(0, 5, (TRANSFORMER_COUNT, 1))
    for is_risen, expected in ((True, True), (is_risen_alone, False)):
        gases[:, 1, :5] = gases[:, 0, :5] * np.where(is_risen, factors, 1)
        assessment = build_fleet(days, gases, [{}]).assessment
        assert not assessment.status.trends.rates.is_significant.any()
        assert (assessment.is_gassing[1::2] == expected).all()


@reduced_example_count
@given(random_generators, st.sampled_from([VACUUM_TAP_CHANGER, TAP_SELECTOR]))
def test_non_arcing_tap_changer_with_much_gas_has_main_tank_zone(rng, compartment):
    gases = rng.lognormal(3, 2, (TRANSFORMER_COUNT, 5))
    gases[np.arange(TRANSFORMER_COUNT), rng.integers(1, 5, TRANSFORMER_COUNT)] += 151
    oil_tests = [make_sample(gases=dict(zip(STATUS_GASES, ppm, strict=False))) for ppm in gases.tolist()]
    predictions = predict_samples([oil_test._replace(compartment=compartment) for oil_test in oil_tests])
    assert predictions["duval_triangle_1"] == predict_samples(oil_tests)["duval_triangle_1"]
    assert all(predictions["duval_triangle_1"])
    assert not any(predictions["duval_triangle_2"])
    assert set(predictions["action"]) <= {"act now", "investigate"}


@reduced_example_count
@given(random_generators)
def test_arcing_tap_changer_with_much_or_rising_methane_is_not_routine(rng):
    gases = np.repeat(rng.uniform(0, 9, (TRANSFORMER_COUNT, 2, 1)), 7, axis=2)
    gases[:, 0, 1] = rng.lognormal(4, 1.5, TRANSFORMER_COUNT)
    gases[:, 1, 1] = np.minimum(3 * gases[:, 0, 1] + 20, np.maximum(gases[:, 0, 1], 150))
    fleet = build_fleet(np.tile([0, 90], (TRANSFORMER_COUNT, 1)), gases, [{"compartment": TAP_CHANGER}])
    assert ROUTINE not in fleet.actions[1::2]


def test_missing_o2_n2_note_names_other_action_and_keeps_status():
    prediction = predict_latest([make_sample(H2=30, CH4=60, C2H6=40, C2H4=20)])
    assert (prediction["action"], prediction["status"]) == ("investigate", "ok")
    assert prediction["note"] == "O2/N2 is missing: at 0.2 or less, the action would be 'routine'"


def test_pooled_gases_show_rise_that_no_single_gas_shows():
    gases = {"H2": 150, "CH4": 120, "C2H6": 120, "C2H4": 90, "C2H2": 20}
    stable_history = [make_sample(day, gases=gases) for day in (0, 365)]
    assert predict_latest(stable_history)["action"] == "watch"
    assert predict_latest([*stable_history, make_sample(730, gases=gases, scale=1.48)])["action"] == "act now"
    assert (
        predict_latest([*stable_history, make_sample(730, gases=gases, H2=150 * 1.48)])["action"] == "confirm"
    )


def test_constant_fault_steps_down_as_history_narrows_upper_bound():
    actions = predict_samples([make_sample(day, gases=THERMAL_GASES) for day in (0, 91, 182, 730)])["action"]
    assert actions == ["act now", "act now", "investigate", "watch"]


@pytest.mark.parametrize("fields", [{"C2H2": np.nan}, {"C2H2": 0, "detection_limits": {"C2H2": 100}}])
def test_unmeasured_gas_does_not_release_alarm(fields):
    assert predict_latest([make_sample(0, C2H2=80), make_sample(400, **fields)])["action"] == "act now"


def test_daily_sampling_of_growing_fault_keeps_alarm_once_smoothing_starts():
    oil_tests = [make_sample(day, gases=THERMAL_GASES, scale=1.4**day) for day in range(10)]
    assert set(predict_samples(oil_tests)["action"]) == {"act now"}


def test_clean_second_sample_releases_alarm():
    assert predict_samples(make_history("C2H2", [9, 0], 7))["action"] == ["investigate", "routine"]


@pytest.mark.parametrize("compartment", [VACUUM_TAP_CHANGER, TAP_SELECTOR])
def test_non_arcing_tap_changer_takes_triangle_1(compartment):
    prediction = predict_latest([make_sample(gases=ARCING_GASES, C2H4=50, CH4=40, compartment=compartment)])
    assert (prediction["duval_triangle_1"], prediction["duval_triangle_2"]) == ("D1", "")
    assert (prediction["family"], prediction["status"], prediction["action"]) == (
        "discharge",
        "uncertain",
        "act now",
    )
