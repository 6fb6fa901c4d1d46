from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.tables.dates import DateParser
from common.errors import UnreadableError, UserError

FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y"),
    *("%d-%b-%Y", "%B %d, %Y", "%Y年%m月%d日"),
]


def parse_date(text, other_texts=(), header="", order=""):
    return DateParser.from_texts([text, *other_texts], header, order).parse_datetime(text).date()


@given(st.dates(date(1970, 1, 1), date(2060, 1, 1)), st.sampled_from(FORMATS))
def test_date_parser_infers_format_from_column(day, date_format):
    assert parse_date(day.strftime(date_format), [date(2020, 1, 31).strftime(date_format)]) == day


@given(st.dates(date(1970, 1, 1), date(2060, 1, 1)), st.sampled_from(["dd/mm/yy", "mm/dd/yy", "yy/mm/dd"]))
def test_date_parser_uses_order_in_header(day, stated_format):
    date_format = stated_format.replace("dd", "%d").replace("mm", "%m").replace("yy", "%y")
    assert parse_date(day.strftime(date_format), header=f"Date ({stated_format})") == day


def test_date_parser_reads_excel_serial_number():
    assert DateParser().parse_datetime("45323.375") == datetime(2024, 2, 1, 9)


@pytest.mark.parametrize(
    ("text", "message"), [("01/02/2024", "day or month"), ("2024-13-01", "not a date"), ("May", "not a date")]
)
def test_date_parser_rejects_ambiguous_or_invalid_date(text, message):
    with pytest.raises(UnreadableError, match=message):
        parse_date(text)


@pytest.mark.parametrize("text", ["1/2/2024", "01-02-24", "1.2.2024 08:00"])
def test_dates_option_resolves_ambiguous_date(text):
    assert parse_date(text, order="dmy") == date(2024, 2, 1)
    assert parse_date(text, order="mdy") == date(2024, 1, 2)


def test_dates_option_accepts_year_first():
    assert parse_date("24/07/10", order="ymd") == date(2024, 7, 10)


@pytest.mark.parametrize(
    ("texts", "header", "order", "message"),
    [
        (["1/2/2024", "31/1/2024"], "", "mdy", "'31/1/2024' contradicts --dates mdy"),
        (["1/2/2024"], "Date (mm/dd/yy)", "dmy", "contradicts"),
        ([], "", "ydm", "must be one of dmy"),
    ],
)
def test_date_parser_rejects_invalid_or_contradicted_order(texts, header, order, message):
    with pytest.raises(UserError, match=message):
        DateParser.from_texts(texts, header, order)


@pytest.mark.parametrize(
    "header", ["Fecha (dd/mm/aaaa)", "Datum TT/MM/JJJJ", "jj/mm/aaaa", "Дата (дд/мм/гг)"]
)
def test_date_parser_reads_order_in_non_english_header(header):
    assert parse_date("1/2/2024", header=header) == date(2024, 2, 1)


@pytest.mark.parametrize(
    "text", ["3 de diciembre de 2024", "03-dez-2024", "3 déc. 2024", "3. Dezember 2024", "3 декабря 2024 г."]
)
def test_date_parser_reads_non_english_month_names(text):
    assert parse_date(text) == date(2024, 12, 3)
