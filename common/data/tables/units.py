"""Units of measure in cells, titles and footnotes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from common.data.tables.grid import Row
from common.data.tables.schema import TableSchema
from common.data.tables.vocabulary import (
    CHINESE,
    NUMBER,
    SHARED_ALIASES,
    Term,
    Vocabulary,
    are_known_terms,
    build_shared_vocabulary,
    is_missing,
    normalize_text,
)

# Prefixes of the names in a vocabulary.
UNIT = "unit:"
ROLE = "role:"
QUANTITY = "quantity:"
FILLER = "filler"
GENERIC_SUBJECT = "generic"
CONJUNCTIONS = "and", "y", "и"

# A separator before a number does not end a clause, so that the unit in "Load (lbf), 9000" stays with its
# number.
CLAUSE_SEPARATOR = re.compile(
    rf"(?:[,;(\[、。]|\.\s|\s[-–—]\s|\s\s|(?<=[{CHINESE}])\s(?=[{CHINESE}]))(?!\s*\d[\d.,]*\s*(?:$|[,;]))"
)
# A year, a standard or a reference temperature, none of which changes what a statement is about.
REFERENCE = re.compile(
    r"(?:\b(?:per|acc\w*\.? to|to) )?\b(?:iec|astm|ieee|dl/t|gb/t|гост) ?[a-z]?\d[\d.:-]*"
    r"|\bat -?\d+ ?° ?[cf]\b|(?<![\d.,-])(?:19|20)\d\d(?![\d.,-])"
)
UNIT_HEADERS = build_shared_vocabulary("units")
UNKNOWN_UNIT_STATEMENT = re.compile(r"(?P<key>[^:=]+)[:=][\s,]*(?P<unit>[^\W\d]{3,})")


class StatedUnit(NamedTuple):
    """A unit, and the cell that states it."""

    name: str = ""  # a unit of the schema, or else the text that the file has instead
    location: str = ""


class UnitStatement(NamedTuple):
    subject: str  # a role, or a quantity if the unit is for all of its columns
    unit: StatedUnit


def merge_units(units: Iterable[StatedUnit]) -> StatedUnit:
    """Merge statements that must agree. If they differ, the result is an unknown unit that names them all."""
    locations = {unit.name: unit.location for unit in reversed(list(units)) if unit.name}
    return StatedUnit(" or ".join(reversed(locations)), " and ".join(reversed(locations.values())))


def get_term_unit(terms: Sequence[Term], index: int) -> str:
    """Return the unit that `terms[index]` names, if any. Before another word, "in" is a preposition."""
    next_terms = [
        term
        for term in terms[index + 1 : index + 2]
        if term.names != (NUMBER,) and term.key not in CONJUNCTIONS
    ]
    if FILLER in terms[index].names and next_terms:
        return ""
    return next((name.removeprefix(UNIT) for name in terms[index].names if name.startswith(UNIT)), "")


@cache
def _build_vocabulary(schema: TableSchema) -> Vocabulary:
    aliases = {ROLE + name: role.aliases for name, role in schema.roles.items() if role.quantity}
    fillers = [SHARED_ALIASES["filler"], SHARED_ALIASES["statement_filler"]]
    for name, quantity in schema.quantities.items():
        aliases[QUANTITY + name] = quantity.aliases
        aliases |= {UNIT + unit: spellings for unit, spellings in schema.get_unit_aliases(quantity).items()}
        fillers.append(quantity.qualifiers)
    generic_keys = "units", "ambiguous_units", "generic_subject"
    aliases[GENERIC_SUBJECT] = ", ".join(SHARED_ALIASES[key] for key in generic_keys)
    return Vocabulary(aliases | {FILLER: ", ".join(fillers)})


def _parse_clauses(text: str, schema: TableSchema) -> Iterator[list[Term]]:
    # "in/lbf" is two units, and "mL/L" is one.
    for clause in CLAUSE_SEPARATOR.split(re.sub(r"\b(in) ?/", r"\1,", normalize_text(text))):
        if terms := _build_vocabulary(schema).parse_terms(clause):
            yield terms


@lru_cache(maxsize=4096)
def find_units(text: str, schema: TableSchema) -> tuple[str, ...] | None:
    """Return the units in a cell such as "(ppm)" or "ft, klbf", or None if it has any unknown word."""
    clauses = list(_parse_clauses(text, schema))
    if not all(map(are_known_terms, clauses)):
        return None
    units = (get_term_unit(terms, index) for terms in clauses for index in range(len(terms)))
    return tuple(dict.fromkeys(filter(None, units)))


def parse_unit(text: str, quantity: str, schema: TableSchema, is_shared: bool = False) -> str:
    """Return the unit of `quantity` that a cell names. An unknown unit is returned as it is written.

    With `is_shared`, the cell may also serve other quantities, so their units are ignored.
    """
    if is_missing(text):
        return ""
    units = find_units(text, schema)
    if units is None:
        return text.strip("()[] ")
    quantity_units = schema.get_unit_aliases(schema.quantities[quantity])
    return " or ".join(unit for unit in units if unit in quantity_units or not is_shared)


def find_mentioned_units(text: str, schema: TableSchema) -> set[str]:
    """Return the units that a title or footnote gives for something, whatever that is.

    The unit of a single value, as in "Humidity 45%", does not count.
    """
    text = REFERENCE.sub(" ", normalize_text(text))
    clauses = [terms for terms in _parse_clauses(text, schema) if terms[-1].names != (NUMBER,)]
    return {
        unit
        for terms in clauses
        for index in range(len(terms))
        if (unit := get_term_unit(terms, index)) and (index == 0 or terms[index - 1].names != (NUMBER,))
    }


def is_bare_unit(text: str, schema: TableSchema) -> bool:
    """Return whether a cell holds a unit and names nothing that it is for."""
    names = [term.names[0] for terms in _parse_clauses(text, schema) for term in terms]
    return bool(find_units(text, schema)) and all(name == FILLER or name.startswith(UNIT) for name in names)


def find_unit_statements(
    rows: Sequence[Row], schema: TableSchema, is_beside_other_table: bool = False
) -> list[UnitStatement]:
    """Return what consecutive titles or footnotes state about units."""
    statements = []
    follows_heading = False
    for row in rows:
        pairs = _parse_statements(row.text, schema, is_beside_other_table or follows_heading)
        statements += [UnitStatement(subject, StatedUnit(unit, row.location)) for subject, unit in pairs]
        follows_heading = row.text.endswith((":", "：")) and find_units(row.text, schema) is None
    return statements


@lru_cache(maxsize=4096)
def _parse_statements(text: str, schema: TableSchema, has_other_subject: bool) -> list[tuple[str, str]]:
    """Return the subject and the unit of each statement in one title or footnote.

    A clause counts only if every word of it is known, so "Furans in ppb" states nothing. A generic subject,
    as in "all values in ppb", counts only if nothing else has been named. A clause without a subject
    continues the one before it.
    """
    text = REFERENCE.sub(" ", normalize_text(text)).strip()
    statements = []
    generic_statements = []
    subjects = [GENERIC_SUBJECT] if re.match(r"in |[(\[]", text) else []
    has_unit = False
    for terms in _parse_clauses(text, schema):
        if not are_known_terms(terms):
            subjects = []
            has_other_subject = True
            continue
        for index, term in enumerate(terms):
            if unit := get_term_unit(terms, index):
                has_unit = True
                if has_other_subject and set(subjects) == {GENERIC_SUBJECT}:
                    generic_statements += _resolve_subjects(subjects, unit, schema)
                elif subjects:
                    statements += _resolve_subjects(subjects, unit, schema)
            elif term.names[0] != FILLER and not term.names[0].startswith(UNIT):
                subjects = [*([] if has_unit else subjects), term.names[0]]
                has_unit = False
    if len(dict(generic_statements)) > 1:  # a length with a force can only be the table's own pair
        statements += generic_statements
    match = UNKNOWN_UNIT_STATEMENT.fullmatch(text)
    if match and UNIT_HEADERS.get_name(match["key"]) and find_units(match["unit"], schema) is None:
        return [(quantity, match["unit"]) for quantity in schema.quantities]
    return statements


def _resolve_subjects(subjects: Sequence[str], unit: str, schema: TableSchema) -> list[tuple[str, str]]:
    """Return the roles among `subjects`, or else the quantities, that can be measured in `unit`."""
    quantities = [
        name for name, quantity in schema.quantities.items() if unit in schema.get_unit_aliases(quantity)
    ]
    if roles := [subject.removeprefix(ROLE) for subject in subjects if subject.startswith(ROLE)]:
        return [(role, unit) for role in roles if schema.roles[role].quantity in quantities]
    return [(quantity, unit) for quantity in quantities]
