"""How ``--help`` is laid out."""

from collections.abc import Iterable, Mapping

import click

_WHOLE = 1000
_JOINING_HYPHEN = "\N{NON-BREAKING HYPHEN}"


class Formatter(click.HelpFormatter):
    """Breaks lines only at spaces. Click's own also breaks `--new-id` at a hyphen."""

    def write_text(self, text: str) -> None:
        super().write_text(text.replace("-", _JOINING_HYPHEN))

    def write_dl(
        self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2
    ) -> None:
        joined = [(term, text.replace("-", _JOINING_HYPHEN)) for term, text in rows]
        super().write_dl(joined, min(col_max, self.width * 2 // 5), col_spacing)

    def getvalue(self) -> str:
        return super().getvalue().replace(_JOINING_HYPHEN, "-")


class Group(click.Group):
    """Lists each command with its whole first sentence, which click would cut to fit a line."""

    def sections(self, ctx: click.Context) -> Mapping[str, Iterable[str]]:
        """The commands' names, by the heading that they are listed under."""
        return {"Commands": self.list_commands(ctx)}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, self.list_commands(ctx)))
        for heading, names in self.sections(ctx).items():
            rows = [
                (name.ljust(longest), command.get_short_help_str(_WHOLE))
                for name in names
                if (command := self.get_command(ctx, name)) and not command.hidden
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)
