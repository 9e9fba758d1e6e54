"""Carrying out the plans. A client gets all of its changes or none, whatever the others get."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial

from watchd.errors import Unavailable, WatchError
from watchd.install import files
from watchd.install.clients.base import NAME, McpClient, Scope
from watchd.install.edits import OwnFileEdit
from watchd.install.launcher import this_launcher
from watchd.install.plan import Edit, Plan, plan_install, plan_uninstall, samples
from watchd.install.receipts import InstallRecord, Receipts
from watchd.install.scopes import clients_in, find_clients
from watchd.settings.paths import Home
from watchd.system.locks import locked
from watchd.util.wire import Json

Planner = Callable[[McpClient, Receipts | None, Receipts], Plan]

_LOCK_SECONDS = 30.0


def install(home: Home, scope: Scope, names: Sequence[str], *, dry_run: bool) -> Json:
    clients = clients_in(scope, names) if names else find_clients(scope)
    launcher = this_launcher(scope)
    reports = _run(home, clients, partial(plan_install, launcher), dry_run)
    for client, report in zip(clients, reports, strict=True):
        if "error" not in report:
            report["notes"] += client.advice(home.signals_db.parent)
        if dry_run:
            report["samples"] = samples(client, launcher)
    return {"dry_run": dry_run, "command": launcher.command, "hosts": reports}


def uninstall(home: Home, scope: Scope, names: Sequence[str], *, dry_run: bool) -> Json:
    reports = _run(home, clients_in(scope, names), plan_uninstall, dry_run)
    if not names:
        reports = [each for each in reports if each["changes"] or each["notes"] or "error" in each]
    return {"dry_run": dry_run, "hosts": reports}


def _run(home: Home, clients: Sequence[McpClient], planner: Planner, dry_run: bool) -> list[Json]:
    reports = []
    with nullcontext(InstallRecord.load(home)) if dry_run else _locked_record(home) as record:
        for client in clients:
            report: Json = {"host": client.name, "title": client.title, "changes": [], "notes": []}
            try:
                plan = planner(client, record.receipts_of(client), record.receipts_beside(client))
                if not dry_run:
                    _carry_out(plan, client, record, home)
                report |= {"changes": list(map(_describe, plan.changes)), "notes": plan.notes}
            except WatchError as error:
                report |= error.as_json()
            reports.append(report)
    return reports


def _carry_out(plan: Plan, client: McpClient, record: InstallRecord, home: Home) -> None:
    key, private = str(client.server_file), client.scope.project is None

    def save(receipts: Receipts | None) -> None:
        if receipts is None:
            record.installs.pop(key, None)
        else:
            record.installs[key] = receipts
        record.save(home)

    with ExitStack() as undo:
        undo.callback(save, record.installs.get(key))
        for edit in plan.changes:
            record.folders += map(str, files.missing_folders(edit.draft.path))
            if isinstance(edit, OwnFileEdit) and edit.draft.path.parent.name == NAME:
                record.folders.append(str(edit.draft.path.parent))  # Ours, even if not on record.
        if plan.receipts:  # The record comes first, so a crash leaves no change unrecorded.
            save(plan.receipts)
        for edit in plan.changes:
            edit.draft.save(private=private)
            undo.callback(files.write, edit.draft.path, edit.draft.original, private=private)
        for edit in (each for each in plan.changes if isinstance(each, OwnFileEdit)):
            for receipts in record.installs.values():  # Other clients may have it too.
                if str(edit.draft.path) in receipts:
                    receipts[str(edit.draft.path)] = edit.receipt
        save(plan.receipts)
        undo.pop_all()


@contextmanager
def _locked_record(home: Home) -> Iterator[InstallRecord]:
    """The record, under a lock. Afterwards no folder that was made is left empty."""
    lock, signals = home.path / "install.lock", home.signals_db.parent
    with ExitStack() as stack:
        made = files.missing_folders(home.signals_db)
        try:
            home.create()
            signals.mkdir(mode=0o700, exist_ok=True)  # A sandbox can be given only what exists.
            stack.enter_context(locked(lock, _LOCK_SECONDS))
        except TimeoutError:
            raise Unavailable("Another install is running. Try again when it ends.") from None
        except OSError as error:
            raise files.unwritable(home.path, error) from None
        record = InstallRecord.load(home)
        record.folders += map(str, made)
        yield record
        if record.installs:
            _remove_empty(set(record.folders) - {os.path.realpath(signals)})
            record.folders = sorted(filter(os.path.isdir, set(record.folders)))
            record.save(home)
        else:
            lock.unlink(missing_ok=True)
            _remove_empty(record.folders)


def _remove_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, key=len, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def _describe(edit: Edit) -> Json:
    draft = edit.draft
    action = "create" if draft.original is None else "change" if draft.exists else "delete"
    return {"path": str(draft.path), "action": action, "details": list(dict.fromkeys(edit.actions))}
