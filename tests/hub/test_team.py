"""What another machine sees of a team: the same as its own machine does."""

import shutil
from contextlib import suppress

import pytest
from harness import until
from harness.opencode import OpenCodeStore
from harness.replay import failed_run, name_as_worker, replay, teammate, wait_for_each_other
from hub.test_pruning import holds
from providers.growth.opencode import DATABASE
from providers.recorded import RECORDINGS
from watch.scenes import age

AGENTS = "claude", "codex"
FIELDS = "state", "name", "task", "title", "branch", "outcome", "failure", "last_message"


@pytest.fixture
def machine(fleet):
    return fleet.joined("a")


def rows_of(listed, group):
    return {x["session_id"]: {key: x.get(key) for key in FIELDS} for x in listed.get(group, ())}


def until_alike(machine, group, count):
    def differences():
        own, far = (rows_of(machine.call("ps", hub=hub), group) for hub in (False, True))
        return [(row, far.get(name)) for name, row in own.items() if row != far.get(name)], len(far)

    machine.sync()
    with suppress(AssertionError):  # The next line says more.
        until(lambda: differences() == ([], count), "the same rows")
    assert differences() == ([], count)


def ends_of(machine, agent):
    shown = machine.call("show", hub=True, session=machine.named(agent))["messages"]
    return [(x["outcome"], x["text"]) for x in shown if "outcome" in x]


def test_rows_are_those_of_the_sessions_own_machine_while_they_live_and_after(machine):
    team = [teammate(machine, agent, "failed") for agent in AGENTS]
    until_alike(machine, "sessions", 2)
    shown = machine.run("ps", "--hub").stdout
    assert all(
        x in shown for x in ("api · Demo session", "db · Fix the schema.", "│ No such model")
    )
    assert "api · Demo session" in machine.run("list", "--hub").stdout
    for title, each in zip(("api · Demo session", "db · Fix the sch…"), team, strict=True):
        assert machine.call("show", hub=True, session=title)["session"]["session_id"] == each.id

    for each in team:
        each.to("tool running").kill()
    for agent in AGENTS:
        failed_run(machine, agent)
        for scenario in ("plain-headless", "subagent-headless"):
            replay(machine, f"{agent}/{scenario}")
    replay(machine, "claude/refusal-headless", ago=1000)
    until_alike(machine, "ended", 8)
    live, ended = machine.run("ps", "--hub").stdout.split("Ended lately:")
    assert "No session is live" in live
    assert [ended.count(f"  {x}  ") for x in ("interrupted", "failed", "completed")] == [2, 2, 4]
    assert ends_of(machine, team[0]) == [
        ("failed", "API Error: 400 No such model."),
        ("interrupted", "The turn was interrupted."),
    ]

    team[0].actor.launch()
    until_alike(machine, "ended", 7)


def test_a_workers_name_is_in_its_title_and_in_links_to_it(machine):
    worker = replay(machine, "claude/subagent-headless")
    name_as_worker(machine, worker, "fixer")
    until_alike(machine, "ended", 1)
    own, far = (machine.call("show", hub=x, session=worker.id)["session"] for x in (False, True))
    assert far["subagents"] == own["subagents"]
    link = {"session_id": worker.id, "title": "fixer", "task": own["task"]}
    assert link.items() <= far.items()
    child = machine.call("show", hub=True, session=far["subagents"][0]["session_id"])["session"]
    assert child["parent"] == link


def test_one_that_is_killed_after_a_long_silence_has_ended_lately(machine):
    worker = teammate(machine, "claude", "tool running", ago=3000)
    age(worker.actor.path, 3000)
    until_alike(machine, "sessions", 1)
    worker.kill()
    until_alike(machine, "ended", 1)


def test_a_deadlock_elsewhere_is_told_with_titles(machine):
    api, db = (teammate(machine, agent, "tool running") for agent in AGENTS)
    machine.sync()
    wait_for_each_other(machine, api, db)
    told = machine.run("wait", "on", machine.named(api), "--text").stderr
    assert "deadlock: “api · Demo session” waits for “db · Fix the schema." in told


def test_a_turn_that_its_agent_has_deleted_is_marked_as_rewound(machine):
    shutil.copytree(RECORDINGS / "copilot/two-turns-tool/home", machine.home, dirs_exist_ok=True)
    machine.sync()
    [path] = machine.home.glob(".copilot/session-state/*/events.jsonl")
    session, data = path.parent.name, path.read_bytes()
    path.write_bytes(data[: data.rindex(b"\n", 0, data.rindex(b'"user.message"')) + 1])
    machine.sync()
    own, far = (
        [(x["text"], "rewound" in x) for x in machine.call("show", session=name)["messages"]]
        for name in (session, f"{session}@a")
    )
    assert far == own and (own[0][1], own[-1][1]) == (False, True)


def test_a_turn_that_opencode_has_undone_is_marked_as_rewound(machine):
    """As the real ones do, both versions delete its rows at the next prompt."""
    for version, table in ((1, "message"), (2, "session_message")):
        path = (machine.home / DATABASE).with_name(f"opencode-v{version}.db")
        session = (store := OpenCodeStore(machine, version, path)).session()
        session.turn("Q1", "A1")
        [(last,)] = store.db.execute(f"SELECT max(id) FROM {table}")
        session.turn("Q2", "A2")
        machine.sync()
        store.db.execute(f"DELETE FROM {table} WHERE id > ?", (last,))
        session.turn("Q3", "A3")
        machine.sync()
        far = machine.call("show", hub=True, session=machine.named(session))["messages"]
        assert [x["text"] for x in far] == ["Q1", "A1", "Q2", "A2", "Q3", "A3"]
        assert [x["text"] for x in far if "rewound" in x] == ["Q2", "A2"]


@pytest.mark.parametrize("hub", [True, False])
def test_a_pruned_failure_task_and_name_stay_away(fleet, machine, hub):
    worker = teammate(machine, "codex", "failed")
    machine.sync()
    assert "No such model" in ends_of(machine, worker)[0][1] and holds(fleet, "fix the schema")
    if not hub:  # A prune at home does not reach events that were sent. `done` is the last.
        until(lambda: not holds(fleet, '"is_open"'), "the work's end")
        fleet.sql("DELETE FROM events")
    for text in ("No such model", "Fix the schema"):
        machine.call("prune", hub=hub, matching=text, remove=True)
    for checkpoint in ("tool running", "end"):
        worker.to(checkpoint)
        machine.sync()
        assert not holds(fleet, "no such model") and not holds(fleet, "fix the schema")
    assert ends_of(machine, worker) == [("failed", "The turn failed.")]
