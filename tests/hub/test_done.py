"""`done` on another machine's session gives what it gives on that machine."""

import json
import time

import pytest
from harness import ClaudeActor, CodexActor
from harness.box import until
from harness.postgres import Wire
from release.kept import Kept
from watch.scenes import ask_permission, begin, finish, only, quiet_state, start_job
from watch.test_done import clear, leave_a_server, notify, start_subagent
from watch.test_own_waits import wait_in_turn

from watchd.errors import NotFound, UnsupportedCondition
from watchd.watch.state import HOLD_SECONDS

DONE = ("kind", "outcome", "excerpt")


class Twins:
    """The same watch on the session's own machine and on another."""

    def __init__(self, far, worker, **request):
        self.far, self.home = far, worker.box
        armed = far.armed(self.home.named(worker), **request), self.home.armed(worker.id, **request)
        self.cursors = [each["cursor"] for each in armed]
        self.warnings, at_home = ([x.partition(": ")[2] for x in y["warnings"]] for y in armed)
        assert self.warnings == at_home

    def next(self, *keys, count=1):
        there, self.cursors[0] = self.far.collect(self.cursors[0], count)
        here, self.cursors[1] = self.home.collect(self.cursors[1], count)
        assert {each.pop("host") for each in there} == {self.home.name}
        for event in (*here, *there):
            if event.get("outcome") == "gone":  # Each watch saw that at its own time.
                del event["at"]
        assert there == here
        found = [tuple(map(each.get, keys)) for each in there]
        return found if count > 1 else found[0]

    def are_quiet(self):
        self.home.sync()
        results = self.far.look(self.cursors[0]), self.home.look(self.cursors[1])
        self.cursors = [each["cursor"] for each in results]
        return [each["status"] for each in results] == ["waiting"] * 2


@pytest.fixture(params=[ClaudeActor, CodexActor])
def agent(request, build):
    return request.param(build)


@pytest.fixture
def claude(build):
    return ClaudeActor(build)


def hand_over(claude, cwd=None):
    following = ClaudeActor(claude.box, cwd=cwd)
    claude.write({"type": "continued-in", "continuedInSessionId": following.id})
    return following


def test_it_gives_the_next_work_and_reaches_back_only_when_asked(laptop, agent):
    finish(begin(agent), "Older.")
    agent.skew = 1
    finish(begin(agent), "Old.")
    watch = Twins(laptop, agent, waits_now=True)  # The machine may have yet to send that `done`.
    assert "no work under way" in watch.warnings[0]
    assert Twins(laptop, agent, since="prompt").next(*DONE) == ("done", "completed", "Old.")
    assert Twins(laptop, agent, since="start").next("excerpt", count=2) == [("Older.",), ("Old.",)]
    assert watch.are_quiet()
    agent.skew = 2
    begin(agent)
    latest = Twins(laptop, agent, since="prompt")
    assert latest.are_quiet()
    finish(agent, "New.")
    assert watch.next(*DONE) == latest.next(*DONE) == ("done", "completed", "New.")
    assert watch.are_quiet() and len(watch.cursors[0]) <= 200


def test_a_subagent_holds_it_and_a_command_only_unless_it_is_ignored(laptop, claude):
    start_subagent(begin(claude))
    start_job(claude)
    patient, hasty = Twins(laptop, claude), Twins(laptop, claude, ignore_background=True)
    claude.finish("Both are on their way.")
    assert patient.are_quiet() and hasty.are_quiet()
    notify(claude, "a1b2c3d")
    claude.finish("The subagent is back.")
    claude.announce("shell")
    assert hasty.next("excerpt") == ("The subagent is back.",)
    assert patient.are_quiet()
    notify(claude, "4711")
    finish(claude, "So is the command.")
    assert patient.next("excerpt") == hasty.next("excerpt") == ("So is the command.",)


@pytest.mark.parametrize("then", ["it ends", "a prompt", "a kill"])
def test_background_comes_once(laptop, claude, then):
    leave_a_server(claude, seconds_ago=31)
    watch, late = Twins(laptop, claude, since="prompt"), Twins(laptop, claude)
    kind, answer, [job] = watch.next("kind", "excerpt", "background")
    assert (kind, answer, job["command"]) == ("background", "It is up.", "make all")
    assert "only commands" in late.warnings[0] and watch.are_quiet() and late.are_quiet()
    if then == "a kill":
        claude.kill()
    elif then == "it ends":
        notify(claude, "4711")
        finish(claude, "Next.")
    else:
        begin(claude).finish("Next.")
        claude.announce("shell")
    expected = ("done", "gone", None) if then == "a kill" else ("done", "completed", "Next.")
    assert watch.next(*DONE) == late.next(*DONE) == expected


@pytest.mark.parametrize("has_job_left", [False, True])
def test_a_kill_in_a_later_turn_is_told_unless_it_cuts_a_command_short(
    laptop, claude, has_job_left
):
    watch = Twins(laptop, leave_a_server(claude, seconds_ago=31), since="prompt")
    assert watch.next("kind") == ("background",)
    notify(claude, "4711")
    if has_job_left:
        start_job(claude, "4712")
    assert watch.are_quiet()
    claude.kill()
    assert watch.next("outcome") == ("gone" if has_job_left else "interrupted",)
    assert watch.are_quiet()


def test_a_failed_turn_whose_command_is_killed_adds_nothing_to_background(laptop, claude):
    watch = Twins(laptop, leave_a_server(claude, seconds_ago=31), since="prompt")
    assert watch.next("kind") == ("background",)
    notify(claude, "4711")
    start_job(claude, "4712")
    claude.fail()
    claude.kill()
    assert watch.next("outcome") == ("gone",)


def test_blocked_comes_and_the_cursor_waits_on(laptop, claude):
    early = Twins(laptop, begin(claude))
    call = ask_permission(claude, "rm -r build")
    assert early.next("kind", "matched", "already") == ("blocked", ["done"], None)
    late, following = Twins(laptop, claude), Twins(laptop, claude, since="next")
    assert late.next("excerpt", "already") == ("rm -r build", True)
    assert following.are_quiet()
    claude.announce("busy")
    claude.result(call, "")
    claude.write({"type": "custom-title", "customTitle": "cleaner"})
    finish(claude, "Removed.")
    for watch in (early, late, following):
        assert watch.next("excerpt", "name") == ("Removed.", "cleaner")


def test_a_death_ends_the_work_or_is_gone_but_never_both(laptop, agent):
    watch = Twins(laptop, begin(agent))
    finish(agent, "First.")
    assert watch.next("excerpt") == ("First.",)
    agent.kill()
    assert watch.next(*DONE, "reason") == ("done", "gone", None, None)
    closed = Twins(laptop, agent)
    assert "until it is resumed" in closed.warnings[0]
    assert watch.are_quiet() and closed.are_quiet()
    agent.skew = 1
    begin(agent)
    assert watch.are_quiet() and closed.are_quiet()
    agent.kill()
    for each in (watch, closed):
        assert each.next("outcome", "reason") == ("interrupted", "agent_gone")
        assert each.are_quiet()


def test_waiting_on_a_closed_session_gives_gone_unless_it_is_opened(laptop, build):
    closed, opened = (finish(begin(ClaudeActor(build))) for _ in range(2))
    closed.kill(), opened.kill()
    spared, watch = Twins(laptop, opened, waits_now=True), Twins(laptop, closed, waits_now=True)
    assert "--since prompt" in watch.warnings[0] and watch.are_quiet()
    opened.launch()
    assert watch.next("outcome", "reason") == ("gone", "closed")
    assert watch.are_quiet() and spared.are_quiet()


def test_it_follows_its_terminal_through_clear_and_a_resume(laptop, build, claude):
    other = ClaudeActor(build)
    other.skew = -60
    other.turn("Its past.").skew = 0
    watch = Twins(laptop, finish(begin(claude), "Old."))
    following = clear(claude)
    assert watch.are_quiet()
    finish(begin(following), "New.")
    fields = "excerpt", "session_id", "predecessor_id"
    assert watch.next(*fields) == ("New.", following.id, claude.id)
    finish(begin(following), "Newer.")
    assert watch.next(*fields) == ("Newer.", following.id, None)
    for left, resumed in ((following, other), (other, following)):
        resumed.process, resumed.entry = left.process, left.entry
        resumed.announce("idle", sessionId=resumed.id)
        assert watch.are_quiet()
        finish(begin(resumed), "Resumed.")
        assert watch.next(*fields) == ("Resumed.", resumed.id, left.id)
    following.kill()
    assert watch.next("outcome") == ("gone",)


def test_it_follows_a_codex_that_keeps_its_old_thread(laptop, build):
    codex, following = CodexActor(build), CodexActor(build)
    watch = Twins(laptop, finish(begin(codex.launch(also=following)), "Old."))
    following.turn("New.")
    assert watch.next("excerpt", "predecessor_id") == ("New.", codex.id)


def test_every_watch_follows_a_turn_that_moves(laptop, claude):
    watches = [Twins(laptop, begin(claude)), Twins(laptop, claude, until=["turn_end"])]
    following = begin(hand_over(claude))
    assert all(watch.are_quiet() for watch in watches)
    finish(following, "In the background.")
    for watch in watches:
        assert watch.next("excerpt", "predecessor_id") == ("In the background.", claude.id)


@pytest.mark.parametrize("way", ["clear", "background"])
def test_a_session_that_is_not_shared_is_neither_followed_nor_named(fleet, way):
    lead, build = fleet.joined("lead"), fleet.machine("build")
    build.join(fleet.url, "--only", str(build.cwd))
    (diary := build.home / "diary").mkdir()
    claude = begin(ClaudeActor(build))
    if way == "clear":
        cursor = lead.cursor(build.named(finish(claude)))
        following = clear(claude)
        following.cwd = str(diary)
    else:
        cursor, following = lead.cursor(build.named(claude)), hand_over(claude, diary)
    finish(begin(following), "Private.")
    with pytest.raises(NotFound, match="does not share"):
        lead.wait(cursor)
    build.sync()
    assert following.id not in (dump := fleet.dump().decode()) and "Private." not in dump


def test_a_circle_of_waits_across_machines_is_not_seen_and_ends_no_wait(laptop, build):
    here, there = begin(ClaudeActor(laptop)), begin(ClaudeActor(build))
    waits = [
        wait_in_turn(laptop, here, build.named(there)),
        wait_in_turn(build, there, laptop.named(here)),
    ]
    laptop.await_waits(1), build.await_waits(1)
    assert (
        quiet_state(laptop.wait(laptop.cursor(build.named(there)), 3 * HOLD_SECONDS)) == "running"
    )
    finish(here, "Gave up."), finish(there, "Gave up.")
    assert [only(each.result(), "kind") for each in waits] == ["done"] * 2


def test_all_with_fail_fast_returns_at_a_failure(laptop, build, cloud):
    claude, codex = begin(ClaudeActor(build)), begin(CodexActor(cloud))
    cursor = laptop.cursor(build.named(claude), cloud.named(codex), all=True, fail_fast=True)
    codex.fail()
    result = laptop.wait(cursor)
    assert (only(result, "outcome"), result["pending"]) == ("failed", [build.named(claude)])
    assert laptop.look(result["cursor"])["status"] == "waiting"
    finish(claude)
    events = laptop.wait(result["cursor"])["events"]
    assert [each["outcome"] for each in events] == ["completed", "failed"]


@pytest.mark.parametrize("ignore_background", [False, True])
def test_a_long_past_is_sent_in_order(laptop, claude, ignore_background):
    with_all = {"until": ["done", "message", "turn_end"], "ignore_background": ignore_background}
    for number in range(70):
        claude.skew = number - 100
        claude.turn(f"Answer {number}.")
    kinds = Twins(laptop, claude, since="start", **with_all).next("kind", count=210)
    assert kinds == [("message",), ("turn_end",), ("done",)] * 70


def test_a_silent_machine_gives_no_gone_and_loses_no_work(fleet):
    wire = fleet.enter_context(Wire(fleet.postgres.port))
    train, office = fleet.joined("train", port=wire.port), fleet.joined("office")
    worker, closed = (finish(begin(ClaudeActor(train))) for _ in range(2))
    closed.kill()
    cursor = office.cursor(train.named(worker))
    reopened, armed_at = office.cursor(train.named(closed), waits_now=True), time.time()
    wire.cut()
    closed.launch()
    finish(begin(worker), "In the tunnel.")
    train.kill_daemon()
    finish(begin(worker), "With no daemon.").kill()
    assert quiet_state(office.wait(reopened, armed_at + 11 - time.time())) == "exited"
    fleet.sql("UPDATE hosts SET heard_at = now() - interval '31 s' WHERE name = 'train'")
    assert quiet_state(office.look(cursor)) == "unknown"
    wire.mend()
    train.start_daemon()
    events, cursor = office.collect(cursor, 3)
    assert [x.get("excerpt", x["outcome"]) for x in events] == [
        *("In the tunnel.", "With no daemon.", "gone")
    ]
    train.kill_daemon()
    train.start_daemon()
    train.sync()
    assert (quiet_state(office.look(cursor)), quiet_state(office.look(reopened))) == (
        *("exited", "idle"),
    )


def test_a_session_that_the_first_release_sent_is_refused_with_a_next_step(fleet):
    dump = Kept("0.1.0").hub.read_bytes()
    fleet.postgres.run("psql", "--set=ON_ERROR_STOP=1", fleet.database, input=dump)
    [(name,), *_] = fleet.sql("SELECT name || '@' || host FROM sessions")
    with pytest.raises(UnsupportedCondition, match=r"Upgrade ccwatch.*--until turn_end"):
        fleet.joined("reader").armed(name)


def test_an_upgraded_machine_sends_its_old_works_and_none_is_news(fleet):
    lead, build = fleet.joined("lead"), fleet.joined("build")
    worker = finish(begin(finish(begin(ClaudeActor(build)), "First.")), "Second.")
    build.sync()
    build.kill_daemon()
    fleet.sql("UPDATE followings SET status = status - '{works,work_targets,has_done}'::text[]")
    fleet.sql("DELETE FROM events WHERE kind = 'done'")
    build.start_daemon()
    cursor = until(lambda: lead.armed(build.named(worker)), "an answer")["cursor"]
    assert only(lead.wait(lead.cursor(build.named(worker), since="prompt")), "excerpt") == "Second."
    finish(begin(worker), "Third.")
    assert only(lead.wait(cursor), "excerpt") == "Third."
    assert fleet.sql("SELECT count(*) FROM events WHERE kind = 'turn_end'") == [(3,)]


def test_what_the_first_release_reads_has_only_values_that_it_knows(lasting, laptop, build):
    claude = ClaudeActor(build, headless=True).launch("busy")
    claude.prompt()
    watch = Twins(laptop, claude, until=["turn_end"])
    claude.record("attachment", attachment={"type": "max_turns_reached", "maxTurns": 1})
    [failure] = watch.next("failure")
    assert failure["kind"] == "limit"
    stored = lasting.sql("SELECT event FROM events WHERE event->>'session_id' = %s", claude.id)
    stored += lasting.sql("SELECT status->'holdings' FROM followings")
    assert '"kind": "other"' in json.dumps(stored) and '"kind": "limit"' not in json.dumps(stored)
    assert '"done"' not in json.dumps([each for (each,) in stored if isinstance(each, list)])
