"""What Claude Code's turns start, what sets them off, and what they change."""

import pytest
from providers.claude_cases import CASES, install, outcomes, transcript_of
from providers.reading import entries_of, history, reader_of, steps_of
from watch.scenes import only, quiet_state

from watchd.model import Prompt, TurnEnd, TurnStart


def told(job):
    return job and (job.kind, job.description, job.command)


def causes_in(name, session):
    starts = entries_of(transcript_of(CASES / name, session), TurnStart)
    for start in starts:
        assert not (start.trigger and start.trigger.at) or start.trigger in start.before.jobs
    return [told(start.trigger) for start in starts]


def test_a_turn_has_the_job_that_set_it_off():
    monitor = "command", "watch", "sleep 2; echo a; sleep 3; echo b; sleep 2"
    timers = [("timer", description, "") for description in ("once", "often", "r")]
    assert causes_in("timers", "652") == [None, *[monitor] * 3, *timers, None]
    assert causes_in("workflow_agent", "bc3") == [None, ("workflow", "demo", "")]
    assert causes_in("team_lead", "b28") == [None, ("teammate", "counter", "")]
    assert causes_in("stopped_by_hand", "a88")[1] == ("command", "MCP call probe/echo", "")
    assert causes_in("subagents_command", "f80")[1:] == [
        ("subagent", "Side task", ""),
        ("command", "Left running by a subagent: Side task", ""),
    ]


@pytest.mark.parametrize(
    ("name", "session"),
    [
        ("timers", "652"),
        ("stopped_by_hand", "a88"),
        ("teammate_busy", "3cc"),
        ("killed_with_jobs", "8e9"),
        ("signal_while_waiting", "0c1"),
    ],
)
def test_nothing_is_left_once_all_was_cancelled_or_killed(name, session):
    steps_of(reader := reader_of(transcript_of(CASES / name, session)))
    assert (reader.turns.jobs, reader.turns.queued) == ({}, 0)


@pytest.mark.parametrize(
    ("name", "session"), [("sdk_background", "910"), ("scheduled_wakeup", "ada")]
)
def test_a_session_is_not_idle_with_a_job_that_its_registry_leaves_out(box, name, session):
    install(name, box)
    session_id = transcript_of(box.home, session).stem
    result = box.run("wait", "on", session_id, "--until", "idle", "--timeout", "1.5")
    assert '"running"' in result.stdout and '"waiting"' in result.stdout


def test_denials_and_edits_are_those_that_the_run_reported(box, engine):
    (session_id,) = install("denials", box)
    done = history(engine, session_id, until=["done"])[0]
    assert [tuple(each.values()) for each in done["denied"]] == [
        ("Bash", "touch x"),
        ("Bash", "rm y"),
        ("Bash", "echo hooked"),
        ("Write", "Write /demo/app/b.txt"),
        ("Write", "Write /demo/app/no.txt"),
        ("Bash", "touch sub"),
    ]
    assert sorted(done["files_changed"]) == ["/demo/app/ok.ipynb", "/demo/app/ok.txt"]


@pytest.mark.parametrize(
    ("name", "parent", "editor"),
    [
        ("workflow_agent", "bc3", "agent-"),
        ("forked_skill", "e7e", "agent-"),
        ("team_lead", "b28", "agent-"),
        ("teammate_pane_busy", "0c3", "fbb"),
    ],
)
def test_what_any_kind_of_helper_edits_is_the_works(box, engine, name, parent, editor):
    install(name, box)
    path = transcript_of(box.home, editor)
    as_edit = '"name":"Edit","input":{"file_path":"a.py",'
    path.write_text(path.read_text().replace('"name":"Bash","input":{', as_edit))
    cursor = engine.arm(transcript_of(box.home, parent).stem, until=["done"], since="start")
    assert engine.wait(cursor)["events"][0]["files_changed"] == ["/demo/app/a.py"]


def test_a_call_that_escape_stops_is_no_denial():
    ends = entries_of(transcript_of(CASES / "stopped_by_hand", "a88"), TurnEnd)
    assert {end.effects.denied for end in ends} == {()}


def test_a_resumed_subagent_has_its_new_instruction():
    prompts = entries_of(transcript_of(CASES / "resumed_subagent", "agent-"), Prompt)
    assert [("Again" in each.text, each.by_user) for each in prompts] == [
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize(
    ("entrypoint", "source", "headless"),
    [("sdk-py", "sdk", True), ("claude-vscode", "sdk", True), ("sdk-cli", "typed", False)],
)
def test_a_run_is_headless_whatever_its_entry_point_is_called(claude, entrypoint, source, headless):
    message = {"role": "user", "content": "Go."}
    claude.record("user", message=message, entrypoint=entrypoint, promptSource=source)
    steps_of(reader := reader_of(claude.path))
    assert reader.turns.headless is headless


@pytest.mark.parametrize(
    ("name", "old", "new", "until", "answer"),
    [
        ("background_handoff", "564", "515", "turn_end", "Background done."),
        ("background_handoff", "564", "515", "done", "Background done."),
        ("moved_after_a_call", "809", "6d6", "done", "Done."),
        ("left_arrow", "dbd", "067", "turn_end", "Done."),
    ],
)
def test_a_turn_that_moves_is_one_turn(box, engine, name, old, new, answer, until):
    install(name, box)
    old, new = (transcript_of(box.home, each) for each in (old, new))
    result = engine.wait(engine.arm(old.stem, until=[until], since="prompt"))
    event = result["events"][0]
    assert outcomes([event]) == [["completed", answer]]
    assert (event["session_id"], event["predecessor_id"]) == (new.stem, old.stem)
    assert event["turn_id"] == entries_of(old, Prompt)[-1].id


def test_jobs_of_a_killed_process_do_not_hold_up_the_next(engine, claude):
    claude.launch("busy").prompt()
    claude.result(claude.call("later"), "Scheduled.", scheduledFor=4e12)
    claude.finish()
    claude.announce("idle")
    cursor = engine.arm(claude.id, until=["idle"])
    assert quiet_state(engine.look(cursor)) == "running"
    claude.kill()
    claude.launch(startedAt=claude.entry["statusUpdatedAt"] + 1)
    assert only(engine.wait(cursor), "kind") == "idle"
