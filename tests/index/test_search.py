import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ClaudeActor, CodexActor, until
from index.asking import (
    DAY,
    aged,
    compact,
    entitle,
    fits,
    found,
    ids,
    marked,
    matches,
    ran,
    snippets,
)

from watchd.errors import InvalidArgument
from watchd.util.times import format_time


def test_everything_said_or_seen_is_found_under_its_role(engine, agent):
    agent.prompt("walrus asked")
    agent.result(agent.call("grep walrus\nsecondline"), "x " * 200_000 + "walrus seen")
    agent.finish("walrus answered")
    compact(agent, "walrus summed up")

    def roles(**options):
        return sorted(each["role"] for each in matches(engine, "walrus", **options))

    assert roles() == ["assistant", "system", "tool", "tool", "user"]
    assert roles(scope="prose") == ["assistant", "system", "user"]
    assert roles(scope="tools") == roles(role="tool") == ["tool", "tool"]
    for role in ("user", "assistant", "system"):
        assert roles(role=role) == [role]
    assert roles(scope="memory") == []
    assert found(engine, "secondline") == [agent.id]


def test_a_title_is_found_until_another_takes_its_place(engine, claude):
    entitle(claude.turn(), "Walrus migration")
    assert snippets(engine, "walrus") == ["Walrus migration"]
    entitle(claude, "Heron migration")
    assert snippets(engine, "migration") == ["Heron migration"]


def test_an_image_is_not_indexed(engine, agent):
    ran(agent, "shoot", "data:image/png;base64,iVBORw0KGgo" + "QUJD" * 100)
    assert found(engine, "iVBOR", mode="substring") == []
    assert snippets(engine, "png") == ["data:image/png;base64,[image]"]


def test_filters_by_project_provider_session_and_caller(box, engine):
    (box.home / "shop/.git").mkdir(parents=True)
    top = ClaudeActor(box, cwd=box.home / "shop").turn("walrus")
    below = CodexActor(box, cwd=box.home / "shop/web").turn("walrus")
    beside = CodexActor(box, cwd=box.home / "shop-two").turn("walrus")

    def among(**where):
        return set(found(engine, "walrus", **where))

    assert among(project="shop") == among(project="../shop") == {top.id, below.id}
    assert among(project="~/shop/web") == {below.id}
    assert among(project="nowhere") == set()
    assert among(provider="codex") == {below.id, beside.id}
    assert among(session=top.id[:8]) == {top.id}
    assert among(session=top.id, provider="codex") == set()
    others = found(engine, "walrus", exclude_current=True, env=top.env)
    assert set(others) == {below.id, beside.id}


@pytest.mark.parametrize("mode", ["words", "substring"])
def test_dates_apply_to_each_message(engine, claude, mode):
    aged(claude, 10 * DAY).turn("walrus old")
    aged(claude, 0).turn("walrus new")
    between = format_time(time.time() - 5 * DAY)
    for date in ("3h", "2d", "1w", "yesterday", between, between[:10]):
        assert snippets(engine, "walrus", mode=mode, after=date) == ["walrus new"]
        assert snippets(engine, "walrus", mode=mode, before=date) == ["walrus old"]


def test_the_call_that_searches_is_not_found_by_its_own_search(engine, agent):
    agent.prompt()
    agent.call("ccwatch search walrus")
    assert found(engine, "walrus", env=agent.env) == []
    assert found(engine, "walrus") == [agent.id]


def test_the_phrase_is_lifted_above_newer_scattered_words(box, engine):
    phrase = aged(ClaudeActor(box), 90 * DAY).turn("We spoke at length of the retry budget there.")
    scattered = ClaudeActor(box).turn("budget budget and retry")
    assert found(engine, "retry budget") == [phrase.id, scattered.id]


def test_the_recent_and_the_callers_project_are_lifted(box, engine):
    far = box.home / "far"
    old = aged(ClaudeActor(box, cwd=far), 300 * DAY).turn("walrus")
    recent = aged(ClaudeActor(box, cwd=far), 20 * DAY).turn("walrus")
    near = aged(ClaudeActor(box), 30 * DAY).turn("walrus")
    assert found(engine, "walrus") == [near.id, recent.id, old.id]


def test_prose_comes_before_tool_text_and_a_dense_text_before_a_thin_one(box, engine):
    dense = ClaudeActor(box).turn("walrus walrus")
    thin = ClaudeActor(box).turn("walrus " + "filler " * 300)
    seen = ran(ClaudeActor(box), "ls", "walrus walrus walrus")
    for mode in ("words", "exact"):
        assert found(engine, "walrus", mode=mode) == [dense.id, thin.id, seen.id]


def test_a_snippet_is_one_line_around_the_match(engine, claude):
    claude.turn("before\n" * 500 + "the walrus\tsings\n" + "after\n" * 500)
    [match] = matches(engine, "walrus sings")
    assert match["snippet"].startswith("…")
    assert "before the walrus sings after" in match["snippet"]
    assert len(match["snippet"]) < 300
    assert marked(match) == ["walrus sings"]


def test_pages_give_each_session_once_even_if_not_all_rows_are_scored(box, engine, monkeypatch):
    monkeypatch.setattr("watchd.index.query.ranking.SCORED_ROWS", 3)
    monkeypatch.setattr("watchd.index.query.ranking._SCORED_DOCUMENTS", 3)
    agents = [aged(ClaudeActor(box), n * DAY).turn("walrus " * (n + 1)) for n in range(7)]
    agents += [ran(ClaudeActor(box), "ls", "walrus") for _ in range(3)]
    seen, offset = [], 0
    while offset is not None:
        result = engine.call("search", query="walrus", limit=2, offset=offset)
        seen, offset = seen + ids(result), result.get("next_offset")
    assert seen == found(engine, "walrus")
    assert sorted(seen) == sorted(each.id for each in agents)


@pytest.mark.parametrize("filler", ["word ", "🚀", "\x01"])
def test_a_bounded_result_fits_however_many_bytes_a_character_takes(box, engine, filler):
    for _ in range(2):
        claude = ClaudeActor(box)
        for _ in range(35):
            claude.turn((filler * 8 + " w ") * 40)
    for limit in (1, 2):
        result = engine.call("search", query="w", limit=limit, bounded=True)
        assert fits(result)
        assert result["sessions"][0]["match_count"] == 35


def test_a_catastrophic_regex_is_cut_short_and_stalls_nothing(engine, claude, monkeypatch):
    monkeypatch.setattr("watchd.index.query.regex._TEXT_SECONDS", 0.7)
    claude.turn("a" * 60 + "!")
    cursor = engine.arm(claude.id, until=["turn_end"])
    with ThreadPoolExecutor() as pool:
        searching = pool.submit(engine.call, "search", query="^(a|aa)+$", mode="regex")
        until(lambda: engine.local.service.under_way["search"], "the search")
        claude.turn("Still here.")
        assert engine.wait(cursor)["events"][0]["excerpt"] == "Still here."
    assert "took too long" in searching.result()["incomplete"]


def test_a_scan_that_runs_out_of_time_says_so(engine, claude, monkeypatch):
    monkeypatch.setattr("watchd.index.access.QUERY_SECONDS", 0)
    claude.turn()
    assert "ran out of time" in engine.call("search", query=".", mode="regex")["incomplete"]


def test_a_project_that_no_path_can_hold_is_refused(engine):
    with pytest.raises(InvalidArgument, match="cannot name a project"):
        engine.call("list", project="/a\0b")
