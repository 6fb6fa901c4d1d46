"""Parsing of dates and times in free-form formats. An ambiguous date is an error."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from common.data.tables.vocabulary import SHARED_ALIASES, Vocabulary, normalize_text
from common.errors import UnreadableError, UserError

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
SHORT_DATE = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d/.-])")
ISO_DATE = re.compile(r"(\d{4})(?:[/.年-] ?(\d{1,2})[/.月-] ?(\d{1,2})|(\d\d)(\d\d))(?!\d)")
YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
CLOCK_TIME = re.compile(r"(?<![\d+])(\d{1,2})[:时](\d\d)(?:[:分](\d\d))?[.,\d]* ?(?:([ap])\.? ?m\b)?")
COMPACT_TIMESTAMP = re.compile(r"^(\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)z?$")
UNIX_TIMESTAMP = re.compile(r"(1\d{9})(\d{3}|\.\d*)?")
EXCEL_SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d+)?")
EXCEL_EPOCH = datetime(1899, 12, 30)
# Formats in a header, such as dd/mm/yyyy, TT.MM.JJJJ or yy-mm-dd. The letter j is a day in French and a year
# in German.
STATED_ORDERS = {
    "ymd": re.compile(r"(?<![^\W_])(?:[yaг]{2}[/.-]?[mм]{2}[/.-]?[djд]{2}|jj[/.-]mm[/.-]tt)"),
    "dmy": re.compile(r"(?<![^\W_])[dtjд]+[/.-][mм]+[/.-][yajг]"),
    "mdy": re.compile(r"(?<![^\W_])[mм]+[/.-][dtjд]+[/.-][yajг]"),
}
MONTHS = Vocabulary({month: f"{month}, {aliases}" for month, aliases in SHARED_ALIASES["months"].items()})
DATE_FILLERS = Vocabulary({"filler": SHARED_ALIASES["date_filler"]})
WORD = re.compile(r"[^\W\d_]+\.?")


@dataclass(frozen=True)
class DateParser:
    """A parser of dates that share one order of day, month and year."""

    order: str = ""  # empty if it is not known
    needs_order: bool = False  # whether any date is written like 1/6/2025

    @classmethod
    def from_texts(cls, texts: Iterable[str], header: str = "", order: str = "") -> Self:
        """Infer the order from a column's cells or header. `order` is the value of `--dates`."""
        if order and order not in DATE_ORDERS:
            choices = ", ".join(f"{name} ({description})" for name, description in DATE_ORDERS.items())
            raise UserError(f"--dates {order}: it must be one of {choices}")
        matches = [match for text in texts if (match := SHORT_DATE.match(normalize_text(text)))]
        if not matches:
            return cls(order)
        evidence: dict[str, str] = {}  # the text that shows each order
        for match in matches:
            is_year_last = order != "ymd" or len(match[4]) == 4
            if is_year_last and int(match[1]) > 12:
                evidence["dmy"] = match[0]
            if is_year_last and int(match[3]) > 12:
                evidence["mdy"] = match[0]
        stated_order = next(
            (name for name, pattern in STATED_ORDERS.items() if pattern.search(normalize_text(header))), ""
        )
        if stated_order == "ymd" or (stated_order and len(evidence) != 1):
            evidence = {stated_order: header}
        if order and len(evidence) == 1 and order not in evidence:
            raise UserError(f"'{evidence.popitem()[1]}' contradicts --dates {order}")
        # No convention puts the month first in a date with periods.
        if not evidence and any(match[2] == "." for match in matches):
            evidence = {"dmy": ""}
        return cls(order or (next(iter(evidence)) if len(evidence) == 1 else ""), needs_order=True)

    def parse_datetime(self, text: str) -> datetime:
        """Parse a date with an optional time. A time zone is ignored, and a Unix timestamp gives UTC."""
        text = normalize_text(text)
        if match := UNIX_TIMESTAMP.fullmatch(text):
            return datetime(1970, 1, 1) + timedelta(seconds=int(match[1]))
        if EXCEL_SERIAL_DATE.fullmatch(text):
            return EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        text = COMPACT_TIMESTAMP.sub(r"\1 \2:\3:\4", text)
        try:
            return datetime.combine(self._parse_date(text), _parse_time(text))
        except (ValueError, OverflowError):
            raise UnreadableError(f"'{text}' is not a date") from None

    def _parse_date(self, text: str) -> date:
        if match := ISO_DATE.match(text):
            return date(*(int(part) for part in match.groups() if part))
        if not (match := SHORT_DATE.match(text)):
            return _parse_month_name_date(text)
        first, second, third = map(int, match.group(1, 3, 4))
        if self.order == "ymd" and third < 100:
            return date(_expand_year(first), second, third)
        if self.order not in ("dmy", "mdy") and first != second and max(first, second) <= 12:
            raise UnreadableError(f"the date '{text}' could be day or month first; give --dates dmy or mdy")
        if first > 12 or (self.order == "dmy" and second <= 12):
            return date(_expand_year(third), second, first)
        return date(_expand_year(third), first, second)


def looks_like_date(text: str) -> bool:
    """Return whether `text` begins with a day, a month and a year, in any order."""
    text = normalize_text(text)
    if text.isdigit():
        return False
    if ISO_DATE.match(text) or SHORT_DATE.match(text):
        return True
    has_month_name = any(MONTHS.get_name(word) for word in WORD.findall(text))
    return has_month_name and len(re.findall(r"\d+", text)) >= 2


def _expand_year(year: int) -> int:
    return year if year >= 100 else year + (2000 if year < 69 else 1900)


def _parse_time(text: str) -> time:
    if not (match := CLOCK_TIME.search(text)):
        return time()
    hour = int(match[1]) % 12 + 12 * (match[4] == "p") if match[4] else int(match[1])
    return time(hour, int(match[2]), int(match[3] or 0))


def _parse_month_name_date(text: str) -> date:
    """Parse a date with a month name. Raises `ValueError` if the day, month or year is missing."""
    from dateutil.parser import parse

    def translate_word(match: re.Match[str]) -> str:
        return "" if DATE_FILLERS.get_name(match[0]) else MONTHS.get_name(match[0]) or match[0]

    text = WORD.sub(translate_word, text)
    # A part that the text lacks is taken from the default, and so differs between the two results.
    results = {parse(text, default=datetime(number, number, number), ignoretz=True) for number in (1, 2)}
    if len(results) > 1:
        raise ValueError(text)
    return results.pop().date()
