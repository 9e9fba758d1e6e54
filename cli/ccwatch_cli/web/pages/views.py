"""What several templates show of a result.

mypy cannot check a template, so none is given a result. Each field is read here, or in the
module of the one page that shows it.
"""

from typing import NamedTuple, Self

from ccwatch_cli.display import branch_label, with_host
from ccwatch_cli.views.failures import shown_text
from watchd.api.history import DocumentInfo, MessageInfo, SessionInfo
from watchd.api.live import LiveSession
from watchd.api.request import Caveats
from watchd.util.display.headlines import joined_title


class SessionView(NamedTuple):
    """A session's heading and facts. A memory file has an empty ``id``."""

    id: str
    provider: str
    title: str | None
    project: str | None
    cwd: str | None
    branch: str | None
    #: When it last changed or, for a bookmark, was saved.
    at: str | None
    transcript_gone: bool
    state: str | None = None
    host: str | None = None
    parent_id: str | None = None
    project_key: str | None = None
    model: str | None = None
    message_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tags: tuple[str, ...] = ()

    @classmethod
    def of(cls, session: DocumentInfo | SessionInfo | LiveSession) -> Self:
        return cls(
            id=session["session_id"] or "",
            provider=session["provider"],
            title=joined_title(session.get("title"), session.get("task")),
            project=session.get("project"),
            cwd=session.get("cwd"),
            branch=branch_label(session.get("branch")),
            at=session.get("updated_at"),
            transcript_gone=session.get("transcript_gone", False),
            state=session.get("state"),
            host=session.get("host"),
            parent_id=session.get("parent_id"),
            project_key=session.get("project_key"),
            model=session.get("model"),
            message_count=session.get("message_count", 0),
            input_tokens=session.get("input_tokens", 0),
            output_tokens=session.get("output_tokens", 0),
        )

    @property
    def address(self) -> str:
        """Machines may have copies of one session, so the hub's are named with their hosts."""
        return with_host(self.id, self.host)


class MessageView(NamedTuple):
    """A message in a preview."""

    role: str
    text: str
    truncated: bool

    @classmethod
    def of(cls, message: MessageInfo) -> Self:
        return cls(message["role"], shown_text(message), message.get("truncated", False))


class ResumeView(NamedTuple):
    """The line that resumes a session, or the reason why there is none."""

    line: str | None
    reason: str = ""


def caveats_of(result: Caveats) -> list[str]:
    return [line for line in (result.get("incomplete"), *result.get("warnings", [])) if line]
