"""Matching of transformers across tables that may identify them by different columns."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import date

from common.data.samples import Samples
from common.data.tables.equipment_id import EquipmentId, ResolvedNames, normalize_name, resolve_names
from common.utils.text import format_list
from papers.dga.data.equipment import make_part_key
from papers.dga.data.oil_test import OilTest
from papers.dga.standards.fluids import MINERAL


def join_histories(samples: Samples) -> Samples:
    """Return `samples` with `transformer_id`, `fluid` and `is_degassed` resolved across all tables."""
    oil_tests: list[OilTest] = list(samples.raw)
    indices_by_id = defaultdict(list)
    for index, oil_test in enumerate(oil_tests):
        indices_by_id[oil_test.stated.equipment_id].append(index)
    names, notes = resolve_transformer_names(indices_by_id)
    histories: dict[str, list[int]] = defaultdict(list)
    for equipment_id, indices in indices_by_id.items():
        if names[equipment_id]:
            histories[names[equipment_id]] += indices
    for name, indices in histories.items():
        indices.sort(key=lambda index: (oil_tests[index].day or date.max, oil_tests[index].hour, index))
        history = [oil_tests[index] for index in indices]
        updates = zip(
            indices, history, _fill_fluids(history), _find_first_after_degassing(history), strict=True
        )
        for index, oil_test, fluid, is_degassed in updates:
            if (oil_test.transformer_id, oil_test.fluid, oil_test.is_degassed) != (name, fluid, is_degassed):
                oil_tests[index] = oil_test._replace(
                    transformer_id=name, fluid=fluid, is_degassed=is_degassed
                )
    return replace(samples, raw=oil_tests, notes=tuple(dict.fromkeys([*samples.notes, *notes])))


def _fill_fluids(history: list[OilTest]) -> list[str]:
    """Return each sample's fluid: the last one stated in `history` so far, or else the first one stated."""
    fluid = next((oil_test.stated.fluid for oil_test in history if oil_test.stated.fluid), MINERAL)
    return [fluid := oil_test.stated.fluid or fluid for oil_test in history]


def _find_first_after_degassing(history: list[OilTest]) -> list[bool]:
    """Return whether each sample of `history` is the first after a degassing.

    A flag that is repeated on consecutive samples counts once.
    """
    flags = [oil_test.stated.degassing.just_done for oil_test in history]
    is_first = [
        flag and not previous_flag for previous_flag, flag in zip([False, *flags], flags, strict=False)
    ]
    if recorded_days := {day.toordinal() for oil_test in history for day in oil_test.stated.degassing.days}:
        days = [oil_test.day.toordinal() for oil_test in history if oil_test.day]
        flagged_days = {
            day + delay
            for day, is_flagged in zip(days, is_first, strict=False)
            if is_flagged
            for delay in (0, 1)
        }
        for day in recorded_days - flagged_days:
            if 0 < (index := bisect_left(days, day)) < len(days):
                is_first[index] = True
    return is_first


def resolve_transformer_names(ids: Collection[EquipmentId]) -> ResolvedNames:
    """Return the canonical name of each id, and notes on ids that were matched or left unmatched."""
    spellings: dict[str, str] = {}
    canonical_ids = {
        equipment_id: equipment_id._replace(
            part=spellings.setdefault(make_part_key(equipment_id.part), equipment_id.part)
        )
        for equipment_id in ids
    }
    names, notes = resolve_names(canonical_ids.values(), shows_site=True)
    names = {equipment_id: names[canonical_id] for equipment_id, canonical_id in canonical_ids.items()}
    return ResolvedNames(names, [*notes, *_explain_unmatched_transformers(names)])


def _explain_unmatched_transformers(names: dict[EquipmentId, str]) -> list[str]:
    """Return notes on ids that may refer to the same transformer, but could not be matched."""
    notes = []
    named = {name for equipment_id, name in names.items() if equipment_id.name and not equipment_id.log_file}
    numbered = {name for equipment_id, name in names.items() if equipment_id.serial}
    only_numbered = sorted(numbered - named - {equipment_id.name for equipment_id in names})
    if only_numbered and (only_named := sorted(named - numbered)):
        notes.append(
            f"Units with only a serial number ({format_list(only_numbered, 2)}) are not joined to those "
            f"with only a name ({format_list(only_named, 2)}); give both in one table"
        )
    phased = {normalize_name(equipment_id.name) for equipment_id in names if equipment_id.phase} - {""}
    unphased = {
        name
        for equipment_id, name in names.items()
        if not equipment_id.phase and normalize_name(equipment_id.name) in phased
    }
    if unphased:
        notes.append(
            f"Kept apart from the units of that name that have a phase: {format_list(sorted(unphased), 3)}"
        )
    return notes
