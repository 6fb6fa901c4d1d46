import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.tables import text_file
from common.data.tables.text_file import parse_grid, read_utf8
from common.errors import UserError

WESTERN_NAMES = ["Köln", "Großenhain", "Besançon", "Málaga", "Århus", "µL/L", "20 °C", "Nº Posición Ñ1"]
ENCODED_NAMES = [
    *((name, "cp1252") for name in WESTERN_NAMES),
    *((name, "gbk") for name in ("主变", "1号主变", "局部放电")),
    ("Скважина", "cp1251"),
    *((name, encoding) for name in ("Köln", "主变") for encoding in ("utf-8", "utf-8-sig", "utf-16")),
]


@pytest.mark.parametrize(("ascii_row_count", "repeat_count"), [(0, 1), (0, 200), (50_000, 1)])
@pytest.mark.parametrize(("name", "encoding"), ENCODED_NAMES)
def test_read_utf8_detects_encoding_of_name(name, encoding, ascii_row_count, repeat_count, tmp_path):
    text = "Unit,H2,CH4\n" + "T1,10,5\n" * ascii_row_count + f"{name},12,8\n" * repeat_count
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    assert read_utf8(tmp_path / "table.csv").decode()[-30:] == text[-30:]


@given(
    rows=st.lists(st.lists(st.text('a1,;"\né', max_size=4).map(str.strip), max_size=5), max_size=30),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_parse_grid_returns_ragged_rows_in_order(rows, separator, line_end):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "BLOCK_BYTE_COUNT", 128)
        grid = parse_grid("table", text.getvalue().encode(), separator)
    expected = [[*row, *[""] * (grid.width - len(row))] for row in rows]
    assert [row.cells for row in grid.get_rows(range(len(rows)))] == expected
    assert grid.filled_rows.tolist() == [index for index, row in enumerate(rows) if any(row)]


def test_parse_grid_ignores_spaces_that_align_columns():
    assert parse_grid("table", b'a, "b, c" ,d', ",").get_rows([0])[0].cells == ["a", "b, c", "d"]
    assert parse_grid("table", b"  a    b  \r\n 1   2", " ").cells.to_list() == ["a", "b", "1", "2"]


@pytest.mark.parametrize("content", [b'a,b\n1,"open\n2,3', b'a,b,c\n1,2,3\n"open\n4,5,6\n7,8,9'])
def test_parse_grid_rejects_an_open_quotation(content):
    with pytest.raises(UserError, match="never closed"):
        parse_grid("table", content, ",")


def test_parse_grid_rejects_overlong_row_before_allocating():
    with pytest.raises(UserError, match="limit of 50,000,000 cells"):
        parse_grid("table", b"1,2\n" * 10_000 + b"," * 10_000, ",")
