"""Agents that do works of several turns, and keep their own account of each end and each state.

A writer chooses what happens before it writes it, so its account owes nothing to ccwatch's rules.
Each ``yield`` is a place where it may rest for any time.
"""

import json
import threading
import time
from contextlib import contextmanager
from functools import partial
from itertools import count

from harness import works

from campaign.history import Ceased, Due, Fact, Posted
from campaign.transcripts import Transcript

#: A Codex turn that starts within half a second of the last one was queued.
_UNQUEUED_SECONDS = 0.6
_DEATH_CHANCE = 0.12


class Writer:
    def __init__(self, world, actor):
        self._world, self._actor = world, actor.launch()
        self.id, self.is_torn = actor.id, False
        self.name = f"{actor.provider}{len(world.writers)}"
        #: The states that hold now.
        self.states = []
        self._is_claude = actor.provider == "claude"
        self._random = world.random(self.name)
        self._transcript = Transcript(world, actor, self._random)
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._jobs = {}
        self._turn_id = self._last_end = None
        self._wrote_at = 0.0
        self._is_in_turn = self._is_mortal = self._must_die = False
        #: A waiter may have been told `background` of this work.
        self._may_have_lingered = False
        self._steps = self._works()
        self._step()
        world.writers.append(self)
        world.repeat(self._step, lambda: self._random.expovariate(1 / world.pace), posts=True)

    def tear_line(self):
        """Only once, since one gap cannot be told from another."""
        with self._lock:
            while not self._is_in_turn:
                next(self._steps)
            self.is_torn = True
            with self._posting(("corrupt", "", Due.AT_ONCE)):
                self._transcript.append(b'{"type":"assistant","message":{"content":"cut sho\n')

    def die(self):
        """At the next point at which it may. Its next step resumes it."""
        with self._lock:
            self._must_die = True
            while self._actor.process.poll() is None:
                next(self._steps)
            self._must_die = False

    def move(self):
        with self._lock:
            self._transcript.move()

    def audit(self):
        self._transcript.audit()

    def _step(self):
        with self._lock:
            next(self._steps)

    def _works(self):
        while True:
            self._set_clock()
            # A death is named after the end before it, which every waiter must have been told.
            self._is_mortal, self._may_have_lingered = self._world.are_all_armed, False
            self._start_turn(self._actor.prompt)
            yield
            while not (yield from self._turn()):
                pass
            if self._actor.process.poll() is None and self._dies():
                self._kill(("done", f"gone after {self._last_end}", Due.WHILE_TRUE))
                yield

    def _turn(self):
        """The rest of the turn that has started. True if the work is over, else another starts."""
        yield from self._calls()
        if not self._jobs and self._dies():
            end = self._last_end = f"interrupted {self._turn_id}"
            self._kill(("turn_end", end, Due.SOON), *_finished(end))
            yield
            return True
        if self._random.random() < 0.2:
            self._write(partial(works.queue, self._actor, "enqueue"))
            yield
            self._go_on_with_queued_prompt()
            return False
        self._end_turn()
        yield
        return not self._jobs or (yield from self._pause())

    def _calls(self):
        actor = self._actor
        for _ in range(self._random.randrange(3)):
            text = self._text()
            self._write(partial(actor.say, text), ("message", text, Due.AT_ONCE))
            what = self._random.choice(["call", "permission", "command", "subagent"])
            if what == "call":
                self._write(lambda: actor.result(actor.call("make"), "output " * 100))
            elif what == "permission":
                yield from self._ask_permission()
            else:
                self._jobs[job := str(next(self._numbers))] = what
                self._write(partial(works.start_job, actor, what, job))
            yield

    def _ask_permission(self):
        command, calls = f"rm {next(self._numbers)}", []
        self._write(lambda: calls.append(self._actor.call(command)))
        with self._posting(("blocked", command, Due.WHILE_TRUE)):
            self._announce("waiting")
        yield
        with self._ceasing():
            self._announce("busy")
        self._write(partial(self._actor.result, *calls, ""))

    def _end_turn(self):
        answer = self._text()
        end = self._last_end = f"completed {answer}"
        act = partial(works.end_turn, self._actor, answer, self._jobs.values())
        message, mark = self._lines_of(act)
        with self._posting(("message", answer, Due.AT_ONCE)):
            self._transcript.append_line(message)
        has_subagent = "subagent" in self._jobs.values()
        left = [] if has_subagent else [("background", end, Due.NEVER)]
        self._may_have_lingered |= bool(self._jobs and left)
        with self._posting(*(left if self._jobs else _finished(end))):
            with self._posting(("turn_end", end, Due.AT_ONCE)):
                self._transcript.append_line(mark)
            self._announce("busy" if has_subagent else "shell" if self._jobs else "idle")
        self._is_in_turn = False

    def _go_on_with_queued_prompt(self):
        """In one write, since only time tells Codex's queue, and a loaded machine stretches it."""
        actor, answer = self._actor, self._text()
        lines = self._lines_of(partial(works.end_turn, actor, answer, self._jobs.values()))
        lines += self._lines_of(lambda: (works.queue(actor, "dequeue"), actor.prompt()))
        end = f"completed {answer}"
        with self._posting(("message", answer, Due.AT_ONCE), ("turn_end", end, Due.AT_ONCE)):
            self._transcript.append(b"".join(lines))
        self._turn_id = self._turn_id_in(lines[-1])

    def _pause(self):
        """Jobs are left. True if the work ends with them, and False if another turn starts."""
        # After `background`, such a death is `gone` for those who were told that, and only them.
        if "subagent" in self._jobs.values() and self._dies() and not self._may_have_lingered:
            # No record shows this end, so a waiter who looks later finds the work going on.
            end = ("done", f"interrupted {self._turn_id}", Due.WHILE_TRUE)
            self._kill(end, ("idle", self._last_end, Due.WHILE_TRUE))
            yield
            self._start_turn(self._actor.prompt)
            while self._jobs:
                self._end_job()
            return False
        if self._is_claude:
            job = self._random.choice(list(self._jobs))
            self._start_turn(partial(works.notify, self._actor, self._jobs.pop(job), job))
            return False
        while self._jobs:
            if len(self._jobs) == 1:
                with self._posting(*_finished(self._last_end)), self._ceasing():
                    self._end_job()
            elif "subagent" not in list(self._jobs.values())[:-1] and not self.states:
                with self._posting(("background", self._last_end, Due.NEVER)):
                    self._end_job()
            else:
                self._end_job()
            yield
        return True

    def _end_job(self):
        job, kind = self._jobs.popitem()
        self._write(partial(works.end_job, self._actor, kind, job))

    def _start_turn(self, act):
        with self._ceasing():
            if self._actor.process.poll() is not None:
                self._resume()
            self._announce("busy")
            lines = self._write(act)
        self._turn_id, self._is_in_turn = self._turn_id_in(lines[-1]), True

    def _turn_id_in(self, prompt):
        return json.loads(prompt)["uuid"] if self._is_claude else self._actor.turn_id

    def _dies(self):
        return (self._random.random() < _DEATH_CHANCE or self._must_die) and self._is_mortal

    def _kill(self, *consequences):
        with self._posting(*consequences, ("exit", f"after {self._last_end}", Due.WHILE_TRUE)):
            self._actor.kill()
        self._is_in_turn = False

    def _resume(self):
        self._actor.skew = self._world.installation.clock_offset  # It knows no earlier clock.
        if self._is_claude:
            stale = self._actor.entry_path
            self._actor.launch("busy")
            stale.unlink()
        else:
            self._actor.launch()

    def _set_clock(self):
        """Between works only: within one, the records' times say which prompt was queued."""
        self._actor.skew = self._world.installation.clock_offset
        while not self._is_claude and abs(self._now() - self._wrote_at) < _UNQUEUED_SECONDS:
            time.sleep(0.05)

    def _now(self):
        return time.time() + self._actor.skew

    def _text(self):
        return f"{self.name} says {next(self._numbers)}"

    def _announce(self, status):
        is_asking = status == "waiting"
        if self._is_claude:
            reason = "permission prompt" if is_asking else None
            self._actor.announce(status, reason, statusUpdatedAt=round(self._now() * 1000))
        else:
            self._world.codex_server.flags[self.id] = ["waitingOnApproval"] if is_asking else []

    def _lines_of(self, act):
        lines, self._wrote_at = self._transcript.lines_of(act), self._now()
        return lines

    def _write(self, act, *facts):
        lines = self._lines_of(act)
        with self._posting(*facts):
            for line in lines:
                self._transcript.append_line(line)
        return lines

    @contextmanager
    def _posting(self, *facts):
        """The block makes each true. One is a kind, a text, and when it is due."""
        began = time.monotonic()
        yield
        for kind, text, due in facts:
            post = Posted(began, time.monotonic(), Fact(self.id, kind, text), due=due)
            self._world.history.append(post)
            if due.is_state:
                self.states.append(post.fact)

    @contextmanager
    def _ceasing(self):
        """The block ends every state."""
        began = time.monotonic()
        yield
        self._world.history.extend(Ceased(began, time.monotonic(), each) for each in self.states)
        self.states = []


def _finished(end):
    return ("done", end, Due.SOON), ("idle", end, Due.WHILE_TRUE)
