"""What the reader says has happened, and how it keeps the place."""

import re
from contextlib import asynccontextmanager

import pytest
from harness.recordings import GrowingTranscript, install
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


async def search(viewer, query):
    await viewer.press("/", *query, "enter")
    await viewer.until(lambda: viewer.app.screen._bar.box.value == query, "the query")
    await viewer.sees("n N matches")
    searches = [each for each in viewer.app.workers if each.node is viewer.app.screen]
    await viewer.until(lambda: all(each.is_finished for each in searches), "the last search")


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


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_long_edit_is_a_diff_of_its_changes(box, agent):
    async with reading(install(box, f"{agent}/long-edit-headless"), "t") as viewer:
        await viewer.sees("rates.py  +2 -2", "+ rate_5 = None", "272 unchanged", "= bilby")
        await search(viewer, "rate_250")
        await viewer.sees("match 1 of 1", "rate_250 = 250", "+ rate_284 = bilby")


async def test_a_peers_message_has_its_sender_and_no_framing(box):
    async with reading(install(box, "claude/peer-message")) as viewer:
        await viewer.sees("┃ peer from a person", "┃ Is the **charge**", without=["ccwatch mess"])


@pytest.mark.parametrize(
    ("agent", "last_result"), [("claude", '"content":"Slow is done'), ("codex", "Chunk ID")]
)
async def test_parallel_results_stand_under_their_calls_as_they_come(box, agent, last_result):
    recording = GrowingTranscript(box, f"{agent}/parallel-calls-headless", last_result)
    async with reading(recording.id, "t") as viewer:
        await viewer.sees("ls missing")
        assert viewer.text.count("Slow is done.") == 1
        recording.play()
        await viewer.sees("Two of three worked.")
        _, slow, quick, failing = re.split("Bash|exec_command", words(viewer))
        assert re.search("sleep 3.* └ result .*Slow is done", slow)
        assert re.search("echo Quick.* └ result .*Quick is done", quick)
        assert re.search("ls missing.* └ ✗ failed .*No such file", failing)
        assert words(viewer).count("└") == 3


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
        await viewer.sees(label, without=["invalid_request_error"])
        await viewer.press("enter")
        await viewer.sees(f"┃ {label}", without=["invalid_request_error"])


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


async def test_code_in_a_prompt_is_code_and_the_rest_is_as_typed(box):
    async with reading(install(box, "claude/long-texts-headless"), "home") as viewer:
        await viewer.sees("Why *this*?", "┃ import pickle", "┃ # The log")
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


async def test_every_match_is_reached(box):
    async with reading(install(box, "claude/many-steps-headless"), height=24) as viewer:
        await search(viewer, "quoll")
        await viewer.sees("match 52 of 54", "Quoll 17 is next.")
        await viewer.press("n", "n")
        await viewer.sees("match 54 of 54", "Quoll 17 is fed.")
        await viewer.press("n")
        await viewer.sees("match 1 of 54", "Quoll 0 is next.")
        assert viewer.style_of("Quoll").bgcolor.name == DARK.yellow


async def test_a_match_is_brought_into_view_wherever_it_lies(box):
    async with reading(install(box, "codex/long-texts-headless"), height=24) as viewer:
        await search(viewer, "the potoroo")
        for number, line_before in ((4, 39), (1, 39), (2, 399), (3, 399)):
            await viewer.sees(f"match {number} of 4", f"line {line_before} of", "the potoroo")
            await viewer.press("n")


async def test_a_rewrite_keeps_the_place_and_what_was_lost(box):
    recording = GrowingTranscript(box, "copilot/rewind")
    async with reading(recording.id, "t", height=16) as viewer:
        await viewer.sees("It is built.", "13 / 13")
        await viewer.press("up", "up")
        await viewer.sees("Step 2.", without=["It is built."])
        recording.play("And for metrics")
        await viewer.sees("/ 9", "no longer in the transcript", "Step 2.")
        await viewer.press("end")
        await viewer.sees("Still here.", "9 / 9")
        recording.play()
        await viewer.sees("Metrics are on port 9090.", "11 / 11")


async def test_a_call_that_failed_with_no_text_is_marked(box):
    async with reading(install(box, "pi/blank-failure-headless"), "t") as viewer:
        await viewer.sees("mcp__probe__echo  ✗ failed", "The second call worked.")
        assert viewer.text.count("failed") == 1
