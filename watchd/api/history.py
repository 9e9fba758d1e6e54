"""Searching, listing and reading past sessions."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal, NotRequired, Required, TypedDict

from watchd.api.request import (
    MAX_COUNT,
    MAX_LIMIT,
    About,
    Caveats,
    LocalOrHub,
    Offset,
    Paged,
    R,
    Request,
    declare,
)

Mode = Literal["words", "exact", "substring", "regex", "fuzzy", "hybrid"]
Scope = Literal["prose", "tools", "memory", "all"]
RoleName = Literal["user", "assistant", "tool", "system"]

_FEW_SESSIONS = 20
MESSAGE_TEXTS = frozenset({"text", "snippet"})
SESSION_NAMES = "Its id, a prefix of 6+ characters, its title, an anchor, self, or ID@HOST."
_MAX_SEQUENCE = (1 << 28) - 1


@declare(kw_only=True)
class SessionFilter(Request[R]):
    """A request that can be narrowed to some sessions."""

    project: Annotated[
        str | None, About("A path, which includes what lies below it, or a project's name.")
    ] = None
    provider: Annotated[str | None, About("Only this agent, such as claude or codex.")] = None
    session: Annotated[str | None, About(f"Only this session. {SESSION_NAMES}")] = None
    after: Annotated[str | None, About("ISO 8601, an age such as 3h or 2d, or yesterday.")] = None
    before: Annotated[str | None, About("Likewise. A day means its start.")] = None
    host: Annotated[str | None, About("With hub, only this machine.")] = None
    #: The result's list takes at most so many bytes. A search also gives fewer matches.
    page_bytes: int | None = None

    @property
    def is_narrowed(self) -> bool:
        given = self.project, self.provider, self.session, self.after, self.before, self.host
        return any(each is not None for each in given)


class Titled(TypedDict):
    """What a session is called. The shell and both UIs show it as `title · task`."""

    #: The name that `run` or its user gave it, else its agent's title, else its first prompt.
    title: str | None
    #: Only if the title is a name: what the title would be otherwise.
    task: NotRequired[str]


class SessionLink(Titled):
    """A session that the one that is shown leads to."""

    session_id: str


class DocumentFields(Titled, total=False):
    """What may be known of a session or a memory file, apart from its id."""

    provider: Required[str]
    project: Required[str | None]
    updated_at: Required[str | None]
    is_self: bool
    #: Only of a memory file.
    path: str
    parent_id: str
    transcript_gone: bool
    cwd: str
    branch: str
    model: str
    started_at: str
    message_count: int
    input_tokens: int
    output_tokens: int
    skipped_lines: int
    resume_command: str | None
    #: A ``brief`` request leaves out these two.
    state: str
    short_id: str
    #: Only from ``show``: the id of the session that this one was forked from.
    forked_from: str
    #: Only from ``show``: its subagents, the oldest first. A bounded result has the last 20.
    subagents: list[SessionLink]
    #: Only from ``show``: the sessions of ``parent_id`` and ``forked_from``, if they are known.
    parent: SessionLink
    origin: SessionLink
    #: Only from the hub.
    host: str
    project_key: str | None
    #: Only from a search ``with_sequences``: those of all its matches, lowest first.
    sequences: list[int]
    #: Only of a session that was read from its saved copy.
    from_bookmark: bool
    conversation_only: bool


class DocumentInfo(DocumentFields):
    """A session, or with no ``session_id`` a memory file."""

    session_id: str | None


class SessionInfo(DocumentFields):
    """A session that the index or the hub has."""

    session_id: str


class MessageHeading(TypedDict):
    """Who wrote a message, when, and where in its session it is."""

    role: str
    sequence: int
    at: str | None
    #: No file holds it any longer.
    kept: NotRequired[bool]
    #: It is a peer's message, sent by `ask`. Its role is `system`.
    message_id: NotRequired[str]
    #: Who sent that, in words, if the transcript says.
    sender: NotRequired[str]


class MatchInfo(MessageHeading):
    """One line of a message, around what a search found in it."""

    snippet: str
    #: The start and the end of each match within the snippet.
    highlights: list[list[int]]


class EditInfo(TypedDict):
    """One change that a call asks for. It has either ``old`` and ``new``, or ``patch``."""

    path: str
    #: Empty where a whole file is written.
    old: NotRequired[str]
    new: NotRequired[str]
    #: This file's lines of a patch. Each starts with ``+``, ``-``, a space or ``@@``.
    patch: NotRequired[str]


class MessageInfo(MessageHeading):
    """A message, a tool call, a tool's result, or the end of a turn that did not complete.

    A result comes straight after its call, so sequences need not rise.
    """

    text: str
    is_call: NotRequired[bool]
    #: The same on a call and its result. Tool text that answers no call has none.
    call_id: NotRequired[str]
    #: The call failed or was denied. It is on the result, or on the call if that has no text.
    is_error: NotRequired[bool]
    #: On a call of an editing tool, and whole even if ``text`` is cut. A bounded result has none,
    #: nor has a ``truncated`` call of over a million characters.
    edits: NotRequired[list[EditInfo]]
    #: On a call: the session of the subagent that it started.
    subagent_id: NotRequired[str]
    #: The turn ended so. The role is `system`, and the text is the reason. Such an entry is no
    #: message of the agent's: its sequence is above 100,000,000, and means nothing to a person.
    outcome: NotRequired[Literal["failed", "refused", "interrupted"]]
    #: Its turn was taken back, so the agent no longer sees it.
    rewound: NotRequired[bool]
    truncated: NotRequired[bool]
    next_text_offset: NotRequired[int]


class SearchHit(DocumentInfo):
    """A session or memory file, with its best matches."""

    match_count: int
    matches: list[MatchInfo]


class SearchResult(Paged, Caveats):
    """The best come first."""

    sessions: list[SearchHit]


@declare("search")
class Search(SessionFilter[SearchResult], LocalOrHub[SearchResult]):
    """Find what any agent said or saw."""

    masked_earlier = MESSAGE_TEXTS

    query: Annotated[str, About("What to find. Up to 1,024 characters.")]
    _: KW_ONLY
    mode: Annotated[
        Mode,
        About(
            'words (default): all of them, in any order; "quotes" make a phrase. exact: '
            "whole words as written. substring: inside words too. regex. fuzzy: allows typos. "
            "hybrid: by meaning too, if the user has turned that on."
        ),
    ] = "words"
    scope: Annotated[
        Scope, About("Conversation, tool input and output, or files such as CLAUDE.md.")
    ] = "all"
    role: Annotated[RoleName | None, About("Only what this role wrote.")] = None
    exclude_current: Annotated[bool, About("Leave out your own session.")] = False
    anchor: Annotated[
        str | None,
        About(
            "Only the session that holds this saved anchor, or any other text seen in "
            "the last hour (or between the dates)."
        ),
    ] = None
    limit: Annotated[int, About("How many sessions.", 1, MAX_LIMIT)] = 10
    offset: Offset = 0
    #: So many of each session's best matches are left out, so that the later ones can be read.
    match_offset: int = 0
    #: Each hit on this machine comes with its ``sequences``.
    with_sequences: bool = False

    @property
    def has_small_result(self) -> bool:
        """Its snippets are masked earlier, which leaves a title for each session."""
        return self.limit <= _FEW_SESSIONS and not self.with_sequences


class RecalledPassage(MessageInfo):
    """A passage that may answer a question, and where it is from."""

    source: Literal["session", "memory"]
    session_id: str | None
    path: str | None
    provider: str
    project: str | None
    #: How to read it in its context.
    check: str


class RecallResult(Caveats):
    """The best come first."""

    results: list[RecalledPassage]
    #: How many did not fit in a bounded result.
    left_out: NotRequired[int]


@declare("recall")
class Recall(SessionFilter[RecallResult]):
    """Answer a question in plain words from sessions and memory files."""

    masked_earlier = MESSAGE_TEXTS

    question: Annotated[str, About("A question in plain words.")]
    _: KW_ONLY
    limit: Annotated[int, About("How many results.", 1, MAX_LIMIT)] = 10
    #: Each passage is one line of a few sentences, around its best match.
    brief: bool = False


class ListResult(Paged, Caveats):
    """The latest come first."""

    sessions: list[SessionInfo]
    total: int


@declare("list", kw_only=True)
class ListSessions(SessionFilter[ListResult], LocalOrHub[ListResult]):
    """List sessions."""

    live: Annotated[bool, About("Only sessions that a process holds.")] = False
    limit: Annotated[int, About("How many sessions.", 1, MAX_LIMIT)] = 20
    offset: Offset = 0
    #: Only those that could be bookmarked and are not, without subagents.
    unsaved: bool = False
    #: Sessions come without ``state`` and ``short_id``, which cost more than all the rest.
    brief: bool = False


class ProjectInfo(TypedDict):
    """A name that ``project`` takes."""

    name: str
    session_count: int


class ProjectsResult(TypedDict):
    """The one with the latest session comes first."""

    projects: list[ProjectInfo]


@declare("projects", kw_only=True)
class ListProjects(LocalOrHub[ProjectsResult]):
    """List the names of the projects that have sessions."""


class MessagePage(Paged):
    """Some of a session's messages, and their place among all of them."""

    messages: list[MessageInfo]
    total: int
    offset: NotRequired[int]


class ShowResult(MessagePage, Caveats):
    """A session, and the messages that were asked for."""

    session: SessionInfo


@declare("show")
class Show(LocalOrHub[ShowResult]):
    """Read a session: all from ``offset`` on, unless ``last``, ``around`` or ``limit`` is given."""

    masked_earlier = MESSAGE_TEXTS

    session: Annotated[str, About(SESSION_NAMES)]
    _: KW_ONLY
    last: Annotated[int | None, About("The last so many.", 0, _MAX_SEQUENCE)] = None
    around: Annotated[int | None, About("Those around a match's sequence.", 0, _MAX_SEQUENCE)] = (
        None
    )
    context: Annotated[int, About("How many on each side of around.", 0, MAX_COUNT)] = 5
    tools: Annotated[bool, About("Include tool calls and results.")] = False
    offset: Annotated[int, About("Read on from this place; 0 is the start.", 0, _MAX_SEQUENCE)] = 0
    limit: Annotated[int | None, About("How many from offset.", 0, _MAX_SEQUENCE)] = None
    text_offset: Annotated[
        int, About("For the rest of the cut message at around.", 0, _MAX_SEQUENCE)
    ] = 0
    characters: Annotated[
        int | None, About("Cut each message to so many characters.", 0, _MAX_SEQUENCE)
    ] = None
    #: In place of ``around``: the first message from this time on, in seconds since the epoch.
    around_time: float | None = None
    #: The page ends at about so many bytes, and no message is cut for that.
    page_bytes: int | None = None
    #: The session comes without its ``state``, which costs a read of its transcript.
    brief: bool = False
