"""What a Codex turn starts, changes and is denied, in the shapes that 0.177.3 writes."""

import fcntl
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from uuid import uuid4

import pytest
from harness import CodexActor
from harness.actors import uuid7
from harness.box import CCWATCH
from harness.conditions import linux_only
from providers.reading import entries_of, gist, reader_of, steps_of
from watch.scenes import blocked_wait, only, quiet_state

from watchd.discovery.registry import ProviderRegistry
from watchd.model import Denial, JobKind, TurnEnd, TurnStart

RUNNING = "Chunk ID: 1\nWall time: 0.25 seconds\nProcess running with session ID 7\nOutput:\n"
REJECTED = (
    'exec_command failed: CreateProcess { message: "Rejected(\\"approval request failed\\")" }'
)
COMPLETED = "Script completed\nWall time 0.5 seconds\nOutput:\n"


@pytest.fixture(autouse=True)
def narrow_view(monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 300)
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 2)


def item(codex, kind, /, **fields):
    codex.event("item_completed", item={"type": kind, **fields})


def script(codex, code, output=COMPLETED, *items):
    fields = {"call_id": uuid4().hex}
    codex.record("response_item", type="custom_tool_call", name="exec", input=code, **fields)
    for each in items:
        codex.event("item_completed", item=each)
    codex.record("response_item", type="custom_tool_call_output", output=output, **fields)


def ran(command, **fields):
    words = ["/bin/bash", "-lc", command]
    return {"type": "CommandExecution", "command": words, "status": "completed"} | fields


def collaborate(codex, tool, child, kind="interacted"):
    call_id = uuid4().hex
    codex.record("response_item", type="function_call", name=tool, call_id=call_id, arguments="{}")
    item(codex, "SubAgentActivity", id=call_id, kind=kind, agent_thread_id=child, agent_path="/c")
    codex.result(call_id, "")


def report(codex, child):
    item(codex, "SubAgentActivity", kind="completed", agent_thread_id=child)


def start(codex, trigger, parent=None):
    codex.turn_id = uuid7()
    codex.event(
        "task_started", turn_attribution={"turn_trigger": trigger, "parent_turn_id": parent}
    )


def pause_of(codex):
    """It is the same for a reader that begins at the end, long after the jobs began."""
    steps_of(whole := reader_of(codex.path))
    (late := reader_of(codex.path)).seek_end(with_jobs=True)
    assert late.turns.pause() == whole.turns.pause()
    return whole.turns.pause()


def jobs_after_more_turns(codex):
    jobs = pause_of(codex.turn().turn().turn()).jobs
    return [(job.kind, job.command or job.description) for job in jobs]


def presence_of(codex):
    steps_of(reader := reader_of(codex.path))
    provider = ProviderRegistry().owner_of(str(codex.path)).provider
    provider.refresh(time.monotonic())
    return provider.liveness.presence(codex.id, time.monotonic(), reader.turns)


def store(codex, name, table, **row):
    with closing(sqlite3.connect(codex.root / name)) as database, database:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(row)})")
        database.execute(f"DELETE FROM {table}")
        database.execute(f"INSERT INTO {table} VALUES (?, ?)", list(row.values()))


def test_a_command_that_is_left_running_is_a_job_until_it_ends(codex):
    codex.prompt()
    codex.result(codex.call("npm run dev"), RUNNING)
    codex.finish()
    assert jobs_after_more_turns(codex) == [(JobKind.COMMAND, "npm run dev")]
    codex.event("item_completed", item=ran("npm run dev", process_id="7"))
    assert jobs_after_more_turns(codex) == []


@pytest.mark.parametrize("shown", ["", '{"chunk_id":"a","session_id":7,"output":""}'])
def test_so_is_one_that_a_script_leaves_whether_or_not_it_prints_the_id(codex, shown):
    codex.prompt()
    code = """await tools.exec_command({cmd: "ls"});
        text(await tools.exec_command({cmd: 'serve \\'a b\\'', yield_time_ms: 250}))"""
    script(codex, code, COMPLETED + shown, ran("ls", process_id="6"))
    codex.finish()
    assert jobs_after_more_turns(codex) == [(JobKind.COMMAND, "serve 'a b'")]
    codex.event("item_completed", item=ran("serve 'a b'", process_id="7"))
    assert jobs_after_more_turns(codex) == []


def test_a_command_that_a_script_may_have_skipped_is_no_job(codex):
    codex.prompt()
    script(codex, 'if (load("x")) await tools.exec_command({cmd: "make"})')
    codex.finish()
    assert jobs_after_more_turns(codex) == []


@pytest.mark.parametrize(("tool", "is_work"), [("followup_task", True), ("send_message", False)])
def test_only_a_further_task_puts_a_subagent_back_to_work(codex, tool, is_work):
    codex.prompt()
    collaborate(codex, "spawn_agent", child := uuid7(), "started")
    report(codex, child)
    report(codex, child)
    codex.finish()
    codex.prompt()
    collaborate(codex, tool, child)
    codex.finish()
    assert entries_of(codex.path, TurnEnd)[-1].effects.subagents == (child,) * is_work
    assert jobs_after_more_turns(codex) == [(JobKind.SUBAGENT, "/c")] * is_work


def test_a_subagent_with_two_tasks_works_until_its_own_rollout_ends(box, engine, codex):
    child = CodexActor(box)
    child.describe(parent_thread_id=codex.launch().id)
    codex.prompt()
    collaborate(codex, "spawn_agent", child.id, "started")
    collaborate(codex, "followup_task", child.id)
    codex.finish()
    child.turn().prompt()
    report(codex, child.id)
    waiter = blocked_wait(engine, engine.arm(codex.id, until=["idle"]))
    assert presence_of(codex).ended_jobs == {}
    child.finish()
    assert only(waiter.result(), "kind") == "idle"


def test_a_subagents_own_subagent_holds_the_work_open(box, engine, codex):
    child, grandchild = CodexActor(box), CodexActor(box)
    cursor = engine.arm(codex.launch().turn().id, until=["done"])
    for parent, subagent in ((codex, child), (child, grandchild)):
        parent.prompt()
        collaborate(parent, "spawn_agent", subagent.id, "started")
        parent.finish()
    grandchild.prompt()
    report(codex, child.id)
    assert quiet_state(engine.wait(cursor, 1)) == "running"
    waiter = blocked_wait(engine, cursor)
    grandchild.finish()
    assert only(waiter.result(), "kind", "outcome") == ("done", "completed")


def test_a_goal_holds_the_work_open_and_causes_its_further_turns(codex):
    codex.event("thread_goal_updated", goal={"objective": "Win.", "status": "active"})
    for _ in range(3):
        start(codex, "goal")
        codex.finish()
    (goal,) = pause_of(codex).jobs
    assert (goal.kind, goal.description) == (JobKind.WORKFLOW, "Win.")
    assert [each.trigger for each in entries_of(codex.path, TurnStart)] == [None, goal, goal]

    start(codex, "goal")
    script(codex, "await tools.goals__update_goal({status: 'complete'})")
    codex.finish()
    assert pause_of(codex).jobs == ()


def set_goal(codex):
    codex.prompt()
    codex.record("response_item", type="function_call_output", name="goal_objective", output="Win.")


def test_a_failure_ends_a_goal(codex):
    set_goal(codex)
    codex.fail()
    assert pause_of(codex).jobs == ()


def test_a_goal_that_ends_with_no_record_holds_nothing_up(codex):
    set_goal(codex.launch())
    codex.finish()
    store(codex, "goals_1.sqlite", "thread_goals", thread_id=codex.id, status="active")
    assert presence_of(codex).ended_jobs == {}
    store(codex, "goals_1.sqlite", "thread_goals", thread_id=codex.id, status="budget_limited")
    assert presence_of(codex).ended_jobs.keys() == {"goal"}
    codex.skew = 5
    assert entries_of(codex.turn().path, TurnStart)[-1].before.jobs == ()


def test_a_queued_prompt_is_work_unless_an_interruption_has_paused_the_queue(engine, codex):
    row = {"thread_id": codex.launch().turn().id, "created_at_ms": round(time.time() * 1000)}
    store(codex, "queue_1.sqlite", "queued_items", **row)
    cursor = engine.arm(codex.id, until=["idle"])
    assert quiet_state(engine.wait(cursor, 0.6)) == "running"
    codex.prompt()
    codex.event("turn_aborted")
    assert only(engine.wait(cursor), "kind") == "idle"


def test_the_files_that_patches_changed_are_listed(codex):
    codex.prompt()
    moved = {"/app/a": {"type": "update", "move_path": "/app/b"}}
    item(codex, "FileChange", status="completed", changes=moved)
    item(codex, "FileChange", status="failed", changes={"/app/unchanged": {}})
    codex.event("patch_apply_end", success=True, changes={"/app/old": {}})
    codex.finish()
    codex.prompt()
    codex.result(codex.call("true"), "")
    success = "Output:\nSuccess. Updated the following files:\nA new.py\n"
    codex.result(codex.call("make && apply_patch <<E\n*** Begin Patch\nE"), success)
    codex.result(codex.call("cat log"), success.replace("new", "quoted"))
    codex.finish()
    edited = [end.effects.edited for end in entries_of(codex.path, TurnEnd)]
    assert edited == [("/app/a", "/app/b", "/app/old"), (f"{codex.cwd}/new.py",)]


def test_each_denied_call_is_listed_once(codex):
    codex.prompt()
    codex.result(codex.call("git push"), REJECTED)
    codex.result(codex.call("cat log"), f"Process exited with code 0\nOutput:\n{REJECTED}")
    failed = "Script failed\nWall time 0.0 seconds\nOutput:\n\nScript error:\n"
    script(codex, 'await tools.exec_command({cmd: "id"})', failed + REJECTED)
    declined = {"type": "FileChange", "status": "declined", "changes": {"/etc/x": {}}}
    script(codex, "await tools.apply_patch(p)", f"{failed}approval request failed", declined)
    script(codex, "await tools.nothing()", f"{failed}TypeError")
    why = {"message": "MCP tool call cancelled: interactive approval is unavailable in exec mode"}
    item(codex, "McpToolCall", server="docs", tool="add", status="failed", error=why)
    codex.finish()
    assert entries_of(codex.path, TurnEnd)[0].effects.denied == (
        Denial("exec_command", "git push"),
        Denial("exec_command", "id"),
        Denial("apply_patch", "/etc/x"),
        Denial("mcp__docs__add", "mcp__docs__add"),
    )


@pytest.mark.parametrize("trigger", ["queue", "goal"])
def test_a_headless_run_ends_with_its_own_result_whatever_it_leaves(box, trigger):
    set_goal(codex := CodexActor(box, headless=True))
    codex.result(codex.call("serve"), RUNNING)
    collaborate(codex, "spawn_agent", uuid7(), "started")
    codex.finish()
    start(codex, trigger)
    item(codex, "UserMessage", content="Lost.")
    codex.event("turn_aborted")
    pause = pause_of(codex)
    assert (pause.end.outcome, pause.end.text) == ("completed", "Done.")
    assert (pause.jobs, pause.headless) == ((), True)


def test_each_turn_says_whether_it_is_headless(codex):
    for headless in (False, True, False):
        codex.headless = headless
        assert pause_of(codex.turn()).headless is headless


@pytest.mark.parametrize("code", ["misalignment_policy_violation", "misalignmentPolicyViolation"])
def test_a_policy_violation_is_a_refusal(codex, code):
    codex.prompt()
    codex.event("task_complete", error={"message": "No.", "codex_error_info": code})
    assert gist(codex) == ["> Go.", "[refused]"]


def test_an_older_versions_review_is_one_turn(codex):
    codex.describe(cli_version="0.120.0")
    codex.record("event_msg", type="entered_review_mode")
    codex.record("event_msg", type="task_started", turn_id="the reviewer's")
    codex.record("event_msg", type="user_message", message="Look.")
    found = {"overall_explanation": "A race."}
    codex.record("event_msg", type="exited_review_mode", review_output=found)
    codex.record("event_msg", type="task_complete", turn_id="its own", last_agent_message=None)
    (end,) = entries_of(codex.path, TurnEnd)
    assert (end.outcome, end.text) == ("completed", "A race.")


@pytest.mark.parametrize(
    "source",
    [{"subagent": "review"}, {"subagent": "memory_consolidation"}, {"internal": "guardian"}, None],
)
def test_a_thread_of_codexs_own_is_not_listed(box, engine, codex, source):
    internal = CodexActor(box)
    if source:
        internal.describe(source=source)
    (snapshots := codex.root / "shell_snapshots").mkdir(parents=True)
    (snapshots / f"{codex.id}.1.sh").touch()
    codex.lock_path.parent.mkdir()
    hold = (
        "import fcntl, sys; files = [open(name, 'w') for name in sys.argv[1:]];"
        "[fcntl.flock(file, fcntl.LOCK_EX) for file in files]; print(flush=True); input()"
    )
    box.start_program([sys.executable, "-c", hold, codex.lock_path, internal.lock_path]).line()
    provider = ProviderRegistry().owner_of(str(codex.path)).provider
    assert provider.liveness.live_session_ids(time.monotonic()) == [codex.id]
    assert [each.session_id for each in provider.liveness.holders(time.monotonic())] == [codex.id]


@linux_only
@pytest.mark.parametrize("is_killed", [False, True])
def test_from_an_older_container_a_thread_is_gone_only_once_its_holder_is(box, codex, is_killed):
    container = ["unshare", "--user", "--map-root-user", "-pf", "--mount-proc", "--kill-child"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed")
    inside = 'echo up; read id; "$0" wait on $id --since prompt --until turn_end,exit --timeout $1'
    command = [*container, "sh", "-c", inside, CCWATCH, "20" if is_killed else "2"]
    waiter = box.start_program(command, env={"CCWATCH_NO_DAEMON": "1"})
    waiter.line()
    codex.launch().prompt()
    codex.call("make test")
    if is_killed:
        codex.kill()
    waiter.process.stdin.write(f"{codex.id}\n".encode())
    waiter.process.stdin.flush()
    outcomes = [event["outcome"] for event in waiter.result()["events"][:1]]
    assert outcomes == (["interrupted"] if is_killed else [])


@linux_only
@pytest.mark.parametrize("comes_back", [True, False])
def test_a_turn_outlasts_a_restart_of_the_server_but_not_its_stop(engine, codex, comes_back):
    codex.launch().prompt()
    cursor = engine.arm(codex.id, until=["done"])
    (folder := codex.root / "app-server-daemon").mkdir()
    with open(folder / "daemon.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        codex.kill()
        assert engine.wait(cursor, timeout=0)["events"] == []
        if comes_back:
            codex.launch().event("turn_aborted", reason="interrupted")
            codex.turn_id = uuid7()
            codex.event("task_started", turn_attribution={"turn_trigger": "daemon_recovery"})
            codex.finish()

    outcome = "completed" if comes_back else "interrupted"
    assert only(engine.wait(cursor), "kind", "outcome") == ("done", outcome)
