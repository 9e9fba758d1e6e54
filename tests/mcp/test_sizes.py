"""What the tools cost a model in tokens."""

import json
import sqlite3
from contextlib import closing

import pytest
from harness import ClaudeActor, CodexActor, McpClient
from harness.engine import Engine
from harness.mcp import HANDSHAKE_ERA, STATELESS_ERA

from watchd.util.wire import size_of

LONG = "The walrus test fails on the second run, and nobody knows why it does. " * 20
HANDLE_CHARACTERS = 30


@pytest.mark.parametrize("era", [HANDSHAKE_ERA, STATELESS_ERA])
def test_the_list_of_tools_is_small(box, era):
    reply = (mcp := McpClient(box, era)).reply(mcp.request("tools/list"))
    assert len(json.dumps(reply, separators=(",", ":"))) <= 14_500


def test_a_default_result_is_small_and_the_rest_can_be_had(own_box):
    agents = [ClaudeActor(own_box).turn(LONG, LONG).turn(LONG, LONG) for _ in range(25)]
    mcp, every_id = McpClient(own_box), sorted(agent.id for agent in agents)

    for tool, given, most in (
        ("list_recent_sessions", {}, 5500),
        ("search_sessions", {"query": "walrus"}, 5000),
    ):
        pages = [mcp.call(tool, **given)]
        while offset := pages[-1].get("next_offset"):
            pages.append(mcp.call(tool, **given, offset=offset))
        assert max(map(size_of, pages)) <= most
        assert len(pages[0]["sessions"]) >= 5
        assert sorted(x["session_id"] for page in pages for x in page["sessions"]) == every_id
        assert len(mcp.call(tool, **given, limit=20)["sessions"]) == 20

    recalled = mcp.call("recall", query="Why does the walrus fail?")
    assert size_of(recalled) <= 4000
    assert len(recalled["results"]) >= 5
    assert len(recalled["results"]) + recalled["left_out"] == 10
    assert "limit" in recalled["next"]
    whole = mcp.call("recall", query="Why does the walrus fail?", limit=10)["results"]
    assert len(whole) == 10
    assert len(whole[0]["text"]) > 1000


def test_a_search_in_one_session_gives_the_matches_that_a_page_leaves_out(own_box):
    agent, mcp = ClaudeActor(own_box), McpClient(own_box)
    for _ in range(25):
        agent.turn(LONG)
    agent.turn("The narwhal is here.")

    def matches(**given):
        return len(mcp.call("search_sessions", query="walrus", **given)["sessions"][0]["matches"])

    assert matches() < 25
    assert matches(session_id=agent.id) == matches(anchor_phrase="The narwhal is here.") == 25


def test_a_handle_from_another_state_folder_says_so(own_box):
    armed = McpClient(own_box).call("wait_for_session", session_id=CodexActor(own_box).turn().id)
    elsewhere = {"CCWATCH_HOME": str(own_box.home / "other")}
    assert "CCWATCH_HOME" in own_box.json("wait", armed["cursor"], env=elsewhere, code=3)["message"]


def test_a_cursor_is_a_handle_that_the_shell_takes_and_that_lasts_30_days(own_box):
    worker, mcp = CodexActor(own_box).turn(), McpClient(own_box)
    armed = mcp.call("wait_for_session", session_id=worker.id, channel="reviews", until="turn_end")
    worker.turn("First.")
    first = mcp.call("wait_for_session", cursor=armed["cursor"])
    worker.turn("Second.")
    assert len(armed["cursor"]) == len(first["cursor"]) == HANDLE_CHARACTERS

    mcp.server.close()
    own_box.run("daemon", "stop")
    engine = Engine(own_box)

    def handles_after(days):
        with closing(sqlite3.connect(own_box.state / "state.db")) as db:
            with db:
                db.execute("UPDATE handles SET used_at = used_at - ? * 86400", [days])
            engine.local.portal.call(engine.local.service.prune)
            return db.execute("SELECT * FROM handles").fetchall()

    assert handles_after(29)
    again = own_box.json("wait", armed["cursor"])
    assert [event["excerpt"] for event in again["events"]] == ["First.", "Second."]
    assert len(again["cursor"]) == HANDLE_CHARACTERS
    later = own_box.json("wait", first["cursor"], env={"CODEX_SANDBOX_NETWORK_DISABLED": "1"})
    assert [event["excerpt"] for event in later["events"]] == ["Second."]
    assert len(own_box.arm(worker.id)) > HANDLE_CHARACTERS

    assert not handles_after(31)
    expired = own_box.json("wait", armed["cursor"], code=3)
    assert (expired["status"], expired["events"]) == ("cursor_expired", [])
    assert "cursor" not in expired and "over 30 days ago" in expired["message"]
