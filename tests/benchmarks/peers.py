"""Other tools that index transcripts or carry messages, and ccwatch, behind one interface.

`python -m benchmarks.peers` installs them. They run only where the network is cut off.
"""

import socket
import subprocess
import sys
from pathlib import Path

import psutil
from harness import McpClient, until
from harness.box import CCWATCH

FOLDER = Path(sys.prefix, "peers")
AGENTSVIEW, HCOM, TRANSCRIPTS_MCP = "0.46.1", "0.7.31", "0.1.0"
_PATIENCE = 1800
_PORT = 8080


class Tool:
    """``index`` builds from nothing. ``serve`` must come before a search."""

    env = None

    def __init__(self, box):
        self.box = box

    def run(self, *argv, env=None):
        env = self.box.env | (self.env or {}) | (env or {})
        pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(argv, env=env, cwd=self.box.home, check=True, **pipes).stdout

    def resident_megabytes(self):
        """Of its daemon and that one's children, once they have nothing to do."""
        _await_rest(self.daemon_pid)
        daemon = psutil.Process(self.daemon_pid)
        return sum(each.memory_info().rss for each in (daemon, *daemon.children(True))) / 1e6

    @property
    def megabytes(self):
        return sum(path.stat().st_size for path in self.box.home.glob(self.files)) / 1e6

    def ask(self, tool, **arguments):
        request = self.mcp.begin(tool, **arguments)
        while not self.mcp.answered(request):
            self.mcp.receive(_PATIENCE)
        result = self.mcp.reply(request)["result"]
        assert not result.get("isError"), result
        return result["content"][0]["text"]


class Ccwatch(Tool):
    name = "ccwatch"
    files = ".ccwatch/index/index.db*"

    def index(self):
        self.run(CCWATCH, "sync")

    sync = index

    def serve(self):
        self.mcp = McpClient(self.box)

    def search(self, query):
        return self.ask("search_sessions", query=query, limit=10)

    def search_from_shell(self, query):
        return self.run(CCWATCH, "search", "--json", "--limit", "10", query)

    @property
    def daemon_pid(self):
        return self.box.daemon_status()["pid"]

    def listen(self):
        waiter = self.box.start("wait", "on", "--channel", "bob")
        self.box.await_waits(1)
        return waiter

    def send(self, body):
        return self.box.start("signal", "bob", body)


class Agentsview(Tool):
    name = "agentsview"
    files = ".agentsview/sessions.db*"
    program = FOLDER / "agentsview/bin/agentsview"
    env = {"AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1"}  # noqa: RUF012

    def index(self):
        self.run(self.program, "sync", env={"AGENTSVIEW_NO_DAEMON": "1"})

    def sync(self):
        self.run(self.program, "sync")

    def serve(self):
        flags = "--no-browser", "--no-update-check", f"--port={_PORT}"
        quiet = {"stderr": subprocess.DEVNULL, "env": self.env}
        self.daemon_pid = self.box.start("serve", *flags, program=[self.program], **quiet).pid
        until(_is_listening, "agentsview's server", _PATIENCE)
        _await_rest(self.daemon_pid)
        self.mcp = McpClient(self.box, command=[self.program, "mcp"], **quiet)

    def search(self, query):
        return self.ask("search_sessions", query=query, limit=10, include_active=True)

    def search_from_shell(self, query):
        flags = "--json", "--limit", "10", "--include-one-shot", "--fts"
        return self.run(self.program, "session", "search", *flags, query)


class TranscriptsMcp(Tool):
    name = "transcripts-mcp"
    files = ".transcripts-mcp/index.db*"

    def index(self):
        program = next(FOLDER.glob("node_modules/transcripts-mcp-*/transcripts-mcp"))
        self.mcp = McpClient(self.box, command=[program], stderr=subprocess.DEVNULL)
        self.ask("build_index")

    def serve(self):
        pass

    def search(self, query):
        return self.ask("search_transcripts", query=query, limit=10)


class Hcom(Tool):
    name = "hcom"
    program = FOLDER / "bin/hcom"

    def __init__(self, box):
        super().__init__(box)
        # No setting turns its daily update check off, but fresh stamps make it not due.
        (flags := box.home / ".hcom/.tmp/flags").mkdir(parents=True)
        for name in ("update_check", "update_check.attempt"):
            (flags / name).touch()
        for name in ("amy", "bob"):
            self.run(self.program, "start", "--as", name)

    def listen(self):
        return self._start("listen", "60", "--json", "--name", "bob")

    def send(self, body):
        return self._start("send", "@bob", "--name", "amy", "--", body)

    def _start(self, *arguments):
        return self.box.start(*arguments, program=[self.program], stdin=subprocess.DEVNULL)


def _is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", _PORT)) == 0


def _await_rest(pid):
    process = psutil.Process(pid)
    until(lambda: process.cpu_percent(interval=2) < 3, "the daemon to rest", _PATIENCE)


def install():
    if (done := FOLDER / f"{AGENTSVIEW}-{HCOM}-{TRANSCRIPTS_MCP}").exists():
        return
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--upgrade"
    wanted = f"agentsview=={AGENTSVIEW}", f"hcom=={HCOM}"
    subprocess.run([*pip, "--target", FOLDER, *wanted], check=True)
    npm = "npm", "install", "--silent", "--ignore-scripts", "--prefix", FOLDER
    subprocess.run([*npm, f"transcripts-mcp@{TRANSCRIPTS_MCP}"], check=True)
    for program in (Agentsview.program, *FOLDER.glob("node_modules/*/transcripts-mcp")):
        program.chmod(0o755)
    done.touch()


if __name__ == "__main__":
    install()
