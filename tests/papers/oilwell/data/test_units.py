"""The use of stated units, and the errors for unknown or missing ones."""

import numpy as np
import pytest

from papers.oilwell import pump
from papers.oilwell.data.pump_cards import compute_pump_cards
from papers.oilwell.data.units import FOOT, KILONEWTONS_PER_UNIT, Units
from papers.oilwell.paper import PAPER
from tests.papers.oilwell.data.test_read import make_signals, write_rows

# In feet and klbf, a card has numbers that would also be plausible in meters and kN.
POINTS = (make_signals() / [[FOOT], [KILONEWTONS_PER_UNIT["klbf"]]]).T.tolist()
UNITLESS_ROWS = [("position", "load"), *POINTS]
WELL_YAML = "strokes_per_min: 6\nrods_top_down: [{diameter_in: 0.875, length_ft: 3000}]"
ROWS_BY_LAYOUT = {
    "title": [["Units: ft and klbf"], *UNITLESS_ROWS],
    "title in cells": [["Well 7"], ["Units", "klbf", "ft"], ["Depth (m)", 1500], *UNITLESS_ROWS],
    "a line for each": [["Position in feet"], ["Load unit:", "kips"], *UNITLESS_ROWS],
    "title and heading": [["Loads are in klbf"], ("position_ft", "load"), *POINTS],
    "row above": [("ft", "klbf"), *UNITLESS_ROWS],
    "row below": [UNITLESS_ROWS[0], ("[ft]", "[klbf]"), *POINTS],
    "footnote": [*UNITLESS_ROWS, ["Units: ft/klbf"]],
    "two columns": [
        ("position", "load", "Load unit", "position_unit"),
        *((*point, "klbf", "ft") for point in POINTS),
    ],
    "columns beside": [("position", "unit", "load", "unit"), *((x, "ft", y, "klbf") for x, y in POINTS)],
    "one column": [("position", "load", "units"), (*POINTS[0], "ft, klbf"), *POINTS[1:]],
    "cells": [UNITLESS_ROWS[0], *((f"{x} ft", f"{y}klbf") for x, y in POINTS)],
}


def read_cards(directory, rows, **options):
    return PAPER.with_options(**options).read_unlabelled(write_rows(directory / "card.csv", rows)).raw


@pytest.mark.parametrize("layout", ROWS_BY_LAYOUT)
def test_stated_units_are_used(layout, tmp_path):
    (card,) = read_cards(tmp_path, ROWS_BY_LAYOUT[layout], units="m,kN")
    assert (card.error, card.units) == ("", ("ft", "klbf"))
    np.testing.assert_allclose((card.position, card.load), make_signals())


def test_stacked_table_uses_latest_units_title(tmp_path):
    cards = read_cards(
        tmp_path,
        [["Units: ft and klbf"], *UNITLESS_ROWS, *UNITLESS_ROWS, ["Units: m and tf"], *UNITLESS_ROWS],
    )
    assert [(card.error, *card.units) for card in cards] == [("", "ft", "klbf")] * 2 + [("", "m", "tf")]


@pytest.mark.parametrize(
    ("title", "units"),
    [
        ("单位：m，kN", ("m", "kN")),
        ("Surface card (in, lbf)", ("in", "lbf")),
        ("Position in in, load in lb", ("in", "lbf")),
        ("位移单位：mm 载荷单位：kN", ("mm", "kN")),
        ("Pumping unit: Lufkin", ("", "")),
        ("Unit: C-228D-213-86", ("", "")),
        ("Peak load (lbf): 12000", ("", "")),
        ("Pump at 1500 m, N field", ("", "")),
        ("Load in March", ("", "")),
    ],
)
def test_title_sets_units_only_if_it_states_them(title, units, tmp_path):
    (card,) = read_cards(tmp_path, [[title], *UNITLESS_ROWS])
    assert card.units == Units(*units)


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ([["Units: ft and tons"], *UNITLESS_ROWS], "tons"),
        ([["Units: imperial"], *UNITLESS_ROWS], "imperial"),
        ([("position (ft)", "load (tons)"), *POINTS], "tons"),
        ([UNITLESS_ROWS[0], ("cubits", "stones"), *POINTS], "cubits"),
        ([("position", "load", "load_unit"), *((*point, "psi") for point in POINTS)], "psi"),
        ([("position", "load_kn", "load_unit"), *((*point, "klbf") for point in POINTS)], "kN or klbf"),
    ],
)
def test_unknown_unit_requires_units_option(rows, name, tmp_path):
    assert f"the unit '{name}' is not known" in read_cards(tmp_path, rows)[0].error
    card = read_cards(tmp_path, rows, units="ft,klbf")[0]
    np.testing.assert_allclose((card.position, card.load), make_signals())


@pytest.mark.parametrize("header", [("position", "load"), ("position_m", "load")])
def test_pump_command_requires_units(header, tmp_path, capsys):
    (tmp_path / "well.yaml").write_text(WELL_YAML)
    assert not read_cards(tmp_path, [header, *POINTS])[0].units.is_known
    assert pump.main([str(tmp_path / "card.csv")]) == 2
    assert "--units" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("card_count", [1, 2])
def test_written_pump_card_round_trips(suffix, card_count, tmp_path):
    (tmp_path / "well.yaml").write_text(WELL_YAML)
    output_path = tmp_path / f"pump{suffix}"
    expected = compute_pump_cards(read_cards(tmp_path, ROWS_BY_LAYOUT["title"] * card_count))
    assert pump.main([str(tmp_path / "card.csv"), "--out", str(output_path)]) == 0
    for card, pump_card in zip(PAPER.read_unlabelled(output_path).raw, expected, strict=True):
        assert (card.is_downhole, card.units, card.error, card.warning) == (True, ("ft", "klbf"), "", "")
        np.testing.assert_allclose(
            (card.position, card.load),
            np.roll((pump_card.position, pump_card.load), -pump_card.position.argmin(), 1),
            atol=1e-4,
        )
