"""The built-in dataset `owid`: images of cards, whose file names state the condition and the source."""

import re
from pathlib import Path

from common.data.samples import Samples
from papers.oilwell.data.read import read_cards

CONDITION_BY_PREFIX = {
    "A01": "normal",
    "A02": "insufficient liquid",
    "A03": "gas interference",
    "A04": "gas lock",
    "A05": "top bump",
    "A06": "bottom bump",
    "A07": "delayed travelling valve",
    "A08": "plunger out of barrel",
    "A09": "travelling-valve leak",
    "A10": "standing-valve leak",
    "A11": "sand with insufficient liquid",
    "A12": "normal with inertia",
    "B01": "sand with insufficient liquid",
    "B02": "normal with inertia",
}


def parse_source_name(name: str) -> str:
    """Return a file's source, probably a well. `A02test2_7.png` and `A02test2ch144_3.png` share one."""
    return re.sub(r"ch\d*$", "", name.rpartition("_")[0])


def read_owid(directory: Path, names: list[str]) -> Samples:
    """Read the images `names` in `directory`, grouped by source."""
    cards = [
        read_cards(directory / name, {}).raw[0]._replace(well_name=parse_source_name(name)) for name in names
    ]
    return Samples(
        names, cards, [CONDITION_BY_PREFIX[name[:3]] for name in names], list(map(parse_source_name, names))
    )
