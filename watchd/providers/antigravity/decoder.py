"""Steps to entries. No step marks a turn's end, so a reply that calls no tool stands for one."""

import re

from msgspec.structs import replace

from watchd.model import Compaction, Job, JobKind, Message, Outcome, Prompt, ToolCall, ToolResult
from watchd.providers.antigravity.steps import AgentStep, StepKind
from watchd.providers.kit.decoding import Decoder, dig
from watchd.providers.kit.json_fields import string_at
from watchd.providers.turns import Evidence, Proposal, Turn

_ANSWERED = Proposal(Outcome.COMPLETED, hold=0.5, inferred=True)
_TASK_BEGUN = re.compile(r"(?m)^Tool is running as a background task with task id: (\S*\w)")
_TASK_OVER = re.compile(r'Task(?: id)? "([^"]+)" (?:finished|(?:was )?cancell?ed)')
_NONE_LEFT = re.compile("No background tasks are currently running|tasks have been stopped")
_SUBAGENTS_BEGUN = re.compile(r"(?m)^Created the following subagents?:")
_SUBAGENT = re.compile(r'"conversationId":\s*"([\w-]+)"')
_SENDER = re.compile(r"\[Message\] timestamp=\S+ sender=([\w-]+) ")


class AntigravityDecoder(Decoder[AgentStep]):
    """Proposes an end at each reply that calls no tool, and tracks tasks and subagents."""

    def __init__(self) -> None:
        super().__init__()
        #: A notice has come since the last reply.
        self._has_notice = False
        #: Jobs whose end the model is yet to hear of. Until it has, the session is not idle.
        self._finished: list[str] = []

    def _decode(self, record: AgentStep, at: float | None, part: int, offset: int) -> None:
        self._learn(model=record.model)
        match record.kind:
            case StepKind.PROMPT:
                if record.by_user:
                    self._doubt_subagents()
                self._start(record)
                self.turns.prompt(Prompt(record.id, at, record.text, record.by_user))
            case StepKind.REPLY:
                self._decode_reply(record)
            case StepKind.OUTPUT | StepKind.ERROR:
                self._decode_output(record)
            case StepKind.NOTICE:
                self._has_notice = True
                self._finished += _TASK_OVER.findall(record.text)
                self._finished += filter(self.turns.jobs.get, _SENDER.findall(record.text))
                self._note_if_none_left(record.text)
            case StepKind.CHECKPOINT if record.text:
                self.turns.note(Compaction(record.id, at, record.text))
            case StepKind.UNKNOWN:
                self._note_unknown(record.text)

    def _start(self, step: AgentStep) -> Turn:
        turn = self.turns.start(str(step.number), step.id, step.at, marked=False)
        self._has_notice = False
        self._end_finished()
        return turn

    def _decode_reply(self, step: AgentStep) -> None:
        self._note_usage(step.id, *step.usage)
        if not (step.text or step.calls):
            self._end_finished()
            return
        if self._has_notice and self.turns.current and self.turns.current.proposal:
            self.turns.conclude(Evidence.NOTHING_FOLLOWED)  # It was woken after its answer.
        if (turn := self.turns.current) is None:
            causes = [self.turns.jobs.get(task) for task in self._finished]
            turn = self._start(step)
            turn.trigger = next(filter(None, causes), None)
        self._has_notice = False
        turn.pending.clear()
        self._end_finished()
        if step.text:
            self.turns.say(Message(step.id, step.at, step.text, turn.id), final=not step.calls)
        for rank, (name, arguments) in enumerate(step.calls):
            summary = string_at(arguments, "CommandLine") or name
            self.turns.call(ToolCall(f"{step.id}/{rank}", step.at, name, arguments, summary))
        turn.proposal = None if step.calls else _ANSWERED

    def _decode_output(self, step: AgentStep) -> None:
        """It does not name its call, so it is taken for that of the first that has none."""
        turn = self.turns.current
        call = turn.pending.pop(next(iter(turn.pending))) if turn and turn.pending else None
        # Only noted, since output that comes after the answer does not take the answer back.
        failed = step.kind is StepKind.ERROR or step.has_failed
        self.turns.note(ToolResult(step.id, step.at, step.text, failed, call.id if call else None))
        is_daemon = call is not None and dig(call.input, "IsDaemon") in (True, "true")
        if (begun := _TASK_BEGUN.search(step.text)) and not is_daemon:
            command = call.summary if call else ""
            self.turns.begin_job(begun[1], Job(JobKind.COMMAND, step.at, command=command))
        for task in _TASK_OVER.findall(step.text):
            self.turns.jobs.pop(task, None)
        self._note_if_none_left(step.text)
        if call and not failed:
            self._note_subagents(call, step)

    def _note_subagents(self, call: ToolCall, output: AgentStep) -> None:
        if call.name == "invoke_subagent" and _SUBAGENTS_BEGUN.search(output.text):
            for subagent in _SUBAGENT.findall(output.text):
                self.turns.begin_job(subagent, Job(JobKind.SUBAGENT, output.at))
        elif call.name == "manage_subagents":
            action, named = dig(call.input, "Action"), str(dig(call.input, "ConversationIds"))
            for subagent in self._jobs_of(JobKind.SUBAGENT):
                if action == "kill_all" or (action == "kill" and subagent in named):
                    del self.turns.jobs[subagent]

    def _doubt_subagents(self) -> None:
        """The prompt may be that of a new process, and a subagent dies with the old one unseen."""
        for subagent in self._jobs_of(JobKind.SUBAGENT):
            self.turns.jobs[subagent] = replace(self.turns.jobs[subagent], may_have_died=True)

    def _note_if_none_left(self, text: str) -> None:
        if self.turns.jobs and _NONE_LEFT.search(text):
            for task in self._jobs_of(JobKind.COMMAND):
                del self.turns.jobs[task]

    def _jobs_of(self, kind: JobKind) -> list[str]:
        return [key for key, job in self.turns.jobs.items() if job.kind is kind]

    def _end_finished(self) -> None:
        while self._finished:
            self.turns.end_job(self._finished.pop())
