"""Over every recording: results stand under their calls, and failed or rewound turns show."""

import json
import shutil
from itertools import pairwise

import pytest
from index.asking import lasting_engine, page
from providers.recorded import NAMES, RECORDINGS, sessions_in
from providers.samples import SAMPLES, Sample, age

# OpenCode 1 does not record where a fork comes from.
FORKS = [x for x in NAMES + SAMPLES if ("fork" in x or "branch" in x) and x != "opencode/v1-fork"]
DELEGATING = [name for name in NAMES + SAMPLES if "subagent" in name]


@pytest.fixture(scope="module")
def recorded():
    """Claude Code's and Codex's, whose sessions can share a home."""
    with lasting_engine() as (box, engine):
        for name in NAMES:
            skipped = shutil.ignore_patterns("[0-9]*.json", "*.lock")  # Their processes are gone.
            home = RECORDINGS / name / "home"
            shutil.copytree(home, box.home, ignore=skipped, dirs_exist_ok=True)
        for live_folder in (".claude/sessions", ".codex/thread-writer-locks"):
            (box.home / live_folder).mkdir(exist_ok=True)
        age(box)
        yield engine


@pytest.fixture
def read(request, name):
    """Each session of the recording: what was made to happen, and what `show` gives."""
    if name in NAMES:
        engine = request.getfixturevalue("recorded")
        turns = {each.id: each.turns for each in sessions_in(name)}
    else:
        (sample := Sample(name)).lay_out(request.getfixturevalue("box"))
        engine = request.getfixturevalue("engine")
        turns = {each["id"]: each["turns"] for each in sample.with_turns}
    return [
        ([turn for turn in own if not turn.get("inherited")], page(engine, key, tools=True))
        for key, own in turns.items()
    ]


def outcome_of(turn):
    """As a wait gives it: a turn whose end is not written counts as interrupted."""
    if turn["outcome"] is None or turn.get("end_not_in_transcript"):
        return "interrupted"
    return "failed" if turn["outcome"] == "error" else turn["outcome"]


@pytest.mark.parametrize("name", NAMES + SAMPLES)
def test_results_follow_their_calls_and_each_turn_is_marked_as_it_went(read, name):
    for turns, shown in read:
        messages = shown["messages"]
        calls = {each["call_id"] for each in messages if "is_call" in each}
        for before, each in pairwise(messages):
            if each["role"] == "tool" and "is_call" not in each:
                assert each.get("call_id") == (before.get("call_id") if "call_id" in each else None)
                assert "call_id" not in each or each["call_id"] in calls
                assert "call_id" in each or "is_call" not in before

        expected = [outcome_of(turn) for turn in turns if turn["outcome"] != "completed"]
        ends = [each for each in messages if "outcome" in each]
        assert [each["outcome"] for each in ends] == expected
        assert all(each["role"] == "system" and each["text"] for each in ends)

        taken_back = [turn for turn in turns if turn.get("taken_back")]
        assert [each["text"] for each in messages if "rewound" in each] == [
            text for turn in taken_back for text in (turn["prompt"], *turn["messages"])
        ]


@pytest.mark.parametrize("name", FORKS)
def test_a_fork_names_its_origin(read, name):
    sessions = [shown["session"] for _, shown in read if "parent_id" not in shown["session"]]
    [origin] = [each["session_id"] for each in sessions if "forked_from" not in each]
    assert [each["forked_from"] for each in sessions if "forked_from" in each] == [origin]


@pytest.mark.parametrize("name", DELEGATING)
def test_a_subagent_is_linked_from_its_call_and_has_no_words_of_the_users(request, read, name):
    engine = request.getfixturevalue("recorded" if name in NAMES else "engine")
    [parent, *_] = [shown for _, shown in read if "subagents" in shown["session"]]
    children = [each["session_id"] for each in parent["session"]["subagents"]]

    assert [each["subagent_id"] for each in parent["messages"] if "subagent_id" in each] == children
    assert "<task-notification>" not in json.dumps(parent)
    for child in children:
        roles = [each["role"] for each in page(engine, child)["messages"]]
        assert roles[0] == "system" and "user" not in roles
