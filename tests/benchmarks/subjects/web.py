"""The web UI with 10,000 sessions, in Chromium, up to the frame that shows the result."""

import statistics

from harness.web import Site, chromium

from benchmarks.measuring import Figure, milliseconds
from benchmarks.subjects.tui import MESSAGES, QUERIES, write_history

ROUNDS = 7
_PAINTED = """new Promise((resolve) =>
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))"""


def measure(box):
    write_history(box)
    assert box.start("sync").process.wait() == 0
    [marathon] = box.json("search", "Marathon", "--json")["sessions"]
    reader, site = f"/sessions/{marathon['session_id']}", Site(box)
    views = {
        f"opening {MESSAGES:,} messages": (reader, ".prose"),
        "opening them at a match in the middle": (f"{reader}?around={MESSAGES // 2}", ".found"),
        "opening Live": ("/", ".session"),
        "opening the latest sessions": ("/search", ".rows"),
        "opening Available": ("/available", ".rows"),
    }
    with chromium(box.home) as browser:
        page = browser.new_page()
        page.goto(site.link("/saved"))
        for what, (path, proof) in views.items():
            times = [_opening(page, site.url + path, proof) for _ in range(ROUNDS)]
            served = statistics.median(_serving(site, path) for _ in range(ROUNDS))
            note = f"the first {times[0]:.0f} ms; the server's part {served:.0f} ms"
            yield Figure(what, statistics.median(times), 500, "ms", note)
    times = [_serving(site, f"/search?q={each.replace(' ', '+')}") for each in QUERIES * ROUNDS]
    yield Figure("a page of search results, served", statistics.median(times), 100, "ms")


def _opening(page, url, proof):
    """On the page's own clock, which starts with the navigation."""
    page.goto(url)
    painted_at = page.evaluate(_PAINTED)
    assert page.locator(proof).count()
    return painted_at


def _serving(site, path):
    def get():
        assert site.get(path).status == 200

    return milliseconds(get)
