"""Short ways to ask the index, and to write what the actors have no method for."""

import os
import tempfile
from contextlib import contextmanager

import pytest
from harness import Box
from harness.engine import Engine

from watchd.errors import WatchError
from watchd.util.wire import render

DAY = 86400


@contextmanager
def lasting_engine():
    """A box and its engine for the tests of a module, which only read."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ccw-") as path:
        for name in list(os.environ):
            if name.startswith(("CLAUDE", "CODEX", "CCWATCH", "SANDBOX")):
                patch.delenv(name)
        patch.setenv("HOME", home := os.path.realpath(path))
        with Box(home) as box:
            yield box, Engine(box)


def ids(result):
    return [each["session_id"] for each in result["sessions"]]


def found(engine, query, **options):
    """The ids of the sessions, best first, from an answer that lacks nothing."""
    result = engine.call("search", query=query, **options)
    assert "incomplete" not in result
    return ids(result)


def matches(engine, query, **options):
    sessions = engine.call("search", query=query, **options)["sessions"]
    return [match for session in sessions for match in session["matches"]]


def snippets(engine, query, **options):
    return sorted(match["snippet"] for match in matches(engine, query, **options))


def marked(match):
    return [match["snippet"][start:end] for start, end in match["highlights"]]


def page(engine, session, **wanted):
    return engine.call("show", session=session, **wanted)


def texts(engine, session, **wanted):
    return [message["text"] for message in page(engine, session, **wanted)["messages"]]


def refusal(engine, method, **params):
    with pytest.raises(WatchError) as raised:
        engine.call(method, **params)
    return raised.value.as_json()


def fits(result):
    return len(render(result).encode()) <= 32 << 10


def ran(agent, command, output):
    agent.prompt()
    agent.result(agent.call(command), output)
    agent.finish()
    return agent


def entitle(claude, title):
    claude.write({"type": "ai-title", "aiTitle": title, "sessionId": claude.id})


def compact(agent, summary="The summary."):
    if agent.provider == "codex":
        agent.record("compacted", message=summary)
    else:
        agent.record("system", subtype="compact_boundary")
        agent.record("user", message={"role": "user", "content": summary}, isCompactSummary=True)


def aged(agent, seconds):
    agent.skew = -seconds
    return agent
