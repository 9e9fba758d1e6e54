"""The Live page's cards and timelines, used in Chromium."""

import re

import pytest
from harness.replay import Playback, asking, failed_run, replay, teammate
from harness.web import Site
from playwright.sync_api import expect
from providers.recorded import sessions_in
from rig.scenarios.team import SCRIPT
from shell.test_ps_team import AGENTS, HEADLINES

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


@pytest.mark.parametrize("agent", AGENTS)
def test_a_failure_that_was_retried_can_be_clicked_and_read_by_keyboard(box, page, live, agent):
    worker = teammate(box, agent, "named", ago=300).to("failed", ago=2)
    card = live(worker)
    expect(card.locator("> .failure")).to_have_text(re.compile(r"No such model\.$"))
    expect(card).not_to_contain_text("Planned.")
    worker.to("tool running")
    expect(card.locator("summary")).to_have_text("3 turns, 1 failed")
    expect(page.locator("#running .title")).to_contain_text(HEADLINES[agent])
    expect(card.locator(".branch")).to_have_text(re.compile("fix/(login|schema)"))

    card.locator(".title").focus()
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_contain_text(re.compile("failed.*Ship it.*No such model"))
    worker.to("end")  # The card moves to another group.
    expect(page.locator("#idle .turns .failure")).to_be_visible()
    expect(card.locator("rect")).to_have_class(["completed", "completed", "failed"])

    card.locator("rect.failed").click()  # This fails if another bar covers it.
    expect(page.locator(".found")).to_contain_text("Ship it")


def test_turns_that_are_left_out_are_counted(box, live):
    worker = Playback(box, "codex/two-turns").to("between turns", ago=1000)
    for number in range(1, MAX_TURNS + 5):
        worker.again("between turns", "end", ago=1000 - number)
    summary = live(worker).locator("summary")
    expect(summary).to_have_text(f"{MAX_TURNS} turns; 5 earlier ones left out")
    worker.again("between turns", "end")
    expect(summary).to_have_text(f"{MAX_TURNS} turns; 6 earlier ones left out")


def test_what_is_asked_is_whole_and_keeps_its_lines_on_a_phone(box, page, live):
    page.set_viewport_size({"width": 390, "height": 800})
    askers = [asking(box, agent) for agent in AGENTS]
    for asked in (live(each).locator(".asked") for each in askers):
        expect(asked).to_be_visible()
        assert asked.inner_text() == SCRIPT
        assert asked.evaluate("e => e.scrollWidth <= e.clientWidth")
        assert asked.evaluate("e => e.scrollHeight <= e.clientHeight")
    for asked in [live(each.to("MCP call")).locator(".asked") for each in askers]:
        expect(asked).to_have_text("mcp__probe__echo text: DROP TABLE orders; COMMIT; seconds: 0")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_new_agents_card_opens_a_page_that_fills_by_itself(box, page, live, agent):
    worker = teammate(box, agent, "no prompt yet")
    live(worker).locator(".title").click()
    expect(page.get_by_text("once it has had a prompt")).to_be_visible()
    worker.to("named")
    expect(page.locator("#messages")).to_contain_text("Planned.")
    expect(page.locator("h1")).to_contain_text(HEADLINES[agent])
