"""``ccwatch search`` and ``ccwatch recall``."""

from typing import Any, get_args

import click

from ccwatch_cli import display, options
from ccwatch_cli.output import exit_if_json, plain, say
from ccwatch_cli.wiring import call
from watchd.api.history import Mode, Recall, RecalledPassage, RoleName, Scope, Search, SearchHit
from watchd.util.display.by_project import by_project

_MATCHES_SHOWN = 3
_NARROWING = "project provider session after before host role anchor exclude_current offset".split()


class _TakesDashes(click.Command):
    """A query may look like an option, as `-rf` and `--no-verify` do, if it is the only one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.NoSuchOption as error:
            odd = next((each for each in args if each.startswith(error.option_name)), None)
            if odd is None or "--" in args:
                raise
            try:
                others = [each for each in args if each is not odd]
                rest = super().parse_args(ctx, [*others, "--", odd])
            except click.UsageError:
                raise error from None
            if ctx.params["words"] != (odd,):
                raise
            return rest


@click.command(cls=_TakesDashes)
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option(
    "--mode", type=click.Choice(get_args(Mode)), default="words", help="By default, words."
)
@click.option(
    "--in",
    "scope",
    type=click.Choice(get_args(Scope)),
    default="all",
    help="By default all, with prose ranked above tool text.",
)
@options.project_option
@options.provider_option
@click.option("--role", type=click.Choice(get_args(RoleName)), help="Only this role's messages.")
@options.session_option
@click.option("--anchor", metavar="TEXT", help="Only the session that holds this anchor.")
@options.flag("--exclude-current", "Leave out the session that runs this command.")
@options.after_option
@options.before_option
@options.hub_options
@options.limit_option(10)
@options.offset_option
@options.reveal_option
@options.json_option
def search(words: tuple[str, ...], as_json: bool, **fields: Any) -> None:
    """Find what any agent said or saw.

    In the mode words, every word must occur; "quotes" make a phrase and a final * a prefix.
    The mode hybrid also finds what is said in other words, after `ccwatch sync --embed`.
    """
    found = call(request := Search(" ".join(words), **fields))
    exit_if_json(found, as_json)
    most = None if request.session or request.anchor else _MATCHES_SHOWN
    sessions = "\n\n".join(_session(each, most) for each in by_project(found["sessions"]))
    say(sessions or f"Nothing was found.\n{_ways_to_widen(request)}")
    display.say_caveats(found)
    display.say_next_offset(found.get("next_offset"))


@click.command(cls=_TakesDashes)
@click.argument("words", metavar="QUESTION", nargs=-1, required=True)
@options.project_option
@options.limit_option(10)
@options.flag("--full", "Print whole passages, as --json does, and not a few lines of each.")
@options.reveal_option
@options.json_option
def recall(words: tuple[str, ...], full: bool, as_json: bool, **fields: Any) -> None:
    """Answer a question in plain words from sessions and memory files."""
    found = call(Recall(" ".join(words), brief=not (full or as_json), **fields))
    exit_if_json(found, as_json)
    say("\n\n".join(_result(each, full) for each in found["results"]) or "Nothing was found.")
    display.say_caveats(found)


def _ways_to_widen(request: Search) -> str:
    ways = [f"without --{name.replace('_', '-')}" for name in _NARROWING if getattr(request, name)]
    if request.scope != "all":
        ways.append("without --in")
    if request.mode in ("words", "exact"):
        ways += ["--mode substring for a part of a word", "--mode fuzzy for a typo"]
    return f"Try {', or '.join(ways) or 'other words'}. `ccwatch sources` shows what is indexed."


def _session(session: SearchHit, most: int | None) -> str:
    count = display.counted(session["match_count"], "match", "matches")
    lines = [
        f"{display.heading_of(session)}  {count}",
        f"  {display.styled(plain(display.title_of(session) or 'Untitled'), bold=True)}",
    ]
    for match in session["matches"][:most]:
        label = display.styled(f"{match['sequence']:>6} {display.speaker(match):<9}", dim=True)
        lines.append(f"{label}  {_highlight(match['snippet'], match['highlights'])}")
    if most and (name := session["session_id"]) and (rest := session["match_count"] - most) > 0:
        name = display.with_host(name, session.get("host"))
        lines.append(display.styled(plain(f"  {rest:,} more: add --session {name}"), dim=True))
    return "\n".join(lines)


def _result(result: RecalledPassage, full: bool) -> str:
    text = result["text"] if full else " ".join(result["text"].split())
    check = result["check"] if result["path"] else f"`{result['check']}`"
    check = display.styled(f"  {plain(check)}", dim=True)
    name = result["session_id"] or result["path"] or ""
    project = display.project_label(result["project"])
    origin = display.heading(name, result["provider"], project, result["at"])
    return f"{origin}  {display.speaker(result)}\n{display.paragraph(text, '  ')}\n{check}"


def _highlight(text: str, spans: list[list[int]]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        pieces.append(plain(text[at:start]))
        pieces.append(display.styled(plain(text[start:end]), fg="yellow", bold=True))
        at = end
    return "".join([*pieces, plain(text[at:])])
