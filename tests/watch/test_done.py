"""`done`: one piece of work, however many turns it takes. specs/done.md has the rules."""

import json
import re
import time
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import pytest
from harness import ClaudeActor, CodexActor, works
from watch.scenes import (
    HOUR,
    ask_permission,
    begin,
    blocked_wait,
    finish,
    leave_a_server,
    only,
    quiet_state,
    start_job,
)

from watchd.watch.work.rules import RULES

DONE = ("kind", "outcome", "excerpt")


def arm(engine, *agents, **request):
    return engine.arm(*(each.id for each in agents), until=["done"], **request)


def start_subagent(agent, name="a1b2c3d"):
    if agent.provider == "claude":
        agent.result(agent.call("delegate"), "Launched.", status="async_launched", agentId=name)
    else:
        item = {"type": "SubAgentActivity", "kind": "started", "agent_thread_id": name}
        agent.event("item_completed", item=item)


def notify(claude, job):
    claude.announce("busy")
    text = f"<task-notification><task-id>{job}</task-id><status>completed</status>"
    message = {"role": "user", "content": f"{text}</task-notification>"}
    claude.record("user", message=message, turnOrigin="task_notification")


def end_command(codex, job="4711"):
    item = {"type": "CommandExecution", "process_id": job, "status": "completed"}
    codex.event("item_completed", item=item)


def clear(claude):
    """The same process takes up a new session, which has no transcript until its first prompt."""
    claude.write({"type": "cost-state", "sessionId": claude.id})
    following = ClaudeActor(claude.box)
    following.process, following.entry = claude.process, claude.entry
    following.announce("idle", sessionId=following.id)
    return following


def test_it_gives_the_next_work_and_never_the_last(engine, agent):
    finish(begin(agent), "Old.")
    cursor = arm(engine, agent)
    assert quiet_state(engine.look(cursor)) == "idle"
    agent.skew = 1
    finish(begin(agent), "New.")
    result = engine.wait(cursor)
    assert only(result, *DONE) == ("done", "completed", "New.")
    assert quiet_state(engine.look(result["cursor"])) == "idle"


def test_running_work_counts_and_replays_once_history_has_gone_on(engine, agent):
    cursor = arm(engine, begin(agent))
    finish(agent, "First.")
    [live] = engine.wait(cursor)["events"]
    agent.skew = 1
    finish(begin(agent), "Second.")
    engine.restart()
    events, _ = engine.drain(cursor)
    assert [each["excerpt"] for each in events] == ["First.", "Second."]
    assert events[0] == live


def test_a_subagent_holds_it_until_the_turn_that_it_sets_off_has_ended(engine, claude):
    start_subagent(begin(claude))
    claude.finish("It is on its way.")
    cursor = arm(engine, claude)
    waiting = engine.look(cursor)
    assert quiet_state(waiting) == "running"
    claude.skew = HOUR
    notify(claude, "a1b2c3d")
    assert quiet_state(engine.look(cursor)) == "running"
    finish(claude, "The tests fail.")
    for each in (cursor, waiting["cursor"], arm(engine, claude, since="start")):
        assert only(engine.wait(each), *DONE) == ("done", "completed", "The tests fail.")


def test_a_job_that_sets_off_no_turn_ends_the_work_itself(engine, codex):
    start_job(begin(codex))
    cursor = arm(engine, codex)
    codex.finish("Building.")
    assert quiet_state(engine.look(cursor)) == "running"
    end_command(codex)
    assert only(engine.wait(cursor), *DONE) == ("done", "completed", "Building.")


def test_a_queued_prompt_belongs_to_the_work_and_a_later_one_does_not(engine, claude):
    def queue(operation):
        claude.record("queue-operation", operation=operation)

    cursor = arm(engine, begin(claude))
    queue("enqueue")
    claude.finish("First.")
    queue("dequeue")
    assert quiet_state(engine.look(cursor)) == "running"
    finish(begin(claude), "Second.")
    claude.skew = 1
    queue("enqueue")
    queue("dequeue")
    finish(begin(claude), "Third.")
    assert [each["excerpt"] for each in engine.drain(cursor)[0]] == ["Second.", "Third."]


@pytest.mark.parametrize(
    ("gap", "answers"),
    [(0.1, ["Second."]), (5, ["First.", "Second."]), (-HOUR, ["First.", "Second."])],
)
def test_with_no_record_of_a_queue_the_times_decide(engine, codex, gap, answers):
    now = time.time()
    for answer, at in (("First.", now), ("Second.", now + gap)):
        with patch("time.time", return_value=at):
            codex.turn(answer)
    events, _ = engine.drain(arm(engine, codex, since="start"))
    assert [each["excerpt"] for each in events] == answers


CUT = b'{"type":"user","message":{"content":"cut sho\n'


def answers_until_the_gap(engine, cursor):
    answers = []
    while (result := engine.wait(cursor))["status"] == "event":
        answers, cursor = answers + [x["excerpt"] for x in result["events"]], result["cursor"]
    assert result["gap_reason"] == "corrupt"
    return answers, result["cursor"]


def test_a_line_cut_between_two_works_is_told_between_their_answers(engine, agent):
    cursor = arm(engine, begin(agent))
    finish(agent, "First.").append(CUT)
    agent.skew = 2
    finish(begin(agent), "Second.")
    answers, cursor = answers_until_the_gap(engine, cursor)
    assert answers == ["First."]
    assert only(engine.wait(cursor), "excerpt") == "Second."


def test_a_cut_last_line_is_told_after_the_answer_of_a_process_that_has_ended(engine, agent):
    cursor = arm(engine, begin(agent.launch()))
    finish(agent, "First.").append(CUT)
    agent.kill()
    assert answers_until_the_gap(engine, cursor)[0] == ["First."]


def test_a_cut_line_that_may_have_begun_a_queued_turn_is_told_first(engine, codex):
    cursor = arm(engine, begin(codex.launch()))
    finish(codex, "First.").append(CUT)
    assert answers_until_the_gap(engine, cursor)[0] == []


def test_since_prompt_in_a_long_transcript_gives_only_the_last_work(engine, claude):
    claude.turn("Old." + " " * 500_000)
    start_subagent(begin(claude))
    claude.finish("It is on its way.")
    notify(claude, "a1b2c3d")
    finish(claude, "New.")
    assert only(engine.wait(arm(engine, claude, since="prompt")), "excerpt") == "New."


def test_a_dev_server_gives_background_once_and_holds_up_no_later_work(engine, claude):
    leave_a_server(claude, seconds_ago=31)
    result = engine.wait(arm(engine, claude, since="prompt"))
    assert only(result, *DONE) == ("background", "completed", "It is up.")
    assert [job["kind"] for job in only(result, "background")] == ["command"]
    assert quiet_state(engine.look(result["cursor"])) == "running"
    begin(claude).finish("Next.")
    claude.announce("shell")
    assert only(engine.wait(result["cursor"]), *DONE) == ("done", "completed", "Next.")


def test_after_background_the_cursor_waits_on_for_the_same_work(engine, claude):
    leave_a_server(claude, seconds_ago=31)
    cursor = engine.wait(arm(engine, claude, since="prompt"))["cursor"]
    notify(claude, "4711")
    finish(claude, "It has stopped.")
    for each in (cursor, arm(engine, claude, since="prompt")):
        assert only(engine.wait(each), *DONE) == ("done", "completed", "It has stopped.")


def test_a_later_death_between_turns_is_gone_only_for_one_who_had_background(engine, claude):
    leave_a_server(claude, seconds_ago=31)
    untold = arm(engine, claude, since="prompt")
    told = engine.wait(untold)["cursor"]
    notify(claude, "4711")
    start_subagent(claude)
    works.end_turn(claude, "Delegated.", ["subagent"])
    claude.kill()
    assert only(engine.wait(told), "outcome") == "gone"
    assert only(engine.wait(untold), "outcome") == "interrupted"


def test_arming_beside_an_old_dev_server_gives_no_past_answer(engine, claude):
    leave_a_server(claude, seconds_ago=31)
    armed = engine.armed(claude.id, until=["done"])
    assert "--since prompt" in armed["warnings"][0]
    assert quiet_state(engine.look(armed["cursor"])) == "running"
    begin(claude)
    mid_turn = arm(engine, claude)
    claude.finish("Next.")
    claude.announce("shell")
    for cursor in (armed["cursor"], mid_turn):
        assert only(engine.wait(cursor), *DONE) == ("done", "completed", "Next.")


def test_a_prompt_soon_after_joins_the_work_that_a_command_holds(engine, claude):
    leave_a_server(claude, seconds_ago=5)
    begin(claude, "How is it going?")
    cursor = arm(engine, claude)
    claude.finish("Still running.")
    claude.announce("shell")
    assert quiet_state(engine.look(cursor)) == "running"


def test_ignore_background_ignores_commands_but_not_subagents(engine, agent):
    start_job(begin(agent))
    cursor = arm(engine, agent, ignore_background=True)
    agent.finish("It is up.")
    if agent.provider == "claude":
        agent.announce("shell")
    result = engine.wait(cursor)
    assert only(result, *DONE) == ("done", "completed", "It is up.")
    agent.skew = 1
    start_subagent(begin(agent))
    agent.finish("Delegated.")
    assert quiet_state(engine.look(result["cursor"])) == "running"


def test_a_death_with_a_subagent_at_work_is_no_success(engine, agent):
    start_subagent(begin(agent))
    cursor = arm(engine, agent)
    agent.finish("It is on its way.")
    agent.kill()
    result = engine.wait(cursor)
    assert only(result, *DONE, "reason") == ("done", "interrupted", None, "agent_gone")
    assert quiet_state(engine.look(result["cursor"])) == "exited"


def test_a_death_between_tasks_is_gone_once(engine, agent):
    cursor = arm(engine, begin(agent))
    finish(agent, "First.")
    agent.kill()
    result = engine.wait(cursor)
    assert only(result, *DONE) == ("done", "completed", "First.")
    result = engine.wait(result["cursor"])
    assert only(result, *DONE) == ("done", "gone", None)
    assert quiet_state(engine.look(result["cursor"])) == "exited"


def test_a_closed_session_is_waited_for_and_its_next_holder_can_be_gone(engine, agent):
    finish(begin(agent)).kill()
    armed = engine.armed(agent.id, until=["done"])
    assert "closed" in armed["warnings"][0]
    closed = engine.look(armed["cursor"])
    assert quiet_state(closed) == "exited"
    agent.launch()
    opened = engine.look(closed["cursor"])
    assert quiet_state(opened) == "idle"
    agent.kill()
    assert only(engine.wait(opened["cursor"]), "outcome") == "gone"


def test_wait_on_a_closed_session_gives_gone_and_names_the_way_to_its_answer(box, claude):
    finish(begin(claude)).kill()
    done = box.run("wait", "on", claude.id, "--until", "done", "--check")
    assert done.returncode == 4
    assert only(json.loads(done.stdout), "outcome", "reason") == ("gone", "closed")
    assert "--since prompt" in done.stderr


def test_work_after_an_inferred_end_is_done_again(engine, claude):
    cursor = arm(engine, begin(claude))
    claude.announce("idle")
    result = engine.wait(cursor)
    assert only(result, "outcome", "reason") == ("interrupted", "agent_idle")
    assert quiet_state(engine.look(result["cursor"])) == "idle"
    finish(claude, "After all.")
    assert only(engine.wait(result["cursor"]), *DONE) == ("done", "completed", "After all.")


def test_blocked_comes_and_the_cursor_waits_on_for_the_same_work(engine, claude):
    early = arm(engine, begin(claude))
    call = ask_permission(claude, "rm -r build")
    late = arm(engine, claude)
    assert only(engine.wait(late), "kind", "already") == ("blocked", True)
    result = engine.wait(early)
    assert only(result, "kind", "matched", "excerpt", "already") == (
        *("blocked", ["done"], "rm -r build"),
        None,
    )
    claude.announce("busy")
    claude.result(call, "")
    finish(claude, "Removed.")
    assert only(engine.wait(result["cursor"]), *DONE) == ("done", "completed", "Removed.")


@pytest.mark.parametrize("is_waiting", [True, False])
def test_it_follows_its_terminal_through_clear(engine, claude, is_waiting):
    cursor = arm(engine, finish(begin(claude), "Old."))
    waiting = blocked_wait(engine, cursor) if is_waiting else None
    following = clear(claude)
    finish(begin(following), "New.")
    if not waiting:
        engine.restart()
    result = waiting.result() if waiting else engine.wait(cursor)
    fields = only(result, "excerpt", "session_id", "predecessor_id")
    assert fields == ("New.", following.id, claude.id)
    finish(begin(following), "Newer.")
    result = engine.wait(result["cursor"])
    assert only(result, "excerpt", "predecessor_id") == ("Newer.", None)
    for name in (claude.id, claude.id[:8], following.id):  # A model may repeat its arguments.
        assert engine.look(result["cursor"], restated={"sessions": [name]})["status"] == "waiting"


def test_a_terminal_that_dies_after_clear_is_gone(engine, claude):
    cursor = arm(engine, finish(begin(claude)))
    following = clear(claude)
    cursor = engine.look(cursor)["cursor"]
    following.kill()
    assert only(engine.wait(cursor), "outcome", "session_id") == ("gone", following.id)


def test_a_resume_in_place_gives_none_of_that_sessions_past(engine, claude):
    other = ClaudeActor(claude.box).turn("Its past.")
    cursor = arm(engine, finish(begin(claude)))
    other.process, other.entry = claude.process, claude.entry
    other.announce("idle", sessionId=other.id)
    assert quiet_state(engine.look(cursor)) == "idle"
    finish(begin(other), "New.")
    assert only(engine.wait(cursor), "excerpt", "session_id") == ("New.", other.id)


def test_another_terminals_session_is_never_followed(engine, claude):
    cursor = arm(engine, finish(begin(claude)))
    claude.write({"type": "cost-state", "sessionId": claude.id})
    claude.leave()
    finish(begin(ClaudeActor(claude.box)), "Somebody else's.")
    assert only(engine.wait(cursor), "outcome", "session_id") == ("gone", claude.id)


def test_it_follows_a_codex_that_keeps_its_old_thread(engine, codex):
    following = CodexActor(codex.box)
    cursor = arm(engine, finish(begin(codex.launch(also=following)), "Old."))
    following.append(b"")  # A fork's file is there, and empty, before its first line.
    (codex.root / "shell_snapshots").mkdir()
    (codex.root / "shell_snapshots" / codex.id).touch()
    waiting = blocked_wait(engine, cursor)
    following.turn("New.")
    assert only(waiting.result(), "excerpt", "predecessor_id") == ("New.", codex.id)


def test_with_no_visible_process_it_goes_by_the_transcript(engine, claude):
    claude.prompt()
    armed = engine.armed(claude.id, until=["done"])
    assert "`gone` may not fire" in armed["warnings"][0]
    claude.finish("Seen.")
    assert only(engine.wait(armed["cursor"]), *DONE) == ("done", "completed", "Seen.")


def test_all_with_fail_fast_returns_at_a_failure_and_then_waits_for_the_rest(engine, claude, codex):
    cursor = arm(engine, begin(claude), begin(codex), all=True, fail_fast=True)
    codex.fail()
    result = engine.wait(cursor)
    assert (only(result, "outcome"), result["pending"]) == ("failed", [claude.id])
    assert engine.look(result["cursor"])["status"] == "waiting"
    finish(claude)
    events = engine.wait(result["cursor"])["events"]
    assert [each["outcome"] for each in events] == ["completed", "failed"]


def test_under_all_background_returns_at_once(engine, claude, codex):
    leave_a_server(claude, seconds_ago=31)
    result = engine.wait(arm(engine, claude, begin(codex), all=True, since="prompt"))
    assert (only(result, "kind"), result["pending"]) == ("background", [claude.id, codex.id])


def test_mixed_with_other_conditions_any_cursor_gives_the_rest(engine, claude):
    for number in range(30):
        claude.prompt()
        claude.say(f"Step {number}.")
        claude.finish(f"Answer {number}.")
    cursor = engine.arm(claude.id, until=["done", "message", "turn_end"], since="start")
    events, _ = engine.drain(cursor)
    assert [each["kind"] for each in events] == ["message", "message", "turn_end", "done"] * 30
    assert len({each["event_id"] for each in events}) == 120


def test_an_event_has_its_sessions_name(engine, claude):
    cursor = arm(engine, begin(claude))
    claude.write({"type": "custom-title", "customTitle": (name := uuid4().hex)})
    finish(claude)
    assert only(engine.wait(cursor), "name") == name


def test_the_specification_has_the_rules_of_the_code_in_their_order():
    page = (Path(__file__).parents[2] / "specs/done.md").read_text().partition("###")[0]
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| `(\w+)` \|$", page, re.MULTILINE)
    assert rows == [(rule.name, rule.verdict.name.lower()) for rule in RULES]


def killed_with_a_subagent(engine, agent):
    """A cursor from the start, once the process has died between turns."""
    agent.skew = -20
    subagent = CodexActor(agent.box)
    subagent.skew = -20
    subagent.prompt()
    works.start_job(begin(agent), "subagent", subagent.id)
    cursor = arm(engine, agent, since="start")
    works.end_turn(agent, "It is on its way.", ["subagent"])
    agent.kill()
    agent.skew = 0
    return cursor


def test_a_resume_does_not_make_a_success_of_work_that_was_killed(engine, agent):
    cursor = killed_with_a_subagent(engine, agent)
    agent.launch()
    assert only(engine.wait(cursor), *DONE) == ("done", "interrupted", None)


def test_a_background_session_that_is_started_again_has_lost_its_jobs(engine, claude):
    works.start_job(begin(claude.launch(jobId="job")), "subagent", "1")
    cursor = arm(engine, claude)
    works.end_turn(claude, "It is on its way.", ["subagent"])
    claude.kill()
    claude.launch(jobId="job")
    assert only(engine.wait(cursor), *DONE) == ("done", "interrupted", None)


def test_a_background_session_keeps_the_jobs_that_it_took_over(engine, claude):
    cursor = killed_with_a_subagent(engine, claude)
    claude.launch("busy", jobId="job").record("system", subtype="informational")
    assert quiet_state(engine.look(cursor)) == "running"


@pytest.mark.parametrize(("name", "is_held"), [("claude", True), ("codex", True), ("codex", False)])
def test_a_job_that_died_joins_no_later_works_in_history(engine, request, name, is_held):
    agent = request.getfixturevalue(name)
    cursor = killed_with_a_subagent(engine, agent)
    for number in (1, 2):
        agent.skew = number
        finish(begin(agent), f"Work {number}.")
    if not is_held:
        agent.kill()
    told = [(each["outcome"], each.get("excerpt")) for each in engine.drain(cursor)[0]]
    assert told[:3] == [("interrupted", None), ("completed", "Work 1."), ("completed", "Work 2.")]


def test_a_job_holds_its_work_although_the_clock_was_put_back(engine, agent):
    cursor = arm(engine, begin(agent))
    agent.skew = -5
    start_job(agent)
    agent.finish("Early.")
    if agent.provider == "claude":
        agent.announce("shell")
    assert quiet_state(engine.look(cursor)) == "running"


def test_a_dev_server_in_an_editor_gives_background(engine, box):
    editor = ClaudeActor(box, headless=True)
    leave_a_server(editor, seconds_ago=31).announce("idle")
    result = engine.wait(arm(engine, editor, since="prompt"))
    assert only(result, *DONE) == ("background", "completed", "It is up.")
    finish(begin(editor), "Next.")
    assert only(engine.wait(result["cursor"]), *DONE) == ("done", "completed", "Next.")


def test_a_command_that_a_codex_subagent_left_running_holds_the_work(engine, codex):
    subagent = CodexActor(codex.box)
    works.start_job(begin(codex), "subagent", subagent.id)
    cursor = arm(engine, codex)
    subagent.prompt()
    start_job(subagent)
    subagent.finish()
    works.end_job(codex, "subagent", subagent.id)
    codex.finish("Building.")
    assert quiet_state(engine.look(cursor)) == "running"
    waiting = blocked_wait(engine, cursor)
    end_command(subagent)
    assert only(waiting.result(), *DONE) == ("done", "completed", "Building.")


def test_an_edit_that_was_cut_off_is_listed_if_it_was_made(engine, claude):
    cursor = arm(engine, begin(claude))
    for name in ("made.txt", "not-made.txt"):
        call = {"type": "tool_use", "id": name, "name": "Write", "input": {"file_path": name}}
        claude.record("assistant", message={"content": [call], "stop_reason": "tool_use"})
    (made := claude.box.cwd / "made.txt").touch()
    claude.kill()
    assert only(engine.wait(cursor), "outcome", "files_changed") == ("interrupted", [str(made)])


def test_an_empty_reply_after_a_hook_sent_it_back_is_a_success(engine, box):
    worker = ClaudeActor(box, headless=True)
    cursor = arm(engine, begin(worker))
    worker.finish("Done.")
    worker.record("user", message={"content": "Stop hook feedback:\nNot yet."}, isMeta=True)
    for _ in range(2):
        worker.record("system", subtype="stop_hook_summary", hookErrors=[])
    worker.write({"type": "cost-state"})
    worker.leave()
    assert only(engine.wait(cursor), "outcome") == "completed"


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_headless_skill_that_forks_is_work_before_its_prompt_is_written(engine, box, is_killed):
    worker = ClaudeActor(box, headless=True).launch("busy")
    cursor = arm(engine, worker)
    for operation in ("enqueue", "dequeue"):
        worker.record("queue-operation", operation=operation, content="/audit")
    worker.write({"type": "tools-used", "tools": ["Bash"]})
    if not is_killed:
        worker.record("user", message={"content": "/audit"})
        output = "<local-command-stdout>All is well.</local-command-stdout>"
        worker.record("system", subtype="local_command", content=output)
    worker.kill()
    expected = ("interrupted", None) if is_killed else ("completed", "All is well.")
    assert only(engine.wait(cursor), "outcome", "excerpt") == expected


def test_a_patch_that_was_aborted_is_listed_if_it_was_applied(engine, codex):
    cursor = arm(engine, begin(codex))
    codex.record("turn_context", cwd=codex.cwd)
    patch = "*** Begin Patch\n*** Add File: made.txt\n+a\n*** Add File: no.txt\n+b\n*** End Patch"
    call = codex.call(patch)
    (made := codex.box.cwd / "made.txt").touch()
    codex.result(call, "aborted by user after 0.4s")
    codex.event("turn_aborted")
    assert only(engine.wait(cursor), "outcome", "files_changed") == ("interrupted", [str(made)])


def test_work_that_moves_keeps_the_edits_from_before(engine, claude):
    cursor = arm(engine, begin(claude))
    call = {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": "/early.txt"}}
    claude.record("assistant", message={"content": [call], "stop_reason": "tool_use"})
    claude.result("1", "Written.")
    following = ClaudeActor(claude.box)
    claude.write({"type": "continued-in", "continuedInSessionId": following.id})
    finish(begin(following))
    fields = only(engine.wait(cursor), "session_id", "files_changed")
    assert fields == (following.id, ["/early.txt"])


def test_a_wait_on_the_next_session_lists_the_edits_of_the_turn_that_moved(engine, claude):
    call = {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": "/early.txt"}}
    written = {"type": "tool_result", "tool_use_id": "1", "content": "Written."}
    moved = {"sessionKind": "bg"}
    claude.launch("busy").record("user", message={"content": "Go."}, **moved)
    claude.record("assistant", message={"content": [call]}, requestSessionId="earlier", **moved)
    claude.record("user", message={"content": [written]}, **moved)
    claude.record("assistant", message={"content": [{"type": "text", "text": "On."}]}, **moved)
    finish(claude)
    assert only(engine.wait(arm(engine, claude, since="start")), "files_changed") == ["/early.txt"]


def test_work_that_moved_between_turns_is_interrupted_by_a_kill(engine, claude):
    cursor = arm(engine, begin(claude))
    works.start_job(claude, "subagent", "1")
    works.end_turn(claude, "It is on its way.", ["subagent"])
    following = ClaudeActor(claude.box).launch("busy", jobId="job")
    claude.write({"type": "continued-in", "continuedInSessionId": following.id})
    waiting = engine.look(cursor)
    assert quiet_state(waiting) == "running"
    following.kill()
    assert only(engine.wait(waiting["cursor"]), *DONE) == ("done", "interrupted", None)


def test_an_edit_that_was_made_as_it_was_stopped_is_listed(engine, claude):
    cursor = arm(engine, begin(claude))
    call = {"type": "tool_use", "id": "1", "name": "Edit", "input": {"file_path": "made.txt"}}
    claude.record("assistant", message={"content": [call], "stop_reason": "tool_use"})
    (made := claude.box.cwd / "made.txt").touch()
    stop = {"type": "tool_result", "tool_use_id": "1", "is_error": True}
    text = "The user doesn't want to take this action right now."
    claude.record("user", message={"content": [stop | {"content": text}]})
    finish(claude)
    assert only(engine.wait(cursor), "files_changed") == [str(made)]


@pytest.mark.parametrize("has_left_a_command", [True, False])
def test_a_command_that_a_failed_subagent_has_left_holds_the_work(
    engine, claude, has_left_a_command
):
    """Only the registry's status `shell` shows it, and its end starts no turn."""
    cursor = arm(engine, begin(claude))
    works.start_job(claude, "subagent", "a1")
    works.end_turn(claude, "Started.", ["subagent"])
    notice = "<task-notification><task-id>a1</task-id><status>failed</status></task-notification>"
    claude.record("user", message={"content": notice}, turnOrigin="task_notification")
    works.end_turn(claude, "It failed.", [])
    if has_left_a_command:
        claude.announce("shell")
        assert engine.look(cursor)["events"] == []
    claude.announce("idle")
    assert only(engine.wait(cursor), *DONE) == ("done", "completed", "It failed.")
