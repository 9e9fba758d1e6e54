"""Running a command: whatever it returns or raises becomes an exit code."""

import os
import sys
from collections.abc import Callable

from ccwatch_cli.output import Exit, report, warn_if_cut
from watchd.errors import Unavailable, WatchError

_WAITING = (["wait"], ["ask"], ["run"])


def exit_code_of(command: Callable[[], int], arguments: list[str]) -> int:
    try:
        code = command()
        if arguments[:1] not in _WAITING or arguments[1:2] == ["list"]:  # A wait names its cursor.
            warn_if_cut("To read all of it, add `> FILE` to the command, or ask for less.")
        return code
    except KeyboardInterrupt:
        return Exit.SIGNALLED + 2
    except BrokenPipeError:
        return Exit.ERROR
    except WatchError as error:
        return report(error, for_a_person=_is_for_a_person(arguments))
    except Exception as error:
        if os.environ.get("CCWATCH_DEBUG"):
            raise
        return report(Unavailable.of_fault(error), for_a_person=_is_for_a_person(arguments))
    finally:
        sys.stderr.flush()


def _is_for_a_person(arguments: list[str]) -> bool:
    """A wait's errors take the form that its results do."""
    if "--" in arguments:  # What follows is another program's.
        arguments = arguments[: arguments.index("--")]
    if "--json" in arguments:
        return False
    if arguments[:1] in _WAITING:
        return "--text" in arguments or (sys.stdout.isatty() and sys.stderr.isatty())
    return sys.stderr.isatty()
