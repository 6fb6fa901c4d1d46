"""Tests of long-format tables, and of detection limits that are stated apart from their values."""

import math
import random

import pytest

from papers.dga.standards.gases import FAULT_GASES

GAS_HEADER = ",".join(FAULT_GASES)
GAS_NAMES = "Hydrogen", "Methane", "Ethane", "Ethylene", "Acetylene"


@pytest.mark.parametrize("sample_count", [1, 3, 30])
@pytest.mark.parametrize("layout", ["in order", "shuffled", "written once"])
def test_long_table_reads_like_wide_table(read_files, sample_count, layout):
    keys = [f"T{number % 2},2024-01-{number + 1:02}" for number in range(sample_count)]
    wide_rows = [
        f"{key},{','.join(str(number + gas_index) for gas_index in range(5))}"
        for number, key in enumerate(keys)
    ]
    long_rows = [
        f"{',' if gas_index and layout == 'written once' else key},"
        f"{name},{1000 * (number + gas_index)},ppb,method {gas_index}"
        for number, key in enumerate(keys)
        for gas_index, name in enumerate([*GAS_NAMES, "Water"])
    ]
    if layout == "shuffled":
        random.Random(0).shuffle(long_rows)
    actual = read_files(
        [
            "ID,Unit,Date,Parameter,Result,UOM,Method",
            *(f"{number},{row}" for number, row in enumerate(long_rows)),
        ]
    )
    expected = read_files([f"Unit,Date,{GAS_HEADER}", *wide_rows])
    assert sorted(
        (oil_test.day, oil_test.transformer_id, oil_test.gases[:5], oil_test.error) for oil_test in actual.raw
    ) == [(oil_test.day, oil_test.transformer_id, oil_test.gases[:5], "") for oil_test in expected.raw]


@pytest.mark.parametrize("footnote", ["ND: under the LOD (see note 12)", "To DL/T 722: C2H2 5 ppm"])
def test_unrelated_footnote_numbers_are_not_detection_limits(read_files, footnote):
    (oil_test,) = read_files([GAS_HEADER, "1,2,3,4,ND", footnote]).raw
    assert not any(oil_test.detection_limits)


@pytest.mark.parametrize("header", ["analyte_code,result_value", "Name,Value", "Test,ReportedResult"])
@pytest.mark.parametrize("transformer_ids", ["A", "AB"])
def test_gas_column_is_recognized_by_its_cells(read_files, header, transformer_ids):
    actual = read_files(
        [
            f"Asset,{header}",
            *(row for transformer_id in transformer_ids for row in build_long_rows(transformer_id)),
        ]
    ).raw
    assert [(oil_test.transformer_id, oil_test.gases[:5]) for oil_test in actual] == [
        (transformer_id, (1, 2, 3, 4, 5)) for transformer_id in transformer_ids
    ]


def test_concentrations_take_precedence_over_gas_fractions(read_files):
    lines = [*build_long_rows("A,%", "7 13 20 27 33"), *build_long_rows("A,ppm")]
    (oil_test,) = read_files(["Asset,Units,Gas,Result", *lines]).raw
    assert oil_test.gases[:5] == (1, 2, 3, 4, 5)


def test_transposed_report_takes_transformer_from_title(read_files):
    lines = ["Transformer: T9", "Gas,Unit,15/03/2024,15/06/2024", *(f"{gas},ppm,1,2" for gas in GAS_NAMES)]
    assert [(oil_test.transformer_id, oil_test.day.month) for oil_test in read_files(lines).raw] == [
        ("T9", 3),
        ("T9", 6),
    ]


def build_long_rows(key, values="1 2 3 4 5"):
    return [f"{key},{name},{value}" for name, value in zip(GAS_NAMES, values.split(), strict=False)]


def test_missing_or_duplicate_gas_affects_only_its_sample(read_files):
    lines = [
        *build_long_rows("A", "1 2 3 4"),
        *build_long_rows("B"),
        *build_long_rows("B", "9"),
        *build_long_rows("C"),
        *build_long_rows("C", "6 7 8 9 10"),
    ]
    missing, duplicated, first, second = read_files(["Equipo,Parámetro,Resultado", *lines]).raw
    assert math.isnan(missing.gases[4])
    assert "H2: '1 or 9'" in duplicated.error
    assert (first.gases[0], second.gases[0]) == (1, 6)


@pytest.mark.parametrize(
    "lines",
    [
        [GAS_HEADER, "1,2,3,4,<35"],
        [f"Id,{GAS_HEADER}", "Detection limit,1,1,1,1,35", "a,1,2,3,4,ND"],
        [f"Id,{GAS_HEADER}", "a,1,2,3,4,0", "LOD (ppb),1,1,1,1,35000"],
        ["MDL,1,1,1,1,35", f"Id,{GAS_HEADER}", "a,1,2,3,4,BDL"],
        [f"{GAS_HEADER},Id", "1,2,3,4,n.d.,a", "1,1,1,1,35,Nachweisgrenze"],
        [f"{GAS_HEADER},C2H2 detection limit", "1,2,3,4,ND,35"],
        ["In mL/L", f"{GAS_HEADER},DL", "0.001,0.002,0.003,0.004,ND,0.035"],
        [f"{GAS_HEADER},C2H2_LOD", "1,2,3,4,<35,1"],
        [
            "Gas,Result,Reporting limit",
            *(f"{gas},{number},1" for number, gas in enumerate(GAS_NAMES[:4], 1)),
            "C2H2,ND,35",
        ],
        [GAS_HEADER, "1,2,3,4,ND (<35)"],
        [GAS_HEADER, "1,2,3,4,35 U"],
        [f"{GAS_HEADER} (LOD 35)", "1,2,3,4,ND"],
        [GAS_HEADER, "1,2,3,4,ND", "ND = not detected (detection limit 35 ppm)"],
        ["Detection limits: H2 50 ppm; C2H4 and C2H2 0.035 mL/L", GAS_HEADER, "1,2,3,4,ND"],
        [GAS_HEADER, "1,2,3,4,ND", "LOD to IEC 60567: 5 for H2 and 35 for acetylene"],
        ["Unit,Analyte,Value,Qualifier", *build_long_rows("A", "1, 2, 3, 4, 35,<")],
    ],
)
def test_undetected_gas_keeps_its_detection_limit(read_files, lines):
    (oil_test,) = read_files(lines).raw
    assert (oil_test.gases[:5], oil_test.detection_limits[:5]) == ((1, 2, 3, 4, 0), (0, 0, 0, 0, 35))
    assert "35" in oil_test.warning
