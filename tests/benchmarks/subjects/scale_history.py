"""5 GB in 10,000 sessions, against a tenth. It is ten copies of one history, or of CORPUS."""

import re
from functools import partial
from uuid import NAMESPACE_OID, uuid5

from benchmarks.corpus import Corpus
from benchmarks.measuring import team
from benchmarks.scaling import FACTOR, FLAT, LINEAR, against_a_tenth

LIVE, PAGE = 20, 10
_ID = re.compile(r"[0-9a-f-]{36}$")


def measure(box):
    yield from against_a_tenth(box, FACTOR, partial(_load, Corpus.obtain(box)))


def _load(corpus, meter, copies):
    stored = sum(_copy(corpus, meter.box.home, number) for number in range(copies))
    live = {agent.id for agent in team(meter.box, LIVE)}
    meter.start()
    with meter.step("cold index", LINEAR):
        meter.call("sync")
        meter.settle()
    for needle in corpus.needles:
        wanted = {_renamed(each, n) for each in needle["sessions"] for n in range(copies)}
        assert _all_found(meter, needle["query"]) == wanted, needle

    def search(query):
        result = meter.call("search", query=_quoted(query), limit=PAGE)
        assert result["sessions"]
        assert "incomplete" not in result

    def list_sessions():
        result = meter.call("list", limit=PAGE)
        assert (len(result["sessions"]), result["total"]) == (PAGE, stored + LIVE)

    def ps():
        assert {each["session_id"] for each in meter.call("ps")["sessions"]} == live

    for name, query in corpus.queries.items():
        meter.repeat(f"{name} search", LINEAR, 10, partial(search, query))
    meter.repeat("list", LINEAR, 10, list_sessions)
    meter.repeat("ps", FLAT, 20, ps)
    meter.repeat("sync with nothing to do", LINEAR, 5, partial(meter.call, "sync"))


def _copy(corpus, home, number):
    """Under ids of its own. Returns how many sessions that makes."""
    paths = list(corpus.folder.glob(".c*/**/*.jsonl"))
    for path in paths:
        old = _ID.search(path.stem)[0]
        new = _renamed(old, number)
        copy = home / str(path.relative_to(corpus.folder)).replace(old, new)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    return len(paths)


def _renamed(session_id, number):
    return str(uuid5(NAMESPACE_OID, f"{session_id} {number}"))


def _quoted(query):
    return f'"{query}"' if " " in query else query


def _all_found(meter, query):
    found = []
    ask = partial(meter.call, "search", query=_quoted(query), limit=50)
    while page := ask(offset=len(found))["sessions"]:
        found += [each["session_id"] for each in page]
    assert len(found) == len(set(found))
    return set(found)
