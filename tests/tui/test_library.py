"""Changing bookmarks, on a recording of a real agent."""

from bookmarks.shelves import install
from harness.tui import viewing
from textual.widgets import Input


async def test_tags_are_changed_and_a_deleted_bookmark_comes_back_or_goes(box):
    install(box, "claude/compact")
    async with viewing(size=(120, 30)) as viewer:
        await viewer.press("number_sign")
        await viewer.sees("This session has no bookmark")
        await viewer.press("b")
        await viewer.sees("★ saved")
        for keys, tags in (("one, two", "#one #two"), (["backspace", "x"], "#one #twx")):
            await viewer.press("number_sign")
            await viewer.sees("Tags, with commas between")
            await viewer.until(lambda: isinstance(viewer.app.focused, Input), "the field")
            await viewer.press(*keys, "enter")
            await viewer.sees(f"★ saved {tags}")

        await viewer.press("s", "x")
        await viewer.sees("No bookmarks", "Bookmark deleted")
        await viewer.press("S")
        await viewer.sees("1 deleted bookmark")
        await viewer.press("b")
        await viewer.sees("No deleted bookmarks")
        await viewer.press("s")
        await viewer.sees("★ saved #one #twx")

        await viewer.press("x")
        await viewer.sees("No bookmarks")
        await viewer.press("S", "x")
        await viewer.sees("Remove its saved files?")
        await viewer.press("y")
        await viewer.sees("No deleted bookmarks", "Its saved files are removed")
    assert list(box.state.rglob("*.jsonl")) == []


async def test_an_error_names_a_key_and_no_flag(box):
    install(box, "gemini/compact")
    async with viewing(size=(300, 24)) as viewer:
        await viewer.press("f")
        await viewer.sees("Press r to resume it", without=["--fork", "ccwatch show"])
