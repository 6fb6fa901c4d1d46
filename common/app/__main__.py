"""The entry point `python -m common.app`, which serves the web app."""

import argparse
import os
import socket
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from common.cli.checks import check_writable_directory
from common.cli.parser import entry_point
from common.errors import UserError

LOOPBACK_ADDRESS = "127.0.0.1"
DEFAULT_PORT = 7860


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    description = "Serve a local web app for prediction, label correction, training and reports."
    parser = argparse.ArgumentParser("python -m common.app", description=description)

    parser.add_argument(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        metavar="N",
        help=f"the port; 0 selects a free one [{DEFAULT_PORT}]",
    )
    parser.add_argument(
        "--runs",
        type=Path,
        default=Path("runs"),
        metavar="DIR",
        help="the directory of runs and uploads [runs]",
    )
    parser.add_argument(
        "--upload-limit",
        type=int,
        default=2000,
        metavar="MB",
        help="the maximum size of one uploaded file [2000]",
    )
    parser.add_argument("--no-browser", action="store_true", help="print the URL without opening a browser")
    options = parser.parse_args(arguments)
    if not 0 <= options.port < 2**16:
        raise UserError(f"--port ({options.port}) must be from 0 to 65535")
    if options.upload_limit < 1:
        raise UserError(f"--upload-limit ({options.upload_limit}) must be at least 1")
    if not find_spec("gradio"):
        raise UserError("the web app needs Gradio; run `make app`, or pip install 'PATH/TO/fieldnets[app]'")
    check_writable_directory(options.runs)
    with (
        _open_listener(options.port) as listener,
        tempfile.TemporaryDirectory(prefix="fieldnets-") as upload_directory,
    ):
        # Gradio reads its variables on import. Those meant for another app must not expose this one.
        for name in [name for name in os.environ if name.startswith("GRADIO_")]:
            del os.environ[name]
        os.environ |= {"GRADIO_ANALYTICS_ENABLED": "False", "GRADIO_TEMP_DIR": upload_directory}
        from common.app.server import serve

        serve(listener, options.runs.resolve(), options.upload_limit, not options.no_browser)
    return 0


def _open_listener(port: int) -> socket.socket:
    """Return a socket that listens on `port` of the loopback interface."""
    try:
        return socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UserError(f"port {port}: {cause}; choose another with --port, or make app PORT=N") from None


if __name__ == "__main__":
    raise SystemExit(main())
