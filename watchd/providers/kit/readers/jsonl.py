"""Reading a session whose files are JSON lines that only grow.

A position holds no decoder state, so a reader rebuilds it: it decodes the head of the file,
the lines that bear on background work, and everything from a turn's start onward.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import dropwhile, islice
from typing import Generic, NamedTuple

from msgspec import Struct

from watchd.model import Damage, Details, Entry
from watchd.providers.kit.decoding import Decoder, R, unwrap_asides, with_sidecar
from watchd.providers.kit.readers.duplicates import Repeats
from watchd.providers.kit.readers.lookback import LOOKBACKS, Lookback, recent_floor, stages
from watchd.providers.reading import Located, Step, TurnPosition, WithJobs
from watchd.providers.turns import Turn, Turns
from watchd.tail.chain import START, Chain, Part, Spot
from watchd.tail.cues import Cue
from watchd.tail.lines import Line, Unfinished, prepare_search
from watchd.tail.marks import Gap, Mark
from watchd.tail.records import JsonRecord, records_in

BATCH_BYTES = 4 << 20
_SCANNED_RECORDS = 1000  # However short, each takes about a kilobyte until its batch ends.
_REPEAT_REACH_BYTES = 32 << 20
_HEAD_LIMIT_BYTES = 4 << 20
_FIRST_REACH_BYTES = 128 << 10
_REACH_GROWTH = 8
# How far back to look for a turn's start before making do with its latest work.
_ARMING_PATIENCE_BYTES = 4 << 20
_WAITING_PATIENCE_BYTES = 64 << 20
_LOCATOR = struct.Struct("<IQQ")  # A part's key, and where in it a record starts and ends.


class _Found(Struct, Generic[R]):
    part: int
    record: JsonRecord[R]


class _Span(NamedTuple):
    floor: Spot
    end: Spot
    #: ``end`` is a mark, so a record stops there even if its line does not.
    marked: bool = False
    #: Time matters more than certainty about which records are repeats.
    hurried: bool = False


class JsonlReader(Generic[R]):
    """A ``Reader`` whose position is a ``Mark``: a byte offset, with hashes to verify it."""

    def __init__(
        self,
        decoder: Callable[[], Decoder[R]],
        parts: Callable[[], Sequence[Part]],
        sidecar: Callable[[], Details] = Details,
        stretch: Callable[[], tuple[int, int]] | None = None,
    ) -> None:
        """``stretch`` gives the range of bytes to read, for a session within another's file."""
        self._stretch = stretch
        self._sidecar_details = sidecar
        self._new_decoder = decoder
        self._parts = parts
        self._mark = Mark()
        self._has_more = self._came_up_empty = False
        self._unfinished = Unfinished()
        self._reset(START)
        self.position = b""
        self.written_at = 0.0
        self.cues: frozenset[Cue] = frozenset()

    @property
    def turns(self) -> Turns:
        return self._decoder.turns

    @property
    def details(self) -> Details:
        return with_sidecar(self._decoder.details, self._sidecar_details())

    def seek(self, position: bytes, *, with_jobs: WithJobs = True) -> None:
        mark = Mark.unpack(position)

        def suffices(_: list[TurnPosition]) -> bool:
            return self.turns.last is not None and self._repeats.newest >= mark.newest

        if with_jobs and self._decoder.job_markers:
            prepare_search(self._decoder.job_markers)
        with Chain(self._parts()) as chain:
            span = _Span(START, chain.locate(mark), marked=True)
            self._rebuild(chain, span, suffices, _WAITING_PATIENCE_BYTES, with_jobs=with_jobs)
            self._repeats.resume(mark.newest)
            self._settle(chain, mark)
        self.position = position

    def seek_end(self, *, with_jobs: bool = False, size: int | None = None) -> None:
        def suffices(_: list[TurnPosition]) -> bool:
            return self.turns.last is not None

        with Chain(self._parts()) as chain:
            end = chain.end if size is None else chain.spot_at(size)
            span = _Span(START, end, hurried=True)
            self._rebuild(chain, span, suffices, _ARMING_PATIENCE_BYTES, with_jobs=with_jobs)
            self._repeats.resume(0)

    def seek_turn_starts(self, since: float, enough: bytes = b"") -> list[TurnPosition]:
        def suffices(turn_starts: list[TurnPosition]) -> bool:
            return len(turn_starts) > 1 and (turn_starts[0].at or 0) < since

        with Chain(self._parts()) as chain:
            end = chain.locate(Mark.unpack(enough)) if enough else chain.end
            return self._rebuild(chain, _Span(START, end, marked=bool(enough)), suffices, math.inf)

    def verify(self, position: bytes) -> None:
        with Chain(self._parts()) as chain:
            chain.locate(Mark.unpack(position))

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        steps = []
        previous: tuple[_Found[R], int] | None = None
        with Chain(self._parts()) as chain:
            for found, fed in self._next_batch(chain):
                latest = found, self._repeats.newest
                if entries := [entry for entry in fed if isinstance(entry, wanted)]:
                    before = _mark_after(chain, *previous).pack() if previous else self.position
                    steps.append(Step(before, _mark_after(chain, *latest).pack(), entries))
                previous = latest
        self._decoder.drop_history()
        return steps, self._has_more

    def scan(self) -> tuple[list[Located], bool]:
        with Chain(self._parts()) as chain:
            located = [
                Located(
                    _LOCATOR.pack(chain.parts[x.part].key, x.record.start, x.record.end),
                    unwrap_asides(entries),
                    self._decoder.record_id,
                    self._decoder.turns.latest_at,
                )
                for x, entries in self._next_batch(chain, _SCANNED_RECORDS)
                if entries or self._decoder.record_id
            ]
        return located, self._has_more

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        with Chain(self._parts()) as chain:
            numbers = {part.key: number for number, part in enumerate(chain.parts)}
            for key, start, end in map(_LOCATOR.unpack, locators):
                data = chain.blob(numbers[key]).read(start, end - start) if key in numbers else b""
                decoder = self._new_decoder()
                yield [
                    entry
                    for record in records_in([Line(start, end, data)], decoder.parse)
                    if record.value is not None
                    for entry in unwrap_asides(decoder.feed(record.value, None, key, start))
                ]

    def _next_batch(
        self, chain: Chain, most_records: float = math.inf
    ) -> Iterator[tuple[_Found[R], Sequence[Entry]]]:
        """The position moves only once the caller has taken the whole batch."""
        start, budget, last = chain.locate(self._mark), BATCH_BYTES, None
        if self._decoder.in_head and chain.choose_longest(0):  # So far it was only a stub.
            self._mark, start = Mark(), START
            self._reset(START)
        end = chain.end
        is_held_up = self._came_up_empty and start.part == end.part
        if is_held_up and self._unfinished.fills(chain.blob(end.part), start.offset):
            end = start
        is_full = False
        for count, last in enumerate(self._records(chain, _Span(start, end)), 1):
            yield last, self._feed(chain, last)
            budget -= last.record.end - last.record.start
            if is_full := budget <= 0 or count >= most_records:
                break
        if last and start != START:
            blob = chain.blob(start.part)
            if reason := self._mark.mismatch(blob):  # The file changed under the read.
                raise Gap(reason, blob.size)
        self._settle(chain, _mark_after(chain, last, self._repeats.newest) if last else self._mark)
        self._has_more, self._came_up_empty = is_full, last is None

    def _reset(self, start: Spot) -> None:
        self._decoder = self._new_decoder()
        self._repeats = Repeats(from_start=start == START)
        self._start = start

    def _settle(self, chain: Chain, mark: Mark) -> None:
        self._mark, self.position = mark, mark.pack()
        self.written_at = chain.blob(chain.end.part).modified_at
        self.cues = frozenset(chain.parts[-1].paths)

    def _rebuild(
        self,
        chain: Chain,
        whole: _Span,
        suffices: Callable[[list[TurnPosition]], bool],
        patience: float,
        *,
        with_jobs: WithJobs = False,
    ) -> list[TurnPosition]:
        """Decode ever longer stretches that stop at the end, until one tells enough."""
        reach = _FIRST_REACH_BYTES
        while True:
            span = whole._replace(floor=chain.back_from(whole.end, reach))
            # Jobs are slow to find, so they wait for a stretch that is likely to be the last.
            has_jobs = with_jobs and reach < patience and self._has_whole_turn(chain, span)
            turn_starts = self._replay(chain, span, with_jobs=has_jobs and with_jobs)
            if span.floor == START:
                return turn_starts
            mid_turn = reach >= patience and self._start == whole.end
            if mid_turn:
                self._replay(chain, span, mid_turn=True)
            if (reach >= patience and (self.turns.current or self.turns.last)) or (
                suffices(turn_starts) and not self._began_in_repeats(chain, patience)
            ):
                if with_jobs and not has_jobs:
                    self._replay(chain, span, mid_turn=mid_turn, with_jobs=with_jobs)
                return turn_starts
            reach = int(min(reach * _REACH_GROWTH, patience if reach < patience else math.inf))

    def _has_whole_turn(self, chain: Chain, span: _Span) -> bool:
        if span.floor == START:
            return False
        self._reset(span.floor)
        starts = filter(self._starts_turn, self._records(chain, span, align=True))
        return len(list(islice(starts, 2))) == 2

    def _replay(
        self, chain: Chain, span: _Span, *, mid_turn: bool = False, with_jobs: WithJobs = False
    ) -> list[TurnPosition]:
        """Start afresh, and decode from the first turn that begins within the span."""
        self._reset(START if span.floor == START else span.end)
        records = self._records(chain, span, align=True)
        if span.floor != START:
            self._decode_before(chain, span.floor, with_jobs=False)
            if not mid_turn:
                records = dropwhile(lambda found: not self._starts_turn(found), records)
        opened: list[tuple[Turn, TurnPosition]] = []
        previous: tuple[_Found[R], int] | None = None
        for found in records:
            if previous is None and span.floor != START:
                self._reset(Spot(found.part, found.record.start))
                self._decode_before(chain, self._start, with_jobs=with_jobs)
            turn_before = self.turns.current
            self._feed(chain, found, look_back=not span.hurried)
            if (turn := self.turns.current) and turn is not turn_before:
                position = _mark_after(chain, *previous).pack() if previous else b""
                last_id = self.turns.last.id if self.turns.last else None
                opened.append((turn, TurnPosition(position, turn.started_at, last_id)))
            previous = found, self._repeats.newest
        self._settle(chain, _mark_after(chain, *previous) if previous else Mark())
        return [position for turn, position in opened if turn.counts]

    def _decode_before(self, chain: Chain, until: Spot, *, with_jobs: WithJobs) -> None:
        """What lies before ``until`` and still matters: the head, and background work."""
        if with_jobs and self._decoder.job_markers:
            floor = recent_floor(chain, until) if with_jobs == "recent" else START
            self._decode_jobs(chain, floor, until)
            self.turns.has_all_jobs = floor == START
        else:
            self._decode_head(chain, until)
        self.turns.forget()

    def _decode_head(self, chain: Chain, until: Spot) -> None:
        head_end = min(until, Spot(0, min(_HEAD_LIMIT_BYTES, chain.blob(0).size)))
        for found in self._records(chain, _Span(START, head_end)):
            self._decode(chain, found)
            if not self._decoder.in_head:
                break

    def _decode_jobs(self, chain: Chain, floor: Spot, until: Spot) -> None:
        """It goes on from an earlier search that had the same floor, if there was one."""
        kind = self._new_decoder if floor == START else (self._new_decoder, floor)
        lookback = Lookback() if self._stretch else LOOKBACKS.of(chain, kind)
        with lookback.searching:
            if known := lookback.checkpoint(until):
                self._decoder = known.decoder()
            else:
                self._decode_head(chain, until)
            markers = self._decoder.job_markers
            for start, stop, number in stages(chain, known.until if known else floor, until):
                for found in self._records(chain, _Span(start, stop), align=True, holding=markers):
                    spot = Spot(found.part, found.record.start)
                    if not lookback.is_repeat(self._identity(found), spot):
                        self._decode(chain, found)
                self._decoder.drop_history()
                self.turns.trim()
                if chain.starts_line(stop) and not self._decoder.in_head:
                    lookback.keep(stop, self._decoder, number)

    def _began_in_repeats(self, chain: Chain, patience: float) -> bool:
        """Whether the turn at which decoding began is an old one, appended again."""
        if (first := self._repeats.first_id) is None:
            return False
        span = _Span(
            chain.back_from(self._start, int(min(patience, _REPEAT_REACH_BYTES))), self._start
        )
        if (field := self._decoder.identity_field) and len(chain.parts) == 1:
            lookback = LOOKBACKS.of(chain, self._new_decoder)
            stretch = range(span.floor.offset, span.end.offset)
            if not lookback.may_hold(chain.blob(0), stretch, field, first):
                return False
        mentions = self._records(chain, span, align=True, holding=[first.encode()])
        return any(self._identity(found) == first for found in mentions)

    def _records(
        self, chain: Chain, span: _Span, *, align: bool = False, holding: Sequence[bytes] = ()
    ) -> Iterator[_Found[R]]:
        floor, end = span.floor, span.end
        if self._stretch:
            first, last = self._stretch()
            end = min(end, Spot(0, last))
            floor = min(max(floor, Spot(0, first)), end)
        by_part = chain.lines(floor, end, closed=span.marked, align=align, holding=holding)
        for part, lines in by_part:
            for record in records_in(lines, self._decoder.parse):
                yield _Found(part, record)

    def _starts_turn(self, found: _Found[R]) -> bool:
        return found.record.value is not None and self._decoder.starts_turn(found.record.value)

    def _identity(self, found: _Found[R]) -> str | None:
        return None if found.record.value is None else self._decoder.identity(found.record.value)

    def _feed(self, chain: Chain, found: _Found[R], *, look_back: bool = True) -> Sequence[Entry]:
        part, record, decoder = found.part, found.record, self._decoder
        decoder.record_id = ""
        if (value := record.value) is None:
            return (Damage(),)
        at = decoder.time_of(value)
        if identity := decoder.identity(value):
            earlier = partial(self._earlier_ids, chain) if look_back else None
            if self._repeats.is_repeat(identity, at, earlier):
                return ()
        return decoder.feed(value, at, chain.parts[part].key, record.start)

    def _decode(self, chain: Chain, found: _Found[R]) -> None:
        """Only for the decoder's state, so repeats and damage do not matter."""
        if (value := found.record.value) is not None:
            key = chain.parts[found.part].key
            self._decoder.feed(value, self._decoder.time_of(value), key, found.record.start)

    def _earlier_ids(self, chain: Chain) -> Iterator[str]:
        earlier = self._records(chain, _Span(START, self._start, marked=True))
        return filter(None, map(self._identity, earlier))


def _mark_after(chain: Chain, found: _Found[R], newest: int) -> Mark:
    part, record = found.part, found.record
    return Mark.after(record, chain.blob(part), chain.head(part), chain.parts[part].key, newest)
