"""Giving an agent a saved session again: where it was, or in another directory.

Only new files are made. It all blocks, and needs the library's lock.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Container
from contextlib import suppress
from typing import NamedTuple

from watchd import next_steps
from watchd.bookmarks import disk, pruned
from watchd.bookmarks.atomic_add import AtomicFileSet
from watchd.bookmarks.saved_version import DAMAGE_ADVICE, Damage, SavedVersion, describe_damage
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, Unavailable, WatchError
from watchd.providers.parts.files import OutputFile, chunks_of
from watchd.providers.rewriting import Relocation
from watchd.settings.paths import Home
from watchd.store.bookmarks import Outline


class PlacedFiles(NamedTuple):
    """The paths of a restore or an export."""

    added: list[str]
    #: Those that were there already.
    kept: list[str]
    warnings: list[str]


def restore_files(
    home: Home, version: SavedVersion, session: SessionRef, outline: Outline
) -> PlacedFiles:
    """A damaged transcript stops it. Any other damaged file is left out, with a warning."""
    if outline.is_transcribed:
        if session.provider.session_files().files_of(session.id):
            return PlacedFiles([], [], [])
        raise InvalidArgument(conversation_only_message(session))
    version.repair(session, outline)
    damage, own = version.damage(session, outline), []
    with suppress(Unavailable, FileNotFoundError):
        saved_paths = version.provider_of(session).files[session.id]
        own = [path.removeprefix(version.folder) for path in saved_paths]
    named = (x for x in damage if session.provider.session_at(x) == session.id)
    if damage and (not own or any(named) or damage.keys() & own):
        raise _damage_error(version, damage, session)
    found = current_paths(version, session, without=damage)
    transcripts = {path: version.folder + path for path in own if path in found}
    if not transcripts:
        raise _damage_error(version, {"": "has no readable transcript"}, session)
    missing = session.provider.session_files().in_order_of_arrival(x for x in found if not found[x])
    missing.sort(key=transcripts.__contains__)  # They come last, and so find all that they need.
    warnings = [
        f"{path} lacks some of what was saved, and was left as it is. "
        "To have the saved copy, move that file away and restore again."
        for path, saved in transcripts.items()
        if found[path] == path and not (os.path.isfile(path) and disk.continues(path, saved))
    ]
    if damage:
        problem = describe_damage(version, damage, session.id)
        warnings.insert(0, f"{problem} Only sound files were restored.")
    files = [OutputFile(path, chunks_of(version.folder + path)) for path in missing]
    file_set = AtomicFileSet(home)
    with file_set.stage(files, os.path.dirname(min(transcripts))) as drafts:
        added = file_set.publish(drafts)[::-1]
    kept = [found[path] or path for path in found if path not in added]
    return PlacedFiles(added, kept, warnings)


def _damage_error(version: SavedVersion, damage: Damage, session: SessionRef) -> Unavailable:
    return Unavailable(
        f"{describe_damage(version, damage, session.id)} Nothing was written. "
        f"{next_steps.READ(session.id)} {DAMAGE_ADVICE}"
    )


def conversation_only_message(session: SessionRef) -> str:
    return (
        f"{session.provider.title} keeps its sessions in a database, which ccwatch never writes, "
        "so the bookmark has only the conversation, and cannot be restored or exported. "
        f"{next_steps.READ(session.id)}"
    )


def current_paths(
    version: SavedVersion, session: SessionRef, without: Container[str] = ()
) -> dict[str, str | None]:
    """Where the agent has each saved file now, if it has. This one needs no lock."""
    copies_of = _copy_finder(session)

    def place_of(path: str) -> str | None:
        moved = (x for x in copies_of(path) if disk.continues(x, version.folder + path))
        return path if os.path.lexists(path) else next(moved, None)

    return {path: place_of(path) for path in version.paths(session) if path not in without}


def check_exportable(session: SessionRef, outline: Outline) -> str:
    """Raises if no export of it can work, to any directory. Returns the one that it ran in."""
    if outline.is_transcribed:
        raise InvalidArgument(conversation_only_message(session))
    if outline.parent_id:
        raise InvalidArgument(
            f"A subagent goes with its parent. Save and export {outline.parent_id} instead."
        )
    if not outline.cwd:
        raise InvalidArgument(
            "This transcript names no directory, so there is none to change. "
            f"{next_steps.RESTORE(session.id)}"
        )
    session.provider.session_files().check_movable()
    return outline.cwd


def export_obstacle(version: SavedVersion, session: SessionRef, outline: Outline) -> str | None:
    """Why it cannot be exported. It plans an export, and so needs no lock and writes nothing."""
    try:
        directory = check_exportable(session, outline)
        _relocated(version, session, Relocation(directory, directory), session.provider.root)
    except WatchError as error:
        return str(error)
    except OSError as error:
        return f"Its saved files cannot be read: {error.strerror}. {DAMAGE_ADVICE}"
    return None


def _relocated(
    version: SavedVersion, session: SessionRef, move: Relocation, root: str
) -> list[OutputFile]:
    session_files = version.provider_of(session).session_files()
    session_files.only = {version.folder + path for path in version.paths(session)}
    return session_files.relocate(session.id, move, root)


def export_files(
    home: Home,
    version: SavedVersion,
    session: SessionRef,
    outline: Outline,
    move: Relocation,
    target: SessionRef,
) -> PlacedFiles:
    """``target`` is what the session becomes. A repeat finds its own files, and adds none."""
    version.repair(session, outline)
    if damage := version.damage(session, outline):
        raise _damage_error(version, damage, session)
    session_files, copies_of = session.provider.session_files(), _copy_finder(target)
    files = _relocated(version, session, move, target.provider.root)
    file_set = AtomicFileSet(home)
    with file_set.stage(files, os.path.dirname(files[0].path)) as drafts:
        found = {path: [path] if os.path.lexists(path) else [] for path in drafts}
        for path, others in found.items():
            others += () if session_files.has_project_folders else copies_of(path)
            if others and not disk.continues(others[0], drafts[path]):
                raise InvalidArgument(
                    f"{target.provider.title} already has this session, as {others[0]}, and "
                    f"nothing is overwritten. {next_steps.NEW_ID()}"
                )
        if move.seed:
            pruned.carry_over(home, version, session, move, target, drafts)
        added = file_set.publish({x: drafts[x] for x in reversed(drafts) if not found[x]})[::-1]
    kept = [(others or [path])[0] for path, others in found.items() if path not in added]
    caveat = session_files.same_id_caveat
    warnings = [f"{caveat} {next_steps.NEW_ID()}"] if caveat and move.seed is None else []
    if twins := set(copies_of(files[0].path)) - {*added, *kept}:
        warnings.append(
            f"{min(twins)} has the same id, so ccwatch takes the two for one session. "
            f"{next_steps.NEW_ID()}"
        )
    return PlacedFiles(added, kept, warnings)


def _copy_finder(session: SessionRef) -> Callable[[str], list[str]]:
    """Tells where the agent has a file now, which it may have moved or compressed."""
    session_files, by_slot = session.provider.session_files(), defaultdict(list)
    # With the session gone, its subagents and earlier threads are sessions like any other.
    others = (path for paths in session.provider.files.values() for path in paths)
    for path in {*session_files.files_of(session.id), *others}:
        by_slot[session_files.slot_of(path)].append(path)
    return lambda path: sorted(filter(os.path.isfile, by_slot[session_files.slot_of(path)]))
