import re

import pytest
from harness import ClaudeActor
from index.asking import DAY, aged, found, page, ran, refusal


def new(engine, **params):
    return engine.call("anchor_new", **params)["anchor"]


def listed(engine, **params):
    return engine.call("anchor_list", **params)["anchors"]


@pytest.mark.parametrize(
    ("label", "form"),
    [
        ("Add REST endpoint!", "add-rest-endpoint-[0-9a-f]{12}"),
        ("Café 認証", "cafe-認証-[0-9a-f]{12}"),
        ("Try ghp_" + "aB3dE5fG7" * 4, "try-(?!.*ab3de5).*"),
        ("!!!", "anchor-[0-9a-f]{12}"),
        (None, "[a-z]+(-[a-z]+){3}"),
        (" ", "[a-z]+(-[a-z]+){3}"),
    ],
)
def test_the_form_of_an_anchor(engine, claude, label, form):
    anchor = new(engine, label=label, session=claude.turn().id)
    assert re.fullmatch(form, anchor)
    assert anchor != new(engine, label=label)
    assert page(engine, anchor)["session"]["session_id"] == claude.id


def test_a_repeated_call_makes_one_anchor(engine):
    assert new(engine, attempt="same") == new(engine, attempt="same")
    assert len(listed(engine)) == 1


def test_an_anchor_binds_to_the_caller_and_the_binding_beats_a_mention(box, engine, agent):
    anchor = new(engine, env=agent.turn("walrus").env)
    ClaudeActor(box).turn(f"The walrus is in {anchor}.")

    assert engine.armed(anchor)["targets"][0]["session_id"] == agent.id
    assert found(engine, "walrus", anchor=anchor) == [agent.id]
    [row] = listed(engine)
    assert (row["bound"], row["session_id"], row["session_count"]) == (True, agent.id, 1)
    assert row["sessions"][0]["resume_command"].endswith(f"resume {agent.id}")


def test_an_unbound_anchor_is_matched_where_it_was_said_however_long_ago(box, engine, agent):
    anchor = new(engine)
    assert (listed(engine)[0]["sessions"], listed(engine)[0]["session_count"]) == ([], 0)
    assert "holds the anchor" in refusal(engine, "search", query="x", anchor=anchor)["message"]

    aged(agent, 400 * DAY).turn(f"The walrus is {anchor}.")
    ran(aged(ClaudeActor(box), 500 * DAY), "ccwatch anchor list", f"walrus {anchor}")
    assert found(engine, "walrus", anchor=anchor) == [agent.id]
    assert engine.armed(anchor)["targets"][0]["session_id"] == agent.id


def test_the_list_pages_filters_and_counts(box, engine, codex):
    unmatched, bound, common = new(engine), new(engine, session=codex.turn().id), new(engine)
    for _ in range(6):
        ClaudeActor(box, cwd=box.home / "other").turn(common)

    def phrases(**params):
        return [each["anchor"] for each in listed(engine, **params)]

    assert phrases() == [common, bound, unmatched]
    assert phrases(provider="codex") == phrases(session=codex.id) == [bound]
    assert phrases(project="other") == [common]
    first = engine.call("anchor_list", limit=2)
    row = first["anchors"][0]
    assert (len(row["sessions"]), row["session_count"], row["sessions_truncated"]) == (5, 6, True)
    rest = engine.call("anchor_list", offset=first["next_offset"])
    assert ([each["anchor"] for each in rest["anchors"]], rest["next_offset"]) == (
        [unmatched],
        None,
    )


def test_any_text_of_the_last_hour_narrows_a_search_and_dates_override_the_hour(box, engine):
    recent = ClaudeActor(box).turn("walrus, blue moon")
    old = aged(ClaudeActor(box), DAY).turn("walrus, blue moon, red sun")

    assert found(engine, "walrus", anchor="blue moon") == [recent.id]
    assert "last hour" in refusal(engine, "search", query="walrus", anchor="red sun")["message"]
    assert found(engine, "walrus", anchor="red sun", after="2d") == [old.id]
    assert found(engine, "walrus", anchor="blue moon", before="2h") == [old.id]
