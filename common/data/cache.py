"""The disk cache of derived data. Keys cover content, config and code, so that no entry is ever stale."""

import errno
import hashlib
import io
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from common.data import cache_store
from common.utils.logging import logger

CONTENT_DIRECTORY = "content"
CHECKSUM_FILE = "checksum"
READ_BLOCK_BYTES = 2**20

# Directory checksums by a digest of the files' metadata, so that a process reads each file only once.
_checksums_by_file_state: dict[str, bytes] = {}


def compute_digest(*parts: object) -> str:
    """Return a 20-digit hexadecimal hash of JSON values and arrays."""

    def encode_value(value: object) -> str:
        return hashlib.sha256(value.tobytes()).hexdigest() if isinstance(value, np.ndarray) else str(value)

    serialized = json.dumps(parts, sort_keys=True, default=encode_value)
    return hashlib.sha256(serialized.encode()).hexdigest()[:20]


def get_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, memoized on its inode, size and timestamps."""
    stat = path.stat()
    return _compute_memoized_checksum(
        path.absolute(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    )


@cache  # The dataset and each per-file cache all need the checksum of the same image.
def _compute_memoized_checksum(path: Path, *file_state: int) -> str:
    return compute_checksum(path)


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file. Unlike `get_file_digest`, this does not rely on the file's timestamps."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_cached_directory(key: str, write: Callable[[Path], None]) -> Path:
    """Return the cached directory of `key`. Call `write` to fill it if it is missing or corrupt."""
    max_bytes = cache_store.get_max_cache_bytes()
    entry = cache_store.pin_entry(key)
    if entry.exists():
        if _has_valid_checksum(entry):
            return entry / CONTENT_DIRECTORY
        logger.warning(f"The cache entry {entry} is corrupt, and is recomputed.")
    with _create_temp_path() as temp_path:
        (temp_path / CONTENT_DIRECTORY).mkdir(parents=True)
        write(temp_path / CONTENT_DIRECTORY)
        (temp_path / CHECKSUM_FILE).write_bytes(_compute_directory_checksum(temp_path / CONTENT_DIRECTORY))
        (temp_path / cache_store.SIZE_FILE).write_text(str(cache_store.compute_directory_size(temp_path)))
        with cache_store.lock_cache():
            # A valid entry was written by a concurrent process, which may be reading it.
            if not _has_valid_checksum(entry):
                shutil.rmtree(entry, ignore_errors=True)
                temp_path.rename(entry)
    cache_store.evict_entries(max_bytes)
    return entry / CONTENT_DIRECTORY


def get_cached_array(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Return a read-only memory map of the array of `key`. Call `compute` on a cache miss."""
    directory = get_cached_directory(key, lambda temp_path: np.save(temp_path / "values.npy", compute()))
    return np.load(directory / "values.npy", mmap_mode="r")


def get_cached_file_array(key: str, path: Path, compute: Callable[[Path], np.ndarray]) -> np.ndarray:
    """Return `compute(path)`, cached per file, so that a growing dataset computes only its new files."""
    try:
        file_digest = get_file_digest(path)
    except OSError:
        return compute(path)  # It raises an error that names the cause.
    cache_path = cache_store.pin_entry(key) / file_digest[:2] / file_digest[2:20]
    with suppress(FileNotFoundError):
        checksum, _, content = cache_path.read_bytes().partition(b"\n")
        if checksum == _compute_content_checksum(file_digest, content):
            return np.load(io.BytesIO(content))
    values = compute(path)
    buffer = io.BytesIO()
    np.save(buffer, values)
    content = buffer.getvalue()
    with _create_temp_path() as temp_path:
        temp_path.write_bytes(_compute_content_checksum(file_digest, content) + b"\n" + content)
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        temp_path.replace(cache_path)
    return values


@contextmanager
def _create_temp_path() -> Iterator[Path]:
    """Yield a temporary path for a file or directory. An `OSError` there names the cache directory."""
    workspace = cache_store.get_workspace()
    try:
        with tempfile.TemporaryDirectory(dir=workspace) as directory:
            yield Path(directory, "temp")
    except OSError as error:
        if "requested and" in str(error):  # `np.save` reports a short write without its errno.
            raise OSError(
                errno.ENOSPC, os.strerror(errno.ENOSPC), str(cache_store.get_cache_directory())
            ) from error
        if error.errno and (not error.filename or str(error.filename).startswith(str(workspace))):
            error.filename = str(cache_store.get_cache_directory())  # ENOSPC has no file name.
        raise


def _has_valid_checksum(entry: Path) -> bool:
    try:
        return (entry / CHECKSUM_FILE).read_bytes() == _compute_directory_checksum(entry / CONTENT_DIRECTORY)
    except OSError:
        return False


def _compute_directory_checksum(directory: Path) -> bytes:
    """Return the CRC-32 of the files' names, sizes and bytes. It is fast, and detects accidental damage."""
    stats = cache_store.stat_files(directory)
    metadata = [
        (name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()
    ]
    file_state = compute_digest(metadata)
    if file_state not in _checksums_by_file_state:
        crc = 0
        for name, stat in stats.items():
            crc = zlib.crc32(os.fsencode(f"{name}:{stat.st_size}:"), crc)
            with (directory / name).open("rb", buffering=0) as file:
                while block := file.read(READ_BLOCK_BYTES):
                    crc = zlib.crc32(block, crc)
        _checksums_by_file_state[file_state] = b"%08x" % crc
    return _checksums_by_file_state[file_state]


def _compute_content_checksum(file_digest: str, content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(file_digest.encode() + content)
