"""Each way to install ccwatch gives a whole one.

These need the package index, so only `make trials` collects them.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest
from harness import ClaudeActor, McpClient
from harness.web import Site

from watchd import __version__

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
PACKAGES = ("cli/", "mcp_server/", "watchd/")
BESIDE_THEM = (
    "docs/",
    "specs/",
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "pyproject.toml",
    ".gitignore",
)


def run(*argv, env):
    done = subprocess.run(argv, env=os.environ | env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Release:
    def __init__(self, folder):
        self._env = {"HOME": str(folder), "UV_CACHE_DIR": str(folder / "cache")}
        # A repository of its own, so that work which is not committed yet is tried too.
        repository = folder / "repository"
        run("git", "init", "--bare", repository, env=self._env)
        where = {"GIT_DIR": str(repository), "GIT_WORK_TREE": str(ROOT)}
        author = "-c", "user.name=Trial", "-c", "user.email=trial@example.invalid"
        git = partial(run, "git", *author, env=self._env | where)
        git("add", ".")
        git("commit", "--message", "Trial")
        self.files = git("ls-files", "-z").split("\0")
        self.git = f"git+{repository.as_uri()}"

        # The wheel is built from the sdist.
        self.uv("build", "--out-dir", folder / "dist")
        [self.wheel], [self.sdist] = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")

    def uv(self, *arguments, **env):
        run(UV, *arguments, "--python", sys.executable, env=self._env | env)

    def files_in(self, *places):
        return {name for name in self.files if name.startswith(places)}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


def test_the_sdist_holds_the_source_and_the_manual_and_nothing_else(release):
    with tarfile.open(release.sdist) as sdist:
        held = {name.partition("/")[2] for name in sdist.getnames()}
    assert held == {"PKG-INFO", *release.files_in(*PACKAGES, *BESIDE_THEM)}


def test_the_wheel_holds_the_packages_and_the_licence_and_nothing_else(release):
    with ZipFile(release.wheel) as wheel:
        held = set(wheel.namelist())
    facts = "METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"
    about = {f"ccwatchd-{__version__}.dist-info/{name}" for name in facts}
    source = {re.sub("^(cli|mcp_server)/", "", name) for name in release.files_in(*PACKAGES)}
    assert held == source | about
    assert {name.split("/")[0] for name in source} == {"ccwatch_cli", "ccwatch_mcp", "watchd"}


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_installed_copy_runs_the_demo_the_web_ui_and_install(release, source, box):
    tools, command = box.home / "tools", str(box.home / "bin/ccwatch")
    release.uv(
        *("tool", "install", getattr(release, source), "--constraints", "requirements.txt"),
        UV_TOOL_DIR=str(tools),
        UV_TOOL_BIN_DIR=os.path.dirname(command),
    )
    installed = {"program": [command]}

    demo = box.run("demo", **installed)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert demo.stdout.count("done (completed)") == 2

    session = ClaudeActor(box).turn("The **parcel** has come.").id
    site = Site(box, **installed)
    page = site.get(f"/sessions/{session}").text
    assert "<strong>parcel</strong>" in page
    assert {site.get(path).status for path in re.findall(r'"(/static/[^"]+)"', page)} == {200}

    assert box.run("install", "claude", "codex", **installed).returncode == 0
    assert "wait_for_session" in (box.home / ".claude/skills/ccwatch/SKILL.md").read_text()
    server = json.loads((box.home / ".claude.json").read_text())["mcpServers"]["ccwatch"]
    assert server["command"] == command
    mcp = McpClient(box, command=[command, *server["args"]])
    [found] = mcp.call("search_sessions", query="parcel")["sessions"]
    assert found["session_id"] == session

    [daemon] = box.background()
    assert daemon.cmdline()[0].startswith(str(tools))
