"""Settings files as people keep them: install changes nothing that is theirs."""

import codecs
import json
import subprocess
import tomllib
from difflib import SequenceMatcher

import pytest
from harness.box import CCWATCH
from harness.conditions import forbidden, obey_permissions

from watchd.errors import Unavailable
from watchd.install.files import FileDraft

JSONC = """\
// My servers
{
\t"inputs": [], /* none yet */
\t"mcpServers": {
\t\t// Naïve, but ✓
\t\t"db": {"url": "http://localhost/a//b", "retries": 1.50}, // the last one
\t},
}
"""
TOML = """\
#:schema ./schema.json
model = 'big'   # Naïve, but ✓

# The database
[mcp_servers.db]
command = "db"
args = [
  "--fast",  # why not
]

# The screen
[tui]
animations = false
"""
FILES = {"cursor": (".cursor/mcp.json", JSONC), "codex": (".codex/config.toml", TOML)}
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}
each_syntax = pytest.mark.parametrize("host", FILES)


@each_syntax
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_comments_line_ends_and_a_bom_are_kept(desk, host, save):
    name, text = FILES[host]
    path = desk.write(name, text)
    desk.json("install", host)
    installed = path.read_text()
    desk.json("uninstall")
    path.write_bytes(save(text))

    desk.json("install", host)

    edits = SequenceMatcher(None, text.split("\n"), installed.split("\n")).get_opcodes()
    assert {edit[0] for edit in edits} == {"equal", "insert"}
    assert installed.startswith(text.partition("\n")[0])
    assert path.read_bytes() == save(installed)
    desk.json("uninstall")
    assert path.read_bytes() == save(text)


@each_syntax
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_uninstall_keeps_what_the_user_has_changed_since(desk, host, save):
    name, text = FILES[host]
    path = desk.write(name, save(text))
    desk.json("install", host)
    path.write_bytes(path.read_bytes().replace("Naïve".encode(), b"Shrewd"))

    desk.json("uninstall")

    assert path.read_bytes() == save(text.replace("Naïve", "Shrewd"))


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("claude", ".claude/settings.json"),
        ("claude", ".claude.json"),
        ("codex", ".codex/hooks.json"),
    ],
)
def test_json_that_its_agent_ignores_for_a_comment_is_edited_and_named(desk, host, name):
    text = '{"url": "http://localhost/*a*/"\n  // mine\n}\n'
    path = desk.write(name, text)

    assert f"ignores {path}, since it has a comment on line 2" in desk.run("install", host).out
    assert "ccwatch" in path.read_text() and "// mine" in path.read_text()
    [report] = desk.json("install", host)["hosts"]
    assert "until you remove its comments" in report["notes"][0]
    desk.json("uninstall")
    assert path.read_text() == text


def test_an_agent_that_reads_comments_gets_no_such_note(desk):
    desk.write(*FILES["cursor"])
    assert desk.json("install", "cursor")["hosts"][0]["notes"] == []


def test_toml_with_a_lone_carriage_return_is_refused(desk):
    path = desk.write(".codex/config.toml", text := b"a = 1\rb = 2")
    [report] = desk.json("install", "codex", code=1)["hosts"]
    assert "end of document after a statement" in report["message"]
    assert "line 1" in report["message"] and path.read_bytes() == text


@each_syntax
@pytest.mark.parametrize("text", ["", "\n", codecs.BOM_UTF8])
def test_an_empty_file_is_filled_and_emptied_again(desk, host, text):
    path = desk.write(FILES[host][0], text)
    before = path.read_bytes()

    desk.json("install", host)
    assert b"serve-mcp" in path.read_bytes()
    desk.json("uninstall")
    assert path.read_bytes() == before


@each_syntax
@pytest.mark.parametrize("dangling", [False, True])
def test_a_link_stays_a_link(desk, host, dangling):
    name, text = FILES[host]
    target, link = desk.write("dotfiles/settings", text), desk.home / name
    target.chmod(0o640)
    if dangling:
        target.unlink()
    link.parent.mkdir()
    link.symlink_to("../dotfiles/settings")
    before = desk.snapshot()

    desk.json("install", host)

    assert link.is_symlink()
    assert "serve-mcp" in target.read_text()
    assert target.stat().st_mode & 0o777 == (0o600 if dangling else 0o640)
    desk.json("uninstall")
    assert desk.snapshot() == before


@pytest.mark.parametrize(
    ("host", "name", "content", "complaint"),
    [
        ("cursor", ".cursor/mcp.json", '{\n"a": 1\n"b": 2}', "line 3"),
        ("cursor", ".cursor/mcp.json", '{\n/* a\nb */ "a": [,]}', "line 3"),
        ("cursor", ".cursor/mcp.json", '{\r\n"a": "cut', "line 2"),
        ("cursor", ".cursor/mcp.json", b'{\n"caf\xe9": 1}', "line 2"),
        ("cursor", ".cursor/mcp.json", "{}".encode("utf-16"), "UTF-16, not UTF-8"),
        ("cursor", ".cursor/mcp.json", '{\n"a":\xa01}', "NO-BREAK SPACE"),
        ("cursor", ".cursor/mcp.json", "// Mine\r[]\r", "not an object"),
        ("claude", ".claude/settings.json", "```json\n{}\n```", "code fence"),
        ("codex", ".codex/config.toml", "a = 1\r\nb =\xa02\r\n", "NO-BREAK SPACE"),
        ("cursor", ".cursor/mcp.json", "[]", "not an object"),
        ("cursor", ".cursor/mcp.json", '{"mcpServers": []}', "mcpServers is not an object"),
        ("cursor", ".cursor/mcp.json", '{"mcpServers": {"ccwatch": {"url": "u"}}}', "Rename"),
        ("claude", ".claude/settings.json", '{"a": 1,\n}', "line "),
        ("claude", ".claude/settings.json", '{"permissions": {"allow": "Bash"}}', "not a list"),
        ("codex", ".codex/config.toml", "a = 1\nb = oops\n", "line 2"),
        ("codex", ".codex/config.toml", "[a]\nb = 1\n[a]\n", "line 3"),
        ("codex", ".codex/config.toml", "a = 1\nb = [\n", "line 2"),
        ("codex", ".codex/config.toml", "[[mcp_servers]]\n", "mcp_servers is not a table"),
    ],
)
def test_a_bad_file_stops_its_host_and_no_other(desk, host, name, content, complaint):
    path = desk.write(name, content)
    before = desk.snapshot()

    code, out, err = desk.run("install", host, "vscode")

    assert code == 1
    assert str(path) in err
    assert complaint in err
    assert "VS Code:\n  created" in out
    desk.json("uninstall", "vscode")
    assert desk.snapshot() == before


def test_uninstall_waits_for_a_broken_file_to_be_mended(desk):
    path = desk.write(".codex/config.toml", TOML)
    desk.json("install", "codex")
    installed = path.read_text()
    path.write_text("oops\n" + installed)
    broken = desk.snapshot()

    assert "line 1" in desk.json("uninstall", code=1)["hosts"][0]["message"]
    assert desk.snapshot() == broken
    path.write_text(installed)
    desk.json("uninstall")
    assert path.read_text() == TOML


def test_bare_uninstall_does_not_mind_the_broken_file_of_a_host_without_ccwatch(desk):
    desk.write(".cursor/mcp.json", "oops")
    desk.json("install", "codex")

    assert [host["host"] for host in desk.json("uninstall")["hosts"]] == ["codex"]


def test_a_write_that_fails_takes_back_the_hosts_other_changes(desk, box):
    desk.write(".claude.json", '{"theme": "dark"}')
    settings = desk.write(".claude/settings.json", "{}")
    before = desk.snapshot()

    with forbidden([settings]):
        done = subprocess.run(
            [CCWATCH, "install"], env=box.env, preexec_fn=obey_permissions, capture_output=True
        )

    assert done.returncode == 1
    assert f"Cannot write {settings}" in done.stderr.decode()
    assert desk.snapshot() == before


def test_a_file_that_another_program_has_just_changed_is_not_overwritten(desk):
    draft = FileDraft(path := desk.write("settings.json", "{}"))
    draft.text = '{"ours": 1}'
    path.write_text('{"theirs": 1}')

    with pytest.raises(Unavailable, match="has just changed"):
        draft.save(private=True)
    assert path.read_text() == '{"theirs": 1}'


def test_installs_at_the_same_moment_are_all_on_record(desk, box):
    before = desk.snapshot()
    installs = [box.start("install", host, "--json") for host in ("claude", "codex", "cursor")]
    assert [install.code() for install in installs] == [0, 0, 0]

    desk.json("uninstall")

    assert desk.snapshot() == before


def test_an_awkward_path_is_quoted_in_every_syntax(desk, monkeypatch):
    desk.use_command(desk.program("ccwatch", folder=desk.home / 'a "b" \\1 é🚀'), monkeypatch)

    desk.json("install", "codex", "cursor")

    codex = tomllib.loads((desk.home / ".codex/config.toml").read_text())["mcp_servers"]
    cursor = json.loads((desk.home / ".cursor/mcp.json").read_text())["mcpServers"]
    assert codex["ccwatch"]["command"] == cursor["ccwatch"]["command"] == desk.command
