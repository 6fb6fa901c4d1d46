"""Tests of transformer identification, limit rows, ages and ambiguous units of measure."""

from datetime import date

import pytest

from common.errors import UserError
from papers.dga.data.read import read_oil_tests
from papers.dga.standards.gases import FAULT_GASES
from tests.tables import write_workbook

HEADER = ",".join(FAULT_GASES)
VALUES = "1,2,3,4,5"


def build_history(*days, names=()):
    header = ["Transformer"] * bool(names) + ["Date", *FAULT_GASES]
    return [header, *([*names, day, 1, 2, 3, 4, 5] for day in days)]


@pytest.mark.parametrize(
    ("header", "keys", "expected"),
    [
        ("S/N,Transformer", ["1,T1", "2,T1", "3,T2"], ["T1", "T1", "T2"]),
        ("S/N,Transformer", ["7001,T1", "7002,T1"], ["T1 / 7001", "T1 / 7002"]),
        ("Transformer,Location", ["T1,Top", "T1,Bottom drain valve"], ["T1", "T1"]),
        ("Transformer,Location", ["T1,North", "T1,Main"], ["North / T1", "Main / T1"]),
        ("Equipment", ["110 kV transformer", "Power transformer"], ["", ""]),
        ("Equipment,Asset ID", ["Transformer,A7", "Power transformer,A7"], ["A7", "A7"]),
        ("Equipment", ["Transformer 2", "Main transformer"], ["Transformer 2", "Main transformer"]),
        (
            "Site,Unit",
            ["East,T1", ",", "West,T1", ",", ",T2"],
            [*["East / T1"] * 2, *["West / T1"] * 2, "West / T2"],
        ),
        ("Site,Unit", ["East,T1", "West,"], ["East / T1", ""]),
    ],
)
def test_columns_identify_transformers(read_files, header, keys, expected):
    rows = [f"{key},2024-01-{day:02},{VALUES}" for day, key in enumerate(keys, 1)]
    assert [
        oil_test.transformer_id for oil_test in read_files([f"{header},Date,{HEADER}", *rows]).raw
    ] == expected


@pytest.mark.parametrize(
    ("sheets", "expected"),
    [
        (
            {"Bay A": build_history("2024-01-01", "2024-06-01"), "T2": build_history("2024-01-01")},
            ["Bay A", "Bay A", "T2"],
        ),
        ({"Q1 2024": build_history("2024-01-01"), "Sheet2": build_history("2024-06-01")}, ["", ""]),
        (
            {"East": build_history("2024-01-01", "2024-01-01"), "West": build_history("2024-01-01")},
            ["", "", "West"],
        ),
        (
            {name: build_history("2024-01-01", names=["T1"]) for name in ("East", "West")},
            ["East / T1", "West / T1"],
        ),
        (
            {name: build_history(f"{name[-4:]}-01-01", names=["T1"]) for name in ("2023", "March 2024")},
            ["T1", "T1"],
        ),
    ],
)
def test_sheet_names_identify_transformers(tmp_path, sheets, expected):
    assert [
        oil_test.transformer_id
        for oil_test in read_oil_tests(write_workbook(tmp_path / "fleet.xlsx", sheets)).raw
    ] == expected


@pytest.mark.parametrize(
    "title", ["Transformer: T2", "Transformer,T2", "Transformer T2", "Unit = T2,,,Voltage: 66 kV"]
)
def test_title_between_samples_starts_new_transformer(read_files, title):
    lines = ["Substation: East", "Transformer: T1", "Fluid: FR3", f"Date,{HEADER}", f"2024-01-01,{VALUES}"]
    oil_tests = read_files([*lines, title, f"2024-01-02,{VALUES}"]).raw
    assert [(oil_test.transformer_id, oil_test.fluid) for oil_test in oil_tests] == [
        ("East / T1", "natural ester"),
        ("East / T2", "mineral"),
    ]


def test_stacked_transposed_reports_keep_their_titles(read_files):
    report = ["Gas,2024-01-15,2024-07-22,IEEE Cond. 3", *(f"{gas},1,2,900" for gas in FAULT_GASES)]
    oil_tests = read_files(["Transformer: T1", *report, "Transformer: T2", *report]).raw
    assert [(oil_test.transformer_id, oil_test.day, oil_test.gases[0]) for oil_test in oil_tests] == [
        (transformer_id, day, value)
        for transformer_id in ("T1", "T2")
        for day, value in ((date(2024, 1, 15), 1), (date(2024, 7, 22), 2))
    ]


@pytest.mark.parametrize(
    "label", ["IEC 60599 90% typical", "Alarm level", "Company limit", "Grenzwert", "Average"]
)
def test_limit_row_is_skipped_unless_dated(read_files, label):
    lines = [f"Transformer,Date,{HEADER}", f"T1,2024-01-15,{VALUES}"]
    skipped = read_files([*lines, f"{label},,{VALUES}"])
    assert len(skipped) == 1
    assert [entry.location for entry in skipped.read_report if entry.kind == "skip"] == ["row 3"]
    assert len(read_files([*lines, f"{label},2024-07-22,{VALUES}"])) == 2


@pytest.mark.parametrize("name", ["RL-101", "IEC case 5", "Total Refinery T1", "Typical PD"])
def test_undated_sample_with_limit_word_in_name_is_kept(read_files, name):
    assert read_files([f"Sample ID,{HEADER}", f"{name},{VALUES}"]).ids == [name]


@pytest.mark.parametrize(
    ("header", "cell"), [("Age (months)", "36"), ("Age", "36 months"), ("Age, years", "3")]
)
def test_age_is_converted_to_years(read_files, header, cell):
    (oil_test,) = read_files([f'"{header}",{HEADER}', f"{cell},{VALUES}"]).raw
    assert (oil_test.age, oil_test.warning) == (3, "")


def test_implausible_age_warns_with_value(read_files):
    (oil_test,) = read_files([f"Age,{HEADER}", f"2011,{VALUES}"]).raw
    assert "2011 years is outside the plausible range" in oil_test.warning


@pytest.mark.parametrize(
    "lines",
    [
        ["Results from the North laboratory in vol%", HEADER, "0.031,0.007,0.001,0.009,0.014"],
        [f"{HEADER},Water,Units", "0.031,0.007,0.001,0.009,0.014,0.001,vol%"],
    ],
)
def test_ambiguous_unit_mention_requires_units_option(read_files, lines):
    with pytest.raises(UserError, match=r"mentions vol%.*--units"):
        read_files(lines)
    assert read_files(lines, units="vol%").raw[0].gases[0] == 310


def test_units_option_without_effect_is_an_error(read_files):
    with pytest.raises(UserError, match="--units would have no effect"):
        read_files(["All values in ppm", HEADER, VALUES], units="ppb").check_options()
