"""Which Claude Code process asked for a wake, when several may have its session."""

from watchd.model import Caller
from watchd.providers.claude.live.posting import INBOX_VARIABLE
from watchd.providers.claude.live.presence import is_one_shot
from watchd.providers.claude.live.registry import Life, RegistryEntry, RegistryListing
from watchd.system import processes


def name_of(entry: RegistryEntry) -> str:
    """No later process has it, though one may have the same pid."""
    return f"{entry.pid}:{entry.proc_start or entry.started_at}"


def of_caller(listing: RegistryListing, session_id: str, caller: Caller) -> RegistryEntry | None:
    holders = _holders(listing, session_id)
    inbox = caller.env.get(INBOX_VARIABLE)
    by_inbox = (entry for entry in holders if inbox and entry.messaging_socket_path == inbox)
    ancestors = processes.lineage(caller.pid) if caller.pid else []
    by_descent = (entry for pid in ancestors for entry in holders if entry.pid == pid)
    return next(by_inbox, None) or next(by_descent, None) or to_wake(listing, session_id, None)


def find_named(listing: RegistryListing, name: str | None) -> RegistryEntry | None:
    found = (x for x in listing.entries if name_of(x.entry) == name and x.life is Life.ALIVE)
    return next((x.entry for x in found if x.entry.is_open), None)


def to_wake(listing: RegistryListing, session_id: str, name: str | None) -> RegistryEntry | None:
    """The one that asked. Once that has gone, the newest that stays for another prompt."""
    if asker := find_named(listing, name):
        return asker if asker.session_id == session_id else None
    if name and any(x.endswith(f"/{name.partition(':')[0]}.json") for x in listing.unreadable):
        return None
    holders = _holders(listing, session_id)
    return max(holders, key=lambda x: (not is_one_shot(x.pid), x.started_at), default=None)


def _holders(listing: RegistryListing, session_id: str) -> list[RegistryEntry]:
    own = (x for x in listing.entries if x.entry.session_id == session_id and x.entry.is_open)
    return [x.entry for x in own if x.life is Life.ALIVE]
