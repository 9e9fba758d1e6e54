"""Saved copies of sessions, and the ways back into a session."""

import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, NotRequired, TypedDict

from watchd.api.request import MAX_LIMIT, About, Attempted, Caveats, Offset, Paged, Request, declare

MAX_SUMMARY_CHARACTERS = 2000

_BOOKMARK = About("The bookmarked session: its id, a prefix of 6+ characters, its title, or self.")
Words = Annotated[str | None, About("Words in the title, summary, tags or directory.")]
Tag = Annotated[str | None, About("Only those with this tag.")]


class BookmarkInfo(TypedDict):
    """A saved session."""

    session_id: str
    provider: str
    title: str | None
    #: Only if the title is a name: what the title would be otherwise.
    task: NotRequired[str]
    summary: str
    tags: list[str]
    cwd: str | None
    project: str | None
    branch: str | None
    saved_at: str
    updated_at: str | None
    #: It must be restored before it is resumed.
    transcript_gone: bool
    resume_command: str | None
    #: It can be read, but not restored.
    conversation_only: NotRequired[bool]
    #: The saved copy lacks later messages.
    behind: NotRequired[bool]
    #: It was deleted then, and still has its files.
    deleted_at: NotRequired[str | None]


class BookmarkSaveResult(BookmarkInfo, Caveats):
    """The bookmark as it now is."""


@declare("bookmark_save")
class BookmarkSave(Request[BookmarkSaveResult]):
    """Keep a copy of a session's files, or bring the copy up to date."""

    session: Annotated[str | None, About("By default yours, else the latest in cwd.")] = None
    _: KW_ONLY
    tags: Annotated[Sequence[str], About("Added to those that it has.")] = ()
    untag: Annotated[Sequence[str], About("Tags to take off.")] = ()
    cwd: Annotated[str | None, About("The directory whose latest session is meant.")] = None
    #: It stays until another is given. An empty one takes it back.
    summary: Annotated[str | None, About("A few sentences by which to find it again.")] = None


class BookmarkListResult(Paged):
    """The last saved come first."""

    bookmarks: list[BookmarkInfo]
    total: int
    #: How many are deleted and still have their files, whatever the filters.
    deleted_count: NotRequired[int]


@declare("bookmark_list", kw_only=True)
class BookmarkList(Request[BookmarkListResult]):
    """List bookmarks."""

    query: Words = None
    tag: Tag = None
    deleted: Annotated[bool, About("Those that are deleted and still have their files.")] = False
    limit: Annotated[int, About("How many bookmarks.", 1, MAX_LIMIT)] = 50
    offset: Offset = 0


class BookmarkCounts(TypedDict):
    """How large a saved session is, and where its copy lies."""

    message_count: int
    input_tokens: int
    output_tokens: int
    saved_in: str
    #: Why that copy cannot be exported.
    not_exportable: NotRequired[str]


class BookmarkShowResult(BookmarkInfo, BookmarkCounts, Paged):
    """One bookmark in full. ``next_offset`` counts the files touched."""

    files_touched: list[str]


@declare("bookmark_show")
class BookmarkShow(Request[BookmarkShowResult]):
    """Show one bookmark, and the files that its session touched."""

    session: Annotated[str, _BOOKMARK]
    _: KW_ONLY
    offset: Offset = 0
    #: It may be one that is deleted and still has its files.
    with_deleted: bool = False


@declare("bookmark_tag")
class BookmarkTag(Request[BookmarkInfo]):
    """Change a bookmark's tags, and nothing else of it."""

    session: Annotated[str, _BOOKMARK]
    tags: Annotated[Sequence[str], About("Added to those that it has.")] = ()
    _: KW_ONLY
    untag: Annotated[Sequence[str], About("Tags to take off first.")] = ()


class PlacedSession(Caveats):
    """A session whose files are now where its agent finds them."""

    session_id: str
    resume_command: str | None
    #: How many paths did not fit in a bounded result.
    left_out: NotRequired[int]


class BookmarkRestoreResult(PlacedSession):
    """The paths that were put back, and those that were there."""

    restored: list[str]
    kept: list[str]


@declare("bookmark_restore")
class BookmarkRestore(Request[BookmarkRestoreResult]):
    """Put back a saved session's missing files. It overwrites nothing."""

    session: Annotated[str, _BOOKMARK]
    _: KW_ONLY
    #: Outside the agents' folders too. It is for a caller that runs this with its own rights.
    anywhere: bool = False


class BookmarkExportResult(PlacedSession):
    """The copy's directory and files."""

    cwd: str
    files: list[str]


@declare("bookmark_export")
class BookmarkExport(Attempted[BookmarkExportResult]):
    """Copy a saved session so that it can be resumed in another project."""

    session: Annotated[str, _BOOKMARK]
    directory: Annotated[str, About("The other project's directory, which must exist.")]
    _: KW_ONLY
    new_id: Annotated[bool, About("Make it a session of its own. Usually wanted.")] = False
    rewrite_paths: Annotated[bool, About("Also change paths under the old directory.")] = True
    #: New ids are made from this time and ``attempt``, so that a repeat makes the same ones.
    at: float = field(default_factory=time.time)


class BookmarkDeleteResult(TypedDict):
    """What was deleted, or would be."""

    bookmarks: list[BookmarkInfo]
    total: int
    removed: bool
    purge: bool


@declare("bookmark_delete")
class BookmarkDelete(Attempted[BookmarkDeleteResult]):
    """Delete one bookmark, or all that fit. The agent's own files stay as they are."""

    session: Annotated[str | None, _BOOKMARK] = None
    _: KW_ONLY
    query: Words = None
    tag: Tag = None
    purge: Annotated[bool, About("Remove the saved files too. It cannot be undone.")] = False
    remove: Annotated[bool, About("Without it, only say what would go.")] = False
    #: Only these ids, which are the ones that a person was shown and agreed to.
    among: Sequence[str] | None = None


@declare("bookmark_undelete")
class BookmarkUndelete(Request[BookmarkInfo]):
    """Bring back a bookmark that was deleted without its files, with its tags and summary."""

    session: Annotated[str, _BOOKMARK]


class ResumeResult(Caveats):
    """The agent's own command that resumes a session."""

    session_id: str
    command: list[str]
    cwd: str
    #: Another process has the session open.
    is_open: bool
    #: The command and its directory as one line for a shell.
    line: str


@declare("resume")
class Resume(Request[ResumeResult]):
    """Give the command that resumes a session, without running it."""

    session: Annotated[str, About("Its id, a prefix of 6+ characters, its title or an anchor.")]
    _: KW_ONLY
    fork: Annotated[bool, About("Go on in a copy, and leave the session as it is.")] = False
