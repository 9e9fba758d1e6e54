"""The web UI's Live view follows a team of real agents."""

import re
import sys
from pathlib import Path

import pytest
import rig
from harness.web import CHROMIUM, Site, chromium
from live.steps import ANSWER, GATED, PATIENCE, at_work, in_a_repository
from playwright.sync_api import expect


@pytest.fixture
def page(world):
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH. On Debian: apt-get install chromium")
    (home := world.root / "browser").mkdir()
    with chromium(home) as browser:
        yield browser.new_page()


@pytest.mark.timeout(400)
def test_the_live_view_follows_a_team_through_a_failure_and_a_kill(world, box, claude, codex, page):
    def shows(group, session, pattern):
        card = page.locator(f"#{group} #s-{session}")
        expect(card).to_contain_text(re.compile(pattern, re.DOTALL), timeout=PATIENCE * 1000)

    in_a_repository(world)
    probe = Path(rig.__file__).with_name("probe_mcp.py")
    claude.add_mcp_server("probe", [sys.executable, str(probe), str(world.root / "mcp.log")])
    claude.approved_tools["probe"] = []
    page.goto(Site(box).link())

    codex.configure()
    options = "--name", "tests", "--worktree=fix/tests", "--no-wait", "--json"
    box.json("run", *options, "--", *codex.headless_command(GATED), env=codex.env)
    world.requested(GATED)
    [finishing] = [row["session_id"] for row in box.json("ps", "--json")["sessions"]]
    _, failing = at_work(claude, "Deploy. [[gate work]] [[http 400 No such model.]]")
    doomed, killed = at_work(codex, "Migrate. [[gate never]]")
    echo = 'Echo. [[gate work]] [[mcp probe.echo {"text": "pong"}]]'
    _, asking = at_work(claude, echo, headless=False)
    shows("running", finishing, "tests · Run the tests.*fix/tests")
    for session in (failing, killed, asking):
        shows("running", session, "running")

    world.model.gate("work").set()
    doomed.kill()
    shows("blocked", asking, "permission")
    # Now and then Claude Code asks before it has written the call, and then nothing names it.
    [transcript] = world.home.glob(f".claude/projects/*/{asking}.jsonl")
    if '"name":"mcp__probe__echo","input":' in transcript.read_text():
        shows("blocked", asking, r"mcp__probe__echo\s+text: pong")
    shows("exited", finishing, f"tests · Run the tests.*completed.*{ANSWER}.*fix/tests")
    shows("exited", failing, "failed.*400 No such model")
    shows("exited", killed, "Migrate.*interrupted")
    assert [row["session_id"] for row in box.json("ps", "--json")["sessions"]] == [asking]

    page.locator(f"#s-{failing} rect.failed").click()
    expect(page.locator(".found")).to_contain_text("Deploy.", timeout=PATIENCE * 1000)
