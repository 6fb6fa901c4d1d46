"""The cards of one file as it stores them: in tables, in sktime's `.ts`, or as an image."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.data import images
from common.data.tables.equipment_id import apply_sheet_name, find_sheet_sites, is_generic_sheet_name
from common.data.tables.grid import Row
from common.data.tables.overrides import ColumnOverrides, build_missing_columns_error
from common.data.tables.read_report import ReadEntry, ReadReport
from common.data.tables.reader import read_tables
from common.data.tables.sources import InMemoryTable, TableSource
from common.data.tables.text_file import read_utf8
from common.data.tables.units import find_unit_statements, merge_units
from common.data.tables.vocabulary import Vocabulary
from common.errors import UnreadableError, UserError
from papers.oilwell.data.card_table import CardTable
from papers.oilwell.data.digitize import digitize_card
from papers.oilwell.data.raw_card import SIGNALS, RawCard, parse_signal_lists
from papers.oilwell.data.schema import ALIASES, CARD_COLUMN_NAMES, CARD_SCHEMA
from papers.oilwell.data.units import Units
from papers.oilwell.data.well_sheets import is_well_sheet

CARD_SHEET_WORDS = Vocabulary({"card": ALIASES["card_sheet"]})


class CardFile(NamedTuple):
    """The cards of one file, and the report of how they were read."""

    cards: list[RawCard]
    report: ReadReport = ()
    needs_date_order: bool = False
    date_error: str = ""  # why some cards are undated


def is_image(path: Path) -> bool:
    return path.suffix.lower() in images.IMAGE_SUFFIXES


def is_table(source: TableSource) -> bool:
    return isinstance(source, InMemoryTable) or not (is_image(source) or source.suffix.lower() == ".ts")


def read_card_file(source: TableSource, overrides: ColumnOverrides, date_order: str) -> CardFile:
    """Read the cards of one file.

    `overrides` and `date_order` are the values of `--columns` and `--dates`.
    """
    if isinstance(source, InMemoryTable) or is_table(source):
        card_file = _read_card_tables(source, overrides.select(CARD_COLUMN_NAMES), date_order)
    else:
        card_file = CardFile([_read_image_card(source)] if is_image(source) else _read_ts_file(source))
    if not card_file.cards:
        raise UserError(f"{source} holds no card")
    return card_file


def _read_card_tables(source: TableSource, overrides: ColumnOverrides, date_order: str) -> CardFile:
    tables, report, _ = read_tables(source, CARD_SCHEMA, overrides)
    card_tables = []
    for table in tables:
        if not overrides.names and is_well_sheet(table):
            table.report_skipped_rows(np.arange(len(table)), "it describes a well")
        else:
            card_tables.append(CardTable(table, overrides, date_order))
    if tables and not card_tables:
        raise build_missing_columns_error(
            str(source), [column.header for column in tables[0].columns], SIGNALS
        )
    sheets = [(card_table.table.grid.sheet_name, card_table.read_cards()) for card_table in card_tables]
    cards = _apply_sheet_names(sheets, str(source), report)
    date_error = next(filter(None, (card_table.date_error for card_table in card_tables)), "")
    return CardFile(
        cards, tuple(report), any(card_table.needs_date_order for card_table in card_tables), date_error
    )


def _apply_sheet_names(
    sheets: Sequence[tuple[str, list[RawCard]]], source: str, report: list[ReadEntry]
) -> list[RawCard]:
    """Use a sheet's name for an unnamed well, or for the lease of a name that other sheets have too."""
    if len({name for name, _ in sheets}) < 2:
        return [card for _, cards in sheets for card in cards]
    sheets = [
        ("" if is_generic_sheet_name(name, CARD_SHEET_WORDS) else name, cards) for name, cards in sheets
    ]
    shared_names = find_sheet_sites([(name, {card.well_id for card in cards}) for name, cards in sheets])
    result = []
    for name, cards in sheets:
        times = {card.timestamp for card in cards}
        is_one_history = len(cards) == 1 or (None not in times and len(times) == len(cards))
        if is_one_history and not any(any(card.well_id) for card in cards):
            result += [card._replace(sheet_name=name) for card in cards]
            continue
        renamed = [
            card._replace(well_id=apply_sheet_name(card.well_id, name, shared_names)) for card in cards
        ]
        if any(new.well_id != old.well_id for new, old in zip(renamed, cards, strict=True)):
            action = "read as the lease of wells whose names other sheets have too"
            report.append(ReadEntry(source, "the sheet's name", "conversion", name, action))
        result += renamed
    return result


def _read_image_card(path: Path) -> RawCard:
    try:
        return RawCard(*digitize_card(path), is_shape_only=True)
    except UnreadableError as error:
        return RawCard(np.zeros(0), np.zeros(0), str(error), is_shape_only=True)


def _read_ts_file(path: Path) -> list[RawCard]:
    try:
        head, *body = re.split(r"(?im)^@data\s*$", read_utf8(path).decode(), maxsplit=1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if not body:
        raise UserError(f"{path} is not a .ts file: it has no line @data")
    has_labels = bool(re.search(r"(?im)^@classlabel\s+true", head))
    line_format = "positions:loads:label" if has_labels else "positions:loads"
    records = [line.split(":") for line in body[0].splitlines() if line.strip() and not line.startswith("#")]
    is_valid = [len(fields) == line_format.count(":") + 1 for fields in records]
    records = [fields if valid else ["", "", ""] for fields, valid in zip(records, is_valid, strict=True)]
    cards = parse_signal_lists([(fields[0].split(","), fields[1].split(",")) for fields in records])
    units = _find_comment_units([line.lstrip("# ") for line in head.splitlines() if line.startswith("#")])
    return [
        card._replace(label=fields[-1].strip() if has_labels else "", units=units)
        if valid
        else card._replace(error=f"its line is not {line_format}")
        for card, fields, valid in zip(cards, records, is_valid, strict=True)
    ]


def _find_comment_units(comments: Sequence[str]) -> Units:
    statements = find_unit_statements([Row("", [comment]) for comment in comments], CARD_SCHEMA)

    def find_unit(role: str) -> str:
        subjects = role, CARD_SCHEMA.roles[role].quantity
        return merge_units(unit for subject, unit in statements if subject in subjects).name

    return Units(*map(find_unit, SIGNALS))
