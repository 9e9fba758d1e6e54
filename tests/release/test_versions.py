"""This version keeps what each release wrote, and all that each offered."""

import copy
from contextlib import ExitStack
from typing import NamedTuple, get_args
from unittest.mock import patch

import anyio
import pytest
from harness.postgres import Postgres
from harness.web import Site
from release.history import HUB_WATCH, WATCH_IN_MID_WORK, WATCH_ON_MESSAGES
from release.kept import VERSIONS, Kept, ask, losses
from release.kept_hub import ask_hub
from release.surface import gone

from ccwatch_cli import app
from ccwatch_cli.output import Exit
from ccwatch_cli.web.app import ROUTES
from ccwatch_mcp.server import TOOLS
from watchd import __version__
from watchd.settings import config
from watchd.watch.cursor import Cursors, Target

RELEASES = sorted(folder.name for folder in VERSIONS.glob("[0-9]*"))


class Visit(NamedTuple):
    kept: Kept
    answers: list
    prompt: str
    tokens: tuple


def upgraded(question, release):
    """The question after the upgrade steps in CHANGELOG.md, each of which is an intended change."""
    command = question["command"]
    if release == "0.1.0" and command[:2] == ["wait", "on"] and "--until" not in command:
        # The default condition was `turn_end`, and is `done`.
        return question | {"command": [*command, "--until", "turn_end"]}
    return question


@pytest.fixture(scope="module", params=RELEASES)
def visit(request):
    kept = Kept(request.param)
    with kept.opened() as (box, sleeper):
        token = (box.state / "web-token").read_text().strip()
        answers = ask(box, [upgraded(each, request.param) for each in kept.read("answers")])
        box.json("signal", "alarm", "Get up")
        return Visit(kept, answers, sleeper.receive(), (token, Site(box).token))


def test_this_version_has_a_folder():
    assert __version__ in RELEASES, "Run `make fixtures`."


def test_its_stores_and_cursors_give_the_same_answers(visit):
    assert list(losses(visit.kept.read("answers"), visit.answers)) == []


def test_its_pending_wake_is_carried_out(visit):
    assert visit.kept.read("cursors")["a wake's"] in visit.prompt.split()


def test_its_hub_cursor_means_the_same(visit):
    assert anyio.run(Cursors(None).read, visit.kept.read("cursors")["a hub's"]) == HUB_WATCH


@pytest.mark.parametrize("release", RELEASES[1:])
def test_its_cursor_in_mid_work_means_the_same(release):
    cursor = Kept(release).read("cursors")["work in every state"]
    assert anyio.run(Cursors(None).read, cursor) == WATCH_IN_MID_WORK
    assert (
        anyio.run(Cursors(None).read, Kept(release).read("cursors")["messages"])
        == WATCH_ON_MESSAGES
    )


@pytest.mark.parametrize("release", RELEASES)
def test_its_hub_gives_the_same_answers(release):
    then = (kept := Kept(release)).read("hub-answers")
    with Postgres() as postgres:
        assert list(losses(then, ask_hub(kept, postgres, then))) == []


def test_its_web_token_stays(visit):
    assert visit.tokens[0] == visit.tokens[1]


def test_nothing_that_it_offered_has_gone(visit):
    assert gone(visit.kept, visit.answers) == []


def test_this_version_s_cursors_use_every_field_of_every_kind_of_target():
    texts = [text for text in Kept(__version__).read("cursors").values() if len(text) > 40]
    watches = [anyio.run(Cursors(None).read, text) for text in texts]
    structs = [each for watch in watches for each in (watch, *watch.targets)]
    used = {(type(x), name) for x in structs for name in x.__struct_fields__ if getattr(x, name)}
    kinds = (type(watches[0]), *get_args(Target))
    unused = {(kind, name) for kind in kinds for name in kind.__struct_fields__} - used
    assert not unused, "Add a cursor to history.py, and run `make fixtures`."


def test_a_lost_or_changed_answer_is_noticed_and_an_added_field_is_not(visit):
    then, now = visit.kept.read("answers"), copy.deepcopy(visit.answers)
    about = {each["about"]: each for each in now}
    about["anchor list --json"]["result"]["anchors"].pop()
    about["the cursor for a channel"]["result"]["events"][0] |= {"body": "Blue", "new": 1}
    about["the cursor for a gap"]["exit"] = 0

    assert [loss.partition(" was ")[0] for loss in losses(then, now)] == [
        "the cursor for a channel: result.events[0].body",
        "the cursor for a gap: exit",
        "anchor list --json: result.anchors",
    ]


@pytest.fixture
def remove():
    """The key goes back in its old place, since the reference's test depends on the order."""
    with ExitStack() as stack:
        yield lambda table, key: stack.enter_context(patch.dict(table)).pop(key)


def test_each_kind_of_removal_is_noticed(visit, monkeypatch, remove):
    serve = app.ccwatch.get_command(None, "serve")
    monkeypatch.setattr(serve, "params", [each for each in serve.params if each.name != "port"])
    remove(app._COMMANDS, "demo")
    monkeypatch.setattr(Exit, "TIMEOUT", 5)
    remove(TOOLS, "list_sources")
    arguments = TOOLS["send_session_signal"].arguments
    schema = arguments.input_schema() | {"required": ["channel", "body", "from_session_id"]}
    del schema["properties"]["idempotency_key"]
    monkeypatch.setattr(arguments, "input_schema", lambda: schema)
    monkeypatch.setattr("release.surface.ROUTES", [x for x in ROUTES if x.path != "/mcp"])
    remove(config._KEYS["tui"], "theme")
    answers = copy.deepcopy(visit.answers)
    for answer in answers:
        answer["result"].pop("gap_reason", None)

    assert gone(visit.kept, answers) == [
        "command ccwatch demo",
        "command ccwatch serve --port",
        "command ccwatch serve --port is optional",
        "exit 2 TIMEOUT",
        "field wait: .gap_reason",
        "route POST /mcp",
        "setting tui.theme",
        "tool list_sources",
        "tool list_sources is read-only",
        "tool send_session_signal from_session_id is optional",
        "tool send_session_signal idempotency_key",
        "tool send_session_signal idempotency_key is optional",
    ]
