"""A well's pumping speed and rod string, from its keys in field or metric units."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from common.data.tables.numbers import NumberParser
from common.data.tables.vocabulary import normalize_text
from common.errors import UnreadableError, UserError
from papers.oilwell.data.schema import WELL_SCHEMA
from papers.oilwell.data.units import FOOT, GRAVITY, INCH, POUND
from papers.oilwell.physics.well import DEFAULT_DAMPING, Rod, Strength, Well

PSI = POUND * GRAVITY / INCH**2
STEEL_MODULUS = 30.5e6 * PSI
STEEL_SOUND_SPEED = 16_300 * FOOT
STEEL_SPECIFIC_GRAVITY = 7.85
# In meters.
MIN_STRING_LENGTH = 30
MAX_TAPER_DIAMETER = 2.01 * INCH
# In meters. A shorter section is a pony rod or a sinker bar.
MIN_TAPER_LENGTH = 100


class NumericKey(NamedTuple):
    """A numeric key of a well file, such as `length_ft`."""

    role: str
    factor: float  # to SI


def _build_keys(roles: Iterable[str]) -> dict[str, NumericKey]:
    keys: dict[str, NumericKey] = {}
    for role in roles:
        quantity = WELL_SCHEMA.quantities.get(WELL_SCHEMA.roles[role].quantity)
        factors = quantity.factors if quantity else {"": 1.0}
        keys |= {f"{role}_{unit}".rstrip("_"): NumericKey(role, factor) for unit, factor in factors.items()}
    return keys


# The roles of a taper are the numbered ones.
ROD_ROLES = [name for name, role in WELL_SCHEMA.roles.items() if role.quantity and role.numbered]
WELL_ROLES = [
    name for name, role in WELL_SCHEMA.roles.items() if math.isfinite(role.maximum) and not role.numbered
]
ROD_KEYS = _build_keys(ROD_ROLES)
WELL_KEYS = _build_keys(WELL_ROLES)
TEXT_KEYS = "rod_grade", "grade", "material"
# The minimum tensile strength of steel rods, by a pattern of the API grade's name.
TENSILE_PSI_BY_GRADE = {"c|k": 90_000, "d[acs]?|kd": 115_000, "h[alsy]?": 140_000}
GRADE_NAMES = "C, K, D, KD, HL or HY"
# Up to this fraction of oil or of water, its specific gravity hardly changes that of the mixture.
NEGLIGIBLE_FLUID_FRACTION = 0.1


def normalize_well_name(name: Any) -> str:
    """Return a key that all spellings of `name` share. A spreadsheet drops the leading zeros of `001`."""
    text = "".join(normalize_text(str(name)).split())
    return text.lstrip("0") if text.isdecimal() and text.strip("0") else text


def parse_well(values: Any) -> Well:
    """Build a well from the `values` of a well file, and raise `UserError` if they are invalid."""
    quantities = _parse_quantities(values, WELL_KEYS)
    values_by_key = {normalize_text(key).replace(" ", "_"): value for key, value in values.items()}
    sections = values_by_key.get("rods_top_down")
    if not isinstance(sections, list) or not sections:
        raise UserError("a well needs strokes_per_min and a list rods_top_down")
    density, is_density_stated = _compute_fluid_density(quantities)
    rods, strengths = zip(
        *(_parse_rod(rod, density, values_by_key.get("rod_grade")) for rod in sections), strict=True
    )
    _check_rod_string(rods, strengths)
    length = sum(rod.length for rod in rods)
    depth = quantities.get("pump_depth", length)
    if not 0.8 < length / depth < 1.2:
        raise UserError(f"the rods are {length:.0f} m long, and the pump is at {depth:.0f} m")
    wellhead_pressure = quantities.get("tubing_pressure") if is_density_stated else None
    return Well(
        quantities.get("strokes_per_min", math.nan),
        rods,
        quantities.get("damping", DEFAULT_DAMPING),
        quantities.get("plunger_diameter"),
        quantities.get("max_inclination", 0),
        strengths,
        quantities.get("service_factor", 1),
        None if wellhead_pressure is None else wellhead_pressure + density * GRAVITY * depth,
    )


def _compute_fluid_density(quantities: Mapping[str, float]) -> tuple[float, bool]:
    """Return the density of the fluid in the tubing in kg/m³, and whether `quantities` determine it.

    The default, fresh water, is accurate enough for buoyancy but not for a pressure.
    """
    if "tubing_gradient" in quantities:
        return quantities["tubing_gradient"] / GRAVITY, True
    if "fluid_specific_gravity" in quantities:
        return 1000 * quantities["fluid_specific_gravity"], True
    water_fraction = quantities.get("water_cut", 100) / 100
    oil_gravity = 141.5 / (131.5 + quantities.get("oil_gravity", 35))
    fractions = {"water_specific_gravity": water_fraction, "oil_gravity": 1 - water_fraction}
    is_stated = "water_cut" in quantities and all(
        key in quantities or fractions[key] <= NEGLIGIBLE_FLUID_FRACTION for key in fractions
    )
    return 1000 * (
        water_fraction * quantities.get("water_specific_gravity", 1) + (1 - water_fraction) * oil_gravity
    ), is_stated


def _parse_rod(section: Any, fluid_density: float, default_grade: Any) -> tuple[Rod, Strength]:
    """Parse one rod section, which is steel by default.

    Any one of stiffness, mass and sound speed is derived from the other two.
    """
    quantities = _parse_quantities(section, ROD_KEYS)
    material = normalize_text(section.get("material") or "steel")
    if "steel" not in material and not (
        "modulus" in quantities and quantities.keys() & {"weight", "sound_speed"}
    ):
        raise UserError(f"a rod of {material} needs its modulus, and its weight or sound speed")
    if not {"diameter", "length"} <= quantities.keys():
        raise UserError("each rod needs diameter_in or diameter_mm, and length_ft or length_m")
    area = math.pi * quantities["diameter"] ** 2 / 4
    stiffness = area * quantities.get("modulus", STEEL_MODULUS)
    mass = quantities.get("weight", stiffness / quantities.get("sound_speed", STEEL_SOUND_SPEED) ** 2)
    sound_speed = quantities.get("sound_speed", math.sqrt(stiffness / mass))
    displaced_mass = fluid_density * max(
        area, mass / (1000 * STEEL_SPECIFIC_GRAVITY)
    )  # couplings displace too
    rod = Rod(
        quantities["length"], stiffness, sound_speed, (mass - displaced_mass) * GRAVITY * quantities["length"]
    )
    grade_text = str(section.get("grade") or default_grade or "").strip()
    grade = normalize_text(grade_text)
    grade_strengths = (
        PSI * psi
        for name, psi in TENSILE_PSI_BY_GRADE.items()
        if re.fullmatch(f"(api )?(grade )?({name})", grade)
    )
    is_steel = stiffness / area > 0.8 * STEEL_MODULUS  # the Goodman diagram holds for no other rod
    tensile = quantities.get("tensile_strength", next(grade_strengths, None)) if is_steel else None
    is_grade_unknown = is_steel and tensile is None and grade not in ("null", "~")
    return rod, Strength(area, tensile, grade_text if is_grade_unknown else "")


def _check_rod_string(rods: Sequence[Rod], strengths: Sequence[Strength]) -> None:
    """Refuse rods that cannot be one string. `strengths` gives the cross-section of each of `rods`."""
    length = sum(rod.length for rod in rods)
    if length < MIN_STRING_LENGTH:
        raise UserError(
            f"the rods are only {length:.0f} m ({length / FOOT:.0f} ft) long in all; "
            "give the length of each taper, or the length of one rod and a column Count"
        )
    # Down a string the tapers get thinner, and only sinker bars at its end are thicker again.
    areas = [
        strength.area for rod, strength in zip(rods, strengths, strict=True) if rod.length >= MIN_TAPER_LENGTH
    ]
    steps = [
        math.copysign(1, lower - upper) for upper, lower in pairwise(areas) if not math.isclose(lower, upper)
    ]
    if max(areas, default=0) > math.pi * MAX_TAPER_DIAMETER**2 / 4:
        raise UserError("a taper is over 2 in thick, as tubing is and rods are not; keep only the rods")
    if 1 in steps and -1 in steps[steps.index(1) :]:
        raise UserError(
            "the rods get thicker and then thinner again; keep only the rod string that is in the well"
        )


def _parse_quantities(values: Any, keys: Mapping[str, NumericKey]) -> dict[str, float]:
    """Return the values in SI, by role. An unknown key is ignored, unless it looks like a misspelling."""
    if not isinstance(values, dict):
        raise UserError("expected keys with values, such as strokes_per_min: 6.5")
    quantities = {}
    for typed_key, value in values.items():
        key = normalize_text(typed_key).replace(" ", "_")
        if key in TEXT_KEYS or key == "rods_top_down":
            continue
        if key not in keys:
            if key[:1].isdigit():
                raise UserError(f"a comma splits a number before {typed_key}; remove the thousands separator")
            candidates = [name for name, numeric_key in keys.items() if key.startswith(numeric_key.role)]
            if candidates := candidates or difflib.get_close_matches(key, keys, 1, 0.88):
                raise UserError(f"unknown key {typed_key}; did you mean {' or '.join(candidates)}?")
        elif (text := normalize_text(str(value)).removesuffix(".0")) not in ("", "null", "~"):
            name, factor = keys[key]
            role = WELL_SCHEMA.roles[name]
            if name in quantities:
                raise UserError(f"{name} is given twice")
            try:
                quantities[name] = factor * (
                    value if isinstance(value, float) else NumberParser().parse_number(text)
                )
            except UnreadableError as error:
                raise UserError(f"{typed_key}: {error}") from None
            if not role.minimum <= quantities[name] <= role.maximum:
                bounds = f"{role.minimum / factor:.3g} to {role.maximum / factor:.3g}"
                raise UserError(f"{typed_key} is {text}, and must be from {bounds}")
    return quantities
