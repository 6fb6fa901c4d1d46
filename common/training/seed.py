"""The seeding of torch's random number generators (RNGs) from a run's seed."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def fork_seeded_rng(seed: int) -> Iterator[None]:
    """Seed the CPU RNG with `seed` for the block, and restore its previous state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def seed_epoch(seed: int, epoch: int, device: torch.device, rank: int = 0) -> None:
    """Seed the RNGs of the CPU and of `device` with a value derived from `seed`, `epoch` and `rank`."""
    epoch_seed = int(np.random.SeedSequence([seed, epoch, rank]).generate_state(1)[0])
    torch.default_generator.manual_seed(epoch_seed)  # `torch.manual_seed` can take as long as a short epoch.
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(epoch_seed)
