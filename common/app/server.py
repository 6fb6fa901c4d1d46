"""The web server, with its checks of request origins and of the files that it serves."""

import os
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse

from common.app import jobs
from common.app.tabs.layout import STYLE, THEME, build_layout
from common.app.workspace import Workspace

# These content security policies block resources from other origins, and framing by other sites.
APP_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"
GRADIO_FILE_ROUTES = "/gradio_api/file", "/gradio_api/proxy"


def serve(listener: socket.socket, runs_directory: Path, upload_limit_mb: int, open_browser: bool) -> None:
    """Serve the web app on `listener` until the process is interrupted, and then stop all jobs."""
    host, port = listener.getsockname()
    app = create_application(Workspace(runs_directory), port, upload_limit_mb)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    url = f"http://{host}:{port}/"
    print(f"The web app is at {url} until you press Ctrl-C.", flush=True)
    has_display = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if open_browser and has_display:  # Without a display, a text browser would take over the terminal.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    for signal_number in signal.Signals:  # Closing the terminal must not leave a training process running.
        if signal_number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))
    try:
        server.run([listener])
    finally:
        jobs.stop_all_jobs()


def create_application(workspace: Workspace, port: int, upload_limit_mb: int) -> FastAPI:
    """Return the ASGI app: the Gradio interface, the route `/outputs`, and the origin check."""
    app = FastAPI(openapi_url=None)
    allowed_hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    @app.middleware("http")
    async def check_request(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Reject a foreign Host or Origin, since any open site can reach loopback, also by DNS rebinding."""
        host = request.headers.get("host")
        expected_origin = f"http://{host}"
        if host not in allowed_hosts or request.headers.get("origin", expected_origin) != expected_origin:
            return PlainTextResponse(f"This web app is served only at http://127.0.0.1:{port}/", 403)
        if request.url.path.startswith(GRADIO_FILE_ROUTES):
            return PlainTextResponse("Not found", 404)
        response = await call_next(request)
        response.headers.setdefault("Content-Security-Policy", APP_POLICY)
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.get("/outputs/{name:path}")
    def serve_output(name: str) -> Response:
        path = workspace.resolve_output(name)
        if not path:
            return PlainTextResponse("Not found", 404)
        headers = {"Content-Security-Policy": REPORT_POLICY, "Cache-Control": "no-store"}
        return FileResponse(path, headers=headers)

    return gr.mount_gradio_app(
        app,
        build_layout(workspace, upload_limit_mb),
        "/",
        max_file_size=f"{upload_limit_mb}mb",
        theme=THEME,
        css=STYLE,
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
    )
