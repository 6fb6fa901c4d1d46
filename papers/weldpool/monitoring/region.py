"""The region of interest (`--roi`): the part of each frame that is searched for the pool."""

import re
from argparse import ArgumentTypeError
from typing import NamedTuple

import numpy as np

from common.errors import UserError

MIN_SIDE_PIXELS = 32


class Region(NamedTuple):
    """A rectangle in the source's pixels, from its top left corner."""

    left: int
    top: int
    width: int
    height: int

    def crop_frame(self, frame: np.ndarray) -> np.ndarray:
        crop = frame[self.top :, self.left :][: self.height, : self.width]
        if crop.shape != (self.height, self.width):
            size = f"{frame.shape[1]}x{len(frame)}"
            raise UserError(f"--roi {','.join(map(str, self))} extends beyond the frames, which are {size}")
        return np.ascontiguousarray(crop)


def parse_region(text: str) -> Region:
    if not re.fullmatch(r"\d{1,6}(, *\d{1,6}){3}", text.strip()):
        raise ArgumentTypeError(f"{text} is not LEFT,TOP,WIDTH,HEIGHT in pixels, such as 200,100,800,500")
    region = Region(*map(int, text.split(",")))
    if min(region.width, region.height) < MIN_SIDE_PIXELS:
        raise ArgumentTypeError(f"WIDTH and HEIGHT in {text} must be {MIN_SIDE_PIXELS} pixels or more")
    return region
