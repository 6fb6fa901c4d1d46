"""The identity of a well: its field, lease, name and API number."""

import re
from collections.abc import Collection

from common.data.tables.categorical import Categorical, zip_columns
from common.data.tables.equipment_id import (
    EquipmentId,
    ResolvedNames,
    fill_down,
    is_written_once,
    resolve_names,
)
from common.data.tables.table import Table, join_texts
from common.data.tables.vocabulary import make_key
from papers.oilwell.data.wells import normalize_well_name

API_GRAVITY = re.compile(r"\d\d?([.,]\d+)?")


def read_well_ids(table: Table, is_long: bool) -> Categorical[EquipmentId]:
    """Return each row's well.

    With `is_long`, rows are parts of a record, and a name may stand only on the first.
    """
    field = table.read_texts("field")
    lease = table.read_texts("lease")
    name, *other_names = table.read_text_columns("well")
    # Under the header "API", a short number is the oil's gravity.
    api = table.read_texts("api").map_values(
        lambda text: "" if API_GRAVITY.fullmatch(text) and _is_bare_api(table) else text
    )
    api = api if any(api.values) else join_texts([api, *other_names])
    if is_long or (table.has_role("date") and is_written_once(name, lease, field)):
        field = fill_down(field)
        lease = fill_down(lease, field)
        name = fill_down(name)
        api = fill_down(api, zip_columns(name, lease))

    def build_id(texts: tuple[str, ...]) -> EquipmentId:
        region, site, well_name, serial = texts
        return (
            EquipmentId(region=region, site=site, name=well_name, serial=serial)
            if well_name or serial
            else EquipmentId()
        )

    return zip_columns(field, lease, name, api).map_values(build_id)


def _is_bare_api(table: Table) -> bool:
    return any(make_key(column.header) == "api" for column in table.get_columns("api"))


def resolve_well_names(well_ids: Collection[EquipmentId]) -> ResolvedNames:
    """Return the shortest name of each well that distinguishes it from the others."""
    return resolve_names(well_ids, shows_site=False, normalize=_normalize_part)


def _normalize_part(text: str) -> str:
    """Normalize one field of a well's id. An API number is written with or without hyphens."""
    digits = text.replace("-", "")
    return normalize_well_name(digits if digits.isdecimal() and len(digits) >= 10 else text)
