"""Searching ten machines' history in the hub, each of them the size of the corpus.

One machine sends the corpus. The other nine are copies of its rows, each an hour older.
"""

import time

from harness.fleet import Fleet
from harness.postgres import Postgres

from benchmarks.corpus import Corpus
from benchmarks.measuring import Figure, milliseconds, percentile

MACHINES = 10
ROUNDS = 15
_APART = 1_000_000
_COPY = f"""
    DROP INDEX message_words;
    CREATE TEMPORARY TABLE copies AS
        SELECT n * {_APART} AS shift, 'copy' || n AS copy, n * 3600 AS age
        FROM generate_series(1, {MACHINES - 1}) AS n;
    INSERT INTO hosts (name) SELECT copy FROM copies;
    INSERT INTO streams (id, name) OVERRIDING SYSTEM VALUE
        SELECT id + shift, name || '@' || copy FROM sessions, copies;
    INSERT INTO sessions
        SELECT id + shift, copy, name, provider, cwd, project FROM sessions, copies;
    INSERT INTO followings (session) SELECT id FROM sessions WHERE id > {_APART};
    INSERT INTO histories (session, title, started_at, updated_at, message_count)
        SELECT session + shift, title, started_at - age, updated_at - age, message_count
        FROM histories, copies;
    INSERT INTO messages
        SELECT session + shift, sequence, role, at - age, identity, words, overflow, text
        FROM copies, messages ORDER BY 1, 2;
    CREATE INDEX message_words ON messages USING gin (words)"""
# Words from all over the range, from the commonest to those of one message.
_SAMPLE = """
    SELECT DISTINCT ON (floor(ln(ndoc))) word, ndoc
    FROM ts_stat('SELECT words FROM messages') WHERE word ~ '^[a-z]{3,}$'
    ORDER BY floor(ln(ndoc)), md5(word)"""


def measure(box):
    corpus = Corpus.obtain(box)
    fleet = box.enter_context(Fleet(box.enter_context(Postgres())))
    machine = fleet.machine("first")
    corpus.copy_to(machine.home)
    machine.start_daemon()
    machine.call("sync")
    began = time.perf_counter()
    machine.join(fleet.url)
    machine.sync()
    yield Figure("sending one machine's history", time.perf_counter() - began, None, "s")
    words = fleet.sql(_SAMPLE)
    fleet.sql(_COPY)
    fleet.sql("VACUUM ANALYZE")
    [(count, size)] = fleet.sql("SELECT count(*), pg_total_relation_size('messages') FROM messages")
    yield Figure("the history's size in the hub", size / 1e6, None, "MB", f"{count:,} messages")

    def times_of(query):
        def search():
            assert machine.call("search", hub=True, query=query)["sessions"], query

        search()
        return [milliseconds(search) for _ in range(ROUNDS)]

    [(rare,)] = fleet.sql(
        "SELECT count(*) FROM messages WHERE words @@ %s::tsquery", corpus.queries["rare"]
    )
    queries = {
        "a rare word": corpus.queries["rare"] if rare else words[0][0],
        "a common word": corpus.queries["common"],
        "a common phrase": f'"{corpus.queries["phrase"]}"',
    }
    for what, query in queries.items():
        yield Figure(f"{what}, p50", percentile(times_of(query), 50), 200, "ms")
    medians = {(word, uses): percentile(times_of(word), 50) for word, uses in words}
    (_, uses), slowest = max(medians.items(), key=lambda pair: pair[1])
    note = f"the slowest {slowest:.0f} ms, in {uses * MACHINES:,} messages"
    what = f"{len(words)} words of every frequency, p50"
    yield Figure(what, percentile(list(medians.values()), 50), 200, "ms", note)
