"""The commands and the MCP tools, on a real daemon."""

import pytest
from harness import ClaudeActor, CodexActor, McpClient, until
from harness.conditions import altered
from index.asking import compact, fits, ids, lasting_engine, ran
from index.test_edits import with_side_file

TOKEN = "gh" + "p_" + "Xw3Rt9Km" * 5


@pytest.fixture(scope="module")
def served():
    with lasting_engine() as (box, _):
        claude = ClaudeActor(box).turn(f"The walrus \x1b[31msings {TOKEN}", "Which port? 8143.")
        compact(ran(claude, "git commit --no-verify", "heron"))
        box.start(
            "daemon", "run", program=altered({"watchd.index.ingest.indexer.BULK_BYTES": 1 << 20})
        )
        until(lambda: box.daemon_status()["pid"], "the daemon")
        yield box, claude, McpClient(box, env=claude.env)


def test_the_commands_print_for_people_and_obey_no_control_code(served):
    box, claude, _ = served
    for command, words in {
        ("search", "sings", "--mode", "substring", "--in", "prose"): "[masked]",
        ("search", "walrus", "--reveal"): TOKEN,
        ("search", "--no-verify"): "git commit",
        ("search", "nowhere"): "Nothing was found.",
        ("search", "walrus", "--offset", "9", "--in", "prose"): "without --offset, or without --in",
        ("recall", "which", "port"): f"ccwatch show {claude.id} --around 1",
        ("list",): claude.id[:8],
        ("show", claude.id, "--tools"): "heron",
        ("recover", "--session", claude.id): "8143",
        ("sources",): str(claude.root),
        ("prune", "--matching", "walrus"): "Add --yes to remove 1 entry of 1 session.",
    }.items():
        done = box.run(*command)
        assert (done.returncode, done.stderr) == (0, ""), command
        assert words in done.stdout, command
        assert "\x1b" not in done.stdout


def test_an_edit_to_a_side_file_shows_at_once(served):
    box, _, _ = served
    file = with_side_file(agent := ClaudeActor(box))
    for word in ("zqxsecret", "zqxsecond", "zqxthird"):
        file.write_text(word)
        assert agent.id[:8] in box.run("search", word).stdout


def test_what_is_written_is_found_at_once_also_in_a_new_folder(served):
    box, _, mcp = served
    for number, kind in enumerate((CodexActor, ClaudeActor, CodexActor)):
        agent = kind(box, cwd=box.home / f"new{number}")
        for turn in range(5):
            agent.turn(word := f"fresh{number}x{turn}")
            assert ids(mcp.call("search_sessions", query=word)) == [agent.id]


def test_an_agent_searches_and_reads_around_the_match(served):
    _, claude, mcp = served
    [session] = mcp.call("search_sessions", query="heron", exact_match=True)["sessions"]
    assert session["is_self"]
    [match] = session["matches"]
    shown = mcp.call(
        "get_session_messages", session_id="self", around_sequence=match["sequence"], context_size=0
    )
    assert [each["text"] for each in shown["messages"]] == ["heron"]
    assert mcp.call("search_sessions", query="heron", exclude_current=True)["sessions"] == []
    assert mcp.call("search_sessions", query="heron", before_date="1h")["sessions"] == []
    first = mcp.call("recall", query="which port?")["results"][0]
    assert (first["session_id"], "get_session_messages" in first["check"]) == (claude.id, True)
    assert claude.id in ids(mcp.call("list_recent_sessions", provider="claude"))


def test_an_agent_anchors_itself_and_recovers(served):
    _, claude, mcp = served
    anchor = mcp.call("generate_session_anchor", label="Port work")["anchor"]
    cursor = mcp.call("wait_for_session", channel="deploys")["cursor"]
    assert mcp.call("list_session_anchors")["anchors"][0]["session_id"] == claude.id
    assert ids(mcp.call("search_sessions", query="go", anchor_phrase=anchor)) == [claude.id]
    past = mcp.call("recover_context", query="port")
    assert (past["anchors"][0]["anchor"], past["watches"][0]["cursor"]) == (anchor, cursor)
    assert "8143" in past["messages"][0]["text"]


def test_a_long_session_fits_and_says_how_to_get_the_rest(served):
    box, _, mcp = served
    long = ClaudeActor(box)
    for _ in range(12):
        long.turn("語" * 20_000)
    shown = mcp.call("get_session_messages", session_id=long.id)
    assert fits(shown)
    assert "text_offset" in shown["next"]


def test_a_long_sync_reports_its_progress(served):
    box, _, mcp = served
    ran(CodexActor(box), "ls", "otter " * 200_000)
    mcp.call("sync_index", {"progressToken": "t"}, force=True)
    reports = [each["params"] for each in mcp.notifications if each["method"].endswith("progress")]
    assert reports[0]["progressToken"] == "t"
    assert any(each["message"].startswith("Indexed 0 of 1 MiB") for each in reports)
    assert len(ids(mcp.call("search_sessions", query="otter"))) == 1


def test_upkeep_is_offered_but_neither_pruning_nor_revealing(served):
    _, _, mcp = served
    assert mcp.call("sync_index", force=True)["sessions"] >= 1
    assert mcp.call("list_sources")["index"]["complete"]
    tools = mcp.reply(mcp.request("tools/list"))["result"]["tools"]
    assert not [tool for tool in tools if "prune" in tool["name"]]
    assert mcp.call("search_sessions", query="walrus", reveal=True)["error"] == "invalid_argument"
