"""The approval of every tool that version 0.1.0 wrote. While it stays, no agent asks its user."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchd.errors import NotAllowed, WatchError
from watchd.install.clients.base import McpClient, Scope, Setting
from watchd.install.document import dotted
from watchd.install.plan import is_in_force
from watchd.install.receipts import InstallRecord, Receipt, Receipts
from watchd.install.scopes import clients_in
from watchd.model import Caller
from watchd.settings.paths import Home


def refuse_under_blanket_approval(tool: str, home: Home, caller: Caller) -> None:
    """For a tool that is left to the agent's own prompt."""
    record = InstallRecord()
    with suppress(WatchError):  # With no record, any such approval counts as install's.
        record = InstallRecord.load(home)
    for client in _clients_around(caller):
        setting, receipts = client.blanket_approval, record.receipts_of(client)
        if setting and not _is_users_own(setting, receipts) and is_in_force(client, setting):
            where = f" --project` in {client.scope.project}" if client.scope.project else "`"
            raise NotAllowed(
                f"{tool} needs the user's consent, but {dotted(setting.keys)} in {setting.path} "
                f"approves every ccwatch tool, so {client.title} would not ask. Nothing was "
                f"changed. The user can run `ccwatch install {client.name}{where}, which approves "
                "only the tools that neither delete nor prompt another agent."
            )


def _is_users_own(setting: Setting, receipts: Receipts | None) -> bool:
    """Only if the record shows that ``install`` did not write it."""
    if receipts is None:
        return False
    traces = receipts.get(str(setting.path), Receipt()).traces
    return all((each.keys, each.value) != (setting.keys, setting.value) for each in traces)


def _clients_around(caller: Caller) -> Iterator[McpClient]:
    user = Scope(Path(caller.home), caller.env)
    yield from clients_in(user)
    if caller.cwd:
        for folder in (Path(caller.cwd), *Path(caller.cwd).parents):
            if not user.home.is_relative_to(folder):
                yield from clients_in(user._replace(project=folder))
