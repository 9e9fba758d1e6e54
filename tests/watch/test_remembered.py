"""Telling a watch whose work is over from an open one, and closing either."""

import json

import pytest
from harness import ClaudeActor, until
from watch.scenes import ask_permission, begin, finish, leave_a_server, only

from watchd.errors import Ambiguous, NotFound


def statuses(engine, env=None):
    """Once all could be checked, which a busy machine may not manage at the first try."""

    def look():
        listed = [(x["name"], x["status"]) for x in engine.call("wait_list", env)["watches"]]
        return all(status != "unknown" for _, status in listed) and [listed]

    return until(look, "every watch to be checked")[0]


def test_work_is_over_whether_or_not_its_answer_was_read(engine, agent):
    engine.arm(channels=["news"], name="channel")
    cursor = engine.arm(begin(agent).id, name="work")
    assert statuses(engine) == [("work", "open"), ("channel", "open")]

    finish(agent, "All pass.")
    engine.call("signal", channel="news", body="One of many.")
    until(lambda: statuses(engine) == [("channel", "open"), ("work", "over")], "the work's end")
    result = engine.wait(cursor)
    assert only(result, "excerpt") == "All pass."
    engine.restart()
    assert statuses(engine)[1] == ("work", "over")

    engine.look(result["cursor"])
    assert statuses(engine)[0] == ("work", "open")


def test_a_block_or_a_command_left_running_keeps_a_watch_open(engine, box, claude):
    server = leave_a_server(ClaudeActor(box), seconds_ago=31)
    ask_permission(begin(claude), "make deploy")
    for agent, kind in ((server, "background"), (claude, "blocked")):
        assert only(engine.wait(engine.arm(agent.id, since="prompt", name=kind)), "kind") == kind
    assert statuses(engine) == [("blocked", "open"), ("background", "open")]


@pytest.mark.parametrize("every", [True, False])
def test_a_watch_on_several_is_open_while_one_works(engine, box, claude, every):
    other = ClaudeActor(box)
    cursor = engine.arm(begin(claude).id, begin(other).id, all=every, name="team")
    finish(claude)
    engine.look(engine.look(cursor)["cursor"])
    assert statuses(engine) == [("team", "open")]
    finish(other)
    assert statuses(engine) == [("team", "over")]


def test_a_session_that_gets_its_work_late_opens_the_watch_again(engine, box, claude):
    late = finish(begin(ClaudeActor(box)))
    cursor = engine.arm(begin(claude).id, late.id, name="team")
    finish(claude)
    engine.wait(cursor)
    assert statuses(engine) == [("team", "over")]
    begin(late)
    assert statuses(engine) == [("team", "open")]


def test_a_watch_that_cannot_be_read_is_neither(engine, claude):
    engine.arm(begin(claude).id, name="lost")
    claude.path.write_bytes(b"")
    assert [each["status"] for each in engine.call("wait_list")["watches"]] == ["unknown"]


def test_recover_and_the_hook_put_an_open_watch_before_later_ones_that_are_over(
    box, engine, claude
):
    lead, worker = begin(claude).env, finish(begin(ClaudeActor(box)))
    open_one = engine.arm(worker.id, env=lead)
    for _ in range(6):
        engine.wait(engine.arm(worker.id, since="prompt", env=lead), env=lead)

    def shown(*words, **options):
        lines = box.run(*words, **options).stdout.splitlines()
        return [line for line in lines if "cw1_" in line and "could not be checked" not in line]

    hook = {"input": json.dumps({"session_id": claude.id}).encode()}
    for words, options, count in ((["hook"], hook, 5), (["recover"], {"env": lead}, 7)):
        first, *rest = until(
            lambda: len(lines := shown(*words, **options)) == count and lines,  # noqa: B023
            "every watch to be checked",
        )
        assert first.startswith("Open watch") and first.endswith(open_one)
        assert all(line.startswith("Watch whose work is over") for line in rest)


def test_a_watch_is_closed_by_its_name_or_by_any_of_its_cursors(box, engine):
    engine.arm(channels=["a"], name="first")
    cursor = engine.arm(channels=["a"], name="second")
    engine.arm(channels=["a"], name="third")
    engine.call("signal", channel="a", body="Hello")
    later = engine.wait(cursor)["cursor"]

    assert box.run("wait", "close", "first").stdout == "Closed first: signal on a.\n"
    assert box.json("wait", "close", later, "--json")["closed"][0]["name"] == "second"
    assert only(engine.wait(cursor), "body") == "Hello"
    assert statuses(engine) == [("third", "open")]
    for gone in ("first", later):
        assert box.error("wait", "close", gone)["error"] == "not_found"
    assert box.error("wait", "close", later[:-3])["error"] == "cursor_invalid"


def test_a_session_closes_only_its_own_and_a_name_must_fit_one(engine, claude, codex):
    mine, theirs = claude.turn().env, codex.turn().env
    engine.arm(channels=["a"], name="review", env=mine)
    cursor = engine.arm(channels=["a"], name="review", env=theirs)

    with pytest.raises(Ambiguous):
        engine.call("wait_close", watch="review")
    with pytest.raises(NotFound):
        engine.call("wait_close", mine, watch=cursor)
    engine.call("wait_close", mine, watch="review")
    assert (statuses(engine, mine), statuses(engine, theirs)) == ([], [("review", "open")])
