"""Locking, pinning and eviction of cache entries.

In `fieldnets-cache/`, each entry is a directory `<key>.entry`. Each process has a workspace
`<token>.process`, with its temporary files and a pin file for each entry that it uses. The process holds a
file lock in its workspace, which the operating system releases however the process ends.
"""

import atexit
import os
import shutil
import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from common.errors import UserError

DEFAULT_MAX_CACHE_GB = 50
SIZE_FILE = "bytes"


class _Workspace(NamedTuple):
    directory: Path
    lock: object  # The lock would be released if it were garbage-collected.


# Workspaces by cache directory and process ID.
_workspaces: dict[tuple[Path, int], _Workspace] = {}
_workspace_thread_lock = threading.Lock()


class EvictionResult(NamedTuple):
    freed_bytes: int
    pinned_count: int


def get_cache_directory() -> Path:
    """Return the cache directory. It is a subdirectory of PAPERS_CACHE, which may also hold user files."""
    # Imported lazily: an install on a Donkey Car uses no cache, and may lack platformdirs.
    from platformdirs import user_cache_path

    root = Path(os.environ.get("PAPERS_CACHE") or user_cache_path("fieldnets") / "derived")
    return root.expanduser().absolute() / "fieldnets-cache"


def get_max_cache_bytes() -> float:
    """Return the size limit that PAPERS_CACHE_GB sets, in bytes."""
    text = os.environ.get("PAPERS_CACHE_GB") or str(DEFAULT_MAX_CACHE_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 2**30
    raise UserError(f"PAPERS_CACHE_GB is '{text}'; it must be a number of gigabytes, such as 20 or 0.5")


def lock_cache() -> AbstractContextManager[object]:
    """Return the lock that keeps other processes and threads from pinning, adding or removing an entry."""
    from filelock import FileLock

    return FileLock(get_cache_directory() / "lock")


def get_workspace() -> Path:
    """Return this process's directory for temporary files and pins. A later process removes it."""
    from filelock import FileLock

    cache_directory = get_cache_directory()
    key = cache_directory, os.getpid()
    with _workspace_thread_lock:
        if key not in _workspaces or not _workspaces[key].directory.is_dir():
            cache_directory.mkdir(parents=True, exist_ok=True)
            with lock_cache():
                _remove_dead_workspaces()
                directory = cache_directory / f"{os.urandom(6).hex()}.process"
                directory.mkdir()
                lock = FileLock(directory / "lock", thread_local=False)
                lock.acquire()
                # Release it before interpreter shutdown, when filelock is partly unloaded and would raise.
                atexit.register(lock.release)
                _workspaces[key] = _Workspace(directory, lock)
        return _workspaces[key].directory


def pin_entry(key: str) -> Path:
    """Return the path of the entry of `key`, and protect it from eviction until this process exits."""
    pin_path = get_workspace() / f"{key.replace('/', '-')}.entry"
    entry = pin_path.parent.with_name(pin_path.name)
    if not pin_path.exists():
        with lock_cache():
            pin_path.touch()
            with suppress(FileNotFoundError):
                os.utime(entry)  # The modification time records the last use.
    return entry


def evict_entries(max_bytes: float) -> EvictionResult:
    """Remove dead workspaces, then least recently used entries until less than `max_bytes` remain."""
    cache_directory = get_cache_directory()
    if not cache_directory.is_dir():
        return EvictionResult(0, 0)
    with lock_cache():
        freed_bytes = _remove_dead_workspaces()
        pinned_names = {pin_path.name for pin_path in cache_directory.glob("*.process/*.entry")}
        entry_sizes = {entry: _get_entry_size(entry) for entry in cache_directory.glob("*.entry")}
        unpinned_entries = [entry for entry in entry_sizes if entry.name not in pinned_names]
        total_bytes = sum(entry_sizes.values())
        for entry in sorted(unpinned_entries, key=lambda entry: entry.stat().st_mtime_ns):
            if total_bytes < max_bytes:
                break
            shutil.rmtree(entry)
            total_bytes -= entry_sizes[entry]
            freed_bytes += entry_sizes[entry]
    return EvictionResult(freed_bytes, len(entry_sizes) - len(unpinned_entries))


def stat_files(directory: Path) -> dict[str, os.stat_result]:
    """Return the metadata of each file under `directory`, by relative path in sorted order."""
    # pathlib is too slow here: an archive may have millions of files.
    paths = (f"{parent}{os.sep}{name}" for parent, _, names in os.walk(directory) for name in names)
    prefix_length = len(str(directory)) + 1
    return {path[prefix_length:]: os.lstat(path) for path in sorted(paths)}


def compute_directory_size(directory: Path) -> int:
    """Return the total size of the files under `directory`, in bytes."""
    return sum(stat.st_size for stat in stat_files(directory).values())


def _get_entry_size(entry: Path) -> int:
    try:
        return int((entry / SIZE_FILE).read_bytes())
    except (FileNotFoundError, ValueError):  # A per-file entry has no size file; a corrupt one may not parse.
        return compute_directory_size(entry)


def _remove_dead_workspaces() -> int:
    """Remove the workspaces whose lock no process holds, and return the number of bytes freed."""
    from filelock import FileLock, Timeout

    freed_bytes = 0
    local_directories = {workspace.directory for workspace in _workspaces.values()}
    for directory in set(get_cache_directory().glob("*.process")) - local_directories:
        with suppress(Timeout):
            with FileLock(directory / "lock", blocking=False):
                freed_bytes += compute_directory_size(directory)
            shutil.rmtree(directory)
    return freed_bytes
