"""What ccwatch's hooks in Gemini CLI write to the presence record."""

import glob
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from watchd.providers.gemini import turn_ends
from watchd.providers.kit.presence_records import record
from watchd.providers.kit.programs import Command, command_of
from watchd.settings.paths import Home
from watchd.system import kernel, processes
from watchd.system.locks import locked
from watchd.util.times import parse_time

AGENT = "gemini"
#: The key in a record's ``extra`` which says that the process has asked for a permission.
HAS_ASKED = "has_asked"
#: The key that names its folder for temporary files.
TEMPORARY_FOLDER = "temporary_folder"
_QUESTIONS = ("ask_user", "exit_plan_mode")
_SERVES_MANY = frozenset({"--acp", "--experimental-acp"})
_LOCK_SECONDS = 2.0
_KEPT_SPANS = 200


def note(event: Mapping[str, Any], pid: int) -> None:
    """``event`` is what Gemini gives the hook, and ``pid`` is the process that ran it."""
    Home.locate().create()
    os.makedirs(record.folder_of(AGENT), mode=0o700, exist_ok=True)
    with _locked():
        if event["hook_event_name"] != "Notification":
            _note_holder(event, pid)
        elif event["notification_type"] == "ToolPermission":
            _note_prompt(event, pid)


def watch_turn_end(event: Mapping[str, Any], pid: int) -> None:
    """For `AfterAgent`. It runs in the background, until the process has come to rest."""
    if _is_headless(command_of(pid), pid):
        return
    session_id, start = event["session_id"], parse_time(event["timestamp"]) or time.time()
    deadline = start + turn_ends.LONGEST_SECONDS
    _note_span(session_id, pid, start, deadline)
    turn_ends.await_rest(pid, session_id, deadline)
    _note_span(session_id, pid, start, time.time())


def temporary_folder() -> str:
    """As Node finds it."""
    return next(filter(None, map(os.environ.get, ("TMPDIR", "TMP", "TEMP"))), "/tmp")


def _locked(patience: float = _LOCK_SECONDS) -> AbstractContextManager[object]:
    """Some hooks run in the background, and so beside the later ones."""
    return locked(Path(record.folder_of(AGENT)).with_suffix(".lock"), patience)


def _note_span(session_id: str, pid: int, start: float, end: float) -> None:
    with _locked(turn_ends.LONGEST_SECONDS):  # A span that stays open holds `done` back.
        if processes.is_alive(pid) and (own := _open_record(session_id, pid)):
            spans = sorted((dict(turn_ends.spans_in(own)) | {start: end}).items())
            extra = own.extra | {turn_ends.BUSY_SPANS: spans[-_KEPT_SPANS:]}
            record.update(AGENT, session_id, pid, extra=extra)


def _note_holder(event: Mapping[str, Any], pid: int) -> None:
    """No hook runs for `/resume`, so a prompt may be the first sign of another session."""
    session_id, command = event["session_id"], command_of(pid)
    others = {each.session: each for each in _open_records(pid)}
    own = others.pop(session_id, None)
    if own or not processes.is_alive(pid):  # A quick run can end before its hook does.
        record.update(AGENT, session_id, pid)
        return
    # A hook can be seconds late. A turn that seems older than its holder counts as interrupted.
    taken_at = parse_time(event["timestamp"]) or time.time()
    if _SERVES_MANY.isdisjoint(command.arguments):
        if any(each.since > taken_at for each in others.values()):
            return  # The process has moved on since.
        for each in others:
            record.update(AGENT, each, pid, state="closed", successor=session_id)
    has_asked = any(each.extra.get(HAS_ASKED) for each in others.values())
    extra = {HAS_ASKED: has_asked, TEMPORARY_FOLDER: temporary_folder()}
    facts = {"headless": _is_headless(command, pid), "extra": extra}
    record.update(
        AGENT, session_id, pid, state="open", held_since=taken_at, **facts, **_place_of(event)
    )


def _note_prompt(event: Mapping[str, Any], pid: int) -> None:
    details = event["details"]
    prompt: dict[str, Any] = {"reason": "question", "asks": None}
    if details.get("type") not in _QUESTIONS:
        own = _open_record(event["session_id"], pid)
        extra = (own.extra if own else {}) | {HAS_ASKED: True}
        prompt = {"reason": "permission", "asks": _asked_in(details), "extra": extra}
    record.update(AGENT, event["session_id"], pid, state="blocked", **prompt, **_place_of(event))


def _asked_in(details: Mapping[str, Any]) -> str | None:
    if details.get("type") == "mcp":
        return f"{details.get('serverName')}/{details.get('toolName')}"
    texts = (details.get(key) for key in ("command", "filePath", "prompt", "title"))
    return next((each for each in texts if each and isinstance(each, str)), None)


def _place_of(event: Mapping[str, Any]) -> dict[str, Any]:
    return {"path": event.get("transcript_path") or None, "cwd": event.get("cwd")}


def _open_record(session_id: str, pid: int) -> record.PresenceRecord | None:
    return next((each for each in _open_records(pid) if each.session == session_id), None)


def _open_records(pid: int) -> Iterator[record.PresenceRecord]:
    process = kernel.start_ticks(pid), kernel.pid_namespace()
    for path in glob.glob(f"{glob.escape(record.folder_of(AGENT))}/*.{pid}.json"):
        found = record.read(path)
        is_its = found and (found.start_ticks, found.pid_namespace) == process
        if found and is_its and found.state != "closed":
            yield found


def _is_headless(command: Command, pid: int) -> bool:
    """A prompt that comes through a pipe makes a headless run too. Only Linux shows that."""
    if not _SERVES_MANY.isdisjoint(command.arguments):
        return False
    has_terminal = (kernel.open_file(pid, 0) or "/dev/tty").startswith(("/dev/pts/", "/dev/tty"))
    return command.is_headless or not has_terminal
