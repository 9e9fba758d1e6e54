"""Whether a Codex thread waits for an approval, which no line of its rollout says.

The hook's notes tell where there are any. Codex's server knows too, but a question changes the
User-Agent of the user's later requests, so it is asked only when nothing else explains a call.
"""

import os
import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from watchd.model import ToolCall
from watchd.providers.base import Provider
from watchd.providers.codex import calls
from watchd.providers.codex.actions import PERMISSIONS, SHELL, Action, CodexTurns, tool_name
from watchd.providers.codex.live import hook
from watchd.providers.codex.live.server import INTEREST_SECONDS, AppServer, Unreachable
from watchd.providers.kit import foreign_db
from watchd.providers.kit.decoding import dig
from watchd.providers.presence import Activity, Presence
from watchd.system import processes

# How long a call may show no sign of running before the server is asked about it.
_ESCALATED_SECONDS, _ORDINARY_SECONDS = 0.3, 3.0
_OUTPUT_SECONDS = 0.2  # A command's output is written just after its process has gone.
_ANSWER_POLL_SECONDS = 0.3
_RUNNING_POLL_SECONDS = 5.0
_TICK_SECONDS = 0.02  # How exact a process's start is.
_ANSWERS = """SELECT count(*) FROM logs WHERE thread_id = ? AND ts >= ? AND ts + ts_nanos / 1e9 > ?
    AND feedback_log_body LIKE '%op=ResolveElicitation%'"""
_UNSEEN = (
    "an approval cannot be seen while Codex is off its background server, unless it was started "
    "with the hook that `ccwatch install codex --approval-hook` adds"
)


class RunningCommand(NamedTuple):
    """A process that Codex has started for a call."""

    thread_id: str
    call_id: str
    started_at: float


class Approvals:
    """Adds to a loaded thread's ``Presence`` whether it waits for a person."""

    def __init__(self, provider: Provider) -> None:
        self._provider, self._root = provider, provider.root
        self._server = AppServer(provider.root)

    def with_blind_spot(self, held: Presence, directory: str | None, loaded_at: float) -> Presence:
        """Notes when prompts could not be seen. A headless run has none."""
        is_seen = held.one_shot or self._is_on_server(held)
        if is_seen or hook.is_in_force(self._root, directory, loaded_at):
            return held
        return replace(held, prompts_hidden_because=_UNSEEN)

    def with_prompts(
        self,
        held: Presence,
        own_id: str,
        own: CodexTurns,
        subagents: Mapping[str, CodexTurns],
        loaded_at: float,
    ) -> Presence:
        threads, directory = {own_id: own, **subagents}, own.directory
        actions = {key: turns.actions for key, turns in threads.items() if turns.may_ask_a_person}
        actions = {key: each for key, each in actions.items() if each and not held.one_shot}
        commands = _commands_of(held.pid) if actions else []
        for thread_id, own_actions in actions.items():
            turns = threads[thread_id]
            if (notes := hook.notes_path(turns.running and turns.running.id)) is None:
                continue
            held = replace(held, cues=held.cues | {str(notes)})
            requests = hook.requests_in(notes)
            if waiting := self._unanswered(thread_id, turns, own_actions, requests, commands):
                at, call = waiting
                blocked = replace(held, activity=Activity.BLOCKED, reason="permission", since=at)
                return _sooner(
                    replace(blocked, subagent_call=call, occasion=at), _ANSWER_POLL_SECONDS
                )

        doubtful = []
        if self._is_on_server(held):
            is_hooked = bool(actions) and hook.is_in_force(self._root, directory, loaded_at)
            for thread_id, turns in threads.items():
                own_actions = actions.get(thread_id, [])
                unexplained = [
                    action
                    for action in own_actions
                    if not (is_hooked and action.tool != PERMISSIONS)
                    and not _is_running(thread_id, action, own_actions, commands)
                    and not self._is_approved_ahead(action, directory)
                ]
                wait = self._doubt_in(thread_id, turns, unexplained, is_own=thread_id == own_id)
                if wait is not None and wait <= 0:
                    doubtful.append(thread_id)
                elif wait or (own_actions and not is_hooked):
                    held = _sooner(held, wait or _RUNNING_POLL_SECONDS)
        self._server.forget(threads.keys() - doubtful)
        return self._from_server(held, threads, doubtful) if doubtful else held

    def _unanswered(
        self,
        thread_id: str,
        turns: CodexTurns,
        actions: list[Action],
        requests: list[hook.HookNote],
        commands: list[RunningCommand],
    ) -> tuple[float, ToolCall] | None:
        """Codex has no hook for the answer. It shows in what the call does next."""
        unclaimed = [each for each in commands if each.thread_id == thread_id]
        for request in requests:
            if (action := _action_of(request, actions)) is None or _has_finished(request, turns):
                continue
            since = request.at - _TICK_SECONDS
            started = [
                each for each in unclaimed if _runs(each, action) and each.started_at > since
            ]
            if started:
                unclaimed.remove(started[0])
            elif not (action.tool.startswith("mcp__") and self._logs_answer(thread_id, request)):
                return request.at, replace(
                    action.call, summary=action.command or action.call.summary
                )
        return None

    def _logs_answer(self, thread_id: str, request: hook.HookNote) -> bool:
        """An MCP call starts no process. Codex's debug log has the answer, some seconds late."""

        def ask(database: sqlite3.Connection) -> bool:
            values = thread_id, int(request.at), request.at
            return bool(database.execute(_ANSWERS, values).fetchone()[0])

        with suppress(OSError, OverflowError, ValueError):
            return foreign_db.read(os.path.join(self._root, "logs_2.sqlite"), ask)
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

    def _doubt_in(
        self, thread_id: str, turns: CodexTurns, unexplained: list[Action], *, is_own: bool
    ) -> float | None:
        """Seconds until only the server can tell what the thread is doing; None for never."""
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

    def _from_server(
        self, held: Presence, threads: Mapping[str, CodexTurns], doubtful: list[str]
    ) -> Presence:
        try:
            waiting = self._server.first_waiting(doubtful)
        except Unreachable:
            return _sooner(replace(held, prompts_hidden_because=_UNSEEN), _RUNNING_POLL_SECONDS)
        held = _sooner(replace(held, cues=held.cues | {self._server.sweep}), INTEREST_SECONDS / 2)
        if waiting is None:
            return held
        turns = threads[waiting.thread_id]
        blocked = replace(held, activity=Activity.BLOCKED, reason=waiting.reason)
        if waiting.thread_id != next(iter(threads)):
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


def _sooner(presence: Presence, seconds: float) -> Presence:
    return replace(presence, recheck_after=min(presence.recheck_after or seconds, seconds))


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


def _runs(command: RunningCommand, action: Action) -> bool:
    """A script's calls have ids that are not on record while they run."""
    if calls.script_of(action.call):
        is_later = command.started_at > (action.call.at or 0.0) - _TICK_SECONDS
        return action.tool == SHELL and is_later
    return command.call_id == action.call.id


def _is_running(
    thread_id: str, action: Action, all_: list[Action], commands: list[RunningCommand]
) -> bool:
    """Whether a process explains why its call has not returned."""
    siblings = [each for each in all_ if each.call is action.call]
    own = [each for each in commands if each.thread_id == thread_id]
    running = [each for each in own if any(_runs(each, sibling) for sibling in siblings)]
    return len(running) >= (len(siblings) if action.asks_to_escalate else 1)


def _commands_of(holder: int | None) -> list[RunningCommand]:
    commands = []
    for pid in processes.children_of(holder) if holder else ():
        with suppress(psutil.Error):
            env, seen = psutil.Process(pid).environ(), processes.glimpse(pid)
            if seen and (call_id := env.get("CODEX_TOOL_CALL_ID")):
                commands.append(
                    RunningCommand(env.get("CODEX_THREAD_ID", ""), call_id, seen.started_at)
                )
    return commands
