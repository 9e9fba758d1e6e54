"""`serve --hub`, and the hub in the ordinary pages."""

import re
import shutil
import subprocess
from urllib.parse import quote, urlencode

import pytest
from anyio.from_thread import start_blocking_portal
from harness import ClaudeActor, CodexActor, until
from harness.fleet import Fleet
from harness.postgres import PASSWORD, Postgres
from harness.replay import teammate
from harness.web import Site
from mcp.shared.exceptions import MCPError
from playwright.sync_api import expect
from watch.scenes import begin, only, start_job
from web.test_hostile import ACTIVE, SHORT, hostile
from web.test_mcp import connected, result_of

KEY = "example.org/team/app"
SECRET = "ghp_" + "aB3dE5gH7j" * 3 + "kL9mN1"


def checkout(folder, remote):
    folder.mkdir(exist_ok=True)
    for step in (["init", "-q"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", "-C", folder, *step], check=True)
    return folder


@pytest.fixture(scope="module")
def team():
    """`server` shares only its app, and has work of its own beside it."""
    with Postgres() as postgres, Fleet(postgres) as team:
        laptop, server = team.laptop, team.server = team.machine("laptop"), team.machine("server")
        checkout(laptop.cwd, f"https://{KEY}.git")
        checkout(server.cwd, "git@example.org:team/app.git")
        team.remote = CodexActor(laptop).turn("A wombat on the laptop.", "Dig.").launch()
        team.own = ClaudeActor(server).turn(f"A wombat on the server, {SECRET}").launch()
        team.own.result(team.own.call("echo private-tool"), "private-output")
        (folder := server.home / "diary").mkdir()
        team.private = ClaudeActor(server, cwd=folder).turn("A private-wombat.").launch()
        laptop.join(team.url)
        server.join(team.url, "--only", server.cwd)
        server.send("local", "private-signal")
        laptop.sync(), server.sync()
        team.shared, team.ordinary = Site(server, "--hub", "--allow-host", "hub.test"), Site(server)
        yield team


@pytest.fixture
def tool(team):
    """The SDK's client, in a thread, since Playwright has this one's event loop."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connected(team.shared)) as client,
    ):

        def call(tool, /, **arguments):
            return portal.call(lambda: result_of(client, tool, **arguments))

        call.listed = lambda: portal.call(client.list_tools)
        yield call


def test_a_browser_goes_from_live_to_a_search_to_a_session(team, page):
    page.goto(team.shared.link())
    expect(page.get_by_label("Views").locator("a")).to_have_text(["Live", "Search"])
    expect(page.locator(".project", has_text=KEY).locator(".tag")).to_have_count(2)
    expect(page.locator("#machines .state")).to_have_text(["online", "online"])
    page.keyboard.press("/")
    page.get_by_role("searchbox").fill("wombat")
    expect(page.locator(".match")).to_have_count(2)
    page.locator("[name=host]").select_option("laptop")
    expect(page.locator(".match")).to_have_text(["AgentA wombat on the laptop."])
    page.locator(".match").click()
    expect(page.locator(".found .prose")).to_have_text("A wombat on the laptop.")
    assert page.locator("[method=post], [data-copy]").count() == 0

    page.goto(team.ordinary.link("/search"))
    page.get_by_role("searchbox").fill("wombat")
    expect(page.locator("#results")).to_contain_text("Best matches")
    expect(page.locator("#results")).to_contain_text("private-wombat")
    page.get_by_role("link", name="All machines").click()
    expect(page).to_have_url(f"{team.ordinary.url}/search?q=wombat&hub=1")
    expect(page.locator("#results")).to_contain_text("on the laptop")
    page.get_by_role("link", name="Live").click()
    expect(page.locator("#machines")).to_contain_text("laptop")
    page.get_by_role("link", name="This machine").click()
    expect(page.locator("#signals")).to_contain_text("private-signal")


@pytest.mark.parametrize(
    ("filters", "hosts"),
    [
        ({"project": KEY}, ["laptop", "server"]),
        ({"project": "other"}, []),
        ({"provider": "claude"}, ["server"]),
        ({"role": "user"}, []),
        ({"after": "1h"}, ["laptop", "server"]),
        ({"before": "1h"}, []),
    ],
)
def test_each_filter_narrows_a_search(team, filters, hosts):
    reply = team.shared.get(f"/search?{urlencode({'q': 'wombat'} | filters)}")
    found = [host for host in ("laptop", "server") if f"on the {host}" in reply.text]
    assert (reply.status, found) == (200, hosts)


def test_the_matches_of_one_session_are_paged(team):
    path = f"/search?q=wombat&session={team.remote.id}&offset="
    assert "on the laptop" in team.shared.get(f"{path}0").text
    assert "Nothing was found" in team.shared.get(f"{path}1").text


def test_no_page_shows_or_changes_what_the_server_does_not_share(team):
    own, private = team.own.id, team.private.id
    assert "private-output" in team.ordinary.get(f"/sessions/{own}").text
    statuses = {
        200: ["/", "/?hub=0", "/search", "/search?q=wombat&hub=", "/search?q=private"]
        + [f"/sessions/{own}{rest}" for rest in ("", "@server", "/messages/2", "?reveal=1")],
        400: ["/search?q=private&in=tools", "/search?q=private&role=tool"],
        404: ["/saved", "/available", f"/sessions/{own}/messages/3", f"/search?session={private}"]
        + [f"/sessions/{name}" for name in (private, f"{private}@server", "self")],
    }
    for status, paths in statuses.items():
        for path in paths:
            reply = team.shared.get(path)
            assert reply.status == status, path
            assert not any(each in reply.text for each in ("private-", SECRET, "/saved")), path
    assert team.shared.request("POST", f"/saved/{own}/save", team.shared.bearer).status == 404
    assert team.shared.request("GET", "/", {}).status == 401
    assert team.ordinary.request("GET", "/", team.shared.bearer).status == 401


def test_its_tools_read_and_wait_over_the_hub(team, tool):
    tools = tool.listed().tools
    assert [each.name for each in tools] == [
        *("wait_for_session", "search_sessions"),
        *("list_recent_sessions", "get_session_messages"),
    ]
    found = tool("search_sessions", query="wombat", hub=False)
    assert sorted(each["host"] for each in found["sessions"]) == ["laptop", "server"]
    listed = tool("list_recent_sessions", host="server")
    assert [each["session_id"] for each in listed["sessions"]] == [team.own.id]
    read = tool("get_session_messages", session_id=team.own.id)
    assert "wombat on the server" in str(read) and SECRET not in str(read)

    targets = {"session_id": team.remote.id[:30], "channel": "hub:news", "until": ["turn_end"]}
    armed = tool("wait_for_session", **targets, all=True)
    team.remote.turn("Dug.")
    team.laptop.send("hub:news", "Read all about it.")
    result = tool("wait_for_session", cursor=armed["cursor"], **targets)
    said = {event.get("excerpt") or event["body"] for event in result["events"]}
    assert said == {"Dug.", "Read all about it."}
    other = {"cursor": armed["cursor"], "session_id": team.own.id}
    assert (tool("wait_for_session", **other))["error"] == "cursor_mismatch"

    own = team.server.named(team.own)
    armed = tool("wait_for_session", session_id=own, since="start", until=["turn_end"])
    result = tool("wait_for_session", cursor=armed["cursor"], full=True)
    assert "wombat on the server" in str(result) and SECRET not in str([armed, result])


def test_its_wait_tool_gives_done_by_default(team, tool):
    worker = begin(ClaudeActor(team.laptop))
    name = team.laptop.named(worker)
    armed = tool("wait_for_session", session_id=name, ignore_background=True)
    start_job(worker)
    worker.finish("It is up.")
    worker.announce("shell")
    result = tool("wait_for_session", cursor=armed["cursor"], session_id=name)
    assert only(result, "kind", "excerpt") == ("done", "It is up.")
    worker.kill()
    assert only(tool("wait_for_session", cursor=result["cursor"]), "outcome") == "gone"


def test_no_tool_reaches_what_the_server_does_not_share(team, tool):
    server, private = team.server, team.private
    names = private.id, server.named(private), str(private.path), f"pid:{private.process.pid}"
    mixed = server.cursor(channels=["hub:news", "local"], since="start")
    refused = [
        *(("wait_for_session", {"session_id": name}, "not_found") for name in names),
        *(("get_session_messages", {"session_id": name}, "not_found") for name in names),
        ("wait_for_session", {"session_id": f"cwd:{private.cwd}", "expect": True}, "not_found"),
        ("wait_for_session", {"cursor": server.cursor(private.id)}, "cursor_invalid"),
        ("wait_for_session", {"cursor": mixed}, "cursor_invalid"),
        ("wait_for_session", {"channel": "local"}, "invalid_argument"),
        ("wait_for_session", {"channel": "hub:news", "name": "kept"}, "invalid_argument"),
        ("search_sessions", {"query": "private", "scope": "tools"}, "invalid_argument"),
    ]
    for name, arguments, error in refused:
        assert (tool(name, **arguments)).get("error") == error, arguments
    for name in ("send_session_signal", "recall", "list_bookmarks"):
        with pytest.raises(MCPError, match="There is no tool"):
            tool(name)


def test_it_keeps_to_https_behind_a_proxy(team):
    proxied = {"Host": "hub.test", "X-Forwarded-Proto": "https"}
    signed = team.shared.request("GET", f"/search?token={team.shared.token}", proxied)
    assert (signed.headers["Location"], "Secure" in signed.headers["Set-Cookie"]) == (
        "/search",
        True,
    )
    proxied["Cookie"] = signed.headers["Set-Cookie"].partition(";")[0]
    for origin, status in (("https://hub.test", 200), ("https://other.test", 403)):
        assert team.shared.request("GET", "/", proxied | {"Origin": origin}).status == status
    moved = team.shared.request("GET", "/search/", proxied)
    assert moved.headers["Location"] == "https://hub.test/search"


def test_it_starts_only_on_a_member_and_only_to_read(team, box, site):
    assert "ccwatch hub join" in box.run("serve", "--hub", "--port", "0").stderr
    refused = team.server.run("serve", "--hub", "--allow-mcp-writes", "--port", "0")
    assert refused.returncode and "Leave out --allow-mcp-writes" in refused.stderr
    assert "All machines" not in site.get("/").text
    assert "ccwatch hub join" in site.get("/?hub=1").text


def test_all_machines_follows_a_session_from_being_blocked_before_its_first_prompt_to_its_end(
    team, page
):
    page.goto(team.shared.link())
    private = ClaudeActor(team.server, cwd=team.private.cwd).launch("waiting", waiting_for="dialog")
    new = teammate(team.laptop, "claude", "dialog")
    team.server.sync()
    expect(page.locator("#blocked h2")).to_have_text("Needs you 1")
    expect(page.locator("#blocked .session")).to_contain_text(
        re.compile("dialog.*laptop", re.DOTALL)
    )
    expect(page).to_have_title("(1) Live · ccwatch")
    assert private.id.encode() not in team.dump()
    assert team.shared.get(page.locator("#blocked a.title").get_attribute("href")).status == 200

    new.to("failed")
    card = page.locator(".project .session", has_text="api · Demo session")
    expect(card.locator(".failure")).to_have_text("API Error: 400 No such model.")
    expect(page.locator("#blocked")).to_have_count(0)
    expect(page.locator(f"[id='s-{new.id}@laptop']")).to_have_count(1)

    new.to("tool running").kill(), private.leave()
    card = page.locator("#exited .session", has_text="api · Demo session")
    expect(card).to_contain_text(re.compile("interrupted.*laptop.*fix/login", re.DOTALL))
    card.locator(".title").click()
    expect(page.locator("#messages")).to_contain_text("API Error: 400 No such model.")


def test_hub_signals_and_sessions_elsewhere_are_shown_by_name(team, page):
    sender = teammate(team.laptop, "codex", "named")
    team.laptop.sync()
    server, remote = team.server, team.laptop.named(sender)
    team.laptop.json("signal", "hub:release", f"It is out. {SECRET}", env=sender.env)
    cursor = server.cursor(remote, until=["exit"], name="far away")
    for site in (team.shared, team.ordinary):
        page.goto(site.link())
        signal = page.locator("#signals li", has_text="#hub:release")
        expect(signal).to_contain_text(re.compile(r"laptop.*It is out\..*from db · Fix", re.DOTALL))
        assert SECRET not in page.content()
    target = page.locator(".watch", has_text="far away").locator(".targets li")
    expect(target).to_contain_text("db · Fix the schema. [[play fix]] laptop")
    expect(target.locator("a")).to_have_attribute("href", f"/sessions/{remote}")
    until(
        lambda: (
            "from db · Fix the schema. [[play fix]] on laptop ("
            in server.run("wait", "list").stdout
        ),
        "its title",
    )
    server.call("wait_close", watch=cursor)
    sender.kill()


def test_what_a_machine_says_stays_text(team, browser, other_site):
    laptop, text = team.laptop, hostile(other_site.url)
    cwd = checkout(laptop.home / SHORT, f"git@example.org:{SHORT}")
    agent = ClaudeActor(laptop, cwd=cwd).turn(text, text).launch()
    agent.record("custom-title", customTitle=SHORT, gitBranch=SHORT)
    agent.prompt(text)
    agent.call(text)
    agent.announce("waiting", "permission prompt")
    laptop.sync()
    team.sql("INSERT INTO hosts VALUES (%s, 'odd', %s, 1, now() - interval '1h')", SHORT, SHORT)
    views = "/", "/search", "/search?q=numbat", f"/search?host={quote(SHORT)}"
    with browser.new_context(bypass_csp=True) as context:
        page = context.new_page()
        for path in (*views, f"/sessions/{agent.id}@laptop"):
            page.goto(team.shared.link(path))
            shown = page.locator("main").text_content()
            assert SHORT in shown and "\x1b" not in shown, path
            assert page.locator(f"{ACTIVE}, a[href*=':']").count() == 0, path
            assert page.evaluate("window.hit") is None
    assert other_site.asked == []
    team.sql("DELETE FROM hosts WHERE machine = 'odd'")
    agent.leave()
    shutil.rmtree(cwd)


def test_a_machine_or_the_hub_that_is_away_is_said_to_be(team, tool):
    team.laptop.kill_daemon()
    team.sql("UPDATE hosts SET heard_at = now() - interval '5 min' WHERE name = 'laptop'")
    live = team.shared.get("/").text
    assert "its machine is away" in live and "5m ago" in live
    team.laptop.start_daemon()

    cursor = tool("wait_for_session", session_id=team.remote.id, channel="hub:news")["cursor"]
    team.postgres.stop()
    try:
        told = [
            tool("search_sessions", query="wombat"),
            tool("list_recent_sessions"),
            tool("get_session_messages", session_id=team.own.id),
            tool("wait_for_session", channel="hub:news"),
            tool("wait_for_session", cursor=cursor, max_wait_seconds=0),
        ]
        for path in ("/", "/search?q=wombat", f"/sessions/{team.own.id}"):
            reply = team.shared.get(path)
            assert reply.status == 503, path
            told.append(reply.text)
        hidden = PASSWORD, "ccwatch@", f"{team.postgres.port}/", team.database, "postgresql:"
        for text in map(str, told):
            assert "cannot be used just now" in text
            assert [each for each in hidden if each in text] == []
        local = team.ordinary.get("/").text
        assert "private-signal" in local and "channels are missing" in local
        own = team.ordinary.get("/?hub=1").text
        assert "This machine" in own and "Check its host and port" in own
        assert team.ordinary.get("/").status == 200
    finally:
        team.postgres.start()
    until(lambda: KEY in team.shared.get("/").text, "the page to come back")
