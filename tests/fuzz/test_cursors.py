"""A cursor that is mistyped, and one whose checksum is right and whose content is not."""

import json
from contextlib import suppress
from copy import deepcopy
from itertools import product
from unittest.mock import patch

import msgspec
import pytest
from fuzz.effort import fuzz
from fuzz.values import mutated, places_in, spliced
from harness import Box, ClaudeActor, CodexActor, works
from harness.engine import Engine
from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec.structs import replace
from providers.samples import SAMPLES, Sample
from watch.scenes import begin

from watchd.errors import CursorInvalid, WatchError
from watchd.util.wire import render
from watchd.watch.cursor import (
    _WHOLE,
    AnswerTarget,
    Cursors,
    HubTarget,
    PageProgress,
    SessionTarget,
    Watch,
    _seal,
)

ODD_PARTS = [
    *(None, True, 0, 1, 2, 3, -1, 255, 2**63 - 1, 2**63, 2**64 - 1, -(2**63), 1e308, -1.0),
    *(float("nan"), float("inf"), "", "\0", "claude", "codex", "pid", "cwd", "id"),
    *(b"", b"\0", b"\0short", b"\xff", b"a\0b", b"file:", b"x" * 5000, [], {}, {1: b"x"}),
]
PARTS = st.sampled_from(ODD_PARTS)
_FIRST_WORK_FIELD = 1 + SessionTarget.__struct_fields__.index("work")
ONE_OF_EACH = {name.partition("/")[0]: name for name in SAMPLES}.values()


@pytest.fixture(scope="module")
def armed(tmp_path_factory):
    """An engine, and the content of a cursor for each kind of target."""
    with Box(tmp_path_factory.mktemp("home")) as box:
        ids = [kind(box).turn().id for kind in (ClaudeActor, CodexActor)]
        for sample in map(Sample, ONE_OF_EACH):
            sample.lay_out(box)
            ids.append(sample.sessions[0]["id"])
        engine = Engine(box)
        cursors = [
            engine.arm(each, until=["done", "turn_end", "stalled"], phrase="x") for each in ids
        ]
        cursors += [
            engine.arm(channels=["a"]),
            engine.arm("cwd:.", until=["turn_end"], expect=True),
        ]
        cursors.append(
            engine.arm("0f0f0f0f-0000-4000-8000-000000000000", until=["turn_end"], expect=True)
        )
        engine.call("signal", channel="a", body="b")
        watches = [engine.local.portal.call(_watch_of, engine, cursor) for cursor in cursors]
        yield engine, cursors, [_plain(watch) for watch in watches]


async def _watch_of(engine, cursor):
    return await Cursors(engine.local.service._state).read(cursor)


def _plain(value):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value))


def look(engine, watch):
    """Only a result, or an error that ccwatch means to give."""
    cursor = _seal(_WHOLE + msgspec.msgpack.encode(watch))
    with patch("watchd.watch.waiting._OVERTIME_SECONDS", 0), suppress(WatchError):
        result = engine.call("wait", cursor=cursor, deadline=0)
        assert json.loads(render(result))["status"] in ("event", "waiting", "gap", "cursor_expired")


@fuzz(100)
@given(st.data(), spliced(*"Aa0_-=+/ ", most=2))
def test_any_slip_in_copying_is_noticed(armed, data, typed):
    engine, cursors, _ = armed
    cursor = data.draw(st.sampled_from(cursors))
    at = data.draw(st.integers(0, len(cursor)))
    slipped = cursor[:at] + typed + cursor[at + data.draw(st.integers(0, 2)) :]
    assume(slipped.strip() != cursor)
    with pytest.raises(CursorInvalid):
        engine.look(slipped)


@pytest.mark.parametrize(
    ("target", "stalled"),
    [
        ([1, "claude", b"\0short"], 0.0),
        ([1, "claude", b"id", b"", 0, b"", {}, False, b"/a\0b"], 0.0),
        ([2, "a", b"", 2**64 - 1], 0.0),
        ([3, "cwd", b"/a\0b"], 0.0),
        ([3, "pid", b"/", float("nan"), 1], 0.0),
        ([3, "pid", b"/", 1.0, 2**63], 0.0),
        ([2, "a"], float("nan")),
    ],
    ids=ascii,
)
def test_a_value_that_ccwatch_never_writes_is_refused(armed, target, stalled):
    content = msgspec.msgpack.encode([b"id", 1, [target], False, "", stalled])
    with pytest.raises(CursorInvalid):
        armed[0].look(_seal(_WHOLE + content))


@pytest.mark.parametrize("place", [b"file:", b"no/such/folder"])
def test_a_place_that_is_not_absolute_is_no_endless_search(box, place):
    watch = [b"id", 1, [[1, "claude", b"id", b"", 0, b"", {}, False, place]]]
    cursor = _seal(_WHOLE + msgspec.msgpack.encode(watch))
    assert box.run("wait", cursor, "--timeout", "0.2").returncode == 3


@fuzz(150)
@given(st.data())
def test_a_forged_watch_is_no_fault(armed, data):
    engine, _, watches = armed
    look(engine, data.draw(st.sampled_from(watches).flatmap(lambda each: mutated(each, PARTS))))


@pytest.fixture(scope="module")
def at_work(tmp_path_factory):
    """An engine, and watches on `done` that have a value in every field that it uses."""
    with Box(tmp_path_factory.mktemp("home")) as box:
        engine, watches = Engine(box), []
        for kind, is_over in ((ClaudeActor, False), (CodexActor, True)):
            agent = begin(kind(box))
            cursor = engine.arm(agent.id, until=["done"], all=True, fail_fast=True)
            works.start_job(agent, "command", "1")
            agent.finish()
            if is_over:
                agent.kill()
            watch = engine.local.portal.call(_watch_of, engine, cursor)
            [target] = watch.targets
            target = replace(target, process=target.work.holder)
            target = replace(target, already=(b"state",), predecessor=b"earlier")
            watches.append(_plain(replace(watch, targets=(target,), failures=(b"token",))))
        yield engine, watches


@pytest.mark.parametrize("number", range(2))
def test_forged_work_is_no_fault(at_work, number):
    """Each field with each odd value, as those of the right type are too few to meet by chance."""
    engine, watch = at_work[0], at_work[1][number]
    [target] = watch[2]
    fields = [(target, at) for at in range(_FIRST_WORK_FIELD, len(target))]
    fields += [(watch, at) for at in range(6, len(watch))]
    work, process = target[_FIRST_WORK_FIELD:][:2]
    fields += [*places_in(work), *places_in(process)]
    for (holder, at), part in product(fields, ODD_PARTS):
        if holder[at] == process[0] and part in (1, 2, 3, 255):
            continue  # Those processes are not this test's to look at.
        sound, holder[at] = holder[at], part
        look(engine, watch)
        holder[at] = sound


@pytest.mark.parametrize("kind", ["answer", "hub", "page"])
def test_a_forged_answer_hub_target_or_page_is_no_fault(armed, kind):
    engine, cursors, _ = armed
    engine.call("anchor_new")  # So that there is a store to ask.
    # The third from the end is on a channel, which has a signal to hand over.
    watch = engine.local.portal.call(_watch_of, engine, cursors[-3])
    changes = {
        "answer": {"targets": (AnswerTarget("msg_0123456789ab"),)},
        "hub": {"targets": (HubTarget("id@host"),)},
        "page": {"paging": PageProgress(b"token", 0, 1, True)},
    }
    watch = _plain(replace(watch, **changes[kind]))
    forged = watch[Watch.__struct_fields__.index("paging")] if kind == "page" else watch[2][0]
    for (holder, at), part in product(list(places_in(forged)), ODD_PARTS):
        sound, holder[at] = holder[at], part
        look(engine, watch)
        holder[at] = sound


@fuzz(150)
@given(st.data())
def test_a_forged_position_is_no_fault(armed, data):
    engine, _, watches = armed
    watch = deepcopy(data.draw(st.sampled_from(watches[:-3])))
    [target] = watch[2]
    position = data.draw(mutated(msgspec.msgpack.decode(target[3]), PARTS))
    target[3] = msgspec.msgpack.encode(position)
    look(engine, watch)
