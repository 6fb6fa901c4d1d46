"""The commit, hardware and command that produced a record."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import torch

from common.training.device import has_cpu_bf16

PROJECT_DIRECTORY = Path(__file__).parents[2]
SOURCE_DIRECTORIES = "common", "configs", "papers"
# The directories of an absolute POSIX or Windows path.
ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s=,:'"\[])(/|[A-Z]:\\)([^\s/\\,'"][^/\\,'"]*[/\\])+""")


def describe_provenance(command: str) -> dict[str, Any]:
    """Return the entries that make a record citable."""
    return {"command": command, "commit": get_commit(), "hardware": describe_hardware()}


def remove_directories(value: Any) -> Any:
    """Return the JSON `value` with each absolute path shortened to `.../NAME`, for publication."""
    if isinstance(value, dict):
        return {key: remove_directories(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(remove_directories, value))
    return ABSOLUTE_DIRECTORY.sub(".../", value) if isinstance(value, str) else value


def get_commit(directory: Path = PROJECT_DIRECTORY) -> str | None:
    """Return the commit of the checkout `directory`, with `-dirty` appended if its source has changes.

    An installed package has no commit, even inside another project's repository.
    """
    if not (directory / ".git").exists() or not shutil.which("git"):
        return None

    def run_git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=directory, capture_output=True, text=True
        ).stdout.strip()

    commit = run_git("rev-parse", "--verify", "HEAD")
    is_dirty = bool(run_git("status", "--porcelain", "--", *SOURCE_DIRECTORIES))
    return f"{commit}-dirty" if commit and is_dirty else commit or None


def describe_hardware() -> dict[str, Any]:
    """Return the properties of this machine that affect timings and rounding."""
    return {
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "cpu_kernels": torch.backends.cpu.get_cpu_capability(),
        "cpu_bf16": has_cpu_bf16(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
