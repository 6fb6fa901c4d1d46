import openpyxl
import pytest

from common.cli.predict import check_output_path
from common.data.tables.equipment_id import EquipmentId
from common.errors import UserError
from papers.oilwell.data.well_files import read_wells
from papers.oilwell.data.wells import parse_well
from papers.oilwell.paper import PAPER
from tests.papers.oilwell.data.test_read import make_signals, write_rows

RODS = [{"diameter_in": 0.875, "length_m": 400}, {"diameter_in": 0.75, "length_m": 600}]
WELLS = {
    "a-1": parse_well({"strokes_per_min": 6.5, "plunger_diameter_mm": 44, "rods_top_down": RODS}),
    "7": parse_well({"strokes_per_min": 4, "plunger_diameter_mm": 57, "rods_top_down": RODS[1:]}),
}
KEYS = "well", "strokes_per_min", "plunger_diameter_mm", "diameter_in", "length_m"
TAPERS = [("A-1", 6.5, 44, 0.875, 400), ("", "", "", 0.75, 600), ("007", 4, 57, 0.75, 600)]
ROWS = [("A-1", 6.5, 44, "7/8", 400, '3/4"', 600), ("007", 4, 57, 0.75, 600, 0, 0)]
CARDS = [
    ("well", "position_m", "load_kN"),
    *((well, *point) for well in ("A-1", "7", "B") for point in make_signals().T),
]
SHEETS = {
    "the keys": [KEYS, *TAPERS],
    "a title, a row of units and a total": [
        ["Rod strings, March"],
        ("Well Name", "SPM", "Pump size", "Rod diameter", "Rod length"),
        ("", "", "mm", "in", "m"),
        *TAPERS,
        ("Total", "", "", "", 1600),
    ],
    "tapers by number": [
        (*KEYS, "Taper"),
        ("A-1", 6.5, 44, 0.75, 600, 2),
        (*TAPERS[2], 1),
        (*TAPERS[0], 1),
    ],
    "a row for each well": [
        (
            "Well",
            "SPM",
            "Plunger diameter (mm)",
            *(f"Rod {taper} {key}" for taper in "12" for key in KEYS[3:]),
        ),
        *ROWS,
    ],
    "chinese": [
        (
            "井号",
            "冲次",
            "泵径(mm)",
            *(f"{taper}级{key}" for taper in "一二" for key in ("杆径(in)", "杆长(m)")),
        ),
        *ROWS,
    ],
    "russian": [
        ("Скважина", "Число качаний", "Диаметр плунжера, мм", "Диаметр штанг, дюйм", "Длина штанг, м"),
        *TAPERS,
    ],
    "spanish": [
        ("Pozo", "SPM", "Diámetro de bomba (mm)", "Diámetro de varilla (pulg)", "Longitud (m)"),
        *TAPERS,
    ],
}


@pytest.mark.parametrize("layout", SHEETS)
def test_well_sheet_matches_equivalent_well_file(layout, tmp_path):
    assert read_wells(write_rows(tmp_path / "rods.csv", SHEETS[layout])).wells == {
        EquipmentId(name="A-1"): WELLS["a-1"],
        EquipmentId(name="007"): WELLS["7"],
    }


def test_well_data_is_found_in_card_directory_or_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    sheets = CARDS, [row[:3] for row in (KEYS, *TAPERS)], [(row[0], *row[3:]) for row in (KEYS, *TAPERS)]
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "field.xlsx")
    write_rows(tmp_path / "directory/wells.csv", SHEETS["the keys"])
    table = write_rows(tmp_path / "directory/cards.csv", CARDS)
    for path in (tmp_path / "field.xlsx", table, table.parent):
        samples = PAPER.read_unlabelled(path)
        assert [card.well for card in samples.raw] == [*WELLS.values(), None]
        assert "no rods for 1 well, such as: B" in samples.notes[0]


def test_columns_option_maps_well_sheet_headers(tmp_path):
    wells = write_rows(tmp_path / "rods.csv", [("well", "spm", "Dp", "D", "L"), *TAPERS])
    paper = PAPER.with_options(well=str(wells), columns="plunger_diameter_mm=Dp,diameter_in=D,length_m=5")
    assert paper.read_unlabelled(write_rows(tmp_path / "cards.csv", CARDS)).raw[0].well == WELLS["a-1"]


def test_card_speed_overrides_well_speed(tmp_path):
    write_rows(tmp_path / "wells.csv", [KEYS, *TAPERS, ("B", "", 44, 0.75, 600)])
    rows = [(*CARDS[0], "spm"), *((*row, 9 if row[0] == "7" else "") for row in CARDS[1:])]
    first, second, third = PAPER.read_unlabelled(write_rows(tmp_path / "cards.csv", rows)).raw
    assert (first.well.strokes_per_min, second.well.strokes_per_min, third.well) == (6.5, 9, None)
    assert "strokes_per_min" in third.warning


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [(*KEYS[:4], "Rod length"), *TAPERS],
            "Rod length names no unit; rename it to length_ft or length_m",
        ),
        ([KEYS, TAPERS[0], ("A-1", 8, 44, 0.75, 600)], "well A-1: strokes_per_min is both 6.5 and 8"),
        ([KEYS, ("A-1", 6, 44, 22, 400)], "well A-1: diameter_in is 22, and must be from"),
        ([("well", "operator"), ("A-1", "us")], "no column for diameter_in, length_ft; its headers are"),
    ],
)
def test_invalid_well_sheet_raises_error(rows, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_wells(write_rows(tmp_path / "rods.csv", rows))


def test_output_may_replace_predictions_but_not_well_data(tmp_path):
    cards = [write_rows(tmp_path / "cards.csv", CARDS)]
    header = ("id", "label", "confidence", "status", "note", "well", "strokes_per_min")
    output_path = write_rows(tmp_path / "wells.csv", [header, (1, "normal", 0.9, "ok", "", "A", 6)])
    check_output_path(output_path, PAPER, cards)
    with pytest.raises(UserError, match="which `predict` did not write"):
        check_output_path(write_rows(output_path, SHEETS["the keys"]), PAPER, cards)
