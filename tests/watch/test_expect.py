"""Sessions that are known only by their future id, their process or their directory."""

import time

import pytest
from harness import ClaudeActor, until
from harness.box import CCWATCH
from msgspec import to_builtins
from watch.scenes import (
    another,
    begin,
    blocked_wait,
    bystander,
    end,
    excerpts,
    finish,
    only,
    quiet_state,
    with_history,
)

from watchd.errors import Ambiguous, InvalidArgument, NotFound
from watchd.system.processes import glimpse


def expect(engine, *processes, **options):
    return engine.arm(*(f"pid:{process.pid}" for process in processes), expect=True, **options)


def test_an_id_is_expected_until_its_transcript_appears(engine, agent):
    cursor = engine.arm(agent.id, until=["turn_end"], expect=True)
    assert quiet_state(engine.look(cursor)) == "expected"
    agent.turn("First.").turn("Second.")
    assert excerpts(engine.wait(cursor)) == ["First.", "Second."]


def test_an_expected_id_that_is_there_already_begins_now(engine, agent):
    assert quiet_state(engine.look(engine.arm(agent.turn().id, expect=True))) == "idle"


@pytest.mark.parametrize("by", ["id", "pid", "cwd"])
def test_a_blocked_wait_wakes_for_a_session_in_a_folder_that_was_not_there(engine, agent, by):
    names = {"id": agent.id, "pid": f"pid:{agent.launch().process.pid}", "cwd": "cwd:."}
    waiting = blocked_wait(engine, engine.arm(names[by], expect=True))
    finish(begin(agent), "Here.")
    assert only(waiting.result(), "session_id", "excerpt") == (agent.id, "Here.")


def test_a_directory_means_the_next_session_to_start_there(engine, box, agent):
    old, elsewhere = with_history(another(agent)), another(agent, cwd=box.home)
    cursor = engine.arm("cwd:.", expect=True)
    old.turn()
    elsewhere.turn()
    assert quiet_state(engine.look(cursor)) == "expected"
    agent.turn("First here.")
    later = another(agent)
    later.skew = 1
    later.turn()
    assert only(engine.wait(cursor), "session_id", "excerpt") == (agent.id, "First here.")


def test_a_directory_is_not_confused_with_one_that_shares_its_project_folder(engine, box):
    wanted, twin = (ClaudeActor(box, cwd=box.home / name) for name in ("a.b", "a-b"))
    cursor = engine.arm(f"cwd:{wanted.cwd}", expect=True)
    twin.turn()
    assert twin.path.parent == wanted.path.parent
    assert quiet_state(engine.look(cursor)) == "expected"


def test_a_directory_needs_expect(engine):
    with pytest.raises(InvalidArgument, match="--expect"):
        engine.arm("cwd:.")


def test_a_pid_covers_only_the_turns_begun_since_it_started(engine, agent):
    cursor = expect(engine, with_history(agent).launch().process, until=["turn_end", "idle"])
    assert quiet_state(engine.look(cursor)) == "expected"
    finish(begin(agent), "Resumed.")
    events, _ = engine.drain(cursor)
    assert [event["excerpt"] for event in events] == ["Resumed.", "Resumed."]


def test_a_pid_covers_a_turn_that_ended_before_arming(engine, agent):
    finish(begin(agent), "Quick.")
    assert only(engine.look(expect(engine, agent.process)), "excerpt") == "Quick."


def test_a_worker_never_seen_to_hold_a_session_is_found_by_its_directory(engine, box, agent):
    worker = bystander(box)
    cursor, on_done = (expect(engine, worker, until=[each]) for each in ("turn_end", "done"))
    another(agent, cwd=agent.box.home).turn("Elsewhere.")
    with_history(agent).turn("Quick.")
    until(lambda: time.time() > agent.path.stat().st_mtime + 0.02, "a later time")
    end(worker)
    with pytest.raises(Ambiguous, match=agent.id):
        engine.wait(on_done)
    assert only(engine.wait(cursor), "session_id", "excerpt") == (agent.id, "Quick.")


def test_also_on_done_if_the_daemon_would_have_seen_a_neighbour(box, codex):
    cursor = box.arm(f"pid:{(worker := bystander(box)).pid}", "--until=done")
    codex.turn("Quick.")
    end(worker)
    assert only(box.json("wait", cursor), "session_id", "excerpt") == (codex.id, "Quick.")


def test_a_worker_that_ends_without_a_turn_is_not_found(engine, agent):
    cursor = expect(engine, with_history(agent).launch().process, until=["turn_end"])
    waiting = blocked_wait(engine, cursor)
    agent.kill()
    with pytest.raises(NotFound, match=f"Process {agent.process.pid} has ended"):
        waiting.result()


def test_workers_in_one_directory_each_get_their_own_answer(engine, agent):
    workers = [another(agent).launch() for _ in range(3)]
    cursor = expect(engine, *(worker.process for worker in workers), all=True)
    for worker in reversed(workers):
        finish(begin(worker), worker.id).leave()
    assert excerpts(engine.wait(cursor)) == [worker.id for worker in workers]


@pytest.mark.parametrize("sibling_has_left", [True, False])
def test_a_dead_worker_is_not_given_its_siblings_answer(engine, box, agent, sibling_has_left):
    cursor = expect(engine, worker := bystander(box))
    finish(begin(agent))
    assert quiet_state(engine.look(cursor)) == "expected"
    if sibling_has_left:
        agent.leave()
    end(worker)
    with pytest.raises(NotFound):
        engine.wait(cursor)


def test_two_sessions_that_could_be_a_workers_are_ambiguous(engine, box, claude, codex):
    cursor = expect(engine, worker := bystander(box))
    claude.turn()
    codex.turn()
    end(worker)
    with pytest.raises(Ambiguous) as raised:
        engine.wait(cursor)
    candidates = raised.value.as_json()["candidates"]
    assert {each["session_id"] for each in candidates} == {claude.id, codex.id}


@pytest.mark.parametrize("armed_before", [True, False])
def test_one_session_does_not_answer_for_two_workers(engine, box, codex, armed_before):
    workers = bystander(box), bystander(box)
    engine.caller["glimpses"] = {str(each.pid): to_builtins(glimpse(each.pid)) for each in workers}
    cursor = armed_before and expect(engine, *workers, all=True)
    codex.turn()
    for worker in workers:
        end(worker)
    with pytest.raises(Ambiguous, match=codex.id):
        engine.wait(cursor or expect(engine, *workers, all=True))


def test_a_worker_that_has_left_is_still_known_after_a_restart(engine, agent):
    workers = [another(agent).launch() for _ in range(2)]
    cursor = expect(engine, workers[0].process)
    for worker in reversed(workers):
        finish(begin(worker), worker.id).leave()
    engine.restart()
    assert only(engine.wait(cursor), "excerpt") == workers[0].id


def test_a_session_from_earlier_in_the_same_script_is_not_the_next_one(box, codex):
    script = f"echo begun; head -n 1; sleep 0.3; exec {CCWATCH} wait arm cwd:. --expect --json"
    shell = box.start_program(["sh", "-c", script], env={"CCWATCH_NO_DAEMON": "1"})
    assert shell.line() == "begun\n"
    codex.turn()
    shell.process.stdin.close()
    assert shell.result()["targets"][0]["state"] == "expected"
