"""The fixtures are small, and hold nothing of the machine that generated them."""

import re
import zipfile

import pytest

from tests.fixtures.archives import FIXTURE_DIRECTORY, extract_archives

MACHINE_PATH = re.compile(rb"/(tmp|home|root|work|usr|opt|var|Users)/|site-packages")


def read_contents(path):
    """Return the bytes of `path`, or of each member if it is a ZIP file, as checkpoints and arrays are."""
    if not zipfile.is_zipfile(path):
        return [path.read_bytes()]
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist()]


@pytest.mark.parametrize("format_version", [1, 2])
def test_archives_hold_no_machine_path(format_version, tmp_path):
    extract_archives(format_version, tmp_path)
    paths = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert paths
    for path in paths:
        for content in read_contents(path):
            # NumPy stores strings as UTF-32, so ASCII characters are separated by zero bytes.
            assert not MACHINE_PATH.search(content.replace(b"\0", b"")), path


def test_each_archive_is_under_two_megabytes():
    assert max(path.stat().st_size for path in FIXTURE_DIRECTORY.glob("*/*.tar.xz")) < 2_000_000
