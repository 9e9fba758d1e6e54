"""What senders and watchers are told of each other, and the calls that both send and wait."""

from harness.conditions import NO_DAEMON
from harness.mcp import McpClient
from watch.scenes import begin, finish, only

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
WAIT, SEND = "wait_for_session", "send_session_signal"


def test_channels_are_listed_with_their_signals_and_waiters(box, claude):
    assert box.json("channels", "--json") == {"channels": []}
    assert box.json("signal", "old", "First.")["waiters"] == 0
    sent = box.json("signal", "old", f"\x1b[2J{'x ' * 90}{SECRET}", env=begin(claude).env)
    box.json("signal", "new", "Later.")
    waits = [box.start("wait", "on", "--channel", "quiet", env=env) for env in ({}, claude.env)]
    box.await_waits(2)

    def listed(*args, **options):
        return box.json("channels", "--json", *args, **options)

    quiet, new, old = listed()["channels"]
    assert [(x["channel"], x["count"]) for x in (quiet, new, old)] == [
        ("quiet", 0),
        ("new", 1),
        ("old", 2),
    ]
    assert {x.get("session_id") for x in quiet["waiters"]} == {None, claude.id}
    assert old["last_signal"]["signal_id"] == sent["signal_id"]
    assert old["last_signal"]["from_session_id"] == claude.id
    assert "a1B2" not in str(old) and "a1B2" in str(listed("--reveal"))
    assert listed("--limit", 1, "--offset", 1) == {"channels": [new], "next_offset": 2}
    shown = box.run("channels").stdout
    assert "a script" in shown and "Later." in shown and "\x1b" not in shown

    assert all("waiters" not in each for each in listed(env=NO_DAEMON)["channels"])
    assert "waiters" not in box.json("signal", "new", "Uncounted.", env=NO_DAEMON)
    assert box.json("signal", "quiet", "Go.")["waiters"] == 2
    assert [only(each.result(), "body") for each in waits] == ["Go."] * 2


def test_arming_warns_of_a_recent_signal_that_it_skips(box, claude):
    def warnings(*args, **options):
        return box.json("wait", "arm", "--channel", "review", *args, "--json", **options)[
            "warnings"
        ]

    box.json("signal", "other", "Hello.")
    assert warnings() == []
    box.json("signal", "review", "Approved.", env=begin(claude).env)
    [warning] = warnings()
    assert warning.startswith("review: ") and "--since start" in warning
    assert warnings("--since", "start") == warnings(env=claude.env) == []


def test_a_signal_to_a_sessions_name_warns_until_somebody_watches_it(box, agent):
    name = begin(agent).id[:13]
    assert "warnings" not in box.json("signal", "review", "Hello.")
    done = box.run("signal", name, "Hello.")
    assert done.returncode == 0 and agent.id in done.stderr and "ccwatch ask" in done.stdout
    cursor = box.arm("--channel", name, "--since", "start")
    assert only(box.json("wait", cursor), "body") == "Hello."
    assert "warnings" not in box.json("signal", name, "Again.")


def test_one_call_arms_and_waits_and_misses_nothing_if_the_daemon_dies(box, claude):
    mcp = McpClient(box)
    minted = mcp.call(WAIT, mint_channel=True, max_wait_seconds=600)
    assert minted["status"] == mcp.call(WAIT, channel="c")["status"] == "armed"
    box.json("signal", "c", "Early.")
    looked = mcp.call(WAIT, channel="c", max_wait_seconds=0)
    assert looked["status"] == "waiting" and "--since start" in looked["warnings"][0]

    call = mcp.begin(WAIT, session_id=begin(claude).id, max_wait_seconds=600)
    box.await_waits(1)
    box.kill_daemon()
    finish(claude, "Done meanwhile.")
    assert only(mcp.outcome(call), "kind", "excerpt") == ("done", "Done meanwhile.")


def test_a_round_of_ping_pong_is_one_call_a_side(box):
    ping, pong = McpClient(box), McpClient(box)
    on_table = {"channel": "table", "max_wait_seconds": 600}
    ponging = pong.begin(WAIT, **on_table)
    box.await_waits(1)
    then = {"reply_channel": "table"}
    for number in range(3):
        pinging = ping.begin(SEND, body=f"ping {number}", **on_table, **then)
        got = pong.outcome(ponging)
        assert only(got, "body") == f"ping {number}"
        ponging = pong.begin(SEND, body=f"pong {number}", cursor=got["cursor"], **on_table)
        got = ping.outcome(pinging)
        assert only(got, "body") == f"pong {number}" and got["duplicate"] is False
        then = {"cursor": got["cursor"]}

    assert ping.call(SEND, channel="unsent", body="x", cursor="cw1_x")["error"] == "cursor_invalid"
    unclear = ping.call(SEND, channel="unsent", body="x", max_wait_seconds=5)
    assert unclear["error"] == "invalid_argument"
    assert "unsent" not in box.run("channels").stdout
