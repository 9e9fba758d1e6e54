"""Which process has a Claude Code session: second terminals, teammates, and other systems."""

import json
import sys
import time

import pytest
from harness import ClaudeActor
from harness.conditions import linux_only
from providers.claude_cases import install, transcript_of
from watch.scenes import ask_permission, begin, finish, only, quiet_state

from watchd.providers.claude.provider import Claude
from watchd.providers.presence import Activity

SLEEP = [sys.executable, "-c", "import time; time.sleep(3600)"]
TEAMMATE = ["--agent-id", "counter@session-0ec31861", "--agent-name", "counter"]


def presence_of(box, session_id):
    provider = Claude(str(box.home / ".claude"))
    provider.refresh(time.monotonic())
    (reader := provider.reader(session_id)).seek_end(with_jobs=True)
    return provider.liveness.presence(session_id, time.monotonic(), reader.turns)


def test_a_session_is_not_idle_while_a_second_terminal_works(box, engine, claude):
    finish(begin(claude))
    engine.look(engine.arm(claude.id, until=["exit"]))
    begin(ClaudeActor(box, claude.id)).call("make test")
    cursor = engine.arm(claude.id, until=["idle"])
    finish(begin(claude))
    assert quiet_state(engine.wait(cursor, 1)) == "running"


def test_a_second_terminals_permission_prompt_is_seen(box, engine, claude):
    claude.launch("shell").turn()
    engine.look(engine.arm(claude.id, until=["exit"]))
    ask_permission(begin(ClaudeActor(box, claude.id)), "rm x")
    claude.announce("busy")
    blocked = engine.wait(engine.arm(claude.id, until=["blocked"]))
    assert only(blocked, "reason", "excerpt") == ("permission", "rm x")


@linux_only
@pytest.mark.parametrize("domain", ["darwin", "win32"])
def test_an_entry_from_another_system_is_unknown(engine, claude, domain):
    begin(claude).kill()
    claude.announce("busy", pidDomain=domain)
    cursor = engine.arm(claude.id, until=["turn_end", "exit"])
    assert quiet_state(engine.wait(cursor, 1)) == "unknown"


def test_an_entry_from_linux_is_unknown_elsewhere(box, claude, monkeypatch):
    begin(claude).kill()
    claude.announce("busy", pidDomain="linux::pid:[4026531836]")
    monkeypatch.setattr("watchd.system.kernel.PLATFORM", "darwin")
    assert presence_of(box, claude.id).activity is Activity.UNKNOWN


@pytest.mark.parametrize(
    ("arguments", "one_shot"),
    [
        (["-p", "Go."], True),
        (["--print", "--output-format", "stream-json"], True),
        (["-p", "--input-format", "stream-json"], False),
        (["-p", "--input-format=stream-json"], False),
        (["--", "-p"], False),
    ],
)
def test_only_a_run_that_takes_one_prompt_ends_with_its_work(box, claude, arguments, one_shot):
    run = box.start_program([*SLEEP, *arguments])
    claude.held_by(run.process.pid, "busy", entrypoint="anything").prompt()
    assert presence_of(box, claude.id).one_shot is one_shot


def test_a_terminal_that_parked_its_session_does_not_hold_it(box, engine, claude):
    begin(claude).call("make test")
    claude.announce("busy", parkedJobId="job")
    assert presence_of(box, claude.id).is_live  # The transcript is yet to say where it went.
    moved = ClaudeActor(box).launch("busy", jobId="job")
    ClaudeActor(box).launch(spare=True)
    claude.write({"type": "continued-in", "continuedInSessionId": moved.id})
    seen = presence_of(box, claude.id)
    assert (seen.activity, seen.successor_id) == (Activity.GONE, moved.id)
    assert [row["session_id"] for row in box.json("ps", "--json")["sessions"]] == [moved.id]


@pytest.fixture
def team(box):
    """A lead whose turn is over, and the process of its teammate, which is at work in a pane."""
    install("teammate_pane", box)
    lead, teammate = (transcript_of(box.home, each).stem for each in ("0ec", "16b"))
    ClaudeActor(box, lead).launch("busy")
    return lead, teammate, box.start_program([*SLEEP, *TEAMMATE]).process


def test_a_teammate_in_a_pane_lives_as_long_as_its_process(box, team):
    _, teammate, process = team
    cursor = box.arm(teammate, "--since", "start", "--until", "turn_end,exit")
    assert quiet_state(json.loads(box.run("wait", cursor, "--timeout", "1").stdout)) == "running"
    rows = box.json("ps", "--json")["sessions"]
    assert (teammate, process.pid) in [(row["session_id"], row["pid"]) for row in rows]
    process.kill()
    assert box.json("wait", cursor)["events"][0]["reason"] == "agent_gone"


def test_a_leads_turn_ends_at_once_and_its_work_with_the_teammate(engine, team, monkeypatch):
    monkeypatch.setattr("watchd.watch.state.SILENCE_SECONDS", float("inf"))
    lead, _, process = team
    ended = engine.wait(engine.arm(lead, until=["turn_end"], since="start"))
    assert only(ended, "outcome", "background_work") == ("completed", True)
    cursor = engine.arm(lead, until=["done"], since="start")
    assert quiet_state(engine.wait(cursor, 1)) == "running"
    process.kill()
    assert only(engine.wait(cursor), "kind", "outcome") == ("done", "interrupted")


def test_a_leads_turn_goes_on_while_its_goal_is_checked(box, engine, team):
    lead = ClaudeActor(box, team[0])
    lead.path = transcript_of(box.home, lead.id)
    lead.record("attachment", attachment={"type": "goal_status", "met": False})
    lead.prompt()
    cursor = engine.arm(lead.id, until=["turn_end"])
    lead.say("Nearly.", final=True)
    assert quiet_state(engine.wait(cursor, 1)) == "running"
    lead.record("system", subtype="stop_hook_summary", hookErrors=[])
    assert only(engine.wait(cursor), "excerpt") == "Nearly."
