"""Tests of the conversion of gas units to ppm, and of warnings about high detection limits."""

import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from common.inference.model import Model
from papers.dga.data.read import read_oil_tests
from papers.dga.paper import PAPER
from papers.dga.standards.gases import FAULT_GASES

GAS_HEADER = ",".join(FAULT_GASES)
PPM_PER_UNIT = {
    **dict.fromkeys(["ppm", "µL/L", "ppm (v/v)", "mL/m³", "×10⁻⁶"], 1),
    **dict.fromkeys(["ppb", "nL/L"], Decimal("0.001")),
    **dict.fromkeys(["mL/L", "‰"], 1000),
    **dict.fromkeys(["vol%", "Vol.-%", "% v/v", "% by volume", "%"], 10_000),
}


def format_cells(pattern, cells=FAULT_GASES):
    return ",".join(map(pattern.format, cells))


def format_transposed_rows(rows, pattern="{}"):
    return [
        f"{gas},{pattern.format(format_cells('{}', values))}"
        for gas, *values in zip(FAULT_GASES, *rows, strict=True)
    ]


def format_rows(rows, cell_pattern="{}", suffix=""):
    return [format_cells(cell_pattern, row) + suffix for row in rows]


LAYOUTS = {
    "headers": lambda unit, rows: [format_cells(f"{{}} ({unit})"), *format_rows(rows)],
    "row below": lambda unit, rows: [GAS_HEADER, format_cells(unit), *format_rows(rows)],
    "row above": lambda unit, rows: [format_cells(unit), GAS_HEADER, *format_rows(rows)],
    "column": lambda unit, rows: [f"{GAS_HEADER},Units", *format_rows(rows, suffix=f",{unit}")],
    "column called unit": lambda unit, rows: [f"{GAS_HEADER},Unit", *format_rows(rows, suffix=f",{unit}")],
    "column for each": lambda unit, rows: [format_cells("{0},{0}_unit"), *format_rows(rows, f"{{}},{unit}")],
    "column beside each": lambda unit, rows: [format_cells("{},Unit"), *format_rows(rows, f"{{}},{unit}")],
    "title": lambda unit, rows: [
        f"Oil tests, all values in {unit}",
        "Load 80%",
        GAS_HEADER,
        *format_rows(rows),
    ],
    "chinese title": lambda unit, rows: [f"油色谱报告 单位：{unit}", GAS_HEADER, *format_rows(rows)],
    "footnote": lambda unit, rows: [GAS_HEADER, *format_rows(rows), f"Note: gases are in {unit}"],
    "cells": lambda unit, rows: [GAS_HEADER, *format_rows(rows, f"{{}} {unit}")],
    "transposed, title": lambda unit, rows: [f"Results in {unit}", *format_transposed_rows(rows)],
    "transposed, column": lambda unit, rows: format_transposed_rows(rows, f"{{}},{unit}"),
}


def build_table(layout, unit, rows):
    """Return the lines of a table in the given `layout`, with `rows` converted from ppm to `unit`."""
    return LAYOUTS[layout](
        unit, [[f"{Decimal(str(ppm)) / PPM_PER_UNIT.get(unit, 1):f}" for ppm in row] for row in rows]
    )


@pytest.fixture(scope="module")
def read_lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("units") / "table.csv"

    def read_samples(*table_lines):
        path.write_text("\n".join(table_lines), encoding="utf-8")
        return read_oil_tests(path)

    return read_samples


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    unit=st.sampled_from(list(PPM_PER_UNIT)),
    ppm=st.tuples(*[st.integers(0, 400_000).map(lambda number: number / 10)] * 5),
)
def test_stated_unit_is_converted_to_ppm(read_lines, layout, unit, ppm):
    (oil_test,) = read_lines(*build_table(layout, unit, [ppm])).raw
    assert (oil_test.error, oil_test.warning, oil_test.transformer_id) == ("", "", "")
    assert oil_test.gases[:5] == pytest.approx(ppm, rel=1e-12)


def get_read_error(read_lines, lines):
    """Return the error message of the table's first sample, or of the whole table."""
    try:
        return read_lines(*lines).raw[0].error
    except UserError as error:
        return str(error)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unknown_units_and_gas_fractions_are_rejected(read_lines, layout):
    assert "'mg/kg'" in get_read_error(read_lines, build_table(layout, "mg/kg", [[1, 2, 3, 4, 5]]))
    for unit in ("%", "vol%"):
        assert "shares of the total" in get_read_error(
            read_lines, LAYOUTS[layout](unit, [[40, 20, 5, 25, 9.9]])
        )


@pytest.mark.parametrize(
    ("lines", "expected_cause"),
    [
        (["Units: grains", GAS_HEADER, "1,2,3,4,5"], "'grains'"),
        ([GAS_HEADER, format_cells("grains"), "1,2,3,4,5"], "'grains'"),
        ([f"{GAS_HEADER},Units", "1,2,3,4,5,grains"], "'grains'"),
        (["Values in % of total", GAS_HEADER, "1,2,3,4,5"], "'% of total'"),
        (["In ppb", "In vol%", GAS_HEADER, "1,2,3,4,5"], "'ppb or vol%'"),
        ([f"{format_cells('{} ppm')},Units", "1,2,3,4,5,ppb"], "'ppm or ppb'"),
        (["H2 (vol%),CH4,C2H6,C2H4,C2H2", "1,2,3,4,5"], "no unit for CH4"),
        ([GAS_HEADER, "1,2,3,4,5", format_cells("ppb"), "1,2,3,4,5"], "no unit for H2 in some rows"),
        ([GAS_HEADER, "1,2,3,4,5", "Values in ppb", GAS_HEADER, "1,2,3,4,5"], "no unit for H2 in some rows"),
    ],
)
def test_ambiguous_unit_error_names_cause(read_lines, lines, expected_cause):
    assert expected_cause in get_read_error(read_lines, lines)


@pytest.mark.parametrize(
    "title",
    [
        "Humidity 45 %",
        "Water content, %",
        "Accuracy ±5%",
        "Unit: T1",
        "Sampled 2024-10-6",
        "Furans in ppb",
        "Results and % change",
        "Duval triangle, %",
    ],
)
def test_unrelated_title_does_not_change_values(read_lines, title):
    assert read_lines(title, GAS_HEADER, "1,2,3,4,5").raw[0].gases[:5] == (1, 2, 3, 4, 5)


def test_units_may_differ_by_gas_row_and_table(read_lines):
    (with_air_gases,) = read_lines(
        "Gases in ppm; O2 and N2 in %", f"{GAS_HEADER},CO2 (vol%),O2,N2,CH4 %", "1,2,3,4,5,0.3,1,5,13"
    ).raw
    assert with_air_gases.gases == pytest.approx((1, 2, 3, 4, 5, math.nan, 3000, 10_000, 50_000), nan_ok=True)
    rows = read_lines(f"{GAS_HEADER},Unit", "1,2,3,4,5,ppm", "1,2,3,4,5,mL/L").raw
    tables = read_lines(
        "In mL/L", GAS_HEADER, "1,2,3,4,5", GAS_HEADER, "2,2,3,4,5", "In ppm", GAS_HEADER, "3,2,3,4,5"
    ).raw
    assert [oil_test.gases[0] for oil_test in (*rows, *tables)] == [1, 1000, 1000, 2000, 3]
    blocks = read_lines(GAS_HEADER, format_cells("ppm"), "1,2,3,4,5", format_cells("mL/L"), "1,2,3,4,5").raw
    assert [oil_test.gases[0] for oil_test in blocks] == [1, 1000]


def test_literature_predictions_are_independent_of_unit(read_lines, real_dataset):
    samples = PAPER.read_dataset("literature", real_dataset("dga/literature"))
    rows = [
        oil_test.gases[:5]
        for oil_test, label in zip(samples.raw, samples.targets, strict=True)
        if label != "normal"
    ]
    model = Model(PAPER, PAPER.bundled_model)
    expected = model.predict(read_lines(GAS_HEADER, *format_rows(rows))).columns
    for layout, unit in (("title", "vol%"), ("row below", "mL/L"), ("column", "ppb")):
        assert model.predict(read_lines(*build_table(layout, unit, rows))).columns == expected


@pytest.mark.parametrize(
    ("lines", "gas"),
    [
        ([GAS_HEADER, "10,6,4,3,<20"], "C2H2 <20"),
        ([GAS_HEADER, "< 100 ppm,6,4,3,0"], "H2 < 100 ppm"),
        (["In mL/L", GAS_HEADER, "0.01,0.006,0.004,0.003,<0.02"], "C2H2 <0.02"),
        ([f"{GAS_HEADER},CO", "10,6,4,3,0,<1000"], "CO <1000"),
        (
            [GAS_HEADER, "20,5,1,<40,6"],
            "C2H4 <40",
        ),  # Below IEEE's limit, but possibly most of this fault's gas.
        ([GAS_HEADER, "<1,6,4,3,<1"], ""),
        ([f"{GAS_HEADER},CO,CO2", "<10,<2,<2,ND,<0.5,<25,<50"], ""),
        (["In ppb", GAS_HEADER, "10000,6000,4000,3000,<500"], ""),
    ],
)
def test_detection_limit_warns_only_if_it_can_hide_significant_level(read_lines, lines, gas):
    samples = read_lines(*lines)
    assert samples.raw[0].warning.split(":")[0] == gas
    if gas:
        assert Model(PAPER, PAPER.bundled_model).predict(samples).statuses[0] != "ok"
