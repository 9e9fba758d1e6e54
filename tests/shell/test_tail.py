import pytest
from harness import ClaudeActor, CodexActor
from harness.box import CCWATCH
from watch.scenes import begin, finish

from ccwatch_cli.waiting.tail import describe


def start_tail(box, *options, **start):
    """Events count from the command's start, which a connection to the daemon shows."""
    tail = box.start("tail", *options, **start)
    box.await_clients(1)
    return tail


def said(event):
    return event["session_id"], event["kind"], event.get("excerpt")


def test_old_live_and_new_sessions_are_followed_and_history_is_not_shown(box):
    old = CodexActor(box, day="2024/01/02").turn("History.")
    live = ClaudeActor(box).launch().turn("History.")
    tail = start_tail(box, "--json")

    for actor in (old, live, ClaudeActor(box, cwd=box.home), CodexActor(box), old):
        actor.turn("News.")
        assert said(tail.result()) == (actor.id, "turn_end", "News.")


def test_the_first_session_of_an_agent_that_had_no_folder(box, agent):
    tail = start_tail(box, "--json")
    agent.turn("Hello.")
    assert said(tail.result()) == (agent.id, "turn_end", "Hello.")


def test_a_session_that_is_already_blocked_is_news(box, claude):
    claude.launch("busy").prompt()
    claude.call("make deploy")
    claude.announce("waiting", "permission prompt")
    tail = start_tail(box, "--until", "blocked,idle", "--json")
    assert said(tail.result()) == (claude.id, "blocked", "make deploy")


def test_a_killed_worker_is_reported(box, codex):
    codex.launch().prompt()
    tail = start_tail(box, "--until", "message,turn_end,exit", "--json")
    codex.say("Working.")
    assert tail.result()["kind"] == "message"
    codex.kill()
    assert (tail.result()["outcome"], tail.result()["kind"]) == ("interrupted", "exit")


@pytest.mark.parametrize("option", ["--provider=codex", "--project=lib", "--project=~/lib"])
def test_filters(box, claude, option):
    (box.home / "lib" / ".git").mkdir(parents=True)
    wanted = CodexActor(box, cwd=box.home / "lib" / "src")
    tail = start_tail(box, option, "--json")
    for answer in ("One.", "Two."):
        claude.turn("Unwanted.")
        wanted.turn(answer)
        assert said(tail.result()) == (wanted.id, "turn_end", answer)


def test_a_killed_daemon_loses_and_repeats_nothing(box, codex):
    tail = start_tail(box, "--json")
    codex.turn("Before.")
    assert tail.result()["excerpt"] == "Before."
    box.kill_daemon()
    codex.turn("During.")
    assert tail.result()["excerpt"] == "During."
    codex.turn("After.")
    assert tail.result()["excerpt"] == "After."


def test_a_line_for_people(box, claude):
    tail = start_tail(box)
    claude.turn("Two\nlines\x1b[2J")
    assert tail.line().endswith(f"claude  {claude.id}  app  turn_end (completed)  Two lines\n")


def test_it_ends_with_its_reader(box):
    pipeline = box.start_program(["bash", "-c", '"$0" tail | true', CCWATCH])
    assert (pipeline.code(), pipeline.process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    ("option", "code"),
    [
        ("--until=signal", "unsupported_condition"),
        ("--until=finished", "invalid_argument"),
        ("--provider=emacs", "invalid_argument"),
    ],
)
def test_bad_options(box, option, code):
    assert box.error("tail", option)["error"] == code


def test_done_shows_the_answer_and_what_is_left_running(box, claude):
    begin(claude)
    tail = start_tail(box, "--until", "done")
    finish(claude, "All pass.")
    assert tail.line().endswith("app  done (completed)  All pass.\n")

    event = {"kind": "background", "provider": "claude", "session_id": "s", "excerpt": "It is up."}
    left = {"kind": "command", "description": "", "command": "npm run dev"}
    line = describe(event | {"outcome": "completed", "background": [left]})
    assert line.endswith("background (completed)  It is up.  [still running: npm run dev]")
