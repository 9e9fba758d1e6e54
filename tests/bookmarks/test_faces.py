"""The commands and the MCP tools, with hostile text and with too much of it."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

import pytest
from bookmarks.shelves import configure, files_in
from harness import ClaudeActor
from harness.mcp import McpClient
from harness.opencode import OpenCodeStore
from harness.web import Site

from ccwatch_cli.app import run

HOSTILE = "<img src=x>![a](b)[red]\x1b]0;t\x07\x9b2J'\"$(touch pwned)`touch pwned`\n;--"
SECRET = "sk-ant-api03-" + "aB3dE5fG7h" * 9


def test_hostile_text_stays_text_in_every_command(box):
    for directory in (here := box.home / HOSTILE), (there := box.home / f"2{HOSTILE}"):
        directory.mkdir()
    claude = ClaudeActor(box, cwd=here).turn(HOSTILE, HOSTILE)
    call = {"type": "tool_use", "id": "1", "name": "Edit", "input": {"file_path": HOSTILE}}
    claude.record("assistant", message={"id": "m", "content": [call]}, gitBranch=HOSTILE)
    outputs = [
        box.run(*command)
        for command in (
            ("bookmark", "save", claude.id, "--tag", HOSTILE),
            ("bookmark", "list", "--tag", HOSTILE, "--query", HOSTILE),
            ("bookmark", "show", claude.id),
            ("bookmark", "delete", "--tag", HOSTILE),
            ("bookmark", "restore", claude.id),
            ("bookmark", "export", claude.id, there, "--new-id"),
            ("resume", claude.id, "--print"),
        )
    ]
    for done in outputs:
        assert (done.returncode, "$(touch pwned)" in done.stdout) == (0, True), done.stderr
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]", done.stdout + done.stderr)

    for done, directory in zip(outputs[-3:], (here, there, here), strict=True):
        script = f"claude() {{ pwd; }}; {done.stdout.splitlines()[-1]}"
        assert box.run("-c", script, program=["bash"]).stdout == f"{directory}\n"
        box.run("-c", done.stdout.splitlines()[-1], program=["sh"])
    assert not list(box.home.rglob("pwned"))


def test_the_tools_are_safe_to_repeat_and_fit_their_limit(box, engine, claude, other):
    claude.turn()
    for number in range(300):
        call = {"type": "tool_use", "id": str(number), "name": "Write"}
        call["input"] = {"file_path": f"{number}{'é' * 100}"}
        claude.record("assistant", message={"id": "m", "content": [call]})
    for _ in range(5):
        engine.call("bookmark_save", session=ClaudeActor(box).turn().id, summary="🚀" * 2000)
    client = McpClient(box, env=claude.env)

    assert client.call("save_bookmark", tags="mine")["session_id"] == claude.id
    for page in client.call("list_bookmarks"), client.call("show_bookmark", session_id="self"):
        assert len(json.dumps(page, ensure_ascii=False).encode()) < 32 << 10
        assert f"offset={page['next_offset']}" in page["next"]
    claude.path.unlink()
    assert client.call("restore_bookmark", session_id="self")["restored"] == [str(claude.path)]
    assert client.call("restore_bookmark", session_id="self")["kept"] == [str(claude.path)]
    client.call("export_bookmark", session_id="self", directory=str(other), new_id="true")
    assert (len(files_in(claude.root)), files_in(other)) == (7, {})

    assert "confirm=true" in client.call("delete_bookmark", tag="mine")["next"]
    assert client.call("delete_bookmark", tag="mine", confirm=True)["removed"]
    assert client.call("list_bookmarks", tag="mine")["total"] == 0
    assert client.call("delete_bookmark", confirm=True)["error"] == "invalid_argument"


def test_no_face_offers_to_restore_a_conversation(box, engine, claude):
    (session := OpenCodeStore(box, 2).session()).turn()
    site = Site(box)
    for name, is_whole in ((claude.turn().id, True), (session.id, False)):
        engine.call("bookmark_save", session=name)
        page = site.get(f"/saved/{name}").text
        assert ("/restore" in page, "/export" in page) == (is_whole, is_whole)
    assert "not restored" in box.run("bookmark", "show", session.id).stdout


@pytest.fixture
def api():
    """A stand-in for the Claude API, which knows one key."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            reply = {"content": [{"type": "text", "text": "A deploy."}], "stop_reason": "end_turn"}
            self.send_response(200 if "right" in str(self.headers) else 401)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_regenerate_sends_masked_text(box, claude, api, capfd):
    configure(box, '[index]\nmask_secrets = false\n[bookmarks]\nsummary_model = "small"\n')
    save = ["bookmark", "save", claude.turn(prompt=f"Deploy with {SECRET}").id, "--regenerate"]
    url = f"http://127.0.0.1:{api.server_port}"
    for key, code, words in (
        ("", 1, "Set ANTHROPIC_API_KEY"),
        ("wrong", 1, "is saved, but"),
        ("right", 0, "A deploy."),
    ):
        env = {"CCWATCH_NO_DAEMON": "1", "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}
        with patch.dict(os.environ, box.env | env, clear=True):
            assert (run(save), words in "".join(capfd.readouterr())) == (code, True)
    sent = json.dumps(api.requests[-1])
    assert ('"small"' in sent, "Deploy with" in sent, SECRET in sent) == (True, True, False)
