"""The identity of wells and cards, and the validation of rod strings."""

from datetime import datetime

import numpy as np
import pytest

from common.errors import UserError
from papers.oilwell.data.well_files import read_wells
from papers.oilwell.paper import PAPER
from tests.papers.oilwell.data.test_read import make_signals
from tests.tables import write_csv, write_workbook

SIGNALS = ["Position (m)", "Load (kN)"]
POINTS = make_signals().T.tolist()
ROD_HEADER = ["Well", "SPM", "Rod diameter (in)", "Rod length (ft)"]


def build_rows(header, *keys):
    return [[*header, *SIGNALS], *([*key, *point] for key in keys for point in POINTS)]


@pytest.mark.parametrize(
    ("header", "keys", "expected"),
    [
        (["Lease", "Well No"], [["East", 1], ["West", 1], ["West", 2]], ["East / 1", "West / 1", "2"]),
        (["Field", "Lease", "Well"], [["A", "East", 1], ["B", "East", 1]], ["A / East / 1", "B / East / 1"]),
        (
            ["Well", "API No"],
            [[1, "42-001-00001"], [1, "42-001-00002"]],
            ["1 / 42-001-00001", "1 / 42-001-00002"],
        ),
    ],
)
def test_wells_with_same_name_are_distinguished_within_and_across_files(tmp_path, header, keys, expected):
    single_file_samples = PAPER.read_unlabelled(write_csv(tmp_path / "cards.csv", build_rows(header, *keys)))
    paths = [write_csv(tmp_path / f"{index}.csv", build_rows(header, key)) for index, key in enumerate(keys)]
    multi_file_samples = PAPER.concatenate_samples(list(map(PAPER.read_unlabelled, paths)))
    assert (
        [card.well_name for card in single_file_samples.raw]
        == [card.well_name for card in multi_file_samples.raw]
        == expected
    )


def test_well_data_is_matched_by_lease(tmp_path):
    write_csv(
        tmp_path / "wells.csv", [["Lease", *ROD_HEADER], ["East", 1, 5, 1, 3000], ["West", 1, 7, 1, 3000]]
    )
    rows = build_rows(["Lease", "Well"], ["West", 1], ["East", 1])
    cards = PAPER.read_unlabelled(write_csv(tmp_path / "cards.csv", rows)).raw
    assert [card.well.strokes_per_min for card in cards] == [7, 5]


@pytest.mark.parametrize(
    ("sheets", "expected"),
    [
        ({"A-7": build_rows([], []), "A-8": build_rows([], [])}, ["A-7", "A-8"]),
        ({"Card 1": build_rows([], []), "Sheet2": build_rows([], [])}, ["", ""]),
        ({name: build_rows(["Well"], [1]) for name in ("East", "West")}, ["East / 1", "West / 1"]),
        ({name: build_rows(["Well"], [1]) for name in ("January", "February")}, ["1", "1"]),
    ],
)
def test_sheet_names_identify_wells(tmp_path, sheets, expected):
    cards = PAPER.read_unlabelled(write_workbook(tmp_path / "cards.xlsx", sheets)).raw
    assert [card.well_name for card in cards] == expected


@pytest.mark.parametrize("repeats_header", [True, False])
@pytest.mark.parametrize("well", ["A-8", "8"])
def test_stacked_cards_use_their_preceding_titles(tmp_path, repeats_header, well):
    rows = [["Well", "A-7"], ["Date", "2025-03-01"], SIGNALS, *POINTS]
    rows += [["Well", well], ["Date", "2025-03-02"], ["SPM", 6.5], *[SIGNALS] * repeats_header, *POINTS]
    cards = PAPER.read_unlabelled(write_csv(tmp_path / "cards.csv", rows)).raw
    assert [(card.well_name, card.timestamp.day, card.strokes_per_min, card.error) for card in cards] == [
        ("A-7", 1, None, ""),
        (well, 2, 6.5, ""),
    ]


def test_card_number_may_repeat_each_day_and_card_date_precedes_test_date(tmp_path):
    rows = build_rows(
        ["Test Date", "Card Date", "Card No"], *(["2025-02-20", f"2025-03-0{day}", 1] for day in (1, 2))
    )
    cards = PAPER.read_unlabelled(write_csv(tmp_path / "cards.csv", rows)).raw
    assert [(card.timestamp, card.error) for card in cards] == [
        (datetime(2025, 3, day), "") for day in (1, 2)
    ]


def test_clock_that_ticks_within_a_numbered_card_does_not_split_it(tmp_path):
    rows = [[1, f"2025-03-01 10:0{index // 25}", *point] for index, point in enumerate(POINTS)]
    (card,) = PAPER.read_unlabelled(
        write_csv(tmp_path / "cards.csv", [["Card", "Date", *SIGNALS], *rows])
    ).raw
    assert len(card.load) == len(POINTS)


def test_upstroke_and_downstroke_columns_make_one_card(tmp_path):
    position = np.linspace(0, 2, 21)
    bulge = 10 * np.sin(position * np.pi / 2)
    rows = np.column_stack([position, 40 + bulge, 40 - bulge]).round(3).tolist()
    header = ["Position (m)", "Upstroke load (kN)", "Downstroke load (kN)"]
    (card,) = PAPER.read_unlabelled(write_csv(tmp_path / "cards.csv", [header, *rows])).raw
    assert (card.load.argmax(), card.load.max(), card.load.min(), card.error) == (10, 50, 30, "")


@pytest.mark.parametrize("length", [25, 3000])
def test_rod_count_multiplies_only_the_length_of_one_rod(tmp_path, length):
    path = write_csv(tmp_path / "rods.csv", [[*ROD_HEADER, "Qty"], ["A", 6, 0.875, length, 120]])
    (well,) = read_wells(path).wells.values()
    assert well.rods[0].length == pytest.approx(3000 * 0.3048)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROD_HEADER, ["A", 6, 0.875, 25], ["A", 6, 0.75, 25]], r"only 15 m \(50 ft\)"),
        ([ROD_HEADER, *[["A", 6, 0.875, 1500], ["A", 6, 0.75, 1500]] * 2], "thicker and then thinner"),
        (
            [
                [*ROD_HEADER, "Installed"],
                ["A", 6, 0.875, 3000, "2019-03-01"],
                ["A", 6, 0.875, 3100, "2024-05-01"],
            ],
            "from 2019-03-01 and 2024-05-01",
        ),
    ],
)
def test_implausible_rod_string_is_refused_with_its_cause(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read_wells(write_csv(tmp_path / "rods.csv", rows))
