import pytest
from harness import ClaudeActor, McpClient
from watch.scenes import ask_permission, begin, finish, leave_a_server, only

from ccwatch_mcp.advice import next_step
from watchd.util.wire import render

WAIT, SEND = "wait_for_session", "send_session_signal"
LIMIT = 32 << 10


def size_of(result):
    return len(render(result).encode())


def sender_of(mcp, channel, meta=None, **arguments):
    cursor = mcp.call(WAIT, channel=channel)["cursor"]
    mcp.call(SEND, meta, channel=channel, body="hello", **arguments)
    return mcp.call(WAIT, cursor=cursor)["events"][0].get("from_session_id")


def test_one_server_tells_codex_s_threads_apart_by_each_call(mcp, codex, channel):
    codex.turn()
    assert sender_of(mcp, channel, {"threadId": codex.id}) == codex.id
    assert sender_of(mcp, channel, {"threadId": "another"}) == "another"
    assert sender_of(mcp, channel, {"threadId": codex.id}, from_session_id="lead") == "lead"
    assert sender_of(mcp, channel) is None


def test_claude_is_known_by_its_process_although_its_variable_goes_stale(box, claude, channel):
    claude.turn().launch()
    mcp = McpClient(box, env=claude.env)
    assert sender_of(mcp, channel) == claude.id

    cleared = ClaudeActor(box).turn()
    claude.entry_path.unlink()
    cleared.held_by(mcp.server.pid)
    assert sender_of(mcp, channel) == cleared.id


def test_a_caller_s_watch_is_remembered_for_its_shell(box, mcp, codex, channel):
    codex.turn()
    armed = mcp.call(WAIT, {"threadId": codex.id}, channel=channel, name="review")
    [watch] = box.json("wait", "list", "--json", env=codex.env)["watches"]
    assert (watch["name"], watch["cursor"]) == ("review", armed["cursor"])


def test_next_names_the_free_way_to_wait_in_the_caller_s_harness(box, claude, codex, channel):
    def advice(meta=None, env=None):
        return McpClient(box, env=env).call(WAIT, meta, channel=channel)["next"]

    assert "request_wake" in advice(meta={"threadId": codex.id})
    assert "run_in_background" in advice(env=claude.env)
    assert "ccwatch wait CURSOR" in advice()


def test_next_fits_each_end_of_work(mcp, box, claude):
    def advice(cursor):
        result = mcp.call(WAIT, cursor=cursor)
        return result["next"], result["cursor"]

    cursor = mcp.call(WAIT, session_id=begin(claude).id)["cursor"]
    call = ask_permission(claude, "rm -r build")
    blocked, cursor = advice(cursor)
    claude.result(call, "")
    finish(claude)
    done, cursor = advice(cursor)
    begin(claude).fail()
    claude.announce("idle")
    failed, cursor = advice(cursor)
    claude.kill()
    gone, _ = advice(cursor)

    assert "permission, so tell your user" in blocked
    assert done.startswith("The work is done") and "only if you give it more work" in done
    assert failed.startswith("Work ended without success")
    assert gone.startswith("A session ended before any work began")


def test_a_worker_that_may_have_finished_is_not_simply_started_again(mcp, claude):
    claude.skew = -1  # A turn that began just as the wait did could be that of the process.
    begin(claude).leave()
    cursor = mcp.call(WAIT, session_ids=[f"pid:{claude.process.pid}", claude.id])["cursor"]
    assert "read its output before you start it again" in mcp.call(WAIT, cursor=cursor)["next"]


def test_a_command_left_running_is_explained_or_ignored(mcp, claude):
    leave_a_server(claude, seconds_ago=31)
    told, ignored = (
        mcp.call(WAIT, cursor=mcp.call(WAIT, session_id=claude.id, since="prompt", **x)["cursor"])
        for x in ({}, {"ignore_background": True})
    )
    assert (only(told, "kind"), only(ignored, "kind")) == ("background", "done")
    assert "stop waiting" in told["next"]


def test_fail_fast_may_be_given_at_arming_or_beside_the_cursor(mcp, claude, codex):
    both = {"session_ids": [begin(claude).id, begin(codex).id], "all": True}
    early, late = (mcp.call(WAIT, **both, **x)["cursor"] for x in ({"fail_fast": True}, {}))
    codex.fail()
    for result in (mcp.call(WAIT, cursor=early), mcp.call(WAIT, cursor=late, fail_fast=True)):
        assert (only(result, "outcome"), result["pending"]) == ("failed", [claude.id])
        assert "for the targets in pending" in result["next"]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("question", "asks a person"),
        ("dialog", "at a dialog"),
        ("deadlock", "waiting again will not help"),
        ("signal", "send_session_signal"),
        ("one of a later version", "may need a person"),
    ],
)
def test_next_fits_each_reason_for_a_block(reason, words):
    event = {"kind": "blocked", "reason": reason}
    assert words in next_step({"status": "event", "cursor": "", "events": [event]}, None)


def test_next_fits_each_status(mcp, codex):
    codex.prompt()
    armed = mcp.call(WAIT, session_id=codex.id, until="turn_end")
    waiting = mcp.call(WAIT, cursor=armed["cursor"], max_wait_seconds=0)
    codex.finish("long " * 1000)
    event = mcp.call(WAIT, cursor=armed["cursor"])
    whole = mcp.call(WAIT, cursor=armed["cursor"], full=True)
    codex.path.write_bytes(b"")
    gap = mcp.call(WAIT, cursor=event["cursor"])

    assert armed["next"].startswith("Hand out the work")
    assert waiting["next"].startswith("Nothing has happened yet")
    assert "full=true" in event["next"]
    assert whole["next"].startswith("Act on the events")
    assert gap["next"].startswith("Events were lost")


def test_the_shell_and_mcp_give_the_same_json(box, mcp, agent):
    agent.turn("The same.")
    cursor = mcp.call(WAIT, session_id=agent.id, since="start", until="turn_end")["cursor"]
    result = mcp.call(WAIT, cursor=cursor)
    del result["next"]
    assert box.json("wait", cursor) == result


def test_a_backlog_comes_in_results_of_at_most_32_kib(mcp, channel):
    cursor = mcp.call(WAIT, channel=channel)["cursor"]
    bodies = [f'{n}é"\n' * 1500 for n in range(9)]
    for body in bodies:
        mcp.call(SEND, channel=channel, body=body)

    received = []
    while (result := mcp.call(WAIT, cursor=cursor, max_wait_seconds=0))["events"]:
        assert size_of(result) <= LIMIT
        received += [event["body"] for event in result["events"]]
        cursor = result["cursor"]
    assert received == bodies


def test_100_pending_channels_with_the_longest_names_fit_in_32_kib(mcp, channel):
    names = [f"{channel}-{n}".ljust(200, "x") for n in range(100)]
    armed = mcp.call(WAIT, channels=names, all=True)
    waiting = mcp.call(WAIT, cursor=armed["cursor"], max_wait_seconds=0)

    assert waiting["pending"] == names
    assert max(size_of(armed), size_of(waiting)) <= LIMIT


def test_all_cuts_100_bodies_to_fit_in_32_kib(mcp, channel):
    names = [f"{channel}-{n}".ljust(100, "x") for n in range(100)]
    armed = mcp.call(WAIT, channels=names, all=True)
    for call in [mcp.begin(SEND, channel=name, body="b" * 2000) for name in names]:
        mcp.outcome(call)
    result = mcp.call(WAIT, cursor=armed["cursor"])

    assert [event["channel"] for event in result["events"]] == names
    assert all(event["truncated"] for event in result["events"])
    assert size_of(result) <= LIMIT


def test_half_a_surrogate_pair_in_a_transcript_does_not_stop_the_server(mcp, claude):
    with claude.draft() as turn:
        claude.prompt()
        claude.finish("cut HALF")
    claude.append(bytes(turn).replace(b"HALF", rb"\ud83d"))
    cursor = mcp.call(WAIT, session_id=claude.id, since="start", until="turn_end")["cursor"]
    assert mcp.call(WAIT, cursor=cursor)["events"][0]["excerpt"] == "cut \ufffd"
