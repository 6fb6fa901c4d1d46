"""The rank and world size of a process that `torchrun` started. Without `torchrun`, the world size is 1."""

import os


def is_torchrun() -> bool:
    """Return whether `torchrun` started this process as one of several."""
    return "TORCHELASTIC_RUN_ID" in os.environ and get_world_size() > 1


def get_world_size() -> int:
    """Return the number of processes on all nodes."""
    return int(os.environ.get("WORLD_SIZE", 1))


def get_local_world_size() -> int:
    """Return the number of processes on this node."""
    return int(os.environ["LOCAL_WORLD_SIZE"])


def is_worker_rank() -> bool:
    """Return whether this process has a non-zero rank. Such a process only trains, and writes no files."""
    return is_torchrun() and int(os.environ["RANK"]) > 0
