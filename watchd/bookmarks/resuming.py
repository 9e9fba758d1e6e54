"""The command that takes a session up again, as this user wants it."""

import os
from typing import NamedTuple

from watchd import next_steps
from watchd.agents import AGENTS
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound, quoted
from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.parts.resuming import Unresumable
from watchd.settings.config import Settings
from watchd.system import kernel
from watchd.util.display.shell import shell_line


class Resumer(NamedTuple):
    """Builds resume commands from the user's settings and the caller's environment."""

    settings: Settings
    caller: Caller

    def command(self, session: SessionRef, *, fork: bool = False) -> list[str]:
        provider = session.provider
        if session.id.startswith("-"):
            raise InvalidArgument(
                f"{provider.title} would take the id {quoted(session.id)} for an option. "
                f"{next_steps.EXPORT(session.id)}"
            )
        try:
            own = provider.resuming.command(session.id, fork=fork)
        except Unresumable as error:
            raise InvalidArgument(f"{error} {next_steps.READ(session.id)}") from None
        if provider.is_standalone and provider.root not in own:
            raise InvalidArgument(
                f"{provider.title} does not look for sessions where this one lies. "
                f"{next_steps.EXPORT(session.id)}"
            )
        flags, prompt = dict(self.settings.flags).get(provider.name, ()), self.settings.prompt
        opening = (
            (provider.resuming.prompt_flag, prompt)
            if prompt and provider.resuming.prompt_flag
            else ()
        )
        return [*self._environment(provider), *own, *flags, *opening]

    def line(self, session: SessionRef, directory: str | None) -> str | None:
        """None if there is no command."""
        try:
            return shell_line(self.command(session), directory)
        except InvalidArgument:
            return None

    def _environment(self, provider: Provider) -> list[str]:
        """The agent has to look in the folder that holds the session, whatever the caller's is."""
        if not (variable := provider.resuming.root_variable):
            return []
        default = os.path.join(self.caller.home, AGENTS[provider.name].default_root)
        in_use = self.caller.absolute(self.caller.env.get(variable) or default)
        if provider.root == kernel.real_path(in_use):
            return []
        if provider.root == kernel.real_path(default):
            return ["env", "-u", variable]
        return ["env", f"{variable}={provider.root}"]


def check_directory(directory: str | None, session: SessionRef, *, is_saved: bool) -> None:
    if directory is None or os.path.isdir(directory):
        return
    move = next_steps.EXPORT_SAVED if is_saved else next_steps.EXPORT
    advice = f" {move(session.id)}" if session.provider.session_files().always_moves else ""
    raise NotFound(
        f"The session's directory, {quoted(directory, 300)}, is gone, and the agent resumes "
        f"a session where it ran. Make it again.{advice}",
        directory=directory,
    )
