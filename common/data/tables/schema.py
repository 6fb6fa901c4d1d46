"""The declaration of a kind of table: its column roles, their aliases and their units."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from common.data.tables.vocabulary import SHARED_ALIASES, Vocabulary, make_key, split_aliases

# The role of a column that holds units of measure. Every schema with quantities has it.
UNITS_ROLE = "units"
# The variant of a role whose column holds that role's units, as in `load_unit`.
UNIT_VARIANT = "unit"


class Declaration(BaseModel):
    """A mapping in a `schema.yaml`. Aliases are comma-separated strings."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Quantity(Declaration):
    """A physical quantity, and the units in which a table may give it."""

    factors: dict[str, float]  # from each unit to the base unit
    base_unit: str
    aliases: str = ""  # the words by which a title refers to all columns of this quantity
    qualifiers: str = ""  # words that leave a unit unchanged, such as "by volume"
    unsupported_units: str = ""  # known units that cannot be converted
    secondary_unit: str = ""  # a column in this unit yields to another column of its role


class Role(Declaration):
    """The content type of a column, and the headers that identify it."""

    type: Literal["name", "text", "number", "date"] = "text"  # a name identifies a sample or its equipment
    aliases: str = ""  # of two matching columns, the one with the earlier alias is used
    fallback_aliases: str = ""  # used only if no column has one of `aliases`, and never in a title
    exact_aliases: str = ""  # the last fallback, and only as a whole header
    title_aliases: str = ""  # used only in a title
    qualifiers: str = ""  # words that may accompany an alias in a header
    variants: list[str] = []
    quantity: str = ""
    in_title: bool = False  # whether a title such as "Well: A-7" can stand in for the column
    multiple: bool = False  # whether all matching columns are used
    numbered: bool = False  # whether there may be a series of columns, such as load_1 to load_200
    minimum: float = -float("inf")  # in the base unit
    maximum: float = float("inf")
    fractions: bool = False  # whether "1 1/2" is a number


class TableSchema(Declaration):
    """A kind of table, as one section of a paper's `schema.yaml` declares it."""

    roles: dict[str, Role]
    # Each layout lists the roles that a header must have. `a|b` accepts either role.
    layouts: list[list[str]]
    # Words that turn a role into another one: `pump` and `load` give the role `pump_load`.
    variants: dict[str, str] = {}
    quantities: dict[str, Quantity] = {}
    unit_aliases: dict[str, str] = {}
    ordinals: dict[int, str] = {}  # words that number a column
    value_aliases: str = ""  # words that stand for a number, such as "ND"
    # The words of a label that marks a row of limits: unmistakable ones, others, and those that may join
    # them.
    limit_aliases: str = ""
    limit_terms: str = ""
    limit_qualifiers: str = ""
    limit_roles: list[str] = []  # whose aliases are such labels too
    max_row_count: int = 2_000_000

    @classmethod
    def from_dict(cls, declaration: Mapping[str, Any]) -> Self:
        """Validate a declaration. A role with the key `like` copies the keys that it lacks from that role."""
        roles: dict[str, Any] = {}
        for name, keys in declaration["roles"].items():
            roles[name] = roles.get(keys.get("like"), {}) | {key: keys[key] for key in keys if key != "like"}
        if declaration.get("quantities"):
            roles[UNITS_ROLE] = {"aliases": SHARED_ALIASES["units"], "multiple": True}
        return cls.model_validate({**declaration, "roles": roles})

    @cached_property
    def base_roles(self) -> dict[str, str]:
        """The declared role of each role or variant of a role."""
        base_roles = {name: name for name in self.roles}
        for name, role in self.roles.items():
            variants = [*role.variants, UNIT_VARIANT] if role.quantity else role.variants
            base_roles |= {format_variant_name(name, variant): name for variant in variants}
        return base_roles

    def get_role(self, name: str) -> Role:
        """Return the declaration of a role. A variant has that of its base role, except for unit columns."""
        base_name = self.base_roles[name]
        return self.roles[UNITS_ROLE if name == format_variant_name(base_name, UNIT_VARIANT) else base_name]

    def find_missing_roles(self, roles: Collection[str]) -> list[str]:
        """Return the roles that are missing from the layout that `roles` come closest to."""
        layout = self.select_layout(roles)
        return [entry.split("|")[0] for entry in layout if set(entry.split("|")).isdisjoint(roles)]

    def find_required_roles(self, roles: Collection[str]) -> list[str]:
        """Return those of `roles` that the closest layout requires."""
        return [role for entry in self.select_layout(roles) for role in entry.split("|") if role in roles]

    def select_layout(self, roles: Collection[str]) -> list[str]:
        """Return the first layout that `roles` complete, or else the one of which they have most."""

        def score_layout(layout: list[str]) -> tuple[bool, int]:
            match_count = sum(not set(entry.split("|")).isdisjoint(roles) for entry in layout)
            return (True, 0) if match_count == len(layout) else (False, match_count)

        return max(self.layouts, key=score_layout)

    @cached_property
    def role_vocabulary(self) -> Vocabulary:
        """The header aliases of every role."""
        return Vocabulary(
            {
                name: f"{role.aliases}, {role.fallback_aliases}, {role.exact_aliases}"
                for name, role in self.roles.items()
            }
        )

    @cached_property
    def title_vocabulary(self) -> Vocabulary:
        """The aliases that count only in titles."""
        return Vocabulary({name: role.title_aliases for name, role in self.roles.items()})

    @cached_property
    def label_vocabulary(self) -> Vocabulary:
        """The words of cells that are neither names nor numbers: by kind."""
        return Vocabulary(
            {
                "total": SHARED_ALIASES["total"],
                "limit": self.limit_aliases,
                "limit_term": self.limit_terms,
                "limit_qualifier": self.limit_qualifiers,
                "value": self.value_aliases,
            }
        )

    def get_unit_aliases(self, quantity: Quantity) -> dict[str, str]:
        """Return the aliases of each unit of `quantity`, including the unsupported ones."""
        supported = {unit: f"{unit}, {self.unit_aliases.get(unit, '')}" for unit in quantity.factors}
        keys = {make_key(alias) for aliases in supported.values() for alias in split_aliases(aliases)}
        unsupported = split_aliases(quantity.unsupported_units)
        return supported | {unit: unit for unit in unsupported if make_key(unit) not in keys}

    def __hash__(self) -> int:
        return id(self)


def format_variant_name(role: str, variant: str) -> str:
    """Return the name of a role's variant, such as `pump_load` or `load_unit`."""
    return f"{role}_{variant}" if variant == UNIT_VARIANT else f"{variant}_{role}"
