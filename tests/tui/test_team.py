"""What the list says of a team."""

from harness.replay import asking, failed_run, replay, teammate, wait_for_each_other
from harness.tui import viewing


async def test_real_agents_that_have_ended_show_their_outcomes_and_a_failure_its_cause(box):
    failed_run(box, "claude")
    replay(box, "codex/kill-mid-turn", ago=30)
    replay(box, "codex/plain-headless", ago=60)
    async with viewing((130, 24)) as viewer:
        await viewer.sees("▌ ✗ claude", "■ codex", "✓ codex", "✗ ended (failed)", "API Error: 400")
        assert "interrupted" in viewer.line_with("■ codex")


async def test_a_key_shows_all_that_is_asked(box):
    asking(box, "claude")
    async with viewing((120, 24)) as viewer:
        await viewer.sees("part-1.tar", "… w shows the whole", without=["rm -rf build"])
        await viewer.press("w")
        await viewer.sees("What it asks")
        await viewer.press("end")
        await viewer.sees("} && rm -rf build")


async def test_a_row_has_name_task_and_branch_and_why_its_turn_failed(box):
    teammate(box, "claude", "failed"), teammate(box, "codex", "end", ago=60)
    async with viewing((130, 24)) as viewer:
        await viewer.sees("api · Demo session", "app (fix/login)", "400 No such model.")
        await viewer.sees("db · Fix the schema.", "app (fix/schema)")


async def test_a_deadlock_is_shown_with_titles(box, monkeypatch):
    monkeypatch.delenv("CCWATCH_NO_DAEMON")  # Only the daemon sees others' waits.
    wait_for_each_other(box, *(teammate(box, x, "tool running") for x in ("claude", "codex")))
    async with viewing((200, 24)) as viewer:
        await viewer.sees("“api · Demo session”", "“db · Fix the schema.", "” waits for “")
