"""Other tools that index transcripts, and ccwatch, behind one interface.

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
AGENTSVIEW, TRANSCRIPTS_MCP = "0.46.1", "0.1.0"
_PATIENCE = 1800
_PORT = 8080


class Tool:
    """``index`` builds from nothing. ``serve`` must come before ``search``."""

    env = None

    def __init__(self, box):
        self.box = box

    def run(self, *argv, env=None):
        env = self.box.env | (self.env or {}) | (env or {})
        subprocess.run(argv, env=env, cwd=self.box.home, capture_output=True, check=True)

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
        daemon = self.box.start("serve", *flags, program=[self.program], **quiet)
        until(_is_listening, "agentsview's server", _PATIENCE)
        _await_rest(daemon.pid)
        self.mcp = McpClient(self.box, command=[self.program, "mcp"], **quiet)

    def search(self, query):
        return self.ask("search_sessions", query=query, limit=10, include_active=True)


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


def _is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", _PORT)) == 0


def _await_rest(pid):
    process = psutil.Process(pid)
    until(lambda: process.cpu_percent(interval=2) < 3, "agentsview to rest", _PATIENCE)


def install():
    if (done := FOLDER / f"{AGENTSVIEW}-{TRANSCRIPTS_MCP}").exists():
        return
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--upgrade"
    subprocess.run([*pip, "--target", FOLDER, f"agentsview=={AGENTSVIEW}"], check=True)
    npm = "npm", "install", "--silent", "--ignore-scripts", "--prefix", FOLDER
    subprocess.run([*npm, f"transcripts-mcp@{TRANSCRIPTS_MCP}"], check=True)
    for program in (Agentsview.program, *FOLDER.glob("node_modules/*/transcripts-mcp")):
        program.chmod(0o755)
    done.touch()


if __name__ == "__main__":
    install()
