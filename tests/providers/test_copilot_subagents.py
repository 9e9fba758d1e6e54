"""Copilot's subagents and forks, whose events lie in files with those of others."""

import shutil
import time
import uuid

import pytest
from harness.box import until
from harness.conditions import NO_DAEMON, forbidden, linux_only, obey_permissions
from providers.following import Follower, found
from providers.logs import described, roles_matching
from providers.reading import bytes_read, history, steps_of, told
from providers.test_copilot import BASH, Session
from providers.test_custom_agents import configure

from watchd.providers.copilot.provider import Copilot


class Helper:
    def __init__(self, parent, **start):
        self._parent, self.key = parent, str(uuid.uuid4())
        self.id = f"agent-{self.key}"
        self.event("subagent.started", agentDescription="A census", **start)
        self.event("user.message", content="Count the walruses", source=f"agent-{parent.id}")

    def event(self, kind, /, **data):
        self._parent.event(kind, agent=self.key, **data)

    def answer(self, text):
        self.event("assistant.turn_start")
        self.event("assistant.message", content=text, reasoningText="belugas")
        self.event("assistant.turn_end")


@pytest.fixture
def parent(box):
    session = Session(box)
    session.prompt("Go")
    return session


def test_its_words_are_its_own_and_none_is_its_parents(box, engine, parent):
    helper, other = Helper(parent), Helper(parent)
    helper.event("assistant.message", content="", toolRequests=[BASH])
    other.answer("No seals")
    helper.event("tool.execution_complete", toolCallId="c1", result={"content": "orcas"})
    helper.answer("Nine narwhals")

    about = described(engine, helper.key)

    assert (about["session_id"], about["parent_id"]) == (helper.id, parent.id)
    assert (about["title"], about["cwd"]) == ("A census", str(box.cwd))
    assert f"--resume={parent.id}" in about["resume_command"]
    for word in ("narwhals", "marker", "orcas"):
        assert found(engine, word) == [helper.id]
    assert roles_matching(engine, "walruses") == ["system", "system"]
    assert roles_matching(engine, "belugas") == []
    assert told(history(engine, helper.id[:14])) == ["Nine narwhals", "[completed]"]
    assert history(engine, str(parent.path)) == []


def test_a_running_daemon_tails_wakes_on_and_indexes_a_new_one(box, parent):
    box.run("sync")
    tail = box.start("tail", "--until", "message", "--json")
    box.await_clients(1)
    parent.reply("Delegating.", BASH)
    assert tail.result()["excerpt"] == "Delegating."
    helper = Helper(parent)
    waiter = box.start("wait", "on", helper.id, "--until=turn_end")
    until(lambda: box.daemon_status()["waits"], "the wait")

    helper.answer("Nine narwhals")

    assert waiter.result()["events"][0]["excerpt"] == "Nine narwhals"
    assert tail.result()["session_id"] == helper.id
    [hit] = box.json("search", "narwhals", "--json")["sessions"]
    assert (hit["session_id"], hit["parent_id"]) == (helper.id, parent.id)


@pytest.mark.parametrize(
    ("kind", "data", "outcome"),
    [
        ("subagent.completed", {}, "completed"),
        ("subagent.completed", {"cancelled": True}, "interrupted"),
        ("subagent.failed", {"error": "No such model"}, "failed"),
    ],
)
def test_its_last_event_ends_an_open_turn_and_is_its_exit(engine, parent, kind, data, outcome):
    helper = Helper(parent)
    ends, exits = Follower(engine, helper.id), engine.arm(helper.id, until=["exit"])
    engine.restart()

    helper.event(kind, **data)
    parent.event("session.resume")

    assert ends.news() == [f"[{outcome}]"]
    assert (result := engine.wait(exits))["events"][0]["kind"] == "exit"
    parent.prompt("Go on")
    assert engine.look(result["cursor"])["status"] == "waiting"


def test_one_in_the_background_outlasts_an_interrupt_but_not_the_process(engine, parent):
    follower = Follower(engine, Helper(parent, executionMode="background").id)

    parent.event("abort")
    assert follower.news() == []
    parent.event("session.shutdown")
    assert follower.news() == ["[interrupted]"]


def test_those_known_only_by_a_call_are_told_apart_across_sessions(box, engine):
    parents = [Session(box), Session(box)]
    for each in parents:
        each.event("subagent.started", toolCallId="call_1")
        each.event("assistant.message", parentToolCallId="call_1", content="Nine narwhals")
        each.event("subagent.completed", toolCallId="call_1")

    ids = found(engine, "narwhals")

    assert {described(engine, each)["parent_id"] for each in ids} == {x.id for x in parents}
    assert told(history(engine, ids[0])) == ["Nine narwhals", "[completed]"]


def test_a_rewind_past_one_is_a_gap_and_the_next_is_found(engine, parent):
    before = parent.path.read_bytes()
    follower = Follower(engine, Helper(parent).id)

    parent.path.write_bytes(before)
    (later := Helper(parent)).answer("Nine narwhals")

    assert follower.gap() in ("rewritten", "deleted")
    assert found(engine, "narwhals") == [later.id]


def test_a_transcript_that_cannot_be_read_is_an_error_and_no_gap(box, engine, parent):
    helper = Helper(parent)
    look = "wait", engine.arm(helper.id, until=["turn_end"]), "--timeout", "0"
    helper.answer("Nine narwhals")

    with forbidden([parent.path], 0o444):
        error = box.error(*look, env=NO_DAEMON, preexec_fn=obey_permissions)

    assert (error["error"], str(parent.path) in error["message"]) == ("unavailable", True)
    assert box.json(*look, env=NO_DAEMON)["events"][0]["excerpt"] == "Nine narwhals"


def test_its_bookmark_restores_a_whole_parent(box, engine, parent):
    (helper := Helper(parent)).answer("Nine narwhals")
    (parent.folder / "workspace.yaml").write_text("name: Census\n")
    engine.call("bookmark_save", session=helper.id)
    shutil.rmtree(parent.folder)
    shutil.rmtree(box.cwd)

    [warning] = engine.call("bookmark_restore", session=helper.id)["warnings"]

    assert warning.endswith("Make it again.")  # An export of Copilot's session would be refused.
    assert described(engine, parent.id)["title"] == "Census"


def test_the_users_own_agent_in_this_format_has_them_too(box, engine):
    configure(box, '[agents.mine]\nsessions = "~/mine/**/*.jsonl"\nformat = "copilot"')
    parent = Session(box, box.home / "mine")
    (helper := Helper(parent)).answer("Nine narwhals")

    assert found(engine, "narwhals") == [helper.id]
    assert engine.armed(str(parent.path))["targets"][0]["session_id"] == parent.id


@linux_only
def test_reading_them_all_costs_a_few_times_the_file_however_many_they_are(box, parent):
    helpers = []
    for _ in range(20):
        helpers.append(Helper(parent))
        helpers[-1].answer("Nine narwhals " * 20_000)
        helpers[-1].event("subagent.completed")
    provider, before = Copilot(str(box.home / ".copilot")), bytes_read()

    provider.refresh_all(time.monotonic())
    counts = {len(steps_of(provider.reader(each.id))) for each in helpers}

    assert counts == {3}
    assert bytes_read() - before < 8 * parent.path.stat().st_size


def test_a_long_copy_fires_nothing_wherever_reading_begins(box, engine):
    fork = Session(box)
    fork.skew = -600
    for _ in range(40):
        fork.prompt("Old " * 5000)
        fork.answer("Old.")
    fork.prompt("Left open")
    fork.skew = 0
    followers = [Follower(engine, fork.id, since=each) for each in ("now", "prompt", "start")]

    fork.prompt("Go on")
    fork.answer("New.")

    assert [each.news() for each in followers] == [["New.", "[completed]"]] * 3


def test_a_clock_that_is_set_back_makes_no_fork(engine, parent):
    parent.skew = -600
    parent.answer("Done.")

    assert told(history(engine, parent.id)) == ["Done.", "[completed]"]


def test_whoever_waits_for_its_stall_is_told_that_others_can_hide_it(engine, parent):
    helper = Helper(parent)
    for session_id, is_told in ((helper.id, True), (parent.id, False)):
        warnings = engine.armed(session_id, stalled="1m")["warnings"]
        assert any("shares its parent's file" in each for each in warnings) == is_told
