"""Turns that have no end record."""

from harness import ClaudeActor
from watch.scenes import HOUR, age, begin, finish, only, quiet_state

VERDICT = ("outcome", "inferred", "reason")


def test_a_kill_ends_the_turn_once_whatever_evidence_follows(engine, agent):
    cursor = engine.arm(begin(agent).id, until=["turn_end"])
    agent.call("make")
    agent.kill()
    killed = engine.wait(cursor)
    assert only(killed, *VERDICT) == ("interrupted", True, "agent_gone")

    begin(agent)
    assert quiet_state(engine.look(killed["cursor"])) == "running"
    replayed = engine.look(cursor)
    assert only(replayed, "event_id", "reason") == (only(killed, "event_id"), "next_prompt")


def test_an_interrupt_that_writes_nothing_ends_the_turn(engine, claude):
    cursor = engine.arm(begin(claude).id, until=["turn_end"])
    claude.announce("idle")
    assert only(engine.wait(cursor), *VERDICT) == ("interrupted", True, "agent_idle")


def test_a_headless_run_is_complete_only_once_it_has_stopped(engine, box):
    headless = begin(ClaudeActor(box, headless=True))
    cursor = engine.arm(headless.id, until=["turn_end"])
    headless.finish("All done.")
    assert quiet_state(engine.look(cursor)) == "running"
    headless.leave()
    assert only(engine.wait(cursor), "outcome", "excerpt") == ("completed", "All done.")


def test_an_end_record_that_turns_up_late_fires_nothing_more(engine, claude):
    cursor = engine.arm(begin(claude).id, until=["turn_end"])
    claude.say("Done.", final=True)
    claude.announce("idle")
    inferred = engine.wait(cursor)
    claude.record("system", subtype="turn_duration")
    assert quiet_state(engine.look(inferred["cursor"])) == "idle"
    assert only(engine.look(cursor), "event_id") == only(inferred, "event_id")


def test_more_work_after_an_inferred_end_has_an_end_of_its_own(engine, claude):
    cursor = engine.arm(begin(claude).id, until=["turn_end"])
    claude.announce("idle")
    inferred = engine.wait(cursor)
    finish(claude, "After all.")
    real = engine.wait(inferred["cursor"])
    assert only(real, "outcome", "excerpt") == ("completed", "After all.")
    assert only(real, "event_id") != only(inferred, "event_id")


def test_with_no_other_evidence_a_minute_of_silence_ends_a_turn(engine, box):
    unseen = ClaudeActor(box, headless=True)
    unseen.skew = -59.5
    unseen.prompt()
    cursor = engine.arm(unseen.id, until=["turn_end"])
    unseen.finish("Done.")
    assert only(engine.wait(cursor), *VERDICT) == ("completed", True, "silence")


def test_a_shorter_silence_ends_nothing(engine, box):
    unseen = ClaudeActor(box, headless=True).turn()
    assert (
        quiet_state(engine.look(engine.arm(unseen.id, until=["turn_end"], since="prompt")))
        == "unknown"
    )


def test_silence_alone_never_interrupts(engine, agent):
    agent.skew = -HOUR
    agent.prompt()
    agent.call("make")
    age(agent.path, HOUR)
    cursor = engine.arm(agent.id, until=["turn_end", "idle"], since="prompt")
    assert quiet_state(engine.look(cursor)) == "unknown"


def test_a_slow_stop_hook_is_not_taken_for_silence(engine, box):
    headless = ClaudeActor(box, headless=True)
    headless.skew = -HOUR
    begin(headless).finish()
    age(headless.path, HOUR)
    assert (
        quiet_state(engine.look(engine.arm(headless.id, until=["turn_end"], since="prompt")))
        == "running"
    )


def test_a_turn_is_over_when_a_later_process_has_its_thread(engine, codex):
    codex.skew = -HOUR
    codex.prompt()
    age(codex.path, HOUR)
    codex.launch()
    result = engine.wait(engine.arm(codex.id, until=["turn_end"], since="prompt"))
    assert only(result, *VERDICT) == ("interrupted", True, "agent_gone")
