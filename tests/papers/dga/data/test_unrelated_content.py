"""Tests that the gas reader ignores unrelated content, and accounts for every row."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from papers.dga.data.read import read_oil_tests
from papers.dga.standards.gases import FAULT_GASES
from tests.tables import draw_rows_with_unrelated_content, find_reported_rows, write_csv, write_workbook

GASES = [[12, 5, 4, 3, 0.1], [310, 40, 8, 55, 240], [40, 60, "<1", 45, "ND"]]
KEYS = [["T1", "2024-01-15"], ["T1", "2024-07-22"], ["T2", "2024-07-23"]]
TABLES = {
    "dated": [
        ["Transformer", "Date", *FAULT_GASES],
        *([*key, *row] for key, row in zip(KEYS, GASES, strict=True)),
    ],
    "undated": [["Sample ID", *FAULT_GASES], *([f"S{number}", *row] for number, row in enumerate(GASES))],
    "gases alone": [FAULT_GASES, *GASES],
    "mL/L": [[f"{gas} (mL/L)" for gas in FAULT_GASES], [0.3, 0.04, 0.008, 0.05, 0.2]],
    "row for each gas": [
        ["Transformer", "Date", "Parameter", "Result"],
        *(
            [*key, gas, value]
            for key, row in zip(KEYS, GASES, strict=True)
            for gas, value in zip(FAULT_GASES, row, strict=True)
        ),
    ],
}
UNRELATED_COLUMNS = {
    "Sampled by": ["RL", "DL", "MDL", "Max", "ND", "LOD"],
    "Customer": ["Total", "Reference Power", "Average Utility"],
    "Oil level": ["Max", "Min", "Normal"],
    "Type": ["OLTC", "DETC", "ONAN"],
    "Tap changer": ["OLTC", "Main tank", "none"],
    "Planned retrofill": ["FR3", "Midel 7131", ""],
    "Gasket": ["Silicone", "Nitrile"],
    "2-FAL (ppb)": [20, 1500, "<10"],
    "Water (ppm)": [8, 12.5, "n/a"],
    "Water saturation (%)": [4.2, 11],
    "Total gas (%)": [4.2, 9],
    "TDCG": [120, 640],
    "CH4/H2": [0.4, 1.5],
    "H2 limit": [100],
    "C2H2 ppm/day": [0.01, 2],
    "Oil temp (°C)": [55, 61],
    "Tank (°C)": [48],
    "Next sample date": ["2025-01-15"],
    "Status": ["Condition 1", "Caution", "Limit exceeded"],
    "Method": ["ASTM D3612", "IEC 60567"],
    "Remarks": ["OLTC oil changed", "recommend degassing", "above limit", "silicone gasket replaced"],
}
UNRELATED_LINES = [
    *(
        ["2-FAL in ppb"],
        ["Furan results in ppb"],
        ["Furan units: ppb"],
        ["PCB in mg/kg"],
        ["Water content, %"],
    ),
    *(["Gas content (%): 4.2"], ["Gas content (%)", 4.2], ["Total gas in %"], ["Density (g/cm3): 0.88"]),
    *(["Tap changer: OLTC"], ["Tap changer", "OLTC"], ["Bushing insulation: silicone"], ["Load 80%"]),
    *(
        ["Furan detection limit 10 ppb"],
        ["Limits are not for esters"],
        ["Oil volume: 9000 L"],
        ["Tank: 55 °C"],
    ),
    *(
        ["Approved by", "the laboratory"],
        ["Report date:", "2024-08-01"],
        ["Page 1 of 1"],
        ["ND = not detected"],
    ),
    *(["Rating", "40 MVA", "Cooling", "ONAN"], ["Method: ASTM D3612"], []),
]
UNRELATED_SHEETS = {
    "Limits": [["Status", *FAULT_GASES], ["Condition 1", 100, 120, 65, 50, 1]],
    "Furans": [["Transformer", "Date", "2-FAL", "Units"], ["T1", "2024-01-15", 20, "ppb"]],
    "Oil quality": [["Transformer", "Parameter", "Result", "Units"], ["T1", "Water", 8, "mg/kg"]],
    "OLTC": [["Tap changer", "Operations"], ["T1", 52000]],
    "Notes": [["All values in ppb"], ["H2", "hydrogen"]],
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read_model_inputs(path):
    """Return all that a prediction depends on. NaN is compared as text."""
    samples = read_oil_tests(path)
    return samples.ids, [repr(oil_test._replace(extra_columns=(), file="")) for oil_test in samples.raw]


@pytest.mark.parametrize("layout", TABLES)
@given(data=st.data(), separator=st.sampled_from(",;\t"))
@pytest.mark.slow
def test_unrelated_columns_titles_and_footnotes_change_no_sample(directory, layout, data, separator):
    rows = data.draw(draw_rows_with_unrelated_content(TABLES[layout], UNRELATED_COLUMNS, UNRELATED_LINES))
    expected = read_model_inputs(write_csv(directory / "clean.csv", TABLES[layout]))
    assert read_model_inputs(write_csv(directory / "cluttered.csv", rows, separator)) == expected


@settings(max_examples=25)
@given(
    layout=st.sampled_from(list(TABLES)), names=st.lists(st.sampled_from(list(UNRELATED_SHEETS)), unique=True)
)
def test_unrelated_sheets_change_no_sample(directory, layout, names):
    sheets = {name: UNRELATED_SHEETS[name] for name in names[:1]} | {"North": TABLES[layout]}
    sheets |= {name: UNRELATED_SHEETS[name] for name in names[1:]}
    path = write_workbook(directory / "cluttered.xlsx", sheets)
    assert read_model_inputs(path) == read_model_inputs(write_csv(directory / "clean.csv", TABLES[layout]))
    skipped_sources = {entry.source for entry in read_oil_tests(path).read_report if entry.kind == "skip"}
    assert skipped_sources == {f"{path}, sheet {name}" for name in names}


CELLS = st.sampled_from(
    ["", "", 7, 12.5, "<1", "ND", "-", "n/a", "Total", "LOD", "ppm", "T1", "2024-03-01", "see note"]
)


@given(
    st.lists(st.one_of(st.lists(CELLS, max_size=8), st.sampled_from(UNRELATED_LINES)), max_size=8), st.data()
)
def test_every_row_is_a_sample_or_is_in_the_read_report(directory, other_rows, data):
    header, *rows = TABLES["dated"]
    rows = [[*header, "Row"], *rows[:1], *data.draw(st.permutations([*rows[1:], *other_rows]))]
    path = write_csv(directory / "rows.csv", rows)
    samples = read_oil_tests(path, {"units": "ppm"})  # a drawn row may make the unit ambiguous
    filled_rows = {number for number, row in enumerate(rows[1:], 2) if any(cell != "" for cell in row)}
    reported_rows = find_reported_rows(samples.read_report)
    assert reported_rows <= filled_rows
    assert len(samples) + len(reported_rows) == len(filled_rows)
