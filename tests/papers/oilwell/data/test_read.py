import csv
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.dataset import open_data
from common.errors import UnreadableError, UserError
from papers.oilwell.data.cards import clean_card, resample_cards
from papers.oilwell.paper import PAPER


def make_signals(point_count=40, phase=0.0, amplitude=10):
    """Return the position in m and the load in kN of a card, as two rows."""
    angle = np.linspace(0, 2 * np.pi, point_count, endpoint=False)
    load = 40 + amplitude * np.tanh(3 * np.sin(angle + 0.2)) + np.sin(7 * angle + phase)
    return np.array([1.5 - 1.5 * np.cos(angle), load]).round(2)


METRIC_PAPER = PAPER.with_options(units="m,kN")
CARDS = {"a": make_signals(), "b": make_signals(30, 1, 6)}
LONG_ROWS = [
    (name, number, *point) for name, card in CARDS.items() for number, point in enumerate(card.T.tolist(), 1)
]
HEADER = "card_id", "point", "position", "load"


def write_rows(path, rows, **csv_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **csv_options).writerows(rows)
    return path


def pad_signal(signal, pad_value):
    return [*signal.tolist(), *[pad_value] * (45 - len(signal))]


def build_wide_rows(pad_value):
    return [
        ["id", *(f"{name}{index}" for name in "xy" for index in range(45))],
        *(
            [name, *pad_signal(card[0], pad_value), *pad_signal(card[1], pad_value)]
            for name, card in CARDS.items()
        ),
    ]


TABLES = {
    "long": [HEADER, *LONG_ROWS],
    "shuffled": [
        HEADER,
        *(LONG_ROWS[index] for index in np.random.default_rng(0).permutation(len(LONG_ROWS))),
    ],
    "id on the first row": [
        HEADER,
        *((name * (number == 1), number, x, y) for name, number, x, y in LONG_ROWS),
    ],
    "no id, but points that restart": [HEADER[1:], *(row[1:] for row in LONG_ROWS)],
    "title and units row": [
        ["Survey"],
        [],
        ("Card No.", "PT", "Displacement", "LOAD"),
        ("", "", "m", "kN"),
        *LONG_ROWS,
    ],
    "chinese": [("功图编号", "序号", "位移(m)", "载荷（kN）"), *LONG_ROWS],
    "millimetres": [
        ("card", "load_N", "position [mm]"),
        *((card_id, y * 1000, x * 1000) for card_id, _, x, y in LONG_ROWS),
    ],
    "other columns": [
        ("card", "load_max", "position", "load", "pump_load"),
        *((card_id, 9, x, y, 1) for card_id, _, x, y in LONG_ROWS),
    ],
    "by time": [
        ("card", "time (s)", "position", "load"),
        *((card_id, number / 4, x, y) for card_id, number, x, y in LONG_ROWS[::-1]),
    ],
    "stroke for position": [
        ("card", "Stroke (m)", "load"),
        *((card_id, x, y) for card_id, _, x, y in LONG_ROWS),
    ],
    "by date": [
        ("date", "position", "load"),
        *((f"2024-05-0{1 + (card_id == 'b')}", x, y) for card_id, _, x, y in LONG_ROWS),
    ],
    "wide, blank ends": build_wide_rows(""),
    "wide, zero padding": build_wide_rows(0),
    "lists": [
        ("id", "position", "load"),
        *((name, *map(json.dumps, card.tolist())) for name, card in CARDS.items()),
    ],
}


def assert_expected_cards(samples):
    assert [card.error for card in samples.raw] == ["", ""]
    for card, expected in zip(
        sorted(samples.raw, key=lambda card: -len(card.load)), CARDS.values(), strict=True
    ):
        np.testing.assert_allclose((card.position, card.load), expected)
        assert card.units.is_known


@pytest.mark.parametrize("layout", TABLES)
def test_every_layout_gives_same_cards(layout, tmp_path):
    assert_expected_cards(METRIC_PAPER.read_unlabelled(write_rows(tmp_path / "cards.csv", TABLES[layout])))
    workbook = openpyxl.Workbook()
    for row in TABLES[layout]:
        workbook.active.append(list(row))
    workbook.save(tmp_path / "cards.xlsx")
    assert_expected_cards(METRIC_PAPER.read_unlabelled(tmp_path / "cards.xlsx"))


def test_reader_accepts_decimal_commas_ts_files_and_directories(tmp_path):
    comma_rows = [[str(cell).replace(".", ",") for cell in row] for row in TABLES["long"]]
    assert_expected_cards(
        METRIC_PAPER.read_unlabelled(write_rows(tmp_path / "cards.csv", comma_rows, delimiter=";"))
    )
    lines = [
        ":".join([*(",".join(map(str, pad_signal(signal, 0))) for signal in card), name])
        for name, card in CARDS.items()
    ]
    (tmp_path / "cards.ts").write_text("\n".join(["# note", "@classLabel true a b", "@data", *lines]))
    for name, card in CARDS.items():
        write_rows(tmp_path / "files" / name / f"well {name}" / "1.csv", [("position", "load"), *card.T])
    for path in (tmp_path / "cards.ts", tmp_path / "files"):
        assert_expected_cards(samples := METRIC_PAPER.read(path))
        assert samples.targets == ["a", "b"]
    assert samples.groups == ["wella", "wellb"]


@given(st.integers(12, 300), st.integers(0, 299), st.booleans(), st.booleans(), st.integers(0, 60), st.data())
def test_resampling_is_invariant_to_start_direction_duplicates_and_padding(
    points, start, is_reversed, is_closed, padding, data
):
    card = make_signals(points)
    stored = np.roll(card, start, 1)[:, :: -1 if is_reversed else 1]
    stored = np.repeat(stored, data.draw(st.lists(st.integers(1, 2), min_size=points, max_size=points)), 1)
    stored = np.hstack([stored, stored[:, :is_closed], np.zeros((2, padding))])
    np.testing.assert_allclose(resample_cards([clean_card(*stored)[:2]]), resample_cards([card]), atol=1e-9)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (make_signals() * [[1], [0]] + 5, "the load is constant"),
        (make_signals() * [[0], [1]], "the position is constant"),
        (make_signals() * [[1], [np.nan]], "the load is missing"),
        (make_signals() * 0, "missing or 0"),
        (make_signals()[:, :3], "needs 4 to"),
        (make_signals()[:, :20], "part of the card is missing"),
        (np.tile(make_signals(), 3), "rises and falls 3 times"),
    ],
)
def test_clean_card_rejects_invalid_stroke(card, message):
    with pytest.raises(UnreadableError, match=message):
        clean_card(*card)


def test_invalid_cell_fails_only_its_card_and_blank_cell_is_interpolated(tmp_path):
    rows = [list(row) for row in TABLES["long"]]
    rows[12][3] = ""
    rows[50][2] = "oops"
    first, second = PAPER.read_unlabelled(write_rows(tmp_path / "cards.csv", rows)).raw
    assert "interpolated" in first.warning
    assert first.load[11] == pytest.approx(CARDS["a"][1, [10, 12]].mean())
    assert second.error == "position: 'oops' is not a number"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "b"), (1, 2)], "no column for position, load; its headers are .a., .b."),
        ([("position", "weight"), (1, 2)], "no column for load"),
        ([("position", "load", "Load (lbf)"), (1, 2, 3)], "two columns for load"),
        ([("position", "load")], "holds no card"),
        (TABLES["long"], "has no labels"),
    ],
)
def test_invalid_file_error_names_cause(rows, message, tmp_path):
    with pytest.raises(UserError, match=message):
        PAPER.read(write_rows(tmp_path / "cards.csv", rows))


def test_units_are_never_guessed(tmp_path):
    points = (make_signals() * [[1 / 0.0254], [224.80894]]).T

    def read_card(header, **options):
        return (
            PAPER.with_options(**options)
            .read_unlabelled(write_rows(tmp_path / "card.csv", [header, *points]))
            .raw[0]
        )

    assert not read_card(("position", "load")).units.is_known
    assert not read_card(("position (in)", "load (tons)")).units.is_known
    assert "are those its units?" in read_card(("position_m", "load_kn")).error
    card = read_card(("position", "load"), units="in,lb")
    np.testing.assert_allclose((card.position, card.load), make_signals(), rtol=1e-6)
    with pytest.raises(UserError, match="such as in,lbf"):
        read_card(("position", "load"), units="imperial")


def test_oilfield_is_unpadded_and_grouped_by_near_duplicates(real_dataset):
    real_dataset("oilwell/oilfield")
    data = open_data(PAPER, "oilfield")
    assert (len(data.samples), len(data.outputs)) == (1200, 12)
    bottom_bump_cards = [
        c for c, label in zip(data.samples.raw, data.samples.targets, strict=True) if "DOWN" in label
    ]
    assert all(len(card.load) <= 200 and card.load.min() > 0 for card in bottom_bump_cards)
    assert not any(card.error for card in data.samples.raw)
    assert 880 < data.groups.max() < 930


def test_timestamp_change_within_stroke_does_not_split_card(tmp_path):
    rows = [(f"2024-05-01 10:00:{n // 5:02}", *point) for n, point in enumerate(make_signals().T)]
    (card,) = PAPER.read_unlabelled(
        write_rows(tmp_path / "card.csv", [("timestamp", "position", "load"), *rows])
    ).raw
    np.testing.assert_allclose((card.position, card.load), make_signals())


def test_outlier_is_interpolated_with_warning():
    signals = make_signals()
    signals[1, 9] = -9999
    _, load, warning = clean_card(*signals)
    assert "wild" in warning
    assert load[9] == pytest.approx(make_signals()[1, [8, 10]].mean())


def test_surface_card_without_rod_weight_gets_pump_card_warning(tmp_path):
    path = write_rows(tmp_path / "pump.csv", [("position", "load"), *(make_signals() - [[0], [30]]).T])
    assert "pump_position" in PAPER.read_unlabelled(path).raw[0].warning


def test_card_never_gets_rods_of_another_well(tmp_path):
    well = "strokes_per_min: {}\nrods_top_down: [{{diameter_in: 1, length_ft: 3000}}]"
    (tmp_path / "wells").mkdir()
    (tmp_path / "wells/A.yaml").write_text(well.format(5))
    unnamed_card_path = write_rows(tmp_path / "card.csv", [("position", "load"), *make_signals().T])
    assert (
        PAPER.with_options(well=str(tmp_path / "wells")).read_unlabelled(unnamed_card_path).raw[0].well
        is None
    )

    rows = [
        (name * (copy_index + number == 1), f"{name}{copy_index}", x, y)
        for well_name in "ab"
        for copy_index in (0, 1)
        for name, number, x, y in LONG_ROWS
        if name == well_name
    ]
    table = write_rows(tmp_path / "cards.csv", [("well", "card_id", "position", "load"), *rows])
    with pytest.raises(UserError, match="several wells"):
        PAPER.with_options(well=str(tmp_path / "wells/A.yaml")).read_unlabelled(table)
    (tmp_path / "wells/B.yaml").write_text(well.format(7))
    cards = PAPER.with_options(well=str(tmp_path / "wells")).read_unlabelled(table).raw
    assert [card.well.strokes_per_min for card in cards] == [5, 5, 7, 7]


@pytest.mark.parametrize(
    ("rods", "message"),
    [
        ("[{diameter_in: 1, length_ft: 4,375}]", "a comma splits a number"),
        ("[{diameter_in: 1, length_ft: 900, diameter_in: 0.75}]", "key is repeated"),
        ("[{diameter_in: 1, length_ft: 900, material: fiberglass}]", "needs its modulus"),
        (
            "[{diameter_in: 1, length_ft: 900}]\ncasing_pressure_psi: 5\ndamping_factor: 1",
            "key damping_factor",
        ),
    ],
)
def test_malformed_well_file_raises_error(rods, message, tmp_path):
    (tmp_path / "well.yaml").write_text(f"strokes_per_min: 6\nrods_top_down: {rods}")
    with pytest.raises(UserError, match=message):
        PAPER.read_unlabelled(write_rows(tmp_path / "cards.csv", TABLES["long"]))
