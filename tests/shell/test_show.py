"""`ccwatch show`, for a person and for a program."""

import re
import shutil

from providers.recorded import RECORDINGS, sessions_in


def shown(box, name, *options):
    """What is printed for each of the recording's sessions, without the times."""
    shutil.copytree(RECORDINGS / name / "home", box.home, dirs_exist_ok=True)
    printed = {each.id: box.run("show", each.id, *options).stdout for each in sessions_in(name)}
    return {key: re.sub(r"  [0-9-]{10} [0-9:]{5}", "", text) for key, text in printed.items()}


def test_a_failed_turn_says_why(box):
    [text] = shown(box, "claude/api-error").values()
    assert re.search(r"\n\nsystem  \(turn failed\)\nAPI Error: 400.*\n\n\[2\] user\n", text)


def test_a_failed_call_and_its_interrupted_turn_are_marked(box):
    [text] = shown(box, "claude/interrupt-tool", "--tools").values()
    assert "] tool  (failed)\n" in text
    assert "system  (turn interrupted)\nThe turn was interrupted.\n" in text


def test_rewound_turns_are_marked(box):
    [text] = shown(box, "codex/rewind").values()
    assert re.findall(r"\[(\d)\] \w+  \(rewound\)", text) == ["3", "4"]


def test_a_fork_names_its_origin(box):
    (origin, _), (_, fork) = shown(box, "codex/fork").items()
    assert f"\nForked from {origin}\n" in fork


def test_a_parent_names_its_subagent_at_the_top_and_at_the_call(box):
    (_, parent), (child_id, child) = shown(box, "codex/subagent", "--tools").items()
    assert f"\nSubagent {child_id}  Count the files." in parent
    assert f"tool  (subagent {child_id})\nspawn_agent" in parent
    assert "[1] system\nCount the files." in child


def test_a_session_of_several_pages_is_printed_as_one(box, engine, claude):
    claude.prompt()
    calls = [claude.call(f"cat {number}") for number in range(5)]
    for number, call_id in enumerate(calls):
        claude.result(call_id, f"line {number} " * 130_000)
    claude.fail()

    whole = box.json("show", claude.id, "--tools", "--json")
    assert whole == engine.call("show", session=claude.id, tools=True)
    assert (whole["total"], len(whole["messages"])) == (12, 12)
    assert "next_offset" in engine.call("show", session=claude.id, tools=True, page_bytes=2 << 20)
    labels = re.findall(r"(?m)^\[(\d+)\]", box.run("show", claude.id, "--tools").stdout)
    assert list(map(int, labels)) == [each["sequence"] for each in whole["messages"][:-1]]


def test_a_terminal_gets_a_long_session_through_its_pager(box, claude):
    for number in range(40):
        claude.turn(f"Answer {number}.")
    _, printed = box.on_a_terminal("show", claude.id, env={"PAGER": "sed s/Answer/Paged/"})
    assert re.findall(r"Paged (\d+)", printed) == list(map(str, range(40)))
