"""``ccwatch doctor``."""

from collections import Counter

import click

from ccwatch_cli.display import styled
from ccwatch_cli.options import flag, json_option
from ccwatch_cli.output import Exit, emit, plain, say

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@flag("--self-test", "Try waits on stand-in agents in a temporary home, for a bug report.")
@json_option
def doctor(self_test: bool, as_json: bool) -> int:
    """Check the set-up, and say how to cure each problem.

    Changes nothing and starts no daemon. Exits 1 on a problem, and 0 if there are only warnings.
    """
    # Help and completion do without these imports.
    if self_test:
        from ccwatch_cli.self_test import self_test as examine
    else:
        from watchd.doctor.examine import examine

    report = examine()
    if as_json:
        emit(report)
    else:
        width = max(len(finding["check"]) for finding in report["findings"])
        for finding in report["findings"]:
            level = styled(finding["level"].ljust(7), fg=_COLOURS[finding["level"]])
            say(f"{level}  {finding['check']:{width}}  {plain(finding['message'])}")
            if "cure" in finding:
                say(f"{'':{width + 11}}{plain(finding['cure'])}")
        levels = Counter(finding["level"] for finding in report["findings"])
        say(f"\nProblems: {levels['problem']}. Warnings: {levels['warning']}.")
    return 0 if report["ok"] else Exit.ERROR
