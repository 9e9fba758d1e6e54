"""All that installing or uninstalling would change for one client. Nothing is written here."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from watchd.errors import InvalidArgument
from watchd.install import clients
from watchd.install.clients.base import NAME, SERVE, Launcher, ListItem, McpClient, OwnFile, Setting
from watchd.install.document import SettingsDocument, dotted
from watchd.install.edits import OwnFileEdit, SettingsEdit
from watchd.install.files import read
from watchd.install.launcher import PASSED_VARIABLES
from watchd.install.receipts import Receipt, Receipts, WrittenSetting, digest_of
from watchd.util import jsonc

SKILL_FILE = "SKILL.md"
#: By its suffix or its name, what a receipt's file is if it holds no settings.
_OWN_FILES = {".md": "skill", ".js": "extension", ".mjs": "extension", ".npmrc": "setting for npm"}
REMOVE_COMMENTS = "Nothing in that file takes effect until you remove its comments."

Edit = SettingsEdit | OwnFileEdit


class Plan(NamedTuple):
    """The edits for one client, which are not saved yet."""

    edits: list[Edit]
    #: What to remember of the client afterwards. None is nothing at all.
    receipts: Receipts | None
    notes: list[str]

    @property
    def changes(self) -> list[Edit]:
        return [edit for edit in self.edits if edit.draft.is_changed]


def plan_install(
    launcher: Launcher, client: McpClient, receipts: Receipts | None, others: Receipts
) -> Plan:
    """``others`` are the other clients' receipts."""
    server = _open(client, client.server_file).get(client.server_keys, dict)
    if server and _launcher_in(server) is None and server.keys() & {"command", "url"}:
        raise InvalidArgument(
            f"{dotted(client.server_keys)} in {client.server_file} does not run `ccwatch {SERVE}`, "
            "so it was left alone. Rename or remove it, and try again."
        )
    known, wanted = receipts or {}, _settings_by_file(client, launcher)
    edits: list[Edit] = []
    for path in dict.fromkeys([*wanted, *map(Path, known)]):
        if not _own_kind(path):
            edits.append(edit := SettingsEdit(_open(client, path), known.get(str(path))))
            blanket = client.blanket_approval
            # A fresh clone of a project has no record. The approval then counts as install's.
            if blanket and blanket.path == path and receipts is None and _launcher_in(server):
                edit.receipt.traces.append(_as_written(blanket))
            edit.apply(wanted[path])
    notes = [f"{fault} {REMOVE_COMMENTS}" for fault in describe_ignored(client, wanted)]
    notes += [
        f"{dotted(veto.keys)} in {veto.path} switches ccwatch off, and stays."
        for veto in vetoes_in_force(client)
    ]
    for path, text, kind in _own_files(client, launcher):
        candidates = (each[str(path)] for each in (known, others) if str(path) in each)
        edits.append(own := OwnFileEdit(path, next(candidates, None), kind))
        own.apply(text)
        if own.is_foreign:
            notes.append(f"{path} has your own text, and stays. Delete it to get the {kind}.")
    shared = [x for x in edits if isinstance(x, OwnFileEdit) and str(x.draft.path) in others]
    changed = {str(x.draft.path): x.receipt for x in edits if x.draft.is_changed or x in shared}
    return Plan(edits, known | changed if changed else receipts, notes)


def plan_uninstall(client: McpClient, receipts: Receipts | None, others: Receipts) -> Plan:
    """A file that another client has too stays for that one."""
    if receipts is None and NAME.encode() not in (read(client.server_file) or b""):
        return Plan([], None, [])  # Then it does not matter whether the file can be parsed.
    edits: list[Edit] = []
    notes = []
    for name, receipt in (_recognise(client) if receipts is None else receipts).items():
        path = Path(name)
        if kind := _own_kind(path):
            if name in others:
                continue
            edits.append(own := OwnFileEdit(path, receipt, kind))
            if own.is_foreign:
                notes.append(f"{path} has your own text, and stays.")
        else:
            edits.append(SettingsEdit(_open(client, path), receipt))
        edits[-1].revert()
    opened = {edit.draft.path: edit.draft for edit in edits if isinstance(edit, SettingsEdit)}
    servers = opened.get(client.server_file) or _open(client, client.server_file)
    if _launcher_in(servers.get(client.server_keys)) is None:
        return Plan(edits, None, notes)
    notes.append(
        f"{dotted(client.server_keys)} was in {client.server_file} before install, and stays."
    )
    return Plan(edits, {}, notes)  # So that a second uninstall does not take it for its own.


def registered_launcher(client: McpClient) -> Launcher | None:
    return _launcher_in(_open(client, client.server_file).get(client.server_keys))


def is_in_force(client: McpClient, setting: Setting) -> bool:
    return _open(client, setting.path).holds(setting)


def vetoes_in_force(client: McpClient) -> list[Setting]:
    return [veto for veto in client.vetoes() if is_in_force(client, veto)]


def describe_ignored(client: McpClient, paths: Iterable[Path]) -> Iterator[str]:
    """Of those files, each whose comments keep the client from loading it. We still edit it."""
    for path in paths:
        is_plain_json = path.suffix == ".json" and not client.reads_jsonc
        if is_plain_json and (line := jsonc.first_comment_line(_open(client, path).text)):
            yield f"{client.title} ignores {path}, since it has a comment on line {line}."


def samples(client: McpClient, launcher: Launcher) -> dict[str, str]:
    """Each file as it would be with nothing else in it."""
    texts = {}
    for path, settings in _settings_by_file(client, launcher).items():
        edit = SettingsEdit(SettingsDocument(path, blank=True), None)
        edit.apply(settings)
        texts[str(path)] = edit.draft.text
    return texts | {str(own.path): own.text for own in _own_files(client, launcher)}


def skill_text(launcher: Launcher) -> str:
    text = files(clients).joinpath(SKILL_FILE).read_text(encoding="utf-8")
    command = shlex.join(launcher.command)
    return f"{text}\nIf the shell does not find `ccwatch`, run it as `{command}`.\n"


def _recognise(client: McpClient) -> Receipts:
    """Receipts made from the server's entry, for when there is no record, as in a fresh clone."""
    if (launcher := registered_launcher(client)) is None:
        return {}
    receipts = {}
    for path, settings in _settings_by_file(client, launcher).items():
        written = [*settings, client.blanket_approval]
        items = [each for each in written if isinstance(each, ListItem) and each.path == path]
        receipts[str(path)] = Receipt(
            traces=list(map(_as_written, items)),
            containers=[client.server_keys] if path == client.server_file else [],
        )
    for own in _own_files(client, launcher):
        receipts[str(own.path)] = Receipt(digest=digest_of(own.text))
    return receipts


def _as_written(setting: Setting) -> WrittenSetting:
    return WrittenSetting(setting.keys, setting.value, is_item=isinstance(setting, ListItem))


def _launcher_in(server: Any) -> Launcher | None:
    match server:
        case {"command": str(program), "args": [*arguments, last]} if last == SERVE:
            env = server.get("env")
        case {"command": [str(program), *arguments, last]} if last == SERVE:  # As OpenCode has it.
            env = server.get("environment")
        case _:
            return None
    env = env if isinstance(env, dict) else {}
    passed = {name: str(env[name]) for name in PASSED_VARIABLES if name in env}
    return Launcher((program, *map(str, arguments)), passed)


def _settings_by_file(client: McpClient, launcher: Launcher) -> defaultdict[Path, list[Setting]]:
    by_file = defaultdict(list)
    for setting in client.settings(launcher):
        by_file[setting.path].append(setting)
    return by_file


def _own_kind(path: Path) -> str | None:
    return _OWN_FILES.get(path.suffix or path.name)


def _own_files(client: McpClient, launcher: Launcher) -> Iterator[OwnFile]:
    if client.skills_folder:
        yield OwnFile(client.skills_folder / NAME / SKILL_FILE, skill_text(launcher), "skill")
    yield from client.extensions(launcher)


def _open(client: McpClient, path: Path) -> SettingsDocument:
    return SettingsDocument(path, trailing_commas=client.reads_jsonc)
