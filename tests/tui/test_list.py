import asyncio

import pytest
from harness import ClaudeActor, CodexActor
from harness.tui import viewing

import watchd
from ccwatch_cli.tui import listing
from ccwatch_cli.tui.look import DARK, LIGHT


async def test_an_empty_home_says_what_to_do_and_shows_the_first_session(claude):
    async with viewing() as viewer:
        await viewer.sees("No sessions yet", "ccwatch doctor")
        await viewer.press("enter", "r", "b", "down")
        claude.launch().turn(prompt="The first one")
        await viewer.sees("The first one", "idle", without=["No sessions yet"])


async def test_who_needs_a_person_leads_and_the_cursor_keeps_to_its_session(box, claude):
    claude.skew = -3600
    claude.launch("busy").prompt("Older")
    claude.call("rm -r build")
    CodexActor(box).launch().prompt("Newer")
    async with viewing((120, 24)) as viewer:
        await viewer.sees("2 running", "Older")
        chosen = viewer.app.screen.rows.current.session_id
        claude.announce("waiting", "permission prompt")
        await viewer.sees("1 needs you")
        assert viewer.app.screen.rows.current.session_id == chosen
        await viewer.press("g")
        await viewer.sees("▌ ▲ claude  Older", "(permission)", "rm -r build")


async def test_this_project_is_green_and_can_be_shown_alone(box, claude):
    claude.turn(prompt="Mine")
    CodexActor(box, cwd=box.home / "app2").turn(prompt="Theirs")
    async with viewing() as viewer:
        await viewer.sees("Mine", "Theirs")
        assert viewer.style_of("Mine").color.name == DARK.green
        assert viewer.style_of("Theirs").color.name != DARK.green
        await viewer.press("p", "d")
        await viewer.sees("Mine", "1 session · app", without=["Theirs"])
        assert viewer.style_of("Mine").color.name == LIGHT.green


async def test_later_pages_come_as_the_cursor_nears_them(box, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE", 8)
    for number in range(12):
        agent = ClaudeActor(box)
        agent.skew = -60 * number
        agent.turn(prompt=f"Task {number}.")
    async with viewing((40, 8)) as viewer:
        await viewer.sees("Task 0.", "12 sessions", "? help")
        assert len(viewer.app.screen.rows.rows) == 8
        await viewer.press("G")
        await viewer.until(lambda: len(viewer.app.screen.rows.rows) == 12, "the second page")
        await viewer.press("G")
        await viewer.sees("▌   claude  Task 11.")


async def test_search_finds_an_unfinished_word_and_takes_keys_as_text(box, claude):
    claude.turn("The rollback probably worked.", "Deploy")
    CodexActor(box).turn("Nothing here.", "Other")
    async with viewing() as viewer:
        await viewer.sees("Deploy", "Other")
        await viewer.press("/", *"prob")
        await viewer.sees("The rollback probably", without=["Other"])
        assert viewer.style_of("probably").bgcolor.name == DARK.yellow
        await viewer.press(*' "q/?')
        await viewer.sees('Nothing matches “prob "q/?”')
        await viewer.press("escape")
        await viewer.sees("Deploy", "Other", "? help")
        await viewer.press("?")
        await viewer.sees("resume in a new tab")


@pytest.mark.parametrize(
    ("typed", "query"),
    [
        ("flaky te", "flaky te*"),
        ("flaky ", "flaky"),
        ("flaky t", "flaky"),
        ("a ", "a"),
        ("语", "语*"),
        ('"a b', '"a b"'),
        ("=>", "=>"),
    ],
)
def test_only_an_unfinished_word_is_a_prefix(typed, query):
    assert listing.as_typed(typed) == query


async def test_a_failing_service_is_explained_until_it_works(box, claude):
    claude.turn(prompt="Still here")
    async with viewing() as viewer:
        await viewer.sees("Still here")
        (settings := box.state / "config.toml").write_text("[index")
        await viewer.press("p")
        await viewer.sees("cannot be listed", "TOML")
        settings.unlink()
        await viewer.sees("Still here")


async def test_a_call_that_is_no_longer_wanted_stops_in_the_daemon(box, channel, monkeypatch):
    monkeypatch.delenv("CCWATCH_NO_DAEMON")
    async with watchd.aconnect() as client:
        armed = await client.arm(channels=[channel])
        stale = asyncio.ensure_future(client.wait(armed["cursor"]))
        await asyncio.to_thread(box.await_waits, 1)
        stale.cancel()
        await asyncio.to_thread(box.await_waits, 0)


async def test_it_starts_with_the_query_and_project_given(box, claude):
    claude.turn("A token.", "Mine")
    CodexActor(box, cwd=box.home / "other").turn("A token.", "Theirs")
    async with viewing(query="tok", here=True) as viewer:
        await viewer.sees("/ tok", "A token.", "Mine", without=["Theirs"])
        await viewer.press("/", *"ens")
        await viewer.sees("Nothing matches “tokens”", "Press p")
        await viewer.pilot.resize_terminal(20, 10)
        await viewer.press(*" and more than fits")
        await viewer.until(lambda: "than fits" in viewer.strips[1].text, "the query's end")
