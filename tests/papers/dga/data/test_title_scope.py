"""Tests that a title, a footnote or a row of units applies only to its own samples."""

import pytest

from papers.dga.data.equipment import NATURAL_ESTER

HEADER = "Date,H2,CH4,C2H6,C2H4,C2H2"
FIRST_ROW = "2024-01-10,10,5,4,3,0"
SECOND_ROW = "2024-06-10,310,60,12,90,280"


def get_hydrogen_values(samples):
    return [sample.gases[0] for sample in samples.raw]


@pytest.mark.parametrize(
    "other_table",
    [
        ["Furans:", "All values in ppb"],
        ["Transformer,2-FAL,5-HMF", "Units: ppb"],
    ],
)
def test_unit_of_another_table_converts_no_gas(read_files, other_table):
    samples = read_files([HEADER, FIRST_ROW, SECOND_ROW, "", *other_table])
    assert get_hydrogen_values(samples) == [10, 310]


def test_fluid_is_not_inherited_by_the_next_transformer(read_files):
    first_block = ["Fluid: FR3", "Transformer: T1", HEADER, FIRST_ROW]
    samples = read_files([*first_block, "", "Transformer: T2", HEADER, SECOND_ROW])
    assert [sample.fluid == NATURAL_ESTER for sample in samples.raw] == [True, False]


def test_title_without_colon_starts_the_next_transformer(read_files):
    samples = read_files(["Transformer: West", HEADER, FIRST_ROW, "Transformer East", HEADER, SECOND_ROW])
    assert [sample.transformer_id for sample in samples.raw] == ["West", "East"]


def test_title_of_keys_and_values_in_adjacent_cells_is_read(read_files):
    samples = read_files(["Substation,S1,Transformer,T1,Fluid,FR3", HEADER, FIRST_ROW])
    assert [(sample.transformer_id, sample.fluid) for sample in samples.raw] == [("S1 / T1", NATURAL_ESTER)]


def test_separator_and_quotes_inside_a_quoted_name_are_kept(read_files):
    samples = read_files([f"Transformer,{HEADER}", f'"T1, ""East""",{FIRST_ROW}'])
    assert [sample.transformer_id for sample in samples.raw] == ['T1, "East"']
