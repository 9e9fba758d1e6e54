"""`pid:N` for agents that do not say which process has a session."""

import subprocess
import time

import psutil
import pytest
from harness import until
from harness.conditions import linux_only
from harness.workers import Worker, program
from watch.scenes import begin, blocked_wait, bystander, excerpts, finish, only, quiet_state

from watchd.client.caller import describe_self
from watchd.errors import Ambiguous, NotFound
from watchd.watch.locate import process_search

each_agent = pytest.mark.parametrize("name", ["pi", "gemini", "opencode"])


@each_agent
def test_two_workers_in_one_directory_are_told_apart_by_their_prompts(engine, box, name):
    first, second = Worker(box, name, "Do A."), Worker(box, name, "Do B.")
    cursors = [engine.arm(each.name) for each in (first, second)]
    second.begin().finish("From B.").kill()
    assert quiet_state(engine.look(cursors[0])) == "expected"
    first.begin().finish("From A.")
    assert [only(engine.wait(each), "excerpt") for each in cursors] == ["From A.", "From B."]


@each_agent
def test_two_workers_with_one_prompt_are_ambiguous(engine, box, name):
    workers = [Worker(box, name, "Go.") for _ in range(2)]
    cursor = engine.arm(workers[0].name)
    workers[1].begin().finish("From the second.")
    assert quiet_state(engine.look(cursor)) == "expected"
    workers[0].begin()
    with pytest.raises(Ambiguous) as raised:
        engine.wait(cursor)
    candidates = raised.value.as_json()["candidates"]
    assert {x["session_id"] for x in candidates} == {x.session.id for x in workers}


def test_workers_with_one_prompt_are_told_apart_by_when_they_started(engine, box):
    first = Worker(box, "pi", "Go.").begin()
    until_later_than(first)
    second = Worker(box, "pi", "Go.").begin()
    cursor = engine.arm(first.name, second.name, all=True)
    second.finish("Second.")
    first.finish("First.")
    assert excerpts(engine.wait(cursor)) == ["First.", "Second."]


def until_later_than(worker):
    """A process's start is known only to a few hundredths of a second."""
    until(lambda: time.time() > worker.session.path.stat().st_mtime + 0.1, "a later time")


def test_the_callers_glimpse_serves_once_pi_has_hidden_its_prompt(engine, box):
    first, second = Worker(box, "pi", "Do A."), Worker(box, "pi", "Do B.").hide_arguments()
    engine.caller["glimpses"] = describe_self([first.name])["glimpses"]
    cursor = engine.arm(first.hide_arguments().name)
    second.begin().finish("From B.")
    assert quiet_state(engine.look(cursor)) == "expected"
    first.begin().finish("From A.")
    assert only(engine.wait(cursor), "excerpt") == "From A."


def test_a_worker_that_dies_before_its_session_is_not_given_its_neighbours(engine, box):
    worker, neighbour = Worker(box, "gemini", "Do A."), Worker(box, "gemini", "Do B.")
    cursor = engine.arm(worker.name)
    neighbour.begin().finish("From B.").kill()
    assert quiet_state(engine.look(cursor)) == "expected"
    worker.kill()
    with pytest.raises(NotFound):
        engine.wait(cursor)


@each_agent
def test_a_neighbour_that_came_and_went_unseen_does_not_answer(engine, box, name):
    cursor = engine.arm((worker := Worker(box, name, "Do A.")).name)
    Worker(box, name, "Do B.").begin().finish("From B.").kill()
    assert quiet_state(engine.look(cursor)) == "expected"
    worker.begin().finish("From A.")
    assert only(engine.wait(cursor), "excerpt") == "From A."


@each_agent
@pytest.mark.parametrize("arguments", [["Do A."], ["A."], ["--session-id", "a1"]])
def test_an_unseen_neighbour_does_not_answer_for_a_dead_worker(engine, box, name, arguments):
    command = [program(box, name), "run" if name == "opencode" else "-p", *arguments]
    cursor = engine.arm((worker := Worker(box, name, "", command=command)).name)
    Worker(box, name, "Do B.").begin().finish("From B.").kill()
    worker.kill()
    with pytest.raises(Ambiguous):
        engine.wait(cursor)


@each_agent
def test_nor_for_one_whose_prompt_was_piped(engine, box, name):
    command = [program(box, name), "run" if name == "opencode" else "-p"]
    cursor = engine.arm((worker := Worker(box, name, "", command=command)).name)
    worker.kill()
    (neighbour := Worker(box, name, "Do B.")).begin().finish("From B.").kill()
    with pytest.raises(Ambiguous) as raised:
        engine.wait(cursor)
    assert raised.value.as_json()["candidates"] == [{"session_id": neighbour.session.id}]


def test_a_worker_that_ran_unseen_answers_if_its_command_line_has_the_prompt(engine, box):
    cursor = engine.arm((worker := Worker(box, "gemini", "Do A.")).name)
    worker.begin().finish("From A.").kill()
    assert only(engine.wait(cursor), "excerpt") == "From A."


@pytest.mark.parametrize("arguments", [[], ["--model", "small"]])
def test_a_piped_worker_answers_if_a_wait_saw_it_work(engine, box, arguments):
    worker = Worker(box, "gemini", "Do A.", command=[program(box, "gemini"), "-p", *arguments])
    waiting = blocked_wait(engine, engine.arm(worker.begin().name))
    worker.finish("From A.").kill()
    assert only(waiting.result(), "excerpt") == "From A."


def test_a_terminal_is_not_held_to_the_session_that_an_earlier_watch_found(engine, box):
    terminal = Worker(box, "gemini", "Do A.", command=[program(box, "gemini"), "Do A."])
    engine.caller["glimpses"] = describe_self([terminal.name])["glimpses"]
    terminal.begin().finish("First.")
    assert only(engine.wait(engine.arm(terminal.name, since="prompt")), "excerpt") == "First."
    terminal.prompt = "Do B."
    terminal.begin().finish("Second.")
    with pytest.raises(Ambiguous):
        engine.arm(terminal.name, since="prompt")


def test_an_agent_that_the_worker_has_started_does_not_answer_for_it(engine, box, claude):
    worker = Worker(box, "pi", "Delegate.").start_child()
    claude.held_by(psutil.Process(worker.process.pid).children()[0].pid).turn("From Claude.")
    cursor = engine.arm(worker.name)
    worker.begin().finish("From pi.")
    assert only(engine.wait(cursor), "excerpt") == "From pi."


@pytest.mark.parametrize("pi_is_seen", [True, False])
def test_a_slow_claude_is_not_given_the_answer_of_a_pi(engine, box, claude, pi_is_seen):
    slow, pi = bystander(box), Worker(box, "pi", "Do B.")
    pi.begin().finish("From pi.")
    if not pi_is_seen:
        pi.kill()
    cursor = engine.arm(f"pid:{slow.pid}")
    assert quiet_state(engine.look(cursor)) == "expected"
    claude.process = slow
    finish(begin(claude.held_by(slow.pid)), "From Claude.")
    assert only(engine.wait(cursor), "excerpt") == "From Claude."


@each_agent
def test_a_wrapper_stands_for_the_worker_in_it(engine, box, name):
    script = f'"{program(box, name)}" "$@"; sleep 600'
    worker = Worker(box, name, "Not on its command line.", command=["/bin/sh", "-c", script])
    waiting = blocked_wait(engine, engine.arm(worker.name))
    worker.begin().finish("Wrapped.")
    assert only(waiting.result(), "excerpt", "pid") == ("Wrapped.", worker.process.pid)


@linux_only
@pytest.mark.parametrize("filters", [["tee"], ["cat", "tee"]])
def test_a_filter_stands_for_the_worker_before_it(engine, box, filters):
    worker, neighbour = Worker(box, "pi", "Do A."), Worker(box, "pi", "Do B.")
    stage = worker.process
    for name in filters:
        stage = subprocess.Popen([name], stdin=stage.stdout, stdout=subprocess.PIPE, cwd=box.cwd)
        box.enter_context(stage)
        box.callback(stage.kill)
    cursor = engine.arm(f"pid:{stage.pid}")
    neighbour.begin().finish("From B.").kill()
    assert quiet_state(engine.look(cursor)) == "expected"
    worker.begin().finish("From A.").kill()
    assert only(engine.wait(cursor), "excerpt", "pid") == ("From A.", stage.pid)


@each_agent
@pytest.mark.parametrize("condition", ["done", "turn_end"])
def test_a_killed_worker_ends_the_wait(engine, box, name, condition):
    worker = Worker(box, name, "Go.").begin()
    waiting = blocked_wait(engine, engine.arm(worker.name, until=[condition], expect=True))
    worker.kill()
    assert only(waiting.result(), "outcome", "reason") == ("interrupted", "agent_gone")


@pytest.mark.parametrize("name", ["gemini", "copilot"])
@pytest.mark.parametrize("armed", ["before the child", "before the turn", "in the turn"])
def test_a_child_goes_on_when_its_launcher_is_killed_between_waits(engine, box, name, armed):
    worker = Worker(box, name, "Go.")
    steps = [worker.start_child, worker.begin, worker.kill_launcher]
    for step in steps[
        : (count := ["before the child", "before the turn", "in the turn"].index(armed))
    ]:
        step()
    cursor = engine.arm(worker.name)
    for step in steps[count:]:
        step()
    engine.restart()
    waiting = engine.look(cursor)
    assert (waiting["status"], waiting["targets"][0]["session_id"]) == (
        "waiting",
        worker.session.id,
    )
    worker.kill()
    assert only(engine.wait(waiting["cursor"]), "outcome") == "interrupted"


def test_a_process_that_has_no_session_after_a_while_is_said_to(engine, box, monkeypatch):
    cursor = engine.arm(f"pid:{bystander(box).pid}", (worker := Worker(box, "pi", "Go.")).name)
    monkeypatch.setattr(process_search, "_WARNING_SECONDS", 0)
    no_agent, no_prompt = (each["warning"] for each in engine.look(cursor)["targets"])
    assert "No agent is seen" in no_agent
    assert "Trust this folder?" in no_prompt
    worker.begin()
    assert "warning" not in engine.look(cursor)["targets"][1]
