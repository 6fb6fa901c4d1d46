"""Measurement of a pool that is either brighter or darker than the surrounding metal."""

import numpy as np

from papers.weldpool.data.dark_pool import DarkPoolTracker
from papers.weldpool.data.pool import Pool, measure_bright_pool

# Once one type of pool leads by this many frames, the other type is no longer searched for.
DECISION_MARGIN_FRAMES = 30


class PoolMeasurer:
    """A measurer that decides by majority whether a camera shows bright or dark pools.

    This prevents a hole in a bright pool from counting as a dark pool, and a reflection as a bright one.
    """

    def __init__(self) -> None:
        self.dark_pool_tracker = DarkPoolTracker()
        # The number of frames with a bright pool, minus the number with a dark pool.
        self.bright_balance = 0

    def __call__(self, frame: np.ndarray) -> Pool | None:
        """Return the pool in `frame`, or None. Frames must be passed in order."""
        if self.bright_balance < DECISION_MARGIN_FRAMES:
            pool = self.dark_pool_tracker(frame)
            if pool and self.bright_balance <= 0:
                self.bright_balance -= 1
                return pool
        if self.bright_balance > -DECISION_MARGIN_FRAMES:
            pool = measure_bright_pool(frame)
            if pool:
                self.bright_balance += 1
                return pool if self.bright_balance > 0 else None
        return None
