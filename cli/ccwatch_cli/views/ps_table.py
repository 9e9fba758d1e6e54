"""The table that ``ccwatch ps`` prints."""

import os
import sys

from ccwatch_cli import output
from ccwatch_cli.display import age_of, asked_lines, project_label, with_branch, with_host
from ccwatch_cli.views.live_text import branch_of, failure_of, headline_of
from ccwatch_cli.views.watch_text import with_circles_named
from watchd.api.live import LiveSession, PsResult

_HEADER = ("SESSION", "AGENT", "STATE", "FOR", "TITLE", "PROJECT", "LAST")
_TITLE_CHARACTERS = 32
#: With less room than this after its heading, a row's last message would say nothing.
_LEAST_OF_LAST = 16
_BELOW = "  │ "


def ps_table(listed: PsResult) -> str:
    live, ended = with_circles_named(listed["sessions"]), listed.get("ended", [])
    header, *rows = _table([*map(_cells, (*live, *ended))])
    blocks = ["\n".join(_lines(*each)) for each in zip(rows, (*live, *ended), strict=True)]
    lines = [*header, *blocks[: len(live)]] if live else ["No session is live."]
    if ended:
        lines += ["", "Ended lately:", *([] if live else header), *blocks[len(live) :]]
    if more := listed.get("ended_left_out"):
        lines.append(f"{more} more ended. `ccwatch list` has them.")
    return "\n".join([*lines, *map(output.plain, listed.get("warnings", ()))])


def _table(cells: list[tuple[object, ...]]) -> list[list[str]]:
    """The header's lines, and each row's. On a narrow terminal a row has two."""
    lines = output.table(_HEADER, cells)
    if output.fits(lines[0] + " " * _LEAST_OF_LAST):
        return [[line] for line in output.clipped(lines)]
    header, *firsts = output.table(_HEADER[:-2], [each[:-2] for each in cells])
    seconds = ("  ".join(output.plain(x) for x in each[-2:] if x) for each in cells)
    rows = ([a, f"  {b}"] if b else [a] for a, b in zip(firsts, seconds, strict=True))
    return [*map(output.clipped, ([header], *rows))]


def _lines(row: list[str], session: LiveSession) -> list[str]:
    """What is asked, or why a turn failed, stands whole below the row."""
    is_emphasised = session["state"] == "blocked" and sys.stdout.isatty()
    detail = session.get("excerpt") or failure_of(session)
    below = asked_lines(detail, _BELOW) if detail else []
    return [_emphasised(row[0]) if is_emphasised else row[0], *row[1:], *below]


def _emphasised(line: str) -> str:
    import click  # A plain `ps` starts without it.

    return click.style(line, fg=None if os.environ.get("NO_COLOR") else "red", reverse=True)


def _cells(session: LiveSession) -> tuple[object, ...]:
    state, last = session["state"], session.get("last_message")
    if state == "blocked":
        state = f"BLOCKED ({session['reason']})"
    elif state == "exited":
        state = session.get("outcome", state)
    elif session.get("outcome", "completed") != "completed":
        state = f"{state} ({session['outcome']})"
    last = f"↳ {last or ''}" if "parent_id" in session else last
    project = project_label(session.get("project"), session.get("project_key"))
    project = with_branch(project, branch_of(session))
    title = headline_of(session) or ""
    room = max(_TITLE_CHARACTERS, len(session.get("name", "")) + 1)
    title = title if len(title) <= room else f"{title[: room - 1]}…"
    name, age = with_host(session["short_id"], session.get("host")), age_of(session.get("since"))
    return name, session["provider"], state, age, title, project, last
