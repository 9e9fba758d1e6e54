"""Hostile text stays text, and another site can do nothing through the browser."""

import shlex
import subprocess
from urllib.parse import urlencode

from harness import ClaudeActor
from playwright.sync_api import expect

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
SHORT = "\"'><img src=x onerror=hit=1>{{7*7}}$(touch hit)[b]"
ACTIVE = "main :is(img, script, iframe, style, link, meta, object, [onerror], [style])"


def hostile(url):
    return "\n\n".join(
        [
            f"{SHORT} numbat \x1b]8;;{url}\x07\x1b[31m",
            f"![picture]({url}/image) [label]({url}/link) <{url}/auto> [js](javascript:hit=1)",
            f"![by][name]\n\n[name]: {url}/reference",
            f"</title></pre></textarea><script src={url}/script></script><iframe src={url}/frame>",
            f"<link rel=prefetch href={url}/prefetch><meta http-equiv=refresh content='0;{url}'>",
            f"<style>@import '{url}/sheet'</style>",
            f'```"><img/src={url}/fence>\n<img src={url}/code>\n```',
            f"```html\n</span><img src={url}/highlighted>\n```",
        ]
    )


def test_it_stays_text_in_every_view_even_without_the_policy(site, warm_box, browser, other_site):
    text = hostile(other_site.url)
    (cwd := warm_box.home / SHORT).mkdir(exist_ok=True)
    agent = ClaudeActor(warm_box, cwd=cwd).turn(text, text).launch()
    agent.record("custom-title", customTitle=SHORT, gitBranch=SHORT)
    agent.prompt(text)
    agent.result(agent.call(text), text)
    agent.call(text)
    agent.announce("waiting", "permission prompt")
    warm_box.run("signal", SHORT, text, "--from", SHORT)
    site.request("POST", f"/saved/{agent.id}/save", site.bearer | FORM, urlencode({"tags": SHORT}))
    asked = urlencode({"q": SHORT, "tag": SHORT, "project": SHORT})
    views = [
        *("/", "/search", "/search?q=numbat", f"/search?{asked}", f"/saved?{asked}"),
        *(f"/{view}/{agent.id}" for view in ("saved", "available")),
        f"/sessions/{agent.id}?{asked}",
        f"/?{urlencode({'span': SHORT[2:]})}",
    ]
    with browser.new_context(bypass_csp=True) as context:
        page, fetched = context.new_page(), []
        page.on("request", lambda request: fetched.append(request))
        for path in views:
            page.goto(site.link(path))
            shown = page.locator("main").text_content()
            assert SHORT[2:] in shown, path
            assert "\x1b" not in shown
            assert page.locator(f"{ACTIVE}, a[href*=':']").count() == 0, path
            assert page.evaluate("window.hit") is None
        page.goto(site.link(f"/sessions/{agent.id}"))
        agent.say(f"Followed {text}")
        expect(page.locator(".prose").last).to_contain_text("Followed")
        expect(page.locator(".prose").last).to_contain_text(f"[label]({other_site.url}/link)")
        assert page.locator(f"{ACTIVE}, .prose a").count() == 0
        line = page.locator(".command code").text_content()
    assert other_site.asked == []
    assert [x.url for x in fetched if not x.url.startswith(site.url)] == []
    assert {x.resource_type for x in fetched} <= {"document", "script", "stylesheet", "fetch"}
    assert shlex.split(line)[:2] == ["cd", str(cwd)]
    went_to = subprocess.check_output(["sh", "-c", f"claude() {{ pwd; }}; {line}"], env={})
    assert went_to.decode().strip() == str(cwd)


def test_a_command_to_paste_spells_out_control_characters(site, warm_box):
    (cwd := warm_box.home / "a\x1b[201~b").mkdir(exist_ok=True)
    agent = ClaudeActor(warm_box, cwd=cwd).turn()
    page = site.get(f"/sessions/{agent.id}").text
    assert r"a\033[201~b" in page
    assert "\x1b" not in page


def test_the_policy_stops_markup_that_got_through(site, browser, other_site):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(site.link())
        blocked = page.evaluate(
            """(url) => new Promise((resolve) => {
              const seen = new Set();
              document.onsecuritypolicyviolation = (event) =>
                seen.add(event.effectiveDirective).size === 3 && resolve([...seen].sort());
              document.body.innerHTML = `<img src="${url}" onerror="hit=1"><iframe src="${url}">`;
            })""",
            other_site.url,
        )
    assert (blocked, other_site.asked) == (["frame-src", "img-src", "script-src-attr"], [])


def test_another_local_site_can_link_here_and_no_more(site, warm_box, page, other_site):
    agent = ClaudeActor(warm_box).turn("Ours alone.")
    other_site.html = f"""<a href="{site.url}/sessions/{agent.id}">Read</a>
        <form method="post" action="{site.url}/saved/{agent.id}/save"><button>Save</button>"""
    page.goto(site.link())
    page.goto(other_site.url)
    with page.expect_response("**/save") as posted:
        page.get_by_text("Save").click()
    assert posted.value.status == 403
    assert site.get(f"/saved/{agent.id}").status == 404
    page.wait_for_url("**/save")
    page.goto(other_site.url)
    page.get_by_text("Read").click()
    expect(page.get_by_text("Ours alone.")).to_be_visible()
