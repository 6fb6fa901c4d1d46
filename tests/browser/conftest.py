"""Fixtures for one web app server, started from the command line, and a real browser."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

# Only a failing test waits this long.
TIMEOUT_MS = 400_000
BROWSER_NAMES = "chromium", "chromium-browser", "google-chrome"
UPLOAD_LIMIT_MB = 2


@dataclass
class Server:
    url: str
    runs_directory: Path


@pytest.fixture(scope="session")
def server(tmp_path_factory, isolated_environment):
    runs_directory = tmp_path_factory.mktemp("runs")
    options = "--port", "0", "--runs", runs_directory, "--upload-limit", str(UPLOAD_LIMIT_MB), "--no-browser"
    log_path = tmp_path_factory.mktemp("log") / "errors.txt"
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(
            [sys.executable, "-m", "common.app", *options], stdout=subprocess.PIPE, stderr=log_file, text=True
        ) as process,
    ):
        try:
            url_match = re.search(r"http://\S+", process.stdout.readline())
            assert url_match, log_path.read_text()
            yield Server(url_match[0], runs_directory)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert "Traceback" not in log_path.read_text(), log_path.read_text()


class AppDriver:
    """The user actions and the assertions that the tests perform on the web app."""

    def __init__(self, page):
        self.page = page

    def open_tabs(self, *tabs):
        for name in tabs:
            self.page.get_by_role("tab", name=name, exact=True).click()

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true")

    def select_option(self, label, option):
        self.get_field(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        # Wait for the list to fade out, because the next dropdown may have the same options.
        expect(self.page.get_by_role("option")).to_have_count(0)

    def choose_files(self, *files):
        with self.page.expect_file_chooser() as chooser:
            self.click_button("Choose files")
        chooser.value.set_files(files)

    def drop_paths(self, *paths):
        """Drag files or directories onto the drop zone, as from a file manager."""
        zone = self.page.locator(".drop-zone:visible")
        zone.hover()
        box = zone.bounding_box()
        coordinates = {"x": box["x"] + 20, "y": box["y"] + 20}
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        cdp_session = self.page.context.new_cdp_session(self.page)
        for event_type in "dragEnter", "dragOver", "drop":
            cdp_session.send("Input.dispatchDragEvent", {"type": event_type, "data": data, **coordinates})

    def expect_text(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def expect_report_text(self, text):
        """Wait until the report in the visible iframe contains `text`."""
        expect(self.page.frame_locator("iframe.report:visible").locator("body")).to_contain_text(text)


@pytest.fixture(scope="session")
def browser_session(server):
    """Yield one shared page and its error list. Loading it takes longer than most tests."""
    browser_path = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if not browser_path:
        pytest.fail(f"these tests need one of {', '.join(BROWSER_NAMES)} on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1400, "height": 1000}, reduced_motion="reduce")
        page.set_default_timeout(TIMEOUT_MS)
        page_errors = []
        allowed_prefixes = server.url, "data:", "blob:"
        page.on(
            "request",
            lambda request: request.url.startswith(allowed_prefixes) or page_errors.append(request.url),
        )
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and page_errors.append(message.text),
        )
        page.on("pageerror", lambda error: page_errors.append(str(error)))
        page.goto(server.url)
        yield AppDriver(page), page_errors
        browser.close()


@pytest.fixture
def app(browser_session):
    """Yield the driver, and then assert that no script failed and that no other host was contacted."""
    driver, page_errors = browser_session
    yield driver
    test_errors = page_errors.copy()
    page_errors.clear()
    assert not test_errors
