"""Who sends a message, told from the socket's peer and that process's ancestors.

What a request says of its caller can only lower its rights, or choose among the sessions of the
one agent process that it is seen to run under. Everything here blocks.
"""

import os
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watchd.agents import AGENTS, CALLER_VARIABLES, LEAD_VARIABLE
from watchd.discovery.registry import SessionRef
from watchd.model import Caller
from watchd.providers.kit.programs import PROGRAMS, command_of
from watchd.providers.parts.permissions import Reach, Rights
from watchd.system import kernel, processes
from watchd.system.sandbox import in_sandbox
from watchd.watch.scope import ProviderScope

#: Agents that have no row in ``PROGRAMS``, by the names of their programs.
_OTHER_AGENTS = frozenset({"agy", "amp", "cursor-agent"})
#: A person types in their terminals, but only their models call MCP tools.
_EDITORS = frozenset({"antigravity", "claude", "code", "cursor", "windsurf", "zed"})
#: An agent sets one of these for its commands, and it stays with one that detaches.
_AGENT_VARIABLES = (
    *(name for agent in AGENTS.values() for name in agent.session_variables[:1]),
    "GEMINI_CLI",
    "OPENCODE_PID",
)


class Kind(StrEnum):
    """What is known of a sender."""

    PERSON = "person"
    SESSION = "session"
    #: Neither can be shown. It may not act as a person, nor as any session.
    UNKNOWN = "unknown"


class Sender(Struct, frozen=True):
    """A sender as it was when it sent. ``msgspec.json`` stores it, for the check at delivery."""

    kind: Kind
    #: For the receiver and for errors, such as "Codex session 01a2…" or "a person".
    description: str
    #: None if they cannot be told.
    rights: Rights | None = None
    provider: str | None = None
    session_id: str | None = None

    @classmethod
    def from_json(cls, text: str) -> "Sender":
        return msgspec.json.decode(text, type=cls)

    @property
    def is_person(self) -> bool:
        return self.kind is Kind.PERSON

    @property
    def bypasses(self) -> bool | None:
        """None unless it is a session whose mode is known."""
        return self.rights.bypasses if self.rights and self.kind is Kind.SESSION else None

    def is_session(self, session_id: str) -> bool:
        return self.session_id == session_id


PERSON = Sender(Kind.PERSON, "a person", Rights(Reach.EVERYTHING, "a person"))


def identify(caller: Caller, scope: ProviderScope, as_of: float) -> Sender:
    if caller.pid is None:  # The peer is a server, which speaks for whoever has its token.
        return _unknown("a client over HTTP")
    if not caller.peer or not processes.is_alive(caller.peer):
        return _unknown("a process that cannot be seen from here")
    if caller.peer == os.getpid() and in_sandbox():
        return _unknown("a command in a sandbox, which hides its agent")
    lineage = processes.lineage(caller.peer)
    # What runs in a sandbox can pose as any agent, so the search begins above it.
    inside = max((i for i, x in enumerate(lineage, 1) if processes.is_sandboxed(x)), default=0)
    caller = replace(caller, meta=None) if inside else caller
    holders = scope.holders(as_of)
    for depth, pid in enumerate(lineage[inside:], inside):
        held = [session for holder, session in holders if holder == pid]
        if held := [each for each in held if not inside or is_in_own_root(each, pid)]:
            session = _choose(held, caller, lineage[: depth + 1], as_of)
            return _sender_in(session, as_of) if session else _unknown_agent(pid)
        # An agent starts a sandbox through further processes of its own program.
        if depth and not inside and _is_agent(pid, over_mcp=caller.meta is not None):
            return _unknown_agent(pid)
    if inside:
        return _unknown("a process in a sandbox or container")
    return _detached(processes.environment_of(lineage[0]), scope, as_of) or PERSON


def is_in_own_root(session: SessionRef, holder: int) -> bool:
    """Whether its files lie where its process keeps them. A caller can name any other folder."""
    provider, env = session.provider, processes.environment_of(holder)
    if not (agent := AGENTS.get(provider.name)):
        return False
    own = Caller(env.get("HOME") or os.path.expanduser("~"), env=env)
    roots = [*provider.roots_in_env(own, agent), os.path.join(own.home, agent.default_root)]
    return provider.root in map(kernel.real_path, roots)


def _unknown(description: str) -> Sender:
    return Sender(Kind.UNKNOWN, description)


def _unknown_agent(pid: int) -> Sender:
    return _unknown(f"an agent (process {pid}) whose session cannot be told")


def _sender_in(session: SessionRef, as_of: float) -> Sender:
    provider = session.provider
    rights = provider.permissions.sender_rights(session.id, as_of)
    description = f"{provider.title} session {session.id}"
    return Sender(Kind.SESSION, description, rights, provider.name, session.id)


def _choose(
    held: Sequence[SessionRef], caller: Caller, lineage: Sequence[int], as_of: float
) -> SessionRef | None:
    """Among the sessions of the last process in ``lineage``, such as a server's threads."""
    liveness = held[0].provider.liveness
    if len(held) == 1 and not liveness.holds_for_others(lineage[-1]):
        return held[0]
    # The agent itself gave its child these variables, and it gives each MCP call its `_meta`.
    given = processes.environment_of(lineage[-2:][0])
    seen = replace(caller, env={name: given[name] for name in CALLER_VARIABLES if name in given})
    for witness in (replace(seen, meta=None), seen):
        claim = liveness.identify(witness, lineage, as_of)
        if session := next((x for x in held if claim and x.id == claim.session_id), None):
            return session
    return None


def _is_agent(pid: int, *, over_mcp: bool) -> bool:
    """One that has another home is no agent of this ccwatch's. Its variables still count."""
    program = command_of(pid).program.lower()
    is_editor = program.partition(" ")[0] in _EDITORS
    if not (program in PROGRAMS or program in _OTHER_AGENTS or (over_mcp and is_editor)):
        return False
    return processes.variable_of(pid, "HOME") in (None, os.path.expanduser("~"))


def _detached(env: Mapping[str, str], scope: ProviderScope, as_of: float) -> Sender | None:
    """It has no more rights than the session that it names, and cannot speak as that session."""
    names = [name for name in _AGENT_VARIABLES if env.get(name)]
    if not (names := names or [name for name in (LEAD_VARIABLE,) if env.get(name)]):
        return None
    named = scope.find(env[names[0]], as_of) if len(names) == 1 else None
    rights = named.provider.permissions.sender_rights(named.id, as_of) if named else None
    return Sender(Kind.UNKNOWN, f"a process that has left its agent ({names[0]} is set)", rights)
