"""One session as the screens show it, whichever result it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ccwatch_cli.display import branch_label, title_of
from ccwatch_cli.views.live_text import branch_of, failure_of, headline_of
from watchd.api.bookmarks import BookmarkInfo
from watchd.api.history import DocumentInfo, MatchInfo, SearchHit, SessionInfo
from watchd.api.live import LiveSession


@dataclass(frozen=True)
class ListRow:
    """Only a row of `ps` has a ``state``, and only a search's hit has ``matches``."""

    session_id: str
    provider: str
    title: str | None
    project: str | None
    cwd: str | None
    updated_at: str | None
    branch: str | None = None
    transcript_gone: bool = False
    parent_id: str | None = None
    model: str | None = None
    message_count: int | None = None
    matches: Sequence[MatchInfo] = ()
    match_count: int = 0
    state: str | None = None
    #: Why it is blocked, or how its last turn ended. A live session's `completed` is left out.
    detail: str | None = None
    #: What it asks, or why its last turn failed.
    trouble: str | None = None
    last_message: str | None = None
    bookmark: BookmarkInfo | None = None

    @classmethod
    def of_bookmark(cls, found: BookmarkInfo | DocumentInfo | SessionInfo) -> Self:
        """With the fields that a bookmark shares with a session of the index."""
        return cls(
            found["session_id"] or "",
            found["provider"],
            title_of(found),
            found["project"],
            found.get("cwd"),
            found["updated_at"],
            branch_label(found.get("branch")),
            found.get("transcript_gone", False),
        )

    @classmethod
    def of_session(cls, found: DocumentInfo | SessionInfo) -> Self:
        return replace(
            cls.of_bookmark(found),
            parent_id=found.get("parent_id"),
            model=found.get("model"),
            message_count=found.get("message_count"),
        )

    @classmethod
    def of_hit(cls, hit: SearchHit) -> Self:
        return replace(cls.of_session(hit), matches=hit["matches"], match_count=hit["match_count"])

    @classmethod
    def of_live(cls, live: LiveSession) -> Self:
        outcome = live.get("outcome")
        is_usual = outcome == "completed" and live["state"] != "exited"
        return cls(
            live["session_id"],
            live["provider"],
            headline_of(live),
            live.get("project"),
            live.get("cwd"),
            live.get("since"),
            branch_of(live),
            parent_id=live.get("parent_id"),
            state=live["state"],
            detail=live.get("reason") or (None if is_usual else outcome),
            trouble=live.get("excerpt") or failure_of(live),
            last_message=live.get("last_message"),
        )

    def with_live(self, live: "ListRow | None") -> Self:
        if live is None:
            return self
        return replace(
            self,
            title=live.title or self.title,
            branch=live.branch,
            project=live.project or self.project,
            cwd=live.cwd or self.cwd,
            updated_at=self.updated_at or live.updated_at,
            state=live.state,
            detail=live.detail,
            trouble=live.trouble,
            last_message=live.last_message,
        )
