import hashlib
import random
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from papers.toy.paper import PAPER

from common.cli import data as data_command
from common.data import registry
from common.data.dataset import open_data
from common.data.download import fetch_dataset
from common.data.registry import Download, OfflineError
from common.errors import UserError

FILES = {"index.json": b"{}", "run 1 + gas/0-1.png": b"frame"}
FRAMES = {f"images/{number}.jpg": random.Random(number).randbytes(20_000) for number in range(12)}
ARCHIVE_PATH = "/owner/repository/archive/commit.tar.gz"
INDEX_PATH = "/owner/repository/commit/data/index.json"


class FlakyHandler(SimpleHTTPRequestHandler):
    """A file server and proxy. `server.failures` lists a path's first responses: a status, or "truncate"."""

    def do_GET(self):
        self.server.proxy_credentials.append(self.headers["Proxy-Authorization"])
        self.path = self.path.removeprefix("http://127.0.0.1:1")
        self.server.requested_paths.append(self.path)
        failures = self.server.failures.get(self.path)
        failure = failures.pop(0) if failures else None
        if failure is None:
            super().do_GET()
        elif failure == "truncate":
            with self.send_head() as file:
                content = file.read()
            self.wfile.write(content[: len(content) // 2])
        else:
            self.send_response(failure[0])
            self.send_header(*failure[1:] or ("Content-Length", 0))
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(FlakyHandler, directory=tmp_path / "server")
    ) as server:
        server.requested_paths = []
        server.proxy_credentials = []
        server.failures = {}
        server.sleep_seconds = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        # Patching `time.sleep` itself would also record the calls of other threads.
        monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=server.sleep_seconds.append))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def publish_dataset(files, tmp_path):
    served_directory = tmp_path / "server/owner/repository/commit/data"
    for name, content in files.items():
        (served_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (served_directory / name).write_bytes(content)
    checksum_path = tmp_path / "dataset.sha256"
    checksum_path.write_text(
        "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    )
    return Download("owner/repository", "commit", "data", checksum_path), served_directory


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def small_dataset(server, tmp_path, monkeypatch):
    """A small dataset on a mirror, and the directory that it is served from."""
    download, served_directory = publish_dataset(FILES, tmp_path)
    monkeypatch.setenv("PAPERS_MIRROR", server.url)
    monkeypatch.setenv("PAPERS_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(type(PAPER), "datasets", {"real": download})
    return SimpleNamespace(download=download, served_directory=served_directory)


@pytest.fixture
def large_dataset(server, tmp_path, monkeypatch):
    """A large dataset on a server with GitHub's URL layout. One archived file has other line endings."""
    download, served_directory = publish_dataset(FRAMES | {"index.json": b"{}\n"}, tmp_path)
    (served_directory / "unlisted.txt").write_bytes(b"not in the dataset")
    (served_directory / "index.json").write_bytes(b"{}\r\n")
    (tmp_path / "server/owner/repository/archive").mkdir()
    with tarfile.open(
        f"{tmp_path}/server{ARCHIVE_PATH}", "w:gz", pax_headers={"comment": "commit"}
    ) as archive:
        archive.add(served_directory.parent, "repository-commit")
    (served_directory / "index.json").write_bytes(b"{}\n")
    monkeypatch.setattr(registry, "GITHUB_RAW_URL", server.url)
    monkeypatch.setattr(registry, "GITHUB_ARCHIVE_URL", server.url)
    monkeypatch.setattr("common.data.transfer.MAX_INDIVIDUAL_FILE_COUNT", 2)
    monkeypatch.delenv("PAPERS_MIRROR")
    return replace(download, base_url=server.url)


@pytest.mark.parametrize(
    ("failures", "request_count"),
    [([], 1), ([(503,)], 2), (["truncate", "truncate"], 3), ([(302, "Location", ARCHIVE_PATH)], 2)],
)
def test_large_dataset_extracts_only_listed_files_from_archive(
    large_dataset, server, tmp_path, failures, request_count
):
    server.failures[ARCHIVE_PATH] = list(failures)
    assert read_files(fetch_dataset(large_dataset, tmp_path / "dataset")) == FRAMES | {"index.json": b"{}\n"}
    assert server.requested_paths == [ARCHIVE_PATH] * request_count + [INDEX_PATH]


def test_files_from_truncated_archive_are_not_requested_again(large_dataset, server, tmp_path):
    server.failures[ARCHIVE_PATH] = ["truncate"] * 3
    assert read_files(fetch_dataset(large_dataset, tmp_path / "dataset")) == FRAMES | {"index.json": b"{}\n"}
    assert server.requested_paths.count(ARCHIVE_PATH) == 3
    assert 0 < len(server.requested_paths[3:]) < len(FRAMES)


def test_forbidden_archive_falls_back_to_individual_files(large_dataset, server, tmp_path):
    server.failures[ARCHIVE_PATH] = [(403,)]
    assert len(read_files(fetch_dataset(large_dataset, tmp_path / "dataset"))) == 13


def test_mirror_gets_no_archive_request(large_dataset, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PAPERS_MIRROR", server.url)
    assert len(read_files(fetch_dataset(large_dataset, tmp_path / "dataset"))) == 13
    assert ARCHIVE_PATH not in server.requested_paths


def test_retry_waits_for_retry_after(small_dataset, server, tmp_path):
    server.failures[INDEX_PATH] = [(429, "Retry-After", 37), (503,), "truncate"]
    assert read_files(fetch_dataset(small_dataset.download, tmp_path / "dataset")) == FILES
    assert server.sleep_seconds[0] == 37


@pytest.mark.parametrize(
    ("failures", "cause"),
    [
        ([(503,)] * 7, "returned 503"),
        ([(429,)] * 7, "returned 429"),
        ([(404,)], "returned 404"),
        (["truncate"] * 7, "IncompleteRead"),
        ([(429, "Retry-After", 3600)], "a delay of 60 minutes"),
    ],
)
def test_failed_download_raises_and_resumes(small_dataset, server, tmp_path, failures, cause):
    directory = fetch_dataset(small_dataset.download, tmp_path / "data/toy/real")
    (directory / "index.json").unlink()
    server.failures[INDEX_PATH] = list(failures)
    with pytest.raises(UserError, match=f"1 file left: .*{cause}.*again to resume it") as error_info:
        open_data(PAPER)
    assert not isinstance(error_info.value, OfflineError)
    server.requested_paths.clear()
    assert read_files(fetch_dataset(small_dataset.download, directory)) == FILES
    assert server.requested_paths == [INDEX_PATH]


def test_unwritable_directory_is_not_offline_error(small_dataset, tmp_path):
    (tmp_path / "data").write_text("a file")
    with pytest.raises((OSError, UserError)) as error_info:
        open_data(PAPER)
    assert not isinstance(error_info.value, OfflineError)


def test_failed_tls_handshake_is_not_offline_error(small_dataset, server, monkeypatch):
    monkeypatch.setenv("PAPERS_MIRROR", server.url.replace("http:", "https:"))
    monkeypatch.setattr(FlakyHandler, "handle", lambda self: self.wfile.write(b"no TLS here\r\n"))
    with pytest.raises(UserError, match="again to resume it"):
        open_data(PAPER)


def test_download_uses_environment_proxy_with_credentials(small_dataset, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PAPERS_MIRROR", "http://127.0.0.1:1")
    monkeypatch.setenv("http_proxy", server.url.replace("//", "//me:p%40ss@"))
    monkeypatch.setattr(FlakyHandler, "do_HEAD", lambda self: self.send_error(405))
    with pytest.raises(OfflineError):  # no_proxy still names the host
        fetch_dataset(small_dataset.download, tmp_path / "dataset")
    monkeypatch.setenv("no_proxy", "")
    assert read_files(fetch_dataset(small_dataset.download, tmp_path / "dataset")) == FILES
    assert set(server.proxy_credentials) == {"Basic bWU6cEBzcw=="}


def test_unreachable_proxy_is_offline_error(small_dataset, server, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(OfflineError):
        fetch_dataset(small_dataset.download, tmp_path / "dataset")
    assert not server.sleep_seconds


def test_fetch_dataset_downloads_only_missing_files(small_dataset, tmp_path):
    download = small_dataset.download
    served_directory = small_dataset.served_directory
    directory = tmp_path / "data/toy/real"
    assert data_command.main(["papers.toy.paper:PAPER"]) == 0
    (directory / "index.json").unlink()
    (served_directory / "run 1 + gas/0-1.png").unlink()
    fetch_dataset(download, directory)
    assert {name: (directory / name).read_bytes() for name in FILES} == FILES


def test_download_shows_progress_bar_on_terminal(small_dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    fetch_dataset(small_dataset.download, tmp_path / "dataset")
    assert "100%" in capsys.readouterr().err


def test_corrupt_download_is_discarded_without_fallback(small_dataset, tmp_path):
    (small_dataset.served_directory / "index.json").write_bytes(b"changed")
    with pytest.raises(UserError, match="fails its checksum"):
        open_data(PAPER)
    assert not (tmp_path / "data/toy/real/index.json").exists()


def test_modified_local_file_is_reported_and_preserved(small_dataset, tmp_path):
    directory = fetch_dataset(small_dataset.download, tmp_path / "data/toy/real")
    (directory / "index.json").write_bytes(b"mine")
    with pytest.raises(UserError, match=r"index\.json fails its checksum"):
        open_data(PAPER)
    assert (directory / "index.json").read_bytes() == b"mine"


def test_offline_fallback_applies_only_to_default_dataset(small_dataset, monkeypatch, capsys):
    monkeypatch.setenv("PAPERS_MIRROR", "http://127.0.0.1:1")
    assert open_data(PAPER).is_simulated
    assert "Using the simulated dataset" in capsys.readouterr().err
    with pytest.raises(UserError, match="PAPERS_DATA"):
        open_data(PAPER, "real")


def test_file_range_is_verified_by_combined_checksum(small_dataset, tmp_path):
    download = small_dataset.download
    served_directory = small_dataset.served_directory
    for number in (9, 10, 11):
        (served_directory / f"{number}.jpg").write_bytes(bytes([number]))
    file_checksums = "".join(hashlib.sha256(bytes([number])).hexdigest() for number in (9, 10, 11))
    download.checksum_path.write_text(
        f"{hashlib.sha256(file_checksums.encode()).hexdigest()}  {{9..11}}.jpg\n"
    )
    directory = fetch_dataset(download, tmp_path / "dataset")
    assert len(list(directory.iterdir())) == 3
    (directory / "10.jpg").write_bytes(b"changed")
    with pytest.raises(UserError, match="fails its checksum"):
        fetch_dataset(download, directory)
