"""Transfer of a dataset's missing files: as one archive if they are many, and otherwise individually."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from common.data import http_client
from common.data.registry import Download
from common.errors import UserError
from common.utils.io import atomic_write
from common.utils.logging import logger
from common.utils.progress import track_progress
from common.utils.text import format_count

MAX_INDIVIDUAL_FILE_COUNT = 1000  # GitHub allows about 5,000 requests per hour.
MAX_ARCHIVE_ATTEMPTS = 3


@dataclass
class Transfer:
    """A resumable download. Each file is saved as it arrives, so that a retry requests only the rest."""

    download: Download
    directory: Path
    # The valid checksums by file name. A file in a range has no checksum of its own.
    missing_files: dict[str, set[str] | None]

    def run(self) -> None:
        """Download all of `missing_files` into `directory`."""
        url = self.download.get_file_url(next(iter(self.missing_files)))
        http_client.require_network(url)
        logger.info(
            f"Downloading {self.directory.name} from {self.download.repository or url} to {self.directory}"
        )
        with track_progress(
            f"Downloading {self.directory.name}", len(self.missing_files)
        ) as self.advance_progress:
            if archive_url := self.download.get_archive_url():
                self._download_archive(archive_url)
            self._download_individually(url)

    def _download_archive(self, url: str) -> None:
        """Download the commit's archive, while more than `MAX_INDIVIDUAL_FILE_COUNT` files are missing.

        GitHub generates an archive as it sends it, so a truncated one can only be restarted from its first
        byte.
        """
        for remaining_attempts in reversed(range(MAX_ARCHIVE_ATTEMPTS)):
            if len(self.missing_files) <= MAX_INDIVIDUAL_FILE_COUNT:
                return
            try:
                self._extract_archive(url)
                return
            except http_client.DownloadError as error:
                if not (remaining_attempts and isinstance(error, http_client.TruncatedArchiveError)):
                    logger.warning(f"Cannot download {url}: {error}. Downloading the files individually.")
                    return

    def _extract_archive(self, url: str) -> None:
        """Stream the archive at `url`, and save the missing files whose content is valid."""
        names_by_path = {self.download.get_repository_path(name): name for name in self.missing_files}
        with closing(http_client.read_archive(url, names_by_path)) as members:
            for path, content in members:
                name = names_by_path.pop(path)
                if self._is_valid_content(name, content):  # Git may convert line endings in an archive.
                    self._save_file(name, content)
                if not names_by_path:
                    return

    def _download_individually(self, server_url: str) -> None:
        """Download each missing file in a request of its own. `server_url` selects the proxy."""

        def download_file(name: str) -> None:
            url = self.download.get_file_url(name)
            content = http_client.read_url(connection_pool, url)
            if not self._is_valid_content(name, content):
                cause = "fails its checksum" if self.missing_files[name] else "has an invalid format"
                raise http_client.DownloadError(f"{url} {cause}, and was not saved")
            self._save_file(name, content)

        try:
            with (
                http_client.create_connection_pool(server_url) as connection_pool,
                ThreadPoolExecutor(http_client.CONNECTION_COUNT) as thread_pool,
            ):
                list(thread_pool.map(download_file, list(self.missing_files)))
        except http_client.DownloadError as error:
            count_text = format_count(len(self.missing_files), "file")
            raise UserError(
                f"the download of {self.directory.name} stopped with {count_text} left: "
                f"{error}. Run the command again to resume it"
            ) from None

    def _is_valid_content(self, name: str, content: bytes) -> bool:
        checksums = self.missing_files[name]
        if not checksums:
            return self.download.has_valid_format(content)
        return hashlib.sha256(content).hexdigest() in checksums

    def _save_file(self, name: str, content: bytes) -> None:
        with atomic_write(self.directory / name) as temp_path:
            temp_path.write_bytes(content)
        del self.missing_files[name]
        self.advance_progress(1)
