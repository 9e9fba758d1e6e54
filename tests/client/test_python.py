"""The Python API, and the examples of docs/python.md as they are written."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from harness import ClaudeActor, until
from harness.conditions import NO_DAEMON
from harness.recipes import blocks_under
from watch.scenes import begin, finish

import watchd
from watchd.errors import InvalidArgument, Unavailable


def start_example(box, heading, *arguments, env=None):
    [code] = blocks_under(heading, "docs/python.md")
    return box.start_program([sys.executable, "-c", code, *arguments], env=env)


def output_of(program):
    lines = list(iter(program.line, None))
    assert (program.code(), program.process.stderr.read()) == (0, b"")
    return "".join(lines)


def test_the_first_call_starts_the_daemon_and_a_wait_outlives_it(box, claude):
    program = start_example(box, "Wait for a session", begin(claude).id)
    box.await_waits(1)
    box.kill_daemon()
    finish(claude, "All 12 tests pass.")
    assert output_of(program) == "done completed All 12 tests pass.\n"


@pytest.mark.parametrize("env", [{}, NO_DAEMON], ids=["daemon", "in process"])
@pytest.mark.parametrize(
    ("heading", "expected"),
    [("Signals", "started\npassed\n"), ("Errors", "not_found\n"), ("asyncio", "green\n")],
)
def test_an_example_prints_what_it_should(warm_box, heading, expected, env):
    assert output_of(start_example(warm_box, heading, env=env)) == expected


def test_searching_and_reading(box, claude):
    claude.launch().turn("The port was closed.", prompt="Why ECONNREFUSED?")
    program = start_example(box, "Search and read", env=NO_DAEMON)
    assert output_of(program) == "claude The port was closed.\n1 live\n"


def test_tail_reports_events(box, claude):
    program = start_example(box, "Progress, and `tail`")
    box.await_clients(1)
    claude.turn()
    assert program.line() == f"{claude.id} turn_end\n"


@pytest.fixture(params=["daemon", "in process"])
def count_waits(request, box, monkeypatch):
    """Takes a blocking client, and gives how many waits are under way wherever it has them run."""
    if request.param == "daemon":
        return lambda client: box.daemon_status().get("waits")
    monkeypatch.setenv("CCWATCH_NO_DAEMON", "1")
    return lambda client: client.engine().service.under_way["wait"]


def test_async_calls_run_at_once_and_cancelling_ends_them(count_waits):
    async def main():
        async with watchd.aconnect() as client:

            async def await_waits(count):
                await asyncio.to_thread(
                    until, lambda: count_waits(client._client) == count, "waits"
                )

            armed = await asyncio.gather(*(client.arm(channels=f"c{n}") for n in range(50)))
            first, *others = [asyncio.create_task(client.wait(each)) for each in armed]
            await await_waits(50)
            await client.signal("c0", "one")
            assert (await first)["events"][0]["body"] == "one"
            for each in others:
                each.cancel()
            await await_waits(0)
            await client.signal("c1", "later")
            assert (await client.wait(armed[1], 0))["events"][0]["body"] == "later"

    asyncio.run(main())


def test_threads_share_a_client(count_waits):
    with watchd.connect() as client, ThreadPoolExecutor(3) as pool:
        armed = client.arm(channels=["a"])
        waits = [pool.submit(client.wait, armed["cursor"], 60) for _ in range(3)]
        until(lambda: count_waits(client) == 3, "three waits")
        client.signal("a", "hello")
        assert [each.result()["events"][0]["body"] for each in waits] == ["hello"] * 3


def test_closing_ends_the_calls_under_way_and_refuses_later_ones(count_waits):
    with ThreadPoolExecutor(1) as pool:
        with watchd.connect() as client:
            wait = pool.submit(client.wait, client.arm(channels=["a"]), 60)
            until(lambda: count_waits(client) == 1, "a wait")
        for call in (wait.result, client.ps):
            with pytest.raises(Unavailable, match="closed"):
                call()


def test_a_program_ends_though_it_never_closes_its_client(box):
    code = "import watchd; client = watchd.connect(); print(client.signal('a', 'b')['channel'])"
    assert output_of(box.start_program([sys.executable, "-c", code], env=NO_DAEMON)) == "a\n"


FORKING = """
import os, watchd
with watchd.connect() as client:
    client.ps()
    if not os.fork():
        try:
            client.ps()
        except watchd.WatchError as error:
            print(error.code, flush=True)
        os._exit(0)
    os.wait()
    print(client.ps()["sessions"])
"""

OUT_OF_DESCRIPTORS = """
import asyncio, resource, watchd
from contextlib import suppress
async def main():
    async with watchd.aconnect() as client:
        await client.ps()
        held = []
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        with suppress(OSError):
            while True:
                held.append(open("/dev/null"))
        for _ in range(3):  # There is none for the pipe, and then none for the socket.
            try:
                await client.ps()
            except watchd.WatchError as error:
                print(error.code)
            held.pop().close()
        held.clear()
        await client.ps()
        print(client._client._engine)
asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [(FORKING, "unavailable\n[]\n"), (OUT_OF_DESCRIPTORS, "unavailable\n" * 3 + "None\n")],
    ids=["after a fork", "out of descriptors"],
)
def test_a_call_that_cannot_be_made_has_an_errors_code(box, code, expected):
    assert output_of(box.start_program([sys.executable, "-W", "ignore", "-c", code])) == expected


def test_paths_times_and_collections_are_understood(box, claude):
    claude.turn("The port was closed.")
    with watchd.connect() as client:
        armed = client.arm({claude.path}, channels=(x for x in "a"), stalled=timedelta(hours=1))
        assert [x.get("session_id") or x["channel"] for x in armed["targets"]] == [claude.id, "a"]
        assert client.wait(client.arm(channels="b"), timedelta(0))["status"] == "waiting"
        assert client.list(after=timedelta(days=1))["total"] == 1
        assert client.list(before=date(2020, 1, 1))["total"] == 0


def test_now_is_the_moment_of_the_call_and_not_the_programs_start(box, monkeypatch):
    monkeypatch.setenv("CCWATCH_NO_DAEMON", "1")
    monkeypatch.setattr("watchd.watch.resolve.START_UP_SECONDS", 0)
    agent = finish(begin(ClaudeActor(box)), "An old answer.")
    with watchd.connect() as client:
        armed = client.arm(f"pid:{agent.process.pid}")
        finish(begin(agent), "A new answer.")
        assert client.wait(armed, 30)["events"][0]["excerpt"] == "A new answer."


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda client: client.search("x", limit=0), "1 to 1,000"),
        (lambda client: client.search("x", mode="loose"), "mode"),
        (lambda client: client.signal("a", 5), "body"),
        (lambda client: client.signal("a", b"bytes"), "body"),
        (lambda client: client.arm([1234]), "sessions"),
        (lambda client: client.wait("cursor", "soon"), "not a duration"),
    ],
)
def test_a_wrong_argument_is_named(engine, call, words):
    with pytest.raises(InvalidArgument, match=words):
        call(engine.client)
