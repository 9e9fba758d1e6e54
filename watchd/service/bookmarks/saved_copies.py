"""Choosing a saved copy to read with the index, for what the agent's own files no longer hold."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, TypedDict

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


class _SavedFields(TypedDict, total=False):
    provider: str
    title: str | None
    task: str
    resume_command: str | None
    conversation_only: bool
    from_bookmark: bool
    transcript_gone: bool


class Readable(NamedTuple):
    """A session, in its agent's own files or in a saved copy."""

    session: SessionRef
    #: What takes the place of the index's fields for the session.
    fields: _SavedFields
    warnings: list[str]

    def amend(self, result: Caveats, sessions: Iterable[DocumentFields]) -> None:
        for each in sessions:
            each.update({**each, **self.fields})
        if self.warnings:
            result["warnings"] = [*result.get("warnings", ()), *self.warnings]


async def choose_copy(
    library: Library, context: Context, session: SessionRef, *, tools: bool
) -> Readable:
    """``tools`` says that tool calls are wanted, which the index cannot give without a file."""
    await library.finish_interrupted_restore()
    as_it_is, bookmarks = Readable(session, {}, []), []
    if session.id in session.provider.files and not tools:
        return as_it_is
    is_gone = not await anyio.to_thread.run_sync(has_transcript, context, session)
    with suppress(WatchError):  # A store that fails must not hide what the index has.
        bookmarks = await library.all() if is_gone else [*filter(None, [await library.of(session)])]
    if not (bookmarks := [each for each in bookmarks if each.provider == session.provider.name]):
        return as_it_is
    source = await library.index.document(context.scope.providers, session)
    own = next((each for each in bookmarks if each.session_id == session.id), None)
    if source and not tools and source.messages >= (own.outline.message_count if own else 1):
        return as_it_is

    def own_copy() -> Provider | None:
        with suppress(OSError, WatchError):  # The index may still have its prose.
            version = own and library.version_of(own)
            if own and version and (is_gone or is_ahead(version, session)):
                return version.provider_of(session_of(context, own))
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
    version, origin = library.version_of(bookmark), session_of(context, bookmark)
    damage = await anyio.to_thread.run_sync(version.damage, origin, bookmark.outline)
    warnings = [describe_damage(version, damage, bookmark.session_id)] if damage else []
    if copy is None:
        return as_it_is._replace(warnings=warnings)
    copy.is_saved_copy = True
    [about] = await library.describe(context, [bookmark])
    fields: _SavedFields = {
        "provider": about["provider"],
        "resume_command": about["resume_command"],
        "from_bookmark": True,
    }
    if own:
        fields["title"] = about["title"]
    if own and "task" in about:
        fields["task"] = about["task"]
    if own and "conversation_only" in about:
        fields["conversation_only"] = True
    if is_gone:
        fields["transcript_gone"] = True
    return Readable(SessionRef(copy, session.id), fields, warnings)
