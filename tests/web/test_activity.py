"""What the Live page is made from."""

import socket
from contextlib import closing

import pytest
from harness import ClaudeActor, CodexActor, until

from watchd.client.connection import Connection
from watchd.settings.paths import Home

KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10


@pytest.fixture
def ask(warm_box):
    if not warm_box.daemon_status()["running"]:
        warm_box.run("daemon", "start")
    with closing(Connection(Home(warm_box.state))) as connection:
        caller = {"home": str(warm_box.home)}
        yield lambda method, **params: connection.call(caller, method, params)


def turns_of(ask, agent, **params):
    [row] = [x for x in ask("activity", **params)["sessions"] if x["session_id"] == agent.id]
    return [(turn["prompt"], turn.get("outcome")) for turn in row["turns"]]


@pytest.mark.parametrize("kind", [ClaudeActor, CodexActor])
def test_turns_are_those_of_the_time_asked_for(warm_box, ask, kind):
    agent = kind(warm_box).launch()
    if kind is ClaudeActor:
        agent.announce("busy")
    for skew, prompt in ((-9000, "old"), (-8000, "older than an hour"), (-600, "recent")):
        agent.skew = skew
        agent.turn(prompt=prompt)
    agent.skew = 0
    agent.prompt("now")
    assert turns_of(ask, agent) == [("recent", "completed"), ("now", None)]
    agent.fail()
    agent.turn(prompt="last")
    assert turns_of(ask, agent)[1:] == [("now", "failed"), ("last", "completed")]
    assert len(turns_of(ask, agent, seconds=86400)) == 5


def test_turns_start_afresh_after_a_rewrite(warm_box, ask):
    agent = ClaudeActor(warm_box).turn(prompt="before").launch()
    assert turns_of(ask, agent) == [("before", "completed")]
    agent.path.write_bytes(b"")
    agent.turn(prompt="after")
    assert turns_of(ask, agent) == [("after", "completed")]


def test_a_wait_is_listed_for_as_long_as_it_blocks(warm_box, ask, channel):
    lead, worker = ClaudeActor(warm_box).turn(), CodexActor(warm_box).turn()
    waiting = warm_box.start(
        "wait", "on", worker.id, "--channel", channel, "--until=turn_end", env=lead.env
    )

    def own():
        listed = ask("wait_list", session=lead.id)["watches"]
        return [each for each in listed if "waiting_since" in each]

    [wait] = until(own, "the wait")
    assert wait["targets"] == [{"session_id": worker.id}, {"channel": channel}]
    worker.turn()
    assert (waiting.code(), own()) == (0, [])


def test_a_wake_is_listed_until_it_is_cancelled(warm_box, ask, site, channel):
    inbox = warm_box.enter_context(socket.socket(socket.AF_UNIX))
    inbox.bind(path := str(warm_box.home / channel))
    inbox.listen()
    sleeper = ClaudeActor(warm_box).launch(messagingSocketPath=path).turn()
    env = sleeper.env | {"CLAUDE_CODE_MESSAGING_SOCKET": path, "CLAUDE_CODE_MESSAGING_TOKEN": "t"}
    cursor = ask("arm", channels=[channel])["cursor"]
    wake = warm_box.json("wake", "set", cursor, env=env)
    assert "will be woken by" in site.get("/").text
    ask("wake_cancel", wake_id=wake["wake_id"])
    assert "will be woken by" not in site.get("/").text


def test_the_newest_signal_is_first_and_secrets_are_masked(warm_box, ask, channel):
    ClaudeActor(warm_box).turn(f"Mine is {KEY}", f"Use {KEY}").launch()
    for body in (f"Here: {KEY}", "second"):
        ask("signal", channel=channel, body=body)
    activity, signals = ask("activity"), ask("recent_signals")["signals"]
    assert [each["body"][:6] for each in signals[:2]] == ["second", "Here: "]
    assert "Mine is" in str(activity)
    assert KEY[-20:] not in str([activity, signals])
