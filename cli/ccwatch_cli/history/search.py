"""``ccwatch search`` and ``ccwatch recall``."""

import click

from ccwatch_cli import options
from ccwatch_cli.history.output import counted, heading, highlighted, paragraph, say_caveats, styled
from ccwatch_cli.output import emit, plain, say
from ccwatch_cli.wiring import client
from watchd.client.connection import Json
from watchd.util.by_project import by_project

_WHERE = ("project", "provider", "session", "after", "before", "host")
_NARROWING = (*_WHERE, "role", "anchor", "exclude_current", "offset")
_MODES = ["words", "exact", "substring", "regex", "fuzzy", "hybrid"]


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
@click.option("--mode", type=click.Choice(_MODES), default="words", help="By default, words.")
@click.option(
    "--in",
    "scope",
    type=click.Choice(["prose", "tools", "memory", "all"]),
    default="all",
    help="By default all, with prose ranked above tool text.",
)
@options.project_option
@options.provider_option
@click.option(
    "--role",
    type=click.Choice(["user", "assistant", "tool", "system"]),
    help="Only this role's messages.",
)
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
def search(words: tuple[str, ...], reveal: bool, as_json: bool, **given: object) -> None:
    """Find what any agent said or saw.

    In the mode words, every word must occur; "quotes" make a phrase and a final * a prefix.
    The mode hybrid also finds what is said in other words, after `ccwatch sync --embed`.
    """
    where = {key: given.pop(key) for key in _WHERE}
    with client() as engine:
        found = engine.call(
            "search", query=" ".join(words), where=where, manner={"reveal": reveal}, **given
        )
    if as_json:
        emit(found)
        return
    sessions = "\n\n".join(map(_session, by_project(found["sessions"])))
    say(sessions or f"Nothing was found.\n{_ways_to_widen(where | given)}")
    say_caveats(found)


@click.command(cls=_TakesDashes)
@click.argument("words", metavar="QUESTION", nargs=-1, required=True)
@options.project_option
@options.limit_option(10)
@options.reveal_option
@options.json_option
def recall(
    words: tuple[str, ...], project: str | None, limit: int, reveal: bool, as_json: bool
) -> None:
    """Answer a question in plain words from sessions and memory files."""
    with client() as engine:
        found = engine.call(
            "recall",
            question=" ".join(words),
            where={"project": project},
            limit=limit,
            manner={"reveal": reveal},
        )
    if as_json:
        emit(found)
        return
    say("\n\n".join(map(_result, found["results"])) or "Nothing was found.")
    say_caveats(found)


def _ways_to_widen(given: Json) -> str:
    ways = [f"without --{name.replace('_', '-')}" for name in _NARROWING if given[name]]
    if given["scope"] != "all":
        ways.append("without --in")
    if given["mode"] in ("words", "exact"):
        ways += ["--mode substring for a part of a word", "--mode fuzzy for a typo"]
    return f"Try {', or '.join(ways) or 'other words'}. `ccwatch sources` shows what is indexed."


def _session(session: Json) -> str:
    lines = [
        f"{heading(session)}  {counted(session['match_count'], 'match', 'matches')}",
        f"  {styled(plain(session['title'] or 'Untitled'), bold=True)}",
    ]
    for match in session["matches"]:
        label = styled(f"{match['sequence']:>6} {match['role']:<9}", dim=True)
        lines.append(f"{label} {highlighted(match['snippet'], match['highlights'])}")
    return "\n".join(lines)


def _result(result: Json) -> str:
    check = styled(f"  ({plain(result['check'])})", dim=True)
    return f"{heading(result)}  {result['role']}\n{paragraph(result['text'], '  ')}\n{check}"
