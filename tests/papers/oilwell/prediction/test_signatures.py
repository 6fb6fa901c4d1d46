"""The rules for the status `ok`, whatever the network outputs."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.dataset import open_data
from common.data.samples import Samples
from common.inference.model import Model
from papers.oilwell.data.cards import Card
from papers.oilwell.data.conditions import CONDITION_FREQUENCIES
from papers.oilwell.data.curves import encode_curves
from papers.oilwell.data.recordings import METRIC_UNITS
from papers.oilwell.paper import PAPER
from papers.oilwell.prediction.families import compute_family_columns, get_family
from papers.oilwell.study.zero_shot import match_families, match_labels, select_development_half

CLASS_NAMES = sorted(CONDITION_FREQUENCIES)
FILLAGE_LABELS = ["insufficient liquid", "gas interference", "gas lock"]
any_label = st.sampled_from(CLASS_NAMES)
stretches = st.floats(0.02, 0.3)


@pytest.fixture(scope="module")
def model():
    return Model(PAPER, PAPER.bundled_model)


def make_card(stretch, empty_fraction=0.0, min_load=20.0, **fields):
    """Return a parallelogram of 25 kN, whose load stays on for `empty_fraction` of the downstroke."""
    corners = [
        (0, 0),
        (stretch, 1),
        (1, 1),
        (1 - empty_fraction, 1),
        (1 - empty_fraction - stretch, 0),
        (0, 0),
    ]
    position, load = (
        np.interp(np.arange(200) / 40, range(6), values) for values in zip(*corners, strict=True)
    )
    return Card(3 * position, min_load + 25 * load, METRIC_UNITS, **fields)


def predict_with_probabilities(model, card, probabilities):
    """Return the prediction for `card` if the network gives it `probabilities`, by label."""
    logits = np.log([[probabilities.get(name, 0) + 1e-9 for name in CLASS_NAMES]]) * model.card.temperature
    return model.predict_preprocessed(
        Samples(["card"], [card]), encode_curves([card]), {}, [logits, np.zeros(1)]
    )[0]


@given(st.lists(st.floats(0.001, 1), min_size=len(CLASS_NAMES), max_size=len(CLASS_NAMES)))
def test_family_confidence_sums_probabilities_of_members(weights):
    probabilities = np.array(weights) / sum(weights)
    label = CLASS_NAMES[probabilities.argmax()]
    columns = compute_family_columns([label, None], np.array([probabilities] * 2), CLASS_NAMES)
    is_member = [get_family(name) == get_family(label) for name in CLASS_NAMES]
    assert columns["family"] == [get_family(label), None]
    assert columns["family_confidence"] == [pytest.approx(probabilities[is_member].sum(), abs=1e-4), None]


def test_get_family_recognizes_field_labels():
    labels = ["GAS_EFFECTIVE", "供液不足", "STATIC_VALVE_LEAKAGE", "tubing leak", "code 7"]
    expected = ["incomplete fillage", "incomplete fillage", "valve leak", "low fluid load", "code 7"]
    assert list(map(get_family, labels)) == expected


@given(any_label, stretches, st.floats(0, 150))
def test_full_surface_card_is_never_ok(model, label, stretch, min_load):
    row = predict_with_probabilities(model, make_card(stretch, min_load=min_load), {label: 1})
    assert row["status"] == "uncertain"


@given(any_label, stretches)
def test_full_pump_card_is_ok_only_as_normal(model, label, stretch):
    row = predict_with_probabilities(model, make_card(stretch, min_load=0, is_downhole=True), {label: 1})
    assert (row["status"] == "ok") == (label == "normal")


@given(any_label, stretches, st.floats(0.2, 0.5), st.booleans())
def test_unfilled_card_is_ok_only_as_incomplete_fillage(model, label, stretch, empty_fraction, is_downhole):
    card = make_card(stretch, empty_fraction, 0 if is_downhole else 20, is_downhole=is_downhole)
    row = predict_with_probabilities(model, card, {label: 1})
    assert (row["status"] == "ok") == (label in FILLAGE_LABELS)


def test_card_of_few_points_shows_signature(model):
    position = np.array([0, 2, 50, 100, 50, 48, 25]) / 40
    load = np.array([0, 20, 20, 20, 20, 0, 0], float)
    card = Card(position, load, METRIC_UNITS, is_downhole=True)
    assert predict_with_probabilities(model, card, {"insufficient liquid": 1})["status"] == "ok"


@given(st.floats(0.55, 0.84) | st.floats(0.86, 1), st.floats(0.85, 1))
def test_ok_status_and_note_follow_family_confidence(model, family_probability, pound_fraction):
    probabilities = {
        "insufficient liquid": family_probability * pound_fraction,
        "gas interference": family_probability * (1 - pound_fraction),
        "sand": 1 - family_probability,
    }
    row = predict_with_probabilities(model, make_card(0.1, 0.4), probabilities)
    is_probable = family_probability > 0.85
    assert (row["status"] == "ok") == is_probable
    assert ("not to the label" if is_probable else "could also be sand") in row["note"]


@given(any_label, st.floats(0.2, 0.5), st.floats(51, 200))
def test_small_load_swing_is_never_ok_without_pump_card(model, label, empty_fraction, min_load):
    row = predict_with_probabilities(model, make_card(0.1, empty_fraction, min_load), {label: 1})
    assert row["status"] == "uncertain"


@given(stretches)
def test_normal_image_is_not_ok_with_custom_model(model, stretch):
    custom_model = copy(model)
    custom_model.card = replace(custom_model.card, facts={})
    table = make_card(stretch)
    image = Card(table.position / 3, (table.load - 20) / 25)
    rows = [predict_with_probabilities(custom_model, card, {"normal": 1}) for card in (table, image)]
    assert [row["status"] for row in rows] == ["ok", "uncertain"]


def test_unknown_class_counts_as_error():
    targets = ["DOUBLE_VALVE_LEAKAGE", "STATIC_VALVE_LEAKAGE", "TRAVELLING_VALVE_LEAKAGE"]
    assert match_families(["valve leak"] * 3, targets).tolist() == [False, True, True]
    assert match_labels(["standing-valve leak"] * 3, targets).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("name", "card_count", "min_coverage"), [("oilfield", 631, 0.1), ("owid", 360, 1 / 3)]
)
def test_ok_is_precise_on_development_half(model, real_dataset, name, card_count, min_coverage):
    real_dataset(f"oilwell/{name}")
    data = open_data(PAPER, name)
    is_development = select_development_half(data)
    assert is_development.sum() == card_count
    assert not set(data.groups[is_development]) & set(data.groups[~is_development])
    samples = data.samples.select_samples(np.flatnonzero(is_development).tolist())
    predictions = model.predict(samples)
    is_ok = np.array(predictions.statuses) == "ok"
    assert is_ok.mean() >= min_coverage
    assert match_families(predictions["family"], samples.targets)[is_ok].mean() >= 0.9
