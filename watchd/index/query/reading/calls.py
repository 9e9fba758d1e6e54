"""What a session's tool calls have beyond their text: results, edits and subagents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from watchd.api.history import EditInfo, SessionLink
from watchd.index.query.results import Presenter, Snippets
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.notes import Notes
from watchd.index.storage.schema import BETWEEN, ORDER, Document, Table
from watchd.providers.diffs import Edit, Patch


def calls_of_results(snapshot: IndexSnapshot, document: Document) -> dict[int, int]:
    """The key of each result's call. Some models use an id again, so the latest call counts."""
    columns = f"{ORDER}, key, coalesce(answers, identity), is_call"
    rows = sorted(snapshot.db.select(columns, Table.TOOLS, BETWEEN, *document.keys(1)))
    latest = {identity: key for _, key, identity, is_call in reversed(rows) if is_call}
    calls = {}
    for _, key, identity, is_call in rows:
        if is_call:
            latest[identity] = key
        elif identity in latest:
            calls[key] = latest[identity]
    return calls


def silently_failed(snapshot: IndexSnapshot, document: Document, notes: Notes) -> set[int]:
    """The keys of the calls whose failed results have no text, and so no rows."""
    if not notes.silent_failures:
        return set()
    columns, where = f"{ORDER}, key, identity", f"is_call AND {BETWEEN}"
    calls = defaultdict(list)
    for order, key, identity in sorted(
        snapshot.db.select(columns, Table.TOOLS, where, *document.keys(1))
    ):
        calls[identity].append((order, key))
    earlier = (
        [key for order, key in calls[identity] if order <= after]
        for identity, after in notes.silent_failures
    )
    return {keys[-1] for keys in earlier if keys}


def present_edits(snippets: Snippets, edits: Sequence[Edit], call_text: str) -> Iterator[EditInfo]:
    def shown(part: str) -> str:
        """The words around a secret may be what shows it to be one."""
        start = call_text.find(part)
        whole, start = (part, 0) if start < 0 else (call_text, start)
        return part and snippets.text(whole, start, start + len(part))

    for edit in edits:
        if isinstance(edit, Patch):
            yield {"path": edit.path, "patch": shown(edit.lines)}
        else:
            yield {"path": edit.path, "old": shown(edit.old), "new": shown(edit.new)}


class Subagents:
    """Those of a session's subagents that the index has."""

    def __init__(self, presenter: Presenter, document: Document, notes: Notes) -> None:
        self._presenter, db = presenter, presenter.snapshot.db
        found = {each.name: each for each in db.documents("parent_id = ?", document.name)}
        # Claude Code's subagents all name the main session as their parent, whoever started them.
        if document.parent_id:
            siblings = db.documents("parent_id = ?", document.parent_id)
            found |= {x.name: x for x in siblings if x.name in notes.subagents.values()}
        self._documents = sorted(found.values(), key=lambda each: each.started_at or 0)
        own_words = ((Notes.unpack(each.notes).started_by, each.name) for each in self._documents)
        #: By the id of the call that started it.
        self.by_call = {call_id: name for call_id, name in own_words if call_id}
        self.by_call |= {key: name for key, name in notes.subagents.items() if name in found}

    def links(self, most: int | None) -> list[SessionLink]:
        chosen = self._documents[-most:] if most else self._documents
        return list(map(self._presenter.link, chosen))
