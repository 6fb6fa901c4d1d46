import http.client
import subprocess
import sys
from urllib.parse import urlsplit

import pytest


def send_get_request(server, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_server_rejects_foreign_host_and_origin(server):
    assert urlsplit(server.url).hostname == "127.0.0.1"
    assert send_get_request(server, "/config", Origin=server.url.rstrip("/"))[0] == 200
    assert send_get_request(server, "/config", Origin="http://another.invalid")[0] == 403
    assert send_get_request(server, "/config", Host=f"another.invalid:{urlsplit(server.url).port}")[0] == 403
    assert b'"analytics_enabled":false' in send_get_request(server, "/config")[1]


@pytest.mark.parametrize("path", ["/outputs/private/notes.txt", "/gradio_api/file={runs}/private/notes.txt"])
def test_server_does_not_serve_private_files(server, path):
    (server.runs_directory / "private").mkdir(exist_ok=True)
    (server.runs_directory / "private/notes.txt").write_text("private")
    assert send_get_request(server, path.format(runs=server.runs_directory)) == (404, b"Not found")


def test_port_in_use_gives_one_line_error(server):
    port = str(urlsplit(server.url).port)
    arguments = "-m", "common.app", "--port", port, "--runs", server.runs_directory
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith(f"error: port {port}: ")
    assert process.stderr.count("\n") == 1
