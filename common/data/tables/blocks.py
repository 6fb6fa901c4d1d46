"""Blocks: consecutive samples under the same titles."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from common.data.tables.grid import Row
from common.data.tables.schema import TableSchema
from common.data.tables.titles import TitleField
from common.data.tables.units import StatedUnit, UnitStatement, merge_units


@dataclass(frozen=True)
class Block:
    """The title fields and units that the surrounding rows state for consecutive samples."""

    title_fields: dict[str, TitleField] = field(default_factory=dict)  # by role, in the order of the titles
    units: dict[str, StatedUnit] = field(default_factory=dict)  # by role or quantity
    unit_row: Row | None = None

    def apply_title_fields(
        self, new_fields: Sequence[TitleField], starts_table: bool, schema: TableSchema
    ) -> "Block":
        """Return the next block. With `starts_table`, it has its own titles and its own header.

        Names form a hierarchy: a new "Transformer" keeps the "Substation" above it, and ends what came after.
        Any other field, such as a fluid, also ends with a new name or a new table.
        """
        title_fields = dict(self.title_fields)
        restated_roles = {title_field.role for title_field in new_fields}
        while not restated_roles.isdisjoint(title_fields):
            title_fields.popitem()
        name_roles = {role for role in {*title_fields, *restated_roles} if schema.roles[role].type == "name"}
        if starts_table or restated_roles & name_roles:
            title_fields = {
                role: title_field for role, title_field in title_fields.items() if role in name_roles
            }
        for role in dict.fromkeys(title_field.role for title_field in new_fields):
            # The later of two titles with one key wins. Different keys for a name are joined.
            fields_by_key = {
                title_field.key: title_field for title_field in new_fields if title_field.role == role
            }
            *earlier_fields, last_field = fields_by_key.values()
            name_parts = [*earlier_fields, last_field] if role in name_roles else [last_field]
            title_fields[role] = last_field._replace(
                value=" / ".join(dict.fromkeys(title_field.value for title_field in name_parts))
            )
        return replace(self, title_fields=title_fields)

    def apply_units(self, statements: Sequence[UnitStatement], unit_row: Row | None) -> "Block":
        """Return the next block. It keeps this one's units unless it states any."""
        if not (statements or unit_row):
            return self
        return replace(self, units=_merge_statements(statements), unit_row=unit_row)


def apply_footnotes(blocks: Sequence[Block], statements: Sequence[UnitStatement]) -> list[Block]:
    """Add the units that are stated below the last block. They must agree with its titles."""
    if not statements:
        return list(blocks)
    if not blocks[0].units and blocks[-1].units:
        # Units are stated below each block and above none, so those between blocks are footnotes too.
        units = [*(block.units for block in blocks[1:]), _merge_statements(statements)]
    else:
        units = [
            _merge_statements([*map(UnitStatement._make, block.units.items()), *statements])
            for block in blocks
        ]
    return [replace(block, units=block_units) for block, block_units in zip(blocks, units, strict=True)]


def _merge_statements(statements: Sequence[UnitStatement]) -> dict[str, StatedUnit]:
    return {
        subject: merge_units(statement.unit for statement in statements if statement.subject == subject)
        for subject in dict(statements)
    }
