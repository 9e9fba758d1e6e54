"""What Gemini's process is doing, by our hooks' records and by the children that it has.

No hook runs when a prompt is answered, so the answer has to be seen in what follows it.
"""

import glob
import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from watchd.model import SLOW_NEXT_TURN_SECONDS, Caller, Job, JobKind, Outcome
from watchd.providers.base import Provider
from watchd.providers.gemini import error_reports, hook, prompt_log, settings, turn_ends
from watchd.providers.kit.file_provider import newest_write
from watchd.providers.kit.json_fields import objects_at, string_at
from watchd.providers.kit.presence_records.liveness import RecordLiveness
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.presence import Activity, Claim, Presence
from watchd.providers.turns import Turns
from watchd.settings.approvals import GEMINI_HOOK
from watchd.system import processes

_LOOK_SECONDS = 0.2
_HOOK_SECONDS = 3.0  # On a busy machine, a hook starts and its prompt is written this late.
_OWN_HOOK_SECONDS = 15.0  # Our hook has this long to say that it watches the end of a turn.
_AFTER_COMMAND_SECONDS = 2.0  # With the settings for it, a command's end starts a turn this soon.
_TAKEN_SECONDS = 300.0  # A prompt that has been taken may wait this long for a compaction.
_DRAWING_SECONDS = 5.0  # On a busy machine, a prompt is on the screen this long after its hook.
_QUIET_SECONDS = 10.0  # Linux notes a write to a terminal only once in 8 s.
_MAY_BE_ANSWERED = "Gemini CLI does not record the answer to a prompt, and seems to have gone on"
#: The script in which the shell tool wraps a command.
_SHELL_SCRIPT = re.compile(r"\$_bgpids_file\"' EXIT\n(.*)\n\)\n__code=", re.DOTALL)


class GeminiLiveness(RecordLiveness):
    """A subagent has no record, and its prompts are its parent's."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider)
        #: By session, when the latest prompt that is known to be answered was asked.
        self._answered: dict[str, float] = {}
        #: By session, when a hook was last seen to run after its last reply.
        self._hook_seen_at: dict[str, float] = {}
        #: By holder, the commands that it runs or has just run, with until when each counts.
        self._commands: dict[int, dict[int, tuple[Job, float]]] = {}

    def is_installed(self) -> bool:
        chosen = settings.read(settings.folder_of(self.provider.root))
        return settings.runs_hook(chosen, GEMINI_HOOK)

    def unseen_because(self, session_id: str) -> str | None:
        if self.provider.sidecar_details(session_id).parent_id:
            return "Gemini CLI shows that only for a subagent's parent"
        return super().unseen_because(session_id)

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        seen = super().presence(session_id, as_of, turns, prompts=prompts)
        if (holder := self.holder_of(session_id, as_of)) and holder.record.headless:
            # The record is written again at each prompt, also at one that a hook gives.
            until = math.inf if holder.pid else holder.record.at + _HOOK_SECONDS
            seen = replace(seen, headless_span=(holder.record.held_since, until))
        if turns:
            files = self.provider.files.get(session_id, ())
            seen = replace(seen, prompts_taken_at=prompt_log.taken_at(files, session_id))
            if holder:
                seen = replace(seen, busy_spans=self._busy_spans(holder.record, seen, turns))
            if turns.running and not seen.pid:
                folder = holder and string_at(holder.record.extra, hook.TEMPORARY_FOLDER)
                failure = error_reports.failure_of(turns.running, folder or hook.temporary_folder())
                seen = replace(seen, failure=failure)
            if _has_taken_queued_prompt(seen, turns):
                seen = replace(seen, next_turn_seconds=_TAKEN_SECONDS).with_recheck(1.0)
        if not (seen.pid and turns):
            return seen
        seen = self._with_commands(seen, seen.pid, in_call=bool(turns.pending))
        if seen.activity is Activity.BLOCKED and not self._is_answered(session_id, seen, turns):
            if not _may_run_unseen(seen):
                return seen.with_recheck(_LOOK_SECONDS)
            seen = replace(seen, prompts_hidden_because=_MAY_BE_ANSWERED)
            seen = seen.with_recheck(_LOOK_SECONDS)
        seen = replace(seen, activity=Activity.HELD, since=None, reason=None, asks=None)
        if seen.next_turn_seconds:
            return replace(seen, activity=Activity.BUSY)
        is_finishing = _ended_at(turns) and seen.was_busy_at(time.time())
        if self._may_be_told_to_go_on(session_id, seen.pid or 0, turns) or is_finishing:
            return replace(seen, activity=Activity.BUSY).with_recheck(_LOOK_SECONDS)
        return seen

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        """A call of one of our tools also shows that the prompt for it has been answered."""
        claim = super().identify(caller, ancestors, as_of)
        if claim and caller.meta is not None:
            seen = super().presence(claim.session_id, as_of)
            if seen.since and (seen.asks or "").startswith("ccwatch/"):
                self._answered[claim.session_id] = seen.since
        return claim

    def _with_commands(self, seen: Presence, pid: int, *, in_call: bool) -> Presence:
        """The transcript does not record the end of a command in the background."""
        now, known = time.monotonic(), self._commands.get(pid, {})
        kept = {key: x for key, x in known.items() if now < x[1]}
        for child in processes.children_of(pid):
            if job := known[child][0] if child in known else _command_in(child):
                kept[child] = job, now if in_call else now + _AFTER_COMMAND_SECONDS
        self._commands[pid] = kept
        seen = replace(seen, other_jobs=tuple(job for job, _ in kept.values()))
        return seen.with_recheck(_AFTER_COMMAND_SECONDS / 4) if kept and not in_call else seen

    def _is_answered(self, session_id: str, seen: Presence, turns: Turns) -> bool:
        asked_at = seen.since or 0.0
        if self._answered.get(session_id) == asked_at:
            return True
        # An old version writes a call only once it has run.
        has_call = any((call.at or 0) <= asked_at for call in turns.pending)
        has_gone_on = not has_call and (turns.latest_at or 0) > asked_at
        later = (job.command for job in seen.other_jobs if (job.at or 0) > asked_at)
        runs_it = any(seen.asks and each.startswith(seen.asks.strip()) for each in later)
        if has_gone_on or self._subagents_wrote_at(session_id) > asked_at or runs_it:
            self._answered[session_id] = asked_at
            return True
        return False

    def _subagents_wrote_at(self, session_id: str) -> float:
        chats = map(os.path.dirname, self.provider.files.get(session_id, ()))
        folders = (glob.escape(os.path.join(each, session_id)) for each in chats)
        return newest_write(path for each in folders for path in glob.glob(f"{each}/*.jsonl"))

    def _may_be_told_to_go_on(self, session_id: str, pid: int, turns: Turns) -> bool:
        """Whether a hook runs, or is about to, that can refuse the last reply."""
        if not (turns.running and turns.running.proposal):
            return False
        if turn_ends.runs_users_hook(pid, session_id):
            self._hook_seen_at[session_id] = time.monotonic()
        seen_at = self._hook_seen_at.get(session_id)
        if seen_at is not None and time.monotonic() < seen_at + _HOOK_SECONDS:
            return True
        is_recent = abs(time.time() - self.provider.written_at(session_id)) < _HOOK_SECONDS
        return is_recent and any(GEMINI_HOOK not in x for x in self._hooks_after_reply(session_id))

    def _busy_spans(
        self, record: PresenceRecord, seen: Presence, turns: Turns
    ) -> tuple[turn_ends.Span, ...]:
        """Those that our hook has recorded, and one for each turn whose hook has yet to start."""
        spans = tuple(turn_ends.spans_in(record))
        if not seen.pid or record.headless:
            return spans
        watched_until = max((start for start, _ in spans), default=record.held_since)
        unwatched = list(_ends_after(watched_until, turns))
        if unwatched and any(GEMINI_HOOK in x for x in self._hooks_after_reply(record.session)):
            return *spans, *((at, at + _OWN_HOOK_SECONDS) for at in unwatched)
        return spans

    def _hooks_after_reply(self, session_id: str) -> Iterator[str]:
        """Their commands."""
        folders = [settings.folder_of(self.provider.root)]
        if directory := self.provider.sidecar_details(session_id).cwd:
            folders.append(os.path.join(directory, ".gemini"))
        for folder in folders:
            for group in objects_at(settings.read(folder), "hooks", "AfterAgent"):
                yield from (string_at(each, "command") for each in objects_at(group, "hooks"))


def _ended_at(turns: Turns) -> float | None:
    """When the latest turn ended, or seemed to. None while it goes on."""
    if turn := turns.running:
        return turn.last_entry_at if turn.proposal else None
    return turns.last.at if turns.last else None


def _ends_after(hook_at: float, turns: Turns) -> Iterator[float]:
    """The ends that get a later `AfterAgent` hook than that one."""
    for end in turns.recent:
        # No hook runs after Esc, and an error's notice may be written after its hook has begun.
        due_at = {Outcome.COMPLETED: end.at, Outcome.FAILED: end.started_at}.get(end.outcome)
        if end.at and due_at and due_at > hook_at:
            yield end.at
    if turns.running and (at := _ended_at(turns)) and at > hook_at:
        yield at


def _has_taken_queued_prompt(seen: Presence, turns: Turns) -> bool:
    """Whether it took a prompt just after its last turn, and may yet begin a turn with that."""
    if not seen.prompts_taken_at or seen.activity is Activity.GONE:
        return False
    ended_at, taken_at, now = _ended_at(turns), seen.prompts_taken_at[-1], time.time()
    if not (ended_at and ended_at < taken_at):
        return False
    if taken_at > ended_at + SLOW_NEXT_TURN_SECONDS and not seen.was_busy_at(taken_at):
        return False
    # A prompt that a hook refuses, or that Esc cancels, begins none. The terminal is then still.
    last_sign = max(taken_at, _drawn_at(seen.pid) or now)
    return now < min(taken_at + _TAKEN_SECONDS, last_sign + _QUIET_SECONDS)


def _may_run_unseen(seen: Presence) -> bool:
    if not (seen.since and (drawn_at := _drawn_at(seen.pid))):
        return False
    return drawn_at > max(seen.since + _DRAWING_SECONDS, time.time() - _QUIET_SECONDS)


def _drawn_at(pid: int | None) -> float | None:
    """Gemini draws nothing while it asks or rests, and draws all the time while it works."""
    with suppress(OSError):
        if pid and (terminal := processes.terminal_of(pid)):
            return os.stat(terminal).st_mtime
    return None


def _command_in(pid: int) -> Job | None:
    """None unless the process is one of the shell tool's."""
    script = _SHELL_SCRIPT.search(" ".join(processes.command_line(pid)))
    process = processes.glimpse(pid)
    if not (script and process):
        return None
    return Job(JobKind.COMMAND, process.started_at, command=script[1].strip())
