"""What the reader says has happened, and how it keeps the place."""

from contextlib import asynccontextmanager

import pytest
from harness.recordings import install
from harness.tui import viewing
from textual.widgets import OptionList

from ccwatch_cli.tui.look import DARK
from ccwatch_cli.tui.reading.reader import SessionReader
from ccwatch_cli.tui.row import ListRow

AGENTS = ("claude", "codex")


@asynccontextmanager
async def reading(session_id, *keys, height=90):
    async with viewing((120, height)) as viewer:
        await viewer.app.push_screen(SessionReader(ListRow(session_id, "", *[None] * 4), ""))
        await viewer.press(*keys)
        yield viewer


async def follow_link(viewer, text):
    await viewer.press("l")
    await viewer.sees(text)
    await viewer.until(lambda: isinstance(viewer.app.focused, OptionList), "the list's focus")
    await viewer.press("enter")


def words(viewer):
    return " ".join(viewer.text.split())


@pytest.mark.parametrize("agent", AGENTS)
async def test_an_edit_is_a_diff_a_failed_call_is_marked_and_a_peer_is_named(box, agent):
    async with reading(install(box, f"reader/{agent}_edit"), "t", height=120) as viewer:
        await viewer.sees("pay.py  +1 -1", "┃ you", "┃ peer", "└ ✗ failed")
        assert viewer.style_of("-     key = uuid4()").color.name == DARK.red
        assert viewer.style_of('+     key = f"order').color.name == DARK.green
        assert viewer.style_of('"order.id"').color != viewer.style_of("changed").color
        before, after = viewer.text.split("✗ failed")
        assert "ls missing.txt" in before.rpartition("└")[0].rpartition("└")[2]
        assert "No such file" in after
        assert viewer.text.count("┃ you") == 1


async def test_results_stand_under_their_calls_as_they_come(claude):
    claude.prompt("Both at once.")
    slow, quick = claude.call("slow"), claude.call("quick")
    claude.result(quick, "Quick is done.")
    async with reading(claude.launch("busy").id, "t") as viewer:
        await viewer.sees("Quick is done.")
        claude.result(slow, "Slow is done.")
        await viewer.sees("Slow is done.", "5 / 5")
        assert "slow └ result Slow is done." in words(viewer)
        assert words(viewer).count("quick └ result Quick is done.") == 1


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("api-error", "✗ the turn failed"),
        ("refusal", "✗ the model refused"),
        ("interrupt-tool", "■ the turn was interrupted"),
    ],
)
async def test_a_turn_that_did_not_complete_says_so_in_the_preview_too(box, agent, name, label):
    install(box, f"{agent}/{name}")
    async with viewing((140, 50)) as viewer:
        await viewer.sees(label)
        await viewer.press("enter")
        await viewer.sees(f"┃ {label}")


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_rewound_turn_is_marked(box, agent):
    async with reading(install(box, f"{agent}/rewind")) as viewer:
        await viewer.sees(
            "┊ And for metrics?", "┊ Metrics are on", "┃ Are you still", "┃ Which port"
        )
        assert viewer.text.count("rewound") == 2


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_fork_leads_to_its_origin(box, agent):
    async with reading(install(box, f"{agent}/fork")) as viewer:
        await viewer.sees("a fork", "port 9090", "l related")
        await follow_link(viewer, "forked from")
        await viewer.sees("We use port 8080.", "2 / 2", without=["a fork", "9090"])


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_parent_and_its_subagent_lead_to_each_other(box, agent):
    async with reading(install(box, f"{agent}/subagent"), "t") as viewer:
        await viewer.sees("1 subagent", "started a subagent", without=["<task", '"status"'])
        assert "There are three files." in viewer.text.partition("  system  ")[2]
        await follow_link(viewer, "subagent    Count the files.")
        await viewer.sees("┃ instructions from its parent", without=["┃ you"])
        await follow_link(viewer, "Related sessions")
        await viewer.sees("┃ you", "All counted.")


async def test_code_in_a_prompt_is_code_and_the_rest_is_as_typed(claude):
    claude.turn(prompt="Why *this*?\n```python\nimport pickle\n```")
    async with reading(claude.id) as viewer:
        await viewer.sees("┃ Why *this*?", "┃ import pickle")
        assert "┃ ```" not in viewer.text
        line = next(strip for strip in viewer.strips if "┃ import" in strip.text)
        assert next(x.style.color.name for x in line if x.text == "import") != DARK.text


async def test_a_saved_session_says_so(box):
    install(box, "claude/two-turns")
    async with viewing() as viewer:
        await viewer.press("enter")
        await viewer.sees("4 / 4", without=["saved"])
        await viewer.press("b")
        await viewer.sees("★", "· saved")


async def test_every_match_is_reached_and_brought_into_view(claude):
    filler = "the line of a log\n" * 150
    claude.prompt()
    for number in range(35):
        claude.result(claude.call("make"), f"{filler}the getNeedle {number}.\n{filler}")
    async with reading(claude.id, "/", *"the needle", "enter", height=24) as viewer:
        await viewer.until(lambda: viewer.app.screen._bar.box.value == "the needle", "the query")
        await viewer.sees("n N matches")
        searches = [each for each in viewer.app.workers if each.node is viewer.app.screen]
        await viewer.until(lambda: all(each.is_finished for each in searches), "the last search")
        await viewer.sees("match 35 of 35", "getNeedle 34.")
        await viewer.press("n")
        await viewer.sees("match 1 of 35", "getNeedle 0.")
        assert viewer.style_of("Needle").bgcolor.name == DARK.yellow


async def test_a_rewrite_keeps_the_place_and_what_was_lost(claude):
    for number in range(30):
        claude.prompt(f"Question {number}.")
        claude.result(claude.call("make"), "made")
        claude.finish(f"Answer {number}.")
    async with reading(claude.launch().id, "t", height=24) as viewer:
        await viewer.sees("Answer 29.", "120 / 120")
        await viewer.press("up")
        claude.path.write_bytes(b"")
        claude.turn("All anew.")
        await viewer.sees("/ 62", "no longer in the transcript", "Question 28.")
        await viewer.press("end")
        await viewer.sees("All anew.", "62 / 62")
        claude.turn("And more.")
        await viewer.sees("And more.", "64 / 64")


async def test_a_call_that_failed_with_no_text_is_marked(claude):
    claude.prompt()
    result = {"type": "tool_result", "tool_use_id": claude.call("false"), "is_error": True}
    claude.record("user", message={"role": "user", "content": [result]})
    async with reading(claude.id, "t") as viewer:
        await viewer.sees("Bash  ✗ failed")
