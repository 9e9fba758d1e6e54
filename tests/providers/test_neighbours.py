"""What one agent's provider may and may not do to the others."""

import json

import pytest
from providers.following import found
from providers.reading import history, told
from providers.test_copilot import Session

from watchd.errors import Unavailable

BROKEN = """
from watchd.providers.claude.live.liveness import ClaudeLiveness
from watchd.providers.claude.provider import Claude

def fail(*_, **__):
    raise KeyError("a fault")

Claude.refresh = ClaudeLiveness.live_session_ids = fail
ClaudeLiveness.identify = ClaudeLiveness.holders = fail
"""


@pytest.fixture
def broken(box):
    """An environment in which Claude Code's provider, the first to be asked, always fails."""
    (box.home / ".claude").mkdir()
    (box.home / "sitecustomize.py").write_text(BROKEN)
    box.env |= {"PYTHONPATH": str(box.home), "CCWATCH_NO_DAEMON": "1"}


def test_a_provider_that_fails_is_named_and_stops_no_other(box, broken):
    tail = box.start("tail", "--json")
    notice = tail.result()
    copilot = Session(box)
    copilot.lock(box.start_program(["sleep", "600"]).pid)
    copilot.prompt("Go")
    copilot.answer("A walrus.")

    live, hits = box.json("ps", "--json"), box.json("search", "walrus", "--json")
    armed = box.json("wait", "arm", copilot.id[:8], "--json")
    findings = json.loads(box.run("doctor", "--json").stdout)["findings"]

    assert tail.result()["excerpt"] == "A walrus."
    for listed in (live["sessions"], hits["sessions"], armed["targets"]):
        assert [each["session_id"] for each in listed] == [copilot.id]
    assert [x["sessions"] for x in findings if x.get("provider") == "copilot"] == [1]
    for answer in (notice, live, hits, armed, findings, box.error("wait", "arm", "nowhere")):
        assert "Claude Code's sessions failed with KeyError" in str(answer)


def test_a_fault_of_a_sessions_own_provider_is_no_gap(engine, claude, monkeypatch):
    claude.turn("Done.")
    cursor = engine.arm(claude.id, until=["turn_end"])
    engine.call("sync")
    with monkeypatch.context() as patches:
        patches.setattr("watchd.providers.claude.provider.Claude.refresh", lambda *_: {}[0])
        engine.restart()
        with pytest.raises((KeyError, Unavailable)):
            engine.look(cursor)
        [hit] = engine.call("search", query="Done")["sessions"]

    assert "transcript_gone" not in hit
    assert told(history(engine, claude.id)) == ["Done.", "[completed]"]


def test_notes_that_several_agents_read_are_each_ones(box, engine):
    Session(box).prompt("Go")
    for folder in (".pi/agent", ".claude", ".gemini"):
        (box.home / folder).mkdir(parents=True)
    (box.cwd / "AGENTS.md").write_text("Feed the walrus.")
    (box.cwd / "CLAUDE.md").symlink_to("AGENTS.md")

    assert len(found(engine, "walrus")) == 1
    counts = {x["provider"]: x["memory_files"] for x in engine.call("sources")["sources"]}
    for name, expected in {"copilot": 1, "pi": 1, "claude": 1, "gemini": 0}.items():
        hits = engine.call("search", query="walrus", provider=name)["sessions"]
        passages = engine.call("recall", question="walrus", provider=name)["results"]
        assert [each["provider"] for each in hits + passages] == [name] * 2 * expected
        assert counts[name] == expected
