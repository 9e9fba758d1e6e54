"""Writes the table of docs/providers.md from what the tests of real agents go by."""

import re

from rig.binaries import PINNED
from rig.support import SUPPORT

_NOTICE = "<!-- `make docs` writes this table from tests/rig/support.py. Edit that. -->"
_HEADER = (
    "Agent",
    "Provider",
    "`done`, `turn_end` and `idle`",
    "`blocked`, `exit`, `ps`",
    "Wakes and `ask`",
    "Fork",
    "Tested in CI with",
)
_SPECS = {"claude": "claude-code"}


def with_table(page):
    """The page, with a fresh table after the notice."""
    rows = [_HEADER, ["---"] * len(_HEADER), *map(_row, SUPPORT.values())]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    before, after = page.split(f"{_NOTICE}\n\n")
    return f"{before}{_NOTICE}\n\n{table}" + re.sub(r"\A(\|.*\n)*", "", after)


def _row(agent):
    setting = f", with its setting `{agent.prompt_setting}`" if agent.prompt_setting else ""
    return (
        agent.title,
        f"[`{agent.provider}`](../specs/{_SPECS.get(agent.provider, agent.provider)}.md)",
        agent.ends,
        _yes_or_no(agent.has_states),
        _yes_or_no(agent.takes_prompts) + setting,
        _yes_or_no(agent.can_fork),
        PINNED[agent.name].version,
    )


def _yes_or_no(holds):
    return "Yes" if holds else "No"
