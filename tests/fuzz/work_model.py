"""Random sessions as plain steps, and what the contract of `done` says that a waiter is told.

It knows nothing of transcripts, and imports nothing of ccwatch.
"""

from itertools import count
from typing import NamedTuple

KINDS = {"claude": ["command", "subagent", "workflow", "timer"], "codex": ["command", "subagent"]}
_MAY_NEVER_END = ("command", "timer")
_LINGER_SECONDS = 30
_PAUSES = (1, 1, 5, 29, 31, 3600)


class Step(NamedTuple):
    #: `prompt`, `notify`, `say`, `start_job`, `end_job`, `enqueue`, `dequeue`, `finish`, `fail`,
    #: `leave`, or `rest`, after which alone anybody looks.
    what: str
    value: object = None
    #: A job's.
    kind: str | None = None


def random_steps(chance, provider):
    numbers, jobs, is_queued = map(str, count(1)), {}, False
    is_claude = provider == "claude"

    def ended(what):
        job = chance.choice(sorted(jobs))
        return Step(what, job, jobs.pop(job))

    for turns_left in reversed(range(chance.randint(1, 8))):
        if is_queued:
            yield Step("dequeue")
        is_set_off = is_claude and jobs and not is_queued and chance.random() < 0.6
        yield ended("notify") if is_set_off else Step("prompt")
        for what in chance.choices(["say", "start_job", "end_job", "rest"], k=chance.randrange(5)):
            if what == "start_job":
                jobs[job := next(numbers)] = chance.choice(["command", *KINDS[provider]])
                yield Step(what, job, jobs[job])
            elif what != "end_job":
                yield Step(what, next(numbers) if what == "say" else chance.choice(_PAUSES))
            elif jobs:
                yield ended(what)
        if is_queued := turns_left and chance.random() < 0.2:
            yield Step("enqueue")
        yield Step("fail") if chance.random() < 0.1 else Step("finish", next(numbers))
        if is_queued and not is_claude:
            continue  # Only the speed of the next turn shows Codex's queue.
        yield Step("rest", chance.choice(_PAUSES))
        while jobs and not is_claude and chance.random() < 0.5:
            yield ended("end_job")
            yield Step("rest", chance.choice(_PAUSES))
        # Codex leaves no record of leaving, so history could not show what that cut short.
        if chance.random() < 0.15 and (is_claude or not jobs):
            jobs.clear()
            is_queued = False
            yield Step("leave")
            yield Step("rest", chance.choice(_PAUSES))


class Told(NamedTuple):
    kind: str
    outcome: str | None
    excerpt: str | None


class Model:
    """One waiter's view. ``told`` has each event with the number of its work."""

    def __init__(self, *, ignore_background):
        self.told, self.work = [], 0
        self._ignore_background = ignore_background
        self._is_open = self._is_in_turn = self._is_queued = False
        #: The jobs that hold up the open work.
        self._jobs = {}
        self._end, self._paused_for = None, 0
        self._has_lingered = self._knows_background = False

    def take(self, step):
        match step.what:
            case "prompt" | "notify":
                self._start_turn(step.value)
            case "say":
                self._tell("message", None, step.value)
            case "start_job" if not (self._ignore_background and step.kind in _MAY_NEVER_END):
                self._jobs[step.value] = step.kind
            case "end_job" if self._jobs.pop(step.value, None) and step.kind not in _MAY_NEVER_END:
                self._paused_for = 0
            case "enqueue":
                self._is_queued = True
            case "finish":
                self._tell("message", None, step.value)
                self._end_turn("completed", step.value)
            case "fail":
                self._end_turn("failed", None)
            case "rest":
                self._paused_for += step.value
            case "leave" if self._is_open:
                if not self._knows_background:
                    outcome = "interrupted" if self._end[0] == "completed" else self._end[0]
                    self._tell("done", outcome, None)
                self._is_open = self._is_queued = False
        if self._is_open and not (self._is_in_turn or self._is_queued or self._jobs):
            self._tell("done", *self._end)
            self._is_open = False

    def look(self):
        if self._only_commands_are_left and self._paused_for >= _LINGER_SECONDS:
            self._has_lingered = True
            self._tell_background()

    @property
    def _only_commands_are_left(self):
        is_paused = self._is_open and not (self._is_in_turn or self._is_queued)
        return is_paused and all(kind in _MAY_NEVER_END for kind in self._jobs.values())

    def _start_turn(self, cause):
        if self._only_commands_are_left:
            self._has_lingered |= self._paused_for >= _LINGER_SECONDS
            if self._has_lingered and cause not in self._jobs:
                self._tell_background()
                self._is_open = False
        if not self._is_open:
            self.work, self._jobs = self.work + 1, {}
            self._has_lingered = self._knows_background = False
        self._jobs.pop(cause, None)
        self._is_open, self._is_in_turn, self._is_queued = True, True, False

    def _end_turn(self, *end):
        self._tell("turn_end", *end)
        self._end, self._paused_for, self._is_in_turn = end, 0, False

    def _tell_background(self):
        if not self._knows_background:
            self._tell("background", *self._end)
        self._knows_background = True

    def _tell(self, *event):
        self.told.append((self.work, Told(*event)))


def expected(steps, armed_at, looks, *, since, until, ignore_background):
    """For a waiter who arms after that many steps, and looks after each number in ``looks``."""
    model, first_work = Model(ignore_background=ignore_background), 0
    for number, step in enumerate(steps[: max(looks)], 1):
        model.take(step)
        if number == armed_at and since in ("now", "next"):
            model.look()
            model.told.clear()
        elif number == armed_at and since == "prompt":
            first_work = model.work
        if number in looks:
            model.look()
    kinds = {*until, "background"}
    return [each for work, each in model.told if work >= first_work and each.kind in kinds]
