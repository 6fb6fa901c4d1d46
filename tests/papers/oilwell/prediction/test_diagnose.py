import csv
import json
import shutil

import numpy as np
import pytest

from common.data.dataset import SIMULATION_SEED, open_data
from common.inference.model import Model
from papers.oilwell.data.cards import Card
from papers.oilwell.data.preprocess import preprocess_cards
from papers.oilwell.data.pump_cards import compute_pump_cards
from papers.oilwell.data.simulate import CONDITION_RANGES, write_wells
from papers.oilwell.paper import PAPER
from tests.conftest import run_command

FAST_TRAINING_ARGUMENTS = "--recipe=best", "--network.ferns=512", "--trainer.epochs=8"


@pytest.fixture(scope="module")
def runs(tmp_path_factory, slow_setup):
    directory = tmp_path_factory.mktemp("ferns")
    for card, refit in (("auto", False), ("surface", True)):
        arguments = (
            "--data=simulated",
            f"--preprocess.card={card}",
            f"--split.refit={refit}",
            *FAST_TRAINING_ARGUMENTS,
        )
        assert run_command(PAPER, "train", *arguments, "--out", directory / card) == 0
    return directory


def write_card_table(path, cards, header=("position_m", "load_kn"), factors=(1, 1), labels=None):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["card_id", "well", "label", *header])
        for index, card in enumerate(cards):
            points = np.column_stack((card.position, card.load)) * factors
            writer.writerows(
                [index, card.well_name, labels[index] if labels else "", *point] for point in points
            )
    return path


def predict_file(run, path, **options):
    paper = PAPER.with_options(**options)
    return Model(paper, run).predict(paper.read_unlabelled(path))


@pytest.fixture(scope="module")
def cards():
    return open_data(PAPER, "simulated").samples.raw[:11]


def test_auto_selects_pump_cards_with_well_data_and_beats_surface_cards(runs):
    assert [Model(PAPER, runs / name).preprocess_config.card for name in ("auto", "surface")] == [
        "pump",
        "surface",
    ]
    pump, surface = (
        json.loads((runs / name / "metrics.json").read_text())["accuracy"] for name in ("auto", "surface")
    )
    assert pump > surface > 0.5


def test_model_never_confuses_surface_and_pump_cards(runs, cards, tmp_path):
    path = write_card_table(tmp_path / "cards.csv", cards)
    without_wells = predict_file(runs / "auto", path)
    assert set(without_wells.statuses) == {"unreadable"}
    assert "rods of well W01" in without_wells.notes[0]
    (tmp_path / "sim").mkdir()
    write_wells(tmp_path / "sim", SIMULATION_SEED, [list(CONDITION_RANGES)])  # the first well of `simulated`
    wells = str(tmp_path / "sim/wells.yaml")
    with_wells = predict_file(runs / "auto", path, well=wells)
    assert np.mean(np.array(with_wells.values["label"]) == list(CONDITION_RANGES)) > 0.7
    assert with_wells.values["label"][6] == "parted rod"  # a thin loop is diagnosed
    assert with_wells.extra["fillage_pct"][1] < with_wells.extra["fillage_pct"][0]
    np.testing.assert_array_equal(
        *(predict_file(runs / "surface", path, **options).outputs for options in ({}, {"well": wells}))
    )
    downhole = write_card_table(tmp_path / "pump.csv", cards, ("pump_position_m", "pump_load_kn"))
    assert "knows surface cards" in predict_file(runs / "surface", downhole).notes[0]


def test_absolute_scale_model_converts_or_requires_units(runs, cards, tmp_path):
    expected = predict_file(runs / "surface", write_card_table(tmp_path / "m.csv", cards))
    factors = (1 / 0.0254, 224.80894)
    with_units = predict_file(
        runs / "surface", write_card_table(tmp_path / "in.csv", cards, ("position_in", "load_lbf"), factors)
    )
    np.testing.assert_allclose(with_units.outputs, expected.outputs, atol=0.01)
    without_units = predict_file(
        runs / "surface", write_card_table(tmp_path / "x.csv", cards, ("position", "load"), factors)
    )
    assert set(without_units.statuses) == {"unreadable"}
    assert "--units" in without_units.notes[0]


@pytest.mark.slow
def test_scale_follows_units_and_run_stores_units_option(tmp_path):
    samples = open_data(PAPER, "simulated").samples.select_samples(range(0, 330, 2))
    path = write_card_table(
        tmp_path / "cards.csv", samples.raw, ("position", "load"), (40, 225), samples.targets
    )
    for name, options, scale in (
        ("none", ["--split.refit=false"], "none"),
        ("with_units", ["--units=in,lbf"], "absolute"),
    ):
        assert (
            run_command(
                PAPER, "train", "--data", path, "--out", tmp_path / name, *options, *FAST_TRAINING_ARGUMENTS
            )
            == 0
        )
        assert Model(PAPER, tmp_path / name).preprocess_config.scale == scale
    assert run_command(PAPER, "evaluate", tmp_path / "with_units") == 0


@pytest.mark.parametrize(
    ("card", "scale"), [("pump", "absolute"), ("surface", "absolute"), ("surface", "none")]
)
@pytest.mark.slow
def test_teacher_features_ignore_optional_card_data(cards, card, scale):
    preprocess_config = PAPER.config("best").preprocess.changed({"card": card, "scale": scale})
    stripped_cards = compute_pump_cards(cards) if card == "pump" else cards
    stripped_cards = [source_card._replace(well=None) for source_card in stripped_cards]
    if scale == "none":
        stripped_cards = [
            Card(2 * source_card.position, source_card.load + 9) for source_card in stripped_cards
        ]
    np.testing.assert_allclose(
        *(preprocess_cards(variant, preprocess_config).values for variant in (cards, stripped_cards)),
        atol=0.01,
    )


def test_html_report_shows_neighbors_only_from_matching_run(runs, cards, tmp_path):
    path = write_card_table(tmp_path / "cards.csv", cards[:2])
    report_path = tmp_path / "page.html"
    assert run_command(PAPER, "predict", runs / "surface", path, "--out", report_path) == 0
    assert report_path.read_text().count("<img") == 3  # the two cards are of one well
    shutil.copy(runs / "surface/model.onnx", tmp_path)
    shutil.copy(runs / "auto/cases.zip", tmp_path)
    assert run_command(PAPER, "predict", tmp_path / "model.onnx", path, "--out", report_path) == 0
    assert report_path.read_text().count("<img") == 0


def test_evaluate_recognizes_training_cards_in_other_units_without_well_data(runs, cards, tmp_path, capsys):
    path = write_card_table(
        tmp_path / "again.csv", cards, ("position_mm", "load_n"), (1000, 1000), list(CONDITION_RANGES)
    )
    run_command(PAPER, "evaluate", runs / "surface", "--data", path, "--out", tmp_path / "scores")
    assert "was trained on all of this data" in capsys.readouterr().err


def test_output_never_replaces_default_well_file(runs, cards, tmp_path):
    (tmp_path / "well.json").write_text(
        text := '{"strokes_per_min": 6, "rods_top_down": [{"diameter_in": 1, "length_m": 900}]}'
    )
    path = write_card_table(tmp_path / "cards.csv", cards[:1])
    assert run_command(PAPER, "predict", runs / "surface", path, "--out", tmp_path / "well.json") == 2
    assert (tmp_path / "well.json").read_text() == text
