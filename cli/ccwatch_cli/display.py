"""How sessions, times and texts look to a person."""

import os
import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ccwatch_cli.output import plain, say, say_warnings
from watchd.api.request import Caveats
from watchd.util.display.headlines import joined_title
from watchd.util.durations import format_duration

if TYPE_CHECKING:  # Waits load this module, and start without that one.
    from watchd.api.history import DocumentInfo, MessageHeading, SessionInfo, Titled


def styled(text: str, **style: Any) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return text
    import click  # The shortcuts load this module, and do without that one.

    return click.style(text, **style)


def counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"


def when(at: str | None) -> str:
    return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M}" if at else ""


def age_of(at: str | None) -> str:
    return format_duration(time.time() - datetime.fromisoformat(at).timestamp()) if at else ""


def with_host(name: str, host: str | None) -> str:
    return f"{name}@{host}" if host else name


def project_label(project: str | None, project_key: str | None = None) -> str:
    return project_key or os.path.basename(project or "")


def branch_label(branch: str | None) -> str | None:
    """Claude Code records `HEAD` where there is no branch, also outside a repository."""
    return None if branch == "HEAD" else branch


def with_branch(project: str, branch: str | None) -> str:
    """Workers in one project differ by their branches."""
    return f"{project} ({branch})" if branch_label(branch) else project


def heading(name: str, provider: str, project: str, at: str | None) -> str:
    rest = "  ".join(filter(None, (provider, project, when(at))))
    return f"{styled(plain(name), fg='cyan')}  {plain(rest)}"


def heading_of(document: "DocumentInfo | SessionInfo") -> str:
    name = with_host(document["session_id"] or document["path"], document.get("host"))
    project = project_label(document["project"], document.get("project_key"))
    return heading(name, document["provider"], project, document["updated_at"])


def title_of(session: "Titled") -> str | None:
    """As in `ps`, a name comes with its task."""
    return joined_title(session["title"], session.get("task"))


def speaker(message: "MessageHeading") -> str:
    """Its role, or `peer` for a message that came by `ask`."""
    return "peer" if "message_id" in message else message["role"]


def sender_of(message: "MessageHeading") -> str:
    """What follows the word `peer`."""
    return f"from {plain(message['sender'])}" if "sender" in message else ""


def paragraph(text: str, indent: str = "") -> str:
    """Anybody's text, keeping its lines and nothing else that a terminal would obey."""
    lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(indent + plain(line) for line in lines)


def with_escapes_shown(text: str) -> str:
    """For what a person is asked to allow. Leaving out a terminal's codes could hide a command."""
    return text.replace("\x1b", "␛")


def asked_lines(text: str, indent: str = "") -> list[str]:
    return paragraph(with_escapes_shown(text), indent).split("\n")


def say_caveats(result: Caveats) -> None:
    if "incomplete" in result:
        say(f"incomplete: {plain(result['incomplete'])}", error=True)
    say_warnings(result.get("warnings", ()))


def say_next_offset(offset: int | None) -> None:
    if offset:
        say(f"There is more: add --offset {offset}.", error=True)
