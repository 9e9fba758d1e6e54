"""Many agents at once."""

import json
import sys

from harness.conditions import NO_DAEMON
from providers.samples import Sample, age

PLAIN = [
    "copilot/plain",
    "pi/plain",
    "gemini/plain",
    "opencode/v2-plain",
    "cursor/constructed-rewrite",
]


def test_one_watch_over_five_providers_gives_each_one_s_answer(box):
    samples = [Sample(name) for name in PLAIN]
    ids = [sample.sessions[0]["id"] for sample in samples]
    waiter = box.start("wait", "on", *ids, "--all", "--expect", "--until=turn_end")
    box.await_waits(1)

    for sample in samples:
        sample.lay_out(box)

    assert [(e["provider"], e["outcome"], e["excerpt"]) for e in waiter.result()["events"]] == [
        (sample.provider, "completed", sample.sessions[0]["turns"][0]["final_text"])
        for sample in samples
    ]


def test_a_damaged_source_is_counted_and_stops_no_other(box, engine):
    for name in PLAIN:
        Sample(name).lay_out(box)
    (box.home / ".local/share/opencode/opencode.db").write_bytes(b"No database. " * 1000)
    age(box)

    found = engine.call("search", query="hello")
    findings = json.loads(box.run("doctor", "--json", env=NO_DAEMON).stdout)["findings"]

    assert {each["provider"] for each in found["sessions"]} == {"copilot", "pi", "gemini", "cursor"}
    assert "opencode.db" in found["incomplete"]
    assert [each["provider"] for each in findings if each["level"] == "problem"] == ["opencode"]


def test_an_agent_that_is_not_installed_is_never_imported(box, claude):
    claude.turn()
    script = (
        "import sys; from ccwatch_cli.app import run;"
        f"run(['wait', 'on', '{claude.id}', '--timeout=0']); run(['search', 'go']);"
        "print(*sys.modules, file=sys.stderr)"
    )
    loaded = box.run("-c", script, program=[sys.executable], env=NO_DAEMON).stderr.split()

    packages = {name.split(".")[2] for name in loaded if name.endswith(".provider")}
    assert packages == {"claude", "codex"}
