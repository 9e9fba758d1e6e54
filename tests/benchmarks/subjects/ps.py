"""`ps` with 10,000 sessions on disk and 20 live, against `wait --timeout 0`."""

from datetime import date, timedelta

from harness import ClaudeActor, CodexActor
from harness.box import CCWATCH

from benchmarks.measuring import in_turns, process, ratio, team

ON_DISK, LIVE = 10_000, 20
PROJECTS, DAYS = 200, 365


def measure(box):
    for number in range((ON_DISK - LIVE) // 2):
        day = date.today() - timedelta(number % DAYS)
        ClaudeActor(box, cwd=box.home / f"project-{number % PROJECTS}").turn()
        CodexActor(box, day=f"{day:%Y/%m/%d}").turn()
    cursor = box.arm(team(box, LIVE)[0].id)
    assert len(box.json("ps", "--json")["sessions"]) == LIVE

    look = process(box, CCWATCH, "wait", cursor, "--timeout", "0", code=2)
    yield ratio("whole process", *in_turns(40, process(box, CCWATCH, "ps"), look), at_most=2)
