"""The accepted range of the pool's width, which `--width` gives."""

import math
from argparse import ArgumentTypeError
from typing import NamedTuple

TOO_NARROW = "pool too narrow"
TOO_WIDE = "pool too wide"
WIDTH_FAULTS = TOO_NARROW, TOO_WIDE


class WidthRange(NamedTuple):
    """Inclusive bounds, in millimeters with `--scale` and otherwise in the source's pixels."""

    minimum: float
    maximum: float

    def get_fault(self, width: float) -> str:
        """Return the one of `WIDTH_FAULTS` that `width` shows, or an empty string if it is in range."""
        if width < self.minimum:
            return TOO_NARROW
        return TOO_WIDE if width > self.maximum else ""


def parse_width_range(text: str) -> WidthRange:
    try:
        minimum, maximum = map(float, text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"{text} is not MIN,MAX, such as 5.5,8") from None
    if not 0 <= minimum < maximum < math.inf:
        raise ArgumentTypeError(f"{text} must be finite, with 0 <= MIN < MAX")
    return WidthRange(minimum, maximum)
