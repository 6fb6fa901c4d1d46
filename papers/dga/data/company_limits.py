"""A company's gas limits, from a YAML mapping of equipment type to gas to limit type."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np
import yaml

from common.data.tables.columns import match_header
from common.data.tables.vocabulary import normalize_text
from common.errors import UserError
from common.utils.yaml import read_yaml
from papers.dga.data.oil_test import TAP_CHANGER
from papers.dga.data.schema import GAS_SCHEMA
from papers.dga.standards.fluids import MINERAL, NATURAL_ESTER, SILICONE, SYNTHETIC_ESTER
from papers.dga.standards.gases import STATUS_GASES
from papers.dga.standards.ieee_limits import Limits

EQUIPMENT_TYPES = MINERAL, NATURAL_ESTER, SYNTHETIC_ESTER, SILICONE, TAP_CHANGER
LIMIT_TYPES = "watch", "alarm", "rise", "rate"
EXAMPLE_YAML = "mineral: {H2: {watch: 100, alarm: 700}}"


def read_limits(path: Path) -> dict[str, Limits]:
    """Return single-row `Limits` for each equipment type in the YAML file. An unspecified limit is NaN."""
    limits_by_equipment = {}
    # BaseLoader keeps scalars as strings, so `010` is not parsed as octal, nor `no` as a boolean.
    content = read_yaml(path, yaml.BaseLoader)
    for equipment, gases in _parse_mapping(content, EQUIPMENT_TYPES, str(path)).items():
        table = np.full((len(LIMIT_TYPES), 1, len(STATUS_GASES)), np.nan)
        for gas, gas_limits in _parse_mapping(gases, STATUS_GASES, f"{path}, {equipment}").items():
            location = f"{path}, {equipment}, {gas}"
            table[:, 0, STATUS_GASES.index(gas)] = _parse_gas_limits(gas_limits, location)
        watch, alarm, rise, rate = table
        limits_by_equipment[equipment] = Limits(watch, alarm, rise, short_rate=rate, long_rate=rate)
    return limits_by_equipment


def _parse_gas_limits(content: object, location: str) -> list[float]:
    """Return one gas's limits in the order of `LIMIT_TYPES`. `location` prefixes error messages."""
    limits = {
        limit_type: _parse_ppm(text, f"{location}, {limit_type}")
        for limit_type, text in _parse_mapping(content, LIMIT_TYPES, location).items()
    }
    if ("watch" in limits) != ("alarm" in limits):
        raise UserError(f"{location}: watch and alarm must be specified together")
    if limits.get("watch", 0) > limits.get("alarm", 0):
        raise UserError(
            f"{location}: watch ({limits['watch']:g}) must not exceed alarm ({limits['alarm']:g})"
        )
    return [limits.get(limit_type, math.nan) for limit_type in LIMIT_TYPES]


def _parse_mapping(content: object, allowed_names: Collection[str], location: str) -> dict[str, object]:
    """Return the mapping `content`, with each key normalized to one of `allowed_names`."""
    if not isinstance(content, dict) or not content:
        raise UserError(f"{location}: expected a non-empty mapping of limits, as in `{EXAMPLE_YAML}`")
    entries = {}
    for key, value in content.items():
        if allowed_names == STATUS_GASES:
            name = match_header(key, GAS_SCHEMA).role
        else:
            name = normalize_text(key).replace("_", " ")
        if name not in allowed_names:
            raise UserError(
                f"{location}: '{key}' is not one of {', '.join(allowed_names)}; "
                f"write limits as in `{EXAMPLE_YAML}`"
            )
        if name in entries:
            raise UserError(f"{location}: {name} is specified twice")
        entries[name] = value
    return entries


def _parse_ppm(text: object, location: str) -> float:
    if not (isinstance(text, str) and text.replace(".", "", 1).isdecimal()):
        raise UserError(f"{location}: expected a non-negative decimal number of ppm, such as 1200 or 0.5")
    return float(text)
