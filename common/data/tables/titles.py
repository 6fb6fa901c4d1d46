"""Key-value fields in title rows, such as "Transformer: T1" or "SPM = 6.4", which apply to the rows below."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from common.data.tables.columns import MEASUREMENT_UNITS, match_header
from common.data.tables.dates import UNIX_TIMESTAMP, looks_like_date
from common.data.tables.grid import Row
from common.data.tables.schema import TableSchema
from common.data.tables.units import find_unit_statements, find_units
from common.data.tables.vocabulary import MAX_TEXT_LENGTH, is_missing, make_key

# Besides punctuation, a space between a number and the next key separates two statements.
SEPARATOR = re.compile(r"[\t;|，；]|, |(?<![:：=\s])\s\s+|(?<=\d)\s(?=[^\d\s]\S{1,11}[:：])")
KEY_WITH_VALUE = re.compile(r"(?P<key>\D+?) ?[:：=](?P<value>.*)")
KEY_BEFORE_NUMBER = re.compile(r"(?P<key>\D+?)[ #№]+(?P<value>\S*\d\S*( \d\d?:\d\d.*)?)")
MAX_PHRASE_WORD_COUNT = 4
NUMBER_WITH_UNIT = re.compile(r"[\d.,/ ]+(?P<unit>\D+)")


class TitleField(NamedTuple):
    """A value that a title row gives instead of a column."""

    role: str
    key: str
    value: str  # empty if the title has a placeholder
    location: str


def parse_title_fields(row: Row, schema: TableSchema) -> list[TitleField]:
    """Return the fields of `row` whose keys the schema declares for titles."""
    title_fields = []
    for key, value in _iterate_pairs(row, schema):
        column = match_header(key, schema)
        role = schema.title_vocabulary.get_name(key) or ("" if column.is_fallback else column.role)
        if role in schema.roles and schema.roles[role].in_title and _is_valid_value(value, role, schema):
            unit = column.unit if role == column.role else ""
            value = "" if is_missing(value) else f"{value} {unit}".strip()
            title_fields.append(TitleField(role, make_key(key), value, row.location))
    return title_fields


def parse_phrase(row: Row, previous_fields: Iterable[TitleField], schema: TableSchema) -> list[TitleField]:
    """Return the name in a title such as "Transformer East", if an earlier title had the same key."""
    words = row.text.split()
    if len(row.filled_cells) > 1 or not 1 < len(words) <= MAX_PHRASE_WORD_COUNT:
        return []
    if find_unit_statements([row], schema):
        return []
    return [
        title_field._replace(value=" ".join(words[1:]), location=row.location)
        for title_field in previous_fields
        if title_field.key == make_key(words[0]) and schema.roles[title_field.role].type == "name"
    ]


def _iterate_pairs(row: Row, schema: TableSchema) -> Iterator[tuple[str, str]]:
    """Yield the candidate keys and values of a title row."""
    line = "\t".join(row.filled_cells).lstrip("# ")[:MAX_TEXT_LENGTH]
    tokens = [token.strip() for token in SEPARATOR.split(line)]
    is_consumed_value = False
    for token, next_token in pairwise([*tokens, ""]):
        if is_consumed_value:
            is_consumed_value = False
        elif match := KEY_WITH_VALUE.fullmatch(token):
            is_consumed_value = not match["value"].strip() and not re.search("[:：]$", next_token)
            yield match["key"], next_token if is_consumed_value else match["value"].strip()
        elif match := KEY_BEFORE_NUMBER.fullmatch(token):
            yield match["key"], match["value"]
        # A row of headers, such as "Well | Field | Operator", states nothing.
        elif re.search(r"\d", next_token) or (len(tokens) == 2 and not match_header(next_token, schema).role):
            is_consumed_value = bool(match_header(token, schema).role)
            yield token, next_token


def _is_valid_value(value: str, role: str, schema: TableSchema) -> bool:
    """Return whether `value` fits its role: "Unit: ppm" and "Tank: 55 °C" name no equipment."""
    role_type = schema.roles[role].type
    if is_missing(value):
        return bool(value) and role_type == "name"
    if role_type == "date":
        return looks_like_date(value) or bool(UNIX_TIMESTAMP.fullmatch(value))
    if role_type == "number":
        return any(map(str.isdigit, value))
    measurement = NUMBER_WITH_UNIT.fullmatch(value)
    is_measurement = measurement and " " in value and MEASUREMENT_UNITS.get_name(measurement["unit"])
    return not is_measurement and not (len(value) > 2 and find_units(value, schema))
