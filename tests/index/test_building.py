"""A large backlog in worker processes, and an index that is built as the agents write."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import ClaudeActor, CodexActor, McpClient, until
from harness.conditions import NO_DAEMON, altered, forbidden, obey_permissions
from harness.engine import Engine
from index.asking import DAY, aged, compact, entitle, found, ids, ran, refusal, texts
from tail.files import compress

from watchd.api.admin.maintenance import Sync
from watchd.client.clients import Client
from watchd.settings.paths import Home

WORDS = "walrus heron otter 認証 café retry_budget src/app.ts".split()
FAULTY_DECODER = """
from watchd.providers.claude.decoder import ClaudeDecoder

decode = ClaudeDecoder._decode

def choke(decoder, record, *rest):
    if "poison" in record.texts:
        raise {error}
    decode(decoder, record, *rest)

ClaudeDecoder._decode = choke
"""


@pytest.fixture
def backlog(box, monkeypatch):
    monkeypatch.setattr("watchd.index.ingest.indexer.BULK_BYTES", 1000)
    return [ran(kind(box).turn("walrus"), "ls", "heron") for kind in (ClaudeActor, CodexActor) * 2]


@pytest.fixture
def stuck(backlog, monkeypatch):
    """Workers that take their order and do nothing. Gives what finds them."""
    monkeypatch.setattr("watchd.index.subprocesses.PYTHON", ("sh", "-c", "exec sleep 3599"))
    monkeypatch.setattr("watchd.index.access.PATIENCE_SECONDS", 0)
    return _stuck_children_of


def _stuck_children_of(pid=None):
    return [each for each in psutil.Process(pid).children() if _is_stuck(each)]


def _is_stuck(process):
    try:
        return process.cmdline() == ["sleep", "3599"]
    except psutil.Error:
        return False


def test_workers_index_a_backlog_and_report_progress(engine, backlog):
    reports = []
    done = engine.client.call(Sync(), reports.append)
    assert done["sessions"] == 4
    assert {each["total_bytes"] for each in reports} == {
        sum(a.path.stat().st_size for a in backlog)
    }
    read = [each["read_bytes"] for each in reports]
    assert read == sorted(read)
    assert sorted(found(engine, "heron")) == sorted(each.id for each in backlog)


def test_meanwhile_a_search_says_incomplete_and_the_rest_works(box, engine, backlog, stuck):
    assert "4 of 4 sessions" in engine.call("search", query="walrus")["incomplete"]
    assert not engine.call("sources")["index"]["complete"]
    assert texts(engine, backlog[0].id)[1] == "walrus"

    cursor = engine.arm(backlog[0].id, until=["turn_end"])
    backlog[0].turn("Woken.")
    assert engine.wait(cursor)["events"][0]["excerpt"] == "Woken."


def test_a_cancelled_sync_ends_its_workers_and_the_next_goes_on(engine, stuck, monkeypatch):
    def cancel(_):
        until(stuck, "a worker")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.client.call(Sync(), cancel)
    until(lambda: not engine.local.service.indexer.bulk, "the end of the work")
    assert stuck() == []
    monkeypatch.setattr("watchd.index.ingest.indexer.BULK_BYTES", 1 << 20)
    assert engine.call("sync")["sessions"] == 4


def test_cancelling_sync_index_over_mcp_ends_its_workers(box, backlog):
    program = altered(
        {
            "watchd.index.ingest.indexer.BULK_BYTES": 1000,
            "watchd.index.ingest.indexer._START_SECONDS": 3599,  # So all the work is this call's.
            "watchd.index.subprocesses.PYTHON": ("sh", "-c", "exec sleep 3599"),
        }
    )
    daemon = box.start("daemon", "run", program=program)
    until(lambda: box.daemon_status()["pid"], "the daemon")
    mcp = McpClient(box)
    call = mcp.begin("sync_index")
    until(lambda: _stuck_children_of(daemon.pid), "a worker")

    mcp.notify("notifications/cancelled", requestId=call)
    until(lambda: not _stuck_children_of(daemon.pid), "the end of the workers")
    assert mcp.call("wait_for_session", channel="news")["status"] == "armed"
    assert (mcp.answered(call), _stuck_children_of(daemon.pid)) == (False, [])


@pytest.mark.parametrize(
    ("bulk_bytes", "error"),
    [(10, "KeyError()"), (1 << 20, "UnicodeDecodeError('utf-8', b'', 0, 1, '')")],
    ids=["in workers", "in a thread"],
)
def test_a_decoder_that_fails_on_one_session_stops_no_other(box, backlog, bulk_bytes, error):
    choked = backlog[2].turn("poison")
    (box.home / "sitecustomize.py").write_text(FAULTY_DECODER.format(error=error))
    program = altered({"watchd.index.ingest.indexer.BULK_BYTES": bulk_bytes})
    done = box.json(
        "sync", "--json", program=program, env=NO_DAEMON | {"PYTHONPATH": str(box.home)}
    )
    assert (done["sessions"], done.get("warnings")) == (3, None)
    assert f"session {choked.id} failed with {error.partition('(')[0]}" in done["incomplete"]

    mended = box.json("search", "poison", "--json", env=NO_DAEMON)
    assert (ids(mended), mended.get("incomplete")) == ([choked.id], None)


def test_a_decoder_that_fails_on_tool_text_leaves_the_rest_of_the_answer(
    engine, backlog, monkeypatch
):
    engine.call("sync")
    monkeypatch.setattr("watchd.providers.claude.decoder.ClaudeDecoder._decode", None)

    result = engine.call("search", query="heron")
    assert sorted(ids(result)) == sorted(each.id for each in backlog[1::2])
    assert "Claude Code's sessions failed with TypeError" in result["incomplete"]
    assert engine.call("prune", matching="heron")["warnings"][-1] == result["incomplete"]


def test_a_worker_that_dies_is_reported(engine, stuck, monkeypatch):
    monkeypatch.setattr("watchd.index.ingest.bulk._WORKERS", 1)
    with ThreadPoolExecutor() as pool:
        syncing = pool.submit(refusal, engine, "sync")
        os.kill(until(stuck, "a worker")[0].pid, signal.SIGKILL)
    assert "indexing process died" in syncing.result()["message"]
    assert len(found(engine, "walrus")) == 4


def test_large_transcripts_that_cannot_be_read_are_named_and_sync_ends(box, backlog):
    program = altered({"watchd.index.ingest.indexer.BULK_BYTES": 10})
    packed = compress(backlog[1].path)
    packed.write_bytes(b"not zstd " * 20)
    backlog[1].path.unlink()
    with forbidden([backlog[0].path], 0o444):
        done = box.json(
            "sync", "--json", program=program, env=NO_DAEMON, preexec_fn=obey_permissions
        )
    assert done["sessions"] == 2
    assert f"{backlog[0].path} cannot be read" in done["incomplete"]


def scripted(agent, chance):
    def words():
        return " ".join(chance.choices(WORDS, k=chance.randint(1, 6)))

    for number in range(8):
        ran(agent.turn(words(), words()), words(), words())
        if number == 4:
            compact(agent, words())
        if agent.provider == "claude" and number % 3 == 0:
            entitle(agent, words())
    data = agent.path.read_bytes()
    agent.path.unlink()
    return data


def answers(client, agents):
    searches = [client.search(word, mode=mode) for word in WORDS for mode in ("words", "substring")]
    shown = [client.show(each.id, tools=True) for each in agents]
    return [searches, shown, client.recall("otter retry"), client.list()]


def test_an_index_built_live_through_kills_answers_as_one_built_cold(box):
    chance = random.Random(7)
    agents = [aged(kind(box), DAY) for kind in (ClaudeActor, CodexActor) * 2]
    unwritten = {agent: scripted(agent, chance) for agent in agents}
    eager = altered(
        {f"watchd.index.ingest.indexer.{n}": 0 for n in ("_START_SECONDS", "_SETTLE_SECONDS")}
    )
    caller = {"home": str(box.home), "cwd": str(box.cwd)}

    def write(pieces):
        while unwritten and (pieces := pieces - 1) >= 0:
            agent, size = chance.choice(list(unwritten)), chance.randint(1, 1500)
            agent.append(unwritten[agent][:size])
            if rest := unwritten.pop(agent)[size:]:
                unwritten[agent] = rest
            yield

    for pieces in (25, 25, 10**6):
        assert unwritten
        daemon = box.start("daemon", "run", program=eager)
        until(lambda: box.daemon_status()["pid"], "the daemon")
        with Client(Home(box.state), caller, daemon_command=()) as client:
            for _ in write(pieces):
                if chance.random() < 0.4:
                    client.list()
            live = None if unwritten else answers(client, agents)
        daemon.close()

    (box.state / "index").rename(box.home / "built-live")
    assert sorted(ids(live[-1])) == sorted(each.id for each in agents)
    assert answers(Engine(box).client, agents) == live


def test_rows_that_were_replaced_leave_no_mark_on_the_scores(box, engine, claude):
    def scores():
        engine.call("sync")
        with engine.local.service.indexer.database.reading() as db:
            sql = "SELECT bm25({0}_words) FROM {0}_words('walrus')"
            return [db.execute(sql.format(table)).fetchall() for table in ("prose", "tools")]

    for number in range(3):
        entitle(ran(claude.turn("walrus"), "ls", "walrus " * 200), "word " * (number + 1))
        engine.call("sync", force=number == 1)
    with_history = scores()
    engine.restart()
    (box.state / "index").rename(box.home / "old")
    assert scores() == with_history
    assert all(with_history)
