"""Where a watch begins, and what arming says."""

import time

import pytest
from watch.scenes import ask_permission, begin, excerpts, finish, only, quiet_state


@pytest.mark.parametrize(
    ("since", "answers"),
    [("now", []), ("next", []), ("prompt", ["Second."]), ("start", ["First.", "Second."])],
)
def test_since_says_how_far_back_a_watch_begins(engine, agent, since, answers):
    agent.turn("First.").turn("Second.")
    assert excerpts(engine.look(engine.arm(agent.id, until=["turn_end"], since=since))) == answers


@pytest.mark.parametrize("since", ["now", "next", "prompt"])
def test_a_turn_that_is_running_reports_its_end(engine, agent, since):
    armed = engine.armed(begin(agent.turn("Earlier.")).id, until=["turn_end"], since=since)
    assert (armed["warnings"], armed["targets"][0]["state"]) == ([], "running")
    finish(agent, "This one.")
    assert only(engine.wait(armed["cursor"]), "excerpt") == "This one."


def test_since_prompt_leaves_out_an_earlier_turn_that_had_no_end_record(engine, agent):
    agent.prompt("Never answered.")
    agent.turn("Answered.")
    assert excerpts(engine.look(engine.arm(agent.id, until=["turn_end"], since="prompt"))) == [
        "Answered."
    ]


def test_since_next_skips_the_idle_that_was_already_true(engine, agent):
    cursor = engine.arm(finish(begin(agent), "Old.").id, until=["idle"], since="next")
    assert quiet_state(engine.look(cursor)) == "idle"
    finish(begin(agent), "New.")
    assert only(engine.wait(cursor), "excerpt") == "New."


def test_since_next_skips_the_prompt_that_was_already_open(engine, claude):
    call = ask_permission(begin(claude), "make")
    cursor = engine.arm(claude.id, until=["blocked"], since="next")
    assert quiet_state(engine.look(cursor)) == "blocked"
    claude.result(call, "")
    ask_permission(claude, "make install")
    assert only(engine.wait(cursor), "excerpt") == "make install"


def test_since_next_skips_the_exit_that_had_already_happened(engine, codex):
    finish(begin(codex)).leave()
    cursor = engine.arm(codex.id, until=["exit"], since="next")
    assert quiet_state(engine.look(cursor)) == "exited"
    finish(begin(codex)).leave()
    assert only(engine.wait(cursor), "kind") == "exit"


def test_since_next_does_not_write_off_a_turn_that_is_just_starting(engine, claude, monkeypatch):
    claude.launch("idle").prompt()
    with monkeypatch.context() as during_the_hold:
        during_the_hold.setattr(time, "sleep", lambda _: claude.announce("busy"))
        cursor = engine.arm(claude.id, until=["idle"], since="next")
    claude.kill()
    assert only(engine.look(cursor), "kind", "outcome") == ("idle", "interrupted")


def test_arming_on_a_finished_session_warns_and_gives_its_last_turn(engine, agent):
    armed = engine.armed(finish(begin(agent), "All pass.").id, until=["turn_end"])
    (target,), (warning,) = armed["targets"], armed["warnings"]
    assert (armed["status"], target["provider"]) == ("armed", agent.provider)
    assert (target["state"], target["last_turn"]["excerpt"]) == ("idle", "All pass.")
    assert agent.id in warning
    assert "--since prompt" in warning


def test_arming_on_a_worker_that_is_already_dead_warns(engine, codex):
    begin(codex).kill()
    armed = engine.armed(codex.id, until=["turn_end"])
    (target,) = armed["targets"]
    assert (target["state"], target["last_turn"]["outcome"]) == ("exited", "interrupted")
    assert "--since prompt" in armed["warnings"][0]


def test_arming_warns_that_approvals_need_the_background_server(engine, codex):
    (warning,) = engine.armed(begin(codex).id, until=["blocked"])["warnings"]
    assert "background server" in warning


def test_arming_warns_of_waiting_for_ones_own_turn(engine, agent):
    (warning,) = engine.armed("self", until=["turn_end"], env=begin(agent).env)["warnings"]
    assert "your own session" in warning


def test_the_shell_prints_warnings_apart_from_the_cursor(box, claude):
    done = box.run(
        "wait", "arm", claude.turn().id, "--until=turn_end", env={"CCWATCH_NO_DAEMON": "1"}
    )
    assert done.stdout.startswith("cw1_")
    assert done.stdout.count("\n") == 1
    assert done.stderr.startswith("warning: ")
