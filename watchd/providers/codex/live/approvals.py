"""Whether a Codex thread waits for an approval, which no line of its rollout says.

The hook's notes tell where there are any. Codex's server knows too, but a question changes the
User-Agent of the user's later requests, so it is asked only when nothing else explains a call.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from watchd.model import ToolCall
from watchd.providers.base import Provider
from watchd.providers.codex import calls
from watchd.providers.codex.actions import PERMISSIONS, SHELL, Action, CodexTurns, tool_name
from watchd.providers.codex.live import hook
from watchd.providers.codex.live.open_work import look_up
from watchd.providers.codex.live.server import INTEREST_SECONDS, AppServer, Unreachable
from watchd.providers.kit.decoding import dig
from watchd.providers.presence import Activity, Presence
from watchd.system import processes

# How long a call may show no sign of running before the server is asked about it.
_ESCALATED_SECONDS, _ORDINARY_SECONDS = 0.3, 3.0
_OUTPUT_SECONDS = 0.2  # A command's output is written just after its process has gone.
_ANSWER_POLL_SECONDS = 0.3
_RUNNING_POLL_SECONDS = 5.0
_TICK_SECONDS = 0.02  # How exact a process's start is.
_LOG = "logs_2.sqlite"
_ANSWERS = """SELECT count(*) FROM logs WHERE thread_id = ? AND ts >= ? AND ts + ts_nanos / 1e9 > ?
    AND feedback_log_body LIKE '%op=ResolveElicitation%'"""
_UNSEEN = (
    "an approval cannot be seen while Codex is off its background server, unless it was started "
    "with the hook that `ccwatch install codex --approval-hook` adds"
)

#: By id, a thread and after it its subagents.
Family = Mapping[str, CodexTurns]


class _Command(NamedTuple):
    """A process that Codex has started for a call."""

    thread_id: str
    call_id: str
    started_at: float


class _Thread(NamedTuple):
    """A thread, with its open actions that may ask a person, and its running commands."""

    id: str
    turns: CodexTurns
    actions: list[Action]
    commands: list[_Command]


class Approvals:
    """Adds to a loaded thread's ``Presence`` whether it waits for a person."""

    def __init__(self, provider: Provider) -> None:
        self._provider, self._root = provider, provider.root
        self._server = AppServer(provider.root)

    def forget(self, thread_id: str) -> None:
        """The server need not be asked about a thread that has been closed."""
        self._server.forget([thread_id])

    def with_blind_spot(self, held: Presence, directory: str | None, loaded_at: float) -> Presence:
        """Notes when prompts could not be seen. A headless run has none."""
        is_seen = held.one_shot or self._is_on_server(held)
        if is_seen or hook.is_in_force(self._root, directory, loaded_at):
            return held
        return replace(held, prompts_hidden_because=_UNSEEN)

    def with_prompts(self, held: Presence, family: Family, loaded_at: float) -> Presence:
        threads = _threads_in(family, held)
        for thread in threads:
            turn = thread.turns.running
            if thread.actions and (notes := hook.notes_path(turn and turn.id)):
                held = replace(held, cues=held.cues | {str(notes)})
                if waiting := self._unanswered(thread, notes):
                    at, call = waiting
                    held = replace(held, activity=Activity.BLOCKED, reason="permission", since=at)
                    held = replace(held, subagent_call=call, occasion=at)
                    return held.with_recheck(_ANSWER_POLL_SECONDS)

        doubtful, directory = [], threads[0].turns.directory
        if self._is_on_server(held):
            may_ask = any(thread.actions for thread in threads)
            is_hooked = may_ask and hook.is_in_force(self._root, directory, loaded_at)
            for thread in threads:
                unexplained = [
                    action
                    for action in thread.actions
                    if not (is_hooked and action.tool != PERMISSIONS)
                    and not _is_running(action, thread)
                    and not self._is_approved_ahead(action, directory)
                ]
                wait = self._doubt_in(thread, unexplained, is_own=thread is threads[0])
                if wait is not None and wait <= 0:
                    doubtful.append(thread.id)
                elif wait or (thread.actions and not is_hooked):
                    held = held.with_recheck(wait or _RUNNING_POLL_SECONDS)
        self._server.forget(family.keys() - doubtful)
        return self._from_server(held, family, doubtful) if doubtful else held

    def _unanswered(self, thread: _Thread, notes: Path) -> tuple[float, ToolCall] | None:
        """Codex has no hook for the answer. It shows in what the call does next."""
        unclaimed = list(thread.commands)
        for request in hook.requests_in(notes):
            action = _action_of(request, thread.actions)
            if action is None or _has_finished(request, thread.turns):
                continue
            since = request.at - _TICK_SECONDS
            if started := [x for x in unclaimed if _runs(x, action) and x.started_at > since]:
                unclaimed.remove(started[0])
            elif not (action.tool.startswith("mcp__") and self._logs_answer(thread.id, request.at)):
                summary = action.command or action.call.summary
                return request.at, replace(action.call, summary=summary)
        return None

    def _logs_answer(self, thread_id: str, since: float) -> bool:
        """An MCP call starts no process. Codex's debug log has the answer, some seconds late."""
        with suppress(OverflowError, ValueError):
            return bool(look_up(self._root, _LOG, _ANSWERS, thread_id, int(since), since))
        return False

    def _is_approved_ahead(self, action: Action, directory: str | None) -> bool:
        """Whether the user's settings let that MCP tool run without asking."""
        mode = None
        for folder in (self._root, os.path.join(directory or self._root, ".codex")):
            servers = dig(hook.settings_in(folder), "mcp_servers")
            for name, server in servers.items() if isinstance(servers, dict) else ():
                if action.tool.startswith(prefix := tool_name(f"mcp__{name}__")):
                    own = dig(server, "tools", action.tool.removeprefix(prefix), "approval_mode")
                    mode = own or dig(server, "default_tools_approval_mode") or mode
        return mode == "approve"

    def _doubt_in(self, thread: _Thread, unexplained: list[Action], is_own: bool) -> float | None:
        """Seconds until only the server can tell what the thread is doing; None for never."""
        thread_id, turns = thread.id, thread.turns
        if not is_own and any(call.asks for call in turns.pending):
            return 0.0
        if turns.policy is None:  # With no settings on record, there is nothing to go by.
            is_unread = not (is_own or turns.latest_at)
            return 0.0 if unexplained or is_unread else None
        if not unexplained:
            return None
        if self._server.is_following(thread_id):
            return 0.0
        is_likely = turns.policy == "untrusted" or any(x.asks_to_escalate for x in unexplained)
        extent = self._provider.extent(thread_id)
        quiet_for = max(time.time() - extent.written_at, 0.0)
        if (wait := (_ESCALATED_SECONDS if is_likely else _ORDINARY_SECONDS) - quiet_for) > 0:
            return wait
        time.sleep(_OUTPUT_SECONDS)
        return 0.0 if self._provider.extent(thread_id) == extent else _OUTPUT_SECONDS

    def _from_server(self, held: Presence, family: Family, doubtful: list[str]) -> Presence:
        try:
            waiting = self._server.first_waiting(doubtful)
        except Unreachable:
            return replace(held, prompts_hidden_because=_UNSEEN).with_recheck(_RUNNING_POLL_SECONDS)
        held = replace(held, cues=held.cues | {self._server.sweep})
        held = held.with_recheck(INTEREST_SECONDS / 2)
        if waiting is None:
            return held
        thread_id, reason = waiting
        turns, blocked = family[thread_id], replace(held, activity=Activity.BLOCKED, reason=reason)
        if thread_id != next(iter(family)):
            return replace(blocked, subagent_call=next(iter(turns.pending), None))
        in_script = any(isinstance(call.input, str) for call in turns.pending)
        return replace(blocked, occasion=turns.latest_at if in_script else None)

    def _is_on_server(self, held: Presence) -> bool:
        """A terminal or an editor that has the thread itself may run beside a server."""
        if not os.path.exists(self._server.socket):
            return False
        program, *arguments = processes.command_line(held.pid or 0) or [""]
        is_codex = os.path.basename(program).startswith("codex")
        return not is_codex or any("unix://" in each for each in arguments)


def _threads_in(family: Family, held: Presence) -> list[_Thread]:
    may_ask = {key for key, turns in family.items() if turns.may_ask_a_person and not held.one_shot}
    actions = {key: turns.actions if key in may_ask else [] for key, turns in family.items()}
    commands = list(_commands_of(held.pid)) if held.pid and any(actions.values()) else []
    return [
        _Thread(key, turns, actions[key], [each for each in commands if each.thread_id == key])
        for key, turns in family.items()
    ]


def _action_of(request: hook.HookNote, actions: list[Action]) -> Action | None:
    earlier = [each for each in actions if (each.call.at or 0.0) <= request.at]
    alike = [each for each in earlier if each.tool == tool_name(request.tool)]
    exact = [each for each in alike if hook.digest_of(each.command) == request.command_digest]
    # Codex takes a patch out of a shell command, and asks about it as a patch.
    patches = [each for each in earlier if request.tool in each.command]
    return next(iter(exact or [each for each in alike if not each.command] or patches), None)


def _has_finished(request: hook.HookNote, turns: CodexTurns) -> bool:
    return any(
        each.at >= request.at
        and each.tool == tool_name(request.tool)
        and (each.tool != SHELL or hook.digest_of(each.command) == request.command_digest)
        for each in turns.finished
    )


def _runs(command: _Command, action: Action) -> bool:
    """A script's calls have ids that are not on record while they run."""
    if calls.script_of(action.call):
        is_later = command.started_at > (action.call.at or 0.0) - _TICK_SECONDS
        return action.tool == SHELL and is_later
    return command.call_id == action.call.id


def _is_running(action: Action, thread: _Thread) -> bool:
    """Whether a process explains why its call has not returned."""
    siblings = [each for each in thread.actions if each.call is action.call]
    running = [x for x in thread.commands if any(_runs(x, sibling) for sibling in siblings)]
    return len(running) >= (len(siblings) if action.asks_to_escalate else 1)


def _commands_of(holder: int) -> Iterator[_Command]:
    for pid in processes.children_of(holder):
        env, seen = processes.environment_of(pid), processes.glimpse(pid)
        if seen and (call_id := env.get("CODEX_TOOL_CALL_ID")):
            yield _Command(env.get("CODEX_THREAD_ID", ""), call_id, seen.started_at)
