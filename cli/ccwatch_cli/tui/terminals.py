"""Asking the user's terminal for a new tab, and the system for its clipboard.

A terminal's commands are read by shells, AppleScript and tmux's formats, each with its own quoting.
So none is given anybody's text: only the name of a script that ccwatch wrote, and a plain path.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchd.agents import AGENTS
from watchd.errors import Unavailable, quoted
from watchd.settings.paths import Home

_PLAIN_PATH = re.compile(r"/[A-Za-z0-9_./-]*")
#: Some terminals return at once, and others only when the tab is closed.
_FAILS_WITHIN_SECONDS = 1.5
_APPLE_SCRIPTS = {
    "ghostty": (
        'tell application "Ghostty"',
        "set wanted to new surface configuration",
        "set command of wanted to (item 1 of argv)",
        "new tab in front window with configuration wanted",
    ),
    "iTerm.app": (
        'tell application "iTerm"',
        "tell current window to create tab with default profile command (item 1 of argv)",
    ),
    "Apple_Terminal": ('tell application "Terminal"', "do script (item 1 of argv)"),
}
#: Each with the variable that shows it to be of use.
_CLIPBOARDS = (
    ("TMUX", ("tmux", "load-buffer", "-w", "-")),
    ("HOME", ("pbcopy",)),
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
    ("DISPLAY", ("xsel", "--clipboard", "--input")),
)


def open_tab(command: Sequence[str], directory: str | None, template: str, home: Home) -> None:
    """Blocks. With no ``template``, the terminal in use is asked."""
    words = shlex.split(template) or _built_in(home)
    folder = _new_folder(home)
    try:
        script, place = folder / "resume", directory or os.path.expanduser("~")
        script.write_bytes(os.fsencode(_script(command, place, folder)))
        script.chmod(0o700)
        if not _PLAIN_PATH.fullmatch(place):
            (folder / "cwd").symlink_to(place)
            place = str(folder / "cwd")
        _start([x.replace("{cwd}", place).replace("{command}", str(script)) for x in words])
    except (OSError, Unavailable) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise Unavailable(f"No tab was opened. {error} {_advice(home)}") from None


def copy(text: str) -> None:
    """Blocks. It is a second way, for terminals that ignore the escape sequence for copying."""
    for variable, command in _CLIPBOARDS:
        if os.environ.get(variable) and shutil.which(command[0]):
            with suppress(OSError, subprocess.TimeoutExpired):
                quiet = subprocess.DEVNULL
                subprocess.run(command, input=text.encode(), stdout=quiet, stderr=quiet, timeout=2)


def _built_in(home: Home) -> list[str]:
    program = os.environ.get("TERM_PROGRAM", "")
    if os.environ.get("TMUX"):
        return ["tmux", "new-window", "-c", "{cwd}", "{command}"]
    if sys.platform == "darwin" and program in _APPLE_SCRIPTS:
        lines = "on run argv", *_APPLE_SCRIPTS[program], "end tell", "end run"
        return ["osascript", *(word for line in lines for word in ("-e", line)), "{command}"]
    if program == "ghostty":
        return ["ghostty", "-e", "{command}"]
    raise Unavailable(
        f"ccwatch opens tabs in tmux, Ghostty, iTerm and Terminal.app. {_advice(home)}"
    )


def _advice(home: Home) -> str:
    return f"Give your terminal's command as new_tab under [tui] in {home.config}, or copy with c."


def _new_folder(home: Home) -> Path:
    """The state folder is tried first, since many systems run nothing from /tmp."""
    for parent in (str(home.path), tempfile.gettempdir(), "/tmp"):
        if _PLAIN_PATH.fullmatch(parent):
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix="ccwatch-tab-", dir=parent))
    raise Unavailable("No tab was opened, since /tmp cannot be written. Copy the command with c.")


def _script(command: Sequence[str], directory: str, folder: Path) -> str:
    """A new tab does not inherit what finds the agent and its sessions, so that is set again."""
    names = dict.fromkeys(("PATH", *(name for each in AGENTS.values() for name in each.variables)))
    environment = (
        f"export {name}={shlex.quote(os.environ[name])}" if name in os.environ else f"unset {name}"
        for name in names
    )
    run = f"cd {shlex.quote(directory)} && command -v {shlex.quote(command[0])} >/dev/null"
    lines = (
        "#!/bin/sh",
        f"command -p rm -r {folder}",
        *environment,
        f"{run} && exec {shlex.join(command)}",
        "echo 'The agent or its directory was not found. Press Enter to close.'",
        "read -r line",
    )
    return "\n".join(lines) + "\n"


def _start(argv: list[str]) -> None:
    if not shutil.which(argv[0]):
        raise Unavailable(f"There is no program {quoted(argv[0])}.")
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        with suppress(subprocess.TimeoutExpired):
            if code := process.wait(_FAILS_WITHIN_SECONDS):
                output.seek(0)
                said = output.read(1000).decode(errors="replace").strip()
                raise Unavailable(f"{argv[0]} exited with {code}: {quoted(said, 200)}.")
