"""Stand-ins for agents that do not say which process has a session.

Each is a real process with that agent's command line. As with the actors, the test writes for it.
"""

import subprocess
import sys
from contextlib import suppress

import psutil
from providers import test_copilot, test_gemini, test_pi

from harness import until
from harness.opencode import OpenCodeStore

#: It ends with its input. Gemini's and Copilot's leave the work to a child.
_PROGRAM = """
import os, subprocess, sys
name = os.path.basename(sys.argv[0])
print(flush=True)
for line in sys.stdin:
    if line == "hide\\n":
        os.execvp("cat", [name])
    subprocess.call([sys.executable, "-S", *sys.argv])
"""
_HEADLESS = {"pi": "-p", "gemini": "-p", "copilot": "-p", "opencode": "run"}


def program(box, agent):
    (path := box.home / agent).write_text(f"#!{sys.executable} -S{_PROGRAM}")
    path.chmod(0o755)
    return str(path)


class Worker:
    def __init__(self, box, agent, prompt, *, command=None):
        self.box, self.agent, self.prompt = box, agent, prompt
        self.process = subprocess.Popen(
            command or [program(box, agent), _HEADLESS[agent], prompt],
            cwd=box.cwd,
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        box.enter_context(self.process)
        self.name = f"pid:{self.process.pid}"
        self._tree = [psutil.Process(self.process.pid)]
        box.callback(self.kill)
        self._await_start()

    def _tell(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def _await_start(self):
        self.process.stdout.readline()
        self._tree[1:] = self._tree[0].children(recursive=True)

    def start_child(self):
        self._tell(b"start")
        self._await_start()
        return self

    def hide_arguments(self):
        """As pi does, soon after it starts."""
        self._tell(b"hide")
        until(lambda: self._tree[0].cmdline() == [self.agent], "its new command line")
        return self

    def begin(self):
        if self.agent == "opencode":
            if not hasattr(self.box, "opencode"):
                self.box.opencode = OpenCodeStore(self.box, 1)
            self.session = self.box.opencode.session()
            self.session.prompt(f'"{self.prompt}"')
        elif self.agent == "gemini":
            self.session = test_gemini.Session(self.box).begin(self.prompt)
        elif self.agent == "pi":
            self.session = test_pi.Session(self.box)
            self.session.message("user", self.prompt)
        else:
            self.session = test_copilot.Session(self.box)
            self.session.lock(self._tree[-1].pid)
            self.session.prompt(self.prompt)
        return self

    def finish(self, answer):
        if self.agent == "gemini":
            self.session.append(self.session.model(answer), test_gemini.TOUCH)
        else:
            step = {"opencode": "finish", "pi": "reply", "copilot": "answer"}[self.agent]
            getattr(self.session, step)(answer)
        return self

    def kill_launcher(self):
        self.process.kill()
        until(lambda: self.process.poll() is not None, "its end")

    def kill(self):
        for each in self._tree[1:]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.kill_launcher()
