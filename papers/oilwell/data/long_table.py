"""Grouping and ordering of the rows of a long table, which has a row for each point."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from common.data.tables.categorical import Categorical, find_run_starts, zip_columns
from common.data.tables.equipment_id import EquipmentId, fill_down
from common.data.tables.table import Table
from papers.oilwell.data.raw_card import RawCard

COUNTER_ROLES = "time", "point"
MAX_INSPECTED_ROW_COUNT = 5000


class CardRows(NamedTuple):
    """The name of a card, and the indices of its rows."""

    name: str
    rows: np.ndarray


class LongTable:
    """A table with a row for each point, whose rows are grouped into cards."""

    def __init__(self, table: Table, positions: np.ndarray) -> None:
        self.table = table
        self.positions = positions

    @cached_property
    def counters(self) -> Mapping[str, np.ndarray]:
        """The columns of numbers that give the order of a card's points, by role."""
        counters = {}
        for role in COUNTER_ROLES:
            # The first cell decides, as a column of timestamps would take long to try.
            if (
                self.table.get_columns(role)
                and not self.table.number_parser.parse_cells(self.table.get_cells(role)[:1]).errors
            ):
                counters[role] = self.table.number_parser.parse_cells(self.table.get_cells(role)).values
        return counters

    def group_rows(self, wells: Categorical[EquipmentId], is_pump_card: Categorical[bool]) -> list[CardRows]:
        """Return the name and the rows of each card.

        If a card has both surface rows and pump rows, only the surface rows are used.
        """
        table = self.table
        has_card_id = bool(table.get_columns("card_id"))
        if has_card_id:
            keys = [fill_down(table.read_texts("card_id"))]
        else:
            keys = list(filter(None, map(self._read_card_key, ("id", "date", "time"))))
        cards = zip_columns(table.blocks, is_pump_card, wells, *keys)
        order = np.argsort(cards.codes, kind="stable")
        bounds = np.bincount(cards.codes).cumsum().tolist()
        present = set(cards.values)
        groups = []
        for key, start, end in zip(cards.values, [0, *bounds], bounds, strict=False):
            block, is_pump, *identity = key
            if is_pump and (block, False, *identity) in present:
                table.report_skipped_rows(order[start:end], "it is of a pump card whose surface card is read")
            else:
                groups.append((block, identity[0], " ".join(identity[1:]), order[start:end]))
        # The well is part of a name only where the name would otherwise be ambiguous.
        shows_well = max(Counter((block, name) for block, _, name, _ in groups).values()) > 1
        well_names = _get_well_names(wells.values)
        named = [
            CardRows(f"{well_names[well]} {name}".strip() if shows_well else name, rows)
            for _, well, name, rows in groups
        ]
        split_card = self._split_by_date if has_card_id else self._split_at_restarts
        return [part for card in named for part in split_card(card)]

    def order_points(self, card: RawCard, rows: np.ndarray) -> RawCard:
        """Sort a card by its points' numbers or times, and resample uneven times to even ones."""
        for role, counter in self.counters.items():
            times = counter[rows]
            steps = times[1:] - times[:-1]
            shortest = steps.min()
            longest = steps.max()
            if shortest > 0 and (role == "point" or longest < 1.5 * shortest):
                return card
            if np.isnan(shortest) or shortest == longest == 0:
                continue
            order = times.argsort(kind="stable")
            steps = np.diff(times[order])
            if not steps.all():
                earlier = order[:-1][steps == 0]
                later = order[1:][steps == 0]
                if any((signal[earlier] != signal[later]).any() for signal in (card.position, card.load)):
                    if role == "time":  # it is rounded too coarsely to sort by
                        continue
                    return card._replace(error="a point's number comes twice; do two cards share an id?")
                order = order[np.append(True, steps > 0)]
            times = times[order]
            position = card.position[order]
            load = card.load[order]
            if role == "time" and np.ptp(steps) > 0.5 * steps.mean():
                even_times = np.linspace(times[0], times[-1], len(times))
                position = np.interp(even_times, times, position)
                load = np.interp(even_times, times, load)
            return card._replace(position=position, load=load)
        return card

    def _read_card_key(self, role: str) -> Categorical[str] | None:
        """Return a column that names cards. One that changes with nearly every row numbers points."""
        if not self.table.get_columns(role):
            return None
        if role in self.counters and 3 * len(find_run_starts(self.counters[role])) > len(self.table):
            return None
        key = fill_down(self.table.read_texts(role))
        if 3 * len(key.values) > len(key):
            return None
        if role == "id":
            return key
        # A clock that ticks within a stroke names no cards: between its ticks, the rods mostly move one way.
        starts = find_run_starts(key.codes[:MAX_INSPECTED_ROW_COUNT])[1:]
        pieces = np.split(self.positions[:MAX_INSPECTED_ROW_COUNT], starts)
        return key if not len(starts) or 2 * sum(map(_is_half_stroke, pieces)) <= len(pieces) else None

    @cached_property
    def _dates(self) -> Categorical[str]:
        roles = [
            role for role in ("date", "time") if self.table.get_columns(role) and role not in self.counters
        ]
        columns = [fill_down(self.table.read_texts(role)) for role in roles]
        if not columns:
            return Categorical.from_constant("", len(self.table))
        return zip_columns(*columns).map_values(" ".join)

    def _split_by_date(self, card: CardRows) -> list[CardRows]:
        """Split rows with one card id into a card for each date, if each has a whole stroke."""
        if len(self._dates.values) == 1:
            return [card]
        codes = self._dates.codes[card.rows]
        distinct_codes = np.unique(codes) if np.any(codes != codes[0]) else codes[:1]
        if not 1 < len(distinct_codes) < len(codes) / 3:
            return [card]
        parts = [
            CardRows(f"{card.name} {self._dates.values[code]}", card.rows[codes == code])
            for code in distinct_codes
        ]
        return [card] if any(_is_half_stroke(self.positions[part.rows]) for part in parts) else parts

    @cached_property
    def _point_keys(self) -> np.ndarray | None:
        if self.table.get_columns("point") and "point" not in self.counters:
            return self.table.read_texts("point").codes
        return self.counters.get("point", self.counters.get("time"))

    def _split_at_restarts(self, card: CardRows) -> list[CardRows]:
        """Without a card id, begin a new card wherever the first point's number or time comes again."""
        if self._point_keys is None:
            return [card]
        points = self._point_keys[card.rows]
        restarts = np.flatnonzero((points[1:] == points[0]) & (points[:-1] != points[0])) + 1
        if not 0 < len(restarts) < len(card.rows) / 3 - 1:
            return [card]
        parts = np.split(card.rows, restarts)
        return [CardRows(f"{card.name} {number}".strip(), rows) for number, rows in enumerate(parts, 1)]


def _is_half_stroke(position: np.ndarray) -> bool:
    """Return whether `position` runs mostly in one direction."""
    return len(position) > 1 and bool(abs(position[-1] - position[0]) > 0.8 * np.ptp(position))


def _get_well_names(well_ids: list[EquipmentId]) -> dict[EquipmentId, str]:
    name_counts = Counter(well_id.name for well_id in well_ids)
    return {
        well_id: well_id.name if well_id.name and name_counts[well_id.name] == 1 else well_id.text
        for well_id in well_ids
    }
