"""The Live page's list of watches and `wait list`, which must say the same."""

import re

import pytest
from harness import ClaudeActor, CodexActor, until
from harness.receiver import Receiver
from harness.web import Site
from playwright.sync_api import expect
from watch.scenes import begin, deadlock, finish

KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10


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
    lead, worker = begin(CodexActor(box), "Lead it"), begin(ClaudeActor(box), "Port <b>it</b>")
    box.start("wait", "on", worker.id, "--phrase", "READY", "--name", "port", env=lead.env)
    box.start("wait", "on", "--channel", "deploy")
    box.arm(lead.id, "--name", "for later")

    row = both_say("Lead it", "waits for", "the phrase “READY”", "Port <b>it</b>", "running")
    expect(row).to_contain_text("Watch port")
    both_say("A script or a person", "waits for", "signal", "#deploy")
    both_say("A script or a person", "has a watch for", "done", "Lead it")
    expect(page.locator(".watch")).to_have_count(3)
    assert len(box.json("wait", "list", "--json")["watches"]) == 3


def test_sessions_that_exited_long_ago_keep_their_names(box, page, both_say):
    lead, worker = ClaudeActor(box), CodexActor(box)
    for agent, task in ((lead, "Lead it"), (worker, "Port it")):
        agent.skew = -86400
        agent.launch().turn(prompt=task).kill()
    box.arm(worker.id, "--since", "prompt", env=lead.env)
    row = both_say("Lead it", "exited", "watched for", "done", "Port it", "exited")
    expect(row).to_be_hidden()
    page.get_by_text("Over, or left behind: 1").click()
    expect(row.get_by_role("link", name="Port it")).to_be_visible()

    worker.path.unlink()
    both_say("Lead it", worker.id)


def test_a_process_is_shown_as_its_session(box, both_say):
    worker = ClaudeActor(box, headless=True)
    worker._spawn()
    box.start("wait", box.arm(f"pid:{worker.process.pid}", "--expect"))
    both_say("waits for", f"pid:{worker.process.pid}")
    worker.held_by(worker.process.pid, "busy").prompt("Port it")
    both_say("waits for", "Port it")


def test_a_message_is_quoted_once_it_is_delivered(box, both_say):
    receiver = Receiver(box)
    receiver.begin()
    box.json("ask", receiver.actor.id, f"Review this with {KEY}", "--no-wait", "--json")
    row = both_say("an answer", "Go.", "Message queued")
    assert "Review" not in row.text_content() + box.run("wait", "list", "--json").stdout

    receiver.finish("Ported.")
    receiver.take()
    row = both_say("an answer", "Go.", "Message delivered: “Review this with ")
    assert KEY[-20:] not in row.text_content() + box.run("wait", "list", "--json").stdout


def test_a_deadlock_is_named_until_it_ends(box, page, both_say):
    hen, egg = begin(ClaudeActor(box), "Hen"), begin(CodexActor(box), "Egg")
    waiters = deadlock(box, hen, egg)
    both_say("Deadlock:", "“Hen” waits for “Egg” waits for “Hen”")
    both_say("Deadlock:", "“Egg” waits for “Hen” waits for “Egg”")
    expect(page.locator(f"#s-{hen.id} .asked")).to_have_text(
        "“Hen” waits for “Egg” waits for “Hen”"
    )

    finish(egg)
    assert waiters[0].code() == 0
    expect(page.locator(".deadlock")).to_have_count(0)
    assert "Deadlock" not in box.run("wait", "list").stdout
