"""`pid:N` in a watch on `done`, for agents that say which process holds a session."""

import pytest
from harness import ClaudeActor, until
from harness.workers import Worker, program
from msgspec import to_builtins
from watch.scenes import (
    another,
    begin,
    blocked_wait,
    bystander,
    end,
    finish,
    only,
    quiet_state,
    with_history,
)

from watchd.errors import NotFound
from watchd.system.processes import glimpse


def pid_of(agent):
    return f"pid:{agent.process.pid}"


def a_minute_later(engine, process):
    """The caller's command is taken to begin a minute after that process did."""
    seen = to_builtins(glimpse(process.pid))
    engine.caller |= {"pid": 1, "glimpses": {"1": seen | {"started_at": seen["started_at"] + 60}}}


def test_a_headless_run_is_the_work_even_if_it_is_over(engine, agent):
    worker = another(agent, headless=True)
    finish(begin(worker), "Over.")
    a_minute_later(engine, worker.process)
    cursor = engine.arm(pid_of(worker))
    worker.leave()
    event = only(engine.wait(cursor), "kind", "outcome", "excerpt", "pid")
    assert event == ("done", "completed", "Over.", worker.process.pid)


def test_a_terminal_that_has_just_started_gives_its_first_answer(engine, agent):
    finish(begin(with_history(agent)), "First.")
    assert only(engine.wait(engine.arm(pid_of(agent))), "excerpt") == "First."


def test_a_loop_of_prompts_gets_the_first_answer_only_once(engine, agent):
    agent.launch()
    for answer in ("First.", "Second."):
        cursor = engine.arm(pid_of(agent))
        assert engine.look(cursor)["status"] == "waiting"
        finish(begin(agent), answer)
        assert only(engine.wait(cursor), "excerpt") == answer
        engine.restart()


@pytest.mark.parametrize("expect", [False, True])
def test_an_older_terminal_gives_no_past_answer(engine, agent, expect):
    finish(begin(agent), "Old.")
    a_minute_later(engine, agent.process)
    cursor = engine.arm(pid_of(agent), expect=expect)
    assert quiet_state(engine.look(cursor)) == "idle"
    agent.skew = 1
    finish(begin(agent), "New.")
    assert only(engine.wait(cursor), "excerpt", "pid") == ("New.", agent.process.pid)


@pytest.mark.parametrize(("since", "answer"), [("prompt", "Last."), ("start", "Long ago.")])
def test_since_keeps_its_meaning(engine, agent, since, answer):
    finish(begin(with_history(agent)), "Last.")
    assert engine.wait(engine.arm(pid_of(agent), since=since))["events"][0]["excerpt"] == answer


@pytest.mark.parametrize("goes_back", [False, True])
def test_a_terminal_that_holds_an_earlier_thread_too_gives_its_next_work(engine, codex, goes_back):
    new = another(codex)
    new.process = codex.launch(also=new).process
    finish(begin(codex), "Before /new.")
    new.skew = 0.01
    finish(begin(new), "After /new.")
    a_minute_later(engine, codex.process)
    assert only(engine.wait(engine.arm(pid_of(codex), since="prompt")), "excerpt") == "After /new."
    cursor = engine.arm(pid_of(codex))
    assert quiet_state(engine.look(cursor)) == "idle"
    (thread := codex if goes_back else new).skew = 1
    finish(begin(thread), "Next.")
    assert only(engine.wait(cursor), "excerpt", "session_id") == ("Next.", thread.id)


def test_since_prompt_gives_no_answer_from_before_a_clear(engine, claude):
    engine.arm(pid_of(finish(begin(claude), "Before /clear.")))
    following = another(claude)
    following.process, following.entry = claude.process, claude.entry | {"sessionId": following.id}
    finish(begin(following), "After /clear.")
    result = engine.wait(engine.arm(pid_of(claude), since="prompt"))
    assert only(result, "excerpt") == "After /clear."


def test_a_terminal_that_ends_before_any_work_is_gone(engine, agent):
    waiting = blocked_wait(engine, engine.arm(pid_of(with_history(agent).launch())))
    agent.kill()
    assert only(waiting.result(), "outcome", "session_id") == ("gone", agent.id)


def test_alone_a_process_that_ends_without_a_session_is_not_found(engine, box):
    cursor = engine.arm(f"pid:{(worker := bystander(box)).pid}")
    end(worker)
    with pytest.raises(NotFound):
        engine.wait(cursor)


@pytest.mark.parametrize("ends_first", [False, True])
def test_beside_others_it_is_gone_once(engine, box, claude, ends_first):
    worker = bystander(box)
    names = f"pid:{worker.pid}", pid_of(begin(claude))
    if ends_first:
        end(worker)
    of_any, of_all = engine.arm(*names), engine.arm(*names, all=True)
    end(worker)
    result = engine.wait(of_any)
    assert only(result, "kind", "outcome", "pid") == ("done", "gone", worker.pid)
    assert "may have finished before this wait began" in result["message"]
    assert engine.look(result["cursor"])["status"] == "waiting"
    finish(claude)
    assert only(engine.wait(result["cursor"]), "outcome") == "completed"
    assert [each["outcome"] for each in engine.wait(of_all)["events"]] == ["gone", "completed"]


@pytest.mark.parametrize("is_named", [True, False])
def test_an_unseen_run_is_found_in_another_directory_only_if_it_named_that(engine, agent, is_named):
    (folder := agent.box.cwd / "part").mkdir()
    arguments = ["--cd", "part" if is_named else "other", "Mend it."]
    process = agent.box.start_program(["sh", "-c", "read line", "sh", *arguments]).process
    cursor = engine.arm(f"pid:{process.pid}")
    another(agent, cwd=folder, headless=True).turn("Mended.", "Mend it.")
    end(process)
    if is_named:
        assert only(engine.wait(cursor), "excerpt") == "Mended."
    else:
        with pytest.raises(NotFound):
            engine.wait(cursor)


def test_the_daemon_sees_a_session_that_comes_and_goes_before_the_first_wait(box):
    (folder := box.home / "elsewhere").mkdir()
    worker = ClaudeActor(box, cwd=folder, headless=True)
    worker.process = box.start_program(["cat"]).process
    cursor = box.arm(pid_of(worker))
    worker.held_by(worker.process.pid, "busy").turn("Mended.")
    until(lambda: worker.id.encode() in (box.state / "state.db").read_bytes(), "the sighting")
    worker.leave()
    assert only(box.json("wait", cursor), "excerpt") == "Mended."


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_run_seen_only_under_its_first_id_is_found_in_the_session_that_it_resumed(
    engine, box, is_resumed
):
    written = ClaudeActor(box, headless=True)
    if is_resumed:
        with_history(written)
    starting = ClaudeActor(box, headless=True)
    command = [program(box, "claude"), "-p", "--continue", "Mend it."]
    starting.process = Worker(box, "claude", "Mend it.", command=command).process
    cursor = engine.arm(pid_of(starting.held_by(starting.process.pid, None, entrypoint="sdk-cli")))
    assert engine.look(cursor)["status"] == "waiting"
    written.turn("Mended.", "Mend it.")
    starting.leave()
    if is_resumed:
        assert only(engine.wait(cursor), "excerpt") == "Mended."
    else:
        with pytest.raises(NotFound):
            engine.wait(cursor)
