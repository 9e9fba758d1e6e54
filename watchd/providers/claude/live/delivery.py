"""Which Claude Code process is to get a prompt, and whether its inbox socket will take one."""

import re
import time
from functools import partial

from watchd.errors import is_shortage
from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.claude import layout
from watchd.providers.claude.live import posting
from watchd.providers.claude.live.inbox import post_message, shows_hold
from watchd.providers.claude.live.presence import is_one_shot
from watchd.providers.claude.live.registry import Registry, RegistryEntry, RegistryListing
from watchd.providers.claude.live.settings import BYPASS, ClaudeSettings
from watchd.providers.parts.delivery import (
    Asker,
    Closed,
    Delivery,
    MessageRoute,
    Undeliverable,
    Uninvited,
    Unwakeable,
    WaitAdvice,
    Waker,
)
from watchd.providers.reading import at_end
from watchd.providers.turns import Turns
from watchd.providers.wake_prompt import WakePrompt
from watchd.settings.paths import Home
from watchd.system import processes

_SERVER_START_SECONDS = 60.0
_MODE = re.compile(rb'"permissionMode": ?"(\w+)"')
_NO_CHILD = (
    "it bypasses permissions, so it takes a wake only from ccwatch's MCP server, which it is not "
    "running (`ccwatch install` adds it)"
)
_NOT_INVITED = 'it is a headless run, and its --settings do not set crossSessionInbound to "accept"'
_HELD = (
    "Claude Code holds the message until its user approves it. To have such messages delivered, "
    'that user can set crossSessionInbound to "accept" in Claude Code\'s settings.'
)


class ClaudeDelivery(Delivery):
    """Posts to the inbox of the process that has the session."""

    may_hold = True

    def __init__(self, provider: Provider, registry: Registry) -> None:
        super().__init__(provider.title)
        self._provider, self._registry = provider, registry

    def terminal_of(self, session_id: str, caller: Caller, as_of: float) -> str | None:
        entry = _holder_for(caller, self._registry.listing(as_of), session_id)
        return _terminal_name(entry) if entry else None

    def session_in(self, terminal: str, session_id: str, as_of: float) -> str:
        if entry := _find_terminal(self._registry.listing(as_of), terminal):
            return entry.session_id
        return self._turns_of(session_id).moved_to or session_id  # As after /background.

    def _turns_of(self, session_id: str) -> Turns:
        return at_end(self._provider.reader(session_id)).turns

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        if session_id.startswith(layout.SUBAGENT):
            raise Unwakeable("a subagent ends with its turn")
        holder = _holder_to_wake(self._registry.listing(as_of), session_id, asker.terminal or "")
        if holder is None:
            raise Closed("no running Claude Code is seen to have it")
        if is_one_shot(holder.pid):
            raise Closed("`claude -p` ends with its turn")
        instead = WaitAdvice.IN_BACKGROUND if _has_terminal(holder) else WaitAdvice.IN_CALL
        if not isinstance(inbox := holder.messaging_socket_path, str):
            raise Unwakeable("this Claude Code takes no messages (2.1.224 and later do)", instead)
        arguments = processes.command_line(holder.pid)
        settings = ClaudeSettings(self._provider.root, str(holder.cwd), arguments)
        policy, source = settings.inbound() or (None, None)
        if policy in ("refuse", "hold"):
            raise Unwakeable(f'{source} sets crossSessionInbound to "{policy}"', instead)
        tail = b"".join(map(layout.tail_of, self._provider.files.get(session_id, ())))
        needs_child = policy is None and _may_bypass(settings, tail)
        if needs_child and not posting.has_child(asker.home, inbox):
            raise Unwakeable(_NO_CHILD, instead, patience=_SERVER_START_SECONDS)
        return partial(_post, inbox, session_id, asker, instead)

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        if session_id.startswith(layout.SUBAGENT):
            raise Undeliverable("a subagent takes prompts only from its parent")
        if (holder := _holder_to_wake(self._registry.listing(as_of), session_id, "")) is None:
            raise Undeliverable("no running Claude Code is seen to have the session")
        if is_one_shot(holder.pid):
            raise Uninvited("`claude -p` is a headless run, which takes no message")
        if str(holder.entrypoint).startswith("sdk"):
            inbound = self._provider.permissions.inbound(session_id, as_of, sender_bypasses=None)
            if not inbound.invites:
                raise Uninvited(_NOT_INVITED)
        if not isinstance(inbox := holder.messaging_socket_path, str):
            raise Undeliverable("this Claude Code takes no messages (2.1.224 and later do)")
        return MessageRoute(partial(post_message, inbox, session_id))

    def hold_since(self, session_id: str, sent_at: float) -> str | None:
        tail = b"".join(map(layout.tail_of, self._provider.files.get(session_id, ())))
        return _HELD if shows_hold(tail, sent_at) else None

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        """Only in a terminal may a background command run for as long as it takes."""
        # Every call asks, so the whole registry is read only if no ancestor has the session.
        held = map(self._registry.held_by, processes.lineage(caller.pid) if caller.pid else [])
        holder = next((each for each in held if each and each.session_id == session_id), None)
        holder = holder or _holder_for(caller, self._registry.listing(time.monotonic()), session_id)
        if holder is None:
            is_run = session_id.startswith(layout.SUBAGENT) or self._turns_of(session_id).headless
            return WaitAdvice.IN_TOOL if is_run else WaitAdvice.IN_BACKGROUND
        if is_one_shot(holder.pid):
            return WaitAdvice.IN_TOOL
        return WaitAdvice.IN_BACKGROUND if _has_terminal(holder) else WaitAdvice.FOR_WAKE


def _has_terminal(holder: RegistryEntry) -> bool:
    return holder.entrypoint in (None, "cli")


def _terminal_name(entry: RegistryEntry) -> str:
    """No later process has it, though one may have the same pid."""
    return f"{entry.pid}:{entry.proc_start or entry.started_at}"


def _find_terminal(listing: RegistryListing, name: str) -> RegistryEntry | None:
    named = (x for x in listing.entries if _terminal_name(x) == name)
    return next((x for x in named if x.is_open and x.is_alive), None)


def _holder_for(caller: Caller, listing: RegistryListing, session_id: str) -> RegistryEntry | None:
    """Of the processes that have the session, the one in which the caller runs."""
    holders, inbox = _holders(listing, session_id), caller.env.get(posting.INBOX_VARIABLE)
    by_inbox = [entry for entry in holders if inbox and entry.messaging_socket_path == inbox]
    ancestors = processes.lineage(caller.pid) if caller.pid else []
    by_descent = [entry for pid in ancestors for entry in holders if entry.pid == pid]
    return next(iter(by_inbox + by_descent), None) or _holder_to_wake(listing, session_id, "")


def _holder_to_wake(listing: RegistryListing, session_id: str, name: str) -> RegistryEntry | None:
    """The terminal that asked. Once that has gone, the newest that stays for another prompt."""
    if asker := _find_terminal(listing, name):
        return asker if asker.session_id == session_id else None
    if name and any(x.endswith(f"/{name.partition(':')[0]}.json") for x in listing.unreadable):
        return None
    holders = _holders(listing, session_id)
    return max(holders, key=lambda x: (not is_one_shot(x.pid), x.started_at), default=None)


def _holders(listing: RegistryListing, session_id: str) -> list[RegistryEntry]:
    return [x for x in listing.entries if x.session_id == session_id and x.is_open and x.is_alive]


def _post(inbox: str, session_id: str, asker: Asker, instead: str, prompt: WakePrompt) -> None:
    # The token shows that the message is the session's own. It is void for a later process.
    is_own = asker.env.get(posting.INBOX_VARIABLE) == inbox
    token = asker.env.get(posting.TOKEN_VARIABLE) if is_own else None
    try:
        if not posting.post_through_child(asker.home, inbox, session_id, prompt):
            posting.post(inbox, token, session_id, prompt)
    except OSError as error:
        if is_shortage(error):
            raise
        reason = f"its inbox cannot be reached ({error.strerror or error})"
        raise Unwakeable(reason, instead) from error


def _may_bypass(settings: ClaudeSettings, tail: bytes) -> bool:
    """A resumed process may have another mode than its transcript shows, so either counts."""
    first = settings.given_mode or settings.value("permissions", "defaultMode")
    return BYPASS in (first, *(mode.decode() for mode in _MODE.findall(tail)[-1:]))
