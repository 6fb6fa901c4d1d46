"""The locations, pinned commits and checksums of built-in datasets."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from common.errors import UserError

SIMULATED = "simulated"
GITHUB_RAW_URL = "https://raw.githubusercontent.com"
GITHUB_ARCHIVE_URL = "https://github.com"


class OfflineError(UserError):
    """A download is needed, and there is no network. Only this error allows a caller to use a fallback."""

    def __init__(self, message: str, fallback_recipe: str = "") -> None:
        super().__init__(message)
        self.fallback_recipe = fallback_recipe  # `train` uses it unless the user chose a recipe.


@dataclass(frozen=True)
class Download:
    """The remote location of a dataset, and its checksum file.

    The checksum file is in the format of `sha256sum`, with names relative to `directory`. A name may occur
    twice, for two valid versions. A name with a range, such as `{0..99}.jpg`, stands for all those files, and
    its checksum is the SHA-256 of their concatenated checksums.
    """

    repository: str
    commit: str
    directory: str  # relative to the repository root
    checksum_path: Path
    base_url: str = GITHUB_RAW_URL

    def read_checksums(self) -> dict[str, set[str]]:
        """Return the valid checksums of each file name. A subclass returns none where they are unknown."""
        checksums_by_name = defaultdict(set)
        for line in self.checksum_path.read_text(encoding="utf-8").splitlines():
            checksum = line[:64]
            name = line[66:]
            checksums_by_name[name].add(checksum)
        return checksums_by_name

    def has_valid_format(self, content: bytes) -> bool:
        """Return whether to save the downloaded `content` of a file that has no checksum of its own."""
        return True

    def get_repository_path(self, name: str) -> str:
        """Return the path of the file `name` within the repository."""
        return f"{self.directory}/{name}" if self.directory else name

    def get_file_url(self, name: str) -> str:
        """Return the URL of the file `name`, on PAPERS_MIRROR if that is set."""
        path = "/".join(filter(None, (self.repository, self.commit, self.get_repository_path(name))))
        return f"{(_get_mirror_url() or self.base_url).rstrip('/')}/{quote(path)}"

    def get_archive_url(self) -> str | None:
        """Return the URL of the commit's archive, or None unless the server is GitHub itself."""
        if _get_mirror_url() or self.base_url != GITHUB_RAW_URL:
            return None
        return f"{GITHUB_ARCHIVE_URL}/{self.repository}/archive/{self.commit}.tar.gz"


def _get_mirror_url() -> str:
    mirror_url = os.environ.get("PAPERS_MIRROR", "")
    if mirror_url and not mirror_url.lower().startswith(("http://", "https://")):
        raise UserError("PAPERS_MIRROR must begin with http:// or https://")
    return mirror_url


def get_dataset_directory(paper_name: str, dataset_name: str) -> Path:
    """Return the local directory of a built-in dataset, under PAPERS_DATA or the user's cache."""
    from platformdirs import user_cache_path

    root = os.environ.get("PAPERS_DATA") or user_cache_path("fieldnets") / "data"
    return Path(root).expanduser() / paper_name / dataset_name
