"""Extraction of zip and tar archives into the cache."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from common.data.cache import get_cached_directory, get_file_digest
from common.errors import UserError

ARCHIVE_SUFFIXES = ".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_FILE_COUNT = 2_000_000


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file()


def unpack_archive(archive: Path) -> Path:
    """Extract `archive` into the cache on first use, and return the directory.

    Only regular files are extracted, so that no symbolic link can point outside the directory.
    """

    def extract_files(directory: Path) -> None:
        total_bytes = 0
        with _translate_archive_errors(archive):
            for file_count, (name, byte_count, content) in enumerate(_iterate_members(archive), 1):
                total_bytes += byte_count
                _check_size(archive, total_bytes, file_count)
                parts = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
                has_drive_letter = ":" in "".join(parts[:1])[:2]
                if ".." in parts or has_drive_letter:
                    raise UserError(f"{archive} contains a path that leads out of its directory: {name}")
                path = directory.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)

    return get_cached_directory(f"archives/{get_file_digest(archive)[:20]}", extract_files)


def _iterate_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Yield the name, the size in bytes and the content of each regular file in `archive`."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zip_file:
            members = [member for member in zip_file.infolist() if not member.is_dir()]
            _check_size(archive, sum(member.file_size for member in members), len(members))
            yield from ((member.filename, member.file_size, zip_file.open(member)) for member in members)
        return
    with tarfile.open(archive) as tar_file:
        for entry in tar_file:
            if entry.isfile() and (content := tar_file.extractfile(entry)):
                yield entry.name, entry.size, content


def _check_size(archive: Path, byte_count: int, file_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES or file_count > MAX_FILE_COUNT:
        raise UserError(
            f"{archive} exceeds the limit of {MAX_UNPACKED_BYTES // 2**30} GB or {MAX_FILE_COUNT:,} files"
        )


@contextmanager
def _translate_archive_errors(archive: Path) -> Iterator[None]:
    """Convert the errors of zipfile, tarfile and their decompressors to `UserError`."""
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError):
        raise UserError(f"{archive} is not a readable archive: it is corrupt, cut off or encrypted") from None
