"""Whether each client that is here can start ccwatch and may call its tools."""

import shutil
from collections.abc import Iterator
from contextlib import suppress

from watchd.doctor.findings import Finding, ok, problem, problem_of, warning
from watchd.errors import InvalidArgument, WatchError
from watchd.install import plan
from watchd.install.clients.base import HOME_VARIABLE, McpClient
from watchd.install.document import dotted
from watchd.install.launcher import passed_env
from watchd.install.receipts import InstallRecord
from watchd.install.scopes import clients_in, project_scope, user_scope
from watchd.settings.paths import Home
from watchd.system import kernel


def registration(home: Home) -> Iterator[Finding]:
    try:
        record = InstallRecord.load(home)
    except WatchError as error:
        record = InstallRecord()
        yield problem_of(error)
    in_project = []
    with suppress(InvalidArgument):
        in_project = clients_in(project_scope())
    for client in clients_in(user_scope()):
        scoped = [client, *(each for each in in_project if each.name == client.name)]
        found = [finding for each in scoped if (finding := _examine_client(each, home, record))]
        yield from found
        if client.is_found and not found:
            cure = f"Run `ccwatch install {client.name}`."
            yield warning(f"{client.title} does not have ccwatch.", cure, host=client.name)


def _examine_client(client: McpClient, home: Home, record: InstallRecord) -> Finding | None:
    """None if ccwatch is not there."""
    title, facts = client.title, {"host": client.name, "path": str(client.server_file)}
    which = f"{client.name} --project" if client.scope.project else client.name
    cure = f"Run `ccwatch install {which}`."
    try:
        launcher, switch = plan.registered_launcher(client), client.plugin_switch
        paths = [each.path for each in client.settings(launcher)] if launcher else []
        has_plugin = switch and plan.is_in_force(client, switch)
        if switch and has_plugin:
            paths.append(switch.path)
        if ignored := " ".join(plan.describe_ignored(client, dict.fromkeys(paths))):
            return problem(ignored, plan.REMOVE_COMMENTS, host=client.name)
        if launcher is None:
            return ok(f"{title} has the plugin.", host=client.name) if has_plugin else None
        # Another copy of ccwatch is as good as this one, so the rest is judged with that command.
        wanted = launcher._replace(env={**passed_env(client.scope), **launcher.env})
        receipts = record.receipts_of(client), record.receipts_beside(client)
        changes = plan.plan_install(wanted, client, *receipts).changes
        vetoes = plan.vetoes_in_force(client)
    except WatchError as error:
        return problem_of(error, host=client.name)
    if not shutil.which(launcher.command[0]):
        return problem(f"{title} starts {launcher.command[0]}, which is not there.", cure, **facts)
    theirs = launcher.env.get(HOME_VARIABLE)
    if theirs and kernel.real_path(theirs) != kernel.real_path(home.path):
        return problem(
            f"{title} uses {theirs} and this shell {home.path}, so they share no signals.",
            f"Set {HOME_VARIABLE} to the folder that you want. {cure}",
            **facts,
        )
    if vetoes:
        where = " and ".join(f"{dotted(veto.keys)} in {veto.path}" for veto in vetoes)
        return warning(f"{title} has ccwatch switched off.", f"Change {where}.", **facts)
    if has_plugin:
        message = f"{title} has ccwatch twice: as a plugin, and in {client.server_file}."
        return warning(message, f"Remove the plugin, or run `ccwatch uninstall {which}`.", **facts)
    if changes:
        lacks = "; ".join(f"{each.draft.path}: {', '.join(each.actions)}" for each in changes)
        return warning(f"{title} lacks what install would have done ({lacks}).", cure, **facts)
    return ok(f"{title} has ccwatch, in {client.server_file}.", **facts)
