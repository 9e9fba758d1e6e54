"""Finding the pane of tmux, WezTerm or kitty that shows a process, and going there.

A process's variables say only which terminal to ask, since it may have inherited them from
another pane. The pane itself is the one that has the process's tty, or that started it.
"""

import os
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress

from watchd.api.workers import AttachResult
from watchd.errors import NotFound
from watchd.providers.kit.json_fields import objects_at
from watchd.system import processes
from watchd.tail.records import embedded_json
from watchd.workers.own_processes import OwnProcesses

_PATIENCE_SECONDS = 5.0


def attach(own: OwnProcesses) -> AttachResult:
    who = own.session.id if own.session else "That worker"
    if not own.found:
        state = "is not seen to be open anywhere" if own.is_unknown else "is not open"
        resume = f" To open it here, run `ccwatch resume {who}`." if own.session else ""
        raise NotFound(f"{who} {state}.{resume}")
    pid = own.found[-1].pid
    if not (tty := processes.terminal_of(pid)):
        log = f"Its output is in {own.log}." if own.log else "Read it with `ccwatch show`."
        raise NotFound(f"{who} has no terminal. {log}")
    result: AttachResult = {"status": "found", "pid": pid, "tty": tty}
    if own.session:
        result["session_id"] = own.session.id
    for go in (_tmux, _wezterm, _kitty):
        if found := go(result):
            return found
    if program := processes.variable_of(pid, "TERM_PROGRAM"):
        result["terminal"] = program
    return result


def _tmux(result: AttachResult) -> AttachResult | None:
    own = _socket_in(os.environ.get("TMUX"))
    for socket in filter(None, (_socket_in(processes.variable_of(result["pid"], "TMUX")), own)):
        tmux = ["tmux", "-S", socket]
        listing = _ask([*tmux, "list-panes", "-a", "-F", "#{pane_tty} #{pane_id}"]) or ""
        panes = {tty: pane for tty, _, pane in (x.partition(" ") for x in listing.splitlines())}
        if not (pane := panes.get(result["tty"])):
            continue
        _ask([*tmux, "select-window", "-t", pane, ";", "select-pane", "-t", pane])
        result = result | {"terminal": "tmux", "pane": pane}
        if socket == own and _ask([*tmux, "switch-client", "-t", pane]) is not None:
            return result | {"status": "focused"}
        return result | {"command": [*tmux, "attach-session", "-t", pane]}
    return None


def _socket_in(variable: str | None) -> str | None:
    return variable.rsplit(",", 2)[0] if variable else None


def _wezterm(result: AttachResult) -> AttachResult | None:
    if (socket := processes.variable_of(result["pid"], "WEZTERM_UNIX_SOCKET")) is None:
        return None
    environment = os.environ | {"WEZTERM_UNIX_SOCKET": socket}
    wezterm = ["wezterm", "cli", "--no-auto-start"]
    listing = _ask([*wezterm, "list", "--format", "json"], environment)
    if not (pane := wezterm_pane(listing or "", result["tty"])):
        return None
    result = result | {"terminal": "WezTerm", "pane": pane}
    if _ask([*wezterm, "activate-pane", "--pane-id", pane], environment) is None:
        return result
    return result | {"status": "focused"}


def _kitty(result: AttachResult) -> AttachResult | None:
    pid = result["pid"]
    if processes.variable_of(pid, "KITTY_WINDOW_ID") is None:
        return None
    address = processes.variable_of(pid, "KITTY_LISTEN_ON")
    kitty = ["kitty", "@", *(["--to", address] if address else [])]
    on_its_tty = [
        each for each in processes.lineage(pid) if processes.terminal_of(each) == result["tty"]
    ]
    if not (pane := kitty_pane(_ask([*kitty, "ls"]) or "", on_its_tty)):
        return None
    result = result | {"terminal": "kitty", "pane": pane}
    if _ask([*kitty, "focus-window", "--match", f"id:{pane}"]) is None:
        return result
    return result | {"status": "focused"}


def wezterm_pane(listing: str, tty: str) -> str | None:
    panes = objects_at(embedded_json(listing))
    return _first_id(pane.get("pane_id") for pane in panes if pane.get("tty_name") == tty)


def kitty_pane(listing: str, pids: Sequence[int]) -> str | None:
    windows = objects_at(embedded_json(listing))
    tabs = (tab for window in windows for tab in objects_at(window, "tabs"))
    panes = (pane for tab in tabs for pane in objects_at(tab, "windows"))
    return _first_id(pane.get("id") for pane in panes if pane.get("pid") in pids)


def _first_id(ids: Iterable[object]) -> str | None:
    return next((str(each) for each in ids if type(each) is int and each >= 0), None)


def _ask(command: list[str], environment: dict[str, str] | None = None) -> str | None:
    """Its output, or None if it fails."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
        return None if done.returncode else done.stdout.decode(errors="replace")
    return None
