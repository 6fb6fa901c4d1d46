"""A card as its file stores it."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple

import numpy as np

from common.data.tables.cells import Cells
from common.data.tables.equipment_id import EquipmentId
from common.data.tables.numbers import NumberParser
from papers.oilwell.data.units import Units

SIGNALS = "position", "load"


class RawCard(NamedTuple):
    """The signals and metadata of a card before cleaning and unit conversion."""

    position: np.ndarray
    load: np.ndarray
    error: str = ""
    name: str = ""  # its id in the file, if it has one
    label: str = ""
    well_id: EquipmentId = EquipmentId()
    has_well_column: bool = False  # otherwise the well is from a title, and the file's path takes precedence
    sheet_name: str = ""  # set if the sheet's name can identify the well
    units: Units = Units()
    is_downhole: bool = False
    is_shape_only: bool = False  # as from an image, so that no units or well data apply
    timestamp: datetime | None = None
    strokes_per_min: float | None = None
    warning: str = ""


def parse_signal_lists(signals: Sequence[tuple[list[str], list[str]]]) -> list[RawCard]:
    """Parse each card's positions and loads.

    All are parsed together, so that any can show the decimal mark.
    """
    lists = list(chain.from_iterable(signals))
    cells = Cells.from_texts([text.strip() for texts in lists for text in texts])
    numbers = NumberParser.from_cells(cells, ",").parse_cells(cells)
    ends = np.cumsum(list(map(len, lists)), dtype=int)
    errors = {}
    for index, message in reversed(numbers.errors.items()):
        card_index, signal_index = divmod(int(ends.searchsorted(index, "right")), len(SIGNALS))
        errors[card_index] = f"{SIGNALS[signal_index]}: {message}"
    values = np.split(numbers.values, ends)
    return [
        RawCard(values[2 * index], values[2 * index + 1], errors.get(index, ""))
        for index in range(len(signals))
    ]
