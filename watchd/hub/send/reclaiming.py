"""Taking back from the hub the prose that this machine's index has lost.

A session that is sent again replaces the hub's copy. After the index was deleted or damaged, that
copy may be the only one of some messages, so they first return to the index as kept.
"""

from collections import defaultdict
from collections.abc import Sequence

from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.hub.read import sessions
from watchd.index.ingest.indexer import Indexer
from watchd.index.ingest.merging import adopt
from watchd.index.storage import writing
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.schema import BETWEEN, Db, Document, Row
from watchd.index.storage.tombstones import Tombstones

_HELD = """SELECT name, provider, session, sequence, role, at, identity
           FROM sessions JOIN messages ON session = id
           WHERE host = %s AND name = ANY (%s::text[]) AND sequence > 0"""


async def reclaim(pool: Pool, indexer: Indexer, names: Sequence[str]) -> bool:
    """Returns whether any of those sessions got messages back."""
    held = defaultdict(list)
    rows = await pool.rows(_HELD, [pool.membership.host, list(names)], seconds=SLOW_SECONDS)
    for name, provider, number, sequence, role, at, identity in rows:
        held[(provider, name), number].append(Row(sequence, role, at, identity, ""))
    has_reclaimed = False
    for (name, number), own in held.items():
        if lost := await indexer.in_thread(_look_up, indexer.database, name, own):
            whole = await sessions.rows_at(pool, [(number, row.key) for row in lost])
            async with indexer.lock:
                await indexer.in_thread(_store, indexer.database, name, [*whole.values()])
            has_reclaimed = True
    return has_reclaimed


def _look_up(database: IndexDatabase, name: tuple[str, str], rows: list[Row]) -> list[Row]:
    with database.reading() as db:
        document = db.document(*name)
        return _unknown(database, db, document, rows) if document else []


def _store(database: IndexDatabase, name: tuple[str, str], rows: list[Row]) -> None:
    with database.writing() as db:
        if document := db.document(*name):
            writing.commit(db, [adopt(db, document, _unknown(database, db, document, rows)).seal()])


def _unknown(database: IndexDatabase, db: Db, document: Document, rows: list[Row]) -> list[Row]:
    """Those that the index neither has, nor has removed."""
    keys = document.keys(1)
    known = db.prose(BETWEEN, *keys) + db.vacated(BETWEEN, *keys)
    identities = {row.identity for row in known} | {row.first_identity for row in known}
    identities.update(Tombstones(database.folder).of(document))
    # An identity that is made from an offset may have changed since the hub was given it.
    moments = {(row.role, row.at) for row in known if row.at}
    return [r for r in rows if r.identity not in identities and (r.role, r.at) not in moments]
