import pytest

from common.utils.io import atomic_write


def test_atomic_write_keeps_directory_of_concurrent_writer(tmp_path, monkeypatch):
    directory = tmp_path / "cache"
    original_replace = type(tmp_path).replace

    def replace_after_other_writer(temp_path, target):
        directory.mkdir()
        (directory / "values").write_text("first")
        return original_replace(temp_path, target)

    monkeypatch.setattr(type(tmp_path), "replace", replace_after_other_writer)
    with atomic_write(directory) as temp_path:
        temp_path.mkdir()
        (temp_path / "values").write_text("second")
    assert (directory / "values").read_text() == "first"
    assert list(tmp_path.iterdir()) == [directory]


def test_atomic_write_preserves_old_file_on_error(tmp_path):
    path = tmp_path / "results.json"
    path.write_text("old")
    with pytest.raises(OSError, match="No space"), atomic_write(path) as temp_path:
        temp_path.write_text("ne")
        raise OSError("No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
