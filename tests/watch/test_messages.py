import pytest
from watch.scenes import begin, excerpts, finish, only

from watchd.api.events import EventInfo
from watchd.model import Event


def test_only_what_the_model_says_is_a_message(engine, agent):
    cursor = engine.arm(agent.turn().id, until=["message"])
    begin(agent, "A prompt.").say("Looking.")
    agent.result(agent.call("echo input"), "output")
    agent.fail("Written by the harness.")
    assert excerpts(engine.look(cursor)) == ["Looking."]


def test_a_phrase_is_literal_and_case_sensitive_and_only_in_messages(engine, agent):
    cursor = engine.arm(agent.turn().id, phrase="READY (v1.0)")
    begin(agent, "Say READY (v1.0) when you are.").say("ready (v1.0), READY v1x0")
    agent.result(agent.call("echo 'READY (v1.0)'"), "READY (v1.0)")
    finish(agent, "It is READY (v1.0).")
    found = only(engine.look(cursor), "kind", "matched", "excerpt")
    assert found == ("message", ["phrase"], "It is READY (v1.0).")


def test_a_message_that_meets_two_conditions_appears_once(engine, agent):
    cursor = engine.arm(begin(agent).id, until=["message"], phrase="READY")
    agent.say("READY")
    assert only(engine.look(cursor), "matched") == ["message", "phrase"]


def test_a_minted_phrase_is_new_each_time(engine, agent):
    armed, other = (engine.armed(agent.turn().id, mint_phrase=True) for _ in range(2))
    agent.turn(f"Done: {other['phrase']}").turn(f"Done: {armed['phrase']}")
    assert only(engine.look(armed["cursor"]), "excerpt") == f"Done: {armed['phrase']}"


@pytest.mark.parametrize(("before", "after"), [(0, 5000), (5000, 5000), (5000, 0)])
def test_a_long_message_is_cut_around_the_phrase(engine, claude, before, after):
    cursor = engine.arm(claude.turn().id, phrase="READY")
    text = "€" * before + "READY" + "🚀" * after
    claude.turn(text)
    excerpt, truncated = only(engine.look(cursor), "excerpt", "truncated")
    assert truncated
    assert "READY" in excerpt
    assert excerpt in text
    assert 2040 <= len(excerpt.encode()) <= 2048
    assert only(engine.look(cursor, full=True), "excerpt", "truncated") == (text, None)


@pytest.mark.parametrize(("size", "truncated"), [(2048, None), (2049, True)])
def test_an_answer_is_cut_only_past_2_kib(engine, codex, size, truncated):
    cursor = engine.arm(codex.turn().id, until=["turn_end"])
    codex.turn("x" * size)
    assert only(engine.look(cursor), "excerpt", "truncated") == ("x" * 2048, truncated)


def test_a_result_has_a_key_for_each_field_of_an_event():
    """The conversion to a result would drop any other field without a word."""
    internal = {"is_verbatim"}  # It only tells the engine not to cut the excerpt.
    assert set(Event.__struct_fields__) - internal <= EventInfo.__annotations__.keys()
