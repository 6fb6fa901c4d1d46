"""Parsing of numbers in free-form formats. An ambiguous number is an error."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from common.data.tables.categorical import Categorical
from common.data.tables.cells import Cells, take_rows, to_numpy_mask
from common.data.tables.vocabulary import is_missing, normalize_text
from common.errors import UnreadableError

MAX_NUMBER_WORD_COUNT = 4  # as in "< 1 200 ppm"
SAMPLE_ROW_COUNT = 200
PLAIN_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,200 or 1.200
GROUPED_NUMBERS = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# A cell that shows `mark` to be the decimal mark, where `other` is the thousands separator.
DECIMAL_MARK_EVIDENCE = (
    r"^[^\d.,]*(0?[{mark}]\d+|\d{{4,}}[{mark}]\d+|[\d ']+[{mark}](\d\d?|\d{{4,}})"
    r"|\d+([ '’{other}]\d{{3}})+[{mark}]\d*|\d+([{other}]\d{{3}}){{2,}}"
    r"|\d+[{mark}]\d+[eE][-+]?\d+)([^\d.,][^.,]*)?$"
)
DIGIT_GROUP_SEPARATOR = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
NUMBER_WITH_SUFFIX = re.compile(
    r"(?P<number>[+-]?[.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:e[+-]?\d+)?) ?(?P<suffix>[^-\d].*)?"
)
FRACTION = re.compile(r"(?:(?P<whole>\d)[ -])?(?P<fraction>\d{1,2}[/⁄][1-9]\d?) ?(?P<suffix>\D.*)?")
VULGAR_FRACTION = re.compile("(?<=\\d)(?=[¼-¾⅐-⅞])")
SUPERSCRIPT_AFTER_DIGIT = re.compile("(?<=[0-9]) ?[⁰¹²³⁴-⁹①-⑳]")


class Numbers(NamedTuple):
    """The numbers of some cells, in flat order."""

    values: np.ndarray  # NaN where a cell is missing or invalid
    errors: dict[int, str]  # by index
    suffixes: Categorical[str]  # the unit that follows each number, if any


class NumberParser(NamedTuple):
    """A parser of numbers that share one decimal mark."""

    decimal_mark: str = "."  # empty if it is not known
    is_mark_shown: bool = False  # otherwise a point is only assumed to be one, and "1,200" stays ambiguous

    @classmethod
    def from_cells(cls, cells: Cells, separator: str) -> "NumberParser":
        """Infer the decimal mark from the cells that show it."""
        if (stored_numbers := cells.stored_numbers) is not None:
            cells = cells[np.isnan(stored_numbers)]
        marks = [
            mark
            for mark, thousands_separator in (".,", ",.")
            if _shows_decimal_mark(cells, mark, thousands_separator)
        ]
        if len(marks) == 1:
            return cls(marks[0], is_mark_shown=True)
        # Only a workbook or a comma-separated file is unlikely to write a thousand as 1.000.
        return cls("." if not marks and separator in (",", "") else "")

    def parse_number(self, text: str) -> float:
        """Parse one number that has no unit."""
        values_by_mark = _find_interpretations(normalize_text(text))
        if not values_by_mark:
            raise UnreadableError(f"'{text}' is not a number")
        if len(values_by_mark) == 1:
            return values_by_mark.popitem()[1]
        if self.is_mark_shown or (self.decimal_mark and self.decimal_mark in text):
            return values_by_mark[self.decimal_mark]
        low, high = sorted(values_by_mark.values(), key=abs)
        raise UnreadableError(
            f"'{text}' could be {low:g} or {high:g}; write it without a thousands separator"
        )

    def parse_cell(
        self, text: str, is_unit: Callable[[str], object] | None = None, fractions: bool = False
    ) -> tuple[float, str]:
        """Return the number in a cell, and the text after it, which must satisfy `is_unit`."""
        if is_missing(text):
            return math.nan, ""
        if SUPERSCRIPT_AFTER_DIGIT.search(text):
            raise UnreadableError(f"'{text}' has a footnote mark or an exponent; write the number alone")
        normalized = normalize_text(VULGAR_FRACTION.sub(" ", text)).removeprefix("'")
        fraction = FRACTION.fullmatch(normalized) if fractions else None
        match = fraction or NUMBER_WITH_SUFFIX.fullmatch(normalized)
        if not match or (match["suffix"] and not (is_unit and is_unit(match["suffix"]))):
            raise UnreadableError(f"'{text}' is not a number")
        if fraction:
            value = int(match["whole"] or 0) + float(Fraction(match["fraction"].replace("⁄", "/")))
        else:
            value = self.parse_number(match["number"])
        return value, match["suffix"] or ""

    def parse_cells(
        self, cells: Cells, parse_cell: Callable[[str], tuple[float, str]] | None = None
    ) -> Numbers:
        """Parse plain numbers with PyArrow, and each other distinct text once with `parse_cell`."""
        cells = Cells(cells.pool, cells.indices.ravel())
        stored_numbers = cells.stored_numbers
        values = self._parse_plain_numbers(cells) if stored_numbers is None else stored_numbers
        unparsed_indices = np.flatnonzero(np.isnan(values))
        unparsed_indices = unparsed_indices[cells[unparsed_indices].is_filled]
        if not len(unparsed_indices):
            return Numbers(values, {}, Categorical.from_constant("", len(values)))

        def parse_text(text: str) -> tuple[float, str, str]:
            try:
                return *(parse_cell or self.parse_cell)(text), ""
            except UnreadableError as error:
                return math.nan, "", str(error)

        texts = cells[unparsed_indices].to_categorical()
        numbers, suffixes, messages = zip(*map(parse_text, texts.values), strict=True)
        values[unparsed_indices] = np.array(numbers)[texts.codes]
        is_invalid = np.array(list(map(bool, messages)))[texts.codes]
        errors = map(messages.__getitem__, texts.codes[is_invalid].tolist())
        suffix_codes = np.zeros(len(values), np.int32)
        suffix_codes[unparsed_indices] = texts.codes + 1
        return Numbers(
            values,
            dict(zip(unparsed_indices[is_invalid].tolist(), errors, strict=True)),
            Categorical.from_codes(["", *suffixes], suffix_codes),
        )

    def _parse_plain_numbers(self, cells: Cells) -> np.ndarray:
        """Return the cells that hold only digits and the decimal mark as numbers, and NaN for the others."""
        is_number = cells.starts_with_number
        strings = (cells if is_number.all() else cells[is_number]).to_arrow()
        if self.decimal_mark != ".":
            strings = pc.replace_substring(strings, ".", "?")
        if self.decimal_mark == ",":
            strings = pc.replace_substring(strings, ",", ".")
        try:
            numbers = pc.cast(strings, pa.float64())
        except pa.ArrowInvalid:
            is_plain = to_numpy_mask(pc.match_substring_regex(strings, f"^{PLAIN_NUMBER}$"))
            is_number[is_number] = is_plain
            numbers = pc.cast(take_rows(strings, np.flatnonzero(is_plain)), pa.float64())
        values = np.full(len(cells), np.nan)
        values[is_number] = np.from_dlpack(numbers)
        values[np.isinf(values)] = np.nan
        return values


def looks_like_number(text: str) -> bool:
    """Return whether `text` is a number, which may have a comparison sign and a unit."""
    match = NUMBER_WITH_SUFFIX.fullmatch(normalize_text(text).lstrip("<>≤≥=~' "))
    return bool(match) and len(text.split()) <= MAX_NUMBER_WORD_COUNT


def _shows_decimal_mark(cells: Cells, mark: str, thousands_separator: str) -> bool:
    """Return whether any cell shows `mark` as the decimal mark, or `thousands_separator` between groups."""

    def has_match(candidates: Cells) -> bool:
        pattern = DECIMAL_MARK_EVIDENCE.format(mark=mark, other=thousands_separator)
        return bool(pc.any(pc.match_substring_regex(candidates.to_arrow(), pattern)).as_py())

    # After the first rows, only the cells that contain the mark are searched, which are mostly none.
    return has_match(cells[:SAMPLE_ROW_COUNT]) or has_match(cells[cells.contains(mark)])


def _find_interpretations(text: str) -> dict[str, float]:
    """Return the value of `text` under each decimal mark that fits it."""
    text = DIGIT_GROUP_SEPARATOR.sub("", text)
    values_by_mark = {}
    for mark, thousands_separator in (".,", ",."):
        digits = text.replace(thousands_separator, "") if GROUPED_NUMBERS[mark].fullmatch(text) else text
        if thousands_separator not in digits and re.fullmatch(PLAIN_NUMBER, digits.replace(mark, ".")):
            values_by_mark[mark] = float(digits.replace(mark, "."))
    if not all(map(math.isfinite, values_by_mark.values())):
        return {}
    return values_by_mark if AMBIGUOUS_NUMBER.fullmatch(text) else dict(list(values_by_mark.items())[:1])
