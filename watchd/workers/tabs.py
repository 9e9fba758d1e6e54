"""Asking the user's terminal for a new tab.

A terminal's commands are read by shells, AppleScript and tmux's formats, each with its own quoting.
So none is given anybody's text: only the name of a script that ccwatch wrote, and a plain path.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchd.agents import AGENTS
from watchd.errors import Unavailable, quoted
from watchd.settings.paths import Home
from watchd.system import kernel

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


def open_tab(
    command: Sequence[str], directory: str | None, template: str, home: Home, behind_as: str = ""
) -> None:
    """With no ``template``, the terminal in use is asked.

    With ``behind_as``, a plain word, the tab gets that title and not the focus, where that can be.
    """
    words = shlex.split(template) or _built_in(home, behind_as)
    folder = _new_folder(home)
    try:
        script, place = folder / "start", directory or os.path.expanduser("~")
        script.write_bytes(os.fsencode(_script(command, place, folder)))
        script.chmod(0o700)
        if not _PLAIN_PATH.fullmatch(place):
            (folder / "cwd").symlink_to(place)
            place = str(folder / "cwd")
        _start([x.replace("{cwd}", place).replace("{command}", str(script)) for x in words])
    except (OSError, Unavailable) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise Unavailable(f"No tab was opened. {error} {_advice(home)}") from None


def _built_in(home: Home, behind_as: str) -> list[str]:
    program = os.environ.get("TERM_PROGRAM", "")
    if os.environ.get("TMUX"):
        behind = ["-d", "-n", behind_as] if behind_as else []
        return ["tmux", "new-window", *behind, "-c", "{cwd}", "{command}"]
    if kernel.PLATFORM == "darwin" and program in _APPLE_SCRIPTS:
        lines = "on run argv", *_APPLE_SCRIPTS[program], "end tell", "end run"
        return ["osascript", *(word for line in lines for word in ("-e", line)), "{command}"]
    if program == "ghostty":
        return ["ghostty", "-e", "{command}"]
    if os.environ.get("WEZTERM_PANE"):
        return ["wezterm", "cli", "spawn", "--cwd", "{cwd}", "--", "{command}"]
    if os.environ.get("KITTY_WINDOW_ID"):
        behind = ["--keep-focus", "--tab-title", behind_as] if behind_as else []
        return ["kitty", "@", "launch", "--type=tab", *behind, "--cwd", "{cwd}", "{command}"]
    raise Unavailable(
        "ccwatch opens tabs in tmux, WezTerm, kitty, Ghostty, iTerm and Terminal.app. "
        f"{_advice(home)}"
    )


def _advice(home: Home) -> str:
    return f"Give your terminal's command as new_tab under [tui] in {home.config}."


def _new_folder(home: Home) -> Path:
    """The state folder is tried first, since many systems run nothing from /tmp."""
    for parent in (str(home.path), tempfile.gettempdir(), "/tmp"):
        if _PLAIN_PATH.fullmatch(parent):
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix="ccwatch-tab-", dir=parent))
    raise Unavailable(
        "No tab was opened, since /tmp cannot be written. Set TMPDIR to a plain path."
    )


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
