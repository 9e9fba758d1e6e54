"""What a later version of an agent adds is passed over."""

import json

import pytest
from fuzz.values import places_in
from providers.reading import entries_of, gist

from watchd.model import Damage, Unknown

WHOLE = ["> Go.", "Done.", "[completed]"]
SHAPES = [None, True, 1.5, 10**30, "text", [], [None, {}], {}, {"type": [], "text": {"text": 1}}]


def records_of(agent):
    return [json.loads(line) for line in agent.path.read_bytes().splitlines()]


@pytest.mark.parametrize("shape", SHAPES, ids=json.dumps)
def test_a_new_type_is_noted_even_if_it_uses_known_names_otherwise(agent, shape):
    agent.prompt()
    fields = dict.fromkeys(("message", "payload", "uuid", "attachment", "timestamp"), shape)
    agent.write({"type": "hologram", **fields})
    agent.finish()
    assert gist(agent) == WHOLE
    assert entries_of(agent.path, Unknown, Damage) == [Unknown("hologram")]


def test_new_fields_change_nothing(agent):
    records = records_of(agent.turn())
    for holder, _ in list(places_in(records)):
        if isinstance(holder, dict):
            holder["novelty"] = {"type": "text", "text": "New."}
    agent.path.unlink()
    agent.write(*records)
    assert gist(agent) == WHOLE
    assert entries_of(agent.path, Unknown, Damage) == []


def test_claudes_new_subtypes_and_blocks_change_nothing(claude):
    claude.prompt()
    claude.record("system", subtype="hologram", content="New.")
    claude.record("attachment", attachment={"type": "hologram", "prompt": "New."})
    claude.record("assistant", message={"content": [{"type": "hologram", "text": "New."}]})
    claude.finish()
    assert gist(claude) == WHOLE


def test_codexs_new_events_and_items_change_nothing(codex):
    codex.prompt()
    codex.event("hologram", message="New.")
    codex.event("item_completed", item={"type": "Hologram", "text": "New."})
    codex.record("response_item", type="hologram", content="New.")
    codex.finish()
    assert gist(codex) == WHOLE


def test_a_known_field_of_any_other_shape_spares_the_next_turn(agent):
    agent.prompt()
    agent.result(agent.call("make"), "Built.")
    agent.turn().prompt()
    agent.fail()
    records = records_of(agent)
    for holder, key in list(places_in(records)):
        kept = holder[key]
        for holder[key] in SHAPES:
            agent.path.unlink()
            agent.write(*records)
            assert gist(agent.turn("Last."))[-2:] == ["Last.", "[completed]"], (key, holder)
        holder[key] = kept
