"""One state of the index, and the texts of its rows."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from watchd.api.request import Caveats
from watchd.discovery.provider_errors import ProviderErrors
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.index.budget import Budget
from watchd.index.storage.entries import TextEntry, identity_in, text_of
from watchd.index.storage.schema import BETWEEN, ORDER, Db, Document, Row, Table, carray
from watchd.tail.marks import Gap
from watchd.tail.records import scrub


@dataclass(slots=True, eq=False)
class IndexSnapshot:
    """What one query reads, and what its answer must say about that."""

    db: Db
    registry: ProviderRegistry
    budget: Budget
    #: Why an answer may lack something.
    incomplete: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: ProviderErrors = field(default_factory=ProviderErrors)
    #: How much of the transcripts was read for this one answer, because the file lacks it.
    unstored_bytes: int = 0

    @property
    def caveats(self) -> Caveats:
        caveats: Caveats = {}
        if reasons := dict.fromkeys([*self.incomplete, *self.faults.messages.values()]):
            caveats["incomplete"] = " ".join(reasons)
        if self.warnings:
            caveats["warnings"] = self.warnings
        return caveats

    def documents(self, ids: Iterable[int]) -> dict[int, Document]:
        return {each.id: each for each in self.db.documents("id IN carray(?)", carray(ids))}

    def document_of(self, session: SessionRef | None) -> Document | None:
        return self.db.document(session.provider.name, scrub(session.id)) if session else None

    def session_of(self, document: Document) -> SessionRef | None:
        if document.is_memory or document.provider not in self.registry.names:
            return None
        name = document.name
        provider = self.registry.at_place(document.provider, os.fsdecode(document.place), name)
        return SessionRef(provider, name)

    def rows(self, table: Table, document: Document, keys: Sequence[int]) -> Iterable[Row]:
        """In the order of their keys, with their text."""
        rows = self.db.rows(table, keys)
        return self.fetch_texts(document, rows) if table is Table.TOOLS else rows

    def orders(self, table: Table, first: int, last: int) -> list[tuple[float, int]]:
        """The order and key of each row between two keys."""
        return list(self.db.select(f"{ORDER}, key", table, BETWEEN, first, last))

    def fetch_texts(self, document: Document, rows: Sequence[Row]) -> Iterator[Row]:
        """Read tool text from the transcript. A row whose record has gone is left out."""
        return (row for row, _ in self.fetch_entries(document, rows))

    def fetch_entries(
        self, document: Document, rows: Sequence[Row]
    ) -> Iterator[tuple[Row, TextEntry]]:
        """As ``fetch_texts``, each with the entry that it is."""
        if not rows or (session := self.session_of(document)) is None:
            return
        if session.id not in session.provider.files:
            session.provider.refresh(time.monotonic(), session.id)
        reader = next(session.provider.indexing.text_readers(session.id))
        records = reader.fetch(row.locator or b"" for row in rows)
        with self.faults.of(session.provider), suppress(Gap, OSError):
            for row, entries in zip(rows, records, strict=True):
                for entry in entries:
                    if isinstance(entry, TextEntry) and identity_in(entry) == row.identity:
                        yield row._replace(text=text_of(entry)), entry
                        break
