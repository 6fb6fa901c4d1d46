"""One name for each piece of equipment, from tables that may identify it by different columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.dates import MONTHS, YEAR
from common.data.tables.vocabulary import UNKNOWN, Vocabulary, build_shared_vocabulary
from common.utils.text import format_list

GENERIC_SHEET_WORDS = build_shared_vocabulary("generic_sheet")
# One table may give these fields while another does not. The other fields must always be equal.
OPTIONAL_FIELDS = "region", "site", "name", "serial"
MAX_ROW_NUMBER = 999


class EquipmentId(NamedTuple):
    """What a table states about a transformer or a well. A field that it does not state is empty."""

    region: str = ""  # an oil field
    site: str = ""  # a substation or a lease
    name: str = ""
    serial: str = ""  # a serial number or an API number
    phase: str = ""
    part: str = ""
    log_file: str = ""  # set if the equipment is known only as the source of a monitor's log

    @property
    def text(self) -> str:
        return " / ".join(filter(None, self._replace(log_file="")))


class ResolvedNames(NamedTuple):
    names: dict[EquipmentId, str]  # equal for the same equipment, and empty if an id names none
    notes: list[str]  # about ids that were joined, or could not be


def normalize_name(name: str) -> str:
    """Remove differences of case and spacing."""
    return "".join(name.casefold().split())


def resolve_names(
    ids: Collection[EquipmentId], shows_site: bool, normalize: Callable[[str], str] = normalize_name
) -> ResolvedNames:
    """Join ids that share a name or a serial number and agree otherwise, if that is unambiguous.

    A serial number is part of a name only where it distinguishes equipment. So is a site, unless `shows_site`
    is set.
    """

    def make_key(equipment_id: EquipmentId) -> EquipmentId:
        return EquipmentId._make(map(normalize, equipment_id))._replace(log_file=equipment_id.log_file)

    keys = {
        equipment_id: make_key(equipment_id)
        for equipment_id in ids
        if equipment_id.name or equipment_id.serial
    }
    spellings = {key: equipment_id for equipment_id, key in reversed(keys.items())}
    matches = _find_matches(spellings)
    ambiguous_keys = {key for key, matching_keys in matches.items() if _has_contradiction(matching_keys)}
    merged_ids = dict(spellings)
    for _ in range(2):  # a name leads to a serial number, and that to a site
        for key in matches.keys() - ambiguous_keys:
            group = [
                merged_ids[other_key] for other_key in (key, *matches[key]) if other_key not in ambiguous_keys
            ]
            merged_ids[key] = EquipmentId._make(map(max, zip(*group, strict=True)))
    display_names = _shorten_ids(set(merged_ids.values()), shows_site, make_key)
    names = {key: display_names[equipment_id] for key, equipment_id in merged_ids.items()}

    notes = []
    merge_descriptions = [
        f"{spellings[key].text} is {names[key]}"
        for key in sorted(merged_ids)
        if merged_ids[key].site and not key.site
    ]
    if merge_descriptions and shows_site:
        notes.append(
            f"Joined to the only unit of that name or serial number: {format_list(merge_descriptions, 3)}"
        )
    for key in sorted(ambiguous_keys):
        candidates = format_list(sorted({names[other_key] for other_key in matches[key]}), 3)
        notes.append(
            f"{names[key]} is kept apart, as it could be any of {candidates}; add the column that tells"
        )
    return ResolvedNames(
        dict.fromkeys(ids, "") | {equipment_id: names[key] for equipment_id, key in keys.items()}, notes
    )


def _find_matches(keys: Iterable[EquipmentId]) -> dict[EquipmentId, list[EquipmentId]]:
    """Return for each key the keys that state other fields, and match its name or serial number."""
    keys_by_fields = defaultdict(list)
    for key in keys:
        keys_by_fields[frozenset(field for field in OPTIONAL_FIELDS if getattr(key, field))].append(key)
    matches: dict[EquipmentId, list[EquipmentId]] = defaultdict(list)
    for fields, other_fields in permutations(keys_by_fields, 2):
        if fields & other_fields <= {"region", "site"}:
            continue
        blank_fields = dict.fromkeys(set(OPTIONAL_FIELDS) - (fields & other_fields), "")
        keys_by_shared_fields = defaultdict(list)
        for key in keys_by_fields[other_fields]:
            keys_by_shared_fields[key._replace(**blank_fields)].append(key)
        for key in keys_by_fields[fields]:
            if matching_keys := keys_by_shared_fields.get(key._replace(**blank_fields)):
                matches[key] += matching_keys
    return matches


def _has_contradiction(keys: Sequence[EquipmentId]) -> bool:
    return any(len(set(filter(None, values))) > 1 for values in zip(*keys, strict=True))


def _shorten_ids(
    ids: set[EquipmentId], shows_site: bool, make_key: Callable[[EquipmentId], EquipmentId]
) -> dict[EquipmentId, str]:
    """Return the shortest text of each id that no other id shares."""
    names = {equipment_id: equipment_id.log_file or equipment_id.text for equipment_id in ids}
    for hidden_fields in [()] if shows_site else [(), ("region",), ("region", "site")]:
        short_ids = {
            equipment_id: equipment_id._replace(
                serial="" if equipment_id.name else equipment_id.serial,
                log_file="",
                **dict.fromkeys(hidden_fields, ""),
            )
            for equipment_id in ids
        }
        counts = Counter(map(make_key, short_ids.values()))
        names |= {
            full_id: short_id.text
            for full_id, short_id in short_ids.items()
            if counts[make_key(short_id)] == 1
        }
    return names


def is_generic_sheet_name(name: str, *vocabularies: Vocabulary) -> bool:
    """Return whether a sheet is named after a period or its content, such as "Q1 2024" or "Sheet2".

    `vocabularies` hold more such words.
    """
    if YEAR.search(name) or (name.isdecimal() and len(name) >= 3):
        return bool(YEAR.search(name))
    terms = GENERIC_SHEET_WORDS.parse_terms(name)
    words = [term.key for term in terms if UNKNOWN in term.names]
    return all(any(vocabulary.get_name(word) for vocabulary in (MONTHS, *vocabularies)) for word in words)


def _has_only_name(equipment_id: EquipmentId) -> bool:
    return bool(equipment_id.name) and not (equipment_id.region or equipment_id.site or equipment_id.serial)


def find_sheet_sites(ids_by_sheet: Sequence[tuple[str, Collection[EquipmentId]]]) -> set[str]:
    """Return the normalized names that occur on several sheets, and that only the sheet distinguishes."""
    sheets_by_name = defaultdict(set)
    for sheet_name, ids in ids_by_sheet:
        if not is_generic_sheet_name(sheet_name):
            for equipment_id in ids:
                if _has_only_name(equipment_id):
                    sheets_by_name[normalize_name(equipment_id.name)].add(sheet_name)
    return {name for name, sheet_names in sheets_by_name.items() if len(sheet_names) > 1}


def apply_sheet_name(equipment_id: EquipmentId, sheet_name: str, shared_names: set[str]) -> EquipmentId:
    """Use the sheet's name as the site, if the equipment's name is one that `find_sheet_sites` returned."""
    is_ambiguous = normalize_name(equipment_id.name) in shared_names and _has_only_name(equipment_id)
    return (
        equipment_id._replace(site=sheet_name)
        if is_ambiguous and not is_generic_sheet_name(sheet_name)
        else equipment_id
    )


def is_row_counter(column: Categorical[str], is_header_ambiguous: bool) -> bool:
    """Return whether a column of serial numbers counts the rows from 1.

    Under an ambiguous header such as "S/N", any small numbers do, as they may have been sorted or filtered.
    """
    if not all(re.fullmatch(r"[0-9]+\.?", text) for text in column.values):
        return False
    numbers = column.evaluate(float, float)
    if is_header_ambiguous:
        return bool(numbers.max() <= max(MAX_ROW_NUMBER, len(numbers)))
    return np.array_equal(numbers, np.arange(1, len(numbers) + 1))


def is_written_once(column: Categorical[str], *parents: Categorical[str]) -> bool:
    """Return whether a column has gaps and never repeats a name, as when merged cells are saved as text."""
    is_filled = column.evaluate(bool)
    if is_filled.all() or not is_filled[0]:
        return False
    return (
        len(zip_columns(*(other.select_rows(is_filled) for other in (column, *parents))).values)
        == is_filled.sum()
    )


def fill_down(column: Categorical[str], parent: Categorical | None = None) -> Categorical[str]:
    """Repeat each name in the empty cells below it, until the value of `parent` changes."""
    if "" not in column.values or len(column.values) == 1:
        return column
    is_empty = column.evaluate(lambda text: not text)
    if parent is not None:
        is_empty[1:] &= parent.codes[1:] == parent.codes[:-1]
    return column.fill_down(is_empty)
