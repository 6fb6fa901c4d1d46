"""The readers of cards and wells on input with unrelated columns, rows and sheets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from papers.oilwell.data.well_files import read_wells
from papers.oilwell.paper import PAPER
from tests.papers.oilwell.data.test_read import make_signals
from tests.tables import draw_rows_with_unrelated_content, find_reported_rows, write_csv, write_workbook

CARDS = {"2025-03-01": make_signals(12).T.tolist(), "2025-03-02": make_signals(12, 1, 6).T.tolist()}
TABLES = {
    "long": [
        ["Well", "Card Date", "Position (m)", "Load (kN)"],
        *(["A-7", day, *point] for day, points in CARDS.items() for point in points),
    ],
    "signals alone": [["position", "load"], *CARDS["2025-03-01"]],
    "lists": [
        ["Well", "Date", "Position (m)", "Load (kN)"],
        *(
            ["A-7", day, *(" ".join(map(str, signal)) for signal in zip(*points, strict=True))]
            for day, points in CARDS.items()
        ),
    ],
}
RODS = [
    ["Well", "SPM", "Rod diameter (in)", "Rod length (ft)"],
    ["A-7", 6, 0.875, 1400],
    ["A-7", 6, 0.75, 3000],
]
UNRELATED_COLUMNS = {
    "Operator": ["Total", "Max", "Mean Energy"],
    "Status": ["Min", "Running", "Average"],
    "Peak load (lbf)": [12000, 11800],
    "Load max": [9],
    "Pumping unit": ["C-228D-213-86", "M"],
    "Casing pressure (psi)": [50, 65.5],
    "Tubing OD (in)": [2.875],
    "Tubing length (ft)": [4600],
    "Motor current (A)": [21.5, 30],
    "Last workover": ["2023-05-01", "2024-11-30"],
    "Run time (%)": [100, 62],
    "Comments": ["checked", "load cell in lbf replaced", ""],
}
UNRELATED_LINES = [
    *(["Peak load (lbf): 12000"], ["Pumping unit: Lufkin"], ["Unit: C-228D-213-86"], ["Depth (ft)", 4600]),
    *(
        ["Pump at 1500 m, N field"],
        ["Pressures in psi"],
        ["Tubing size in in"],
        ["Load in March"],
        ["Operator", "Total"],
    ),
    *(["Exported by the field office"], ["(24 rows affected)"], ["# checked"], ["END"], ["Page 1 of 1"], []),
]
UNRELATED_SHEETS = {
    "Tubing": [["Well", "OD (in)", "Length (ft)"], ["A-7", 2.875, 4600]],
    "Casing": [["Well", "Size (in)", "Length (ft)", "Grade"], ["A-7", 5.5, 4800, "J-55"]],
    "Tests": [["Well", "Date", "Oil (bbl)", "Water (bbl)"], ["A-7", "2025-02-20", 12, 80]],
    "Notes": [["Units: ft and klbf"]],
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read_model_inputs(path):
    return [
        (card.position.tolist(), card.load.tolist(), *card[2:]) for card in PAPER.read_unlabelled(path).raw
    ]


@pytest.mark.parametrize("layout", TABLES)
@given(data=st.data(), separator=st.sampled_from(",;\t"))
def test_unrelated_columns_titles_and_footnotes_change_no_card(directory, layout, data, separator):
    rows = data.draw(draw_rows_with_unrelated_content(TABLES[layout], UNRELATED_COLUMNS, UNRELATED_LINES))
    expected = read_model_inputs(write_csv(directory / "clean.csv", TABLES[layout]))
    assert read_model_inputs(write_csv(directory / "cluttered.csv", rows, separator)) == expected


@given(draw_rows_with_unrelated_content(RODS, UNRELATED_COLUMNS, UNRELATED_LINES))
def test_unrelated_columns_titles_and_footnotes_change_no_well(directory, rows):
    expected = read_wells(write_csv(directory / "clean.csv", RODS)).wells
    assert read_wells(write_csv(directory / "cluttered.csv", rows)).wells == expected


@settings(max_examples=20)
@given(st.lists(st.sampled_from(list(UNRELATED_SHEETS)), unique=True), st.booleans())
def test_unrelated_sheets_change_no_card(directory, names, has_rods):
    sheets = {"North": TABLES["long"]} | ({"Equipment": RODS} if has_rods else {})
    expected = read_model_inputs(write_workbook(directory / "clean.xlsx", sheets))
    path = write_workbook(
        directory / "cluttered.xlsx", {name: UNRELATED_SHEETS[name] for name in names} | sheets
    )
    assert read_model_inputs(path) == expected
    samples = PAPER.read_unlabelled(path)
    assert all(bool(card.well) == has_rods for card in samples.raw)
    skipped_sources = {entry.source for entry in samples.read_report if entry.kind == "skip"}
    assert skipped_sources == {f"{path}, sheet {name}" for name in names}


@given(
    st.lists(
        st.tuples(st.integers(1, 25), st.sampled_from([*UNRELATED_LINES, ["Total", "", 18, 480]])),
        unique_by=lambda insertion: tuple(insertion[1]),
    )
)
def test_every_row_is_a_point_or_is_in_the_read_report(directory, insertions):
    rows = list(TABLES["long"])
    for index, row in insertions:
        rows.insert(index, row)
    samples = PAPER.read_unlabelled(write_csv(directory / "rows.csv", rows))
    assert [len(card.load) for card in samples.raw] == [12, 12]
    expected = {number for number, row in enumerate(rows, 1) if row and row not in TABLES["long"]}
    assert find_reported_rows(samples.read_report) == expected
