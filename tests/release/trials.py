"""Each way to install ccwatch gives a whole one, and an upgrade loses nothing.

These need the package index, so only `make trials` collects them.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from zipfile import ZipFile

import pytest
from harness import ClaudeActor, CodexActor, McpClient, until
from harness.box import is_running
from harness.conditions import NO_DAEMON
from harness.sleeper import Sleeper
from harness.web import Site

from watchd import __version__

ROOT = Path(__file__).parents[2]
#: The code of each release, since a copy of the project may have no git history.
SOURCES = ROOT / "tests/release/sources"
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

    def install(self, source, box):
        """As a tool in the box's home, over whatever is there. Returns its command."""
        self.uv(
            *("tool", "install", source, "--reinstall-package", "ccwatchd"),
            *("--constraints", "requirements.txt"),
            UV_TOOL_DIR=str(box.home / "tools"),
            UV_TOOL_BIN_DIR=str(box.home / "bin"),
        )
        return str(box.home / "bin/ccwatch")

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


@pytest.mark.timeout(600)
def test_what_an_install_picks_has_wheels_for_a_mac(tmp_path):
    """An installer takes the newest version, and builds it if it has no wheel."""

    def picked(processor, python, *options):
        return run(
            *(UV, "pip", "compile", "pyproject.toml", "--no-header", "--no-annotate", *options),
            *("--python-version", python, "--python-platform", f"{processor}-apple-darwin"),
            env={"UV_CACHE_DIR": str(tmp_path), "MACOSX_DEPLOYMENT_TARGET": "14.0"},
        )

    def check(processor, python):
        extra = ["--extra=semantic"] if python == recommended else []
        newest = picked(processor, python, *extra)
        # The index is slow, and the cache now has all that is needed.
        assert newest == picked(processor, python, *extra, "--only-binary=:all:", "--offline")

    recommended = re.search(r"--python (\S+)", (ROOT / "docs/meaning.md").read_text())[1]
    cases = list(product(("x86_64", "aarch64"), ("3.11", "3.12", "3.13", "3.14", "3.15")))
    with ThreadPoolExecutor(len(cases)) as pool:
        for each in [pool.submit(check, *case) for case in cases]:
            each.result()


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_installed_copy_runs_the_demo_the_web_ui_and_install(release, source, box):
    command = release.install(getattr(release, source), box)
    installed = {"program": [command]}

    demo = box.run("demo", **installed)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "\nOne finding: refund() rounds" in demo.stdout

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
    assert daemon.cmdline()[0].startswith(str(box.home / "tools"))


def test_a_project_s_own_modules_on_the_import_path_are_not_taken_for_ours(release, box):
    command = release.install(release.wheel, box)
    (box.cwd / "cli").mkdir()
    for name in ("cli/__init__.py", "cli/main.py", "mcp_server.py"):
        (box.cwd / name).write_text("raise SystemExit('This is the project, not ccwatch.')")
    box.env["PYTHONPATH"] = "."
    session = ClaudeActor(box).launch().turn().id

    [listed] = box.json("ps", "--json", program=[command])["sessions"]
    assert listed["session_id"] == session
    for env in ({}, NO_DAEMON):
        box.env |= env
        mcp = McpClient(box, command=[command, "serve-mcp"])
        assert mcp.call("wait_for_session", channel="a")["status"] == "armed"


def test_installing_the_same_version_again_replaces_the_daemon(release, box):
    def daemon_pid():
        return box.json("daemon", "start", "--json", program=[command])["pid"]

    command = release.install(release.wheel, box)
    first = daemon_pid()
    assert box.json("daemon", "start", "--json")["pid"] == first  # From another installation.
    release.install(release.wheel, box)
    assert first != daemon_pid() == daemon_pid()


@pytest.fixture(scope="module", params=sorted(SOURCES.iterdir()), ids=lambda path: path.name)
def earlier_source(request, tmp_path_factory):
    with tarfile.open(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("earlier"), filter="data")
    return next(folder.iterdir())


@pytest.mark.parametrize("first_command", [["daemon", "stop"], ["ps"]])
def test_a_home_with_a_daemon_and_pending_wakes_upgrades_whole(
    release, earlier_source, box, first_command
):
    command = release.install(earlier_source, box)
    ccwatch = partial(box.json, program=[command])
    early, late, worker = Sleeper(box), Sleeper(box, name="late"), CodexActor(box).turn("Parcel.")
    turn = box.arm(worker.id, "--until=turn_end", program=[command])
    mail, news = (box.arm("--channel", x, "--name", x, program=[command]) for x in ("mail", "news"))
    ccwatch("signal", "mail", "Sent before.")
    ccwatch("bookmark", "save", worker.id, "--json")
    anchor = ccwatch("anchor", "new", "--json", env=late.env)["anchor"]
    ccwatch("wake", "set", turn, env=early.env)
    ccwatch("wake", "set", news, env=late.env)
    box.await_clients(1)
    old_processes = box.background()
    assert len(old_processes) == 2 and box.daemon_status()["version"] != __version__
    relay = McpClient(box, command=(command, "serve-mcp"))

    release.install(release.wheel, box)
    worker.turn()  # No command has run yet, so this wake is the old daemon's to deliver.
    early.actor.turn(prompt=(text := early.receive(names_session=False)))
    assert turn in text

    ccwatch(*first_command, "--json")
    assert box.daemon_status()["version"] == __version__
    for result in ccwatch("wait", mail), relay.call("wait_for_session", cursor=mail):
        assert [each["body"] for each in result["events"]] == ["Sent before."]
    relay.server.process.stdin.close()
    assert relay.server.code() == 0
    until(lambda: not any(map(is_running, old_processes)), "the old daemon and supervisor to end")
    assert ccwatch("bookmark", "list", "--json")["bookmarks"][0]["session_id"] == worker.id
    assert ccwatch("anchor", "list", "--json")["anchors"][0]["anchor"] == anchor
    assert {"mail", "news"} <= {x.get("name") for x in ccwatch("wait", "list", "--json")["watches"]}

    box.await_clients(1)
    box.kill_daemon()  # Only the new supervisor can restart it.
    ccwatch("signal", "news", "Sent after.", env=NO_DAEMON)
    late.actor.turn(prompt=(text := late.receive()))
    assert news in text
    for sleeper in (early, late):
        sleeper.assert_no_more()
    wakes = ccwatch("wake", "list", "--json")["wakes"]
    assert [each["status"] for each in wakes] == ["delivered", "delivered"]
    until(lambda: len(box.background()) == 1, "the supervisor's end")
