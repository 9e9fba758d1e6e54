"""The registered command must still work when the shell that ran install is long gone."""

import json
import sys

import pytest
from harness.box import CCWATCH

GIT = "https://example.com/ccwatch.git"


def registered(desk):
    server = json.loads((desk.home / ".cursor/mcp.json").read_text())["mcpServers"]["ccwatch"]
    return [server["command"], *server["args"]]


@pytest.fixture
def from_uvx(desk, monkeypatch):
    """Lays out an environment in uv's cache, as `uvx --from SOURCE ccwatch` does."""

    def lay_out(origin):
        desk.write(".cache/uv/CACHEDIR.TAG", "")
        prefix = desk.home / ".cache/uv/archive-v0/abc"
        desk.write(prefix / "ccwatchd-1.dist-info/METADATA", "Name: ccwatchd\nVersion: 1\n")
        if origin:
            desk.write(prefix / "ccwatchd-1.dist-info/direct_url.json", json.dumps(origin))
        monkeypatch.syspath_prepend(prefix)
        monkeypatch.setattr(sys, "prefix", str(prefix))

    return lay_out


def test_a_link_to_the_real_command_is_registered_as_an_absolute_path(desk, box):
    (desk.bin / "ccwatch").symlink_to(CCWATCH)

    assert box.start_program(["../bin/ccwatch", "install", "cursor"]).code() == 0
    assert registered(desk) == [f"{desk.bin}/ccwatch", "serve-mcp"]


def test_run_as_a_module_it_registers_the_command_of_its_environment(desk, monkeypatch):
    desk.use_command("cli/ccwatch_cli/__main__.py", monkeypatch)

    desk.json("install", "cursor")

    assert registered(desk) == [CCWATCH, "serve-mcp"]


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///src/ccwatch", "dir_info": {}}, "file:///src/ccwatch"),
        ({"url": GIT, "vcs_info": {"vcs": "git", "commit_id": "0a1b"}}, f"git+{GIT}"),
        (
            {
                "url": GIT,
                "vcs_info": {"vcs": "git", "requested_revision": "v1"},
                "subdirectory": "p",
            },
            f"git+{GIT}@v1#subdirectory=p",
        ),
    ],
)
def test_under_uvx_it_registers_uvx_with_the_same_source(desk, from_uvx, origin, source):
    from_uvx(origin)
    uvx = desk.program("uvx")

    desk.json("install", "cursor")

    assert registered(desk) == [str(uvx), "--from", source, "ccwatch", "serve-mcp"]


@pytest.mark.parametrize(("origin", "program"), [(None, "uvx"), ({"url": GIT}, "pipx")])
def test_from_a_cache_with_no_way_back_it_registers_nothing(desk, from_uvx, origin, program):
    from_uvx(origin)
    desk.program(program)

    code, _, err = desk.run("install", "cursor")

    assert code == 1
    assert "Install it for good" in err
    assert not (desk.home / ".cursor").exists()
