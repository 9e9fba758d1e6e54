"""The approval of every tool that version 0.1.0 wrote. While it stays, no agent asks its user."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchd.errors import NotAllowed, WatchError
from watchd.install.clients.base import McpClient, Scope
from watchd.install.document import dotted
from watchd.install.installer import record_path
from watchd.install.plan import has_blanket_approval
from watchd.install.receipts import InstallRecord
from watchd.install.scopes import clients_in
from watchd.model import Caller
from watchd.settings.paths import Home


def refuse_under_blanket_approval(tool: str, home: Home, caller: Caller) -> None:
    """For a tool that is left to the agent's own prompt."""
    record = InstallRecord()
    with suppress(WatchError):  # With no record, any such approval counts as install's.
        record = InstallRecord.load(record_path(home))
    for client in _clients_around(caller):
        setting = client.blanket_approval
        if setting and has_blanket_approval(client, record.installs.get(str(client.server_file))):
            where = f" --project` in {client.scope.project}" if client.scope.project else "`"
            raise NotAllowed(
                f"{tool} needs the user's consent, but {dotted(setting.keys)} in {setting.path} "
                f"approves every ccwatch tool, so {client.title} would not ask. Nothing was "
                f"changed. The user can run `ccwatch install {client.name}{where}, which approves "
                "only the tools that delete nothing."
            )


def _clients_around(caller: Caller) -> Iterator[McpClient]:
    user = Scope(Path(caller.home), caller.env)
    yield from clients_in(user)
    if caller.cwd:
        for folder in (Path(caller.cwd), *Path(caller.cwd).parents):
            if not user.home.is_relative_to(folder):
                yield from clients_in(user._replace(project=folder))
