"""Indexing a new session takes no look at the old ones, whatever the agent."""

import json
import os
import shutil
from uuid import uuid4

import anyio
import pytest
from harness import ClaudeActor, CodexActor
from harness.conditions import linux_only
from index.test_edits import with_side_file

from watchd.discovery.registry import ProviderRegistry
from watchd.index.ingest.indexer import Indexer
from watchd.model import Caller
from watchd.settings.paths import Home
from watchd.tail.notify import Notifier

pytestmark = [pytest.mark.anyio, linux_only]

OLD = 12
AT = "2026-01-01T00:00:00.000Z"
TEXT = [{"type": "text", "text": "Go."}]


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in records))


def claude(box, name):
    with_side_file(ClaudeActor(box, name, cwd=box.home / name))


def codex(box, name):
    CodexActor(box, name, day=f"2026/01/{int(name[:4], 16)}").turn()


def custom(box, name):
    ClaudeActor(box, name, root=box.home / "mine").turn()


def copilot(box, name):
    start = {"type": "session.start", "data": {"sessionId": name}}
    prompt = {"type": "user.message", "data": {"content": "Go."}}
    write(box.home / f".copilot/session-state/{name}/events.jsonl", start, prompt)


def cursor(box, name):
    path = box.home / f".cursor/projects/app/agent-transcripts/{name}/{name}.jsonl"
    write(path, {"role": "user", "message": {"content": TEXT}})


def gemini(box, name):
    path = box.home / f".gemini/tmp/app/chats/session-2026-01-01T00-00-{name[:8]}.jsonl"
    prompt = {"id": "1", "timestamp": AT, "type": "user", "content": "Go."}
    write(path, {"sessionId": name, "projectHash": "a"}, prompt)


def pi(box, name):
    path = box.home / f".pi/agent/sessions/--app--/2026-01-01T00-00-00-000Z_{name}.jsonl"
    prompt = {"type": "message", "id": "1", "message": {"role": "user", "content": TEXT}}
    write(path, {"type": "session", "version": 3, "id": name}, prompt)


@pytest.fixture
def looks(monkeypatch):
    """The paths that are listed, opened or asked about."""
    paths = []

    def noting(call):
        return lambda path, *rest, **more: paths.append(str(path)) or call(path, *rest, **more)

    for name in ("stat", "lstat", "scandir", "open"):
        monkeypatch.setattr(os, name, noting(getattr(os, name)))
    return paths


@pytest.mark.parametrize("begin", [claude, codex, copilot, cursor, custom, gemini, pi])
async def test_a_session_comes_and_goes(box, begin, looks, monkeypatch):
    monkeypatch.setattr("watchd.system.events.reports_all", lambda _: True)
    monkeypatch.setattr("watchd.index.ingest.indexer._START_SECONDS", 0)
    box.state.mkdir(mode=0o700, exist_ok=True)
    settings = f'[agents.mine]\nformat = "claude"\nsessions = "{box.home}/mine/projects/*/*.jsonl"'
    (box.state / "config.toml").write_text(settings)
    new, *old = (str(uuid4()) for _ in range(1 + OLD))
    for name in old:
        begin(box, name)
    registry = ProviderRegistry(home := Home(box.state))
    roots = registry.default_roots(Caller(home=str(box.home), cwd=str(box.cwd)))
    providers = registry.at(each for each in roots if each.is_present)

    async def changed():
        await indexer.catch_up(providers).wait()
        assert indexer.failure is None
        return indexer.changes.take()

    def is_present():
        with indexer.database.reading() as db:
            return [each.is_present for each in db.documents(f"name = '{new}'")]

    async with anyio.create_task_group() as tasks:
        await tasks.start((indexer := Indexer(home, Notifier(tasks), tasks)).serve, None)
        while await changed() != set():
            pass
        looks.clear()
        begin(box, new)
        assert await changed() == {new}
        assert [path for path in looks if any(name[:8] in path for name in old)] == []
        assert is_present() == [True]

        for path in sorted(box.home.rglob(f"*{new[:8]}*"), reverse=True):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        await changed()
        assert is_present() == [False]
        tasks.cancel_scope.cancel()
    indexer.close()
