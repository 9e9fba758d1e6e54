"""Pictures of every view, on a made-up team. The README's is live-light-wide.png.

PYTHONPATH=tests .venv/bin/python tests/web/screenshots.py FOLDER
"""

import os
import random
import sys
import tempfile
import time
from itertools import product

from harness import Box, ClaudeActor, CodexActor
from harness.recordings import install
from harness.replay import name_as_worker
from harness.web import Site, chromium

SIZES = {"wide": {"width": 1280, "height": 760}, "phone": {"width": 390, "height": 800}}
BRANCHES = {"shop": "release-2.4", "docs": "main", "payments": "fix/double-charge"}
ANSWER = """The retry sends a **new idempotency key** each time, so a timeout can charge twice.

```python
def charge(order: Order, attempts: int = 3) -> Receipt:
    key = f"order-{order.id}"  # The same for every attempt.
    return retry(lambda: gateway.charge(order.total, key=key), attempts)
```

| Case | Before | After |
|---|--:|--:|
| Timeout, then retry | 2 charges | 1 charge |

I added `test_retry_reuses_key`, and all 214 tests pass."""

_chance = random.Random(3)


def worker(box, kind, project, task, answer):
    """It has had some turns over the last hour, and is in the middle of another."""
    ((cwd := box.home / project) / ".git").mkdir(parents=True, exist_ok=True)
    (cwd / ".git" / "HEAD").write_text(f"ref: refs/heads/{BRANCHES[project]}\n")
    agent = kind(box, cwd=cwd).launch()
    agent.skew = -_chance.uniform(2000, 3500)
    while agent.skew < -900:
        agent.prompt(task)
        agent.result(agent.call("rg -n idempotency src/"), "src/pay.py:41: key = uuid4()")
        agent.result(agent.call("pytest -q"), "214 passed in 9.31s")
        agent.skew += _chance.uniform(90, 420)
        agent.finish(ANSWER)
        agent.skew += _chance.uniform(60, 260)
    agent.skew = -_chance.uniform(130, 210)
    agent.prompt(task)
    agent.say(answer)
    agent.skew = -_chance.uniform(60, 120)
    if kind is ClaudeActor:
        announce(agent, "busy")
    return agent


def announce(agent, status, waiting_for=None):
    since = round((time.time() + agent.skew) * 1000)
    agent.announce(status, waiting_for, statusUpdatedAt=since, startedAt=since - 4_000_000)


def stage(box):
    lead, blocked, reviewer, docs, done = (
        worker(box, *each)
        for each in (
            (ClaudeActor, "shop", "Lead the 2.4 release", "Waiting for both workers to finish."),
            (ClaudeActor, "shop", "Migrate orders to the new schema", "The migration is ready."),
            (CodexActor, "shop", "Review the checkout changes", "Reading the retry logic next."),
            (CodexActor, "docs", "Update the API reference", "Regenerating 38 endpoint pages."),
            (ClaudeActor, "payments", "Fix the double charge on retry", "Running the tests."),
        )
    )
    for name, agent in (("schema", blocked), ("review", reviewer), ("docs", docs), ("pay", done)):
        name_as_worker(box, agent, name, agent.process.pid)
    blocked.call("pg_dump shop > before.sql &&\nalembic upgrade head")
    failed = worker(box, CodexActor, "docs", "Translate the guide", "Starting on chapter 3.")
    failed.fail("You have hit your usage limit.")
    failed.leave()
    announce(blocked, "waiting", "permission prompt")
    done.finish("Every attempt now shares one idempotency key. All 214 tests pass.")
    announce(done, "idle")
    box.run("signal", "release", "Payments fix is merged.", env=done.env)
    box.run("signal", "review", "Two comments on checkout.py, neither blocking.", env=reviewer.env)
    box.start("wait", "on", reviewer.id, docs.id, "--until", "idle", "--all", env=lead.env)
    box.start("wait", "on", "--channel", "release", env=docs.env)
    box.run("bookmark", "save", done.id, "--tag", "payments", "--tag", "post-mortem")
    box.run("bookmark", "save", reviewer.id, "--tag", "review")
    box.run("bookmark", "delete", reviewer.id)
    box.await_waits(2)
    return {
        "live": "/",
        "search": "/search?q=idempotency+key",
        "reader": f"/sessions/{done.id}?around=1",
        "edit": f"/sessions/{install(box, 'reader/claude_edit')}?around=5",
        **{
            name: f"/sessions/{install(box, f'claude/{name}')}"
            for name in ("api-error", "rewind", "fork", "subagent")
        },
        "saved": f"/saved/{done.id}",
        "deleted": f"/saved/{reviewer.id}?deleted=1",
        "filtered": "/search?q=idempotency&provider=claude&project=pay",
        "available": f"/available/{docs.id}",
        "empty": "/search?q=zebra",
    }


def main(folder):
    with (
        tempfile.TemporaryDirectory(prefix="ccw-") as home,
        Box(os.path.realpath(home)) as box,
        chromium(home) as browser,
    ):
        views, site = stage(box), Site(box)
        for size, scheme in product(SIZES, ("light", "dark")):
            page = browser.new_page(viewport=SIZES[size], color_scheme=scheme)
            for name, path in views.items():
                page.goto(site.link(path))
                page.screenshot(path=f"{folder}/{name}-{scheme}-{size}.png")
            page.close()


if __name__ == "__main__":
    main(sys.argv[1])
