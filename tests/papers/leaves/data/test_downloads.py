import io
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from common.data.dataset import open_data
from common.data.download import fetch_dataset
from common.errors import UserError
from papers.leaves.paper import PAPER

FLAVIA_NAMES = "acer_palmatum/1270.jpg", "ginkgo_biloba/2426.jpg"


def encode_noise_image(seed):
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8)).save(buffer, "JPEG")
    return buffer.getvalue()


@pytest.fixture
def flavia_source(tmp_path, monkeypatch):
    """The flat directory from which a loopback mirror serves a `flavia` of two images."""
    download = replace(PAPER.datasets["flavia"], checksum_path=tmp_path / "flavia.txt")
    download.checksum_path.write_text("\n".join(FLAVIA_NAMES))
    monkeypatch.setitem(PAPER.datasets, "flavia", download)
    directory = tmp_path / "server" / download.repository / download.commit / "model/Leaves"
    directory.mkdir(parents=True)
    for number in (1270, 1271, 2426):
        (directory / f"{number}.jpg").write_bytes(encode_noise_image(number))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("PAPERS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PAPERS_DATA", str(tmp_path / "data"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield directory
        server.shutdown()


def test_flavia_download_sorts_listed_files_by_species(flavia_source):
    samples = open_data(PAPER, "flavia").samples
    assert samples.targets == ["acer_palmatum", "ginkgo_biloba"]
    assert [file.read_bytes() for file in samples.raw] == [encode_noise_image(1270), encode_noise_image(2426)]


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Sign in</html>", encode_noise_image(0)[:-500]],
    ids=["empty", "html", "truncated"],
)
def test_flavia_download_discards_invalid_image_and_resumes(flavia_source, tmp_path, content):
    download = PAPER.datasets["flavia"]
    directory = tmp_path / "flavia"
    (flavia_source / "2426.jpg").write_bytes(content)
    with pytest.raises(UserError, match=r"2426\.jpg has an invalid format"):
        fetch_dataset(download, directory)
    assert not (directory / "ginkgo_biloba/2426.jpg").exists()
    (flavia_source / "2426.jpg").write_bytes(encode_noise_image(0))
    fetch_dataset(download, directory)
    assert all((directory / name).exists() for name in FLAVIA_NAMES)


def test_flavia_lists_disjoint_number_ranges_of_20_images():
    numbered_species = sorted(name.split("/")[::-1] for name in PAPER.datasets["flavia"].read_checksums())
    file_names, species = zip(*numbered_species, strict=True)
    assert len(set(file_names)) == 640
    assert [len(set(block)) for block in np.reshape(species, (32, 20))] == [1] * 32
    assert len(set(species)) == 32
