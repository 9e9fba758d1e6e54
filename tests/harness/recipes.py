"""The blocks of docs/recipes.md, so that tests run the very text that a reader copies."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"


def blocks_under(heading):
    """The fenced blocks between that heading and the next."""
    found, current = [], None
    for title, block in re.findall(r"(?ms)^#+ ([^\n]+)$|^```\w+\n(.*?)^```$", PAGE.read_text()):
        if title:
            current = title
        elif current == heading:
            found.append(block)
    return found


def start_script(box, script, **variables):
    """In a process group of its own, so that its pipelines and workers end with the box."""
    command = box.start_program(["bash", "-c", script], env=variables, start_new_session=True)

    @box.callback
    def end_group():
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)

    return command
