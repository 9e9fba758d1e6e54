import os
import pty
import subprocess

from harness import ClaudeActor, CodexActor, until
from harness.app_server import AppServer
from harness.box import CCWATCH
from watch.scenes import begin, finish, hide


def live(box, **options):
    return box.json("ps", "--json", **options)["sessions"]


def blocked(box, command):
    asker = ClaudeActor(box).launch("busy")
    asker.prompt()
    asker.call(command)
    asker.announce("waiting", "permission prompt")
    return asker


def test_only_live_sessions_are_listed_and_the_blocked_come_first(box):
    idle = CodexActor(box).launch().turn("All tests pass.")
    asker = blocked(box, "rm -rf build")
    busy = CodexActor(box).launch()
    busy.prompt()
    ClaudeActor(box).turn()
    CodexActor(box).launch().turn().kill()
    ClaudeActor(box).launch().turn().kill()

    rows = live(box, env=busy.env)

    assert [(row["session_id"], row["state"], row["is_self"]) for row in rows] == [
        (asker.id, "blocked", False),
        (busy.id, "running", True),
        (idle.id, "idle", False),
    ]
    assert (rows[0]["reason"], rows[0]["excerpt"]) == ("permission", "rm -rf build")
    assert (rows[2]["last_message"], rows[2]["project"]) == ("All tests pass.", str(box.cwd))
    assert all("since" in row for row in rows)


def test_a_later_listing_shows_what_has_happened_since(box, agent):
    agent.launch().turn("First.")
    assert live(box)[0]["last_message"] == "First."
    agent.turn("Second.")
    assert live(box)[0]["last_message"] == "Second."
    agent.kill()
    assert box.run("ps").stdout.startswith("No session is live.\n")


def test_a_session_with_no_prompt_yet_is_listed(box, claude):
    claude.launch()
    [row] = live(box)
    assert (row["session_id"], row["state"], row["cwd"]) == (claude.id, "idle", str(box.cwd))


def test_each_short_id_names_its_session(box):
    ids = [f"019b1234-0000-7000-8000-00000000000{n}" for n in range(2)]
    CodexActor(box, ids[0]).turn()
    CodexActor(box, ids[1]).launch().turn()
    other = ClaudeActor(box).launch().turn()
    assert {row["short_id"] for row in live(box)} == {ids[1], other.id[:8]}


def test_a_linked_worktree_counts_as_its_main_one(box):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for arguments in ("init -q", "commit -q --allow-empty -m x", "worktree add -q ../side"):
        subprocess.run([*git, *arguments.split()], cwd=box.cwd, env=box.env, check=True)
    (box.home / "side" / "src").mkdir()
    ClaudeActor(box, cwd=box.home / "side" / "src").launch().turn()
    assert live(box)[0]["project"] == str(box.cwd)


def test_a_message_cannot_drive_the_terminal(box, claude):
    claude.launch().turn("one\ntwo\x1b]0;title\x07\x9b2J")
    _, row = box.run("ps").stdout.splitlines()
    assert row.endswith("one two�2J")


def test_watching_through_a_pipe_prints_each_change(box, claude):
    claude.launch().turn()
    watcher = box.start("ps", "--watch", "--json")
    assert watcher.result()["sessions"][0]["state"] == "idle"
    claude.kill()
    assert watcher.result()["sessions"] == []


def test_on_a_terminal_a_blocked_session_stands_out(box):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    env = box.env | {"TERM": "xterm"}
    watcher = subprocess.Popen([CCWATCH, "ps", "--watch"], stdout=terminal, env=env, cwd=box.cwd)
    box.callback(os.close, screen)
    box.callback(os.close, terminal)
    box.callback(watcher.wait)
    box.callback(watcher.kill)
    drawn = bytearray()

    def shows(text):
        try:
            drawn.extend(os.read(screen, 1 << 16))
        except BlockingIOError:
            return False
        return text.encode() in drawn

    until(lambda: shows("No session is live."), "the empty table")
    asker = blocked(box, "make deploy")
    until(lambda: shows("make deploy"), "the blocked session")
    assert f"\x1b[7;31m{asker.id[:8]}".encode() in drawn


def states_of(box, agent):
    """As `ps` and `list --live` give it."""
    rows = live(box), box.json("list", "--live", "--json")["sessions"]
    return {row["state"] for each in rows for row in each if row["session_id"] == agent.id}


def test_ps_and_list_agree_on_an_approval(box, codex):
    AppServer(begin(codex)).flags[codex.id] = ["waitingOnApproval"]
    codex.call("rm -rf build")
    assert states_of(box, codex) == {"blocked"}


def test_ps_and_list_agree_on_a_session_that_waits_for_a_signal(box, claude):
    begin(claude)
    box.start("wait", "on", "--channel", "go", env=claude.env)
    box.await_waits(1)
    finish(claude)
    assert states_of(box, claude) == {"blocked"}
    assert [(row["reason"], row["excerpt"]) for row in live(box)] == [("signal", "go")]


def test_in_a_sandbox_it_says_that_a_session_may_have_ended(box, agent, monkeypatch):
    hide(begin(agent), monkeypatch)
    env = {"CCWATCH_NO_DAEMON": "1", "CODEX_SANDBOX_NETWORK_DISABLED": "1"}
    [row] = live(box, env=env)
    assert (row["state"], "may have ended" in row["warning"]) == ("unknown", True)
    assert f"{row['short_id']}: a sandbox" in box.run("ps", env=env).stdout


def test_it_says_when_a_pending_call_may_be_an_approval_that_cannot_be_seen(box, codex):
    begin(codex)
    assert "approval" not in box.run("ps").stdout
    codex.call("rm -rf build")
    assert "an approval cannot be seen" in box.run("ps").stdout


def test_a_subagent_is_marked_here_and_in_tail(box, codex):
    helper = CodexActor(box).launch()
    helper.describe(parent_thread_id=codex.turn().id)
    helper.prompt()
    helper.call("ls")
    helper.say("Looking.")
    assert box.run("ps").stdout.splitlines()[1].endswith("↳ Looking.")
    tail = box.start("tail", "--until", "stalled", "--stalled", "0.1s", "--json")
    assert tail.result()["parent_id"] == codex.id
