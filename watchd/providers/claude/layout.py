"""How Claude Code names a session's files, and quick looks into them."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from watchd.providers.claude import records
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import json_in, leading_records, newest_write
from watchd.tail.records import embedded_json

#: How a subagent's id, and the name of its file, begin.
SUBAGENT = "agent-"
SIDE_FOLDER = "/tool-results"
_CLOSE_SECONDS = 2.0
_TAIL_BYTES = 256 << 10


def subagent_files(transcripts: Iterable[str]) -> Iterator[str]:
    for path in transcripts:
        folder = glob.escape(path.removesuffix(".jsonl"))
        yield from glob.glob(f"{folder}/subagents/**/{SUBAGENT}*.jsonl", recursive=True)


def side_files_in(folders: Iterable[str]) -> Iterator[tuple[bytes, int]]:
    for folder in (each for each in folders if each.endswith(SIDE_FOLDER)):
        with suppress(OSError), os.scandir(os.fsencode(folder)) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield entry.path, entry.stat(follow_symlinks=False).st_ctime_ns


def sessions_naming(
    side_files: Collection[bytes], transcripts: Mapping[str, Iterable[str]]
) -> Iterator[str]:
    """A fork names its original's side files, so all of the project's transcripts are read."""
    projects, names = set(), set()
    for path in side_files:
        folder = os.fsdecode(path).rpartition(SIDE_FOLDER)[0]
        # Claude Code's daily removal of old sessions must not cost all that reading.
        if os.path.exists(path) or os.path.exists(f"{folder}.jsonl"):
            projects.add(f"{os.path.dirname(folder)}/")
            names.add(re.escape(os.path.basename(path)))
    naming = re.compile(b"%s/(?:%s)" % (SIDE_FOLDER.encode(), b"|".join(names)))
    for session_id, paths in transcripts.items() if names else ():
        for transcript in filter(os.path.isfile, (x for x in paths if x.startswith((*projects,)))):
            with suppress(OSError), open(transcript, "rb") as lines:
                if any(map(naming.search, lines)):
                    yield session_id


def session_id_of(path: str) -> str | None:
    return os.path.basename(path).removesuffix(".jsonl") if path.endswith(".jsonl") else None


def subagent_id_of(path: str) -> str | None:
    return session_id_of(path) if os.path.basename(path).startswith(SUBAGENT) else None


def meta_file_of(subagent_path: str) -> str:
    return subagent_path.removesuffix(".jsonl") + ".meta.json"


def is_finished(subagent_path: str) -> bool:
    meta = meta_file_of(subagent_path)
    # A subagent that is given more work may keep its old `finished`.
    current = newest_write([meta]) > newest_write([subagent_path]) - _CLOSE_SECONDS
    return current and dig(json_in(meta), "finished") is True


def head_of(path: str, count: int) -> list[records.Record]:
    return leading_records(path, records.parse, count)


def tail_of(path: str) -> bytes:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read()
    return b""


def given_name(path: str) -> object:
    """Claude Code writes a name again whenever it leaves a session, so the tail has it."""
    tail = tail_of(path)
    if (at := tail.rfind(b'"customTitle"')) < 0:
        return None
    line = tail[tail.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
    return dig(embedded_json(line.decode(errors="replace")), "customTitle")
