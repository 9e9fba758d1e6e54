"""A result fits in what the caller's agent keeps, and its cursor leads to the rest."""

import os

import pytest
from harness import ClaudeActor, McpClient
from harness.box import CCWATCH
from harness.conditions import NO_DAEMON

from watchd.util.wire import size_of

WAIT, KEPT = "wait_for_session", 10_000
BODIES = [f"{number}:" + text for number, text in enumerate(["x" * 2000] * 7 + ['é"\n' * 4000] * 2)]


@pytest.fixture(params=["mcp", "shell"])
def look(request, box, codex):
    mcp = McpClient(box) if request.param == "mcp" else None

    def look(cursor, *, full=False):
        if mcp:
            return mcp.call(WAIT, {"threadId": codex.id}, cursor=cursor, full=full)
        return box.json("wait", cursor, *["--full"] * full, env=codex.env)

    return look


def texts_from(look, result, key, count):
    texts = []
    while True:
        assert size_of(result) < KEPT
        for event in result["events"]:
            texts.append((texts.pop() if "text_offset" in event else "") + event[key])
        if len(texts) == count and "more" not in result:
            return texts, result["cursor"]
        result = look(result["cursor"])


def test_signals_come_whole_and_once(box, mcp, look):
    cursor = box.arm("--channel", "news")
    for body in BODIES:
        mcp.call("send_session_signal", channel="news", body=body)
    texts, cursor = texts_from(look, look(cursor), "body", len(BODIES))
    assert texts == BODIES
    box.json("wait", cursor, "--timeout", "0", code=2)


def test_so_do_the_full_answers_of_all(box, codex, look):
    workers = [ClaudeActor(box).turn() for _ in range(4)]
    cursor = box.arm(*(each.id for each in workers), "--all", "--until=turn_end")
    answers = [f"Answer {at}. " + "word " * size + "End." for at, size in enumerate([9, 3000] * 2)]
    for worker, answer in zip(workers, answers, strict=True):
        worker.turn(answer)
    assert texts_from(look, look(cursor, full=True), "excerpt", 4)[0] == answers
    assert len(box.json("wait", cursor, "--check", env=codex.env)["events"]) == 4


def test_the_index_gives_less_until_codex_is_set_to_keep_more(box, claude, codex):
    codex.turn(), claude.turn("word " * 4000)

    def read(mcp):
        arguments = {"session_id": claude.id, "last_n": 1}
        return mcp.call("get_session_messages", {"threadId": codex.id}, **arguments)

    early = McpClient(box)
    assert size_of(read(early)) < KEPT and read(early)["messages"][0]["next_text_offset"]
    box.json("install", "codex", "--json")
    assert size_of(read(early)) < KEPT
    config = box.home / ".codex/config.toml"
    text = config.read_text()
    for age, encoding in ((5, "utf-8"), (10, "utf-8-sig")):  # Codex reads a file with a BOM too.
        config.write_text(text, encoding)
        # A process's start is known only roughly.
        os.utime(config, (config.stat().st_mtime - age,) * 2)
        assert "truncated" not in read(McpClient(box))["messages"][0]


@pytest.mark.parametrize("options", [["--text"], ["--check"], ["--follow", "--timeout=0"]])
def test_a_wait_that_is_not_paged_ends_by_saying_how_to_read_it_all(engine, box, codex, options):
    cursor, body = engine.arm(channels=["news"]), "word " * 3000
    engine.call("signal", channel="news", body=body)
    env = codex.env | NO_DAEMON
    done = box.run("wait", cursor, *options, env=env)
    assert body in done.stdout
    command = done.stderr.splitlines()[-1].partition("To read all of it: ")[2]
    script = f"{CCWATCH}{command.removeprefix('ccwatch')}"
    assert box.run("-c", script, env=env, program=["sh"]).stderr == ""
    assert (box.cwd / "FILE").read_text() == done.stdout
    assert box.run("wait", cursor, *options, env=NO_DAEMON).stderr == ""


def test_so_does_any_other_command(box, claude, codex):
    done = box.run("show", claude.turn("word " * 3000).id, env=codex.env | NO_DAEMON)
    assert "Codex may drop the middle" in done.stderr
