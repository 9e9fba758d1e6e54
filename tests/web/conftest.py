import os
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Box
from harness.web import CHROMIUM, Site, chromium


@pytest.fixture(scope="session")
def _lasting_site(lasting_home):
    with Box(lasting_home, shared=True) as box:
        yield Site(box)


@pytest.fixture
def site(_lasting_site):
    """It serves `warm_box`, so it shows what earlier tests left there too."""
    return _lasting_site


@pytest.fixture(scope="module")
def browser():
    """Playwright's event loop must be gone before another module's async tests run."""
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH. On Debian: apt-get install chromium")
    with tempfile.TemporaryDirectory() as home, chromium(os.path.realpath(home)) as browser:
        from playwright.sync_api import expect

        expect.set_options(timeout=30_000)
        yield browser


@pytest.fixture
def page(browser):
    """A script's error or a breach of the page's policy fails the test."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
    assert faults == []


@pytest.fixture
def other_site():
    """Another origin on loopback. It notes what it is asked for, and answers with `html`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(server.html.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.html, server.url = [], "", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
