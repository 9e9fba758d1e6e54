"""A chat's records to entries, and what an end mark that comes and goes means for the last turn."""

from watchd.model import Failure, Message, Outcome, Prompt, ToolCall
from watchd.providers.cursor.chat import Boundary, ChatRecord
from watchd.providers.kit.decoding import Decoder
from watchd.providers.kit.mirrored.reader import MirroredReader
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Evidence, Proposal, Turn

_ABORTED = "User aborted request"
_DOUBT_SECONDS = 60.0
_DOUBT_IN_CALL_SECONDS = 900.0  # Nothing is written while a command runs.


class CursorDecoder(Decoder[ChatRecord]):
    """Ends a turn at its mark, or else at the next prompt."""

    @staticmethod
    def time_of(record: ChatRecord) -> float | None:
        return record.what.at if isinstance(record.what, Prompt) else None

    def _decode(self, record: ChatRecord, at: float | None, part: int, offset: int) -> None:
        self._learn(model=record.model)
        for result in record.results:
            self.turns.result(result)
        match what := record.what:
            case Prompt():
                self._start(record, at)
                self.turns.prompt(what)
                self._note_context(what.id, record.attached)
            case Message():
                # A transcript has no results. That the model speaks again shows that they came.
                (self.turns.current or self._start(record)).pending.clear()
                self.turns.say(what, final=record.final)
            case ToolCall():
                if not self.turns.current:
                    self._start(record)
                self.turns.call(what)
            case Boundary():
                if not (self.turns.current or self.turns.last):  # A subagent that never began.
                    self._start(record)
                self._end(what)
            case _:
                self.turns.note(what)

    def _start(self, record: ChatRecord, at: float | None = None) -> Turn:
        # Even where a success is marked, the mark may be gone by the time it is looked for.
        return self.turns.start(record.turn_id, record.turn_id, at, marked=False)

    def _end(self, boundary: Boundary) -> None:
        if turn := self.turns.current:
            turn.proposal = None
        if boundary.status is None:
            self.turns.conclude(Evidence.NEXT_PROMPT)
        else:
            outcome, failure = _outcome_of(boundary, self.turns.latest_at)
            self.turns.end(outcome, None, failure)


class CursorReader(MirroredReader[ChatRecord]):
    """Allows for an end mark that has been taken back, or that may be an earlier turn's."""

    def _note_position(self) -> None:
        unread = len(self._listing.items) - self._place.count
        if unread < 0:  # The mark was read, and is away. Silence must not end that turn again.
            self.turns.conclude(Evidence.NEXT_PROMPT)
            self.turns.take()
        elif turn := self.turns.current:
            turn.proposal, doubted = None, self._listing.doubted
            if doubted and isinstance(doubted.what, Boundary) and not unread:
                outcome, failure = _outcome_of(doubted.what, self.turns.latest_at)
                hold = _DOUBT_IN_CALL_SECONDS if turn.pending else _DOUBT_SECONDS
                turn.proposal = Proposal(outcome, hold, failure, inferred=True)


def _outcome_of(boundary: Boundary, at: float | None) -> tuple[Outcome, Failure | None]:
    status, error = boundary
    if status == "success":
        return Outcome.COMPLETED, None
    if status == "aborted" or error.startswith(_ABORTED):
        return Outcome.INTERRUPTED, None
    message = error or f"Cursor ended the turn with the status {status!r}."
    return Outcome.FAILED, failure_from(message, None, None, at)
