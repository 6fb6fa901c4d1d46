"""The record filters `--records` and `--throttle`."""

import math
import re
from typing import NamedTuple, Self

from common.errors import UserError

NUMBER_PATTERN = r"-?(?:\d+(?:\.\d+)?|\.\d+)"


class RecordFilter(NamedTuple):
    """Inclusive ranges of record indices and of throttle. An absent range accepts every record."""

    index_ranges: tuple[range, ...] = ()
    throttle_range: tuple[float, float] | None = None

    @classmethod
    def from_options(cls, records: str, throttle: str) -> Self:
        """Parse the values of `--records` and `--throttle`, either of which may be empty."""
        range_texts = re.split("[,;]", records.strip(" ,;")) if records else []
        index_ranges = tuple(_parse_index_range(text) for text in range_texts)
        return cls(index_ranges, _parse_throttle_range(throttle) if throttle else None)

    def accepts_index(self, index: int) -> bool:
        return not self.index_ranges or any(index in index_range for index_range in self.index_ranges)

    def accepts_throttle(self, throttle: float) -> bool:
        if not self.throttle_range:
            return True
        minimum, maximum = self.throttle_range
        return minimum <= throttle <= maximum


def _parse_index_range(text: str) -> range:
    if match := re.fullmatch(r"\s*(\d{1,15})?\s*(-|–|:|\.\.)?\s*(\d{1,15})?\s*", text):
        first, separator, last = match.groups()
        # Without `last`, the text is an open range, a single index or empty.
        default_last = 2**62 if separator else first or -1
        index_range = range(int(first or 0), int(last or default_last) + 1)
        if index_range and (separator or not last):
            return index_range
    raise UserError(f"--records {text}: expected ranges FIRST-LAST, such as 700-3999 or 0-500,700-")


def _parse_throttle_range(text: str) -> tuple[float, float]:
    """Parse `text` into a minimum and a maximum. A leading dash is a minus sign, so `-0.5` is not a range."""
    pattern = rf"({NUMBER_PATTERN})?(?:\.\.|:|(?<=\d)-)({NUMBER_PATTERN})?"
    if match := re.fullmatch(pattern, text.replace(" ", "")):
        minimum = float(match[1] or -math.inf)
        maximum = float(match[2] or math.inf)
        if any(match.groups()) and minimum <= maximum:
            return minimum, maximum
    raise UserError(f"--throttle {text}: expected a range MIN..MAX, such as 0.1..0.6, 0.1.. or ..0.6")
