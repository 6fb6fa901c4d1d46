"""Records of degassing, oil changes and other processing that removes gas from the oil.

A degassing restarts a transformer's history, so only an unambiguous record counts. A degassing that is not
recognized here is detected later as a sudden fall of the gases.
"""

import re
from collections.abc import MutableMapping
from datetime import date, timedelta
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.dates import YEAR, DateParser
from common.data.tables.vocabulary import NUMBER, UNKNOWN, Vocabulary, normalize_text
from common.errors import UnreadableError
from papers.dga.data.schema import ALIASES, build_vocabulary

if TYPE_CHECKING:
    from common.data.tables.table import Table

DEGASSING_WORDS = Vocabulary(ALIASES["degassing"])
YES_NO_WORDS = build_vocabulary("yes", "no")
CLAUSE_SEPARATOR = re.compile(r"[;,!。，；]|\.(?!\d)")
DATE = re.compile(r"\d{1,4}[/.-]\d{1,2}[/.-]\d{2,4}")


class Degassing(NamedTuple):
    # Whether the oil was degassed since the previous sample.
    """The degassing information in one table row."""

    just_done: bool = False
    # The dates on which the oil was degassed.
    days: tuple[date, ...] = ()


NOT_RECORDED = Degassing()


def read_degassings(
    table: "Table",
    days: Categorical[date | None],
    sample_parser: DateParser,
    date_order: str,
    warnings: MutableMapping[int, list[str]],
) -> Categorical[Degassing]:
    """Return what the columns `degassed` and `remark` record for each sample, whose dates are `days`."""
    records = [Categorical.from_constant(NOT_RECORDED, len(table))]
    for role in ("degassed", "remark"):
        for column, texts in zip(table.get_columns(role), table.read_text_columns(role), strict=False):
            if role == "degassed":
                dates = texts.map_values(
                    lambda text: text if text[:1].isdigit() and not YES_NO_WORDS.get_name(text) else ""
                )
                parsed = table.parse_dates(
                    dates, column.header, date_order, default_order=sample_parser.order
                )
                records.append(
                    parsed.values.map_values(lambda value: Degassing(days=(value.date(),) if value else ()))
                )
                records.append(texts.map_values(lambda text: Degassing(YES_NO_WORDS.get_name(text) == "yes")))
                for row in np.flatnonzero(parsed.errors.evaluate(bool)).tolist():
                    warnings[row].append(f"{column.header}: {parsed.errors.get_value(row)}")
            clauses = texts.map_values(_find_degassing_clause)
            records.append(
                zip_columns(clauses, days).map_values(lambda values: _parse_clause(sample_parser, *values))
            )
    return zip_columns(*records).map_values(_merge_records)


def _merge_records(records: tuple[Degassing, ...]) -> Degassing:
    return Degassing(
        any(record.just_done for record in records), tuple(day for record in records for day in record.days)
    )


def _find_degassing_clause(remark: str) -> str:
    """Return the first clause that names a degassing and nothing else, such as advice or a denial."""
    for clause in CLAUSE_SEPARATOR.split(normalize_text(remark)):
        words = DEGASSING_WORDS.find_names(clause) - {NUMBER}
        if words & {"done", "work"} and UNKNOWN not in words:
            return clause
    return ""


def _parse_clause(parser: DateParser, clause: str, day: date | None) -> Degassing:
    """Interpret a clause about a degassing, in the remark of a sample that was taken on `day`."""
    if not clause:
        return NOT_RECORDED
    if "before" in DEGASSING_WORDS.find_names(clause):
        return Degassing(days=(day + timedelta(1),) if day and day < date.max else ())
    if match := DATE.search(clause):
        try:
            return Degassing(days=(parser.parse_datetime(match[0]).date(),))
        except UnreadableError:
            pass  # Fall back to the year in the clause.
    years = YEAR.findall(clause)
    return Degassing(just_done=not (day and years and str(day.year) not in years))
