"""Cursor takes its end mark back, and its CLI moves from one root blob to the next."""

import re
import sqlite3
from contextlib import closing

from providers.samples import append_in_pieces, copy_home


def lay_out(sample, box):
    copy_home(sample, box)
    move_into(sample, box)


def move_into(sample, box):
    """A project's folder tells only a directory that exists, which the recorded one does not."""
    for project in box.home.glob(".cursor/projects/*"):
        project.rename(project.with_name(slug_of(box.cwd)))
    for session in sample.sessions:
        if not any(box.home.glob(f".cursor/chats/*/{session['id']}")):
            session["cwd"] = str(box.cwd)


def slug_of(directory):
    return re.sub("[^A-Za-z0-9]+", "-", str(directory)).strip("-")


def grow(sample, box):
    file = sample.sessions[0]["file"]
    target = box.home / file.removeprefix("home/")
    if snapshots := sorted(sample.folder.glob("snapshots/*")):
        copy_home(sample, box, without=[sample.folder / file])
        yield from rewrite(target, [path.read_bytes() for path in snapshots])
    elif file.endswith(".db"):
        copy_home(sample, box)
        yield from change_roots(target)
    else:
        yield from append_in_pieces(sample, box)


def rewrite(path, versions):
    """From the first line that differs, which is cut off before anything takes its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    before = b""
    for version in versions:
        kept = len(before)
        while not version.startswith(before[:kept]):
            kept = before.rfind(b"\n", 0, kept - 1) + 1
        for length in (kept, (kept + len(version)) // 2, len(version)):
            path.write_bytes(version[:length])
            yield
        before = version


def change_roots(path):
    """The root lists one more message at a time. Each takes 34 bytes at its front."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous=OFF")
        (meta,) = database.execute("SELECT value FROM meta").fetchone()
        blobs = database.execute("SELECT id, data FROM blobs").fetchall()
        root_id, root = next(blob for blob in blobs if blob[0].encode().hex() in meta.lower())
        for length in range(0, len(re.match(rb"(?s)(\n .{32})*", root)[0]) + 1, 34):
            earlier = f"{length:064x}"
            database.execute("INSERT INTO blobs VALUES (?, ?)", (earlier, root[:length]))
            pointing = meta.lower().replace(root_id.encode().hex(), earlier.encode().hex())
            database.execute("UPDATE meta SET value = ?", (pointing,))
            yield
        database.execute("UPDATE meta SET value = ?", (meta,))
        yield
