"""Tests of compartments, fluids, degassing records and online monitor logs."""

from datetime import date, datetime, timedelta

import numpy as np
import pytest

from common.data.cache import compute_digest
from common.data.dataset import open_data
from papers.dga.data.oil_test import MAIN_TANK, TAP_CHANGER, TAP_SELECTOR, VACUUM_TAP_CHANGER
from papers.dga.paper import PAPER
from papers.dga.standards.fluids import MINERAL, NATURAL_ESTER, SILICONE, SYNTHETIC_ESTER

GAS_HEADER = "H2,CH4,C2H6,C2H4,C2H2"
GAS_VALUES = "1,2,3,4,5"
UNRECOGNIZED = None


def expand_cases(cells_by_expected):
    """Return (cell, expected value) pairs. The key `UNRECOGNIZED` expects the cell unchanged."""
    return [
        (cell, expected or cell) for expected, cells in cells_by_expected.items() for cell in cells.split("|")
    ]


def test_compartment_aliases_are_recognized(read_files):
    cases = expand_cases(
        {
            MAIN_TANK: "Main|MAIN_TANK|Main tank A|Bottom|Top drain valve|Main tank (with OLTC)"
            "|Tanque principal|Cuve principale|Hauptkessel|Основной бак|本体下部|n/a|",
            TAP_CHANGER: "LTC|OLTC tank|On-load tap changer|Diverter|Cambiador de tomas|Comutador|Régleur"
            "|Stufenschalter|Бак РПН|有载分接开关|Non-vacuum LTC",
            VACUUM_TAP_CHANGER: "Vacuum OLTC|LTC (vacuum)|真空有载分接开关",
            TAP_SELECTOR: "Selector|LTC selector tank",
            UNRECOGNIZED: "Bushing|Conservator|Main conservator|Main/LTC|Off-load tap changer|B|7|unknown",
        }
    )
    actual = read_files([f"Compartment,{GAS_HEADER}", *(f"{cell},{GAS_VALUES}" for cell, _ in cases)]).raw
    assert [oil_test.compartment for oil_test in actual] == [expected for _, expected in cases]


def test_fluid_aliases_are_recognized(read_files):
    cases = expand_cases(
        {
            MINERAL: "OIL|Mineral oil|Transformer oil|Nytro Libra|Aceite mineral|Óleo|Huile minérale"
            "|Mineralöl|Трансформаторное масло|Т-1500|矿物油|",
            NATURAL_ESTER: "FR3|Envirotemp FR3|MIDEL eN 1204|Aceite vegetal|Éster natural|天然酯",
            SYNTHETIC_ESTER: "Midel 7131|Synthetic ester|Ester synthétique|Synthetischer Ester",
            SILICONE: "SIL|Silicone oil|Silikonöl|Silicona|硅油",
            UNRECOGNIZED: "Ester|Midel|Askarel|Mineral/FR3|mineral + ester|non-mineral"
            "|Synthetic oil|2|unknown",
        }
    )
    actual = read_files([f"Fluid,{GAS_HEADER}", *(f"{cell},{GAS_VALUES}" for cell, _ in cases)]).raw
    assert [oil_test.fluid for oil_test in actual] == [expected for _, expected in cases]


@pytest.mark.parametrize(
    ("header_lines", "cells", "expected"),
    [
        (["equipnum,serialnum,apprtype,tank"], "A1,101,TRN,MAIN", ("A1", MAIN_TANK, MINERAL)),
        (["equipnum,serialnum,apprtype,tank"], "A1,101,LTC,MAIN", ("A1 / LTC", TAP_CHANGER, MINERAL)),
        (["Unit,apprtype,tank"], "A1,LTC,Selector", ("A1 / Selector", TAP_SELECTOR, MINERAL)),
        (["Unit,apprtype,tank"], "A1,Vacuum LTC,MAIN", ("A1 / Vacuum LTC", VACUUM_TAP_CHANGER, MINERAL)),
        (["Unit,Equipment type"], "A1,Bushing", ("A1 / Bushing", "Bushing", MINERAL)),
        (["Unit,Equipment type"], "A1,LTC transformer", ("A1", MAIN_TANK, MINERAL)),
        (["Unit,Sample point"], "A1 OLTC,Bottom", ("A1 OLTC", MAIN_TANK, MINERAL)),
        (["Unit"], "Transformer with OLTC", ("Transformer with OLTC", MAIN_TANK, MINERAL)),
        (["Unit,Type,Oil"], "A1,LTC,FR3", ("A1", MAIN_TANK, NATURAL_ESTER)),
        (["Unit,Location,Coolant"], "A1,Tap changer,Silicone", ("A1 / Tap changer", TAP_CHANGER, SILICONE)),
        (["Unit,Location,Gasket,Regulation"], "A1,Main tank,Silicone,OLTC", ("A1", MAIN_TANK, MINERAL)),
        (["Unit,Remark"], "A1,OLTC overhauled; silicone gasket", ("A1", MAIN_TANK, MINERAL)),
        (["Unit,Tank (°C),Fluid (L)"], "A1,55,9000", ("A1", MAIN_TANK, MINERAL)),
        (["Transformer: T9,,Fluid:,Silicone", "Id"], "1", ("T9", MAIN_TANK, SILICONE)),
        (["Fluid,Askarel", "Results", "Unit"], "A1", ("A1", MAIN_TANK, "Askarel")),
        (["OLTC oil samples 2024", "Unit"], "A1", ("A1", MAIN_TANK, MINERAL)),
        (["Compartment: OLTC", "Unit"], "A1", ("A1 / OLTC", TAP_CHANGER, MINERAL)),
        (["FR3 filled transformers", "Unit"], "A1", ("A1", MAIN_TANK, MINERAL)),
        (["OLTC: type V", "Limits are not for esters", "Unit"], "A1", ("A1", MAIN_TANK, MINERAL)),
    ],
)  # fmt: skip
def test_only_declared_columns_and_keys_set_compartment_or_fluid(read_files, header_lines, cells, expected):
    (oil_test,) = read_files(
        [*header_lines[:-1], f"{header_lines[-1]},{GAS_HEADER}", f"{cells},{GAS_VALUES}"]
    ).raw
    assert (oil_test.transformer_id, oil_test.compartment, oil_test.fluid) == expected


def test_undeclared_compartment_column_requires_columns_option(read_files):
    lines = [f"Unit,Where,{GAS_HEADER}", f"A,Main tank,{GAS_VALUES}", f"A,OLTC,{GAS_VALUES}"]
    assert [oil_test.compartment for oil_test in read_files(lines).raw] == [MAIN_TANK, MAIN_TANK]
    oil_tests = read_files(lines, columns="compartment=Where").raw
    assert [(oil_test.transformer_id, oil_test.compartment) for oil_test in oil_tests] == [
        ("A", MAIN_TANK),
        ("A / OLTC", TAP_CHANGER),
    ]


def test_tap_changer_in_transformer_name_warns(read_files):
    mentioned, described = read_files(
        [f"Unit,{GAS_HEADER}", f"T1 OLTC,{GAS_VALUES}", f"T2 with OLTC,{GAS_VALUES}"]
    ).raw
    assert "column 'compartment'" in mentioned.warning
    assert not described.warning


def test_compartment_is_forward_filled_until_next_transformer(read_files):
    cells = ["A,LTC", ",", "B,", ",", ",LTC"]
    actual = read_files(
        [
            f"Unit,Tank,Date,{GAS_HEADER}",
            *(f"{cell},2024-01-0{index + 1},{GAS_VALUES}" for index, cell in enumerate(cells)),
        ]
    )
    assert [oil_test.transformer_id for oil_test in actual.raw] == ["A / LTC", "A / LTC", "B", "B", "B / LTC"]


def test_training_data_is_mineral_main_tank_with_released_digest(tmp_path):
    rows = ["Main,Mineral", "LTC,Mineral", "Main,FR3", "Main,Askarel", "Bushing,"]
    (tmp_path / "t.csv").write_text(
        "\n".join([f"Tank,Fluid,{GAS_HEADER},label", *(f"{row},{GAS_VALUES},D1" for row in rows)])
    )
    data = open_data(PAPER, str(tmp_path / "t.csv"))
    nan = float("nan")
    assert data.samples.ids == ["1"]
    assert "Left out 4 samples" in data.samples.notes[0]
    gases = [1.0, 2.0, 3.0, 4.0, 5.0, nan, nan, nan, nan]
    assert data.digests == [compute_digest([gases, "", "", "", None, nan, nan, nan, "", "", []])]


def find_degassed_indices(read_files, header, cells):
    """Return the indices of the monthly samples that follow a degassing. The file lists the newest first."""
    rows = [f'A,2024-0{index + 1}-15,{GAS_VALUES},"{cell}"' for index, cell in enumerate(cells)]
    actual = read_files([f"Unit,Date,{GAS_HEADER},{header}", *reversed(rows)]).raw[::-1]
    return [index for index, oil_test in enumerate(actual) if oil_test.is_degassed]


@pytest.mark.parametrize(
    ("remarks", "expected"),
    [
        ("Oil degassed|after oil change|Degassing|Degassed before sampling|routine; oil replaced", [1]),
        ("Aceite desgasificado|Após troca de óleo|après dégazage|nach Ölwechsel|после дегазации|滤油后", [1]),
        ("Sampled before degassing|pre-degassing|vor der Entgasung|脱气前|degassed 2024-03-01", [2]),
        ("Recommend degassing|not degassed|to be degassed|Degas oil|resample after degassing|degassed?", []),
        (
            "oil changed in 2015|no desgasificado|Entgasung empfohlen|建议滤油",
            [],
        ),
        ("oil filter changed|sample processed", []),
    ],
)
def test_remark_records_only_completed_degassing(read_files, remarks, expected):
    for remark in remarks.split("|"):
        assert find_degassed_indices(read_files, "Comments", ["", remark, "", ""]) == expected, remark


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["no", "Yes", "", "x"], [1, 3]), (["0", "1", "1", "1"], [1]), (["2024-02-20"] * 4, [2])],
)
def test_degassed_column_accepts_flags_and_dates(read_files, cells, expected):
    assert find_degassed_indices(read_files, "Degassed", cells) == expected


def test_degassing_only_row_applies_to_next_file(read_files):
    header = f"Unit,Date,{GAS_HEADER},Note"
    actual = read_files(
        [header, f"A,2024-01-01,{GAS_VALUES},", "A,2024-02-01,,,,,,degassed"],
        [header, f"A,2024-03-01,{GAS_VALUES},"],
    )
    assert [(oil_test.error, oil_test.is_degassed) for oil_test in actual.raw] == [("", False), ("", True)]


@pytest.mark.parametrize(
    ("noise_std", "interval_hours", "expected_ids"), [(0.05, -6, {"file0"}), (1, 6, {""}), (0.05, 2000, {""})]
)
def test_unnamed_table_is_one_transformer_only_if_monitor_log(
    read_files, noise_std, interval_hours, expected_ids
):
    gases = 20 * np.random.default_rng(0).lognormal(0, noise_std, (30, 5))
    times = [datetime(2024, 1, 20, 14, 30) + timedelta(hours=interval_hours * index) for index in range(30)]
    rows = [
        f"{time:%d/%m/%Y %I:%M %p},{','.join(map(str, row))}" for time, row in zip(times, gases, strict=True)
    ]
    actual = read_files([f"Timestamp,{GAS_HEADER}", *rows]).raw
    assert ({oil_test.transformer_id for oil_test in actual}, actual[0].hour) == (expected_ids, 14.5)


def test_real_monitor_log_is_read_as_one_transformer(real_dataset):
    actual = PAPER.read_unlabelled(real_dataset("dga/monitor")).raw
    assert (len(actual), {oil_test.transformer_id for oil_test in actual}) == (3884, {"U5A"})
    assert (actual[0].day, actual[0].gases[:7]) == (date(2025, 6, 1), (8.8, 10.7, 8.2, 3.5, 0, 1089.9, 4506))
    assert all(oil_test.day and not oil_test.warning for oil_test in actual)
