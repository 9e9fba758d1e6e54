"""One state of the index, and the texts of its rows."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from watchd.discovery.isolation import ProviderErrors
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.index.budget import Budget
from watchd.index.storage.entries import TextEntry, identity_in, text_of
from watchd.index.storage.schema import BETWEEN, ORDER, Db, Document, Row, Table, carray
from watchd.tail.marks import Gap
from watchd.tail.records import scrub

Json = dict[str, Any]


@dataclass(slots=True, eq=False)
class IndexSnapshot:
    db: Db
    registry: ProviderRegistry
    budget: Budget
    #: Why an answer may lack something.
    incomplete: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: ProviderErrors = field(default_factory=ProviderErrors)

    @property
    def caveats(self) -> Json:
        reasons = dict.fromkeys([*self.incomplete, *self.faults.messages.values()])
        fields = {"incomplete": " ".join(reasons), "warnings": self.warnings}
        return {key: value for key, value in fields.items() if value}

    def documents(self, ids: Iterable[int]) -> dict[int, Document]:
        return {each.id: each for each in self.db.documents("id IN carray(?)", carray(list(ids)))}

    def document_of(self, session: SessionRef | None) -> Document | None:
        return self.db.document(session.provider.name, scrub(session.id)) if session else None

    def session_of(self, document: Document) -> SessionRef | None:
        if document.is_memory or document.provider not in self.registry.names:
            return None
        place = os.fsdecode(document.place)
        return SessionRef(
            self.registry.at_place(document.provider, place, document.name), document.name
        )

    def prose(self, condition: str, *values: Any) -> list[Row]:
        return self.db.prose(condition, *values)

    def tools(self, condition: str, *values: Any) -> list[Row]:
        """Without their text, which ``fetched`` adds."""
        return self.db.tools(condition, *values)

    def rows(self, table: Table, document: Document, keys: Sequence[int]) -> Iterator[Row]:
        """In the order of their keys, with their text."""
        if table is Table.TOOLS:
            return self.fetch_texts(document, self.tools("key IN carray(?)", carray(keys)))
        return iter(self.prose("key IN carray(?)", carray(keys)))

    def orders(self, table: Table, first: int, last: int) -> list[tuple[float, int]]:
        """The order and key of each row between two keys."""
        return list(self.db.select(f"{ORDER}, key", table, BETWEEN, first, last))

    def fetch_texts(self, document: Document, rows: Sequence[Row]) -> Iterator[Row]:
        """A row whose record is no longer there is left out."""
        if not rows or (session := self.session_of(document)) is None:
            return
        if session.id not in session.provider.files:
            session.provider.refresh(time.monotonic(), session.id)
        records = session.provider.reader(session.id).fetch(row.locator or b"" for row in rows)
        with self.faults.of(session.provider), suppress(Gap, OSError):
            for row, entries in zip(rows, records, strict=True):
                for entry in entries:
                    if isinstance(entry, TextEntry) and identity_in(entry) == row.identity:
                        yield row._replace(text=text_of(entry))
                        break
