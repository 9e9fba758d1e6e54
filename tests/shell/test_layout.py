"""What a person sees on terminals of several widths."""

import os
import re

import pytest
from harness.recordings import install, install_in
from harness.replay import replay
from hypothesis import given
from hypothesis import strategies as st

from ccwatch_cli.output import Exit
from ccwatch_cli.wrapping import shortened, width_of, wrapped
from watchd.util.colours import without_codes

LONG = " ".join(["The walrus swims past a well-known harbour."] * 40)
COMMANDS = (
    "doctor",
    "search potoroos",
    "search zebra --project nowhere",
    "search --mode wrong walrus",
    "recall potoroos",
    "recall potoroos --full",
    "list",
    "ps",
    "show {id}",
    "recover --session {id}",
    "sources",
    "channels",
    "inbox --session {id}",
    "wake list",
    "wait list",
    "wait on {id} --since prompt",
    "prune --matching walrus --provider nobody",
    "install claude",
    "uninstall claude",
    "daemon status",
    "hub status",
    "bookmark save {id}",
    "bookmark list",
    "bookmark show {id}",
    "bookmark restore nothing",
)
#: What is to be copied stays on one line, and the terminal breaks it.
TO_COPY = re.compile(r"`ccwatch |ccwatch wait |claude --resume|^ *\S+$")
WORDS = st.text("ab-/.é漢", min_size=1, max_size=9)


@pytest.mark.parametrize("width", [50, 80, 120])
def test_no_command_leaves_a_word_for_the_terminal_to_break(box, width):
    install(box, "claude/compact")
    agent = replay(box, "claude/long-texts-headless").launch()
    box.run("signal", "news", LONG)
    for command in COMMANDS:
        arguments = command.format(id=agent.id).split()
        code, shown = box.on_a_terminal(*arguments, env={"COLUMNS": str(width), "LINES": "999"})
        lines = without_codes(shown).splitlines()
        assert lines and (code == Exit.USAGE) == ("wrong" in command), command
        assert [x for x in lines if width_of(x) > width and not TO_COPY.search(x)] == [], command


@given(st.lists(WORDS, min_size=1), st.sampled_from([" ", "  "]), st.integers(20, 60))
def test_wrapping_and_cutting_keep_words_whole(words, gap, width):
    lines = wrapped(line := gap.join(words), width).split("\n")
    assert " ".join(lines).split() == words
    assert max(map(width_of, lines)) <= width
    short = shortened(line, width)
    assert width_of(short) <= width and (short == line or short.endswith("…"))


def test_a_line_goes_on_under_its_column_and_a_command_stays_whole():
    line = "ok  store  It is sound. Run `ccwatch sync --embed` now."
    assert wrapped(line, 34).split("\n") == [
        "ok  store  It is sound. Run",
        "           `ccwatch sync --embed`",
        "           now.",
    ]
    assert wrapped("id  claude  8 matches", 16) == "id  claude\n    8 matches"
    assert shortened("one two three", 10) == "one two…"


def test_a_list_of_bookmarks_leaves_a_narrow_terminal_room_for_titles(box, claude):
    claude.prompt("Fix the parser")
    box.run("bookmark", "save", claude.id)
    _, shown = box.on_a_terminal("bookmark", "list", env={"COLUMNS": "80"})
    row = without_codes(shown).splitlines()[1]
    assert row.endswith("Fix the parser")
    assert box.json("bookmark", "show", row.split()[0], "--json")["session_id"] == claude.id
    assert claude.id in box.run("bookmark", "list").stdout


def test_search_shows_three_matches_and_the_way_to_the_rest(box):
    session_id = install(box, "claude/many-steps-headless")
    shown = box.run("search", "next", "--limit", "1").stdout
    assert shown.count("is next") == 3
    assert shown.endswith(f"15 more: add --session {session_id}\n")
    assert box.run("search", "next", "--session", session_id).stdout.count("is next") == 18


def test_recall_prints_a_few_lines_around_the_answer(box):
    install(box, "codex/long-texts-headless")
    brief = box.run("recall", "pickle", "--limit", "1").stdout.splitlines()[1]
    assert "import pickle" in brief and len(brief) < 310
    assert "line 15 of" not in brief
    assert "line 15 of" in box.run("recall", "pickle", "--full").stdout
    assert "line 15 of" in box.json("recall", "pickle", "--json")["results"][0]["text"]


def test_a_project_is_found_in_any_case_or_by_a_part_but_never_pruned_so(box):
    for name, recording in (("Shop", "plain"), ("shop-api", "resume"), ("docs", "two-turns")):
        (cwd := box.home / name).mkdir()
        install_in(box, f"codex/{recording}", cwd)

    def found(name):
        results = [
            box.json(*x, "--project", name, "--json") for x in (["list"], ["search", "port"])
        ]
        names = [sorted(os.path.basename(x["project"]) for x in y["sessions"]) for y in results]
        assert names[0] == names[1] and results[0].get("warnings") == results[1].get("warnings")
        return names[0], " ".join(results[0].get("warnings", ()))

    assert found("Shop") == found("SHOP") == (["Shop"], "")
    names, warning = found("sho")
    assert names == ["Shop", "shop-api"] and "'shop-api'" in warning and "docs" not in warning
    names, warning = found("blog")
    assert names == [] and "'docs'" in warning
    for name in ("sho", "SHOP"):
        assert "Nothing in the index fits" in box.run("prune", "--project", name, "--yes").stdout
    words = {"COMP_WORDS": "ccwatch list --project sh", "COMP_CWORD": "3"}
    offered = box.run(env={"_CCWATCH_COMPLETE": "bash_complete", **words}).stdout
    assert sorted(offered.split()) == ["plain,Shop", "plain,shop-api"]
