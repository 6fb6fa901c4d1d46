"""Tests of the detection of swapped ethane and ethylene columns."""

import numpy as np
import pytest

from papers.dga.data.labeled_data import read_literature
from papers.dga.data.read import read_oil_tests
from papers.dga.data.swapped_columns import detect_swapped_columns

HEADER = "Unit,H2,CH4,C2H6,C2H4,C2H2"
# This is an arcing fault with ethane and ethylene swapped.
SWAPPED_ARCING_ROW = "600,160,280,25,360"
NORMAL_ROW = "10,5,3,4,0"
STRAY_GASSING_ROW = "50,60,300,10,0"
SWAPPED_ORDER = [0, 1, 3, 2, 4]


def test_swapped_columns_warn_for_table_and_gassing_samples(read_files):
    lines = [HEADER, *(f"{name},{SWAPPED_ARCING_ROW}" for name in "ABC"), f"D,{NORMAL_ROW}"]
    samples = read_files(lines, [HEADER, f"E,{STRAY_GASSING_ROW}"])
    assert [bool(oil_test.warning) for oil_test in samples.raw] == [True, True, True, False, False]
    assert "file0.csv: ethane (C2H6) and ethylene (C2H4) may be exchanged: 3 of 3" in samples.notes[0]
    for columns in ("C2H6=C2H4,C2H4=C2H6", "C2H6=C2H6,C2H4=C2H4"):
        overridden = read_files(lines, columns=columns)
        assert not overridden.notes and not overridden.raw[0].warning


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *[f"A,{SWAPPED_ARCING_ROW}"] * 9],
        [HEADER, *(f"{name},{STRAY_GASSING_ROW}" for name in "ABCDEF")],
        [f"{HEADER},Fluid", *(f"{name},{SWAPPED_ARCING_ROW},FR3" for name in "ABC")],
    ],
    ids=["single transformer", "no acetylene", "natural ester"],
)
def test_high_ethane_alone_raises_no_warning(read_files, lines):
    assert not any(oil_test.warning for oil_test in read_files(lines).raw)


def test_real_tables_warn_only_with_columns_swapped(real_dataset):
    def get_fault_gases(samples):
        return np.array([oil_test.gases[:5] for oil_test in samples.raw])

    uncleaned_gases = get_fault_gases(read_oil_tests(real_dataset("dga/literature") / "data.xlsx"))
    valid_tables = (
        get_fault_gases(read_literature(real_dataset("dga/literature"))),
        get_fault_gases(read_oil_tests(real_dataset("dga/fleet"))),
    )
    for gases in (
        *valid_tables,
        uncleaned_gases[:107, SWAPPED_ORDER],
        uncleaned_gases[1223:1645, SWAPPED_ORDER],
    ):
        assert not detect_swapped_columns(gases, range(len(gases)))
        assert detect_swapped_columns(gases[:, SWAPPED_ORDER], range(len(gases)))
