"""Gases that were not detected, and the detection limits that a table states for them."""

import math
import re
from collections.abc import Iterator

import numpy as np

from common.data.tables.columns import match_header
from common.data.tables.schema import format_variant_name
from common.data.tables.table import Table
from common.data.tables.units import CLAUSE_SEPARATOR, find_units
from common.data.tables.vocabulary import NUMBER, SHARED_ALIASES, UNKNOWN, Vocabulary, normalize_text
from common.errors import UnreadableError
from papers.dga.data.schema import CONCENTRATION, GAS_SCHEMA, build_vocabulary
from papers.dga.standards.gases import FAULT_GASES, GASES

DETECTION_LIMIT = "detection_limit"
QUALIFIER = "qualifier"
NOT_DETECTED_FLAGS = build_vocabulary("not_detected_flags")
LIMIT_SYMBOLS = build_vocabulary("detection_limit_symbols")
# The forms "<1", "ND (<1)", "ND (1)" and "1 U".
CELL_WITH_LIMIT = re.compile(
    r"(?P<word>[^\d<≤(]*?)[ ,(]*(?:[<≤]=?|(?<=\())\s*(?P<limit>[.,]?\d[^)]*)\)?|(?P<flagged>[\d.,]+) ?u"
)
# A number with its unit, if any, that is not part of a formula or of the name of a standard.
AMOUNT = re.compile(
    r"(?<![\w.-])(?<!astm )(?<!iec )(?P<number>\d+(?:[.,]\d+)?)(?![.,]?\d) ?(?P<word>[^\s,;()\d]*)"
)
STATEMENT_WORDS = Vocabulary(
    {
        DETECTION_LIMIT: GAS_SCHEMA.roles[DETECTION_LIMIT].aliases,
        "standard": "DL/T",
        **{gas: GAS_SCHEMA.roles[gas].aliases for gas in GASES},
        "filler": ", ".join(
            [
                SHARED_ALIASES["filler"],
                SHARED_ALIASES["statement_filler"],
                SHARED_ALIASES["generic_subject"],
                CONCENTRATION.aliases,
                GAS_SCHEMA.value_aliases,
                "for",
            ]
        ),
    }
)


def is_below_detection(text: str) -> bool:
    """Return whether a gas's cell says that it was not detected, as "<1", "ND" and a dash do."""
    return _find_cell_limit(text) is not None


def rewrite_gas_cell(text: str) -> str:
    """Return the number in a gas's cell. Below detection, that is the limit, or 0 if the cell gives none."""
    limit = _find_cell_limit(text)
    return text.lstrip(">≥=~ ") if limit is None else limit or "0"


def find_undetected(table: Table, gas: str) -> np.ndarray:
    """Return the mask of samples in which `gas` is below detection, by its own cell or by a qualifier."""
    cells = table.get_cells(gas)[:, 0]
    is_below = cells.is_filled & ~cells.has_digit_at_both_ends
    if is_below.any():
        is_below[is_below] = cells[is_below].to_categorical().evaluate(is_below_detection)
    for column in table.get_columns(format_variant_name(gas, QUALIFIER)):
        flags = table.cells[:, column.offset].to_categorical()
        is_below |= flags.evaluate(
            lambda flag: flag.rstrip("=") in ("<", "≤") or NOT_DETECTED_FLAGS.get_name(flag) != ""
        )
    return is_below


def read_detection_limits(table: Table, gas: str, gas_factors: np.ndarray) -> np.ndarray:
    """Return the highest limit in ppm that a column, a row, a header or a note gives for `gas`, or else 0.

    A limit without a unit is in the gas's own, whose factors are `gas_factors`.
    """
    limits = np.zeros(len(table))
    role = format_variant_name(gas, DETECTION_LIMIT)
    if not table.has_role(role) and gas in FAULT_GASES:
        role = DETECTION_LIMIT
    if table.has_role(role):
        values, units, errors = table.read_measurements(role, rewrite_cell=rewrite_gas_cell)
        factors = units.evaluate(lambda unit: CONCENTRATION.factors.get(unit, math.nan), float)
        limits = np.nan_to_num(values * np.where(np.isnan(factors), gas_factors, factors))
        limits[list(errors)] = math.inf  # An unparsable limit could have any value.
    for text, unit in _find_stated_limits(table, gas):
        try:
            value, suffix = table.number_parser.parse_cell(
                rewrite_gas_cell(text), lambda word: find_units(word, GAS_SCHEMA)
            )
        except UnreadableError:
            continue
        unit = "".join(find_units(suffix, GAS_SCHEMA) or ()) or unit
        limits = np.fmax(limits, value * CONCENTRATION.factors.get(unit, gas_factors))
    return limits.round(8)


def _find_cell_limit(text: str) -> str | None:
    """Return the limit in a cell that is below detection, which may be empty.

    Return None for any other cell.
    """
    text = normalize_text(text)

    def is_not_detected(word: str) -> bool:
        return GAS_SCHEMA.label_vocabulary.get_name(word) == "value"

    if text and (not text.strip("-–—") or is_not_detected(text) or LIMIT_SYMBOLS.get_name(text)):
        return ""
    match = CELL_WITH_LIMIT.fullmatch(text)
    if match and (
        match["flagged"] or is_not_detected(match["word"]) or (not match["word"] and re.search("[<≤]", text))
    ):
        return match["flagged"] or match["limit"]
    return None


def _find_stated_limits(table: Table, gas: str) -> Iterator[tuple[str, str]]:
    """Yield each limit of `gas` that holds for the whole table, with the unit that its label states."""
    (column,) = table.get_columns(gas)
    for row in table.other_rows:
        labels = [
            label for cell in row.cells if (label := match_header(cell, GAS_SCHEMA)).role == DETECTION_LIMIT
        ]
        if labels and len(row.filled_cells) > len(FAULT_GASES) and column.offset < len(row.cells):
            yield row.cells[column.offset], labels[0].unit
        else:
            yield from ((limit, "") for limit in _parse_limit_statement(row.text, gas))
    yield from ((limit, "") for limit in _parse_limit_statement(column.header, gas))


def _parse_limit_statement(text: str, gas: str) -> list[str]:
    """Return the limits of `gas` in a text such as "LOD: H2 5 ppm, C2H4 and C2H2 1 ppm".

    A limit without a gas is for all five fault gases, provided that the text names nothing else.
    """
    text = normalize_text(text)
    if DETECTION_LIMIT not in STATEMENT_WORDS.find_names(text):
        return []
    amounts = list(AMOUNT.finditer(text))
    limits = []
    bounds = [0]
    for amount in amounts:
        has_unit = bool(find_units(amount["word"], GAS_SCHEMA))
        limits.append(amount[0] if has_unit else amount["number"])
        bounds += [amount.start(), amount.end() if has_unit else amount.end("number")]
    bounds.append(len(text))
    gaps = [
        STATEMENT_WORDS.find_names(text[start:end])
        for start, end in zip(bounds[::2], bounds[1::2], strict=True)
    ]
    if any(names.intersection(GASES) for names in gaps):
        # The gas precedes its limit in "H2 5 ppm", and follows it in "5 ppm for H2".
        subjects = gaps if gaps[0].intersection(GASES) else gaps[1:]
        return [limit for limit, names in zip(limits, subjects, strict=False) if gas in names]
    leading_clauses = CLAUSE_SEPARATOR.split(text[: bounds[1]])
    is_general = not {UNKNOWN, NUMBER} & (
        STATEMENT_WORDS.find_names(leading_clauses[-1]) | gaps[min(1, len(amounts))]
    )
    has_subject = DETECTION_LIMIT in STATEMENT_WORDS.find_names(leading_clauses[-1])
    return limits[:1] if is_general and has_subject and gas in FAULT_GASES else []
