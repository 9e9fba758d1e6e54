"""``ccwatch notify``, with stand-ins for the desktop's programs that print their arguments."""

import json
import signal
import sys
from pathlib import Path

import pytest
from harness import ClaudeActor, CodexActor
from harness.box import CCWATCH
from harness.recipes import blocks_under, start_script
from harness.replay import asking, teammate, wait_for_each_other

from watchd.system import kernel
from watchd.system.desktop import DesktopNotifier

KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10
HOSTILE = '--icon=x <b>a & b</b> \\074 " & (do shell script "touch owned") & " é'
NOTIFIER = "osascript" if kernel.PLATFORM == "darwin" else "notify-send"
STAND_IN = f"""#!{sys.executable} -IS
import json, os, sys
if os.path.exists(os.path.expanduser("~/no-desktop")):
    sys.exit("Cannot connect")
print(json.dumps(sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def stand_ins(box):
    (folder := box.home / "bin").mkdir()
    for name in ("notify-send", "osascript"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    box.env["PATH"] = f"{folder}:{Path(CCWATCH).parent}:{box.env['PATH']}"


def start(box, *options):
    notify = box.start("notify", *options)
    box.await_clients(1)
    return notify


def shown(notify):
    *_, title, body = notify.result()
    return title, *body.split("\n")


def blocked_on(box, command, **options):
    agent = ClaudeActor(box, **options).launch("busy")
    agent.prompt()
    agent.call(command)
    agent.announce("waiting", "permission prompt")
    return agent


def failed(agent, why):
    agent.prompt()
    agent.fail(why)
    return agent


def test_the_recipe_tells_of_blocks_failures_and_kills_and_of_nothing_else(box):
    [script] = blocks_under("A notification when an agent needs you or fails")
    early = asking(box, "claude", "MCP call")
    notify = start_script(box, script)
    assert shown(notify) == (
        "claude in app needs your permission",
        "mcp__probe__echo ⏎ text: DROP TABLE orders; ⏎ COMMIT; ⏎ seconds: 0",
        f"ccwatch attach {early.id}",
    )

    early.to("end")  # Its user has dismissed the question.
    worker = teammate(box, "codex", "no prompt yet").to("named").to("failed")
    assert shown(notify) == ("db in app failed", "No such model.", f"ccwatch show {worker.id}")

    worker.to("tool running").kill()
    assert shown(notify)[0] == "db in app ended in mid-turn"


def test_a_session_that_is_blocked_before_its_first_prompt(box):
    blocked_on(box, "make")
    notify = start(box, "--project", box.cwd)
    shown(notify)  # So the next session is not among those that it finds as it starts.
    new = teammate(box, "claude", "dialog")
    assert shown(notify) == ("claude in app needs you", f"ccwatch attach {new.id}")
    new.to("failed")
    assert shown(notify)[:2] == ("api in app failed", "API Error: 400 No such model.")


def test_secrets_are_masked_and_a_cut_is_marked(box):
    blocked_on(box, f"curl -H {KEY} \x1b]0;owned\x07\0" + "word " * 200)
    text = shown(start(box))[1]
    assert text.startswith("curl -H ")
    assert text.endswith("…")
    assert text.isprintable()
    assert KEY[-20:] not in text


def test_a_killed_daemon_loses_and_repeats_nothing(box):
    blocked_on(box, "before")
    worker = CodexActor(box).launch()
    worker.prompt()
    notify = start(box)
    assert shown(notify)[1] == "before"
    failed(CodexActor(box), "earlier")
    assert shown(notify)[1] == "earlier"

    notify.process.send_signal(signal.SIGSTOP)  # Or it would start another daemon at once.
    box.kill_daemon()
    blocked_on(box, "meanwhile")
    failed(CodexActor(box), "also meanwhile")
    worker.kill()
    notify.process.send_signal(signal.SIGCONT)
    news = {shown(notify)[1] for _ in range(3)}
    assert news == {"meanwhile", "also meanwhile", f"ccwatch show {worker.id}"}
    blocked_on(box, "after")
    assert shown(notify)[1] == "after"


@pytest.mark.parametrize(
    ("platform", "body"),
    [
        ("darwin", HOSTILE),
        (
            "linux",
            "--icon=x &lt;b&gt;a &amp; b&lt;/b&gt; \\\\074 "
            '" &amp; (do shell script "touch owned") &amp; " é',
        ),
    ],
)
def test_text_is_neither_an_option_nor_markup_nor_a_script(box, monkeypatch, capfd, platform, body):
    monkeypatch.setattr("watchd.system.kernel.PLATFORM", platform)
    monkeypatch.setenv("PATH", box.env["PATH"])
    DesktopNotifier().show(HOSTILE, HOSTILE)
    *options, end, title, given = json.loads(capfd.readouterr().out)
    assert (end, title, given) == ("--", HOSTILE, body)
    assert "owned" not in "".join(options)


def test_with_no_notifier_it_says_what_to_do(box):
    error = box.error("notify", env={"PATH": str(box.cwd)})
    assert error["error"] == "unavailable"
    assert f"There is no `{NOTIFIER}` on your PATH." in error["message"]
    assert "ccwatch tail" in error["message"]


def test_a_notifier_that_has_never_worked_is_an_error(box):
    assert box.json("notify", "--test")[-1] == "Notifications work."
    (box.home / "no-desktop").touch()
    blocked_on(box, "make")
    assert "Cannot connect. Run this in a terminal" in box.error("notify")["message"]


def test_it_outlasts_a_desktop_that_is_away_for_a_while(box):
    blocked_on(box, "first")
    notify = start(box)
    assert shown(notify)[1] == "first"
    (away := box.home / "no-desktop").touch()
    failed(CodexActor(box), "second")
    assert b"codex in app failed, but" in notify.process.stderr.readline()
    away.unlink()
    failed(CodexActor(box), "third")
    assert shown(notify)[1] == "third"


def test_a_deadlock_is_told_with_titles_as_in_ps_tail_and_wait(box):
    api, db = (teammate(box, agent, "tool running") for agent in ("claude", "codex"))
    notify, tail = start(box), box.start("tail", "--until", "blocked")
    wait_for_each_other(box, api, db)
    one, other = "“api · Demo session”", "“db · Fix the schema. [[play fix]]”"
    circles = [" waits for ".join(each) for each in ((one, other, one), (other, one, other))]
    assert sorted(shown(notify)[1] for _ in circles) == circles
    assert sorted(tail.line().rstrip().partition("(deadlock)  ")[2] for _ in circles) == circles
    listed = box.run("ps").stdout
    assert all(each in listed for each in circles)
    assert f"is in a deadlock: {circles[0]}\n" in box.run("wait", "on", api.id, "--text").stderr
