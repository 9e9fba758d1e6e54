"""Choosing a saved copy to read with the index, for what the agent's own files no longer hold."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import anyio

from watchd.api.history import DocumentFields
from watchd.api.request import Caveats
from watchd.bookmarks.following import is_ahead
from watchd.bookmarks.saved_version import describe_damage
from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.providers.base import Provider
from watchd.service.bookmarks.lookup import Library, has_transcript, session_of
from watchd.service.context import Context
from watchd.util.wire import Json


class Readable(NamedTuple):
    session: SessionRef
    #: What takes the place of the index's fields for the session.
    fields: Json
    warnings: list[str]

    def amend(self, result: Caveats, sessions: Iterable[DocumentFields]) -> None:
        for each in sessions:
            each.update(self.fields)  # type: ignore[typeddict-item]
        if self.warnings:
            result["warnings"] = [*result.get("warnings", ()), *self.warnings]


async def readable(
    library: Library, context: Context, session: SessionRef, *, tools: bool
) -> Readable:
    """``tools`` says that tool calls are wanted, which the index cannot give without a file."""
    as_it_is, bookmarks = Readable(session, {}, []), []
    if session.id in session.provider.files and not tools:
        return as_it_is
    is_gone = not await anyio.to_thread.run_sync(has_transcript, context, session)
    with suppress(WatchError):  # A store that fails must not hide what the index has.
        bookmarks = await library.all() if is_gone else [*filter(None, [await library.of(session)])]
    if not (bookmarks := [each for each in bookmarks if each.provider == session.provider.name]):
        return as_it_is
    source = await library.desk.document(context.places.providers, session)
    own = next((each for each in bookmarks if each.session_id == session.id), None)
    if source and not tools and source.messages >= (own.outline.message_count if own else 1):
        return as_it_is

    def own_copy() -> Provider | None:
        with suppress(OSError, WatchError):  # The index may still have its prose.
            edition = own and library.edition_of(own)
            if own and edition and (is_gone or is_ahead(edition, session)):
                return edition.provider_of(session_of(context, own))
        return None

    if own:
        bookmark, copy = own, await anyio.to_thread.run_sync(own_copy)
    elif held := await anyio.to_thread.run_sync(
        library.holding, context, bookmarks, session.id, source.parent_id if source else None
    ):
        bookmark, copy = held
    else:
        return as_it_is
    if copy is None and not is_gone:
        return as_it_is
    edition, origin = library.edition_of(bookmark), session_of(context, bookmark)
    damage = await anyio.to_thread.run_sync(edition.damage, origin, bookmark.outline)
    warnings = [describe_damage(edition, damage, bookmark.session_id)] if damage else []
    if copy is None:
        return as_it_is._replace(warnings=warnings)
    copy.is_saved_copy = True
    [about] = await library.described(context, [bookmark])
    keys = "provider", "resume_command", *(("title", "conversation_only") if own else ())
    fields = {key: about[key] for key in keys if key in about} | {"from_bookmark": True}
    fields |= {"transcript_gone": True} if is_gone else {}
    return Readable(SessionRef(copy, session.id), fields, warnings)
