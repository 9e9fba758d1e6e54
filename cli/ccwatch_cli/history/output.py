"""How things from the index look to a person."""

import os
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

from ccwatch_cli.output import plain, say
from watchd.client.connection import Json


def styled(text: str, **style: Any) -> str:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return click.style(text, **style) if coloured else text


def counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"


def when(at: str | None) -> str:
    return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M}" if at else ""


def with_host(name: str, session: Json) -> str:
    return f"{name}@{session['host']}" if "host" in session else name


def project_of(session: Json) -> str:
    return session.get("project_key") or os.path.basename(session.get("project") or "")


def heading(session: Json) -> str:
    name = with_host(session.get("session_id") or session["path"], session)
    rest = (
        session["provider"],
        project_of(session),
        when(session.get("updated_at") or session.get("at")),
    )
    return f"{styled(plain(name), fg='cyan')}  {plain('  '.join(filter(None, rest)))}"


def highlighted(text: str, spans: Sequence[Sequence[int]]) -> str:
    pieces, at, text = [], 0, plain(text)
    for start, end in spans:
        pieces += [text[at:start], styled(text[start:end], fg="yellow", bold=True)]
        at = end
    return "".join([*pieces, text[at:]])


def paragraph(text: str, indent: str = "") -> str:
    """Anybody's text, keeping its lines and nothing else that a terminal would obey."""
    lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(indent + plain(line) for line in lines)


def say_caveats(result: Json) -> None:
    if "incomplete" in result:
        say(f"incomplete: {plain(result['incomplete'])}", error=True)
    for warning in result.get("warnings", ()):
        say(f"warning: {plain(warning)}", error=True)
    if result.get("next_offset") and "messages" not in result:
        say(f"There is more: add --offset {result['next_offset']}.", error=True)
