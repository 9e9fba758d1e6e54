"""Which teammates have a task, by what their lead's transcript says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from watchd.model import Job, JobKind
from watchd.providers.claude.records import Record
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turns
from watchd.tail.records import embedded_json
from watchd.util.times import parse_time

#: What precedes a teammate's name in the id of its job.
JOB_PREFIX = "teammate:"
_OPENING, _CLOSING = '<teammate-message teammate_id="', "</teammate-message>"
_SHUT_DOWN = re.compile(r"(\S+) has shut down")


@dataclass(slots=True)
class _Teammate:
    description: str = ""
    #: Its session, or for one in a pane ``name@team``, by which that can be found.
    session_id: str | None = None
    in_pane: bool = False
    #: It was sent more while it worked. One in a pane says that it is idle before it reads that.
    has_mail: bool = False


class Teammates:
    """Keeps a job in ``turns.jobs`` for each teammate that has a task."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._known: dict[str, _Teammate] = {}
        #: A lead writes no end record while it has a teammate.
        self.may_exist = False

    def note_result(self, record: Record, given: object, at: float | None) -> None:
        outcome, turn = record.outcome, self._turns.current
        if record.is_sidechain or record.agent_name or (turn and turn.muted):
            return  # Only the lead is told when a task is over.
        if outcome.status == "teammate_spawned":
            in_pane = bool(outcome.is_splitpane) or "@" in str(outcome.agentId)
            session_id = text_of(outcome.teammate_id) if in_pane else f"agent-{outcome.agentId}"
            name = str(outcome.name)
            self._known[name] = _Teammate(text_of(dig(given, "description")), session_id, in_pane)
            self._assign(name, at)
        elif outcome.success and not outcome.resumedAgentId:
            target = dig(outcome.routing, "target") or (outcome.request_id and outcome.target)
            names = outcome.recipients if isinstance(outcome.recipients, list) else [target]
            for each in filter(None, names):
                self._assign(str(each).removeprefix("@"), at)
        elif outcome.task_type == "in_process_teammate":
            self._stop(text_of(dig(given, "task_id")).partition("@")[0], outcome.command)

    def cause_of(self, text: str) -> Job:
        senders = (JOB_PREFIX + sender for sender, _ in _messages_in(text))
        jobs = filter(None, map(self._turns.jobs.get, senders))
        return max(jobs, key=lambda job: job.at or 0, default=Job(JobKind.TEAMMATE, None))

    def note_messages(self, text: str) -> None:
        self.may_exist = True
        for sender, body in _messages_in(text):
            message = embedded_json(body.strip())
            match dig(message, "type"):
                case "idle_notification":
                    self._note_idle(sender, message)
                case "shutdown_approved":
                    self._turns.drop_job(JOB_PREFIX + sender)
                case "teammate_terminated":
                    if said := _SHUT_DOWN.match(text_of(dig(message, "message"))):
                        self._turns.drop_job(JOB_PREFIX + said[1])

    def _assign(self, name: str, at: float | None) -> None:
        teammate = self._known.setdefault(name, _Teammate())
        teammate.has_mail = teammate.in_pane and JOB_PREFIX + name in self._turns.jobs
        # The lead is idle for up to a second before it reads that the task is over.
        self._turns.jobs[JOB_PREFIX + name] = Job(JobKind.TEAMMATE, at, name, runs_while_idle=True)
        self.may_exist = True
        if turn := self._turns.current:
            turn.marks_success = False
            turn.subagents += filter(None, [teammate.session_id])

    def _note_idle(self, name: str, message: object) -> None:
        teammate, job = self._known.get(name, _Teammate()), self._turns.jobs.get(JOB_PREFIX + name)
        had_mail, teammate.has_mail = teammate.has_mail, False
        idle_at = parse_time(dig(message, "timestamp"))
        is_stale = job and job.at and idle_at and idle_at < job.at
        # One in the lead's process gives a result but no reason when its next task is waiting.
        goes_on = dig(message, "result") and not dig(message, "idleReason")
        if not (had_mail or is_stale or goes_on):
            self._turns.drop_job(JOB_PREFIX + name)

    def _stop(self, target: str, description: object) -> None:
        """The call may name a teammate by any of its ids. The result has only its description."""
        known = self._known.items()
        named = [name for name, x in known if name == target or x.session_id == f"agent-{target}"]
        named = named or [name for name, each in known if each.description == description]
        if len(named) == 1:
            self._turns.drop_job(JOB_PREFIX + named[0])


def _messages_in(text: str) -> Iterator[tuple[str, str]]:
    """Each one's sender and body."""
    for part in text.split(_CLOSING)[:-1]:
        sender, _, rest = part.partition(_OPENING)[2].partition('"')
        _, is_whole, body = rest.partition(">")
        if is_whole:
            yield sender, body
