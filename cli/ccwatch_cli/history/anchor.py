"""``ccwatch anchor`` and ``ccwatch recover``."""

from typing import Any

import click

from ccwatch_cli import options
from ccwatch_cli.display import paragraph, say_caveats, say_next_offset, styled, when
from ccwatch_cli.help import Group
from ccwatch_cli.output import emit, exit_if_json, plain, say
from ccwatch_cli.waiting.watches import describe_watch
from ccwatch_cli.wiring import call
from watchd.api.anchors import AnchorInfo, AnchorList, AnchorNew, Recover


@click.group(cls=Group)
def anchor() -> None:
    """Phrases by which a session is found again. Each works as a SESSION."""


@anchor.command()
@click.argument("label", required=False)
@click.option("--session", metavar="SESSION", help="Bind it to this one; by default your own.")
@options.json_option
def new(label: str | None, session: str | None, as_json: bool) -> None:
    """Make one. If it is bound to no session, it names the one in whose transcript it appears."""
    made = call(AnchorNew(label, session=session))
    emit(made) if as_json else say(made["anchor"])


@anchor.command("list")
@options.project_option
@options.provider_option
@options.session_option
@options.limit_option(20, 100)
@options.offset_option
@options.json_option
def list_anchors(as_json: bool, **fields: Any) -> None:
    """List them, the latest first, each with the command that resumes its session."""
    listed = call(AnchorList(**fields))
    exit_if_json(listed, as_json)
    say(
        "\n".join(map(_anchor, listed["anchors"])) or "There is none. Try `ccwatch anchor new`.",
        wrap=False,
    )
    say_caveats(listed)
    say_next_offset(listed["next_offset"])


@click.command()
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option("--session", metavar="SESSION", help="Whose; by default your own.")
@options.reveal_option
@options.json_option
def recover(words: tuple[str, ...], session: str | None, reveal: bool, as_json: bool) -> None:
    """After compaction: your id, anchors and watches, and what was said before it."""
    past = call(Recover(" ".join(words), session=session, reveal=reveal))
    exit_if_json(past, as_json)
    lines = [f"Session {past['session_id']} ({past['provider']})"]
    lines += (f"Anchor: {each['anchor']}" for each in past["anchors"])
    lines += map(describe_watch, past["watches"])
    since = "before the last compaction" if past.get("compacted") else "so far (no compaction)"
    lines.append(f"Said {since}:" if past["messages"] else f"Nothing that fits was said {since}.")
    say("\n".join(map(plain, lines)))
    for message in past["messages"]:
        say(f"\n[{message['sequence']}] {message['role']}\n{paragraph(message['text'], '  ')}")
    say_caveats(past)


def _anchor(found: AnchorInfo) -> str:
    lines = [f"{styled(plain(found['anchor']), bold=True)}  {when(found['created_at'])}"]
    lines += (
        f"  {plain(each.get('resume_command') or each['session_id'])}" for each in found["sessions"]
    )
    if not found["sessions"]:
        lines.append("  Not seen in any transcript yet.")
    if found["sessions_truncated"]:
        lines.append(f"  It is in {found['session_count']} sessions in all.")
    return "\n".join(lines)
