"""The blocks of the docs, so that tests run the very text that a reader copies."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks_under(heading, page="docs/recipes.md"):
    """The fenced blocks between that heading and the next."""
    found, current, text = [], None, (ROOT / page).read_text()
    for title, block in re.findall(r"(?ms)^#+ ([^\n]+)$|^```\w+\n(.*?)^```$", text):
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
