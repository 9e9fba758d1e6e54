"""Draws docs/images/tui.png from made-up sessions: `PYTHONPATH=tests python -m tui.screenshot`."""

import asyncio
import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import Box, ClaudeActor, CodexActor
from harness.replay import name_as_worker
from harness.tui import viewing
from playwright.async_api import async_playwright

MINUTE, HOUR, DAY = 60, 3600, 86400
ANSWER = """\
The test fails because two requests refresh the same token at once.

## What I changed

- `refresh()` now takes a lock for each account
- The second caller reuses the first one's token

```python
async def refresh(account: Account) -> Token:
    async with locks[account.id]:
        return account.token if account.is_fresh else await renew(account)
```

All 214 tests pass, 50 times in a row."""
EARLIER = (
    ("shop", "Why is the login test flaky?", ANSWER, 50 * MINUTE),
    ("billing", "Round VAT per line, not per invoice", "Totals now match the ledger.", 2 * HOUR),
    (
        "infra",
        "Move the nightly backup to the new bucket",
        "The token needs write access.",
        5 * HOUR,
    ),
    ("shop", "Profile the product page", "One query ran for each image.", 7 * HOUR),
    ("docs", "Write the upgrade guide for 3.0", "It covers the new token format.", DAY),
    ("billing", "Make the webhook handler idempotent", "A repeat now changes nothing.", DAY),
    ("infra", "Find out why the deploy takes 20 minutes", "The cache key changed.", 2 * DAY),
    ("shop", "Replace the date picker", "It works by keyboard too.", 3 * DAY),
    ("mobile", "Keep the cart when the app is offline", "Expired tokens wait to sync.", 4 * DAY),
    ("docs", "Check every link in the API reference", "Nine were dead.", 6 * DAY),
    ("billing", "Export invoices as CSV", "The export streams.", 8 * DAY),
    ("mobile", "Fix the crash on rotating the scanner", "The camera is released.", 11 * DAY),
    ("infra", "Alert on queue age, not queue length", "The rule is live.", 15 * DAY),
    ("shop", "Add filters to the order history", "By date and by status.", 19 * DAY),
    ("docs", "Translate the quick start into German", "Done.", 23 * DAY),
)


def stage(box):
    def actor(kind, project, age):
        (folder := box.home / "code" / project).mkdir(parents=True, exist_ok=True)
        agent = kind(box, cwd=folder)
        agent.skew = -age
        return agent

    earlier = [
        actor(CodexActor if number % 3 == 1 else ClaudeActor, project, age).turn(answer, prompt)
        for number, (project, prompt, answer, age) in enumerate(EARLIER)
    ]
    blocked = actor(ClaudeActor, "shop", 2 * MINUTE)
    plan = "I will add the column as nullable, fill it in batches, and then make it required."
    blocked.turn(plan, "Add a currency to orders")
    blocked.prompt("Good. Try it on staging first.")
    blocked.say("The migration passes locally. Now for staging.")
    blocked.call("alembic -x env=staging upgrade head")
    blocked.launch("waiting", waiting_for="permission prompt")
    name_as_worker(box, blocked, "schema", blocked.process.pid)
    actor(CodexActor, "billing", 0).launch().prompt("Review the refund changes")
    actor(ClaudeActor, "infra", 40).launch("busy").prompt("Upgrade Postgres to 17")
    actor(ClaudeActor, "shop", 9 * MINUTE).turn("Done.", "Speed up the search index").launch()
    blocked.path.write_text(blocked.path.read_text().replace("scripted-model", "opus"))
    for agent in earlier[0], earlier[5]:
        box.run("bookmark", "save", agent.id)


@contextmanager
def staged():
    with tempfile.TemporaryDirectory(prefix="ccw-") as home, Box(os.path.realpath(home)) as box:
        stage(box)
        os.environ.clear()
        os.environ.update(box.env)
        os.chdir(box.home / "code" / "shop")
        yield box


async def photograph(svg, path):
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # They would be fetched.
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path="/usr/bin/chromium")
        page = await browser.new_page(offline=True, viewport={"width": 1600, "height": 900})
        await page.set_content(svg.replace("Fira Code", "DejaVu Sans Mono"))
        await page.locator("svg").screenshot(path=path, omit_background=True)
        await browser.close()


async def draw(path):
    async with viewing((124, 24)) as viewer:
        await viewer.sees("alembic", "★", "passes locally")
        svg = viewer.app.export_screenshot()
    await photograph(svg, path)


if __name__ == "__main__":
    target = Path(__file__).resolve().parents[2] / "docs" / "images" / "tui.png"
    with staged():
        asyncio.run(draw(target))
