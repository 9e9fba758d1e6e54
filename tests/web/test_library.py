"""The library, the search form and signing in, in Chromium and on recordings of real agents."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from bookmarks.shelves import install, main_session
from harness.recordings import install_in, install_many
from harness.web import Site
from playwright.sync_api import expect

WIDE, PHONE = {"width": 1280, "height": 700}, {"width": 390, "height": 700}


@pytest.fixture
def recorded(box, engine):
    """The id of a saved session of Codex's."""
    install(box, "codex/compact")
    (box.home / "other").mkdir()
    return engine.client.bookmark_save(main_session(engine), tags=["a,b", "old"])["session_id"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def query_of(page):
    return {name: value for name, value in parse_qsl(urlsplit(page.url).query) if name != "notice"}


def fill_in_export(page):
    page.get_by_text("Export to another").click()
    page.get_by_label("Directory", exact=True).fill("~/other")


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
def test_an_outcome_is_in_sight_far_down_the_list(box, engine, recorded, page, size):
    for session in install_many(box, 14):
        engine.client.bookmark_save(session)
    page.set_viewport_size(size)
    page.goto(Site(box).link(f"/saved/{recorded}"))
    press(page, "Restore")
    expect(page.get_by_text("Nothing was missing")).to_be_in_viewport(ratio=1)
    fill_in_export(page)
    press(page, "Export")
    expect(page.get_by_text("Exported to")).to_be_in_viewport(ratio=1)
    command = page.locator(".command code")
    expect(command).to_have_count(1)
    expect(command).to_be_in_viewport(ratio=1)
    assert "other" in command.inner_text() and recorded not in command.inner_text()


def test_a_form_that_is_sent_twice_exports_once(box, recorded, page):
    page.goto(Site(box).link(f"/saved/{recorded}"))
    for copies in (1, 2):
        fill_in_export(page)
        # Whether both clicks of a double click reach the server depends on their timing.
        outcomes = page.locator("form[action$=export]").evaluate(
            """form => Promise.all([1, 2].map(async () => {
                const body = new URLSearchParams(new FormData(form));
                return (await fetch(form.action, {method: "POST", body})).url;
            }))"""
        )
        assert outcomes[0] == outcomes[1]
        assert len(list(box.home.glob(".codex/sessions/**/*.jsonl"))) == 1 + copies
        page.reload()


def test_a_double_click_on_export_makes_one_session(box, recorded, page):
    page.goto(Site(box).link(f"/saved/{recorded}"))
    fill_in_export(page)
    page.get_by_role("button", name="Export", exact=True).dblclick()
    expect(page.get_by_text("Exported to")).to_be_visible()
    assert len(list(box.home.glob(".codex/sessions/**/*.jsonl"))) == 2


def test_an_error_names_the_form_s_own_field_and_keeps_what_was_typed(box, recorded, page):
    site = Site(box)
    page.goto(site.link(f"/saved/{recorded}"))
    fill_in_export(page)
    page.get_by_label("Give the copy a new id").uncheck()
    press(page, "Export")
    expect(page.get_by_role("alert")).to_contain_text("Tick “Give the copy a new id”")
    expect(page.get_by_label("Directory", exact=True)).to_have_value("~/other")
    assert not re.search(r"(?<!\S)--\w|ccwatch \w", page.locator("main").inner_text())
    absent = "0123abcd-0000-4000-8000-000000000000"
    for path in (f"/saved/{absent}", f"/available/{absent}", "/available/x", "/search?host=a"):
        page.goto(site.link(path))
        assert not re.search(r"(?<!\S)--\w|ccwatch \w", page.locator("main").inner_text())


def test_export_is_not_offered_where_it_cannot_work(box, engine, page):
    install(box, "gemini/compact")
    session = engine.client.bookmark_save(main_session(engine))["session_id"]
    page.goto(Site(box).link(f"/saved/{session}"))
    expect(page.get_by_text("It cannot be exported. Gemini CLI keeps")).to_be_visible()
    expect(page.locator("form[action$=export]")).to_have_count(0)


def test_tags_are_changed_and_a_deleted_bookmark_comes_back_or_goes(box, recorded, page):
    page.goto(Site(box).link(f"/saved/{recorded}"))
    expect(page.get_by_label("Tags")).to_have_value("a,b, old")
    page.get_by_label("Tags").fill("a,b, new")
    press(page, "Change tags")
    expect(page.locator(".tag")).to_have_text(["a,b", "new"])

    def delete_and_find():
        page.get_by_text("Delete", exact=True).click()
        press(page, "Delete the bookmark")
        page.get_by_role("link", name="Deleted (1)").click()
        page.locator(".rows .title").click()

    delete_and_find()
    press(page, "Bring it back")
    page.get_by_role("link", name="Show it").click()
    expect(page.locator(".tag")).to_have_text(["a,b", "new"])
    delete_and_find()
    page.get_by_text("Remove its files").click()
    press(page, "Remove them for good")
    expect(page.get_by_text("No deleted bookmarks")).to_be_visible()
    assert list(box.state.rglob("*.jsonl")) == []


def test_saving_and_deleting_keep_the_page_and_the_filter(box, engine, page):
    sessions = install_many(box, 27)
    page.goto((site := Site(box)).link("/available?project=app&offset=25"))
    for offset in ("25", "0"):  # The second leaves its page empty.
        page.locator(".rows .title").first.click()
        press(page, "Save")
        expect(page.get_by_text("Saved. This copy")).to_be_visible()
        assert urlsplit(page.url).path == "/available"
        assert query_of(page) == {"project": "app", "offset": offset}

    for session in sessions:
        engine.client.bookmark_save(session)
    page.goto(site.link(f"/saved/{sessions[0]}?q=app&offset=25"))
    page.get_by_text("Delete", exact=True).click()
    press(page, "Delete the bookmark")
    expect(page.get_by_text("The bookmark is deleted")).to_be_visible()
    assert query_of(page) == {"q": "app", "offset": "25"}
    expect(page.locator(".rows .title")).to_have_count(1)


def test_the_project_filter_offers_names_and_takes_part_of_one(box, recorded, page):
    (cwd := box.home / "Web-Shop").mkdir()
    install_in(box, "codex/tool-use-headless", cwd)
    site = Site(box)
    for path in ("/available", "/search"):
        page.goto(site.link(path))
        field = page.locator("[name=project]")
        offered = field.evaluate("field => [...field.list.options].map(each => each.value)")
        assert sorted(offered) == ["Web-Shop", "app"]
        field.fill("shop")
        expect(page.get_by_text("Showing 'Web-Shop'")).to_be_visible()
        expect(page.locator(".rows .title")).to_have_text([re.compile("^Check the build")])


def test_a_phone_shows_the_filters_that_are_set(box, recorded, page):
    page.set_viewport_size(PHONE)
    page.goto(Site(box).link("/search?q=port&provider=codex&project=app&before=2999-01-01"))
    for name in ("provider", "project", "before"):
        expect(page.locator(f"[name={name}]")).to_be_in_viewport(ratio=1)
    expect(page.locator("[name=after]")).to_be_hidden()
    page.get_by_label("All filters").check()
    for name in ("mode", "in", "role", "after"):
        expect(page.locator(f"[name={name}]")).to_be_in_viewport(ratio=1)


def test_signing_in_takes_a_token_with_spaces_and_keeps_the_query(box, recorded, page):
    site = Site(box)
    page.goto(wanted := f"{site.url}/search?q=zebra+%22%3E%3Cb%3E&provider=codex")
    for token, outcome in (
        ("guess", "not this server's token"),
        (f" {site.token} ", "Nothing was found"),
    ):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert page.url == wanted
