"""Copying the threads that have changed on Amp's server."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from watchd.providers.amp import command
from watchd.providers.amp.command import Failed
from watchd.providers.amp.threads import THREAD_ID, is_at_work, thread_in
from watchd.providers.fetching import Fetched
from watchd.providers.kit.decoding import dig, text_of
from watchd.system import kernel
from watchd.tail.records import embedded_json, object_in

PAGE = 100
_FAILURES_IN_A_ROW = 5
_TIMEOUTS = 2


def fetch(root: Path, *, force: bool = False) -> Fetched:
    copier = _Copier(root)
    problems = copier.problems
    try:
        copier.run(force=force)
    except OSError as error:
        why = error.strerror
        problems.append(f"Cannot write to {root}: {why}. Put that right, and sync again.")
    if not problems:
        return Fetched(copier.copied, [])
    others = f" {len(problems) - 1} more went wrong." if len(problems) > 1 else ""
    return Fetched(copier.copied, [f"Amp's threads are not all up to date: {problems[-1]}{others}"])


class _Copier:
    def __init__(self, root: Path) -> None:
        self.copied = 0
        self.problems: list[str] = []
        self._folder = root / "threads"
        self._record = root / "listed.json"
        #: What the list said of each thread when it was copied.
        self._stamps: dict[str, object] = {}
        with suppress(OSError):
            self._stamps = object_in(self._record.read_bytes()) or {}
        #: Those that failed last time go last, so that they cannot keep the others out.
        self._failed = {key for key, stamp in self._stamps.items() if stamp is False}

    def run(self, *, force: bool) -> None:
        listed: dict[str, object] = {}
        try:
            listed.update(_list_threads())
        except Failed as failure:  # The pages before it are still good.
            self.problems.append(str(failure))
        stale = {
            key: stamp
            for key, stamp in listed.items()
            if force or not stamp or stamp != self._stamps.get(key) or not self._path(key).exists()
        }
        if not stale:
            return
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._copy_all(stale)
        finally:
            _replace(self._record, json.dumps(self._stamps).encode())

    def _copy_all(self, stale: dict[str, object]) -> None:
        failures = timeouts = 0
        for thread_id in sorted(stale, key=self._failed.__contains__):
            try:
                self._copy(thread_id, stale[thread_id])
                failures = 0
            except Failed as failure:
                self.problems.append(str(failure))
                self._stamps[thread_id] = False
                failures += 1
                timeouts += 1 if failure.slow else 0
                if failure.hopeless or failures == _FAILURES_IN_A_ROW or timeouts == _TIMEOUTS:
                    return

    def _copy(self, thread_id: str, stamp: object) -> None:
        data = command.run("threads", "export", thread_id)
        if (thread := thread_in(data)) is None or thread["id"] != thread_id:
            raise Failed(
                f"`amp threads export {thread_id}` did not print that whole thread. "
                "Update Amp, and run `ccwatch sync` again."
            )
        path = self._path(thread_id)
        if not (path.exists() and path.read_bytes() == data):
            _replace(path, data)
            self.copied += 1
        # A reply can finish without any change to the number of messages.
        self._stamps[thread_id] = None if is_at_work(thread) else stamp

    def _path(self, thread_id: str) -> Path:
        return self._folder / f"{thread_id}.json"


def _list_threads() -> Iterator[tuple[str, object]]:
    """Each thread's id, with what changes when it does; None if the list does not say."""
    seen: set[str] = set()
    offset = 0
    while True:
        paging = "--limit", str(PAGE), "--offset", str(offset)
        printed = command.run("threads", "list", "--json", "--include-archived", *paging)
        if not isinstance(page := embedded_json(printed.decode("utf-8-sig", "replace")), list):
            raise Failed(
                "`amp threads list --json` did not print a list. "
                "Run it yourself to see why: Amp may need an update, or `amp login`."
            )
        known = len(seen)
        for item in page:
            # The id becomes a file's name and an argument.
            if THREAD_ID.fullmatch(key := text_of(dig(item, "id"))) and key not in seen:
                seen.add(key)
                stamp = [item.get("updated") or item.get("updatedAt"), item.get("messageCount")]
                yield key, stamp if any(stamp) else None
        if len(page) < PAGE or len(seen) == known:
            return
        offset += len(page)


def _replace(path: Path, data: bytes) -> None:
    with NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        try:
            file.write(data)
            file.flush()
            kernel.sync(file.fileno())
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)
