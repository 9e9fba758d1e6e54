"""`run --terminal` and `attach`: in the real tmux, and in stand-ins for WezTerm and kitty."""

import shutil
import sys

import psutil
import pytest
from harness.conditions import linux_only
from harness.tui import Tmux
from watch.scenes import only
from workers.steps import started

#: Opens each tab on a pty of its own, and answers as the terminal's own command does.
TERMINAL = """
import json, os, pty, sys
from pathlib import Path
name, words, tabs = Path(sys.argv[0]).name, sys.argv[1:], Path.home() / "tabs"
variable = {"wezterm": "WEZTERM_UNIX_SOCKET", "kitty": "KITTY_WINDOW_ID"}[name]
known = [json.loads(line) for line in tabs.read_text().splitlines()] if tabs.exists() else []
if {"spawn", "launch"} & {*words}:
    screen, terminal = pty.openpty()
    tty, pid = os.ttyname(terminal), os.fork()
    if pid == 0:
        os.login_tty(terminal)
        os.execve(words[-1], words[-1:], {"HOME": os.environ["HOME"], variable: "tab"})
    os.close(terminal)
    number = len(known) + 7
    tab = {"id": number, "pane_id": number, "pid": pid, "tty_name": tty}
    tabs.write_text("".join(json.dumps(each) + "\\n" for each in [*known, tab]))
    if os.fork() == 0:
        while os.read(screen, 4096):
            pass
elif "list" in words:
    print(json.dumps(known))
elif "ls" in words:
    print(json.dumps([{"tabs": [{"windows": [each]} for each in known]}]))
else:
    (Path.home() / "focused").write_text(" ".join(words[-3:]))
"""
needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


@pytest.fixture
def tmux(box):
    tmux = Tmux(box, "sleep", "3600", env={"STALE": "1"})
    tmux.env = {"TMUX": tmux("display-message", "-p", "#{socket_path},#{pid},0").strip()}
    return tmux


@needs_tmux
def test_a_tmux_window_opens_behind_with_the_callers_environment(box, tmux):
    env = tmux.env | {"API_KEY": "k", "TERM": "dumb", "TMUX_PANE": "%0"}
    result = box.json("run", "--terminal", "--name", "w", "--", "claude", "the task", env=env)
    assert only(result, "name", "excerpt") == ("w", "Did: the task")
    assert tmux("display-message", "-p", "#{pane_id}") == "%0\n"
    given = psutil.Process(only(result, "pid")).environ()
    assert (given["API_KEY"], given["TMUX_PANE"], "STALE" in given) == ("k", "%1", False)
    assert given["TERM"] != "dumb"

    assert "attach-session -t %1" in box.run("attach", "w").stdout
    assert tmux("display-message", "-p", "#{pane_id} #W") == "%1 w\n"
    tmux.sees("Did: the task")


@needs_tmux
def test_a_terminal_that_fails_to_start_gives_its_exit_code_and_last_lines(box, tmux):
    script = "test -t 2 && echo no >&2; exit 5"  # Codex spoils its screen if stderr is a pipe.
    error = box.error("run", "--terminal", "--", "sh", "-c", script, env=tmux.env)
    assert (error["exit_code"], error["last_lines"]) == (5, "no")


@linux_only
@pytest.mark.parametrize(
    ("terminal", "variable", "focus"),
    [
        ("wezterm", "WEZTERM_PANE", "activate-pane --pane-id 8"),
        ("kitty", "KITTY_WINDOW_ID", "focus-window --match id:8"),
    ],
)
def test_a_tab_opens_and_is_found_again(box, program, terminal, variable, focus):
    program(terminal, TERMINAL, sys.executable)
    for name in "ab":
        started(box, "--terminal", "--name", name, command=["claude"], env={variable: "1"})
    assert box.json("attach", "b", "--json")["status"] == "focused"
    assert (box.home / "focused").read_text() == focus

    program(terminal, "exit 1")
    assert "b is open in the terminal on /dev/pts/" in box.run("attach", "b").stdout


def test_with_no_terminal_each_says_what_to_do(box, claude):
    assert "new_tab" in box.error("run", "--terminal", "--", "claude")["message"]
    worker = started(box, "--name", "w")
    assert worker["log"] in box.error("attach", "w")["message"]
    assert "ccwatch resume" in box.error("attach", claude.turn().id)["message"]
