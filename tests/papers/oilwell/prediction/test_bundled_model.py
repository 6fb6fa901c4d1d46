import csv

import cv2
import numpy as np
import pytest

from common.data.dataset import open_data
from common.data.samples import Samples
from common.inference.model import Model
from papers.oilwell.build_model import build_model
from papers.oilwell.data import conditions, teacher
from papers.oilwell.data.cards import Card
from papers.oilwell.data.curves import encode_curves
from papers.oilwell.data.preprocess import draw_card
from papers.oilwell.data.recordings import METRIC_UNITS, simulate_recordings
from papers.oilwell.data.units import Units
from papers.oilwell.paper import PAPER
from papers.oilwell.study.zero_shot import CONDITIONS_BY_COMPOUND_LABEL, DEVELOPMENT_WELLS
from tests.conftest import run_command
from tests.papers.oilwell.prediction.synthetic_cards import make_pump_card, make_surface_card, make_well

# The corners of textbook cards, as fractions of the stroke and of the load.
TEXTBOOK_CORNERS = {
    "normal": [(0, 0), (0.15, 1), (1, 1), (0.85, 0)],
    "insufficient liquid": [(0, 0), (0.12, 1), (1, 1), (1, 0.85), (0.55, 0.85), (0.44, 0)],
    "top bump": [(0, 0), (0.12, 0.7), (0.94, 0.7), (1, 1), (1, 0.9), (0.85, 0)],
    "bottom bump": [(0, 0), (0.15, 1), (1, 1), (0.89, 0.3), (0.06, 0.3)],
    "delayed travelling valve": [(0, 0), (0, 0.15), (0.35, 0.15), (0.46, 1), (1, 1), (0.88, 0)],
}


def make_textbook_signals(label, point_count=200):
    corners = np.array([*TEXTBOOK_CORNERS[label], TEXTBOOK_CORNERS[label][0]], float)
    path_lengths = np.append(0, np.hypot(*np.diff(corners, axis=0).T).cumsum())
    return [
        np.interp(np.arange(point_count) * path_lengths[-1] / point_count, path_lengths, signal)
        for signal in corners.T
    ]


@pytest.fixture(scope="module")
def bundled_model():
    return Model(PAPER, PAPER.bundled_model)


@pytest.fixture(scope="module")
def unseen_samples():
    return simulate_recordings(60, 4, seed=99)


def test_bundled_model_is_small_and_outputs_simulated_conditions(bundled_model):
    assert PAPER.bundled_model.stat().st_size < 2_000_000
    assert bundled_model.card.outputs == sorted(conditions.CONDITION_FREQUENCIES)


def test_predict_diagnoses_images_and_tables_without_run_or_units(tmp_path):
    for label in TEXTBOOK_CORNERS:
        image = np.full((300, 400, 3), 255, np.uint8)
        draw_card(image, *make_textbook_signals(label), (200, 80, 0), 2)
        cv2.imwrite(str(tmp_path / f"{label}.png"), image)
        table = np.column_stack(make_textbook_signals(label)) * (80, 9000) + (0, 7000)
        np.savetxt(tmp_path / f"{label}.csv", table, delimiter=",", header="position,load", comments="")
    files = [tmp_path / f"{label}{suffix}" for suffix in (".png", ".csv") for label in TEXTBOOK_CORNERS]
    assert run_command(PAPER, "predict", *files, "--out", tmp_path / "predictions.csv") == 0
    with (tmp_path / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == list(TEXTBOOK_CORNERS) * 2
    for pound_row in rows[1], rows[6]:
        assert 50 <= int(pound_row["reason"].split("%")[0].split()[-1]) <= 58


def test_bundled_model_generalizes_to_unseen_simulated_wells(bundled_model, unseen_samples):
    """Fail if the simulator or the inputs have changed and `make oilwell-model` was not run."""
    assert np.mean(np.array(bundled_model.predict(unseen_samples)["label"]) == unseen_samples.targets) > 0.78


def test_light_load_is_not_ok_without_rod_weight(bundled_model):
    position, load = make_textbook_signals("normal")
    cards = [Card(3 * position, 25 + swing * load, METRIC_UNITS) for swing in (25, 6)]
    predictions = bundled_model.predict(Samples(["heavy", "light"], cards))
    assert (predictions.statuses, predictions["urgency"]) == (["uncertain"] * 2, ["unknown", "act soon"])
    assert "--well" in predictions.notes[1]


def test_note_explains_missing_pump_card(bundled_model):
    well = make_well()
    cards = [
        make_surface_card(well=well),
        make_surface_card(well=well)._replace(units=Units()),
        make_surface_card(),
    ]
    predictions = bundled_model.predict(Samples(list("abc"), cards))
    assert predictions["card"] == ["both", "surface", "surface"]
    assert "a pump card needs" not in predictions.notes[0]
    assert "with --units" in predictions.notes[1]
    assert "give them with --well" in predictions.notes[2]


def test_fillage_is_missing_for_parted_rods_and_full_for_unanchored_tubing(bundled_model):
    angle = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    line = Card(
        1 - np.cos(angle), -9 - 2 * np.cos(angle) + 0.25 * np.sin(angle), METRIC_UNITS, is_downhole=True
    )
    predictions = bundled_model.predict(
        Samples(["unanchored", "parted"], [make_pump_card(80, tubing=14), line])
    )
    assert (predictions["label"], predictions["rank"]) == (["normal", "parted rod"], [2, 1])
    assert predictions["fillage_pct"] == [pytest.approx(100, abs=1), None]


def test_random_load_is_not_ok(bundled_model):
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    rng = np.random.default_rng(0)
    cards = [Card(1 - np.cos(angle), rng.random(200)) for _ in range(5)]
    assert "ok" not in bundled_model.predict(Samples(list("abcde"), cards)).statuses


def test_encode_curves_is_scale_invariant_without_units(unseen_samples):
    cards = [Card(card.position, card.load) for card in unseen_samples.raw[:40]]
    scaled = [Card(39.37 * card.position + 5, 224.8 * card.load) for card in cards]
    np.testing.assert_allclose(encode_curves(scaled), encode_curves(cards), atol=1e-3)


def test_simulated_recordings_are_finite(unseen_samples):
    assert len(unseen_samples) > 0.97 * 60 * 4
    assert np.isfinite(encode_curves(unseen_samples.raw)).all()
    assert set(unseen_samples.targets) <= set(conditions.CONDITION_FREQUENCIES)


@pytest.mark.slow
def test_build_model_writes_working_model(tmp_path, unseen_samples, monkeypatch):
    monkeypatch.setattr("papers.oilwell.build_model.simulate_recordings", lambda *_: unseen_samples)
    build_model(tmp_path / "model.onnx", **{"trainer.epochs": 1, "trainer.epoch_steps": 40})
    predictions = Model(PAPER, tmp_path / "model.onnx").predict(unseen_samples)
    assert np.mean(np.array(predictions["label"]) == unseen_samples.targets) > 0.5


@pytest.mark.slow
def test_model_file_embeds_its_teacher(tmp_path, monkeypatch):
    arguments = "--data=simulated", "--recipe=best", "--network.ferns=64", "--trainer.epochs=1"
    assert run_command(PAPER, "train", *arguments, "--split.refit=false", "--out", tmp_path / "run") == 0
    samples = open_data(PAPER, "simulated").samples.select_samples(range(22))
    expected = Model(PAPER, tmp_path / "run").predict(samples).outputs
    for version, entry in teacher.TEACHERS.items():
        monkeypatch.setitem(teacher.TEACHERS, version, entry._replace(path=tmp_path / "missing.onnx"))
    np.testing.assert_array_equal(Model(PAPER, tmp_path / "run").predict(samples).outputs, expected)


def test_bundled_model_is_accurate_on_development_wells(bundled_model, real_dataset):
    real_dataset("oilwell/owid")
    samples = open_data(PAPER, "owid").samples
    wells = [card.well_name for card in samples.raw]
    first_cards = samples.select_samples(wells.index(name) for name in DEVELOPMENT_WELLS.split())
    pairs = zip(bundled_model.predict(first_cards)["label"], first_cards.targets, strict=True)
    assert (
        np.mean([label in CONDITIONS_BY_COMPOUND_LABEL.get(target, {target}) for label, target in pairs])
        > 0.75
    )
