"""The rules that assess a well against its history and its data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from papers.oilwell.data.cards import Card
from papers.oilwell.data.units import Units
from papers.oilwell.prediction.presenter import OilWellPresenter
from papers.oilwell.prediction.recommendations import URGENCIES
from tests.papers.oilwell.prediction.annotated_cards import MODEL, annotate_cases, make_case
from tests.papers.oilwell.prediction.synthetic_cards import LBF, make_pump_card, make_surface_card, make_well

FLUID_LOAD = 6000
ROD_WEIGHT = sum(rod.weight for rod in make_well().rods) / 1000 / LBF
ALARM_URGENCIES = "act now", "act soon", "review"

few_examples = settings(max_examples=20)
card_kinds = st.sampled_from(["pump", "surface", "no units"])
statuses = st.sampled_from(["ok", "uncertain", "unfamiliar"])
mild_labels = st.sampled_from(["normal", "gas interference", "insufficient liquid"])


def make_card(kind="pump", loss=0, friction=0, offset=0, fillage=1):
    """Return a card whose load changes are fractions of `FLUID_LOAD`."""
    card = make_pump_card(load=FLUID_LOAD * (1 - loss + friction), fillage=fillage, point_count=100)
    load = card.load + LBF * FLUID_LOAD * (offset - friction / 2)
    if kind == "pump":
        return card._replace(load=load)
    units = card.units if kind == "surface" else Units()
    return Card(card.position, load + LBF * 4000, units)


def make_history(cards, name="A", interval_days=1):
    return [make_case(name, "normal", index * interval_days, card) for index, card in enumerate(cards)]


def get_well_rows(*cases):
    sheet = OilWellPresenter().build_sheets(annotate_cases(*cases))["wells"]
    return {name: {key: cells[row] for key, cells in sheet.items()} for row, name in enumerate(sheet["well"])}


def assert_second_is_at_least_as_urgent(first, second):
    """Assert the order of urgency and of rank. `second` comes first in the input, so it wins a tie."""
    rows = get_well_rows(*second, *first)
    first_row = rows[first[0].card.well_name]
    second_row = rows[second[0].card.well_name]
    assert URGENCIES.index(second_row["urgency"]) <= URGENCIES.index(first_row["urgency"])
    assert second_row["rank"] < first_row["rank"]


@few_examples
@given(card_kinds, st.integers(2, 30), st.integers(0, 2**16), statuses.filter("unfamiliar".__ne__))
def test_measurement_noise_on_a_steady_well_is_sound(kind, card_count, seed, status):
    rng = np.random.default_rng(seed)
    card = make_card(kind)
    noise = rng.uniform(-0.03, 0.03, (card_count, 1)) + rng.normal(0, 0.015, (card_count, len(card.load)))
    loads = card.load * rng.uniform(0.96, 1.04, (card_count, 1)) + LBF * FLUID_LOAD * noise
    cases = [case._replace(status=status) for case in make_history(card._replace(load=row) for row in loads)]
    assert annotate_cases(*cases)["urgency"] == ["unknown"] + ["sound"] * (card_count - 1)


@pytest.mark.parametrize(
    ("change", "column", "sign", "phrase"),
    [
        ("loss", "fluid_load_change_pct", -1, "fluid load has fallen"),
        ("friction", "friction_change_pct", 1, "Friction has widened"),
        ("offset", "load_offset_pct", 1, "load cell"),
    ],
)
@few_examples
@given(card_kinds, st.floats(0.3, 0.6), st.integers(2, 12), st.sampled_from([0.1, 1, 30]), st.booleans())
def test_load_change_is_reported_at_any_rate_and_age(
    change, column, sign, phrase, kind, size, card_count, interval_days, is_gradual
):
    sizes = np.linspace(0, size, card_count) if is_gradual else [0] + [size] * (card_count - 1)
    cards = [make_card(kind, **{change: value}) for value in sizes]
    row = get_well_rows(*make_history(cards, interval_days=interval_days))["A"]
    assert row["urgency"] in ALARM_URGENCIES
    assert phrase in row["check"]
    assert row[column] == pytest.approx(sign * 100 * size, abs=1)


def test_fluid_load_falling_back_to_low_baseline_raises_alarm():
    row = get_well_rows(*make_history(make_card(loss=loss) for loss in [0.5, 0, 0, 0, 0, 0.5]))["A"]
    assert row["urgency"] == "act soon"
    assert "50% within a month" in row["check"]


@settings(max_examples=40)
@given(
    card_kinds,
    st.sampled_from(["loss", "friction", "offset"]),
    st.lists(st.tuples(st.floats(0, 0.49), st.floats(0, 0.49)), min_size=1, max_size=9),
)
def test_urgency_is_monotonic_in_load_change(kind, change, steps):
    sizes = np.maximum.accumulate([0] + [size for size, _ in steps])
    larger_sizes = sizes + np.maximum.accumulate([0] + [increase for _, increase in steps])
    assert_second_is_at_least_as_urgent(
        make_history([make_card(kind, **{change: size}) for size in sizes], "A"),
        make_history([make_card(kind, **{change: size}) for size in larger_sizes], "B"),
    )


@settings(max_examples=40)
@given(st.sampled_from(["pump", "surface"]), st.lists(st.integers(0, 2), min_size=2, max_size=12))
def test_urgency_is_monotonic_in_days_of_fluid_pound(kind, levels):
    def make_well(name, min_level):
        pound = make_card(kind, fillage=0.4)
        return [
            make_case(name, "insufficient liquid", day, pound)
            if level >= min_level
            else make_case(name, "normal", day, make_card(kind))
            for day, level in enumerate(levels)
        ]

    assert_second_is_at_least_as_urgent(make_well("A", 2), make_well("B", 1))


@few_examples
@given(st.lists(st.booleans(), min_size=6, max_size=6), st.integers(0, 5))
def test_poor_fillage_on_a_third_of_the_past_week_is_reviewed(is_poor, older_count):
    fillages = [0.4] * older_count + [0.4 if flag else 1 for flag in is_poor] + [1]
    row = get_well_rows(*make_history(make_card(fillage=fillage) for fillage in fillages))["A"]
    assert row["urgency"] == ("review" if sum(is_poor) >= 3 else "sound")
    assert (f"{sum(is_poor)} of the 7 cards" in row["check"]) == (sum(is_poor) >= 3)


@few_examples
@given(st.integers(0, 14) | st.integers(15, 300))
def test_stale_well_is_not_sound(age_days):
    stale_history = make_history([make_card()] * 2)
    mistyped_year = make_case("C", "normal", 300_000)
    row = get_well_rows(*stale_history, make_case("B", "normal", 1 + age_days), mistyped_year)["A"]
    assert row["days_since_last_card"] == age_days
    assert row["urgency"] == ("sound" if age_days <= 14 else "unknown")


def test_stale_well_keeps_fault_and_plots_gap():
    cases = [make_case("A", "normal", 0), make_case("A", "gas lock", 1), make_case("B", "normal", 101)]
    assert get_well_rows(*cases)["A"]["urgency"] == "act now"
    html = OilWellPresenter().build_sections(annotate_cases(*cases), MODEL)[1].blocks[0].markup
    assert "no card for 100 days" in html


@few_examples
@given(card_kinds, st.lists(st.sampled_from([None, 0, 0.01]), min_size=1, max_size=4))
def test_normal_card_without_history_or_well_data_is_not_sound(kind, days):
    cases = [make_case("A", "normal", day, make_card(kind)) for day in days]
    assert set(annotate_cases(*cases)["urgency"]) == {"unknown"}


@few_examples
@given(st.integers(1, 9), statuses, st.booleans())
def test_normal_image_is_never_sound(card_count, status, has_well_data):
    card = make_card()
    shape = Card(card.position / card.position.max(), card.load / card.load.max())
    cards = [shape._replace(well=make_well() if has_well_data else None)] * card_count
    cases = [case._replace(status=status) for case in make_history(cards)]
    assert set(annotate_cases(*cases)["urgency"]) == {"unknown"}


@few_examples
@given(st.floats(2000, 4500), st.sampled_from([0, -0.4, 0.4, 1]))
def test_single_card_is_sound_only_if_load_matches_rod_weight(fluid_load, weight_error):
    min_load = ROD_WEIGHT * (1 + weight_error)
    card = make_surface_card(min_load, min_load + fluid_load, well=make_well(strokes_per_min=2))
    row = get_well_rows(make_case("A", "normal", card=card))["A"]
    assert (row["urgency"] == "sound") == (weight_error == 0)


@pytest.mark.parametrize(("fluid_load", "expected"), [(600, "unknown"), (3000, "sound"), (9000, "unknown")])
def test_pump_card_is_sound_only_if_fluid_load_matches_plunger(fluid_load, expected):
    cases = make_history([make_pump_card(load=fluid_load, well=make_well())] * 3)
    assert annotate_cases(*cases)["urgency"] == [expected] * 3


@few_examples
@given(st.sampled_from(["swing", "probability", "history", "weight"]), mild_labels, statuses)
def test_suspected_parted_rods_rank_above_review(evidence, label, status):
    cards = {
        "swing": make_surface_card(8000, 9500),
        "probability": make_card(),
        "history": make_card("surface", loss=0.5, offset=-0.4),
        "weight": make_surface_card(0.7 * ROD_WEIGHT, 1.07 * ROD_WEIGHT, well=make_well(strokes_per_min=2)),
    }
    suspect = make_case("A", label, 1, cards[evidence], status)
    suspect = suspect._replace(parted_probability=0.3 * (evidence == "probability"))
    history = make_history([make_card("surface")] * (evidence == "history"))
    pound = make_case("B", "insufficient liquid", 1, make_pump_card(fillage=0.2))
    row = get_well_rows(pound, *history, suspect)["A"]
    assert row["rank"] == 1
    assert row["urgency"] in ("act now", "act soon")
    assert "parted" in row["check"]


@few_examples
@given(st.permutations(range(9)))
def test_row_order_and_other_wells_do_not_change_a_verdict(order):
    history = make_history(make_card(loss=0.1 * day) for day in range(5))
    others = make_history([make_card(offset=3), make_card("surface")] * 2, "B")
    shuffled = [[*history, *others][index] for index in order]
    assert get_well_rows(*shuffled)["A"]["check"] == get_well_rows(*history)["A"]["check"]


def test_invalid_first_card_is_not_baseline():
    card = make_card()
    noise = card._replace(load=np.random.default_rng(0).uniform(0, 200, len(card.load)))
    for first in (noise, make_pump_card(load=50), make_card("surface")):
        assert annotate_cases(*make_history([first, card, card]))["urgency"][-1] == "sound"


@few_examples
@given(st.builds("{}{}".format, st.sampled_from("DNSx"), st.integers(0, 99)))
def test_unknown_rod_grade_is_reported_without_tensile_strength(grade):
    def get_row(**strength):
        rods = [{"diameter_in": 0.875, "length_ft": 5000, "grade": grade} | strength]
        card = make_surface_card(9000, 12_500, well=make_well(strokes_per_min=2, rods_top_down=rods))
        return get_well_rows(make_case("A", "normal", card=card))["A"]

    assert f"Rod grade {grade} is unknown" in get_row()["check"]
    assert get_row()["urgency"] == "unknown"
    assert get_row(tensile_strength_ksi=140)["urgency"] == "sound"
