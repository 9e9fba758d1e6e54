"""The passages that best answer a question in plain words.

Any term of it may match. A reply seldom repeats what it replies to, so a message is scored together
with its neighbours. Where search by meaning is on, the similarity is added.
"""

from collections.abc import Iterable
from typing import NamedTuple

from watchd.api.history import MessageInfo, Recall, RecalledPassage, RecallResult
from watchd.index.query.filters import Filters
from watchd.index.query.neighbours import Neighbours
from watchd.index.query.queries import validate_query
from watchd.index.query.question import Question
from watchd.index.query.results import Presenter, message_with
from watchd.index.query.similarity import SemanticQuery, Similarity
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage import schema
from watchd.index.storage.schema import LAST_SEQUENCE, Document, Role, Row, Table, carray
from watchd.index.storage.tokens import fold
from watchd.util.colours import Span
from watchd.util.paging import byte_limit, fit_to_bytes

_CANDIDATES = 300
_SATURATION, _LENGTH_SHARE = 1.2, 0.25
_EARLIER_SHARE, _LATER_SHARE = 0.5, 0.2
#: What the prompt counts for in the last reply of its turn.
_PROMPT_SHARE = 0.8
#: What a term counts for in any other message within so many sequences.
_NEARBY_SHARE, _NEARBY_SEQUENCES = 0.2, 30
_MEANING_SHARE = 0.4
_LEAST_SIMILARITY = 0.2  # Of a row that has none of the words. Most unrelated texts lie below it.
_PASSAGE_CHARACTERS, _BRIEF_CHARACTERS = 1200, 300


class Passage(NamedTuple):
    """A row that may answer a question."""

    score: float
    row: Row
    #: The stretch that is nearest in meaning, if meaning gave more of the score than words.
    span: Span | None


class RecallQuery:
    """A question's terms, each weighted by how rare it is, and the rows that hold them."""

    def __init__(self, snapshot: IndexSnapshot, text: str, semantic: SemanticQuery) -> None:
        self._snapshot, self._semantic = snapshot, semantic
        self._text = validate_query(text, "question")
        semantic.prepare(self._text)
        self._question = Question(snapshot, self._text)
        self.words = self._question.words

    def passages(self, filters: Filters, meaning_share: float = _MEANING_SHARE) -> list[Passage]:
        """The best first. Scores are added, not ranks, so a few common words count for little."""
        neighbours = Neighbours(self._snapshot)
        neighbours.add(keys := self._candidates(filters))
        replies = [*map(neighbours.later.get, keys), *neighbours.prompts]
        chosen = {*keys, *self._admitted(filters, filter(None, replies))}
        rows = neighbours.rows
        usual = sum(len(row.text) for row in rows.values()) / max(1, len(rows))
        uses = {key: self._uses(row, usual) for key, row in rows.items()}
        near = self._semantic.nearest(self._text, filters)
        neighbours.add(keys := [key for key in near if near[key].similarity >= _LEAST_SIMILARITY])
        uses |= {key: self._uses(rows[key], usual) for key in rows.keys() - uses.keys()}
        near = self._semantic.compare(self._text, rows) if near else {}
        found = []
        for key in chosen.union(keys):
            earlier, own = neighbours.prompts.get(key) or neighbours.earlier.get(key), near.get(key)
            by_words = self._score(uses, key, neighbours)
            by_meaning = meaning_share * _similarity(own, near.get(earlier or key)) if own else 0.0
            span = own.span if own and by_meaning > by_words else None
            found.append(Passage(by_words + by_meaning, rows[key], span))
        ties = self._ties(filters, rows)
        return sorted(found, key=lambda p: (p.score, ties[p.row.document_id], -p.row.key))[::-1]

    def message(
        self, passage: Passage, presenter: Presenter, *, brief: bool = False
    ) -> MessageInfo:
        most = _BRIEF_CHARACTERS if brief else _PASSAGE_CHARACTERS
        if len(passage.row.text) <= most:
            return presenter.message(passage.row, framed=not brief)
        snippet, _ = presenter.snippet_of(passage.row, self.words, most, passage.span)
        return {**message_with(passage.row, snippet), "truncated": True}

    def _candidates(self, filters: Filters) -> list[int]:
        """The admitted rows whose terms weigh most, however often each is used."""
        rough: dict[int, float] = {}
        for term in self._question.terms:
            rough |= {k: rough.get(k, 0.0) + term.weight * x for k, x in term.strengths.items()}
        weights = sorted(rough.values(), reverse=True)
        # Most filters pass most rows, so the few best are tried before all of them.
        for least in (*weights[2 * _CANDIDATES : 2 * _CANDIDATES + 1], 0.0):
            keys = self._admitted(filters, [key for key, own in rough.items() if own >= least])
            if len(keys) >= _CANDIDATES:
                break
        ties = self._ties(filters, keys)
        keys.sort(
            key=lambda key: (rough[key], ties[key >> schema.SEQUENCE_BITS], key), reverse=True
        )
        return keys[:_CANDIDATES]

    def _admitted(self, filters: Filters, given: Iterable[int]) -> list[int]:
        db, (first, last) = self._snapshot.db, filters.keys
        keys = [key for key in given if first <= key <= last and key & LAST_SEQUENCE]
        if not filters.admits_all:
            documents = self._ties(filters, keys)
            keys = [key for key in keys if key >> schema.SEQUENCE_BITS in documents]
        condition, values = filters.on_rows(Table.PROSE)
        if condition:
            chosen = f"key IN carray(?) AND {condition}", carray(keys), *values
            keys = [key for (key,) in db.select("key", Table.PROSE, *chosen)]
        return keys

    def _ties(self, filters: Filters, keys: Iterable[int]) -> dict[int, tuple[float, str]]:
        """What breaks a tie in score, for each admitted document of those rows."""
        admitted = filters.admitted(
            self._snapshot.db, {key >> schema.SEQUENCE_BITS for key in keys}
        )
        return {number: (updated_at or 0, name) for number, name, _, updated_at in admitted}

    def _uses(self, row: Row, usual: float) -> list[float]:
        text = fold(row.text)
        length = 1 - _LENGTH_SHARE + _LENGTH_SHARE * len(row.text) / (usual or 1)
        uses = []
        for term in self._question.terms:
            if (count := term.strengths.get(row.key, 0.0)) == 1:
                count = max(1, len(term.pattern.findall(text)))
            uses.append(count / length)
        return uses

    def _score(self, uses: dict[int, list[float]], key: int, neighbours: Neighbours) -> float:
        """BM25, as a share of what all the question's terms could give."""
        shares = {
            key: 1.0,
            neighbours.earlier.get(key): _EARLIER_SHARE,
            neighbours.later.get(key): _LATER_SHARE,
            neighbours.prompts.get(key): _PROMPT_SHARE,
        }
        rows = [(uses[row], share) for row, share in shares.items() if row in uses]
        score = 0.0
        for number, term in enumerate(self._question.terms):
            count = sum(own[number] * share for own, share in rows)
            if count < _NEARBY_SHARE and neighbours.rows[key].role != Role.MEMORY:
                count = max(count, _NEARBY_SHARE * term.strength_near(key, _NEARBY_SEQUENCES))
            score += term.weight * count / (count + _SATURATION)
        return score and score / self._question.weight


def _similarity(own: Similarity, earlier: Similarity | None) -> float:
    return max(0.0, (own.similarity + (earlier or own).similarity) / 2)


def recall(
    presenter: Presenter, request: Recall, filters: Filters, embedding: Embedding
) -> RecallResult:
    snapshot = presenter.snapshot
    query = RecallQuery(snapshot, request.question, SemanticQuery(snapshot, embedding))
    best = query.passages(filters.for_reading(snapshot))[: request.limit]
    documents = snapshot.documents({each.row.document_id for each in best})
    messages = (
        (query.message(each, presenter, brief=request.brief), documents[each.row.document_id])
        for each in best
    )
    found = (_with_origin(message, document, filters) for message, document in messages)
    max_bytes = byte_limit(request.bounded, request.page_bytes)
    result: RecallResult = {"results": fit_to_bytes(found, max_bytes)}
    if left_out := len(best) - len(result["results"]):
        result["left_out"] = left_out
    return {**result, **snapshot.caveats}


def _with_origin(message: MessageInfo, document: Document, filters: Filters) -> RecalledPassage:
    is_memory, name, at = document.is_memory, document.name, message["sequence"]
    check = f"Read {name} from line {at}" if is_memory else f"ccwatch show {name} --around {at}"
    return {
        "source": "memory" if is_memory else "session",
        "session_id": None if is_memory else name,
        "path": name if is_memory else None,
        "provider": filters.provider or document.provider,
        "project": document.project,
        "check": check,
        **message,
    }
