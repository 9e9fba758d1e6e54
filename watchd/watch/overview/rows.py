"""What `ps` says of one session: what it is called, where it works, and what it is doing."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

from watchd.api.events import FailureInfo
from watchd.api.live import LiveSession, LiveSummary
from watchd.discovery.registry import SessionRef
from watchd.masking import mask
from watchd.model import Failure, Message, Prompt, State, TurnEnd
from watchd.providers.peer_message import unframed
from watchd.providers.presence import Activity
from watchd.system import processes
from watchd.tail.marks import Gap
from watchd.util.display.titles import title_line
from watchd.util.projects import checkout_of
from watchd.util.text import clip
from watchd.util.times import format_time
from watchd.watch.locate import workers
from watchd.watch.overview import mid_turn
from watchd.watch.overview.ended import Ended
from watchd.watch.shared_reader import SessionObserver
from watchd.watch.state import SessionState

TEXT_CHARACTERS = 300
_PROMPT_CHARACTERS = 1000  # More than a title has.
_HEAD_BATCHES = 2
_title_line = lru_cache(maxsize=1024)(title_line)  # Masking them would be much of each look.

#: Gives a text as it may be shown, cut to so many characters unless that is None.
Shorten = Callable[[str, int | None], str]


class Rows:
    """Makes rows, and remembers each session's first prompt. It blocks."""

    def __init__(self) -> None:
        # A transcript that is rewritten gets a new observer.
        self._first_prompts = WeakKeyDictionary[SessionObserver, str]()

    def live(self, observer: SessionObserver, state: SessionState, *, masks: bool) -> LiveSession:
        row, pid = self._heading(observer, state.summary, masks), observer.presence.pid
        # Ending a server would end other sessions.
        if pid and not workers.is_server(pid, observer.session.provider):
            row["pid"] = pid
        if warning := _blind_spot(state):
            row["warning"] = warning
        return {**row, **summary_row(state, partial(shortened, masks=masks))}

    def ended(self, ended: Ended, *, masks: bool) -> LiveSession:
        row = self._heading(ended.observer, State.EXITED, masks)
        said, shorten = ended.observer.reader.turns.said, partial(shortened, masks=masks)
        return {**row, **ended_summary(ended.end, said, ended.at, shorten)}

    def _heading(self, observer: SessionObserver, state: State, masks: bool) -> LiveSession:
        (provider, session_id), details = observer.session, observer.reader.details
        row: LiveSession = {"session_id": session_id, "provider": provider.name, "state": state}
        pid, branch = observer.presence.pid, details.branch
        process = processes.glimpse(pid) if pid and not details.cwd else None
        if directory := process.cwd if process else details.cwd:
            checkout = checkout_of(directory)
            row["project"], row["cwd"] = checkout.project, directory
            if checkout.worktree:
                row["worktree"] = checkout.worktree
            # Few agents record a change of branch, and some record no branch at all.
            branch = checkout.branch or branch
        if branch and branch != "HEAD":
            row["branch"] = branch
        task = details.title or observer.presence.title or self._first_prompt(observer)
        if name := _title_line(observer.name or "", masks=masks):
            row["name"] = row["title"] = name
        if line := _title_line(task, masks=masks):
            row["task"], row["title"] = line, name or line
        if details.parent_id:
            row["parent_id"] = details.parent_id
        return row

    def _first_prompt(self, observer: SessionObserver) -> str:
        turns = observer.reader.turns
        if observer in self._first_prompts or not (turns.running or turns.last):
            return self._first_prompts.get(observer, "")
        first = _read_first_prompt(observer.session)
        text = clip(unframed(first.text).text.strip(), _PROMPT_CHARACTERS) if first else ""
        # A turn's start may be written before its prompt.
        if (first and first.by_user) or turns.last or (turns.running and turns.running.worked):
            self._first_prompts[observer] = text
        return text


def _read_first_prompt(session: SessionRef) -> Prompt | None:
    """The user's, or else the harness's or a peer's."""
    reader, prompts = session.provider.reader(session.id), list[Prompt]()
    with suppress(Gap, OSError):
        for _ in range(_HEAD_BATCHES):
            steps, has_more = reader.read((Prompt,))
            prompts += (x for step in steps for x in step.entries if isinstance(x, Prompt))
            if not has_more or any(each.by_user for each in prompts):
                break
    return min(prompts, key=lambda each: not each.by_user, default=None)


def shortened(text: str, limit: int | None = TEXT_CHARACTERS, *, masks: bool) -> str:
    """It is masked before it is cut, and a cut is marked."""
    start = mask(text, 0, limit) if masks else text[:limit]
    return start if limit is None or len(text) <= limit else f"{start}…"


def summary_row(state: SessionState, shorten: Shorten) -> LiveSummary:
    row: LiveSummary = {}
    is_asleep = state.wakes and state.present_pause and not state.says_busy
    if state.last_end and (state.summary is State.IDLE or is_asleep):
        row = _outcome_of(state.last_end, state.turns.said, shorten)
    elif (said := state.turns.said) and (text := shorten(said.text, TEXT_CHARACTERS)):
        row["last_message"] = text
    if since := format_time(_since(state)):
        row["since"] = since
    if prompt := state.pending_prompt:
        row["reason"] = prompt.reason
        if (asked := prompt.excerpt) and (excerpt := shorten(asked, None)):
            row["excerpt"] = excerpt
    return row


def ended_summary(end: TurnEnd, said: Message | None, at: float, shorten: Shorten) -> LiveSummary:
    return {**_outcome_of(end, said, shorten), "since": format_time(at)}


def failure_info(failure: Failure, shorten: Shorten) -> FailureInfo:
    info: FailureInfo = {"kind": failure.kind, "message": shorten(failure.message, TEXT_CHARACTERS)}
    if failure.retry_at:
        info["retry_at"] = failure.retry_at
    return info


def _outcome_of(end: TurnEnd, said: Message | None, shorten: Shorten) -> LiveSummary:
    row: LiveSummary = {"outcome": end.outcome}
    if end.failure:
        row["failure"] = failure_info(end.failure, shorten)
    # An earlier turn's reply would be taken for this one's answer.
    words = end.text or (said.text if said and _is_within(said, end) else "")
    if text := shorten(words, TEXT_CHARACTERS):
        row["last_message"] = text
    return row


def _is_within(said: Message, end: TurnEnd) -> bool:
    if said.turn_id and end.turn_id:
        return said.turn_id == end.turn_id
    return bool(said.at and end.started_at and said.at > end.started_at)


def _blind_spot(state: SessionState) -> str | None:
    presence = state.presence
    if presence.hidden_because:
        return f"{presence.hidden_because}, so it may have ended"
    if state.activity is Activity.UNKNOWN:
        return mid_turn.WARNING
    if presence.prompts_hidden_because and state.turns.pending and not state.pending_prompt:
        return f"it may be waiting for an approval: {presence.prompts_hidden_because}"
    return None


def _since(state: SessionState) -> float | None:
    turn, end = state.turns.running, state.last_end
    if state.presence.since:
        return state.presence.since
    if turn and state.summary is State.RUNNING:
        return turn.started_at
    return (turn.last_entry_at if turn else end.at if end else None) or state.presence.held_since
