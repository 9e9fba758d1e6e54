"""A save or a restore is killed at each of its steps on the disk in turn."""

import json
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import pytest
from library.shelves import add_subagent, files_in


@pytest.fixture
def killed_at(box):
    killer = box.start_program([sys.executable, str(Path(__file__).with_name("killer.py"))])

    def run(step, method, **params):
        killer.process.stdin.write(json.dumps([step, method, params]).encode() + b"\n")
        killer.process.stdin.flush()
        code = killer.result()
        assert code in (0, -signal.SIGKILL)
        return code != 0

    return run


def saved(engine, claude):
    shown = engine.call("bookmark", session=claude.id)
    files = files_in(folder := Path(shown["saved_in"]))
    return shown["message_count"], {"/" / x.relative_to(folder): files[x] for x in files}


def test_a_killed_save_leaves_the_old_bookmark_or_the_new(box, engine, claude, killed_at):
    subagent = add_subagent(claude.turn())
    engine.call("save_bookmark", session=claude.id)
    old, outcomes = saved(engine, claude), set()
    shutil.copytree(box.state, before := box.home / "before")
    claude.turn()
    subagent.write_bytes(subagent.read_bytes() * 2)
    new = 4, files_in(claude.root)

    for step in count(1):
        shutil.rmtree(box.state)
        shutil.copytree(before, box.state)
        engine.restart()
        if not killed_at(step, "save_bookmark", session=claude.id):
            break
        state = saved(engine, claude)
        assert state in (old, new)
        outcomes.add(state == new)
        engine.call("save_bookmark", session=claude.id)
        assert saved(engine, claude) == new
        assert len(files_in(box.state / "library")) == 2
    assert outcomes == {False, True}


def test_a_killed_restore_leaves_no_session_or_the_whole_one(engine, claude, killed_at):
    add_subagent(claude.turn())
    engine.call("save_bookmark", session=claude.id)
    whole, outcomes = files_in(claude.root), set()

    for step in count(1):
        shutil.rmtree(claude.root)
        if not killed_at(step, "restore_bookmark", session=claude.id):
            break
        seen = {x: data for x, data in files_in(claude.root).items() if x.name[0] != "."}
        assert seen == whole if claude.path in seen else seen.items() <= whole.items()
        outcomes.add(claude.path in seen)
        engine.call("restore_bookmark", session=claude.id)
        assert files_in(claude.root) == whole
    assert outcomes == {False, True}
