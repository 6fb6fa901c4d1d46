"""Parsing of compartments and insulating fluids. An unrecognized name is returned unchanged."""

from functools import lru_cache
from typing import NamedTuple

from common.data.tables.vocabulary import NUMBER, Vocabulary, tokenize
from papers.dga.data.oil_test import (
    MAIN_TANK,
    TAP_CHANGER,
    TAP_CHANGER_TYPES,
    TAP_SELECTOR,
    VACUUM_TAP_CHANGER,
)
from papers.dga.data.schema import ALIASES
from papers.dga.standards.fluids import MINERAL, NATURAL_ESTER, SILICONE, SYNTHETIC_ESTER

EQUIPMENT_WORDS = Vocabulary(ALIASES["equipment"])
FLUID_WORDS = Vocabulary(ALIASES["fluids"])
FLUIDS = {MINERAL, NATURAL_ESTER, SYNTHETIC_ESTER, SILICONE}

# Sets of names in `EQUIPMENT_WORDS`.
TAP_CHANGER_WORDS = {"tap_changer", "diverter", "selector"}
TRANSFORMER_WORDS = {"transformer", "transformer_class", "transformer_duty"}
MAIN_TANK_WORDS = {"main", "tank", *TRANSFORMER_WORDS}
SAMPLING_POINT_WORDS = {"sampling_point", "filler"}


class Compartment(NamedTuple):
    """The oil compartment from which a sample was taken."""

    # The compartment type. It is empty if the cell names only a sampling point, such as "bottom".
    kind: str = ""
    # The text that distinguishes the compartment from the transformer's main tank.
    part: str = ""


@lru_cache(maxsize=4096)
def find_equipment_words(text: str) -> frozenset[str]:
    """Return the kinds of words in `text`.

    "With OLTC" and "LTC transformer" describe a transformer, and count as one.
    """
    names = [term.names[0] for term in EQUIPMENT_WORDS.parse_terms(text)]
    for index in (index for index, name in enumerate(names) if name == "tap_changer"):
        if index and names[index - 1] == "with":
            names[index - 1 : index + 1] = "filler", "filler"
        elif names[index + 1 : index + 2] == ["transformer"]:
            names[index] = "filler"
    return frozenset(names)


def parse_compartment(compartment_cells: tuple[str, ...], equipment_type: str) -> Compartment:
    """Combine the cells that give a sample's compartment or sampling point with its type of equipment."""
    compartments = list(map(_parse_compartment_cell, compartment_cells))
    kinds = [compartment.kind for compartment in compartments]
    kind = next((kind for kind in kinds if kind not in ("", MAIN_TANK)), max(kinds, default=""))
    part = " / ".join(compartment.part for compartment in compartments if compartment.part)
    equipment_kind = _parse_equipment_type(equipment_type)
    # The more specific type takes precedence, as for a vacuum tap changer's diverter or a tap changer's
    # selector.
    is_generic = kind == TAP_CHANGER and equipment_kind in TAP_CHANGER_TYPES
    if equipment_kind == MAIN_TANK or (kind in TAP_CHANGER_TYPES and not is_generic):
        return Compartment(kind, part)
    # Some databases label a tap changer's only tank as "main".
    repeats_type = kind == equipment_kind and "tap_changer" in find_equipment_words(part)
    return Compartment(
        equipment_kind, part if repeats_type else " / ".join(filter(None, (equipment_type, part)))
    )


def is_transformer_location(location: str) -> bool:
    """Return whether a location is a compartment or a sampling point. "Main" alone may be a substation."""
    words = find_equipment_words(location)
    is_known = words <= {"main", "tank", "vacuum", *TAP_CHANGER_WORDS, *SAMPLING_POINT_WORDS}
    return is_known and (len(tokenize(location)) > 1 or not words <= {"main", "filler"})


def is_equipment_kind(name: str) -> bool:
    """Return whether a name only says what the equipment is, as "220kV transformer" does."""
    words = find_equipment_words(name)
    allowed_words = {"transformer", "transformer_class", *(("rating", NUMBER) if "rating" in words else ())}
    return "transformer" in words and words <= allowed_words


def mentions_other_compartment(name: str) -> bool:
    """Return whether a transformer's `name` mentions a tap changer or a bushing, as "T1 OLTC" does."""
    terms = EQUIPMENT_WORDS.parse_terms(name)
    has_apparatus = any("apparatus" in term.names and not term.key.startswith("cable") for term in terms)
    return has_apparatus or "tap_changer" in find_equipment_words(name)


def make_part_key(part: str) -> str:
    """Return the key that spellings of one compartment share, such as "LTC" and "OLTC"."""
    terms = EQUIPMENT_WORDS.parse_terms(part)
    return "".join("ltc" if "tap_changer" in term.names else term.key for term in terms) or part


def parse_fluid(text: str) -> str:
    """Return the fluid that a cell names, or else the cell as it is."""
    words = FLUID_WORDS.find_names(text)
    fluids = words & FLUIDS
    if len(fluids) == 1 and "mixed" not in words:
        is_ester = not fluids.isdisjoint((NATURAL_ESTER, SYNTHETIC_ESTER))
        return fluids.pop() if is_ester or "other" not in words else text
    return MINERAL if words == {"oil"} else text


def is_fluid_name(text: str) -> bool:
    """Return whether a cell is the name of a fluid and nothing else."""
    words = FLUID_WORDS.find_names(text)
    return bool(words & {*FLUIDS, "other"}) and words <= {*FLUIDS, "other", "oil", NUMBER}


def _get_tap_changer_type(words: frozenset[str]) -> str:
    if "vacuum" in words:
        return VACUUM_TAP_CHANGER
    return TAP_SELECTOR if "selector" in words else TAP_CHANGER


def _parse_compartment_cell(text: str) -> Compartment:
    words = find_equipment_words(text)
    if words & TAP_CHANGER_WORDS:
        return Compartment(text if words & {"main", "off_load"} else _get_tap_changer_type(words), text)
    has_tag = any(len(term.key) == 1 and term.key.isascii() for term in EQUIPMENT_WORDS.parse_terms(text))
    if ("sampling_point" in words and words <= SAMPLING_POINT_WORDS) or not words:
        return Compartment("", text if has_tag else "")
    if words & MAIN_TANK_WORDS and words <= {*MAIN_TANK_WORDS, *SAMPLING_POINT_WORDS, NUMBER}:
        # A tag, as in "Main tank A", distinguishes one of several tanks.
        return Compartment(MAIN_TANK, text if has_tag else "")
    return Compartment(text, text)


def _parse_equipment_type(text: str) -> str:
    words = find_equipment_words(text)
    if "apparatus" in words:
        return text
    if words & TAP_CHANGER_WORDS:
        return text if words & {*TRANSFORMER_WORDS, "off_load"} else _get_tap_changer_type(words)
    return MAIN_TANK if not text or words & {*TRANSFORMER_WORDS, "main"} else text
