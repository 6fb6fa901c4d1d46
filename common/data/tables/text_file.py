"""Delimited text files: their encoding, and their cells."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from common.data.tables.cells import EMPTY, CellPool, Cells, to_arrow_strings
from common.data.tables.grid import MAX_CELL_COUNT, Grid, check_cell_count
from common.data.tables.sources import check_size
from common.errors import UserError

MAX_BYTE_COUNT = 2000 * 2**20
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252", "cp1251"]
NON_ASCII_WORD = re.compile(rb"[\x80-\xff][0-9@-\xff]*")
WIDTH_SAMPLE_BYTE_COUNT = 2**16
BLOCK_BYTE_COUNT = 2**23  # PyArrow needs each row to fit in one block
PADDING = " \t\r\n\0\ufeff\xa0\u3000"
# A sentinel last line. It is missing from the result only if a quotation is never closed.
END_MARKER = "\x03"


def read_utf8(path: Path) -> bytes:
    """Read a text file in any of `ENCODINGS`, and return it as UTF-8."""
    check_size(path, path.stat().st_size, MAX_BYTE_COUNT)
    content = path.read_bytes()
    if content.isascii():
        return content
    try:
        return content.decode(_detect_encoding(content)).lstrip("\ufeff").encode()
    except UnicodeError:
        raise UserError(f"{path} is not a text table or a workbook") from None


def _detect_encoding(content: bytes) -> str:
    import chardet

    # Each word is shown once: amid numbers, or repeated in every row, a Chinese name passes for Western
    # letters.
    matches = islice(NON_ASCII_WORD.finditer(content), 100_000)
    words = b" ".join(dict.fromkeys(match[0] for match in matches))
    is_single_byte = b"\x81" not in words  # neither Windows code page uses this byte in a table
    # Russian words are wholly outside ASCII, and a Spanish word has only a letter or two there.
    may_be_russian = is_single_byte and re.search(rb"[\xc0-\xff]{3}", words)
    encodings = [name for name in ENCODINGS if name != "cp1251" or may_be_russian]
    default = "cp1252" if is_single_byte else "gb18030"
    return (
        chardet.detect(words, include_encodings=encodings, no_match_encoding=default)["encoding"] or "utf-8"
    )


def parse_grid(source: str, content: bytes, separator: str, is_complete: bool = True) -> Grid:
    """Split UTF-8 text into cells.

    Rows may differ in length. Unless `is_complete`, it may end within a quotation.
    """
    content = _remove_alignment(content, separator.encode())
    width = _estimate_width(content, separator.encode())
    irregular_rows: list[pyarrow.csv.InvalidRow] = []
    columns = _parse_columns(source, content + f"\n{END_MARKER}".encode(), separator, width, irregular_rows)

    row_widths = np.full(sum(map(len, columns[0])) + len(irregular_rows), width, np.int32)
    irregular_indices = [row.number - 1 for row in irregular_rows]
    row_widths[irregular_indices] = [row.actual_columns for row in irregular_rows]
    max_width = int(row_widths.max())
    check_cell_count(source, len(row_widths) * max_width, max(MAX_CELL_COUNT, 2 * len(content)))
    # PyArrow reads rows of one length, so the others are padded and read in a second call.
    padded_lines = [row.text + separator * (max_width - row.actual_columns) for row in irregular_rows]
    if padded_lines and END_MARKER in padded_lines[-1][1:]:  # its open quotation would swallow the padding
        padded_lines[-1] = separator * (max_width - 1)
    padded_columns = _parse_columns(source, "\n".join(padded_lines).encode(), separator, max_width, [])

    indices = np.full((len(row_widths), max_width), EMPTY, np.int32, order="F")
    chunks = [to_arrow_strings([""])]
    start = 1
    for rows, parsed_columns in ((row_widths == width, columns), (irregular_indices, padded_columns)):
        for offset, column in enumerate(parsed_columns):
            end = start + sum(map(len, column))
            indices[:, offset][rows] = np.arange(start, end, dtype=np.int32)
            chunks += column
            start = end
    cells = Cells(CellPool(pa.concat_arrays(chunks)), indices)
    if is_complete and cells[-1, :1].to_list() != [END_MARKER]:
        raise UserError(f"{source} is not a readable table: a quotation mark is never closed")
    return Grid(source, cells[:-1], separator, row_widths[:-1])


def _remove_alignment(content: bytes, separator: bytes) -> bytes:
    """Remove the spaces that align columns, where PyArrow would take them for content."""
    if separator == b" ":
        return re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", content)
    if b'"' in content and b' "' in content:
        # Each match includes the whole quoted cell, so that separators inside it are not matched.
        return re.sub(b"(?m)(^|" + re.escape(separator) + rb') *((?:"[^"]*")+)', rb"\1\2", content)
    return content


def _estimate_width(content: bytes, separator: bytes) -> int:
    """Return the most common cell count among the first lines. Rows of that length are read fastest."""
    lines = re.sub(rb'"[^"]*"', b"", content[:WIDTH_SAMPLE_BYTE_COUNT]).splitlines()
    counts = Counter(line.count(separator) for line in lines if line)
    return 1 + max(counts, key=counts.__getitem__, default=0)


def _parse_columns(
    source: str, content: bytes, separator: str, width: int, irregular_rows: list[pyarrow.csv.InvalidRow]
) -> list[list[pa.Array]]:
    """Return the chunks of each column, for the rows of `width` cells. The others go to `irregular_rows`."""

    def collect_row(row: pyarrow.csv.InvalidRow) -> str:
        irregular_rows.append(row)
        return "skip"

    if not content:
        return []
    names = list(map(str, range(width)))
    try:
        reader = pyarrow.csv.open_csv(
            pa.BufferReader(content),
            # Only a single thread gives the number of an irregular row.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTE_COUNT, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=collect_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
        batches = [[pc.utf8_trim(chunk, PADDING) for chunk in batch.columns] for batch in reader]
    except pa.ArrowInvalid:
        limit = f"{BLOCK_BYTE_COUNT // 2**20} MB"
        raise UserError(
            f"{source} has a row of over {limit}, or a quotation mark that is never closed"
        ) from None
    return [[batch[offset] for batch in batches] for offset in range(width)]
