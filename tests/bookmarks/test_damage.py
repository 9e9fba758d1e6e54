"""Saved files that have changed, files that were never saved, and a full disk."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bookmarks.shelves import add_subagent, files_in, said
from campaign.world import can_confine, confined
from harness.box import CCWATCH
from harness.conditions import NO_DAEMON

from watchd.errors import Unavailable

DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:-3])),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"walrus", b"walnut")),
    "grown": lambda path: path.write_bytes(path.read_bytes() + b"{}\n"),
    "deleted": Path.unlink,
}


def save(engine, agent):
    """Gives the folder of the saved files."""
    engine.call("bookmark_save", session=agent.id)
    return Path(engine.call("bookmark_show", session=agent.id)["saved_in"])


def copy_of(path, folder):
    return Path(f"{folder}{path}")


def verdict(box):
    findings = json.loads(box.run("doctor", "--json").stdout)["findings"]
    [found] = [each for each in findings if each["check"] == "library"]
    return found


def drop_digests(folder):
    """As version 0.1.0 left it."""
    folder.with_suffix(".json").unlink()


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_told_and_never_restored(box, engine, claude, other, damage):
    whole = claude.turn("heron").turn("walrus").path.read_bytes()
    saved = copy_of(claude.path, save(engine, claude))
    claude.path.unlink()
    DAMAGES[damage](saved)

    assert f"is damaged: {saved} " in verdict(box)["message"]
    for method, params in {"restore": {}, "export": {"directory": str(other)}}.items():
        with pytest.raises(Unavailable, match="is damaged"):
            engine.call(f"bookmark_{method}", session=claude.id, **params)
    assert not list(claude.root.rglob("*.jsonl"))

    claude.path.write_bytes(whole)
    assert copy_of(claude.path, save(engine, claude)).read_bytes() == whole
    assert verdict(box)["level"] == "ok"


def test_a_damaged_subagent_is_left_out_and_saving_again_does_not_hide_it(box, engine, claude):
    subagent = add_subagent(claude.turn("walrus"))
    copy_of(subagent, save(engine, claude)).write_bytes(b"")
    shutil.rmtree(claude.path.parent)

    done = engine.call("bookmark_restore", session=claude.id)
    assert (done["restored"], "is damaged" in done["warnings"][0]) == ([str(claude.path)], True)
    assert "is damaged" in engine.call("bookmark_save", session=claude.id)["warnings"][0]
    assert verdict(box)["level"] == "problem"


def test_reading_a_damaged_copy_says_so_and_has_the_indexed_prose(engine, claude):
    saved = copy_of(claude.turn("walrus").path, save(engine, claude))
    before = said(engine, claude.id)
    claude.path.unlink()
    saved.write_bytes(b"")
    shown = engine.call("show", session=claude.id, tools=True)
    assert [each["text"] for each in shown["messages"]] == before
    assert "is damaged" in shown["warnings"][0]


@pytest.mark.parametrize("has_digests", [True, False])
def test_only_what_was_saved_is_restored_or_exported(box, engine, claude, other, has_digests):
    subagent = add_subagent(claude.turn())
    folder, whole = save(engine, claude), files_in(claude.root)
    if not has_digests:
        drop_digests(folder)
    for each in [box.state / "library", *(x for x in box.state.glob("library/**/") if x.is_dir())]:
        (each / ".DS_Store").write_text("stray")
    (folder / "notes.txt").write_text("stray")
    folder.with_name("7").write_text("stray")
    copy_of(claude.path.with_name("notes.txt"), folder).write_text("stray")
    shutil.rmtree(claude.path.parent)

    restored = engine.call("bookmark_restore", session=claude.id)["restored"]
    assert (set(restored), files_in(claude.root)) == ({str(claude.path), str(subagent)}, whole)
    done = engine.call("bookmark_export", session=claude.id, directory=str(other), new_id=True)
    assert len(done["files"]) == 2
    assert len(files_in(save(engine, claude))) == 2


def test_an_old_bookmark_gets_digests_unless_it_has_lost_messages(box, engine, claude, codex):
    folders = [save(engine, each.turn("heron").turn("walrus")) for each in (claude, codex)]
    for agent, folder in zip((claude, codex), folders, strict=True):
        drop_digests(folder)
        agent.path.unlink()
    DAMAGES["emptied"](copy_of(codex.path, folders[1]))
    engine.call("sync")
    DAMAGES["changed"](copy_of(claude.path, folders[0]))

    for agent in (claude, codex):
        with pytest.raises(Unavailable, match="is damaged"):
            engine.call("bookmark_restore", session=agent.id)
    assert box.run("doctor").stdout.count("is damaged") == 2


ON_A_FULL_DISK = """
import os, subprocess, sys
state, session, *ccwatch = sys.argv[1:]
os.makedirs(state, exist_ok=True)
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=700", "tmpfs", state], check=True)
subprocess.run([*ccwatch, "bookmark", "save", session], check=True, capture_output=True)
assert subprocess.run(["cp", "/dev/zero", f"{state}/filler"], capture_output=True).returncode
subprocess.run([*ccwatch, "bookmark", "delete", session, "--purge"], check=True, stdout=sys.stderr)
subprocess.run([*ccwatch, "bookmark", "list", "--json"], check=True)
assert not os.listdir(f"{state}/library")
"""


@pytest.mark.skipif(not can_confine(), reason="A small file system needs a user namespace")
@pytest.mark.parametrize("env", [NO_DAEMON, {}], ids=["no daemon", "daemon"])
def test_a_purge_works_on_a_full_disk(box, claude, env):
    command = [sys.executable, "-c", ON_A_FULL_DISK, str(box.state), claude.turn().id, str(CCWATCH)]
    done = subprocess.run(confined(command), env=box.env | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["bookmarks"] == []
