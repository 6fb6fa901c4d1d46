"""The role and the unit that a single header cell states."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from common.data.tables.schema import UNIT_VARIANT, TableSchema, format_variant_name
from common.data.tables.units import FILLER, UNIT, get_term_unit
from common.data.tables.vocabulary import (
    NUMBER,
    SHARED_ALIASES,
    UNKNOWN,
    Term,
    Vocabulary,
    are_known_terms,
    build_shared_vocabulary,
    iterate_ngrams,
    make_key,
    split_aliases,
    tokenize,
)

MAX_HEADER_LENGTH = 120
BRACKETS = re.compile(r"[(\[（【]([^()\[\]（）【】]*)[)\]）】]")
MEASUREMENT_UNITS = build_shared_vocabulary("measurement_unit")

# The names in a role's vocabulary, or their prefixes.
ALIAS = "alias"
VARIANT = "variant:"
ORDINAL = "ordinal:"


class Column(NamedTuple):
    """A column of a table. Its role is empty if the header states none."""

    role: str = ""
    unit: str = ""  # a unit of the role's quantity, or else the text that the header has instead
    number: int = 0  # within a series of columns
    is_fallback: bool = False
    alias_index: int = 0
    header: str = ""
    offset: int = 0  # from the first column of the table
    source_offset: int | None = None  # in the file, if a layout has moved the column


@lru_cache(maxsize=2**14)
def match_header(header: str, schema: TableSchema) -> Column:
    """Return the column that `header` describes. Every word outside brackets must be known for its role."""
    if len(header) <= MAX_HEADER_LENGTH:
        exact_role = schema.role_vocabulary.get_name(header)
        if exact_role:
            column = _build_column(header, exact_role, [Term(make_key(header), (ALIAS,))], schema)
            return column._replace(unit=find_header_unit(header, exact_role, schema))
        tokens = tokenize(header)
        keys = (key for start in range(len(tokens)) for key, _ in iterate_ngrams(tokens, start))
        candidates = {role for key in keys for role in schema.role_vocabulary.names_by_key.get(key, ())}
        for role in (role for role in schema.roles if role in candidates):
            if match := _match_role(header, role, schema):
                return match
    return Column(header=header)


def find_header_unit(header: str, role: str, schema: TableSchema) -> str:
    """Return the unit at the end of a header whose role is given by the user, as in "Fp (kN)" or "Fp_kN"."""
    if not schema.get_role(role).quantity:
        return ""
    vocabulary = _build_role_vocabulary(schema.base_roles[role], schema)
    if bracket_texts := BRACKETS.findall(header):
        terms = vocabulary.parse_terms(bracket_texts[-1])
        if not are_known_terms(terms):
            return bracket_texts[-1].strip()
        return " or ".join(_find_units(terms))
    terms = vocabulary.parse_terms(header)
    is_single_letter = len(header) == 1  # "N" or "T" alone is as likely a symbol
    return "" if is_single_letter or not terms else get_term_unit(terms, len(terms) - 1)


@cache
def _build_role_vocabulary(name: str, schema: TableSchema) -> Vocabulary:
    """Build the vocabulary of all words that may occur in a header of the role `name`."""
    role = schema.roles[name]
    aliases = {ALIAS: f"{role.aliases}, {role.fallback_aliases}"}
    aliases |= {VARIANT + variant: schema.variants[variant] for variant in role.variants}
    fillers = [SHARED_ALIASES["filler"], role.qualifiers]
    if role.numbered:
        aliases |= {f"{ORDINAL}{number}": words for number, words in schema.ordinals.items()}
    if role.quantity:
        quantity = schema.quantities[role.quantity]
        aliases |= {UNIT + unit: spellings for unit, spellings in schema.get_unit_aliases(quantity).items()}
        aliases[VARIANT + UNIT_VARIANT] = f"{SHARED_ALIASES['units']}, {SHARED_ALIASES['ambiguous_units']}"
        fillers.append(quantity.qualifiers)
    return Vocabulary(aliases | {FILLER: ", ".join(fillers)})


def _match_role(header: str, name: str, schema: TableSchema) -> Column | None:
    """Return the column of `header` under the role `name`, or None if the header does not fit that role."""
    role = schema.roles[name]
    vocabulary = _build_role_vocabulary(name, schema)
    terms = vocabulary.parse_terms(BRACKETS.sub(" ", header))
    names = [term.names[0] for term in terms]
    if ALIAS not in names or UNKNOWN in names or names.count(NUMBER) > role.numbered:
        return None
    unknown_units = []
    for bracket_text in BRACKETS.findall(header):
        bracket_terms = vocabulary.parse_terms(bracket_text)
        is_column_number = role.numbered and bracket_text.strip().isdecimal()
        if role.type in ("name", "text") and MEASUREMENT_UNITS.get_name(bracket_text):
            return None
        if is_column_number or are_known_terms(bracket_terms):
            terms += bracket_terms
        elif role.quantity and not bracket_terms[0].names[0].startswith(VARIANT):  # as in "C2H2 (LOD 0.5)"
            unknown_units.append(bracket_text.strip())
    column = _build_column(header, name, terms, schema)
    return column._replace(unit=unknown_units[0]) if column.role and unknown_units else column


def _find_units(terms: Sequence[Term]) -> list[str]:
    units = (get_term_unit(terms, index) for index, term in enumerate(terms) if term.names[0] != ALIAS)
    return list(dict.fromkeys(filter(None, units)))


@cache
def _index_aliases(name: str, schema: TableSchema) -> dict[str, tuple[bool, int]]:
    """Return whether each alias of a role is a fallback, and its index in its list."""
    role = schema.roles[name]
    return {
        make_key(alias): (is_fallback, index)
        for is_fallback, aliases in (
            (True, f"{role.fallback_aliases}, {role.exact_aliases}"),
            (False, role.aliases),
        )
        for index, alias in enumerate(split_aliases(aliases))
    }


def _build_column(header: str, name: str, terms: Sequence[Term], schema: TableSchema) -> Column:
    """Build the column of the role `name`, with the variant, number and unit that `terms` state."""
    variants = set()
    number = 0
    for term in terms:
        if term.names[0].startswith(VARIANT):
            variants.add(term.names[0].removeprefix(VARIANT))
        elif term.names[0].startswith(ORDINAL):
            number = int(term.names[0].removeprefix(ORDINAL))
        elif term.names[0] == NUMBER:
            number = int(term.key)
    if len(variants) > 1:
        return Column(header=header)
    role = format_variant_name(name, variants.pop()) if variants else name
    is_fallback, alias_index = min(
        _index_aliases(name, schema)[term.key] for term in terms if ALIAS in term.names
    )
    return Column(role, " or ".join(_find_units(terms)), number, is_fallback, alias_index, header)
