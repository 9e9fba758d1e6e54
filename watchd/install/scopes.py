"""Whose settings are meant, and which clients."""

import os
from collections.abc import Sequence
from pathlib import Path

from watchd.errors import InvalidArgument, NotFound
from watchd.install.clients import MCP_CLIENTS
from watchd.install.clients.base import McpClient, Scope
from watchd.util.projects import is_left_over


def user_scope() -> Scope:
    return Scope(Path.home(), os.environ)


def project_scope() -> Scope:
    """The git work tree that holds the current directory, or else that directory."""
    scope = user_scope()
    try:
        here = Path.cwd()
    except OSError:
        raise InvalidArgument("The current directory is gone. Change to the project.") from None
    # A home under git is no project: there, a project's files would be the user's own.
    home = Path(os.path.realpath(scope.home))
    if here == home:
        raise InvalidArgument("This is your home. Change to the project, or leave out --project.")
    candidates = (each for each in (here, *here.parents) if not home.is_relative_to(each))
    markers = (each / ".git" for each in candidates)
    project = next((m.parent for m in markers if os.path.exists(m) and not is_left_over(m)), here)
    return scope._replace(project=project)


def clients_in(scope: Scope, names: Sequence[str] = ()) -> list[McpClient]:
    """Those named, or else all that can have settings there."""
    if not names:
        return [
            kind(scope) for kind in MCP_CLIENTS.values() if kind.has_projects or not scope.project
        ]
    clients = [MCP_CLIENTS[name](scope) for name in dict.fromkeys(names)]
    for client in clients:
        if scope.project and not client.has_projects:
            raise InvalidArgument(f"{client.title} has no project settings. Leave out --project.")
    return clients


def find_clients(scope: Scope) -> list[McpClient]:
    candidates = clients_in(scope)
    if found := [client for client in candidates if client.is_found]:
        return found
    raise NotFound(
        f"No agent was found in {', '.join(str(client.root) for client in candidates)} or on PATH. "
        f"Start one once, or name it: ccwatch install {'|'.join(each.name for each in candidates)}."
    )
