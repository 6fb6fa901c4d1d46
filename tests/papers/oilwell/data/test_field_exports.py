"""Headers in four languages, `--columns`, rows that are not cards, dates, speeds and unused options."""

from datetime import datetime
from itertools import zip_longest

import cv2
import numpy as np
import pytest

from common.errors import UserError
from papers.oilwell.paper import PAPER
from tests.papers.oilwell.data.test_read import (
    CARDS,
    LONG_ROWS,
    TABLES,
    assert_expected_cards,
    make_signals,
    write_rows,
)

POINTS = make_signals().T.tolist()


@pytest.fixture
def read_rows(tmp_path):
    def read_samples(rows, **options):
        samples = PAPER.with_options(**options).read_unlabelled(write_rows(tmp_path / "cards.csv", rows))
        samples.check_options()
        return samples

    return read_samples


@pytest.mark.parametrize(
    "header",
    [
        ("Well Name", "Card Date", "SPM", "Polished Rod Position (m)", "Surface Load, kN"),
        ("井号", "采集时间", "冲次(次/分)", "悬点位移/m", "悬点载荷（千牛）"),
        ("№ скважины", "Дата замера", "Число качаний, 1/мин", "Перемещение штока, м", "Нагрузка на шток, кН"),
        ("Скв.", "Дата", "Частота качаний", "Lх_м", "Нагр_кН"),
        ("Pozo", "Fecha y hora", "Golpes por minuto", "Posición del vástago [m]", "Carga en kN"),
    ],
)
def test_reader_finds_well_timestamp_and_speed_in_any_language(header, read_rows):
    hours = {"a": "06", "b": "18"}
    speeds = {"a": 8, "b": 4.5}
    samples = read_rows(
        [
            header,
            *(
                ("W1", f"2025-03-01 {hours[card_id]}:00", speeds[card_id], x, y)
                for card_id, _, x, y in LONG_ROWS
            ),
        ]
    )
    assert_expected_cards(samples)
    assert [(card.well_name, card.timestamp, card.strokes_per_min) for card in samples.raw] == [
        ("W1", datetime(2025, 3, 1, 6), 8),
        ("W1", datetime(2025, 3, 1, 18), 4.5),
    ]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ([], "card_id=1,position=3,load=4"),
        ([("Run", "k", "S", "Fp")], "card_id=run,position=3,load=Fp"),
        ([("graph_id", "position", "length", "weight")], "position=length,load=weight"),
        ([("graph_id", "point_no", "x", "y")], ""),
    ],
)
def test_columns_option_accepts_header_or_number(header, columns, read_rows):
    assert_expected_cards(read_rows([*header, *LONG_ROWS], columns=columns, units="m,kN"))


def test_columns_option_keeps_unit_and_selects_pump_card(read_rows):
    (card,) = read_rows([("S (m)", "Fp_kN"), *POINTS], columns="position=S,pump_load=2").raw
    assert (card.is_downhole, card.units) == (True, ("m", "kN"))


def test_headerless_table_error_suggests_column_numbers(read_rows):
    with pytest.raises(UserError, match=r"no header.*--columns position=NUMBER,load=NUMBER"):
        read_rows(POINTS)


@pytest.mark.parametrize("layout", ["long", "wide, blank ends", "lists"])
@pytest.mark.parametrize("total_word", ["Total", "合计", "Итого:", "Promedio"])
def test_reader_skips_totals_separators_and_comments(layout, total_word, read_rows):
    header, *rows = TABLES[layout]
    separator = ["-----"] * len(header)
    total = [total_word, *[99] * (len(header) - 1)]
    middle_index = len(rows) // 2
    samples = read_rows(
        [header, separator, *rows[:middle_index], ["# checked"], *rows[middle_index:], separator, total],
        units="m,kN",
    )
    assert_expected_cards(samples)
    assert any(
        total_word in entry.content and entry.action == "it is a total" for entry in samples.read_report
    )


@pytest.mark.parametrize("line", ["(70 rows affected)", "END", "```", "Exported by the field office"])
def test_reader_skips_footer_line(line, read_rows):
    assert_expected_cards(read_rows([*TABLES["long"], [line]], units="m,kN"))


def test_numbered_column_pairs_with_whole_strokes_are_separate_cards(read_rows):
    first, second = (card.T.tolist() for card in CARDS.values())
    rows = [
        [*first_point, *second_point]
        for first_point, second_point in zip_longest(first, second, fillvalue=("", ""))
    ]
    samples = read_rows([("Position 1", "Load 1", "Position 2", "Load 2"), *rows], units="m,kN")
    assert_expected_cards(samples)
    assert samples.ids == ["1", "2"]


def test_scaled_unit_requires_units_option(read_rows):
    rows = [("Position (ft)", "Load (1000 lbs)"), *POINTS]
    columns = "load=2"
    assert "'1000 lbs' is not known" in read_rows(rows, columns=columns).raw[0].error
    assert read_rows(rows, columns=columns, units="ft,klbf").raw[0].units == ("ft", "klbf")


def test_partial_header_match_is_not_a_column(read_rows):
    with pytest.raises(UserError, match="no column for position; its headers are 'Beam position sensor'"):
        read_rows([("Beam position sensor", "Rod load (kN)"), *POINTS])


@pytest.mark.parametrize(("header", "well"), [(("API Number", "Well"), "A"), (("API Number", "Crew"), "42")])
def test_api_number_is_fallback_well_name(header, well, read_rows):
    assert read_rows([(*header, "x", "y"), *((42, "A", *point) for point in POINTS)]).raw[0].well_name == well


def test_card_id_that_resembles_total_is_kept(read_rows):
    assert read_rows([("card_id", "position", "load"), *(("Max", *point) for point in POINTS)]).ids == ["Max"]


@pytest.mark.parametrize(
    ("titles", "well", "timestamp", "speed"),
    [
        ([["Well: A-7"], ["Date", "2025-02-01"], ["SPM = 6.4"]], "A-7", datetime(2025, 2, 1), 6.4),
        ([["Динамограмма 01.02.2025, скважина 12"]], "12", datetime(2025, 2, 1), None),
        ([["# Well ID Number:  42-1"], ["# Timestamp:  1738368000"]], "42-1", datetime(2025, 2, 1), None),
        ([["Well", "Field", "Operator"]], "", None, None),
    ],
)
def test_titles_provide_well_timestamp_and_speed(titles, well, timestamp, speed, read_rows):
    (card,) = read_rows([*titles, ("position", "load"), *POINTS]).raw
    assert (card.well_name, card.timestamp, card.strokes_per_min) == (well, timestamp, speed)


def test_ambiguous_date_requires_dates_option(read_rows):
    rows = [("date", "position", "load"), *(("3/4/2025 1:30 PM", *point) for point in POINTS)]
    undated = read_rows(rows)
    assert undated.raw[0].timestamp is None
    assert "--dates" in undated.notes[0]
    assert read_rows(rows, dates="mdy").raw[0].timestamp == datetime(2025, 3, 4, 13, 30)


@pytest.mark.parametrize(
    ("option", "value", "reason"),
    [
        ("units", "in,lbf", "the cards state their units, m and kN"),
        ("dates", "dmy", "no date"),
        ("columns", "length_ft=2", "no spreadsheet of wells"),
    ],
)
def test_unused_option_raises_error(option, value, reason, read_rows):
    with pytest.raises(UserError, match=f"--{option} would have no effect: .*{reason}"):
        read_rows([("position_m", "load_kN"), *POINTS], **{option: value})


@pytest.mark.parametrize("options", [{"units": "m,kN"}, {"columns": "load=2"}])
def test_image_input_rejects_units_and_columns_options(options, tmp_path):
    image = cv2.ellipse(np.full((200, 300), 255, np.uint8), (150, 100), (120, 60), 0, 0, 360, 0, 2)
    cv2.imwrite(str(tmp_path / "card.png"), image)
    paper = PAPER.with_options(**options)
    samples = paper.read_unlabelled(tmp_path / "card.png")
    with pytest.raises(UserError, match="would have no effect"):
        samples.check_options()
    table = paper.read_unlabelled(write_rows(tmp_path / "card.csv", [("position", "load"), *POINTS]))
    assert not samples.concatenate([samples, table]).unused_options
