"""Tests of table layouts that are common in laboratory reports and fleet databases."""

from datetime import date

import pytest

from papers.dga.data.read import read_oil_tests

GAS_HEADER = "H2,CH4,C2H6,C2H4,C2H2"


@pytest.fixture
def read_lines(tmp_path):
    def read_samples(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_oil_tests(tmp_path / "table.csv")

    return read_samples


@pytest.mark.parametrize(
    ("header", "names", "expected_ids"),
    [
        ("Substation,Transformer", ["North,T1", "South,T1"], ["North / T1", "South / T1"]),
        (
            "Equipment,Serial No",
            ["Transformer,111", "Transformer,222"],
            ["111", "222"],
        ),
        ("设备名称,相别", ["1号主变,A", "1号主变,B"], ["1号主变 / A", "1号主变 / B"]),
        ("Site,Unit", ["North,-", "North,n/a"], ["", ""]),
        ("Unit,Date", ["A,2023-01-01", ",2023-02-01", "B,2023-01-01"], ["A", "A", "B"]),
        ("Unit,Date", ["A,2023-01-01", "A,2023-02-01", ",2023-01-01"], ["A", "A", ""]),
    ],
)
def test_identity_columns_form_transformer_id(read_lines, header, names, expected_ids):
    assert [
        oil_test.transformer_id
        for oil_test in read_lines(f"{header},{GAS_HEADER}", *(f"{name},1,2,3,4,5" for name in names)).raw
    ] == expected_ids


def test_more_specific_header_takes_precedence(read_lines):
    samples = read_lines(
        f"No.,Sample ID,Test Date,Sample Date (dd/mm/yyyy),Class,{GAS_HEADER},Fault",
        "1,S7,2024-05-05,01/02/2024,ONAN,1,2,3,4,5,D1",
    )
    assert (samples.ids, samples.raw[0].day, samples.raw[0].label) == (["S7"], date(2024, 2, 1), "D1")


def test_limit_and_method_columns_are_not_samples(read_lines):
    gases = (f"{gas},{index},100,ASTM D3612" for index, gas in enumerate(GAS_HEADER.split(",")))
    samples = read_lines("Gas,Result (ppm),IEEE limit (ppm),Method", *gases)
    assert [oil_test.gases[:5] for oil_test in samples.raw] == [(0, 1, 2, 3, 4)]
    assert [entry.content for entry in samples.read_report if entry.action == "not used"] == [
        "IEEE limit (ppm)",
        "Method",
    ]


def test_sample_with_limit_in_remark_is_kept(read_lines):
    assert len(read_lines(f"Remark,{GAS_HEADER}", "above limit,900,2,3,4,5")) == 1


def test_transposed_table_takes_dates_from_header(read_lines):
    samples = read_lines("Gas,2023-01-10,2023-06-10", *(f"{gas},1,2" for gas in GAS_HEADER.split(",")))
    assert [oil_test.day for oil_test in samples.raw] == [date(2023, 1, 10), date(2023, 6, 10)]
    assert "add a column 'unit'" in samples.notes[0]


def test_second_table_uses_its_own_column_order(read_lines):
    oil_tests = read_lines(GAS_HEADER, "1,2,3,4,5", "H2,CH4,C2H2,C2H4,C2H6", "1,2,5,4,3").raw
    assert [oil_test.gases[:5] for oil_test in oil_tests] == [(1, 2, 3, 4, 5)] * 2


def test_carbon_oxide_with_unknown_unit_warns(read_lines):
    (oil_test,) = read_lines(f"{GAS_HEADER},CO (ppm at STP),CO2 (share)", "1,2,3,4,5,2000,1.5").raw
    assert oil_test.gases[5] == 2000
    assert "CO2: the unit 'share' is not known" in oil_test.warning


def test_named_sample_without_values_is_kept_as_error(read_lines):
    assert [
        bool(oil_test.error) for oil_test in read_lines(f"Unit,{GAS_HEADER}", "T1,5,1,1,1,0", "T2,,,,,").raw
    ] == [
        False,
        True,
    ]


def test_quoted_remark_may_span_lines(read_lines):
    assert len(read_lines(f"{GAS_HEADER},remark", '1,2,3,4,5,"one', "two", '"', "1,2,3,4,5,")) == 2


def test_unrelated_file_in_directory_is_one_unreadable_sample(read_lines, tmp_path):
    read_lines(GAS_HEADER, "1,2,3,4,5")
    (tmp_path / "prices.csv").write_text("a,b")
    assert [bool(oil_test.error) for oil_test in read_oil_tests(tmp_path).raw] == [True, False]
