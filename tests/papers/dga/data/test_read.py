import csv
import math
from collections import Counter
from datetime import date

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from common.data.dataset import open_data
from common.data.tables.columns import match_header
from common.errors import UserError
from papers.dga.data.labels import resolve_class_name
from papers.dga.data.read import read_oil_tests
from papers.dga.data.schema import GAS_SCHEMA
from papers.dga.paper import PAPER
from papers.dga.standards.gases import FAULT_GASES

HEADER = "H2,CH4,C2H6,C2H4,C2H2"
HEADER_VARIANTS = [
    FAULT_GASES,
    ("h2 (ppm)", "ch4 [µL/L]", "C2H6_ppm", "c2h4, uL/L", " C2H2 ppmv "),
    ("氢气H2", "甲烷(CH4)", "乙烷含量", "乙烯（μL/L）", "乙炔"),
    ("H₂", "CH₄", "C₂H₆", "C₂H₄", "C₂H₂"),
    ("Hydrogen", "METHANE", "Ethane (C2H6)", "Ethylene", "Acethylene"),
    ("Hidrógeno (ppm)", "Metano", "Etano disuelto", "Etileno (C2H4)", "ACETILENO"),
    ("Hidrogênio", "Teor de metano", "Etano", "Eteno", "Acetileno"),
    ("Hydrogène", "Méthane", "ETHANE", "Teneur en éthylène", "Acétylène"),
    ("Wasserstoff", "Methan", "Äthan", "Ethen [µl/l]", "Ethin"),
    ("Водород, мкл/л", "Метан (СН4)", "Этан", "Этилен", "Ацетилен"),
    ("Н2", "СН4", "С2Н6", "С2H4", "C₂Н₂"),  # These are Cyrillic letters.
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture
def read_text(tmp_path):
    def read_table_text(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_oil_tests(tmp_path / "table.csv").raw

    return read_table_text


@given(
    rows=st.lists(
        st.tuples(*[st.integers(0, 10**6).map(lambda number: number / 100)] * 5), min_size=1, max_size=6
    ),
    headers=st.sampled_from(HEADER_VARIANTS),
    order=st.permutations(range(5)),
    separator=st.sampled_from(",;\t|"),
    decimal_mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030", "xlsx"]),
    title=st.sampled_from([[], [["Oil tests; H2, CH4 and others"], []], [["变压器油色谱报告"]]]),
    is_transposed=st.booleans(),
)
def test_table_reads_identically_in_every_format(
    directory, rows, headers, order, separator, decimal_mark, encoding, title, is_transposed
):
    assume(encoding != "gb18030" or headers in HEADER_VARIANTS[:5])  # GB18030 is used only for Chinese.
    cells = (
        rows
        if encoding == "xlsx"
        else [[f"{value:.2f}".replace(".", decimal_mark) for value in row] for row in rows]
    )
    grid = [[line[index] for index in order] for line in (headers, *cells)]
    grid = [*title, *(zip(*grid, strict=True) if is_transposed else grid), []]
    path = directory / ("table.xlsx" if encoding == "xlsx" else "table.csv")
    if encoding == "xlsx":
        workbook = openpyxl.Workbook()
        for line in grid:
            workbook.active.append(line)
        workbook.save(path)
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(grid)
    samples = read_oil_tests(path)
    assert [oil_test.gases[:5] for oil_test in samples.raw] == rows
    assert samples.ids == [str(number + 1) for number in range(len(rows))]


def test_workbook_with_merged_cells_and_several_sheets_is_read(tmp_path):
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("second")):
        for row in (
            [],
            [None, "Unit", *FAULT_GASES],
            [None, sheet.title, 1, 2, 3, 4, 5],
            [None, None, 6, 7, 8, 9, 10],
        ):
            sheet.append(row)
        sheet.merge_cells("B3:B4")
    workbook.create_sheet("notes").append(["H2", "is hydrogen"])
    workbook.save(tmp_path / "fleet.xlsx")
    assert [oil_test.transformer_id for oil_test in read_oil_tests(tmp_path / "fleet.xlsx").raw] == [
        "Sheet"
    ] * 2 + ["second"] * 2


def test_below_detection_is_zero_and_blank_is_nan(read_text):
    undetected, blank = read_text(f"{HEADER}\n<1,ND,-,< 0.5,未检出\n5,,n/a,7 ppm,>100")
    assert undetected.gases[:5] == (0, 0, 0, 0, 0)
    assert blank.gases[:5] == pytest.approx((5, math.nan, math.nan, 7, 100), nan_ok=True)
    assert not undetected.error and not blank.error


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        ("1,2,-3,4,5", "C2H6: -3 ppm is outside the plausible range"),
        ('"1,200",2,3,4,5', "H2: '1,200' could be 1.2 or 1200"),
        ("1,200,2,3,4,5", "6 cells"),
        ("1,2,3,4,high", "C2H2: 'high' is not a number"),
        ("n/a,n/a,,,", "none of the five"),
    ],
)
def test_invalid_value_affects_only_its_row(read_text, row, expected_error):
    invalid, valid = read_text(f"{HEADER}\n{row}\n1,2,3,4,5")
    assert expected_error in invalid.error
    assert not valid.error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("H2,CH4,C2H6,C2H4\n1,2,3,4", "no column for C2H2"),
        ("H2 %,CH4 %,C2H6 %,C2H4 %,C2H2 %\n1,2,3,4,90", "percentages"),
        (f"{HEADER},Hydrogen\n1,2,3,4,5,6", "two columns for H2"),
        (HEADER, "no samples"),
        ("a,b\n1,2", "no column for H2.*'a', 'b'.*--columns"),
        (f'{HEADER},note\n1,2,3,4,5,"open\n1,2,3,4,5,\n1,2,3,4,5,\n', "never closed"),
    ],
)
def test_unusable_table_raises_error_with_cause(read_text, text, message):
    with pytest.raises(UserError, match=message):
        read_text(text)


def test_corrupt_and_oversized_files_are_rejected(read_text, tmp_path, monkeypatch):
    (tmp_path / "cut.xlsx").write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(UserError, match="not a readable workbook"):
        read_oil_tests(tmp_path / "cut.xlsx")
    monkeypatch.setattr("papers.dga.data.read.GAS_SCHEMA", GAS_SCHEMA.model_copy(update={"max_row_count": 2}))
    with pytest.raises(UserError, match="limit of 2 rows"):
        read_text(HEADER + "\n1,2,3,4,5" * 3)


def test_unit_header_total_and_footnote_rows_are_skipped(read_text):
    text = f"id,{HEADER}\n,ppb,ppm,ppm,ppm,ppm\na,1000,2,3,4,5\nid,{HEADER}\nAverage,1,2,3,4,5\nA note"
    assert [oil_test.gases[:5] for oil_test in read_text(text)] == [(1, 2, 3, 4, 5)]
    assert (
        len(read_text(f"id,{HEADER}\n,-,-,-,-,-\na,-,-,-,-,-")) == len(read_text(f"{HEADER}\n-,-,-,-,-")) == 1
    )


def test_accented_utf_8_is_not_decoded_as_chinese(read_text):
    assert read_text(f"unit,{HEADER}\nSaë Férô,1,2,3,4,5")[0].transformer_id == "Saë Férô"


@pytest.mark.parametrize("header", ["CH4/H2", "H2O", "C2H2 ppm/day", "H2 limit", "CO2/CO", "Total gas"])
def test_ratio_rate_and_limit_headers_match_no_gas(header):
    assert match_header(header, GAS_SCHEMA).role == ""


def test_sample_metadata_columns_are_parsed(read_text):
    header = f"Transformer,Sample date,Year built,Voltage (kV),O2 (%),Nitrogen,Carbon monoxide,{HEADER}"
    (oil_test,) = read_text(f"{header}\nT 1,31/01/2020,2005,400/132,1,50000,300,1,2,3,4,5")
    assert (oil_test.transformer_id, oil_test.day, oil_test.age, oil_test.kilovolts) == (
        "T 1",
        date(2020, 1, 31),
        15,
        400,
    )
    assert (oil_test.o2_n2, oil_test.gases[5]) == (0.2, 300)


def test_chinese_labels_and_iec_codes_map_to_classes():
    labels = ["正常", "局部放电", "d1", "高能放电", "T1", "t2", "中温过热", "T3", "moisture"]
    assert list(map(resolve_class_name, labels)) == [
        "normal",
        "PD",
        "D1",
        "D2",
        "T12",
        "T12",
        "T12",
        "T3",
        "moisture",
    ]


def test_training_data_groups_transformers_and_near_duplicates(tmp_path):
    rows = [
        "A,100,1,1,1,0,PD",
        "a,900,9,1,1,0,PD",
        ",901,9,1,1,0,PD",
        ",5,5,5,5,0,N",
        ",5,,5,5,0,N",
        ",6,7,5,5,0,",
    ]
    (tmp_path / "mine.csv").write_text("\n".join([f"unit,{HEADER},fault", *rows]))
    data = open_data(PAPER, str(tmp_path / "mine.csv"))
    assert data.groups.tolist() == [0, 0, 0, 1]
    assert len(data.samples.notes) == 2


def test_built_in_datasets_have_expected_contents(real_dataset):
    real_dataset("dga/literature")
    counts = Counter(open_data(PAPER, "literature").samples.targets)
    assert counts == {"normal": 184, "PD": 73, "D1": 120, "D2": 155, "T12": 146, "T3": 165}
    duplicate_digests = set(open_data(PAPER, "literature").digests) & set(
        open_data(PAPER, "iec-tc10").digests
    )
    assert len(duplicate_digests) > 100  # `evaluate` excludes these duplicates by digest.
    fleet = read_oil_tests(real_dataset("dga/fleet")).raw
    assert fleet[0].gases == (2845, 7406, 5467, 16684, 7, 32, 1344, 5860, 27842)
    assert (len(fleet), sum(not any(oil_test.gases[:5]) for oil_test in fleet)) == (470, 30)
    assert not any(oil_test.error or oil_test.warning for oil_test in fleet)


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "Equipo;Fecha;Monóxido de carbono;Dióxido de carbono (% en volumen)"),
        ("cp1252", "Equipamento;Data da coleta;Monóxido de carbono;Gás carbônico (%)"),
        ("cp1252", "Transformateur;Date de prélèvement;Monoxyde de carbone;Dioxyde de carbone (% vol.)"),
        ("cp1252", "Trafo;Entnahmedatum;Kohlenmonoxid;Kohlendioxid (Vol.-%)"),
        ("cp1251", "Трансформатор;Дата отбора;Оксид углерода (СО);СО2, % об."),
        ("gb18030", "設備名稱;取樣日期;一氧化碳;二氧化碳(%)"),
    ],
)
def test_metadata_headers_are_recognized_in_other_languages(read_files, encoding, header):
    lines = [f"{header};{HEADER.replace(',', ';')}", "T1;31.01.2024;300;0,2;1;2;3;4;5"]
    (oil_test,) = read_files(lines, encoding=encoding).raw
    assert (oil_test.transformer_id, oil_test.day, oil_test.gases[5:7]) == (
        "T1",
        date(2024, 1, 31),
        (300, 2000),
    )


@pytest.mark.parametrize(
    ("role", "headers"),
    [
        ("unit", "XFMR_CODE|EquipmentRef|N° transformateur|Código de equipo|Наименование оборудования"),
        ("serial", "TRANSFORMER_SERIAL_NUMBER|Serial number of the unit"),
        ("date", "Date taken|OIL_SAMPLE_DT|Fecha de toma de muestra|Datum der Probenahme"),
        ("H2", "HydrogenPpm|H2Value|H2 (LOD 5 ppm)"),
        ("detection_limit_H2", "H2 LOD"),
        ("", "Next sample date|Transformer rating|Previous serial number|Sample data"),
    ],
)
def test_compound_headers_match_their_role(role, headers):
    assert {match_header(header, GAS_SCHEMA).role for header in headers.split("|")} == {role}


def test_unrecognized_date_column_gets_note(read_files):
    samples = read_files([f"Unit,Due,{HEADER}", "A,2024-01-31,1,2,3,4,5"])
    assert samples.raw[0].day is None and "--columns date=2" in samples.notes[0]


def test_label_variants_are_merged_or_reported(tmp_path):
    labels = ["高溫過熱", "Т3", "屮低温过热", "Descargas parciales", "arcingg", "moisture", "moistur"]
    (tmp_path / "t.csv").write_text(
        "\n".join([f"{HEADER},label", *(f"1,2,3,4,5,{label}" for label in labels)]), "utf-8"
    )
    samples = PAPER.read(tmp_path / "t.csv")
    assert samples.targets[:4] == ["T3", "T3", "T12", "PD"]
    assert [note.split("'")[1::2] for note in samples.notes if "nearly" in note] == [
        ["arcingg", "arcing"],
        ["moistur", "moisture"],
    ]
