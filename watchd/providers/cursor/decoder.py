"""A chat's records to entries, and what an end mark that comes and goes means for the last turn."""

from watchd.model import Message, Outcome, Prompt, ToolCall
from watchd.providers.cursor.chat import Boundary, ChatRecord
from watchd.providers.kit.decoding import Decoder
from watchd.providers.kit.mirrored.reader import MirroredReader
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Evidence, Proposal, Turn

_ABORTED = "User aborted request"
_DOUBTED_SUCCESS = Proposal(Outcome.COMPLETED, hold=60.0, inferred=True)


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
        status, error = boundary
        if turn := self.turns.current:
            turn.proposal = None
        if status is None:
            self.turns.conclude(Evidence.NEXT_PROMPT)
        elif status == "success":
            self.turns.end(Outcome.COMPLETED, None)
        elif status == "aborted" or error.startswith(_ABORTED):
            self.turns.end(Outcome.INTERRUPTED, None)
        else:
            message = error or f"Cursor ended the turn with the status {status!r}."
            failure = failure_from(message, None, None, self.turns.latest_at)
            self.turns.end(Outcome.FAILED, None, failure)


class CursorReader(MirroredReader[ChatRecord]):
    """Allows for an end mark that has been taken back, or that may be an earlier turn's."""

    def _note_position(self) -> None:
        unread = len(self._listing.items) - self._place.count
        if unread < 0:  # The mark was read, and is away. Silence must not end that turn again.
            self.turns.conclude(Evidence.NEXT_PROMPT)
            self.turns.take()
        elif turn := self.turns.current:
            turn.proposal = _DOUBTED_SUCCESS if self._listing.ends_in_doubt and not unread else None
