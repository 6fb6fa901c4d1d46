"""Tests of transformer matching across files, and of `--dates` and `--columns`."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.tables.equipment_id import EquipmentId
from common.errors import UserError
from papers.dga.data.unit_matching import resolve_transformer_names
from papers.dga.standards.fluids import NATURAL_ESTER

GAS_HEADER = "H2,CH4,C2H6,C2H4,C2H2"
GAS_VALUES = "1,2,3,4,5"


def build_table(header, *rows):
    return [f"{header},Date,{GAS_HEADER}", *(f"{row},2024-01-31,{GAS_VALUES}" for row in rows)]


@pytest.mark.parametrize(
    ("files", "transformer_ids", "note"),
    [
        ([("Unit", "t 7"), ("Substation,Unit", "North,T7")], ["North / t 7"] * 2, "Joined"),
        ([("Serial", "11"), ("Unit,Serial", "A,11"), ("Site,Unit", "N,A")], ["N / A"] * 3, "Joined"),
        ([("Unit", "A"), ("Unit,Tank", "A,Main", "A,LTC")], ["A", "A", "A / LTC"], ""),
        ([("Unit,Tank", "A,LTC"), ("Unit,Tank", "A,OLTC")], ["A / LTC"] * 2, ""),
        ([("Unit,Serial", "A,11", "A,22", "B,33")], ["A / 11", "A / 22", "B"], ""),
        ([("Unit", "A"), ("Site,Unit", "N,A", "S,A")], ["A", "N / A", "S / A"], "any of N / A, S / A"),
        ([("Unit", "A"), ("Serial", "11")], ["A", "11"], "only a serial number"),
        ([("Unit", "T"), ("Unit,Phase", "T,A")], ["T", "T / A"], "have a phase"),
    ],
)  # fmt: skip
def test_transformers_are_matched_or_note_gives_reason(read_files, files, transformer_ids, note):
    samples = read_files(*(build_table(*file) for file in files))
    assert [oil_test.transformer_id.casefold().replace(" ", "") for oil_test in samples.raw] == [
        transformer_id.casefold().replace(" ", "") for transformer_id in transformer_ids
    ]
    assert note in " ".join(samples.notes) and bool(note) == bool(samples.notes)


EQUIPMENT_IDS = st.builds(
    EquipmentId,
    *(st.sampled_from(["", f"{prefix}1", f"{prefix}2"]) for prefix in "rsnxp"),
    part=st.sampled_from(["", "OLTC", "*"]),
    log_file=st.just(""),
)


@given(st.lists(EQUIPMENT_IDS, max_size=8))
def test_conflicting_equipment_ids_are_never_matched(equipment_ids):
    transformer_ids, _ = resolve_transformer_names(equipment_ids)
    assert transformer_ids == resolve_transformer_names(equipment_ids[::-1]).names
    for first_id in equipment_ids:
        for second_id in (
            second_id
            for second_id in equipment_ids
            if transformer_ids[first_id] and transformer_ids[first_id] == transformer_ids[second_id]
        ):
            assert all(
                first_field == second_field or not (first_field and second_field)
                for first_field, second_field in zip(first_id, second_id, strict=True)
            )


def test_fluid_carries_over_to_file_without_fluid_column(read_files):
    samples = read_files(build_table("Unit", "A", "B"), build_table("Unit,Fluid", "A,FR3"))
    assert [oil_test.fluid == NATURAL_ESTER for oil_test in samples.raw] == [True, False, True]


def test_dates_option_resolves_ambiguous_order(read_files):
    ambiguous_table = [f"Unit,Date,{GAS_HEADER}", f"A,1/6/2025,{GAS_VALUES}"]
    iso_table = build_table("Unit", "A")
    assert "--dates" in read_files(ambiguous_table).raw[0].warning
    assert read_files(ambiguous_table, iso_table, dates="mdy").raw[0].day == date(2025, 1, 6)
    with pytest.raises(UserError, match="no effect"):
        read_files(iso_table, dates="mdy").check_options()
    with pytest.raises(UserError, match=r"file0.csv: '31/1/2025' contradicts"):
        read_files([*ambiguous_table, f"A,31/1/2025,{GAS_VALUES}"], dates="mdy")


@pytest.mark.parametrize(
    ("lines", "columns"),
    [
        (["Kennung,Vodík (ppm),CH4,C2H6,C2H4,C2H2,H2", "A,1,2,3,4,5,9"], "unit=Kennung,H2=Vodík"),
        (["A,5,4,3,2,1"], "unit=1,H2=6,CH4=5,C2H6=4,C2H4=3,C2H2=2"),
        (["u,a,b,c,d,e", ",ppb,ppm,ppm,ppm,ppm", "A,1000,2,3,4,5"], "unit=u,h2=a,ch4=b,c2h6=c,c2h4=d,c2h2=e"),
        (
            ["u,what,much", *(f"A,{gas},{value}" for value, gas in enumerate(GAS_HEADER.split(","), 1))],
            "unit=u,gas=what,value=much",
        ),
    ],
)
def test_columns_option_assigns_unrecognized_headers(read_files, lines, columns):
    (oil_test,) = read_files(lines, columns=columns).raw
    assert (oil_test.transformer_id, oil_test.gases[:5]) == ("A", (1, 2, 3, 4, 5))
