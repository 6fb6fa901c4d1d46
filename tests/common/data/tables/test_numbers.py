import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.tables.cells import Cells
from common.data.tables.numbers import NumberParser

# The thousands separator and the decimal mark.
STYLES = [("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("\u202f", ","), ("'", ".")]


def parse_column(texts, separator):
    cells = Cells.from_texts(texts)
    return NumberParser.from_cells(cells, separator).parse_cells(cells)


@given(st.integers(0, 10**9), st.sampled_from(STYLES), st.integers(0, 3))
def test_number_parser_infers_style_from_column(integer, style, digit_count):
    thousands_separator, decimal_mark = style
    value = integer / 10**digit_count
    text = f"{value:,.{digit_count}f}".translate({ord(","): thousands_separator, ord("."): decimal_mark})
    assert parse_column([text, f"0{decimal_mark}5"], ";").values[0] == pytest.approx(value)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_number_parser_round_trips_floats(values, has_invalid_cell):
    numbers = parse_column([*map(repr, values), *["1x"] * has_invalid_cell], ",")
    assert numbers.values[: len(values)].tolist() == values
    assert list(numbers.errors) == [len(values)] * has_invalid_cell


@pytest.mark.parametrize(
    ("text", "other_texts", "separator"),
    [("1,200", ["7"], ","), ("1.200", ["7"], ";"), ("1,200", ["0.5", "0,5"], ",")],
)
def test_number_parser_rejects_ambiguous_number(text, other_texts, separator):
    assert "could be 1.2 or 1200" in parse_column([text, *other_texts], separator).errors[0]


@pytest.mark.parametrize("text", ["abc", "1,2,3", "1.2.3", "inf", "1e999", "12 5", "1_000", "0x10", "4 kN"])
def test_number_parser_rejects_invalid_number(text):
    numbers = parse_column([text], ",")
    assert "not a number" in numbers.errors[0]
    assert math.isnan(numbers.values[0])


@pytest.mark.parametrize("text", ["1¹", "10³", "12 ²"])
def test_number_parser_rejects_superscript(text):
    assert "footnote mark" in parse_column([text], ",").errors[0]


def test_number_parser_reads_placeholders_as_nan():
    numbers = parse_column(["", "n/a", "NaN", "--", "#N/A"], ",")
    assert np.isnan(numbers.values).all()
    assert not numbers.errors


@pytest.mark.parametrize(("text", "expected"), [("7/8", 0.875), ("1 1/2", 1.5), ("1½", 1.5), ("1-1/4", 1.25)])
def test_parse_cell_reads_fraction_if_enabled(text, expected):
    assert NumberParser().parse_cell(text, fractions=True) == (expected, "")
