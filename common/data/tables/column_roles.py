"""Resolution of the column roles that depend on the table's layout, and not only on a header."""

from collections.abc import Sequence

from common.data.tables.cells import Cells
from common.data.tables.columns import Column
from common.data.tables.dates import looks_like_date
from common.data.tables.schema import UNIT_VARIANT, UNITS_ROLE, TableSchema, format_variant_name
from common.data.tables.units import find_units
from common.data.tables.vocabulary import build_shared_vocabulary, is_missing

AMBIGUOUS_UNIT_HEADERS = build_shared_vocabulary("ambiguous_units")


def resolve_unit_headers(columns: Sequence[Column], cells: Cells, schema: TableSchema) -> list[Column]:
    """Decide whether a column headed "Unit" holds units of measure, or the names of equipment."""

    required_roles = schema.find_required_roles({column.role for column in columns})
    quantities = [
        schema.quantities[name] for role in required_roles if (name := schema.get_role(role).quantity)
    ]
    schema_units = {unit for quantity in quantities for unit in schema.get_unit_aliases(quantity)}

    def contains_units(column: Column) -> bool:
        values = cells[:, column.offset].to_categorical().values
        is_unit = [
            not schema_units.isdisjoint(find_units(text, schema) or ())
            for text in values
            if not is_missing(text)
        ]
        return any(is_unit) and 2 * sum(is_unit) >= len(is_unit)

    return [
        column._replace(role=UNITS_ROLE)
        if AMBIGUOUS_UNIT_HEADERS.get_name(column.header) and contains_units(column)
        else column
        for column in columns
    ]


def assign_unit_columns(columns: Sequence[Column], cells: Cells, schema: TableSchema) -> list[Column]:
    """Decide which measurement each column of units is for.

    A single one serves all measurements. One that follows an unrelated column of numbers loses its role.
    """
    unit_offsets = [column.offset for column in columns if column.role == UNITS_ROLE]
    if not unit_offsets:
        return list(columns)
    # A column may be a measurement if it has any number, or no word other than a placeholder.
    is_word = cells.match_words(
        lambda text: not is_missing(text) and not schema.label_vocabulary.get_name(text)
    )
    has_numbers = (cells.starts_with_number.sum(axis=0) > 0) | (is_word.sum(axis=0) == 0)
    measurements = [column for column in columns if column.role and schema.get_role(column.role).quantity]
    required_roles = schema.find_required_roles({column.role for column in columns})
    if len(unit_offsets) == 1 and sum(column.role in required_roles for column in measurements) == 1:
        return list(columns)  # Each row names its own quantity, and therefore its own unit.
    value_columns = [
        column
        for column in columns
        if column in measurements or (not column.role and has_numbers[column.offset])
    ]
    units_come_first = len(unit_offsets) > 1 and all(
        unit_offsets[0] < column.offset for column in value_columns
    )

    def find_value_column(offset: int) -> Column | None:
        if units_come_first:
            return next((column for column in value_columns if column.offset > offset), None)
        return next((column for column in reversed(value_columns) if column.offset < offset), None)

    value_columns_by_offset = {offset: find_value_column(offset) for offset in unit_offsets}
    is_shared = (
        sum(
            value_column is None or bool(value_column.role)
            for value_column in value_columns_by_offset.values()
        )
        == 1
    )
    resolved_columns = list(columns)
    for offset, value_column in value_columns_by_offset.items():
        if value_column and not value_column.role:
            resolved_columns[offset] = columns[offset]._replace(role="")
        elif value_column and not is_shared:
            resolved_columns[offset] = columns[offset]._replace(
                role=format_variant_name(schema.base_roles[value_column.role], UNIT_VARIANT)
            )
    return resolved_columns


def resolve_corner_column(columns: Sequence[Column], cells: Cells, schema: TableSchema) -> list[Column]:
    """Give a role to the first column of a transposed report, whose header is the corner cell, such as "Gas".

    It holds the sheet's own column headers: the samples' dates, or else labels.
    """
    corner = columns[0]
    required_roles = schema.find_required_roles({column.role for column in columns})
    if corner.role in required_roles or (corner.role and schema.get_role(corner.role).type != "text"):
        return list(columns)
    date_role = next((name for name, role in schema.roles.items() if role.type == "date"), "")
    has_dates = any(map(looks_like_date, cells[:, 0].to_list()))
    if has_dates and all(column.role != date_role for column in columns):
        return [corner._replace(role=date_role), *columns[1:]]
    return list(columns)
