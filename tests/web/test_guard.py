"""With no token, a wrong Host or a foreign Origin, a request gets nothing and changes nothing."""

import re
import signal
import stat
from pathlib import Path

import pytest
from harness import ClaudeActor
from harness.conditions import NO_DAEMON
from harness.web import Site

from ccwatch_cli.web.app import ROUTES
from ccwatch_cli.web.guard import Hosts

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PATHS = [route.path_format.replace("{path}", "base.css") for route in ROUTES]


def cookie_of(site):
    return {"Cookie": site.request("GET", f"/?token={site.token}", {}).headers["Set-Cookie"]}


def test_every_route_refuses_every_stranger_and_changes_nothing(site, warm_box):
    agent = ClaudeActor(warm_box).turn("The private answer.")
    saving = site.request("POST", f"/saved/{agent.id}/save", site.bearer | FORM, "tags=kept")
    assert saving.status == 303
    agent.path.unlink()
    before = site.get(f"/saved/{agent.id}").text
    files = set((warm_box.home / ".claude").rglob("*"))
    cookie, wrong = cookie_of(site), site.token[:-1]
    strangers = [
        (401, {}),
        (401, {"Accept": "text/html"}),
        (401, {"Authorization": f"Bearer {wrong}"}),
        (401, {"Authorization": "Bearer "}),
        (401, {"Authorization": "Bearer é"}),
        (401, {"Cookie": f"ccwatch-{site.port}={wrong}"}),
        (421, site.bearer | {"Host": f"other.test:{site.port}"}),
        (421, site.bearer | {"Host": f"127.0.0.1.other.test:{site.port}"}),
        (421, site.bearer | {"Host": f"localhost:{site.port}@other.test"}),
        (421, cookie | {"Host": "other.test", "Origin": "http://other.test"}),
        (403, site.bearer | {"Origin": "http://other.test"}),
        (403, cookie | {"Origin": "null"}),
        (403, cookie | {"Origin": f"http://127.0.0.1:{site.port + 1}"}),
        (403, cookie | {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}),
    ]
    form = f"tags=planted&purge=on&new_id=on&directory={warm_box.home}"
    for path in [*PATHS, "/no-such-page"]:
        path = path.format(session=agent.id, sequence=2, version=1, time="2026-01-31")
        path += f"?token={wrong}"
        for status, headers in strangers:
            for method in ("GET", "POST", "OPTIONS"):
                reply = site.request(method, path, FORM | headers, form * (method == "POST"))
                assert reply.status == status, (method, path, headers)
                assert not re.search(f"private|{agent.id}|{site.token}", reply.text)
                assert not {"set-cookie", "access-control-allow-origin"} & set(reply.headers)
    assert set((warm_box.home / ".claude").rglob("*")) == files
    panels = [page.partition("<aside")[2] for page in (before, site.get(f"/saved/{agent.id}").text)]
    panels = [re.sub(r'name="form" value="\w+"', "", each) for each in panels]  # It is random.
    assert agent.id in panels[0]
    assert panels[0] == panels[1]
    assert agent.id not in site.get("/saved?tag=planted").text


def test_the_link_trades_the_token_for_a_cookie(site):
    reply = site.request("GET", f"/search?q=a+b&token={site.token}", {})
    assert (reply.status, reply.headers["Location"]) == (303, "/search?q=a+b")
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    assert site.token not in reply.headers["Set-Cookie"]
    assert site.request("GET", "/", cookie_of(site)).status == 200


@pytest.mark.parametrize(
    "path", ["//other.test/", "/%5Cother.test", "/%0d%0aX:1", "/%2Fother.test"]
)
def test_signing_in_leads_to_no_other_site(site, path):
    location = site.request("GET", f"{path}?token={site.token}", {}).headers["Location"]
    assert re.fullmatch(r"/[\w%][\w%./]*", location)


def test_the_cookie_serves_neither_mcp_nor_a_form_without_origin(site):
    cookie = cookie_of(site)
    assert site.request("POST", "/mcp", cookie | {"Origin": site.url}).status == 401
    assert site.request("POST", "/saved/abcdef/delete", cookie).status == 403


@pytest.mark.parametrize(
    ("header", "on_loopback", "when_open"),
    [
        ("localhost:9000", True, True),
        ("[::1]:9000", True, True),
        ("desk.test", True, True),
        ("192.0.2.7:9000", False, True),
        ("other.test", False, False),
        ("localhost,other.test", False, False),
        ("", False, False),
    ],
)
def test_which_hosts_are_answered(header, on_loopback, when_open):
    verdicts = [Hosts.of(["Desk.test"], is_open=each).admit(header) for each in (False, True)]
    assert verdicts == [on_loopback, when_open]


def test_the_token_is_private_and_lasts_and_no_daemon_is_needed(box, claude):
    claude.turn("Without a daemon.")
    first = Site(box, env=NO_DAEMON)
    assert "Without a daemon." in first.get(f"/sessions/{claude.id}").text
    first.command.process.send_signal(signal.SIGINT)
    assert (first.command.code(), first.command.process.stderr.read()) == (0, b"")
    assert stat.S_IMODE((box.state / "web-token").stat().st_mode) == 0o600
    assert Site(box).token == first.token
    assert box.background() == []


def test_what_cannot_be_served_says_why(box, site):
    assert "CCWATCH_TOKEN" in box.error("serve", "--host", "0.0.0.0", "--port", "0")["message"]
    assert "another --port" in box.error("serve", "--port", site.port)["message"]


def test_the_manual_lists_exactly_the_routes():
    manual = (Path(__file__).parents[2] / "docs/web.md").read_text()
    listed = re.findall(r"(?m)^\| `(GET|POST) (\S+)`", manual)
    assert {(method, re.sub("[A-Z]+", "{}", path)) for method, path in listed} == {
        (min(getattr(route, "methods", ["GET"])), re.sub("{.*?}", "{}", route.path_format))
        for route in ROUTES
    }
