"""What a Claude Code session may do without asking, and what it does with a peer's message."""

import math
import os
import re
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from watchd.providers.base import Provider
from watchd.providers.claude.live import mode_notes
from watchd.providers.claude.live.added_folders import added_folders
from watchd.providers.claude.live.registry import Registry, RegistryEntry
from watchd.providers.claude.live.settings import BYPASS, FLAG, ClaudeSettings
from watchd.providers.kit.shapes import Damaged, checked_records
from watchd.providers.parts.permissions import Inbound, Permissions, Policy, Reach, Rights
from watchd.system import processes
from watchd.util.times import parse_time
from watchd.util.wire import Json

_MODE_KEY = b'"permissionMode"'
_UNKNOWN = "unknown"
_REACH = {
    "default": Reach.NOTHING,
    "manual": Reach.NOTHING,
    "plan": Reach.NOTHING,
    "dontAsk": Reach.NOTHING,
    "acceptEdits": Reach.FOLDERS,
    "auto": Reach.REVIEWED,
    BYPASS: Reach.EVERYTHING,
}
#: The tools whose rules can let a session change something, or reach a host.
_ACTS = re.compile(
    r"(Bash|PowerShell|Monitor|Edit|MultiEdit|Write|NotebookEdit|WebFetch)(\(|$)"
    r"|mcp__(?!(plugin_ccwatch_)?ccwatch(__|$))"
)
_ANY_COMMAND = frozenset({"Bash", "Bash(*)", "Bash(:*)"})
_RULE_IN_OPTION = re.compile(r"[^\s,(]+(?:\([^)]*\))?")


class ClaudePermissions(Permissions):
    """The mode and added folders come from the transcript, and all else from the settings."""

    delay = "A mode that is chosen with Shift+Tab counts from the session's next prompt."

    def __init__(self, provider: Provider, registry: Registry) -> None:
        self._provider, self._registry = provider, registry

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        found = [self._rights_in(each, as_of) for each in self._holders(session_id, as_of)]
        return found[0] if len(set(found)) == 1 else None

    def sender_rights(self, session_id: str, as_of: float) -> Rights | None:
        """Our hook notes the mode before each call that can send, so Shift+Tab is seen."""
        if note := mode_notes.read(session_id):
            known_at = [each.started_at / 1000 for each in self._holders(session_id, as_of)]
            records = checked_records(self._path_of(session_id, as_of), _MODE_KEY)
            try:
                known_at.append(_last_turn_at(x for x in records if x.get("permissionMode")))
            except Damaged:
                return None
            if note.at >= max(known_at):
                return self.rights_in_mode(session_id, note.mode, as_of)
        return self.rights(session_id, as_of)

    def rights_in_mode(self, session_id: str, mode: str, as_of: float) -> Rights | None:
        found = {self._rights_in(x, as_of, mode) for x in self._holders(session_id, as_of)}
        return found.pop() if len(found) == 1 else None

    def inbound(self, session_id: str, as_of: float, *, sender_bypasses: bool | None) -> Inbound:
        holders = self._holders(session_id, as_of)
        found = [self._inbound_in(each, as_of, sender_bypasses) for each in holders]
        return max(found, key=lambda each: list(Policy).index(each.policy), default=Inbound())

    def _holders(self, session_id: str, as_of: float) -> list[RegistryEntry]:
        entries = self._registry.listing(as_of).entries
        return [x for x in entries if x.session_id == session_id and x.is_open and x.is_alive]

    def _settings_of(self, holder: RegistryEntry) -> ClaudeSettings:
        arguments = processes.command_line(holder.pid)
        return ClaudeSettings(
            self._provider.root, str(holder.cwd), arguments, holder.started_at / 1000
        )

    def _rights_in(
        self, holder: RegistryEntry, as_of: float, mode: str | None = None
    ) -> Rights | None:
        settings = self._settings_of(holder)
        rights = rights_of(self._mode(holder, settings, as_of) if mode is None else mode, settings)
        if not (rights and rights.folders):
            return rights
        try:
            added = added_folders(self._path_of(holder.session_id, as_of))
        except Damaged:
            return None
        return replace(rights, folders=_absolute([*rights.folders, *added], settings.directory))

    def _inbound_in(
        self, holder: RegistryEntry, as_of: float, sender_bypasses: bool | None
    ) -> Inbound:
        settings = self._settings_of(holder)
        if given := settings.inbound():
            policy, source = given
            return Inbound(
                Policy(policy),
                f'{source} sets crossSessionInbound to "{policy}"',
                'Its user can set that to "accept".',
                invites=given == ("accept", FLAG),
            )
        bypasses = _bypasses(self._mode(holder, settings, as_of), settings)
        if bypasses == bool(sender_bypasses):
            return Inbound()
        first, second = ("it", "the sender") if bypasses else ("the sender", "it")
        return Inbound(
            Policy.HOLD,
            f"{first} bypasses permissions and {second} does not",
            "Its user can approve the message in its terminal, or set crossSessionInbound to "
            f'"accept" in {settings.user_file}.',
        )

    def _mode(self, holder: RegistryEntry, settings: ClaudeSettings, as_of: float) -> str:
        """Until this process has had a turn, it is the widest of the modes that it may be in."""
        path = self._path_of(holder.session_id, as_of)
        try:
            modes = (each.get("permissionMode") for each in checked_records(path, _MODE_KEY))
            recorded = next((str(each) for each in modes if each is not None), None)
            turn_at = _last_turn_at(checked_records(path, b'"assistant"', _MODE_KEY))
        except Damaged:
            return _UNKNOWN
        given, default = settings.given_mode, settings.value("permissions", "defaultMode")
        if turn_at >= holder.started_at / 1000:
            return recorded or given or str(default or "default")
        # A resume takes up the recorded mode, and with no setting a terminal may start in auto.
        possible = [given or str(default or "auto"), *filter(None, [recorded])]
        return max(possible, key=lambda mode: _REACH.get(mode, math.inf))

    def _path_of(self, session_id: str, as_of: float) -> str:
        self._provider.refresh(as_of)
        return next(iter(self._provider.files.get(session_id, ())), "")


def _last_turn_at(newest_first: Iterable[Json]) -> float:
    for record in newest_first:
        if record.get("type") in ("user", "assistant"):
            return parse_time(record.get("timestamp")) or 0.0
    return 0.0


def _bypasses(mode: str, settings: ClaudeSettings) -> bool:
    """Plan mode asks nothing in a session that was started so that it can bypass."""
    first = settings.given_mode or settings.value("permissions", "defaultMode")
    may = first == BYPASS or "--allow-dangerously-skip-permissions" in settings.arguments
    return mode == BYPASS or (mode == "plan" and may)


def rights_of(mode: str, settings: ClaudeSettings) -> Rights | None:
    """None for a mode that a later version has added, and for damaged settings."""
    if mode not in _REACH or settings.is_damaged:
        return None
    bypasses = _bypasses(mode, settings)
    reach, words = Reach.EVERYTHING if bypasses else _REACH[mode], f"permission mode {mode}"
    denied = _rules(settings, ("deny", "ask"), "--disallowedTools", "--disallowed-tools")
    allowed = _rules(settings, ("allow",), "--allowedTools", "--allowed-tools") - denied
    folders = [*settings.merged("permissions", "additionalDirectories")]
    folders += [settings.directory, *settings.option("--add-dir")]
    if settings.value("sandbox", "enabled") is True:
        words += ", sandbox"
        runs_any = settings.value("sandbox", "autoAllowBashIfSandboxed") is not False
        if runs_any or allowed & _ANY_COMMAND:
            reach = max(reach, Reach.FOLDERS)
            folders += settings.merged("sandbox", "filesystem", "allowWrite")
        if settings.value("sandbox", "allowUnsandboxedCommands") is False:
            allowed -= _ANY_COMMAND
        hosts = settings.merged("sandbox", "network", "allowedDomains")
        allowed |= {f"WebFetch(domain:{host})" for host in hosts}
    # Auto mode sets a rule for every command aside, and leaves those to its reviewer.
    if allowed & _ANY_COMMAND and not denied & _ANY_COMMAND and mode != "auto":
        reach, words = Reach.EVERYTHING, f"{words}, Bash in permissions.allow"
    return Rights(
        reach,
        words,
        folders=_absolute(folders, settings.directory) if reach is Reach.FOLDERS else (),
        allowed=frozenset(allowed - _ANY_COMMAND),
        denied=frozenset(denied),
        bypasses=bypasses,
    )


def _rules(settings: ClaudeSettings, lists: Collection[str], *options: str) -> set[str]:
    rules = [rule for name in lists for rule in settings.merged("permissions", name)]
    rules += _RULE_IN_OPTION.findall(" ".join(settings.option(*options)))
    return set(filter(_ACTS.match, rules))


def _absolute(folders: Collection[str], directory: str) -> tuple[str, ...]:
    paths = (os.path.join(directory, os.path.expanduser(each)) for each in folders)
    return tuple(sorted(set(map(os.path.normpath, paths))))
