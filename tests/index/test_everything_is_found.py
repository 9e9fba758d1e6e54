"""Every text in every recording is in the index, or is left out for a reason that is named."""

import re
import shutil
from contextlib import closing

import apsw
import pytest
from index.asking import page
from index.left_out import ONLY_HERE, reason_for
from index.strings import strings_below
from providers.recorded import RECORDINGS
from providers.samples import SAMPLES, Sample

from watchd.index.storage.tokens import tokens_of
from watchd.masking import mask

FOLDERS = sorted(
    path.parent
    for pattern in ("recordings/*/*/expected.json", "cases/*/*/case.json")
    for path in RECORDINGS.parent.glob(pattern)
)
TAG = re.compile(r"</?[A-Za-z][\w -]*(?:=[^>]*)?>")


def words_of(text):
    return f" {' '.join(tokens_of(TAG.sub(' ', text)))} "


def indexed(box, engine):
    """All that the index shows of all its sessions."""
    assert "incomplete" not in engine.call("sync")
    with closing(apsw.Connection(str(box.state / "index/index.db"))) as db:
        names = db.execute("SELECT name FROM sources WHERE NOT is_memory").fetchall()
    for (session_id,) in names:  # A list would leave out those that have no prose.
        shown = page(engine, session_id, tools=True)
        yield from filter(None, map(shown["session"].get, ("title", "cwd")))
        yield from (message["text"] for message in shown["messages"])


def missing(box, engine, strings):
    """By line, since a wrapper around a text may have been taken off."""
    known = "".join(map(words_of, indexed(box, engine))).replace("  ", " ")
    return {
        (path, line[:200])
        for path, text in strings
        if not reason_for(path, text)
        for part in TAG.split(text)
        for line in part.splitlines()
        if words_of(line).strip()
        and words_of(mask(line)) not in known
        and not reason_for(path, line)
    }


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_text_is_indexed_or_left_out_for_a_reason(box, engine, folder):
    if (name := f"{folder.parent.name}/{folder.name}") in SAMPLES:
        Sample(name).lay_out(box)
    else:
        shutil.copytree(folder / "home", box.home, dirs_exist_ok=True)
    strings = list(strings_below(box.home))
    assert strings
    left = missing(box, engine, strings)
    known = [
        x for start, lines in ONLY_HERE.items() if folder.name.startswith(start) for x in lines
    ]
    assert {(path, line) for path, line in left if line not in known} == set()


def test_a_text_in_a_new_field_is_noticed(box, engine):
    shutil.copytree(RECORDINGS / "claude/plain/home", box.home, dirs_exist_ok=True)
    with next(box.home.glob(".claude/projects/*/*.jsonl")).open("a") as transcript:
        transcript.write('{"type": "user", "whisper": "Mind the gecko."}\n')
    assert missing(box, engine, list(strings_below(box.home))) == {
        ("<user>.whisper", "Mind the gecko.")
    }
