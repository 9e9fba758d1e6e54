"""The Live page's list of watches and `wait list`, which must say the same."""

import re
import socket
from select import select

import pytest
from harness import ClaudeActor, until
from harness.box import PATIENCE
from harness.replay import Playback, teammate, wait_for_each_other
from harness.web import Site
from playwright.sync_api import expect

KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10
API, DB = "api · Demo session", "db · Fix the schema. [[play fix]]"
#: The digits of the message's id in `claude/peer-message`.
RECORDED_MESSAGE = "1154b752fb2d"


@pytest.fixture
def both_say(box, page):
    """Waits until a row of the page, and the shell's list, have those texts in that order."""
    page.goto(Site(box).link())

    def check(*texts):
        pattern = re.compile(".*".join(map(re.escape, texts)), re.DOTALL)
        expect(row := page.locator(".watch", has_text=pattern)).to_have_count(1)
        until(lambda: pattern.search(box.run("wait", "list").stdout), f"{texts} in the list")
        return row

    return check


def test_both_have_every_watch_with_names_and_the_phrase(box, page, both_say):
    lead, worker = (teammate(box, agent, "tool running") for agent in ("codex", "claude"))
    box.start("wait", "on", worker.id, "--phrase", "<b>READY</b>", "--name", "port", env=lead.env)
    box.start("wait", "on", "--channel", "deploy")
    box.arm(lead.id, "--name", "for later")

    row = both_say(DB, "waits for", "the phrase “<b>READY</b>”", API, "running")
    expect(row).to_contain_text("Watch port")
    both_say("A script or a person", "waits for", "signal", "#deploy")
    both_say("A script or a person", "has a watch for", "done", DB)
    expect(page.locator(".watch")).to_have_count(3)
    assert len(box.json("wait", "list", "--json")["watches"]) == 3


def test_sessions_that_exited_long_ago_keep_their_names(box, page, both_say):
    lead, worker = (teammate(box, agent, "end", ago=86400) for agent in ("claude", "codex"))
    lead.kill(), worker.kill()
    box.arm(worker.id, "--since", "prompt", env=lead.env)
    row = both_say(API, "exited", "watched for", "done", DB, "exited")
    expect(row).to_be_hidden()
    page.get_by_text("Over, or left behind: 1").click()
    expect(row.get_by_role("link", name=DB)).to_be_visible()

    worker.actor.path.unlink()
    both_say(API, worker.id)


def test_a_process_is_shown_as_its_session(box, both_say):
    worker = ClaudeActor(box)
    worker._spawn()
    box.start("wait", box.arm(f"pid:{worker.process.pid}", "--expect"))
    both_say("waits for", f"pid:{worker.process.pid}")
    Playback(box, "claude/long-permissions", pid=worker.process.pid).up_to('"tool_use"')
    both_say("waits for", "Demo session")


def test_a_message_is_quoted_once_it_is_delivered(box, both_say):
    receiver = Playback(box, "claude/peer-message").up_to("[ccwatch message")
    inbox = box.enter_context(socket.socket(socket.AF_UNIX))
    inbox.bind(str(box.home / "inbox.sock"))
    inbox.listen()
    receiver.actor.announce("busy", messagingSocketPath=inbox.getsockname())
    sent = box.json("ask", receiver.id, f"Review this with {KEY}", "--no-wait", "--json")
    row = both_say("an answer", "Demo session", "Message queued")
    assert "Review" not in row.text_content() + box.run("wait", "list", "--json").stdout

    receiver.actor.announce("idle")
    assert select([inbox], [], [], PATIENCE)[0]
    receiver.substitute(RECORDED_MESSAGE, sent["message_id"].removeprefix("msg_"))
    receiver.up_to('"text":"Yes, it is fixed."')
    row = both_say("an answer", "Demo session", "Message delivered: “Review this with ")
    assert KEY[-20:] not in row.text_content() + box.run("wait", "list", "--json").stdout


def test_a_deadlock_is_named_until_it_ends(box, page, both_say):
    api, db = (teammate(box, agent, "tool running") for agent in ("claude", "codex"))
    waiters = wait_for_each_other(box, api, db)
    both_say("Deadlock:", circle := f"“{API}” waits for “{DB}” waits for “{API}”")
    both_say("Deadlock:", f"“{DB}” waits for “{API}” waits for “{DB}”")
    expect(page.locator(f"#s-{api.id} .asked")).to_have_text(circle)

    db.to("end")
    assert waiters[0].code() == 0
    expect(page.locator(".deadlock")).to_have_count(0)
    assert "Deadlock" not in box.run("wait", "list").stdout
