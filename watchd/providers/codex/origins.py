"""Where a Codex turn comes from: a person, a run, a review, the queue, a goal or a fork's copy."""

import math
import re
from enum import Enum, auto

from watchd.providers.codex import records
from watchd.providers.codex.records import Payload, ThreadItem
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turn, Turns
from watchd.util.times import parse_time

_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")
_EXIT_SECONDS = 1.0
#: The triggers of the turns that Codex starts whenever a thread is idle.
_UNASKED = ("queue", "goal")


class Review(Enum):
    """How far a review has got."""

    ENTERED = auto()
    RUNNING = auto()
    DELIVERED = auto()


def trigger_of(start: Payload) -> object:
    return dig(start.turn_attribution, "turn_trigger")


def follows_turn(start: Payload) -> bool:
    return bool(dig(start.turn_attribution, "parent_turn_id"))


class CopiedHistory:
    """Says which lines and turns are copies. ``meta`` is the thread's own first line."""

    def __init__(self, meta: Payload) -> None:
        first_own = meta.subagent_history_start_ordinal
        self._first_own_ordinal = first_own if isinstance(first_own, int) else None
        self._begun_at = parse_time(meta.timestamp) or 0.0
        # A fork that names where its history lies has copied none of it.
        self._unmarked = bool(meta.forked_from_id) and not meta.history_base and first_own is None

    def covers_line(self, ordinal: object, payload: Payload) -> bool:
        """Ordinals can step back, so they tell only until the thread's own lines have begun."""
        if self._first_own_ordinal is None or not isinstance(ordinal, int):
            return False
        own_turn = payload.type == "task_started" and (_start_of(payload) or 0) > self._begun_at
        if own_turn or ordinal >= self._first_own_ordinal:
            self._first_own_ordinal = None
        return self._first_own_ordinal is not None

    def covers_turn(self, start: Payload) -> bool:
        if not self._unmarked or (started_at := _start_of(start)) is None:
            return False
        # Without an id that holds the time, there are only whole seconds to go by.
        exact = _UUID7.match(str(start.turn_id))
        return started_at < (self._begun_at if exact else int(self._begun_at))


def _start_of(start: Payload) -> float | None:
    if stamp := _UUID7.match(str(start.turn_id)):
        return int(stamp[1] + stamp[2], 16) / 1000
    return parse_time(start.started_at)


class Origins:
    """Decides whether each turn is headless, and follows a review through its stages."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self.review: Review | None = None
        #: An exiting headless run may have begun this turn, and abort it before it is answered.
        self.may_be_aborted = False
        self._begun_by_exec = self._is_subagent = self._may_be_exec = False
        self._ordinal: object = None
        #: The line before this one was not fed.
        self._skipped = False

    def describe(self, meta: Payload) -> None:
        self._is_subagent = bool(records.parent_of(meta))
        by_exec = meta.source == "exec" or meta.originator == "codex_exec"
        self._begun_by_exec = by_exec and not self._is_subagent

    def note_line(self, ordinal: object) -> None:
        self._skipped = isinstance(ordinal, int) and ordinal - 1 != self._ordinal
        self._ordinal = ordinal

    def is_reviewers(self, start: Payload) -> bool:
        """A review has no ``task_started`` of its own, but passes on its reviewer's."""
        if self.review is Review.ENTERED and not trigger_of(start):
            self.review = Review.RUNNING
            return True
        return False

    def note_start(self, turn: Turn, trigger: object = None) -> None:
        last, was_headless = turn.before.end, turn.before.headless
        at, ended_at = turn.started_at, last and last.at
        gap = at - ended_at if at and ended_at else math.inf
        is_exiting = trigger in _UNASKED and was_headless and gap < _EXIT_SECONDS
        # A reader that begins here cannot tell. If it finds no end, it goes back further.
        self.may_be_aborted = is_exiting or (trigger in _UNASKED and self._skipped and not last)
        self.review, self._may_be_exec = None, trigger in _UNASKED and self._begun_by_exec
        if trigger and not is_exiting:
            self._turns.headless = trigger == "exec" and not self._is_subagent
        elif last is None:
            self._turns.headless = self._begun_by_exec

    def note_prompt(self, message: ThreadItem) -> None:
        """`codex exec resume` joins a turn that its own loading of the thread has set off.

        A terminal and the queue give a prompt a ``client_id``, and `codex exec` does not.
        """
        turn = self._turns.current
        if turn and self._may_be_exec and not (turn.worked or message.client_id):
            self._turns.headless = True

    def enter_review(self, turn: Turn) -> None:
        turn.tentative, self.review = False, Review.ENTERED
        self._turns.headless &= turn.before.end is None  # `codex review` always begins a thread.

    def exit_review(self, turn_id: str | None, output: object) -> None:
        if (turn := self._turns.current) and turn.marks_success:
            turn.id = turn_id  # A reader that began at the reviewer's start has the wrong one.
            turn.answer = text_of(dig(output, "overall_explanation")) or turn.answer
            self.review = Review.DELIVERED if output else None
