import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from common.cli import clean
from common.data import cache_store
from common.data.archives import unpack_archive
from common.data.cache import get_cached_array, get_cached_directory, get_cached_file_array
from common.data.dataset import open_data
from common.errors import UserError
from papers.dga.paper import PAPER

VALUES = np.arange(1, 2000)


def create_corruption(transform):
    def corrupt(file):
        file.write_bytes(transform(file.read_bytes()))
        os.utime(file, (0, 0))  # Otherwise the timestamp could equal that of the file's creation.

    return corrupt


CORRUPTIONS = {
    "zeroed": create_corruption(lambda content: bytes(len(content))),
    "end zeroed": create_corruption(lambda content: content[:-8] + bytes(8)),
    "truncated": create_corruption(lambda content: content[: len(content) // 2]),
    "emptied": create_corruption(lambda content: b""),
    "deleted": lambda file: file.unlink(),
}
parametrize_corruption = pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("PAPERS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def list_entries():
    return sorted(entry.stem for entry in cache_store.get_cache_directory().glob("*.entry"))


def find_largest_file():
    files = (path for path in cache_store.get_cache_directory().glob("*.entry/**/*") if path.is_file())
    return max(files, key=lambda file: file.stat().st_size)


@contextmanager
def start_subprocess(code):
    """Run `code` in a subprocess up to its call of `wait()`, and kill the process at the end of the block."""
    preamble = (
        "from common.data.cache import *\n"
        "def wait(): print(flush=True); input()\n"
        "def add(key): get_cached_directory(key, lambda path: (path / 'x').write_bytes(bytes(2**20)))\n"
    )
    with subprocess.Popen(
        [sys.executable, "-c", preamble + code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


@parametrize_corruption
@pytest.mark.parametrize("is_per_file", [False, True])
def test_cached_array_is_recomputed_only_if_corrupt(corrupt, is_per_file, tmp_path):
    calls = []
    image_path = tmp_path / "photo"
    image_path.write_text("pixels")

    def compute(*_):
        calls.append(1)
        return VALUES

    def load_array():
        return np.array(
            get_cached_file_array("key", image_path, compute)
            if is_per_file
            else get_cached_array("key", compute)
        )

    assert np.array_equal([load_array(), load_array()], [VALUES] * 2)
    assert len(calls) == 1
    corrupt(find_largest_file())
    assert np.array_equal([load_array(), load_array()], [VALUES] * 2)
    assert len(calls) == 2


@parametrize_corruption
def test_corrupt_archive_entry_is_unpacked_again(corrupt, tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "tub.zip", "w") as archive:
        archive.writestr("images/1.jpg", "pixels" * 9)
    corrupt(unpack_archive(tmp_path / "tub.zip") / "images/1.jpg")
    assert (unpack_archive(tmp_path / "tub.zip") / "images/1.jpg").read_text() == "pixels" * 9
    assert "is corrupt, and is recomputed" in capsys.readouterr().err


def test_zeroed_cache_yields_same_inputs():
    def load_inputs():
        return np.array(open_data(PAPER, "simulated").preprocess(PAPER.config().preprocess).values)

    expected = load_inputs()
    for file in cache_store.get_cache_directory().glob("*.entry/**/*"):
        if file.is_file():
            CORRUPTIONS["zeroed"](file)
    np.testing.assert_array_equal(load_inputs(), expected)


def test_concurrent_writers_get_same_entry():
    barrier = threading.Barrier(2, timeout=30)

    def read_entry(name):
        def write_entry(directory):
            (directory / "x").write_text(name)
            barrier.wait()

        return (get_cached_directory("key", write_entry) / "x").read_text()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(read_entry, "ab")) in (["a", "a"], ["b", "b"])


def test_temp_files_are_removed_only_after_process_exits(cache_root):
    with start_subprocess("get_cached_directory('slow', lambda path: ((path / 'partial').touch(), wait()))"):
        assert get_cached_array("slow", lambda: VALUES)[0] == 1
        assert clean.main([]) == 0
        assert list(cache_root.rglob("partial"))
    get_cached_array("next", lambda: VALUES)
    assert not list(cache_root.rglob("partial"))


def test_eviction_removes_least_recently_used_unpinned_entries(monkeypatch):
    with start_subprocess("add('pinned'); wait()"):
        with start_subprocess("add('a'); add('b'); add('c'); wait()"):
            for timestamp, key in enumerate(["pinned", "a", "b", "c"]):
                os.utime(cache_store.get_cache_directory() / f"{key}.entry", (timestamp, timestamp))
        with start_subprocess("add('a'); wait()"):
            pass
        monkeypatch.setenv("PAPERS_CACHE_GB", str(3.5 / 1024))
        get_cached_array("new", lambda: VALUES)
        assert list_entries() == ["a", "c", "new", "pinned"]
        monkeypatch.setenv("PAPERS_CACHE_GB", "0")
        get_cached_array("newer", lambda: VALUES)
        assert list_entries() == ["new", "newer", "pinned"]


@pytest.mark.parametrize("limit", ["lots", "-1", "nan"])
def test_invalid_cache_limit_is_rejected(limit, monkeypatch):
    monkeypatch.setenv("PAPERS_CACHE_GB", limit)
    with pytest.raises(UserError, match="PAPERS_CACHE_GB"):
        get_cached_array("key", lambda: VALUES)


def test_clean_removes_only_unpinned_entries(cache_root, capsys):
    assert clean.main([]) == 0
    assert not cache_root.exists()
    user_files = [
        cache_root / name for name in ("notes.txt", "leaves/1.jpg", "x.entry/y", "fieldnets-cache/mine.txt")
    ]
    for file in user_files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    with start_subprocess("add('leaves/old'); wait()"):
        get_cached_array("used", lambda: VALUES)
    assert clean.main([]) == 0
    assert list_entries() == ["used"]
    assert all(file.read_text() == "mine" for file in user_files)
    assert "Freed 1.0 MB" in capsys.readouterr().out
