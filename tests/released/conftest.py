import pytest

from tests.fixtures.archives import unpack_workspace


@pytest.fixture(scope="session")
def workspaces(tmp_path_factory):
    """Return the unpacked workspace of each format, by format version."""
    directories = {version: tmp_path_factory.mktemp(f"format-{version}") for version in (1, 2)}
    for format_version, directory in directories.items():
        unpack_workspace(format_version, directory)
    return directories


@pytest.fixture
def workspace(format_version, workspaces, monkeypatch):
    """Change to the workspace of the test's `format_version` parameter, and return it."""
    monkeypatch.chdir(workspaces[format_version])
    return workspaces[format_version]
