"""The Live page's cards and timelines, used in Chromium."""

import re

import pytest
from harness import ClaudeActor
from harness.replay import failed_run, replay
from harness.web import Site
from playwright.sync_api import expect
from providers.recorded import sessions_in
from shell.test_ps import blocked
from shell.test_ps_team import SCRIPT

from watchd.watch.overview.timeline import MAX_TURNS


@pytest.fixture
def live(box, page):
    """The page is open before any agent starts."""
    page.goto(Site(box).link())
    return lambda agent: page.locator(f"#s-{agent.id}")


def test_real_agents_that_finish_fail_or_are_killed_stay_with_their_outcomes(box, page, live):
    for agent in ("claude", "codex"):
        card = live(replay(box, name := f"{agent}/plain-headless"))
        expect(card.locator(".said")).to_have_text(sessions_in(name)[0].turns[0]["final_text"])
        card = live(failed_run(box, agent))
        expect(card.locator("> .failure")).to_contain_text(re.compile("scripted", re.IGNORECASE))
        card = live(replay(box, f"{agent}/kill-mid-turn"))
        expect(card.locator("rect")).to_have_class(["interrupted"])
    expect(page.locator("#exited .session")).to_have_count(6)
    expect(page.get_by_text("No agent is running")).to_be_visible()


def test_a_failure_that_was_retried_can_be_clicked_and_read_by_keyboard(box, page, live, claude):
    claude.skew = -300
    claude.launch().turn("Planned.", "Plan it")
    claude.skew = -2
    claude.prompt("Ship it")
    claude.fail("API Error: 529 Overloaded")
    card = live(claude)
    expect(card.locator("> .failure")).to_have_text("API Error: 529 Overloaded")
    expect(card).not_to_contain_text("Planned.")
    claude.skew = 0
    claude.turn("Shipped.", "yes")
    expect(card.locator("summary")).to_have_text("3 turns, 1 failed")
    expect(card.locator(".title")).to_have_text("Plan it")

    card.locator(".title").focus()
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_contain_text(re.compile("failed.*Ship it.*529 Overloaded"))
    claude.announce("busy")  # The card moves to another group.
    expect(page.locator("#running .turns .failure")).to_be_visible()

    card.locator("rect.failed").click()  # This fails if another bar covers it.
    expect(page.locator(".found")).to_contain_text("Ship it")


def test_turns_that_are_left_out_are_counted(box, live, codex):
    for number in range(MAX_TURNS + 5):
        codex.skew = number - 1000
        codex.turn()
    summary = live(codex.launch()).locator("summary")
    expect(summary).to_have_text(f"{MAX_TURNS} turns; 5 earlier ones left out")
    codex.turn()
    expect(summary).to_have_text(f"{MAX_TURNS} turns; 6 earlier ones left out")


def test_what_is_asked_is_whole_and_keeps_its_lines_on_a_phone(box, page, live):
    page.set_viewport_size({"width": 390, "height": 800})
    asked = live(blocked(box, script := f"{SCRIPT} {'x' * 200}")).locator(".asked")
    expect(asked).to_be_visible()
    assert asked.inner_text() == script
    assert asked.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight")


def test_a_new_agents_card_opens_a_page_that_fills_by_itself(box, page, live):
    agent = ClaudeActor(box).launch(name="api", nameSource="user")
    live(agent).locator(".title").click()
    expect(page.get_by_text("once it has had a prompt")).to_be_visible()
    agent.turn("Here it is.", "Write the client")
    expect(page.locator("#messages")).to_contain_text("Here it is.")
    expect(page.locator("h1")).to_have_text("api · Write the client")
