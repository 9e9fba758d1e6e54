"""`ps`, `list`, `search`, `show` and `prune` over the hub."""

import random
import re
import subprocess

import pytest
from harness import ClaudeActor, CodexActor
from harness.mcp import McpClient

from watchd.errors import InvalidArgument

TEXTS = [
    "The retry loop uses exponential back-off.",
    "Loop until the retry budget is spent",
    "Café déjà vu: snake_case, camelCase and src/app/main.py:42",
    "東京都の天気は晴れです。",
    "京都に行きました。東の空",
    "ﾃｽﾄが失敗しました",
    "don't panic; 100% of C++ => a\\b 'quoted' \x00 nul",
    "Ошибка подключения, Straße",
    "the " * 300 + "overflowing phrase of the hour",
    " ".join(f"w{n}x" for n in range(170_000)) + " needle in a haystack",
    "A" * 5000 + " after a very long token",
]
QUERIES = re.split(
    r"\s\s+",
    """retry  retry loop  "retry loop"  "loop retry"  expon*  back-off  cafe  DÉJÀ  snake  camel
    camelcase  main.py  東京  京都  東京都  都の  都に 空  た東  テスト  天気 晴れ  don't  100%
    C++  =>  'quoted'  nul  ошибка  strasse  "phrase of the hour"  "the the overflowing"  the hour
    "camel case"  "hour the"  overfl*  needle  w169999x w0x  "in a haystack"  "a needle"  long token
    '; DROP TABLE messages; --  a:* & !b | (c""",
)


def ids(result):
    return [each["session_id"] for each in result["sessions"]]


def test_the_hub_finds_what_local_search_finds_in_prose(laptop, cloud):
    for text in TEXTS:
        ClaudeActor(cloud).turn(text)
    cloud.sync()
    asked = [(query, "words") for query in QUERIES]
    asked += [(each, "exact") for each in ("retry loop", "back off", "main.py:42", "C++", "東京都")]
    asked += [(each, "substring") for each in ("etry lo", "a\\b", "0% o", "(", "都の天")]
    hits = 0
    for query, mode in asked:
        given = {"query": query, "mode": mode, "scope": "prose", "limit": 50}
        here = cloud.call("search", **given)["sessions"]
        there = laptop.call("search", hub=True, host="cloud", **given)["sessions"]
        found = [{x["session_id"]: x["matches"] for x in each} for each in (here, there)]
        assert found[0].keys() == found[1].keys(), query
        assert found[0] == found[1], query
        hits += bool(here)
    assert len(asked) > hits > len(asked) * 2 // 3


def test_pages_of_a_common_word_leave_no_session_out(laptop, build):
    chance, workers = random.Random(7), [CodexActor(build) for _ in range(30)]
    for number, worker in enumerate(workers):
        worker.skew = -3600.0 * number
        with worker.draft() as whole:
            worker.prompt("Begin.")
            for _ in range(chance.randrange(1, 400)):
                worker.say("plentiful words")
        worker.append(bytes(whole))
    build.sync()
    found, offset = [], 0
    while offset is not None:
        page = laptop.call("search", hub=True, query="plentiful", limit=7, offset=offset)
        found, offset = found + page["sessions"], page.get("next_offset")
    local = build.call("search", query="plentiful", limit=50)["sessions"]
    counts = [sorted((x["session_id"], x["match_count"]) for x in each) for each in (found, local)]
    assert counts[0] == counts[1] and len(found) == 30


def test_one_project_is_one_whatever_its_folder_and_machine(laptop, build, cloud):
    remotes = ["git@example.org:me/shop.git", "https://example.org/me/shop", "git@x.org:me/blog"]
    workers = []
    for machine, remote in zip((laptop, build, cloud), remotes, strict=True):
        folder = machine.home / f"checkout-{machine.name}"
        subprocess.run(["git", "init", "-q", folder], check=True, env={})
        subprocess.run(["git", "-C", folder, "remote", "add", "origin", remote], check=True, env={})
        workers.append(ClaudeActor(machine, cwd=folder).launch().turn("Quokka \x1b[2J.", "Basket"))
        machine.sync()
    for project in ("shop", "SHOP", "hop", "example.org/me/shop", workers[0].cwd):
        listed = laptop.json("list", "--hub", "--project", project, "--json")
        assert ids(listed) == [workers[1].id, workers[0].id]
    assert {x["project_key"] for x in listed["sessions"]} == {"example.org/me/shop"}
    assert {"shop", "blog"} < {x["name"] for x in laptop.call("projects", hub=True)["projects"]}
    missed = laptop.call("search", hub=True, query="quokka", project="hop")
    assert len(missed["sessions"]) == 2 and "Showing 'shop'" in missed["warnings"][0]
    assert laptop.call("prune", hub=True, project="hop")["entry_count"] == 0
    live = laptop.json("ps", "--hub", "--json", env=workers[0].env)["sessions"]
    assert [(x["host"], x["state"], x["is_self"]) for x in live] == [
        ("cloud", "idle", False),
        ("build", "idle", False),
        ("laptop", "idle", True),
    ]
    for command in (["ps"], ["list"], ["search", "quokka"]):
        shown = laptop.run(*command, "--hub").stdout
        assert "@build" in shown and "example.org/me/shop" in shown and "\x1b" not in shown
    agent = McpClient(laptop, env=workers[0].env)
    found = agent.call("search_sessions", query="quokka", hub=True, exclude_current=True)
    assert sorted(ids(found)) == sorted(each.id for each in workers[1:])
    assert ids(agent.call("list_recent_sessions", hub=True, live=True, host="cloud")) == [
        workers[2].id
    ]
    read = agent.call("get_session_messages", session_id=cloud.named(workers[2]), last_n=1)
    assert [each["text"] for each in read["messages"]] == ["Quokka \x1b[2J."]


def test_show_follows_growth_rewrites_and_a_local_prune(laptop, build):
    worker = ClaudeActor(build).turn("One.", "First")
    start = worker.path.read_bytes()

    def both(*options):
        build.sync()
        at_home = build.json("show", worker.id, "--json", *options)["messages"]
        assert laptop.json("show", worker.id[:8], "--json", *options)["messages"] == at_home
        return [each["text"] for each in at_home]

    worker.result(worker.call("ls"), "files")
    worker.turn("Two.", "Second")
    cut_off = "The turn was interrupted."  # The call was never followed by an answer.
    assert both() == ["First", "One.", cut_off, "Second", "Two."]
    assert both("--around", "5", "--context", "1") == [cut_off, "Second", "Two."]
    worker.path.write_bytes(start)
    worker.turn("Three.", "Third")
    assert both() == ["First", "One.", cut_off, "Second", "Two.", "Third", "Three."]
    build.call("prune", session=worker.id, matching="third", remove=True)
    worker.path.unlink()
    assert both() == ["First", "One.", cut_off, "Second", "Two.", "Three."]


def test_a_turn_that_was_waited_for_can_be_read_at_once(laptop, build):
    worker = ClaudeActor(build).launch().turn()
    cursor = laptop.cursor(name := build.named(worker), until=["turn_end"])
    for answer in ("One.", "Two.", "Three."):
        worker.turn(answer)
        cursor = laptop.wait(cursor)["cursor"]
        assert laptop.call("show", session=name)["messages"][-1]["text"] == answer


def test_what_is_pruned_is_gone_and_is_not_sent_again(lasting, laptop, build):
    worker = ClaudeActor(build).launch().turn("The codename is Bluebird.", "Bluebird?")
    worker.turn("Harmless.", "Next")
    worker.turn("Bluebird again.", "More")
    build.sync()
    name, options = build.named(worker), ["--hub", "--matching", "BLUEBIRD", "--json"]
    assert laptop.json("prune", *options)["entry_count"] == 3
    assert b"Bluebird" in lasting.dump()
    assert laptop.json("prune", *options, "--yes")["removed"]
    assert b"bluebird" not in lasting.dump().lower()
    assert len(laptop.look(laptop.cursor(name, since="start", until=["turn_end"]))["events"]) == 3
    worker.turn("Last.", "Finally")
    build.call("prune", matching="harmless", remove=True)  # Which has all of it sent again.
    build.sync()
    assert b"bluebird" not in lasting.dump().lower()
    texts = [each["text"] for each in laptop.call("show", session=name)["messages"]]
    assert texts == ["Next", "More", "Finally", "Last."]
    laptop.json("prune", "--hub", "--project", "/elsewhere", "--yes", "--json")
    assert worker.id in ids(laptop.call("list", hub=True, limit=1000))
    laptop.call("prune", hub=True, session=name, remove=True)
    assert worker.id not in ids(laptop.call("list", hub=True, limit=1000))


@pytest.mark.parametrize(
    "given", [{"scope": "tools"}, {"mode": "regex"}, {"anchor": "x"}, {"role": "tool"}]
)
def test_what_the_hub_does_not_have_is_refused(laptop, given):
    with pytest.raises(InvalidArgument, match="--hub"):
        laptop.call("search", hub=True, query="x", **given)


def test_another_machine_sees_failed_and_rewound_turns_and_the_links(laptop, cloud):
    parent, child = CodexActor(cloud), CodexActor(cloud)
    parent.describe(forked_from_id="the-origin")
    parent.prompt("Q1")
    parent.fail("Out of credit")
    parent.turn("A2", "Q2").event("thread_rolled_back", num_turns=1)
    child.describe(parent_thread_id=parent.id)
    child.turn(prompt="Count.")
    cloud.sync()

    shown = laptop.call("show", session=f"{parent.id}@cloud")
    assert [(x["text"], x.get("outcome"), "rewound" in x) for x in shown["messages"]] == [
        ("Q1", None, False),
        ("Out of credit", "failed", False),
        ("Q2", None, True),
        ("A2", None, True),
    ]
    assert shown["session"]["forked_from"] == "the-origin"
    assert shown["session"]["subagents"] == [{"session_id": child.id, "title": "Count."}]
