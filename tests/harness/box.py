"""The real ``ccwatch`` command in a throw-away home, with a cleared environment."""

import json
import os
import pty
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from watchd.client import control
from watchd.settings.paths import Home

CCWATCH = str(Path(sys.executable).with_name("ccwatch"))
PATIENCE = 30.0


def until(check, what, patience=PATIENCE):
    """Poll until ``check`` gives something truthy, and return that."""
    give_up = time.monotonic() + patience
    while not (result := check()):
        assert time.monotonic() < give_up, f"Timed out waiting for {what}"
        time.sleep(0.01)
    return result


class Command:
    """A running program whose output can be read line by line."""

    def __init__(self, argv, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(argv, **(pipes | options))
        self.pid = self.process.pid
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def line(self, patience=PATIENCE):
        """None at the end of the output."""
        try:
            line = self._lines.get(timeout=patience)
        except queue.Empty:
            raise AssertionError(f"No output from {self.process.args}") from None
        if line is None:
            self._lines.put(None)
        return line and line.decode()

    def result(self, patience=PATIENCE):
        line = self.line(patience)
        assert line, f"Exit {self.code()}: {self.process.stderr.read().decode()}"
        return json.loads(line)

    def code(self):
        return self.process.wait(PATIENCE)

    @property
    def running(self):
        return self.process.poll() is None

    def close(self):
        self.process.kill()
        self.process.wait()
        self._reader.join(PATIENCE)
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            with suppress(OSError, AttributeError):
                pipe.close()


class Box(ExitStack):
    """Closing it ends every process that was started in it, and the daemon unless ``shared``."""

    def __init__(self, home, cwd=None, env=None, *, shared=False):
        super().__init__()
        self.home = Path(home)
        self.cwd = Path(cwd or self.home / "app")
        self.cwd.mkdir(parents=True, exist_ok=True)
        self.state = self.home / ".ccwatch"
        self.env = env or {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        if not shared:
            self.callback(self.end_background)

    def run(self, *args, env=None, input=None, cwd=None, program=(CCWATCH,), **options):
        done = subprocess.run(
            [*program, *map(str, args)],
            env=self.env | (env or {}),
            cwd=cwd or self.cwd,
            input=input or b"",
            capture_output=True,
            timeout=2 * PATIENCE,
            **options,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args, code=0, **options):
        done = self.run(*args, **options)
        assert done.returncode == code, f"Exit {done.returncode}: {done.stdout}{done.stderr}"
        return json.loads(done.stdout)

    def error(self, *args, **options):
        done = self.run(*args, **options)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        return json.loads(done.stderr.splitlines()[-1])

    def arm(self, *args, **options):
        return self.json("wait", "arm", *args, "--json", **options)["cursor"]

    def start(self, *args, env=None, program=(CCWATCH,), **options):
        return self.start_program([*program, *map(str, args)], env=env, **options)

    def on_a_terminal(self, *args, typed="", env=None):
        """The exit code, and all that was shown."""
        screen, terminal = pty.openpty()
        self.callback(os.close, screen)
        os.write(screen, typed.encode())
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        env = self.env | (env or {})

        def read():
            shown = b""
            while not shown.endswith(b"\0"):
                shown += os.read(screen, 1 << 16)
            return shown[:-1].decode()

        with ThreadPoolExecutor() as pool:  # A terminal that is full blocks its writer.
            reading = pool.submit(read)
            try:
                done = subprocess.run(
                    [CCWATCH, *args], env=env, cwd=self.cwd, timeout=PATIENCE, **streams
                )
            finally:
                os.write(terminal, b"\0")
                wait([reading])
                os.close(terminal)
        return done.returncode, reading.result()

    def start_program(self, argv, env=None, **options):
        command = Command(argv, env=self.env | (env or {}), **({"cwd": self.cwd} | options))
        self.callback(command.close)
        return command

    def daemon_status(self):
        return control.status(Home(self.state))

    def await_clients(self, count):
        until(lambda: self.daemon_status().get("clients", 0) >= count, f"{count} clients")

    def await_waits(self, count):
        until(lambda: self.daemon_status().get("waits") == count, f"{count} waits in the daemon")

    def kill_daemon(self):
        pid = until(lambda: self.daemon_status()["pid"], "a daemon")
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            process.send_signal(signal.SIGKILL)
            until(lambda: not is_running(process), "the daemon's death")
        return pid

    def background(self):
        """The detached processes that ccwatch has started for this home, and no others."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ() if "--detach" in process.cmdline() else {}
                if env.get("CCWATCH_HOME", "").startswith(f"{self.home}{os.sep}"):
                    found.append(process)
        return found

    def end_background(self):
        while processes := self.background():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            until(lambda: not any(map(is_running, processes)), "the daemon's end")


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
