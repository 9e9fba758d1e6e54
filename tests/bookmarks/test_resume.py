"""The command that resumes a session."""

import json
import shutil
import sys

import pytest
from bookmarks.shelves import add_subagent, configure
from harness import ClaudeActor

from watchd.errors import InvalidArgument, NotFound


def test_flags_and_a_prompt_come_from_the_settings(box, engine, claude, codex):
    configure(box, '[resume]\nprompt = "-Go on."\nflags.codex = ["-m", "big"]\n')
    commands = [
        engine.call("resume", session=each.turn().id, fork=True)["command"]
        for each in (claude, codex)
    ]
    assert commands == [
        ["claude", "--resume", claude.id, "--fork-session", "--", "-Go on."],
        ["codex", "fork", codex.id, "-m", "big", "--", "-Go on."],
    ]
    configure(box, '[resume]\nflags.codex = "-m big"\n')
    with pytest.raises(InvalidArgument, match=r"resume\.flags in .*config\.toml"):
        engine.call("resume", session=codex.id)


def test_the_agent_is_told_of_the_folder_that_has_the_session(box, engine, claude):
    work = ClaudeActor(box, root=box.home / "work").turn()
    env = {"CLAUDE_CONFIG_DIR": str(work.root)}
    assert engine.call("resume", env, session=work.id)["command"][0] == "claude"
    assert engine.call("resume", session=work.id)["command"][1].endswith(f"={work.root}")
    assert engine.call("resume", env, session=claude.turn().id)["command"][1] == "-u"


def test_a_subagent_resumes_as_its_parent_and_a_live_one_warns(engine, claude):
    subagent = add_subagent(claude.turn().launch())
    found = engine.call("resume", session=subagent.stem)
    assert (found["session_id"], "With fork" in found["warnings"][0]) == (claude.id, True)


def test_a_session_with_a_file_missing_warns(engine, codex):
    first = codex.turn().path
    codex.new_rollout()
    engine.call("bookmark_save", session=codex.turn().id)
    first.unlink()
    assert "bookmark restore" in engine.call("resume", session=codex.id)["warnings"][0]


def test_what_is_gone_is_explained(box, engine, other):
    claude = ClaudeActor(box, cwd=other).turn()
    engine.call("sync")
    other.rmdir()
    with pytest.raises(NotFound, match=r"other', is gone.*bookmark save.*bookmark export"):
        engine.call("resume", session=claude.id)
    claude.path.unlink()
    with pytest.raises(NotFound, match="no transcript and no bookmark"):
        engine.call("resume", session=claude.id)


def test_an_id_never_becomes_an_option(box, engine):
    claude = ClaudeActor(box, "--dangerous").turn()
    with pytest.raises(InvalidArgument, match="for an option"):
        engine.call("resume", session=claude.id)


def test_it_restores_when_told_to_and_becomes_the_agent(box, engine, claude, other):
    engine.call("bookmark_save", session=claude.turn().id)
    claude.path.unlink()
    env = {"PATH": str(other), "CCWATCH_NO_DAEMON": "1"}
    assert "bookmark restore" in box.error("resume", claude.id, env=env)["message"]
    assert "on your PATH" in box.error("resume", claude.id, "--restore", env=env)["message"]

    script = "import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]])); sys.exit(7)"
    (program := other / "claude").write_text(f"#!{sys.executable}\n{script}\n")
    program.chmod(0o700)
    done = box.run("resume", claude.id, env=env, cwd=other)
    assert (json.loads(done.stdout), done.returncode) == ([claude.cwd, "--resume", claude.id], 7)


@pytest.mark.parametrize(
    ("flags", "typed", "code"),
    [([], "\n", 1), ([], "y\n", 7), (["--force"], "", 7), (["--fork"], "", 7)],
)
def test_a_terminal_asks_before_resuming_a_session_that_is_open(
    box, claude, other, flags, typed, code
):
    (program := other / "claude").write_text("#!/bin/sh\nexit 7\n")
    program.chmod(0o700)
    claude.launch().turn()
    ended, shown = box.on_a_terminal(
        "resume", claude.id, *flags, typed=typed, env={"PATH": str(other)}
    )
    assert (ended, "Resume it anyway?" in shown) == (code, bool(typed))


def test_a_restored_subagent_whose_directory_is_gone_names_its_parent_to_move(box, engine, claude):
    subagent = add_subagent(claude.turn())
    engine.call("bookmark_save", session=subagent.stem)
    shutil.rmtree(box.cwd)

    [warning] = engine.call("bookmark_restore", session=subagent.stem)["warnings"]

    assert f"bookmark save {claude.id}` and then `ccwatch bookmark export {claude.id} " in warning
