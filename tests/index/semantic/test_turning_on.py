"""The download, from a stand-in for Hugging Face on loopback, and then every face."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.mcp import McpClient
from harness.meaning import MODEL
from harness.web import Site
from index.asking import ids, refusal

from ccwatch_cli.tui.listing import SessionLister
from watchd.client.async_calls import AsyncBaseClient
from watchd.client.calls import BaseClient
from watchd.errors import Unavailable

FILES = f"/{MODEL.name}/resolve/"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        name = self.path.removeprefix(FILES).partition("/")[2]
        if not self.path.startswith(FILES) or name not in self.server.files:
            self.send_error(404)
            return b""
        body = (MODEL.folder / name).read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", f'"{hashlib.sha1(name.encode()).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(box):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.files = [], {"tokenizer.json"}
        box.env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def finding(box):
    report = json.loads(box.run("doctor", "--json").stdout)
    return next(each for each in report["findings"] if each["check"] == "meaning")


async def test_from_the_download_to_every_face(box, claude, hub, monkeypatch):
    claude.turn("The puppy barks at the postman.")
    assert "sync --embed" in box.error("search", "dog", "--mode", "hybrid", "--json")["message"]
    assert "Search by meaning is off" in box.run("sources").stdout
    assert hub.asked == []

    assert "Cannot download" in box.error("sync", "--embed", "--json")["message"]
    mcp = McpClient(box)
    assert mcp.call("list_sources")["meaning"] == {"enabled": False}

    hub.files.add("onnx/model.onnx")
    done = box.run("sync", "--embed")
    assert f"Downloading {MODEL.name} (90 MB) from {box.env['HF_ENDPOINT']}" in done.stderr
    assert "Embedding 2 messages, the newest first, takes under a minute" in done.stderr
    assert "Search by meaning has 2 passages." in done.stdout
    assert all(path.startswith(FILES) for path in hub.asked)
    hub.asked.clear()

    assert box.json("sync", "--embed", "--json")["meaning"]["model"] == MODEL.name
    assert ids(box.json("search", "dog", "--mode", "hybrid", "--json")) == [claude.id]
    assert ids(mcp.call("search_sessions", query="dog", mode="hybrid")) == [claude.id]
    assert "puppy" in mcp.call("recall", query="dog")["results"][0]["text"]
    assert "puppy barks" in Site(box).get("/search?q=dog&mode=hybrid").text
    monkeypatch.chdir(box.cwd)
    async with AsyncBaseClient(BaseClient()) as client:
        listing = SessionLister(client, here=False)
        listing.query = "? dog"
        assert [row.session_id for row in (await listing.page()).rows] == [claude.id]
    assert (finding(box)["level"], hub.asked) == ("ok", [])
    assert {each.name for each in box.home.iterdir()} == {".ccwatch", ".claude", "app"}

    (box.state / "models" / MODEL.name / "onnx" / "model.onnx").write_text("Damaged.")
    assert "Delete that folder" in finding(box)["cure"]


def test_a_process_that_outlived_its_install_says_what_to_do(engine, monkeypatch):
    """`sources` is the first call to import the providers of agents that are not there."""
    monkeypatch.setitem(sys.modules, "watchd.providers.pi.provider", None)
    with pytest.raises(ImportError) as raised:
        engine.call("sources")
    assert "ccwatch daemon stop" in str(Unavailable.of_fault(raised.value))


def test_without_the_extra_hybrid_says_how_to_get_it(engine, claude, monkeypatch):
    claude.turn("The puppy barks.")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    assert "[semantic]" in refusal(engine, "search", query="dog", mode="hybrid")["message"]
    assert "[semantic]" in refusal(engine, "sync", embed=True)["message"]
    assert engine.call("recall", question="puppy")["results"][0]["text"] == "The puppy barks."
