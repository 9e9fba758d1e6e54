"""The views, used in Chromium as a person would."""

import re
import signal

import pytest
from harness import ClaudeActor, CodexActor
from harness.replay import teammate
from harness.web import Site
from playwright.sync_api import expect


def test_a_new_user_signs_in_and_is_told_what_each_view_is_for(box, page):
    site = Site(box)
    page.goto(site.url)
    for token, outcome in (("guess", "not this server's token"), (site.token, "No agent is")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert page.url == f"{site.url}/"
    for key, text in (
        ("3", "Nothing is saved"),
        ("4", "Nothing to save"),
        ("2", "No sessions yet"),
    ):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.get_by_text(text)).to_be_visible()


def test_live_follows_states_waits_and_signals_by_itself(box, page):
    site = Site(box)
    page.goto(site.link())
    lead = CodexActor(box).launch()
    lead.prompt("Lead")
    worker = ClaudeActor(box).turn(prompt="Work").launch("busy")
    worker.prompt("Work")
    box.start("wait", "on", worker.id, "--until=turn_end", env=lead.env)
    expect(page.locator("#running .title")).to_have_count(2)
    expect(page.locator("#waits a")).to_have_text(["Lead", "Work"])
    page.locator(f"#open-{worker.id}").focus()

    box.kill_daemon()
    worker.call("rm -r build")
    worker.announce("waiting", "permission prompt")
    box.run("signal", "deploy", "It is out.", env=lead.env)
    first = page.locator(".session").first
    expect(first).to_contain_text(re.compile(r"Work\s+permission.*rm -r build", re.DOTALL))
    expect(first.locator("rect")).to_have_class(["completed", "blocked"])
    expect(first.locator(".title")).to_be_focused()
    expect(page).to_have_title("(1) Live · ccwatch")
    expect(page.locator("#signals")).to_contain_text(re.compile(r"It is out.\s+from Lead"))

    site.command.close()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_a_suspended_server_gives_a_warning_until_it_goes_on(box, page):
    site = Site(box)
    page.goto(site.link())
    site.command.process.send_signal(signal.SIGSTOP)
    teammate(box, "codex", "tool running")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page).to_have_title("⚠ Live · ccwatch")

    site.command.process.send_signal(signal.SIGCONT)
    expect(page.locator("#running")).to_contain_text("Fix the schema.")
    expect(page.locator("#offline")).to_be_hidden()
    expect(page).to_have_title("Live · ccwatch")

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()


def test_typing_finds_a_match_and_the_keyboard_opens_it(site, warm_box, page):
    CodexActor(warm_box).turn("A wombat too.")
    agent = ClaudeActor(warm_box)
    agent.prompt("Look around")
    agent.result(agent.call("ls"), "wombat.txt")
    for number in range(100):
        agent.turn(f"Filler {number}")
    page.goto(site.link())
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.wait_for_load_state()
    page.keyboard.type("wombat")
    expect(page.locator("mark")).to_have_count(2)
    page.locator("[name=provider]").select_option("claude")
    expect(page).to_have_url(f"{site.url}/search?q=wombat&provider=claude")
    page.reload()
    expect(page.locator("mark")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".found")).to_have_text("wombat.txt")
    expect(page.locator(".found")).to_be_in_viewport()


def test_the_reader_renders_folds_copies_and_follows(site, warm_box, page):
    agent = ClaudeActor(warm_box).turn("**Bold**\n\n```python\nimport os\n```\n\n|a|\n|-:|\n|1|")
    agent.prompt("Go on")
    call = agent.call("make test")
    page.goto(site.link(f"/sessions/{agent.id}"))
    expect(page.locator(".prose strong")).to_have_text("Bold")
    expect(page.locator(".prose .kn")).to_have_text("import")
    expect(page.locator("td")).to_have_css("text-align", "right")
    expect(page.locator(".call")).to_be_hidden()
    page.get_by_text("1 tool call").click()
    agent.result(call, "12 passed")
    agent.finish("All green.")
    expect(page.get_by_text("All green.")).to_have_count(1)
    expect(page.get_by_text("12 passed")).to_be_visible()
    page.keyboard.press("c")
    expect(page.get_by_text("Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"cd {agent.cwd} && claude --resume {agent.id}"


def test_paging_and_following_show_each_message_once(site, warm_box, page):
    agent = CodexActor(warm_box)

    def add(numbers):
        for number in numbers:
            agent.turn(f"{2 * number + 1}", f"{2 * number}")

    add(range(100))
    page.goto(site.link(f"/sessions/{agent.id}"))
    texts = page.locator("article > :is(.body, .prose)")
    expect(texts).to_have_count(50)
    add(range(100, 150))
    expect(page.get_by_text("299", exact=True)).to_be_in_viewport()
    for count, was_first in ((200, "150"), (250, "100"), (300, "50")):
        page.get_by_text("Show earlier").click()
        expect(texts).to_have_count(count)
        expect(page.get_by_text(was_first, exact=True)).to_be_in_viewport()
    assert texts.all_inner_texts() == [str(number) for number in range(300)]


def test_a_session_is_saved_restored_exported_and_deleted(box, claude, page):
    claude.turn("Worth keeping.", "Keep me")
    original, site = claude.path.read_bytes(), Site(box)
    (other := box.home / "other").mkdir()

    def press(button, outcome):
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.locator("main")).to_contain_text(outcome)

    page.goto(site.link("/available"))
    page.get_by_role("link", name="Keep me").click()
    page.get_by_label("Tags").fill("one, two words")
    press("Save", "Saved.")
    page.get_by_role("link", name="Show it").click()
    expect(page.locator(".tag")).to_have_text(["one", "two words"])
    assert "Nothing to save" in site.get("/available").text

    claude.path.unlink()
    assert "Worth keeping." in site.get(f"/sessions/{claude.id}").text
    page.reload()
    expect(page.get_by_label("Details")).to_contain_text("transcript gone")
    press("Restore", "Restored 1 file.")
    assert claude.path.read_bytes() == original

    page.get_by_text("Export to another").click()
    page.get_by_label("Directory", exact=True).fill("~/other")
    press("Export", f"cd {other} && claude --resume")
    [copy] = claude.root.glob("projects/*other/*.jsonl")
    assert copy.stem != claude.id

    page.get_by_text("Delete", exact=True).click()
    page.get_by_label("Also remove").check()
    press("Delete the bookmark", "Nothing is saved yet")
    assert list(box.state.rglob("*.jsonl")) == []
    assert claude.path.read_bytes() == original


def test_no_view_is_wider_than_a_phone(site, warm_box, page):
    wide = "w" * 300
    (cwd := warm_box.home / wide[:100]).mkdir()
    agent = ClaudeActor(warm_box, cwd=cwd).turn(f"```\n{wide}\n```\n|{wide}|\n|-|", wide).launch()
    site.request("POST", f"/saved/{agent.id}/save", site.bearer)
    page.set_viewport_size({"width": 360, "height": 700})
    own = [f"/{view}/{agent.id}" for view in ("sessions", "saved", "available")]
    for path in ("/", "/search", f"/search?q={wide}", "/saved", *own):
        assert page.goto(site.link(path)).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


@pytest.mark.parametrize(("system", "other"), [("light", "dark"), ("dark", "light")])
def test_the_theme_follows_the_system_until_it_is_switched(site, page, system, other):
    colours = {"light": "rgb(246, 247, 249)", "dark": "rgb(14, 16, 21)"}
    page.emulate_media(color_scheme=system)
    page.goto(site.link())
    expect(page.locator("body")).to_have_css("background-color", colours[system])
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", colours[other])
