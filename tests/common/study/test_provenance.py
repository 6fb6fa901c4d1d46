import subprocess

import pytest

from common.study.provenance import get_commit


@pytest.fixture
def checkout(tmp_path):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in (["init"], [*identity, "commit", "--allow-empty", "--message", "first"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "papers").mkdir()
    return tmp_path


def test_get_commit_marks_only_changed_source_as_dirty(checkout):
    (checkout / "notes.txt").write_text("unrelated")
    commit = get_commit(checkout)
    assert len(commit) == 40
    (checkout / "papers/network.py").write_text("width = 1")
    assert get_commit(checkout) == f"{commit}-dirty"


def test_get_commit_ignores_repository_around_installed_package(checkout):
    assert get_commit(checkout / "papers") is None
