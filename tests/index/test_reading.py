import json

import pytest
from harness import ClaudeActor, CodexActor
from index.asking import (
    DAY,
    aged,
    entitle,
    fits,
    ids,
    matches,
    page,
    ran,
    refusal,
    texts,
)


def test_sessions_are_listed_latest_first_with_state_and_filters(box, engine):
    old = aged(ClaudeActor(box, cwd=box.home / "other"), 9 * DAY).turn()
    live = aged(CodexActor(box), DAY / 2).turn(prompt="Fix the\nbuild.").launch()
    own = ClaudeActor(box).turn()

    listed = engine.call("list", env=own.env)
    assert ids(listed) == [own.id, live.id, old.id]
    assert [each["is_self"] for each in listed["sessions"]] == [True, False, False]
    row = listed["sessions"][1]
    assert (row["state"], row["title"], row["message_count"]) == ("idle", "Fix the build.", 2)
    assert row["resume_command"] == f"cd {box.cwd} && codex resume {live.id}"
    assert ids(engine.call("list", live=True)) == [live.id]
    for where, expected in (
        ({"provider": "codex"}, [live]),
        ({"project": "other"}, [old]),
        ({"after": "2d"}, [own, live]),
        ({"before": "2d"}, [old]),
    ):
        assert ids(engine.call("list", **where)) == [each.id for each in expected]
    middle = engine.call("list", limit=1, offset=1)
    assert (ids(middle), middle["next_offset"], middle["total"]) == ([live.id], 2, 3)


def test_a_session_is_read_whole_from_its_end_or_around_a_match(engine, agent):
    agent.turn("A1", "Q1")
    ran(agent, "ls", "walrus")
    agent.turn("A3", "Q3")

    assert texts(engine, agent.id) == ["Q1", "A1", "Go.", "Done.", "Q3", "A3"]
    assert texts(engine, agent.id, last=2) == ["Q3", "A3"]
    assert texts(engine, agent.id, last=0) == []
    assert texts(engine, agent.id, offset=1, limit=2) == ["A1", "Go."]
    assert texts(engine, agent.id, around=10**6, context=0) == ["A3"]
    [match] = matches(engine, "walrus")
    assert texts(engine, agent.id, around=match["sequence"], context=1) == [
        "Go.",
        "walrus",
        "Done.",
    ]
    call, output = texts(engine, agent.id, tools=True)[3:5]
    assert (call.endswith(": ls"), output) == (True, "walrus")
    both = refusal(engine, "show", session=agent.id, last=1, around=1)
    assert both["error"] == "invalid_argument"


def test_bounded_pages_fit_and_give_every_message_once(engine, claude):
    for number in range(30):
        claude.turn(f"{number} " + "語" * 1500)
    seen, offset = [], 0
    while offset is not None:
        result = page(engine, claude.id, bounded=True, offset=offset)
        assert fits(result)
        seen, offset = seen + result["messages"], result.get("next_offset")
    assert seen == page(engine, claude.id)["messages"]
    assert page(engine, claude.id, bounded=True, last=60)["messages"][-1] == seen[-1]


def test_a_message_too_long_for_a_result_is_read_in_parts(engine, claude):
    claude.turn(text := "語\x01 word " * 9000)
    whole, start = "", 0
    while start is not None:
        result = page(engine, claude.id, bounded=True, around=2, context=0, text_offset=start)
        assert fits(result)
        [message] = result["messages"]
        whole, start = whole + message["text"], message.get("next_text_offset")
    assert whole == text


def test_a_bounded_list_fits_and_says_where_to_go_on(box, engine):
    for _ in range(50):
        ClaudeActor(box).turn(prompt="🚀" * 200)
    listed = engine.call("list", limit=100, bounded=True)
    assert fits(listed)
    assert listed["next_offset"] == len(listed["sessions"]) < 50


@pytest.mark.parametrize("name", ["Café menu", "cafe  MENU"])
def test_a_title_names_a_session_for_reading_and_for_waiting(engine, claude, name):
    entitle(claude.turn(), "Café menu")
    assert page(engine, name)["session"]["session_id"] == claude.id
    assert engine.armed(name)["targets"][0]["session_id"] == claude.id


def test_a_title_that_two_sessions_share_lists_both(box, engine):
    twins = [ClaudeActor(box).turn() for _ in range(2)]
    for twin in twins:
        entitle(twin, "Fix it")
    error = refusal(engine, "show", session="Fix it")
    assert {each["session_id"] for each in error["candidates"]} == {each.id for each in twins}
    assert refusal(engine, "show", session="No such title")["error"] == "not_found"


def test_a_name_that_codex_keeps_apart_becomes_the_title(engine, codex):
    codex.turn()
    assert page(engine, codex.id)["session"]["title"] == "Go."
    entry = {"id": codex.id, "thread_name": "Walrus work"}
    (codex.root / "session_index.jsonl").write_text(json.dumps(entry) + "\n")
    assert page(engine, codex.id)["session"]["title"] == "Walrus work"


def test_a_transcript_outside_any_folder_is_shown_and_not_kept(box, engine, agent):
    stray = agent.turn("Found.").path.rename(box.home / "copy.jsonl")
    assert texts(engine, str(stray)) == ["Go.", "Found."]
    assert engine.call("list")["sessions"] == []


def test_sources_count_what_each_agent_has(engine, claude):
    claude.turn().append(b"not a record\n")
    result = engine.call("sources")
    sources = {each["provider"]: each for each in result["sources"]}
    counts = [sources["claude"][key] for key in ("root", "sessions", "messages", "skipped_lines")]
    assert counts == [str(claude.root), 1, 2, 1]
    assert (sources["codex"]["exists"], sources["codex"]["sessions"]) == (False, 0)
    assert result["index"]["complete"]
    assert result["index"]["bytes"] > 0
