"""The real agents take up a session that was restored or exported, and the model gets its past."""

import json
import os
import re
import shlex
import shutil

import pytest
from bookmarks.shelves import install, start_killer
from live.steps import sessions_of
from rig import Terminal, until

PAST = "The password is in the teapot."
OPENING = f"Remember this. [[sh true]] [[say {PAST}]]"
QUESTION = "Where is it? [[say Still there.]]"


@pytest.fixture
def on_path(world, agent):
    (world.root / "bin" / agent.name).symlink_to(agent.binary)


@pytest.fixture
def session(world, box, agent, on_path):
    agent.headless(OPENING).communicate(timeout=90)
    (session_id,) = sessions_of(agent)
    box.json("bookmark", "save", "--json")
    return session_id


@pytest.fixture
def other(world, agent):
    """A second project, which the agent trusts."""
    (directory := world.root / "other project é").mkdir()
    if agent.name == "codex":
        agent.settings["projects"][str(directory)] = {"trust_level": "trusted"}
    else:
        agent.configure()
        state = json.loads((path := world.home / ".claude.json").read_text())
        state["projects"][str(directory)] = {"hasTrustDialogAccepted": True}
        path.write_text(json.dumps(state))
    return directory


def lose_transcripts(agent):
    for path in agent.transcripts():
        path.unlink()


def resume(world, agent, *args, prompt=QUESTION):
    """`ccwatch resume` in a terminal, with a resume prompt."""
    agent.configure()
    (world.home / ".ccwatch" / "config.toml").write_text(f'[resume]\nprompt = "{prompt}"\n')
    return Terminal(world, ["ccwatch", "resume", *args], agent.env)


def history_sent(world, terminal):
    terminal.see("Still there.")
    request = world.requested(QUESTION)
    return json.dumps(request.body.get("messages") or request.body["input"], ensure_ascii=False)


def test_a_restored_session_resumes_with_its_history(world, box, agent, session):
    lose_transcripts(agent)
    terminal = resume(world, agent, session)
    terminal.see("Restore it?")
    terminal.press("Enter")
    assert history_sent(world, terminal).count(PAST) >= 2  # The script, and the reply.
    assert sessions_of(agent) == [session]


@pytest.mark.parametrize("new_id", [True, False], ids=["new-id", "same-id"])
def test_an_exported_session_resumes_in_the_other_directory(
    world, box, agent, session, other, new_id
):
    before = {path: path.read_bytes() for path in agent.transcripts() if new_id}
    if not new_id:
        lose_transcripts(agent)
    done = box.json("bookmark", "export", session, other, "--json", *["--new-id"] * new_id)
    assert shlex.split(done["resume_command"])[:2] == ["cd", str(other)]

    terminal = resume(world, agent, done["session_id"])
    if "warnings" in done:
        terminal.asked("Use current directory")
        terminal.press("Down", "Enter")
    sent = history_sent(world, terminal)
    assert sent.count(PAST) >= 2
    told = re.findall(r"(?:<cwd>|Primary working directory: )([^<\\]+)", sent)
    assert set(told) == {str(other)}
    assert os.readlink(f"/proc/{terminal.pid}/cwd") == str(other)
    until(lambda: "Still there." in box.run("show", done["session_id"]).stdout, "the new turn")
    assert set(sessions_of(agent)) == {session, done["session_id"]}
    assert {path: path.read_bytes() for path in before} == before


def test_an_export_with_a_subagent_resumes_and_knows_only_its_own(
    world, box, agent, other, on_path
):
    def subagents():
        found = box.json("list", "--json")["sessions"]
        return {x["parent_id"]: x["session_id"] for x in found if "parent_id" in x}

    child = "Look. [[sh echo walrus]] [[say Looked.]]"
    terminal = agent.interactive()
    terminal.send(f"Delegate. [[agent {child}]] [[say {PAST}]]")
    world.replied(child, 1)
    [(session, old)] = until(subagents, "the subagent").items()
    box.json("wait", "on", session, "--until", "idle")
    terminal.kill()
    box.json("bookmark", "save", session, "--json")
    copy = box.json("bookmark", "export", session, other, "--new-id", "--json")["session_id"]

    new = subagents()[copy]
    sent = history_sent(world, resume(world, agent, copy))
    assert (sent.count(PAST) >= 2, old.removeprefix("agent-") in sent) == (True, False)
    assert new.removeprefix("agent-") in sent
    for each in (old, new):
        assert "command: echo walrus" in box.run("show", each, "--tools").stdout.replace(
            "cmd", "command"
        )


def test_a_fork_leaves_the_session_and_has_its_history(world, box, agent, session):
    assert history_sent(world, resume(world, agent, session, "--fork")).count(PAST) >= 2
    until(lambda: len(set(sessions_of(agent))) == 2, "the fork's transcript")
    assert QUESTION not in box.run("show", session).stdout


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
@pytest.mark.parametrize("way", ["restore", "export"])
def test_a_forked_and_rewound_thread_keeps_its_earlier_rollouts(
    world, box, agent, session, other, way
):
    terminal = resume(world, agent, session, "--fork", prompt="Also. [[say Kept in the fork.]]")
    world.replied("Also. [[say Kept in the fork.]]")
    terminal.send(dropped := "Oops. [[say Dropped by the rewind.]]")
    world.replied(dropped)
    (fork,) = set(sessions_of(agent)) - {session}
    box.json("wait", "on", fork, "--until", "idle")
    terminal.press("Escape", "Escape", "Enter")
    until(lambda: len(agent.transcripts()) == 3, "the rewind's rollout")
    until(lambda: terminal.screen().count("Dropped by") == 1, "the prompt back in the editor")
    terminal.kill()
    agent.headless("Instead. [[say After the rewind.]]", "resume", fork).communicate(timeout=90)

    box.json("bookmark", "save", fork, "--json")
    lose_transcripts(agent)
    arguments = (other, "--new-id") if way == "export" else ()
    done = box.json("bookmark", way, fork, *arguments, "--json")
    sent = history_sent(world, resume(world, agent, done["session_id"]))
    assert all(each in sent for each in (PAST, "Kept in the fork.", "After the rewind."))
    assert "Dropped by the rewind." not in sent


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_codex_takes_no_half_restored_thread_for_a_whole_one(world, box, agent):
    install(box, "codex/rewind-twice")
    box.env = box.env | {"CCWATCH_NO_DAEMON": "1"}  # A daemon would finish it before Codex looks.
    agent.mcp_servers.clear()  # None can start in the recording's directory, which is gone.
    (thread,) = {each["session_id"] for each in box.json("list", "--json")["sessions"]}
    box.json("bookmark", "save", thread, "--json")
    killed_at = start_killer(box)
    for linked in (1, 2):
        shutil.rmtree(world.home / ".codex/sessions")
        assert killed_at(linked + 1, "bookmark_restore", counting=["link"], session=thread)
        refusal, _ = agent.headless(QUESTION, "resume", thread).communicate(timeout=90)
        assert ("missing source rollout" in refusal, len(agent.transcripts())) == (True, linked)

    box.json("bookmark", "list", "--json")
    assert agent.headless(QUESTION, "resume", thread).wait(90) == 0
    sent = json.dumps(world.requested(QUESTION).body["input"])
    assert ("port 8080" in sent, "None yet." in sent, "SQLite." in sent) == (True, True, False)


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_an_export_tells_the_model_where_a_long_result_now_lies(world, box, agent, other, on_path):
    agent.headless("Count. [[sh seq 30000]] [[say Counted.]]").communicate(timeout=90)
    session = box.json("bookmark", "save", "--json")["session_id"]
    done = box.json("bookmark", "export", session, other, "--new-id", "--json")
    sent = history_sent(world, resume(world, agent, done["session_id"]))
    (told,) = set(re.findall(r"/[^ ]*/tool-results/[\w.]+", sent))
    assert told in done["files"]
