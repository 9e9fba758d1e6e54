"""The user's service manager, which starts a program at login and again whenever it ends."""

import os
import plistlib
import re
import shlex
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.parsers.expat import ExpatError

RESTART_SECONDS = 5  # A program that fails at once must not keep a processor busy.
_ANSWER_SECONDS = 30.0
_POLL_SECONDS = 0.1


class ManagerError(Exception):
    """The service manager is absent, or has refused. The text says how."""


class ServiceManager(ABC):
    """One service of the user's, and the file at ``path`` that defines it."""

    title: str
    path: Path
    #: What the user should know of when the service runs.
    note: str
    #: The command that shows why the service has failed.
    diagnosis: str

    @abstractmethod
    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> bytes:
        """The file's contents. Raises ValueError for a path that it cannot hold."""

    @abstractmethod
    def command_in(self, definition: bytes) -> list[str]:
        """Empty if it cannot be read."""

    @abstractmethod
    def require(self) -> None:
        """Raises ManagerError unless the manager answers."""

    @abstractmethod
    def start(self) -> None:
        """Reads the file anew, and runs the service now and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """Ends the service. Its file is still there."""

    @abstractmethod
    def forget(self) -> None:
        """Tells the manager that the file has been removed."""

    @abstractmethod
    def is_running(self) -> bool: ...


class Systemd(ServiceManager):
    """A user unit."""

    title = "systemd"
    note = "To have it start at boot and outlast your login, run `loginctl enable-linger`."

    def __init__(self, name: str) -> None:
        self._unit = f"{name}.service"
        # A shell's XDG_CONFIG_HOME need not be the manager's. `enable` links the file if need be.
        self.path = Path.home() / ".config/systemd/user" / self._unit
        self.diagnosis = f"journalctl --user -u {self._unit}"

    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> bytes:
        program, *arguments = command
        if re.search(r"""["'\\]""", program):
            raise ValueError("systemd runs no program with a quote or a backslash in its path")
        # Variables are expanded in the arguments alone.
        words = (program, *(each.replace("$", "$$") for each in arguments))
        lines = (
            "# Written by `ccwatch daemon enable`. Put changes of your own in a drop-in.",
            "[Unit]",
            "Description=ccwatch daemon",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={' '.join(map(_unit_word, words))}",
            *(f"Environment={_unit_word(f'{name}={value}')}" for name, value in env.items()),
            "Restart=always",
            f"RestartSec={RESTART_SECONDS}",
            "# The supervisor of an open wake has to outlast the daemon.",
            "KillMode=process",
            "",
            "[Install]",
            "WantedBy=default.target",
        )
        return "".join(f"{line}\n" for line in lines).encode()

    def command_in(self, definition: bytes) -> list[str]:
        with suppress(ValueError):
            if line := re.search(r"^ExecStart=(.*)", definition.decode(), re.MULTILINE):
                program, *arguments = shlex.split(line[1].replace("%%", "%"))
                return [program, *(each.replace("$$", "$") for each in arguments)]
        return []

    def require(self) -> None:
        _run("systemctl", "--user", "show", "--property=Version")

    def start(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", str(self.path))
        _run("systemctl", "--user", "restart", self._unit)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self._unit)

    def forget(self) -> None:
        # With no manager to ask, `disable` has left this link.
        (self.path.parent / "default.target.wants" / self._unit).unlink(missing_ok=True)
        _succeeds("systemctl", "--user", "daemon-reload")

    def is_running(self) -> bool:
        return _succeeds("systemctl", "--user", "is-active", self._unit)


def _unit_word(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return text if re.fullmatch(r"[\w/.=:-]+", text, re.ASCII) else f'"{escaped}"'


class Launchd(ServiceManager):
    """An agent of the user's graphical login."""

    title = "launchd"
    note = "It runs while you are logged in. macOS lists it under Login Items."

    def __init__(self, name: str) -> None:
        self._label = f"local.{name}"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self._label}"
        self.path = Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"
        self.diagnosis = f"launchctl print {self._target}"

    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": self._label,
                "ProgramArguments": list(command),
                "EnvironmentVariables": dict(env),
                "RunAtLoad": True,
                "KeepAlive": True,
                "ThrottleInterval": RESTART_SECONDS,
                # By default launchd throttles a job's processor and disk, and waits would be late.
                "ProcessType": "Interactive",
            }
        )

    def command_in(self, definition: bytes) -> list[str]:
        # A damaged file makes plistlib raise any of these.
        with suppress(ValueError, ExpatError, LookupError, TypeError, AttributeError):
            return list(map(str, plistlib.loads(definition)["ProgramArguments"]))
        return []

    def require(self) -> None:
        _run("launchctl", "print", self._domain)

    def start(self) -> None:
        self.stop()
        _run("launchctl", "enable", self._target)
        _run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        # `bootout` fails for a job that is not loaded, and may return before one has gone.
        _succeeds("launchctl", "bootout", self._target)
        give_up = time.monotonic() + _ANSWER_SECONDS
        while _succeeds("launchctl", "print", self._target):
            if time.monotonic() > give_up:
                raise ManagerError(f"`launchctl bootout {self._target}` left the job loaded")
            time.sleep(_POLL_SECONDS)

    def forget(self) -> None:
        """launchd keeps nothing of a job that was booted out."""

    def is_running(self) -> bool:
        with suppress(ManagerError):
            return "state = running" in _run("launchctl", "print", self._target)
        return False


def service_manager(name: str) -> ServiceManager:
    return Launchd(name) if sys.platform == "darwin" else Systemd(name)


def _run(*command: str) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
            check=False,
        )
    except OSError as error:
        raise ManagerError(f"`{command[0]}` cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise ManagerError(f"`{shlex.join(command)}` does not answer") from None
    if done.returncode:
        reason = " ".join(done.stderr.split()).rstrip(".") or f"exit code {done.returncode}"
        raise ManagerError(f"`{shlex.join(command)}` failed: {reason}")
    return done.stdout


def _succeeds(*command: str) -> bool:
    try:
        _run(*command)
    except ManagerError:
        return False
    return True
