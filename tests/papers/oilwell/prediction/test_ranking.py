"""The output columns, the sheet `wells` and the HTML report, for cards with given labels."""

import json
import re

import numpy as np
import openpyxl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from common.inference.writers import write_excel
from common.reporting.html import write_html_report
from papers.oilwell.data.cards import Card
from papers.oilwell.prediction.presenter import OilWellPresenter
from papers.oilwell.prediction.reasons import REASON_TEMPLATES
from papers.oilwell.prediction.recommendations import URGENCY_COLORS, Recommendation, get_recommendation
from tests.papers.oilwell.prediction.annotated_cards import MODEL, annotate_cases, make_case
from tests.papers.oilwell.prediction.synthetic_cards import (
    FIELD_UNITS,
    make_pump_card,
    make_surface_card,
    make_well,
)

CONDITIONS_BY_URGENCY = {
    "act now": ["parted rod", "gas lock", "tubing leak"],
    "act soon": [
        *("travelling-valve leak", "standing-valve leak", "delayed travelling valve"),
        *("top bump", "bottom bump", "plunger out of barrel", "sand"),
    ],
    "review": ["insufficient liquid", "gas interference", "heavy oil", "flowing well"],
    "sound": ["normal"],
}


def build_wells_sheet(*cases):
    return OilWellPresenter().build_sheets(annotate_cases(*cases))["wells"]


def test_each_condition_has_expected_urgency_and_distinct_check():
    recommendations = {
        label: get_recommendation(label) for labels in CONDITIONS_BY_URGENCY.values() for label in labels
    }
    assert {label: recommendation.urgency for label, recommendation in recommendations.items()} == {
        label: urgency for urgency, labels in CONDITIONS_BY_URGENCY.items() for label in labels
    }
    assert len({recommendation.check for recommendation in recommendations.values()} - {""}) == len(
        recommendations
    )
    assert [recommendation.condition for recommendation in recommendations.values()] == list(recommendations)
    assert recommendations.keys() == REASON_TEMPLATES.keys()
    assert get_recommendation("delayed standing valve").condition == ""
    assert get_recommendation("PUMP_DOWN_BANG") == recommendations["bottom bump"]
    assert get_recommendation("抽油杆断脱") == recommendations["parted rod"]
    assert get_recommendation("abnormal") == Recommendation("review")


def test_wells_rank_by_urgency_then_severity_then_status():
    cases = [
        make_case("sound", "normal", 1, make_pump_card(well=make_well())),
        make_case("failed", None, 1),
        make_case("uncertain", "insufficient liquid", 1, make_pump_card(fillage=0.8), "uncertain"),
        make_case("low", "insufficient liquid", 1, make_pump_card(fillage=0.8)),
        make_case("lower", "insufficient liquid", 1, make_pump_card(fillage=0.4)),
        make_case("changed", "gas interference", 1, make_pump_card(fillage=0.8)),
        make_case("Changed", "normal", 0),
        make_case("leak", "travelling-valve leak", 1),
        make_case("parted", "parted rod", 1, status="uncertain"),
    ]
    wells = build_wells_sheet(*cases)
    assert wells["well"] == ["parted", "leak", "lower", "low", "uncertain", "changed", "failed", "sound"]
    assert wells["rank"] == list(range(1, 9))
    assert annotate_cases(*cases)["rank"] == [8, 7, 5, 4, 3, 6, 6, 2, 1]


def test_uncertain_sound_well_ranks_before_confident_one():
    card = make_pump_card(well=make_well())
    wells = build_wells_sheet(
        make_case("confident", "normal", card=card),
        make_case("uncertain", "normal", card=card, status="uncertain"),
    )
    assert wells["well"] == ["uncertain", "confident"]
    assert wells["urgency"] == ["sound", "sound"]


def test_custom_label_gets_reason_of_matching_condition():
    labels = "Fluid Pound", "供液不足", "wax", None
    pound, chinese, *others = annotate_cases(
        *(make_case("", label, card=make_pump_card(fillage=0.6)) for label in labels)
    )["reason"]
    assert "stays on for 40% of the downstroke" in pound
    assert [chinese, *others] == [pound, "", ""]


def test_only_later_diagnosis_clears_fault():
    wells = build_wells_sheet(
        *(
            make_case("repaired", label, day)
            for label, day in (("normal", 2), ("parted rod", 1), ("normal", 0))
        ),
        *(make_case("undated", label) for label in ("top bump", "normal")),
        *(make_case("then failed", label, day) for label, day in (("gas lock", 1), (None, 2))),
        *(make_case("sound, then failed", label, day) for label, day in (("normal", 1), (None, 2))),
    )
    assert list(zip(wells["well"], wells["urgency"], strict=True)) == [
        ("then failed", "act now"),
        ("undated", "act soon"),
        ("sound, then failed", "unknown"),
        ("repaired", "sound"),
    ]
    assert "latest card is unreadable: the load is constant" in wells["note"][0]
    assert wells["changed_from"] == ["", "", "", "parted rod"]


@pytest.mark.parametrize(("day", "expected"), [(1, "act now"), (9, "unknown")])
def test_unfamiliar_card_clears_only_faults_older_than_one_week(day, expected):
    wells = build_wells_sheet(
        make_case("A", "parted rod", 0), make_case("A", "normal", day, status="unfamiliar")
    )
    assert wells["urgency"] == [expected]


@pytest.mark.parametrize(
    ("labels", "previous_label", "since"),
    [
        ("nnnss", "normal", "2025-03-04 00:00:00"),
        ("nnnsn", "", None),
        ("n" + "s" * 10, "", None),
        ("ss", "", None),
    ],
)
def test_change_is_reported_only_if_recent_and_not_after_outlier_label(labels, previous_label, since):
    cases = [make_case("A", {"n": "normal", "s": "sand"}[letter], day) for day, letter in enumerate(labels)]
    wells = build_wells_sheet(*reversed(cases))
    assert (wells["changed_from"], wells["since"]) == ([previous_label], [since])


def test_metrics_and_unfamiliar_status_override_normal_label():
    predictions = annotate_cases(
        make_case("", "normal", card=make_pump_card(load=50)),
        make_case("", "normal", card=make_surface_card(9000, 22_000, 200, well=make_well(rod_grade="C"))),
        make_case("", "normal", card=make_pump_card(fillage=0.5)),
        make_case("", "normal", status="unfamiliar"),
        make_case("", "parted rod", status="uncertain"),
    )
    assert predictions["urgency"] == ["act now", "act soon", "review", "unknown", "act now"]
    assert predictions["status"][:3] == ["uncertain", "ok", "ok"]
    assert "Goodman limit, taper 1 to 118%" in predictions["check"][1]
    assert predictions["card"][:2] == ["pump", "both"]
    assert predictions["fillage_pct"][4] is None


def test_workbook_and_html_report_color_urgency_and_escape_text(tmp_path):
    name = "=<b>"
    card = make_surface_card(well=make_well())
    predictions = annotate_cases(
        *(make_case(name, label, day, card) for day, label in enumerate(["normal", "normal", "<i>sand"])),
        make_case("failed", None, 1),
        make_case("sound", "normal", card=make_pump_card(well=make_well()), status="uncertain"),
    )
    write_excel(tmp_path / "out.xlsx", predictions.columns, OilWellPresenter().build_sheets(predictions))
    header_cells, first, *others = openpyxl.load_workbook(tmp_path / "out.xlsx")["wells"]
    cells = {header_cell.value: cell for header_cell, cell in zip(header_cells, first, strict=True)}
    assert [(cells["well"].value, cells["well"].data_type), len(others)] == [(name, "s"), 2]
    assert (cells["reason"].value, cells["cards"].value) == (REASON_TEMPLATES["sand"], 3)
    assert cells["urgency"].fill.fgColor.rgb[2:].lower() == URGENCY_COLORS["act soon"][1:]

    write_html_report(tmp_path / "page.html", "", "", OilWellPresenter().build_sections(predictions, MODEL))
    html = (tmp_path / "page.html").read_text()
    assert "=<b>" not in html
    assert "<i>" not in html
    assert re.findall(r'<article id="well-\d" class="(.*)">', html) == ["act-soon", "unknown", "sound"]
    article = html.split("<article")[1]
    assert re.findall("<figcaption>(.*?)<", article) == [
        "Surface card (lbf, in)",
        "Pump card (lbf, in)",
        "Fillage",
        "Change in ",
    ]
    assert (article.count('class="overlay"'), article.count("<circle")) == (4, 3)
    assert re.findall('<polyline class="series (.*?)"', article) == ["fluid-load", "friction", "offset"]
    assert "changed from normal on 2025-03-03" in article
    assert REASON_TEMPLATES["sand"] in article


@settings(max_examples=25)
@given(st.lists(st.integers(-3, 3), min_size=4, max_size=40), st.booleans(), st.sampled_from([1e-9, 1, 1e9]))
def test_any_readable_card_gives_finite_metrics_and_report(levels, is_downhole, load_scale):
    assume(len(set(levels)) > 1)
    position = 1 - np.cos(np.linspace(0, 2 * np.pi, len(levels), endpoint=False))
    card = Card(
        position, load_scale * np.array(levels, float), FIELD_UNITS, is_downhole, make_well(rod_grade="D")
    )
    with np.errstate(invalid="raise", divide="raise"):
        predictions = annotate_cases(make_case("A", "normal", 1, card), make_case("A", "top bump", 1, card))
        assert "nan" not in OilWellPresenter().build_sections(predictions, MODEL)[1].blocks[0].markup
    json.dumps(predictions.columns, allow_nan=False)
    assert all(0 <= fillage <= 100 for fillage in predictions["fillage_pct"] if fillage is not None)


def test_well_with_only_unreadable_cards_is_listed():
    predictions = annotate_cases(make_case("A", None, 1), make_case("A", None, 2))
    assert OilWellPresenter().build_sheets(predictions)["wells"]["urgency"] == ["unknown"]
    assert "the load is constant" in OilWellPresenter().build_sections(predictions, MODEL)[0].blocks[0].markup
