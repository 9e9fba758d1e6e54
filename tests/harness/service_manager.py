"""A stand-in for `systemctl` and `launchctl`, which runs the command in the service's file.

It restarts nothing: a test does that. A file `refuse` in the home names a verb that fails.
"""

import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def install(box):
    """Puts both commands first on the box's PATH."""
    (folder := box.home / "manager").mkdir()
    for name in ("systemctl", "launchctl"):
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{__file__}" "$@"\n')
        (folder / name).chmod(0o755)
    box.env["PATH"] = f"{folder}:{box.env['PATH']}"
    box.callback(stop, box.home)


def process(home):
    with suppress(OSError, psutil.Error):
        found = psutil.Process(int((home / "manager/pid").read_text()))
        if "--service" in found.cmdline():
            return found
    return None


def start(home):
    path = Path((home / "manager/enabled").read_text())
    if path.suffix == ".plist":
        job = plistlib.loads(path.read_bytes())
        command, env = job["ProgramArguments"], job["EnvironmentVariables"]
    else:
        # An unknown specifier is an error, and a known one would change the path.
        text = re.sub("%(.)", lambda found: {"%": "%"}[found[1]], path.read_text())
        command = shlex.split(re.search("^ExecStart=(.*)", text, re.MULTILINE)[1])
        settings = re.findall("^Environment=(.*)", text, re.MULTILINE)
        env = dict(shlex.split(each)[0].split("=", 1) for each in settings)
    nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    child = subprocess.Popen(command, env={"HOME": str(home)} | env, cwd="/", **nowhere)
    (home / "manager/pid").write_text(str(child.pid))


def stop(home):
    if found := process(home):
        found.send_signal(signal.SIGTERM)
        while process(home):
            os.sched_yield()


def main(home, verb, *arguments):
    enabled = home / "manager/enabled"
    if (home / "refuse").exists() and verb in (home / "refuse").read_text().split():
        sys.exit("Failed to connect to bus: No medium found")
    match verb, arguments:
        case "enable", [path] if os.path.isabs(path):
            enabled.write_text(path)
        case (("show" | "daemon-reload" | "enable"), _):
            pass
        case "bootstrap", [_, path]:
            assert not enabled.exists(), "Bootstrap failed: 5: Input/output error"
            enabled.write_text(path)
            start(home)
        case "restart", _:
            stop(home)
            start(home)
        case (("disable" | "bootout"), _):
            stop(home)
            enabled.unlink()
        case "is-active", _:
            sys.exit(0 if process(home) else 3)
        case "print", [target]:
            if target.count("/") == 2 and not enabled.exists():
                sys.exit(113)
            sys.stdout.write(f"state = {'running' if process(home) else 'not running'}\n")
        case _:
            sys.exit(f"Unknown command verb {verb}")


if __name__ == "__main__":
    main(Path.home(), *(each for each in sys.argv[1:] if each != "--user"))
