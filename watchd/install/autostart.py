"""Having the service manager run the daemon: ``daemon enable`` and ``daemon disable``."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from watchd.errors import InvalidArgument, NotAllowed, ReadOnly, Unavailable
from watchd.install import files
from watchd.install.launcher import this_launcher
from watchd.install.scopes import user_scope
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.system.sandbox import in_sandbox
from watchd.system.service_managers import ManagerError, service_manager

_ARGUMENTS = ["daemon", "run", "--service"]


class Autostart:
    """The service of one state folder. Its file is the only record that it is enabled."""

    def __init__(self, home: Home) -> None:
        self._home = home
        folder = os.path.realpath(home.path)
        is_usual = folder == os.path.realpath(Path.home() / ".ccwatch")
        suffix = "" if is_usual else f"-{zlib.crc32(os.fsencode(folder)):08x}"
        self.manager = service_manager(f"ccwatch{suffix}")

    @property
    def program(self) -> str | None:
        """What the service runs. None if there is no service, or the user wrote its file."""
        with suppress(OSError):
            command = self.manager.command_in(self.manager.path.read_bytes())
            if command[-len(_ARGUMENTS) :] == _ARGUMENTS:
                return command[0]
        return None

    def enable(self) -> bool:
        """Returns whether anything had to be done. If the manager refuses, the file is put back."""
        earlier = self._own_definition()
        Settings.load(self._home)  # The service would only fail, again and again.
        definition = self._definition()
        try:
            self.manager.require()
        except ManagerError as error:
            raise Unavailable(
                f"No service manager answers here, so nothing was enabled: {error}. Commands "
                "start the daemon when they need it. To have it from the start, as in a container "
                "or in WSL without systemd, run `ccwatch daemon run --service` at start-up."
            ) from None
        if definition == earlier and self.manager.is_running():
            return False
        self._write(definition)
        try:
            self.manager.start()
        except ManagerError as error:
            if earlier is None:
                with suppress(ManagerError):
                    self.manager.stop()
                self._remove()
            else:
                self._write(earlier)
            raise Unavailable(f"{error}. `{self.manager.diagnosis}` may show why.") from None
        return True

    def disable(self) -> bool:
        """Returns whether there was a service. Its file goes even where no manager answers."""
        if self._own_definition() is None:
            return False
        try:
            self.manager.stop()
        except ManagerError as error:
            if self.manager.is_running():
                raise Unavailable(f"{error}. The service is still enabled. Try again.") from None
        self._remove()
        return True

    def _own_definition(self) -> bytes | None:
        """Raises unless the service may be changed from here."""
        if in_sandbox():
            raise NotAllowed(
                "A service runs outside this sandbox, so it cannot be changed from here. "
                "The user can run this command in a terminal."
            )
        definition = files.read(self.manager.path)
        if definition is not None and self.program is None:
            raise InvalidArgument(
                f"{self.manager.path} was not written by `ccwatch daemon enable`, so it was left "
                "alone. Stop that service and remove its file, and then try again."
            )
        return definition

    def _definition(self) -> bytes:
        command = [*this_launcher(user_scope()).command, *_ARGUMENTS]
        # A manager's own PATH lacks the agents' commands, by which some wakes are sent.
        folders = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
        env = {"CCWATCH_HOME": str(self._home.path), "PATH": os.pathsep.join(folders)}
        try:
            if re.search("[\0-\x1f\x7f\ud800-\udfff]", "".join([*command, *env.values()])):
                raise ValueError("a path has a control character, or is not UTF-8")
            return self.manager.definition(command, env)
        except ValueError as error:
            raise InvalidArgument(
                f"Nothing was enabled, since {error}. "
                "Check where ccwatch is installed, CCWATCH_HOME and PATH."
            ) from None

    def _remove(self) -> None:
        self._write(None)
        self.manager.forget()

    def _write(self, definition: bytes | None) -> None:
        try:
            # launchd refuses a file that others can write.
            files.write(self.manager.path, definition, private=True)
        except ReadOnly:
            raise ReadOnly(
                f"Cannot write {self.manager.path}. Check its permissions and the disk."
            ) from None
