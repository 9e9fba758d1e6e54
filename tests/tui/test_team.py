"""What the list says of a team."""

from harness.replay import failed_run, replay
from harness.tui import viewing
from shell.test_ps import blocked
from shell.test_ps_team import SCRIPT
from watch.scenes import begin, deadlock


async def test_real_agents_that_have_ended_show_their_outcomes_and_a_failure_its_cause(box):
    failed_run(box, "claude")
    replay(box, "codex/kill-mid-turn", ago=30)
    replay(box, "codex/plain-headless", ago=60)
    async with viewing((130, 24)) as viewer:
        await viewer.sees("▌ ✗ claude", "■ codex", "✓ codex", "ended (failed)", "API Error: 400")
        assert "interrupted" in viewer.line_with("■ codex")


async def test_a_key_shows_all_that_is_asked(box):
    blocked(box, SCRIPT)
    async with viewing((120, 24)) as viewer:
        await viewer.sees("part-1.tar", "… w shows the whole", without=["rm -rf ~"])
        await viewer.press("w")
        await viewer.sees("What it asks")
        await viewer.press("end")
        await viewer.sees("rm -rf ~")


async def test_a_row_has_name_task_and_branch(box, claude):
    (box.cwd / ".git").mkdir()
    (box.cwd / ".git" / "HEAD").write_text("ref: refs/heads/fix/login\n")
    claude.launch(name="api", nameSource="user").turn(prompt="Fix the login").turn(prompt="yes")
    async with viewing() as viewer:
        await viewer.sees("api · Fix the login", "app (fix/login)")


async def test_a_deadlock_is_shown_with_titles(box, claude, codex, monkeypatch):
    monkeypatch.delenv("CCWATCH_NO_DAEMON")  # Only the daemon sees others' waits.
    deadlock(box, begin(claude, "Hen"), begin(codex, "Egg"))
    async with viewing((160, 24)) as viewer:
        await viewer.sees("“Hen” waits for “Egg”")
