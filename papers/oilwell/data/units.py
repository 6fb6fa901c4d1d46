"""Units of position and load."""

import re
from typing import NamedTuple

from common.data.tables.units import parse_unit
from common.errors import UserError
from papers.oilwell.data.schema import CARD_SCHEMA

METERS_PER_UNIT = CARD_SCHEMA.quantities["length"].factors
KILONEWTONS_PER_UNIT = CARD_SCHEMA.quantities["force"].factors
# In meters.
INCH = METERS_PER_UNIT["in"]
FOOT = METERS_PER_UNIT["ft"]
# In kilograms.
POUND = 0.45359237
# In m/s².
GRAVITY = 9.80665
MISSING_UNITS_ERROR = (
    "its units are not known; name them in the header (position_in, load_lbf) or with --units in,lbf. "
    "A picture has none, and needs a model that was trained on shapes alone"
)


class Units(NamedTuple):
    """The units of a card. Each is a key of its table of factors, an unknown unit as typed, or empty."""

    position: str = ""
    load: str = ""

    @classmethod
    def from_text(cls, text: str) -> "Units":
        """Parse the value of `--units`."""
        position, *rest = re.split(r"[,;/ ]+", text.strip(), maxsplit=1)
        load = rest[0] if rest else ""
        units = cls(parse_unit(position, "length", CARD_SCHEMA), parse_unit(load, "force", CARD_SCHEMA))
        if text and not units.is_known:
            raise UserError(
                f"--units {text}: give one of {', '.join(METERS_PER_UNIT)} and one of "
                f"{', '.join(KILONEWTONS_PER_UNIT)}, such as in,lbf"
            )
        return units

    @property
    def is_known(self) -> bool:
        return self.position in METERS_PER_UNIT and self.load in KILONEWTONS_PER_UNIT

    def find_unknown_unit(self) -> str:
        """Return a stated name that is no unit of its signal, if there is one."""
        pairs = (self.position, METERS_PER_UNIT), (self.load, KILONEWTONS_PER_UNIT)
        return next((name for name, factors in pairs if name and name not in factors), "")

    def apply_option(self, option: "Units") -> "Units":
        """Replace a missing or unknown unit by that of `--units`, which never overrides a known one."""
        return Units(
            self.position if self.position in METERS_PER_UNIT else option.position or self.position,
            self.load if self.load in KILONEWTONS_PER_UNIT else option.load or self.load,
        )


def describe_unknown_unit(name: str) -> str:
    """Return the error message of a card in the unit `name`."""
    return (
        f"the unit '{name}' is not known; name one of {', '.join(METERS_PER_UNIT)} and one of "
        f"{', '.join(KILONEWTONS_PER_UNIT)} in the file or with --units"
    )
