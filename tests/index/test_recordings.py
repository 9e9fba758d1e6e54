"""What the real agents wrote, all in one home."""

import shutil
from collections import Counter

import pytest
from index.asking import lasting_engine, page
from providers.reading import entries_of
from providers.recorded import NAMES, RECORDINGS, sessions_in

from watchd.model import Aside, ToolCall, ToolResult


@pytest.fixture(scope="module")
def recorded():
    with lasting_engine() as (box, engine):
        for name in NAMES:
            shutil.copytree(RECORDINGS / name / "home", box.home, dirs_exist_ok=True)
        assert "incomplete" not in engine.call("sync")
        yield engine


def texts_of(messages, role):
    return [each["text"] for each in messages if each["role"] == role]


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_shows_what_happened_once(recorded, name):
    sessions = sessions_in(name)
    for session in sessions:
        shown = page(recorded, session.id, tools=True)
        messages, turns = shown["messages"], session.turns
        is_subagent = session.id.startswith("agent-") or any(t.get("subagent") for t in turns)
        assert ("parent_id" in shown["session"]) == is_subagent
        assert not is_subagent or shown["session"]["parent_id"] in {each.id for each in sessions}

        partial = {turn.get("partial_text") for turn in turns}
        replies = [text for text in texts_of(messages, "assistant") if text not in partial]
        assert replies == [
            text for turn in turns for text in turn["messages"] if text not in partial
        ]
        if not is_subagent:
            typed = [t["prompt"] for t in turns if t.get("started_by") in (None, "! command")]
            typed += filter(None, (turn.get("joined_by") for turn in turns))
            prompts = [text.removeprefix("!") for text in texts_of(messages, "user")]
            assert Counter(prompts) == Counter(typed)

        read = entries_of(session.home / session.files[-1])
        read += [each.entry for each in read if isinstance(each, Aside)]
        used = [each for each in read if isinstance(each, ToolCall | ToolResult)]
        with_text = [each for each in used if isinstance(each, ToolCall) or each.text.strip()]
        assert len(texts_of(messages, "tool")) == len(with_text)
        assert len(messages) == shown["total"]
