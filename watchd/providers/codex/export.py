"""The rollouts that make a Codex thread, and the one file that they become when it is moved."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from watchd import next_steps
from watchd.errors import Unavailable
from watchd.providers.base import Provider
from watchd.providers.codex import records
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import leading_records
from watchd.providers.parts.files import OutputFile, SessionFiles, lines_of
from watchd.providers.rewriting import Relocation, rename_ids, rewrite_lines
from watchd.tail.blobs import COMPRESSED_SUFFIX

_ID_CHARACTERS = 36
_ORDINAL = re.compile(rb'(?<="ordinal":)[0-9]+')


class _Stretch(NamedTuple):
    path: str
    #: None for all of it.
    length: int | None = None


class CodexFiles(SessionFiles[Provider]):
    """A thread is all its rollouts, its subagents', and those that they continue."""

    always_moves = True
    same_id_caveat = (
        "Codex may remember the old directory for this id, and ask which to use: choose the "
        "current one."
    )

    def companions(self, session_id: str) -> Iterator[str]:
        """Threads go whole, since Codex takes an early rollout that is alone for all there is."""
        threads = self._family(session_id)
        for thread_id in threads:
            for path in self.provider.files[thread_id]:
                yield path
                forebears = {self.provider.session_at(each.path) for each in self._history(path)}
                threads += [each for each in forebears if each and each not in threads]

    def in_order_of_arrival(self, paths: Iterable[str]) -> list[str]:
        """The newest first. Codex resumes the newest that it finds and remembers that one for
        good, but refuses it while a rollout that it continues is missing.
        """
        return sorted(paths, key=_recency, reverse=True)

    def slot_of(self, path: str) -> str:
        return os.path.basename(super().slot_of(path))

    def relocate(self, session_id: str, move: Relocation, root: str) -> list[OutputFile]:
        """A later rollout points at a byte of an earlier one, which a rewrite would shift."""
        family = self._family(session_id)
        ids = {thread_id: move.id_for(thread_id) for thread_id in family}
        subagents = {thread_id: ids[thread_id] for thread_id in family[1:]}
        outputs = (self._join(thread_id, move, ids, root) for thread_id in family)
        return [OutputFile(path, rename_ids(lines, subagents)) for path, lines in outputs]

    def _join(
        self, thread_id: str, move: Relocation, ids: Mapping[str, str], root: str
    ) -> OutputFile:
        paths = self.provider.files[thread_id]
        history = self._history(max(paths, key=_recency))
        if _meta_of(history[0].path).history_base:
            raise Unavailable(
                f"Thread {thread_id} continues a rollout that was gone when it was saved, so it "
                f"cannot be moved. {next_steps.RESTORE()}"
            )
        forebears = {str(_meta_of(each.path).id): ids[thread_id] for each in history}
        begun = _begun(min(paths, key=_recency))
        name = f"rollout-{time.strftime('%Y-%m-%dT%H-%M-%S', begun)}-{ids[thread_id]}.jsonl"
        path = os.path.join(root, "sessions", time.strftime("%Y/%m/%d", begun), name)
        return OutputFile(path, rewrite_lines(_lines_in(history), move, {**ids, **forebears}))

    def _family(self, session_id: str) -> list[str]:
        """The thread, and its subagents to any depth."""
        children = defaultdict(list)
        for thread_id, paths in self.provider.files.items():
            # Ids begin with the time, so only the later ones need a look.
            if thread_id[:13] >= session_id[:13] and thread_id != session_id:
                meta = _meta_of(paths[0])
                spawner = dig(meta.source, "subagent", "thread_spawn", "parent_thread_id")
                children[str(meta.parent_thread_id or spawner)].append(thread_id)
        family = [session_id]
        for thread_id in family:
            family += children.pop(thread_id, ())
        return family

    def _history(self, path: str) -> list[_Stretch]:
        """The rollout, after those that it continues by a rewind or a fork."""
        history = [_Stretch(path)]
        while base := _meta_of(history[0].path).history_base:
            earlier = self._rollouts.get(str(dig(base, "thread_id")))
            if earlier is None or any(earlier == each.path for each in history):
                break
            length = dig(base, "end_byte_offset")
            history.insert(0, _Stretch(earlier, length if isinstance(length, int) else None))
        return history

    @cached_property
    def _rollouts(self) -> dict[str, str]:
        return {_last_id(path): path for paths in self.provider.files.values() for path in paths}


def _last_id(path: str) -> str:
    return path.removesuffix(COMPRESSED_SUFFIX).removesuffix(".jsonl")[-_ID_CHARACTERS:]


def _recency(path: str) -> tuple[bool, str]:
    return "_" in os.path.basename(path), _last_id(path)


def _begun(path: str) -> time.struct_time:
    with suppress(ValueError):
        return time.strptime(os.path.basename(path)[:27], "rollout-%Y-%m-%dT%H-%M-%S")
    return time.localtime(os.path.getmtime(path))


def _meta_of(path: str) -> records.Payload:
    with suppress(OSError):
        for record in leading_records(path, records.parse, 1):
            if record.type == "session_meta" and isinstance(record.payload, records.Payload):
                return record.payload
    return records.Payload()


def _lines_in(history: list[_Stretch]) -> Iterator[bytes]:
    """Codex reads back only as far as a thread's last ``session_meta``, so the later ones go."""
    yield from islice(lines_of(history[0].path), 1)
    for dropped, stretch in enumerate(history):
        for line in islice(lines_of(*stretch), 1, None):
            if dropped and (found := _ORDINAL.search(line)):
                line = _ORDINAL.sub(b"%d" % (int(found[0]) - dropped), line, count=1)
            yield line
