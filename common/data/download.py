"""Download and verification of built-in datasets."""

import hashlib
import re
from pathlib import Path

from common.data.cache import get_file_digest
from common.data.registry import Download
from common.errors import UserError


def fetch_dataset(download: Download, directory: Path) -> Path:
    """Download the files that `directory` lacks, verify all checksums, and return `directory`."""
    checksums_by_name = download.read_checksums()
    missing_names = [
        file_name
        for name in checksums_by_name
        for file_name in _expand_range(name)
        if not (directory / file_name).exists()
    ]
    if missing_names:
        from common.data.transfer import Transfer  # Imported lazily: prediction does not need urllib3.

        Transfer(download, directory, {name: checksums_by_name.get(name) for name in missing_names}).run()
    for name, checksums in checksums_by_name.items():
        paths = [directory / file_name for file_name in _expand_range(name)]
        if checksums and _compute_combined_checksum(paths) not in checksums:
            raise UserError(f"{directory / name} fails its checksum; delete it to download it again")
    return directory


def _compute_combined_checksum(paths: list[Path]) -> str:
    """Return the SHA-256 of a single file, or that of the concatenated checksums of several files."""
    checksums = "".join(map(get_file_digest, paths))
    return checksums if len(paths) == 1 else hashlib.sha256(checksums.encode()).hexdigest()


def _expand_range(name: str) -> list[str]:
    """Expand a range such as `{0..99}.jpg` to its file names. Any other name expands to itself."""
    match = re.fullmatch(r"(.*)\{(\d+)\.\.(\d+)\}(.*)", name)
    if not match:
        return [name]
    prefix, first, last, suffix = match.groups()
    return [f"{prefix}{number}{suffix}" for number in range(int(first), int(last) + 1)]
