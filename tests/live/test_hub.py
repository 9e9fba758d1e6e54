"""Real agents on two machines, which have nothing in common but a PostgreSQL."""

import json

import pytest
from harness import until
from harness.box import Box
from harness.fleet import Fleet
from harness.mcp import McpClient
from harness.postgres import Postgres
from live.conftest import another_world, with_ccwatch
from live.steps import ANSWER, GATED, PATIENCE, QUICK, at_work, sessions_of, shown
from live.test_each_other import calling, waiting_on
from live.test_wakes import prompts_in, wakes
from rig import Codex
from watch.scenes import only


@pytest.fixture
def build(box):
    """The other machine, with its own home, daemon and model. ``box`` joins as the laptop."""
    with (
        Postgres() as postgres,
        Fleet(postgres) as fleet,
        another_world() as world,
        Box(world.home, world.cwd, world.env) as build,
    ):
        build.codex = with_ccwatch(Codex, world)
        for name, machine in (("laptop", box), ("build", build)):
            machine.json("hub", "join", fleet.url, "--name", name, "--yes", "--json")
        McpClient(box).call("list_sources")  # Or Claude may begin before its tools have loaded.
        yield build


def test_claude_waits_on_a_codex_elsewhere_and_gets_its_answer(world, box, claude, build):
    build.codex.configure()
    run = "run", "--name", "tests", "--no-wait", "--json", "--"
    build.json(*run, *build.codex.headless_command(GATED), env=build.codex.env)
    build.codex.world.requested(GATED)
    until(lambda: "tests · Run the tests." in box.run("ps", "--hub").stdout, "its name", PATIENCE)
    [session] = sessions_of(build.codex)
    at_home = build.arm(session, "--until=turn_end")
    terminal = claude.interactive()
    terminal.send(
        prompt := calling("wait_for_session", session_id=f"{session}@build", until="turn_end")
    )
    armed = shown(world, prompt, step=1)
    assert (armed["status"], armed["targets"][0]["state"]) == ("armed", "running")
    box.json("wait", "on", claude.transcripts()[0], "--until", "idle")

    terminal.send(prompt := waiting_on(armed["cursor"]))
    box.await_waits(1)
    build.codex.world.model.gate("work").set()

    ended = only(shown(world, prompt, step=1), "event_id", "host", "provider", "outcome", "excerpt")
    event_id = only(build.json("wait", at_home), "event_id")
    assert ended == (event_id, "build", "codex", "completed", ANSWER)


def test_claude_is_woken_when_a_codex_elsewhere_finishes(world, box, claude, build):
    _, session = at_work(build.codex)
    cursor = box.arm(f"{session}@build", "--until=turn_end")
    request = f"[[mcp ccwatch.request_wake {json.dumps({'cursor': cursor})}]]"
    claude.interactive().send(f"Sleep. {request} [[say Asleep.]]")
    [wake] = until(lambda: wakes(box), "the wake", 90)
    own = wake["session_id"]
    asleep = box.json("wait", "on", own, "--until=turn_end", "--since=prompt", "--timeout=50")
    assert only(asleep, "excerpt") == "Asleep."
    assert not any(map(prompts_in, world.model.exchanges))

    build.codex.world.model.gate("work").set()

    box.json("wait", asleep["cursor"], "--timeout", "50")
    assert [each["status"] for each in wakes(box)] == ["delivered"]
    assert max(map(prompts_in, world.model.exchanges)) == 1
    assert only(box.json("wait", cursor), "host", "excerpt") == ("build", ANSWER)


def test_done_follows_a_claude_elsewhere_through_clear_to_its_death(box, claude, build):
    terminal, session = at_work(claude, headless=False)
    cursor = build.arm(f"{session}@laptop")
    claude.world.model.gate("work").set()
    first = build.json("wait", cursor)
    assert only(first, "kind", "host", "excerpt") == ("done", "laptop", ANSWER)
    at_home = box.start("wait", box.arm(session))
    terminal.send("/clear")
    terminal.send(QUICK)
    fields = "event_id", "session_id", "predecessor_id", "outcome", "excerpt"
    second = build.json("wait", first["cursor"])
    assert only(second, *fields) == only(at_home.result(PATIENCE), *fields)
    assert only(second, "predecessor_id") == session
    terminal.kill()
    assert only(build.json("wait", second["cursor"]), "outcome") == "gone"
