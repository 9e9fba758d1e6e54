"""The ways to name a session, and a watch."""

import json
import os
import shutil

import pytest
from harness import ClaudeActor, CodexActor
from harness.conditions import linux_only
from providers.reading import bytes_read
from watch.scenes import another, begin, excerpts, finish, hide, only

from watchd.errors import Ambiguous, InvalidArgument, NotFound


def resolved(engine, name, **options):
    (target,) = engine.armed(name, **options)["targets"]
    return target["session_id"]


def test_a_short_number_may_be_meant_as_a_process_or_as_a_prefix(engine):
    with pytest.raises(NotFound, match=r"pid:53836\. For an id, give 6 or more"):
        resolved(engine, "53836")


def test_a_prefix_needs_six_characters(engine, agent):
    agent.turn()
    assert resolved(engine, agent.id[:6]) == resolved(engine, agent.id.upper()) == agent.id
    with pytest.raises(NotFound, match="6 or more"):
        engine.arm(agent.id[:5])


def test_an_ambiguous_prefix_lists_the_candidates_of_every_agent(engine, box):
    first = ClaudeActor(box, "abcdef00-0000-4000-8000-000000000000").turn()
    second = CodexActor(box, "abcdef11-0000-7000-8000-000000000000").turn()
    error = box.error("wait", "arm", "abcdef", env={"CCWATCH_NO_DAEMON": "1"})
    assert error["error"] == "ambiguous"
    assert {each["session_id"] for each in error["candidates"]} == {first.id, second.id}
    assert resolved(engine, "abcdef1") == second.id


def test_a_path_may_be_relative(engine, box, agent):
    assert resolved(engine, os.path.relpath(agent.turn().path, box.cwd)) == agent.id


def test_a_transcript_outside_its_agents_folder_is_followed_by_path(engine, box, agent):
    agent.path = shutil.move(agent.turn().path, box.cwd / agent.path.name)
    cursor = engine.arm(str(agent.path))
    engine.restart()
    agent.turn("From afar.")
    assert only(engine.wait(cursor), "session_id", "excerpt") == (agent.id, "From afar.")


def test_a_file_that_is_no_transcript_is_refused(engine, box):
    (box.cwd / "notes.jsonl").write_text('{"note": 1}\n')
    with pytest.raises(InvalidArgument, match="not a transcript"):
        engine.arm("notes.jsonl")


def test_claude_goes_by_its_given_name_alive_or_not(engine, claude):
    claude.turn().launch(name="reviewer")
    assert resolved(engine, "reviewer") == claude.id
    claude.write({"type": "custom-title", "customTitle": "reviewer"})
    claude.leave()
    assert resolved(engine, "reviewer") == claude.id


def test_codex_goes_by_its_latest_name(engine, codex):
    lines = (json.dumps({"id": codex.id, "thread_name": name}) for name in ("draft", "reviewer"))
    codex.turn()
    (codex.root / "session_index.jsonl").write_text("\n".join(lines))
    assert resolved(engine, "reviewer") == codex.id
    with pytest.raises(NotFound):
        engine.arm("draft")


def test_a_pid_names_the_session_that_it_or_a_descendant_holds(engine, agent):
    begin(agent)
    assert resolved(engine, f"pid:{agent.process.pid}") == agent.id
    assert resolved(engine, f"pid:{os.getpid()}") == agent.id
    begin(another(agent))
    with pytest.raises(Ambiguous):
        engine.arm(f"pid:{os.getpid()}")


@linux_only
def test_a_reused_pid_names_no_session(engine, claude):
    begin(claude).announce("busy", procStart="1")
    with pytest.raises(NotFound, match="--expect"):
        engine.arm(f"pid:{claude.process.pid}", until=["turn_end"])
    assert engine.armed(f"pid:{claude.process.pid}")["targets"][0]["state"] == "expected"


def test_a_live_session_can_be_armed_before_it_has_a_transcript(box, engine, agent):
    names = [agent.id, f"pid:{agent.launch().process.pid}"]
    names += [row["short_id"] for row in engine.call("ps")["sessions"]]
    if agent.provider == "claude":
        agent.announce("idle", name="reviewer")
        names.append("reviewer")
    cursors = [engine.arm(name, until=[each]) for name in names for each in ("done", "turn_end")]
    for name in names:
        error = box.error("show", name, env={"CCWATCH_NO_DAEMON": "1"})
        assert (error["error"], "prompt" in error["message"]) == ("not_found", True)
    finish(begin(agent), "First.")
    for cursor in cursors:
        assert only(engine.wait(cursor), "session_id", "excerpt") == (agent.id, "First.")


def test_self_is_the_callers_session(engine, agent):
    another(agent).turn()
    assert resolved(engine, "self", env=agent.turn().env) == agent.id
    with pytest.raises(NotFound, match="no `self` to go by"):
        engine.arm("self")


@linux_only
def test_telling_who_asks_reads_no_other_sessions_entry(box, engine, claude):
    engine.caller["pid"] = claude.turn().launch().process.pid
    engine.call("whoami")
    for pid in range(5_000_000, 5_000_020):
        ClaudeActor(box).held_by(pid, name="x" * 100_000)

    at_first = bytes_read()
    assert engine.call("whoami", claude.env)["session_id"] == claude.id
    assert bytes_read() - at_first < 100_000


@pytest.mark.parametrize("claude_is_inner", [True, False])
def test_self_is_the_later_agent_when_a_sandbox_hides_which_runs_in_which(
    engine, claude, codex, monkeypatch, claude_is_inner
):
    for agent in (claude, codex):
        hide(begin(agent), monkeypatch)
    locked_at = codex.lock_path.stat().st_ctime
    claude.announce("busy", startedAt=(locked_at + (60 if claude_is_inner else -60)) * 1000)
    inner = claude if claude_is_inner else codex
    assert resolved(engine, "self", env=claude.env | codex.env) == inner.id


def test_an_unknown_session_says_where_was_looked(engine, claude, codex):
    with pytest.raises(NotFound, match="--expect") as raised:
        engine.arm(claude.id)
    assert f"{claude.root}, {codex.root}" in str(raised.value)


def test_a_session_named_twice_is_one_target(engine, agent):
    agent.turn()
    assert len(engine.armed(agent.id, agent.id[:8], str(agent.path))["targets"]) == 1


def test_a_watch_is_listed_with_the_cursor_last_waited_from(engine, claude, codex):
    lead = begin(claude).env
    cursor = engine.arm(begin(codex).id, name="review", env=lead)
    finish(codex, "First.")
    cursor = engine.wait(cursor, env=lead)["cursor"]
    codex.turn("Second.")
    engine.wait(cursor, env=lead)
    engine.restart()

    (watch,) = engine.call("wait_list", lead)["watches"]
    assert (watch["name"], watch["targets"]) == ("review", [{"session_id": codex.id}])
    assert excerpts(engine.look(watch["cursor"])) == ["Second."]


def test_a_session_lists_its_own_watches_and_a_person_everybodys(engine, claude, codex):
    engine.arm(channels=["a"], name="of claude", env=claude.turn().env)
    engine.arm(channels=["b"], name="of codex", env=codex.turn().env)
    engine.arm(channels=["c"], name="of nobody")
    engine.arm(channels=["not remembered"])

    def names(env=None, **params):
        return [watch["name"] for watch in engine.call("wait_list", env, **params)["watches"]]

    assert names(claude.env) == ["of claude"]
    assert names(claude.env, session=codex.id) == ["of codex"]
    assert names() == ["of nobody", "of codex", "of claude"]


def test_the_shell_lists_a_named_watch(box, codex):
    cursor = box.arm(codex.turn().id, "--until", "idle", "--name", "review")
    row = box.run("wait", "list").stdout.splitlines()[1]
    assert row.split() == ["review", "over", "idle", codex.id, cursor]
