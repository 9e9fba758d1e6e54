import os

import pytest
from harness import ClaudeActor, until
from harness.box import CCWATCH
from harness.replay import Playback
from harness.tui import Tmux, viewing

from watchd.errors import InvalidArgument, Unavailable
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.workers import tabs

COMMAND = ["agent", "it's $(touch owned)", '"; touch owned; "', "#(touch owned)", "{cwd}"]
LAST_ARGUMENT = 'for last; do :; done; exec "$last"'


async def test_a_bookmark_brings_back_a_transcript_that_is_gone(claude, program):
    program("claude")
    claude.turn(prompt="Worth keeping")
    async with viewing() as viewer:
        await viewer.press("s")
        await viewer.sees("No bookmarks")
        await viewer.press("s", "b")
        await viewer.sees("★ Worth keeping")
        written = claude.path.read_bytes()
        claude.path.unlink()
        await viewer.press("s")
        await viewer.sees("1 bookmark")
        await viewer.press("r")
        await viewer.sees("Its transcript is gone")
        await viewer.press("y")
        await viewer.until(lambda: viewer.app.return_value, "the end")
    assert viewer.app.return_value == ["--", claude.id]
    assert claude.path.read_bytes() == written


async def test_a_live_session_is_not_resumed_unasked(claude, program):
    claude.launch().turn()
    async with viewing() as viewer:
        await viewer.press("r")
        await viewer.sees("open in another process")
        await viewer.press("n")
        await viewer.sees("? help", without=["resume anyway"])
        await viewer.press("f")
        await viewer.sees("There is no `claude` on your PATH")
        program("claude")
        await viewer.press("f")
        await viewer.until(lambda: viewer.app.return_value, "the end")
    assert viewer.app.return_value == ["--fork", "--", claude.id]


async def test_the_copied_command_is_safe_to_paste(box, program, hostile_directory):
    ran, agent = program("claude"), ClaudeActor(box, cwd=hostile_directory).turn()
    async with viewing() as viewer:
        await viewer.press("c")
        await viewer.sees("Copied")
    assert viewer.app.clipboard.isprintable()
    assert box.run(viewer.app.clipboard, program=("bash", "-c")).returncode == 0
    assert ran() == [str(hostile_directory), "--resume", agent.id]


@pytest.mark.parametrize(
    "template",
    [
        "env --chdir={cwd} {command}",
        "sh -c {command}",
        "sh -c 'cd {cwd} && {command}'",
        """sh -c "cd '{cwd}' && '{command}'" """,
        """sh -c 'eval "cd \\"{cwd}\\" && {command}"'""",
    ],
)
def test_a_template_is_safe_however_it_quotes(box, program, hostile_directory, template):
    ran, home = program("agent"), Home(box.state)
    home.create()
    tabs.open_tab(COMMAND, str(hostile_directory), template, home)
    assert until(ran, "the agent") == [str(hostile_directory), *COMMAND[1:]]
    assert os.listdir(box.state) == []
    assert hostile_directory.exists()


@pytest.mark.parametrize(
    ("platform", "terminal", "opener", "asks"),
    [
        ("darwin", "ghostty", "osascript", 'tell application "Ghostty"'),
        ("darwin", "iTerm.app", "osascript", 'tell application "iTerm"'),
        ("darwin", "Apple_Terminal", "osascript", 'tell application "Terminal"'),
        ("linux", "ghostty", "ghostty", "-e"),
    ],
)
def test_a_terminal_is_given_nobodys_text(
    box, program, hostile_directory, monkeypatch, platform, terminal, opener, asks
):
    ran, opened = program("agent"), program(opener, LAST_ARGUMENT)
    monkeypatch.setattr("watchd.system.kernel.PLATFORM", platform)
    monkeypatch.setenv("TERM_PROGRAM", terminal)
    tabs.open_tab(COMMAND, str(hostile_directory), "", Home(box.state))
    assert until(ran, "the agent") == [str(hostile_directory), *COMMAND[1:]]
    assert asks in opened()
    assert "owned" not in "".join(opened())


@pytest.mark.parametrize(
    ("template", "reason"),
    [("", "opens tabs in tmux"), ("absent {command}", "no program"), ("false {command}", "with 1")],
)
def test_a_tab_that_does_not_open_says_why_and_leaves_nothing(box, template, reason):
    (home := Home(box.state)).create()
    with pytest.raises(Unavailable, match=f"{reason}.*new_tab under"):
        tabs.open_tab(COMMAND, str(box.cwd), template, home)
    assert os.listdir(box.state) == []


@pytest.mark.parametrize("line", ['new_tab = "kitty"', 'new_tab = "\'{command}"', 'theme = "red"'])
def test_a_bad_setting_is_refused(box, line):
    (home := Home(box.state)).create()
    home.config.write_text(f"[tui]\n{line}")
    with pytest.raises(InvalidArgument, match=r"tui\.\w+ in .* Write"):
        Settings.load(home)


def test_it_needs_a_terminal(box):
    assert "needs a terminal" in box.error("tui")["message"]


def test_in_a_real_terminal(box, program, hostile_directory):
    ran = program("claude", "echo The agent runs; read line")
    agent = ClaudeActor(box, cwd=hostile_directory)
    agent.turn("A zebra \x1b]2;owned\x07 [b]crossed[/b].", "Title \x1b]2;owned\x07")
    ClaudeActor(box).turn(prompt="Another")
    tmux = Tmux(box, CCWATCH, "tui")
    tmux.sees("Another")
    tmux("send-keys", "/zebr", "Enter")
    tmux.sees("match 1 of 1")
    tmux.sees("A zebra  [b]crossed[/b].")
    assert "owned" not in tmux("display-message", "-p", "#{pane_title}")

    tmux("send-keys", "c")
    until(lambda: agent.id in tmux("show-buffer", check=False), "the command in tmux's buffer")
    tmux("send-keys", "o")
    tmux.sees("The agent runs")
    assert ran() == [str(hostile_directory), "--resume", agent.id]
    assert len(tmux("list-windows").splitlines()) == 2

    tmux("kill-window")
    tmux("send-keys", "f")
    tmux.sees("The agent runs")
    assert ran() == [str(hostile_directory), "--resume", agent.id, "--fork-session"]
    assert tmux("display-message", "-p", "#{alternate_on}#{mouse_any_flag}") == "00\n"


def blocked_in(box, tmux, pane):
    pid = int(tmux("display-message", "-p", "-t", pane, "#{pane_pid}"))
    Playback(box, "claude/long-permissions", pid=pid).to("script")


def test_one_key_goes_to_the_pane_of_a_blocked_session(box):
    tmux = Tmux(box, "sh", "-c", "echo May I deploy; exec sleep 600")
    tmux.sees("May I deploy")
    blocked_in(box, tmux, "%0")
    tmux("new-window", CCWATCH, "tui")
    tmux.sees("a go to terminal")
    tmux("send-keys", "a")
    tmux.sees("May I deploy")


def test_from_outside_tmux_the_pane_opens_in_place_until_the_user_detaches(box):
    tmux = Tmux(box, "-s", "agent", "sh", "-c", "echo May I deploy; exec sleep 600")
    tmux.sees("May I deploy")
    blocked_in(box, tmux, "%0")
    tmux("new-session", "-d", "-x", "120", "-y", "30", "env", "-u", "TMUX", CCWATCH, "tui")

    def sees(text):
        until(lambda: text in tmux("capture-pane", "-p", "-t", "%1"), repr(text))

    sees("a go to terminal")
    tmux("send-keys", "-t", "%1", "a")
    sees("May I deploy")
    tmux("detach-client", "-s", "agent")
    sees("Demo session")


async def test_a_session_with_no_terminal_says_so(claude):
    claude.turn(prompt="Long over")
    async with viewing() as viewer:
        await viewer.sees("Long over", without=["go to terminal"])
        await viewer.press("a")
        await viewer.sees("is not")
