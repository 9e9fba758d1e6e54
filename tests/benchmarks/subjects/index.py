"""The index beside agentsview and transcripts-mcp, on one history. CORPUS names another."""

import json
import secrets
import statistics
import threading
import time
from contextlib import suppress
from functools import partial

import psutil
from harness import Box, ClaudeActor, until

from benchmarks.corpus import Corpus
from benchmarks.measuring import (
    Figure,
    at_work,
    in_turns,
    milliseconds,
    percentile,
    ratio,
    wake_times,
)
from benchmarks.peers import Agentsview, Ccwatch, TranscriptsMcp

SEARCHES = 25
APPENDS = 5


def measure(box):
    corpus = Corpus.obtain(box)
    tools = []
    for kind in (Ccwatch, Agentsview, TranscriptsMcp):
        tools.append(kind(box.enter_context(Box(box.home / kind.name))))
        corpus.copy_to(tools[-1].box.home)
    own, agentsview, transcripts = tools

    cold = [milliseconds(own.index)]
    yield ratio("cold index, to json.loads", cold, [milliseconds(corpus.decode_every_line)], 3.5)
    for peer, at_most in ((transcripts, 0.5), (agentsview, 0.1)):
        yield ratio(f"cold index, to {peer.name}", cold, [milliseconds(peer.index)], at_most)
    sizes = f"{own.megabytes:.0f} MB against {agentsview.megabytes:.0f} MB"
    yield Figure("size, to agentsview", own.megabytes / agentsview.megabytes, 0.5, "x", sizes)

    before_mcp = own.resident_megabytes()
    for tool in tools:
        tool.serve()
    yield _memory("daemon at rest", before_mcp, agentsview.resident_megabytes())
    missed = sum(not _is_found(own, needle) for needle in corpus.needles)
    yield Figure("planted strings not found exactly", missed, 0, "", f"of {len(corpus.needles)}")
    for name, query in corpus.queries.items():
        text = f'"{query}"' if " " in query else query
        times, *others = in_turns(SEARCHES, *(partial(tool.search, text) for tool in tools))
        faster = min(others, key=statistics.median)
        yield ratio(
            f"{name} search, to the faster peer", times, faster, 1 if name == "rare" else 0.5
        )
        from_shell = [partial(tool.search_from_shell, text) for tool in (own, agentsview)]
        assert all("session_id" in search() for search in from_shell)
        yield ratio(
            f"{name} search from the shell, to agentsview", *in_turns(SEARCHES, *from_shell), 1
        )
    yield _memory("daemon after searches", *(x.resident_megabytes() for x in (own, agentsview)))
    yield ratio(
        "sync with nothing to do, to agentsview", *in_turns(5, own.sync, agentsview.sync), 1
    )
    lags = [[_lag(tool) for _ in range(APPENDS)] for tool in (own, agentsview)]
    yield ratio("append to searchable, to agentsview", *lags, 0.2)
    yield from _while_indexing(box.enter_context(Box(box.home / "again")), corpus)


def _memory(what, own, other):
    sizes = f"{own:.0f} MB against {other:.0f} MB"
    return Figure(f"{what}, to agentsview's memory", own / other, 0.5, "x", sizes)


def _is_found(tool, needle):
    query = f'"{needle["query"]}"' if " " in needle["query"] else needle["query"]
    found = json.loads(tool.search(query))["sessions"]
    return {each["session_id"] for each in found} == set(needle["sessions"])


def _lag(tool):
    paths = sorted(tool.box.home.glob(".claude/projects/*/*.jsonl"), key=lambda p: p.stat().st_size)
    agent = ClaudeActor(tool.box, paths[len(paths) // 2].stem)
    agent.path, word = paths[len(paths) // 2], f"zq{secrets.token_hex(6)}"
    time.sleep(6)  # Longer than any tool gathers changes for.
    agent.prompt(f"Look at {word}.")
    return milliseconds(lambda: until(lambda: agent.id in tool.search(word), "the word", 200))


def _while_indexing(box, corpus):
    corpus.copy_to(box.home)
    agent = at_work(ClaudeActor(box))
    times = wake_times(box, agent)
    next(times)
    syncing, peaks = box.start("sync"), []
    processes = [psutil.Process(pid) for pid in (box.daemon_status()["pid"], syncing.pid)]

    def sample():
        while syncing.running:
            with suppress(psutil.Error):
                everyone = [*processes, *processes[0].children()]
                peaks.append(sum(each.memory_info().rss for each in everyone) / 1e6)
            time.sleep(0.1)

    threading.Thread(target=sample).start()
    wakes = list(iter(lambda: syncing.running and next(times), False))
    yield Figure("peak memory of all processes while indexing", max(peaks), 400, "MB")
    yield Figure("wake while indexing, p99", percentile(wakes, 99), 50, "ms", f"of {len(wakes)}")
