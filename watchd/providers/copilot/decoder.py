"""Copilot's events to entries. specs/copilot.md gives the format."""

import re

from watchd.model import (
    Compaction,
    Denial,
    Job,
    JobKind,
    Message,
    Outcome,
    Prompt,
    ToolCall,
    ToolResult,
)
from watchd.providers.copilot import records
from watchd.providers.kit.decoding import ObjectDecoder, count_of, dig, parse_object, text_of
from watchd.providers.kit.edits import expect_edit, settle_edit
from watchd.providers.kit.json_fields import call_summary, object_at, objects_at, string_at
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.rewriting import escape
from watchd.providers.turns import Evidence, Proposal, Turn
from watchd.util.call_text import call_text
from watchd.util.wire import Json

_AUTOPILOT_HOLD_SECONDS = 2.0  # It prompts itself to go on after what looks like a last reply.
_EMPTY_REPLY_HOLD_SECONDS = 0.5  # It may be asked for again.
_EDITING_TOOLS = ("create", "edit", "apply_patch")
_QUESTIONS = ("ask_user", "exit_plan_mode")
#: Copilot's note on a shell, with which it ends a result.
_SHELL_NOTE = re.compile(
    r"^<(?:command [^<>]*?)?(?:shellId|id): ([^\s<>]+)([^<>]*)>\s*\Z", re.MULTILINE
)
_SHELL_GOES_ON = re.compile(r"started in|is still running|moved to background")
_SHELL_FAILED = re.compile(r"(?m)^<[^<>]*exit code -?[1-9][0-9]*>\s*\Z")
_FORKED_FROM = re.compile(r"(?s)Forked from .*?\(([0-9a-f-]{36})\) as ")
_NOTE_CHARACTERS = 2000


class CopilotDecoder(ObjectDecoder):
    """Decodes the events of the main agent, out of the file that it shares with its subagents."""

    #: The subagent whose events these are; empty for the main agent.
    subagent = ""
    job_markers = (*(f'"{x}"'.encode() for x in records.CONCERN_JOBS), b"shellId: ", b"<command ")

    def __init__(self) -> None:
        super().__init__()
        self._autopilot = False
        self._copies = records.CopiedEvents()
        #: Background work that is over, and whose news is about to start a turn.
        self._unheard: set[str] = set()
        self._nested: set[str] = set()
        self._begin_step()

    def _begin_step(self) -> None:
        """A step is one call of the model, which Copilot calls a turn."""
        self._called = self._spoke = self._metered = self._task_done = False

    def starts_turn(self, record: Json) -> bool:
        if record.get("type") != "user.message" or records.subagent_in(record) != self.subagent:
            return False
        data = object_at(record, "data")
        opens = self._is_task(data) or data.get("source") == records.OWN_SOURCE
        return opens and data.get("delivery") != "steering"

    def _is_task(self, prompt: Json) -> bool:
        return records.is_typed(prompt)

    def _decode(self, record: Json, at: float | None, part: int, offset: int) -> None:
        self.record_id = string_at(record, "id") or f"@{offset}"
        is_copy = self._copies.include(record, at)
        self.in_head = self._copies.is_undecided
        if is_copy:
            return
        kind, data = string_at(record, "type"), object_at(record, "data")
        if (whose := records.subagent_in(record)) != self.subagent:
            self._decode_others(kind, data, whose)
        elif kind == "user.message":
            self._decode_prompt(data, opens=self.starts_turn(record))
        elif not (
            self._decode_turn(kind, data)
            or self._decode_work(kind, data, whose)
            or self._decode_session(kind, data)
            or records.is_bookkeeping(kind)
        ):
            self._note_unknown(kind)

    def _decode_others(self, kind: str, data: Json, whose: str) -> None:
        self._decode_work(kind, data, whose)

    def _decode_work(self, kind: str, data: Json, whose: str) -> bool:
        """What counts for the main agent whichever agent wrote it."""
        match kind:
            case "permission.requested" if not data.get("resolvedByHook"):
                self._ask(string_at(data, "requestId"), object_at(data, "permissionRequest"))
            case "permission.completed":
                self.turns.approvals.pop(string_at(data, "requestId"), None)
            case "subagent.started" if data.get("executionMode") == "background":
                self.turns.begin_job(whose, Job(JobKind.SUBAGENT, self._at))
                if data.get("parentId"):
                    self._nested.add(whose)
            case "subagent.completed" | "subagent.failed":
                self._end_job(whose, wakes=not (data.get("cancelled") or whose in self._nested))
            case "system.notification":
                self._end_job(string_at(data, "kind", "agentId"), wakes=True)
                self._end_job(f"shell {string_at(data, 'kind', 'shellId')}", wakes=True)
                self.turns.note(Prompt(self.record_id, self._at, text_of(data), by_user=False))
            case _:
                return False
        return True

    def _end_job(self, job: str, *, wakes: bool) -> None:
        """A resting agent is woken for it up to a second later, and is not idle meanwhile."""
        if wakes and job in self.turns.jobs and not self.turns.current:
            self._unheard.add(job)
        else:
            self.turns.jobs.pop(job, None)

    def _decode_turn(self, kind: str, data: Json) -> bool:
        match kind:
            case "assistant.turn_start":
                turn = self._ensure_turn()
                turn.marks_success, turn.final, turn.proposal = True, False, None
                self._begin_step()
            case "assistant.message":
                self._decode_reply(data)
            case "session.usage_record":
                self._metered = True
                self._count_tokens(object_at(data, "usage"))
            case "tool.execution_complete":
                self._decode_result(data)
            case "hook.start" | "hook.end" if data.get("hookType") == "agentStop":
                self._decode_stop_hook(data, has_ended=kind == "hook.end")
            case "skill.invoked":
                text = string_at(data, "content")
                self.turns.note_asides([ToolResult(self.record_id, self._at, text)])
            case "assistant.turn_end":
                self._end_step()
            case "session.task_complete":
                self._complete_task(data)
            case "abort":
                self.turns.queued = 0
                self._end(Outcome.INTERRUPTED)
            case "session.error":
                message, status = string_at(data, "message"), data.get("statusCode")
                code = "rate_limit" if data.get("errorType") == "quota" else data.get("errorType")
                self._fail(message, code, status)
            case _:
                return False
        return True

    def _decode_session(self, kind: str, data: Json) -> bool:
        match kind:
            case "session.start" | "session.resume":
                if not _joins_another(data):
                    self._drop_work()
                self.turns.left = False
                self._learn(version=data.get("copilotVersion"), model=data.get("selectedModel"))
                self._learn_directory(object_at(data, "context"))
            case "session.shutdown":
                self._drop_work()
                self.turns.left = True
            case "session.context_changed":
                self._learn_directory(data)
            case "session.info" if origin := _FORKED_FROM.match(string_at(data, "message")):
                self._learn(forked_from=origin[1])
            case "session.model_change":
                self._learn(model=data.get("newModel"))
            case "session.mode_changed":
                self._autopilot = data.get("newMode") == "autopilot"
            case "session.compaction_complete":
                if data.get("success") is not False:
                    summary = string_at(data, "summaryContent")
                    self.turns.note(Compaction(self.record_id, self._at, summary))
            case _:
                return False
        return True

    def _learn_directory(self, context: Json) -> None:
        self._learn(cwd=context.get("cwd"), branch=context.get("branch"))

    def _drop_work(self) -> None:
        self.turns.jobs.clear()
        self.turns.approvals.clear()
        self.turns.queued = 0
        self.turns.conclude(Evidence.AGENT_GONE)

    def _ensure_turn(self) -> Turn:
        """A notification can set the agent to work with no prompt."""
        return self.turns.current or self._start()

    def _start(self) -> Turn:
        self._begin_step()
        # The oldest versions mark no steps, so the first mark shows that this one does.
        turn = self.turns.start(self.record_id, self.record_id, self._at, marked=False)
        self.turns.queued = self.turns.taken = 0
        while self._unheard:
            turn.trigger = self.turns.jobs.pop(self._unheard.pop(), None)
        return turn

    def _decode_prompt(self, data: Json, *, opens: bool) -> None:
        if opens:
            self._autopilot = data.get("agentMode") == "autopilot"
            self._drop_approvals()
            # While a job runs, every prompt is said to be queued.
            if data.get("delivery") == "queued" and (self.turns.taken or not self.turns.jobs):
                self.turns.expect_prompt()
        self._autopilot |= bool(data.get("isAutopilotContinuation"))
        if opens or not self.turns.current:
            self._start()
        text = text_of(data.get("content"))
        self.turns.prompt(Prompt(self.record_id, self._at, text, self._is_task(data)))

    def _decode_reply(self, data: Json) -> None:
        turn, calls = self._ensure_turn(), objects_at(data, "toolRequests")
        self._learn(model=data.get("model"))
        if not self._metered:
            self._count_tokens(data)
        if (text := text_of(data.get("content"))).strip():
            self._spoke = True
            self.turns.say(Message(self.record_id, self._at, text, turn.id), final=False)
        for number, call in enumerate(calls):
            call_id = string_at(call, "toolCallId") or f"{self.record_id}:{number}"
            name, given = string_at(call, "name"), call.get("arguments")
            asks = name in _QUESTIONS
            made = ToolCall(call_id, self._at, name, given, call_summary(given), asks)
            self.turns.call(made)
            if name in _EDITING_TOOLS:
                expect_edit(turn, made)
        self._called = bool(calls) or (self._called and turn.marks_success)
        more_chunks = count_of(data, "chunkIndex") + 1 < count_of(data, "chunkCount")
        turn.final = not (self._called or more_chunks)

    def _decode_result(self, data: Json) -> None:
        call_id = string_at(data, "toolCallId") or self.record_id
        text = text_of(data.get("result")) or text_of(dig(data, "error", "message"))
        turn = self.turns.current
        call = turn.pending.get(call_id) if turn else None
        if turn and call and dig(data, "error", "code") == "denied":
            turn.denied.append(Denial(call.name, call.summary or call.name))
        if not self.subagent and (note := _SHELL_NOTE.search(text[-_NOTE_CHARACTERS:])):
            self._note_shell(f"shell {note[1]}", call, goes_on=bool(_SHELL_GOES_ON.search(note[0])))
        failed = data.get("success") is False or bool(
            _SHELL_FAILED.search(text[-_NOTE_CHARACTERS:])
        )
        self.turns.result(ToolResult(call_id, self._at, text, failed))
        settle_edit(self.turns.current, call_id, succeeded=data.get("success") is True)

    def _note_shell(self, job_id: str, call: ToolCall | None, *, goes_on: bool) -> None:
        if not goes_on:
            self.turns.jobs.pop(job_id, None)
            return
        given = call and call.input
        description, command = string_at(given, "description"), string_at(given, "command")
        self.turns.begin_job(job_id, Job(JobKind.COMMAND, self._at, description, command))

    def _decode_stop_hook(self, data: Json, *, has_ended: bool) -> None:
        """Such a hook runs after a turn's last record, and can give the agent another prompt."""
        if has_ended:
            # After eight in a row it drops the prompt with no record, so this is only a hint.
            self.turns.queued, self.turns.taken = 0, int(dig(data, "output", "decision") == "block")
        elif not self.turns.current:
            self.turns.expect_prompt()

    def _end_step(self) -> None:
        if (turn := self.turns.current) is None or not (turn.final or self._task_done):
            return
        if self._autopilot or self._task_done:
            turn.proposal = Proposal(Outcome.COMPLETED, _AUTOPILOT_HOLD_SECONDS)
        elif self._spoke:
            self._end(Outcome.COMPLETED)
        else:
            turn.proposal = Proposal(Outcome.COMPLETED, _EMPTY_REPLY_HOLD_SECONDS)

    def _end(self, outcome: Outcome) -> None:
        self._drop_approvals()
        self.turns.end(outcome, self._at)

    def _fail(self, message: str, code: object, status: object) -> None:
        self._drop_approvals()
        self.turns.end(Outcome.FAILED, self._at, failure_from(message, code, status, self._at))

    def _drop_approvals(self) -> None:
        if not self.turns.jobs:  # A subagent in the background may still be asking.
            self.turns.approvals.clear()

    def _complete_task(self, data: Json) -> None:
        if (turn := self.turns.current) and data.get("success") is not False:
            turn.answer = string_at(data, "summary") or turn.answer
            self._task_done = True
            self._end_step()

    def _ask(self, request_id: str, request: Json) -> None:
        keys = "fullCommandText", "fileName", "path", "url", "toolName", "intention"
        summary = next(filter(None, (string_at(request, key) for key in keys)), "")
        if (name := string_at(request, "kind")) == "mcp":
            summary = call_text(string_at(request, "toolName"), request.get("args"))
        self.turns.approvals[request_id] = ToolCall(request_id, self._at, name, None, summary)

    def _count_tokens(self, usage: Json) -> None:
        spent = count_of(usage, "inputTokens"), count_of(usage, "outputTokens")
        self._note_usage(self.record_id, *spent)


def _joins_another(start: Json) -> bool:
    return bool(start.get("alreadyInUse") or start.get("sessionWasActive"))


class SubagentDecoder(CopilotDecoder):
    """Decodes one subagent's events, and those of the main agent that bear on it."""

    def __init__(self, subagent: str, *, is_awaited: bool) -> None:
        super().__init__()
        self.subagent, self._is_awaited = subagent, is_awaited
        self._marks = [b'"%s"' % escape(each) for each in (subagent, *records.CONCERN_SUBAGENTS)]

    def parse(self, data: bytes) -> Json:
        """Each of several that work at once must pass over the others' lines quickly."""
        return parse_object(data) if any(map(data.__contains__, self._marks)) else {}

    def _is_task(self, prompt: Json) -> bool:
        return records.is_typed(prompt) or string_at(prompt, "source").startswith("agent-")

    def _decode_others(self, kind: str, data: Json, whose: str) -> None:
        if not whose and kind in ("session.resume", "session.shutdown"):
            has_left = self.turns.left or (kind == "session.resume" and not _joins_another(data))
            self._decode_session(kind, data)
            self.turns.left |= has_left
        elif kind == "abort" and not whose and self._is_awaited:  # It writes no end of its own.
            self._end(Outcome.INTERRUPTED)
            self.turns.left = self.turns.last is not None
        elif kind == "permission.completed":
            self._decode_work(kind, data, whose)

    def _decode_work(self, kind: str, data: Json, whose: str) -> bool:
        if kind in records.SUBAGENT_ENDS:
            self._finish(data, has_failed=kind == "subagent.failed")
        elif kind == "subagent.started":
            self._learn(model=data.get("model"))
        else:
            return super()._decode_work(kind, data, whose)
        return True

    def _finish(self, data: Json, *, has_failed: bool) -> None:
        if not self.turns.last:  # It may have written nothing else.
            self._ensure_turn()
        if has_failed:
            self._fail(string_at(data, "error"), None, None)
        else:
            self._end(Outcome.INTERRUPTED if data.get("cancelled") else Outcome.COMPLETED)
        self.turns.left = True
