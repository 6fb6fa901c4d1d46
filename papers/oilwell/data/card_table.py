"""The cards of one table, which has a row for each point or a row for each card."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from common.data.samples import normalize_label
from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.equipment_id import fill_down
from common.data.tables.overrides import ColumnOverrides, build_missing_columns_error
from common.data.tables.table import Table
from common.data.tables.vocabulary import Vocabulary
from common.errors import UserError
from papers.oilwell.data.long_table import CardRows, LongTable
from papers.oilwell.data.raw_card import SIGNALS, RawCard, parse_signal_lists
from papers.oilwell.data.schema import ALIASES, CARD_SCHEMA
from papers.oilwell.data.units import Units
from papers.oilwell.data.well_ids import read_well_ids

CARD_TYPES = Vocabulary(ALIASES["card_type"])
SPEED_ROLE = CARD_SCHEMA.roles["strokes_per_min"]
# Numbered columns are read as cards side by side only if each has this many points.
MIN_STROKE_POINT_COUNT = 20
CLOCK_TIME = re.compile(r"\d\d?:\d\d")
STOPWATCH_TIME = re.compile(r"[\d.,:]{1,8}")


class Signal(NamedTuple):
    """The positions or the loads of a table."""

    values: np.ndarray  # a row for each row of the table, and a column for each of the signal's columns
    units: Categorical[str]  # the unit of each cell
    errors: dict[int, str]  # by row


class CardTable:
    """A reader of the cards of a table, in any of its layouts."""

    def __init__(self, table: Table, overrides: ColumnOverrides, date_order: str) -> None:
        self.table = table
        self.date_order = date_order
        self.roles = _select_signal_roles(table, overrides)
        self._read_well_ids = cache(partial(read_well_ids, table))
        self.needs_date_order = False
        self.date_error = ""
        position_columns, load_columns = map(table.get_columns, self.roles[:2])
        position_numbers, load_numbers = (
            [column.number for column in columns] for columns in (position_columns, load_columns)
        )
        if len(position_columns) + len(load_columns) > 2 and position_numbers != load_numbers:
            counts = f"{len(position_columns)} position and {len(load_columns)} load"
            raise UserError(f"{table.source}: its {counts} columns do not pair up")

    def read_cards(self) -> list[RawCard]:
        """Return the cards in the order of their first rows."""
        table = self.table
        first_loads = table.get_cells(self.roles[1])[:20]
        if first_loads.indices.shape[1] == 1 and any(
            len(_split_list(text)) > 3 for text in first_loads.to_list()
        ):
            return self._add_metadata(self._read_lists(), self._group_by_row(), is_long=False)
        signals = [self._read_signal(role) for role in self.roles]
        position, load = signals[:2]
        column_count = position.values.shape[1]
        if column_count == 1:
            return self._read_long(signals, 0)
        if len(table) >= MIN_STROKE_POINT_COUNT and all(map(_is_stroke, position.values.T)):
            return [
                card._replace(name=f"{card.name} {column.number}".strip())
                for index, column in enumerate(table.get_columns(self.roles[0]))
                for card in self._read_long(signals, index)
            ]
        groups = self._group_by_row()
        cards = [
            RawCard(
                position.values[row],
                load.values[row],
                position.errors.get(row) or load.errors.get(row, ""),
                units=units,
            )
            for row, units in enumerate(_find_units(signals, groups))
        ]
        return self._add_metadata(cards, groups, is_long=False)

    def _read_signal(self, role: str) -> Signal:
        columns = self.table.get_columns(role)
        values, units, errors = self.table.read_measurements(role)
        if (
            len(columns) == 1
            and str(columns[0].number).strip("0") == "1"
            and re.search(r"\d{3} ?\D", columns[0].header)
        ):
            # "Load, 1000 lbs" is not in lbf. It gets an unknown unit, which `--units` can replace.
            units = units.map_values(lambda unit: f"{columns[0].number} {unit}")
        name = CARD_SCHEMA.base_roles[role]
        row_errors = {
            index // len(columns): f"{name}: {message}" for index, message in reversed(errors.items())
        }
        return Signal(values.reshape(len(self.table), -1), units, row_errors)

    def _read_lists(self) -> list[RawCard]:
        """Read a table in which a cell holds a whole signal."""
        table = self.table
        positions, loads = (map(_split_list, table.get_cells(role).to_list()) for role in self.roles[:2])
        cards = parse_signal_lists(list(zip(positions, loads, strict=True)))
        units = zip_columns(*(table.read_stated_units(role) for role in self.roles[:2])).map_values(
            Units._make
        )
        return [
            card._replace(units=card_units) for card, card_units in zip(cards, units.to_list(), strict=True)
        ]

    def _group_by_row(self) -> list[CardRows]:
        names = zip_columns(self.table.read_texts("card_id"), self.table.read_texts("id")).to_list()
        return [
            CardRows(card_id or record_id, np.array([row])) for row, (card_id, record_id) in enumerate(names)
        ]

    def _read_long(self, signals: Sequence[Signal], column_index: int) -> list[RawCard]:
        """Read a table with a row for each point, from one column of each signal."""
        position, load, *downstroke = (
            np.ascontiguousarray(signal.values[:, column_index]) for signal in signals
        )
        long_table = LongTable(self.table, position)
        groups = long_table.group_rows(self._read_well_ids(is_long=True), self._read_pump_flags(is_long=True))
        errors = {row: message for signal in reversed(signals) for row, message in signal.errors.items()}
        cards = []
        for (_, rows), units in zip(groups, _find_units(signals, groups), strict=True):
            error = next(filter(None, map(errors.get, rows.tolist())), "") if errors else ""
            card = RawCard(position[rows], load[rows], error, units=units)
            if downstroke:
                card = _join_strokes(card, downstroke[0][rows], downstroke[1][rows])
            elif len(rows) > 1 and not error:
                card = long_table.order_points(card, rows)
            cards.append(card)
        return self._add_metadata(cards, groups, is_long=True)

    def _read_card_keys(self) -> Categorical[tuple]:
        """Return the well and the card id of each row of a table with a row for each point."""
        return zip_columns(self._read_well_ids(is_long=True), fill_down(self.table.read_texts("card_id")))

    def _read_pump_flags(self, is_long: bool) -> Categorical[bool]:
        card_types = self.table.read_texts("card_type")
        if is_long and any(card_types.values):
            card_types = fill_down(card_types, self._read_card_keys())
        return card_types.map_values(lambda text: CARD_TYPES.find_names(text) - {"filler"} == {"pump"})

    def _add_metadata(
        self, cards: Sequence[RawCard], groups: Sequence[CardRows], is_long: bool
    ) -> list[RawCard]:
        """Add what the other columns and the titles state about each card."""
        table = self.table
        first_rows = np.array([group.rows[0] for group in groups])
        well_ids = self._read_well_ids(is_long=is_long).select_rows(first_rows).to_list()
        has_well_column = bool(table.get_columns("well") or table.get_columns("api"))
        is_downhole = any(role.startswith("pump_") for role in self.roles)
        pump_flags = self._read_pump_flags(is_long).select_rows(first_rows).to_list()
        labels = _find_distinct_values(table.read_texts("label"), groups)
        times = self._read_times(first_rows, is_long)
        overlong_rows = set(table.find_overlong_rows().tolist())
        described = []
        for index, (speed, warning) in enumerate(self._read_speeds(groups)):
            card_labels = list({normalize_label(label): label for label in labels[index]}.values())
            error = cards[index].error
            if len(card_labels) > 1:
                error = f"its rows have different labels: {', '.join(card_labels)}"
            if overlong_rows and not overlong_rows.isdisjoint(groups[index].rows.tolist()):
                error = "a row has more cells than the header; is a comma unquoted?"
            described.append(
                RawCard(
                    cards[index].position,
                    cards[index].load,
                    error,
                    name=groups[index].name,
                    label=card_labels[0] if card_labels else "",
                    well_id=well_ids[index],
                    has_well_column=has_well_column,
                    units=cards[index].units,
                    is_downhole=is_downhole or pump_flags[index],
                    timestamp=times[index],
                    strokes_per_min=speed,
                    warning=warning,
                )
            )
        return described

    def _read_times(self, first_rows: np.ndarray, is_long: bool) -> list[datetime | None]:
        """Return each card's date and time of day, which may be in two columns."""
        table = self.table
        dates = table.read_texts("date")
        dates = (fill_down(dates, self._read_well_ids(is_long=is_long)) if is_long else dates).select_rows(
            first_rows
        )
        times = table.select_rows(first_rows).read_texts("time")

        def join_parts(parts: tuple[str, ...]) -> str:
            day, time = parts
            if day:
                return f"{day.removesuffix(' 00:00:00')} {time}" if CLOCK_TIME.match(time) else day
            # A small number counts from the card's start, and not from 1970.
            is_elapsed = STOPWATCH_TIME.fullmatch(time) or (
                re.fullmatch(r"-?[\d.]+", time) and len(time.split(".")[0]) < 10
            )
            return "" if is_elapsed else time

        header = " ".join(column.header for role in ("date", "time") for column in table.get_columns(role))
        parsed = table.parse_dates(zip_columns(dates, times).map_values(join_parts), header, self.date_order)
        self.needs_date_order |= parsed.parser.needs_order
        self.date_error = self.date_error or next(filter(None, parsed.errors.values), "")
        return parsed.values.to_list()

    def _read_speeds(self, groups: Sequence[CardRows]) -> Iterator[tuple[float | None, str]]:
        """Yield each card's own strokes per minute, or why they are not used."""
        if not self.table.has_role("strokes_per_min"):
            yield from [(None, "")] * len(groups)
            return
        column = self.table.read_measurements(
            "strokes_per_min", rewrite_cell=lambda text: text.split()[0]
        ).values
        for group in groups:
            speeds = column[group.rows]
            speeds = speeds[:1] if (speeds == speeds[0]).all() else speeds[~np.isnan(speeds)]
            speed = None
            if len(speeds):
                speed = float(speeds[0] if len(speeds) == 1 else np.median(speeds))
            if speed is None or SPEED_ROLE.minimum <= speed <= SPEED_ROLE.maximum:
                yield speed, ""
            else:
                yield (
                    None,
                    f"its speed of {speed:g} is not {SPEED_ROLE.minimum:g} to {SPEED_ROLE.maximum:g} "
                    "strokes a minute, and is not used",
                )


def _select_signal_roles(table: Table, overrides: ColumnOverrides) -> tuple[str, ...]:
    """Return the roles of position and load, and then those of the downstroke if it has its own columns.

    Where a table has both surface and pump signals, the surface ones are used unless `--columns` differs.
    """

    def find_role(*roles: str) -> str:
        return next((role for role in roles if table.get_columns(role)), "")

    def is_fallback(roles: Sequence[str]) -> bool:
        return any(table.get_columns(role)[0].is_fallback for role in roles)

    pump_roles = tuple(f"pump_{signal}" for signal in SIGNALS)
    if not overrides.names.isdisjoint(pump_roles) and not overrides.names.issuperset(SIGNALS):
        return find_role("pump_position", "position"), find_role("pump_load", "load")
    pairs = [roles for roles in (SIGNALS, pump_roles) if all(map(table.get_columns, roles))]
    if pairs:
        return SIGNALS if SIGNALS in pairs and overrides.names & set(SIGNALS) else min(pairs, key=is_fallback)
    if table.get_columns("upstroke_load") and table.get_columns("downstroke_load"):
        upstroke_position = find_role("upstroke_position", "position")
        return (
            upstroke_position,
            "upstroke_load",
            find_role("downstroke_position", upstroke_position),
            "downstroke_load",
        )
    if overrides.names & set(SIGNALS):
        return find_role("position", "pump_position"), find_role("load", "pump_load")
    missing = [signal for signal in SIGNALS if not table.get_columns(signal)]
    raise build_missing_columns_error(table.source, [column.header for column in table.columns], missing)


def _find_distinct_values(column: Categorical[str], groups: Sequence[CardRows]) -> list[list[str]]:
    """Return the non-empty values that each card's rows have in `column`."""
    if len(column.values) == 1:
        return [list(filter(None, column.values))] * len(groups)
    return [
        [
            column.values[code]
            for code in dict.fromkeys(column.codes[group.rows].ravel().tolist())
            if column.values[code]
        ]
        for group in groups
    ]


def _find_units(signals: Sequence[Signal], groups: Sequence[CardRows]) -> list[Units]:
    """Return each card's units. Cells that differ give an unknown unit."""
    by_signal = [
        _find_distinct_values(
            Categorical(signal.units.values, signal.units.codes.reshape(signal.values.shape)), groups
        )
        for signal in signals
    ]

    def join_units(unit_lists: Sequence[list[str]]) -> str:
        return " or ".join(dict.fromkeys(unit for units in unit_lists for unit in units))

    # `signals` alternate between position and load.
    return [
        Units(position=join_units(card_units[0::2]), load=join_units(card_units[1::2]))
        for card_units in zip(*by_signal, strict=True)
    ]


def _join_strokes(upstroke: RawCard, position: np.ndarray, load: np.ndarray) -> RawCard:
    """Close a card from its upstroke and its downstroke, each of which may run in either direction."""
    parts = []
    for stroke_position, stroke_load, sign in ((upstroke.position, upstroke.load, 1), (position, load, -1)):
        points = np.array([stroke_position, stroke_load])[:, ~np.isnan(stroke_load)]
        parts.append(points[:, np.argsort(sign * points[0], kind="stable")])
    joined_position, joined_load = np.hstack(parts)
    return upstroke._replace(position=joined_position, load=joined_load)


def _split_list(text: str) -> list[str]:
    """Split a cell that holds a whole signal."""
    text = text.strip("[](){} ,;|")
    return re.split(r"\s*[;|]\s*" if ";" in text or "|" in text else r"\s*,\s*|\s+", text)


def _is_stroke(position: np.ndarray) -> bool:
    """Return whether `position` goes up and down once, in small steps."""
    position = position[~np.isnan(position)]
    steps = np.abs(position - np.roll(position, 1))
    return len(steps) >= MIN_STROKE_POINT_COUNT and bool(
        np.ptp(position) > max(4 * steps.max(), steps.sum() / 3)
    )
