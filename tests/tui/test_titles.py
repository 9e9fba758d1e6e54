"""A session has one title in the shell and in both UIs, and that title names it."""

import html

import pytest
from harness.replay import Playback, name_as_worker, replay, teammate
from harness.tui import viewing
from harness.web import Site

import watchd
from watchd.errors import Ambiguous, NotFound

SECRET = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dF3hJ5"


@pytest.fixture
def client():
    with watchd.connect() as connected:
        yield connected


def meant_by(client, title):
    return client.show(title)["session"]["session_id"]


@pytest.mark.parametrize("name", ["api", "fixer"])
async def test_every_face_shows_one_title_and_takes_it_as_session(box, client, name):
    """The recording calls it `api`, and `run` calls it `fixer`."""
    worker, title = teammate(box, "claude", "end"), f"{name} · Demo session"
    if name == "fixer":
        name_as_worker(box, worker.actor, name, worker.actor.process.pid)
    commands = [
        ("list",),
        ("ps",),
        ("show", title),
        ("search", "Planned", "--session", title),
        ("prune", "--session", title),
        ("bookmark", "save", title),
        ("bookmark", "show", title),
        ("bookmark", "list", "--query", title),
    ]
    assert [x for x in commands if title not in box.run(*x).stdout] == []
    assert "app (fix/login)" in box.run("list").stdout
    assert client.arm(title)["targets"][0]["session_id"] == worker.id

    site = Site(box)
    pages = "/", "/search?q=Planned", f"/sessions/{worker.id}", "/saved", f"/saved/{worker.id}"
    assert [x for x in pages if f">{title}<" not in site.get(x).text] == []
    assert ">fix/login<" in site.get("/saved").text

    worker.kill()
    worker.actor.path.unlink()
    assert title in box.run("show", title, "--tools").stdout  # It is read from the bookmark.
    async with viewing((130, 24)) as viewer:
        await viewer.press("s")
        await viewer.sees(title, "1 bookmark")


async def test_links_have_the_titles_of_the_sessions_that_they_lead_to(box, client):
    parent = replay(box, "codex/subagent")
    name_as_worker(box, parent, "lead")
    shown = client.show(parent.id)["session"]
    title, [child] = f"lead · {shown['task']}", shown["subagents"]
    assert f"A subagent of {parent.id}  {title}\n" in box.run("show", child["session_id"]).stdout
    page = html.unescape(Site(box).get(f"/sessions/{child['session_id']}").text)
    assert f'<a href="/sessions/{parent.id}"><bdi>{title}<' in page
    async with viewing((130, 24), query=child["title"]) as viewer:
        await viewer.sees("↳ Count the files.")
    assert meant_by(client, f"↳ {child['title']}") == child["session_id"]


@pytest.mark.parametrize(
    "prompt",
    [
        "Port it",
        "Mail a@b.example\nabout  src/app.py · soon",
        f"{SECRET} is the token",
        "Make the parseConfig of this long request faster. " * 5,
        "修复/" + "登录页面" * 40,
        "登录页面" * 24 + "/x",
        "???",
    ],
)
def test_a_first_prompt_names_its_session_as_a_list_shows_it(client, claude, codex, prompt):
    codex.turn(prompt=prompt)
    claude.turn(prompt=f"Do not {prompt}")
    [title] = (x["title"] for x in client.list()["sessions"] if x["session_id"] == codex.id)
    copies = title, title.upper().replace("MASKED", "masked"), f"{title[:31]}…"
    assert {meant_by(client, each) for each in copies[: 2 + (len(title) > 31)]} == {codex.id}
    with pytest.raises(NotFound):
        meant_by(client, title[:-2])


def test_outside_a_repository_no_branch_is_shown(box, client):
    session = replay(box, "claude/plain").id
    assert client.show(session)["session"]["branch"] == "HEAD"
    box.run("bookmark", "save", session)
    assert "HEAD" not in box.run("list").stdout + box.run("bookmark", "show", session).stdout


@pytest.mark.parametrize(
    ("recording", "title"), [("named-and-retried", "api · Demo session"), ("plain", "Demo session")]
)
def test_a_title_that_several_share_is_ambiguous_even_if_one_is_live(box, client, recording, title):
    ended, live = (Playback(box, f"claude/{recording}").to("end") for _ in range(2))
    ended.kill()
    twins = {ended.id, live.id}
    with pytest.raises(Ambiguous) as raised:
        meant_by(client, title)
    assert {each["session_id"] for each in raised.value.details["candidates"]} == twins
