"""However a file is laid out, the edits give the right values and keep every comment."""

import json
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watchd.util import jsonc

TOML_LAYOUTS = {
    "no final newline": 'model = "m" # one',
    "only a comment": "# one",
    "inline": 'mcp_servers = {db = {command = "db"}} # one\n',
    "empty inline": "mcp_servers = {}\n# one\n[tui]\n",
    "dotted": 'mcp_servers.db.command = "db" # one\n',
    "bare parent": '[mcp_servers]\n# one\ndb = {command = "db"}\n',
    "scattered": "[mcp_servers.a]\nx = 1\n# one\n[tui]\ny = 2\n# two\n[mcp_servers.b]\nz = 3\n",
    "look-alike": 'notes = """\n[mcp_servers.ccwatch]\n# one\n"""\n',
    "mixed line ends": "a = 1\r\n# one\nb = 2\r\n",
    "odd values": "a = 1979-05-27T07:32:00Z # one\nb = inf\n[[c]]\nd = 0xff\n",
    "tools only": '[mcp_servers.ccwatch.tools.recall] # one\napproval_mode = "prompt"\n',
    "ours, inline": '[mcp_servers]\nccwatch = {command = "c", args = ["serve-mcp"]} # one\n',
    "ours, dotted": '[mcp_servers]\nccwatch.command = "c" # one\nccwatch.args = ["serve-mcp"]\n',
    "ours, first": (
        '[mcp_servers."ccwatch"]\ncommand = "c" # one\nargs = ["serve-mcp"]\n'
        'env_vars = [\n  "A", # two\n]\n[mcp_servers.ccwatch.env]\nB = "b"\n# three\n[tui]\n'
    ),
}


def comments_in(text):
    return re.findall(r"# \w+|//\w*\n|/\*.*?\*/", text)


@pytest.mark.parametrize("text", TOML_LAYOUTS.values(), ids=TOML_LAYOUTS)
def test_toml_with_a_section_added_between_install_and_uninstall(desk, text):
    path = desk.write(".codex/config.toml", text)
    desk.json("install", "codex")
    server = tomllib.loads(path.read_text())["mcp_servers"]["ccwatch"]
    assert (server["command"], server["env_vars"][-1]) == (desk.command, "CODEX_HOME")
    later = "\n# later\n[later]\nkey = 1\n"
    path.write_bytes(path.read_bytes() + later.encode())

    desk.json("uninstall")

    assert tomllib.loads(path.read_text()) == tomllib.loads(text + later)
    assert comments_in(path.read_text()) == comments_in(text + later)


GAPS = st.sampled_from(["", "", " ", "\n", "\n  ", "\r\n\t", " //a\n", "/* , } */", '/*"*/\n'])
KEYS = st.sampled_from(["a", "b", "é", ',}"'])
VALUES = st.recursive(
    st.sampled_from([1, None, "", "//", "\\", ",]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


def spell(value, draw):
    if isinstance(value, dict):
        members = [f"{spell(key, draw)}:{spell(item, draw)}" for key, item in value.items()]
    elif isinstance(value, list):
        members = [spell(item, draw) for item in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    comma = "," * (bool(members) and draw(st.booleans()))
    return draw(GAPS) + opening + ",".join(members) + comma + draw(GAPS) + closing + draw(GAPS)


@settings(max_examples=150, deadline=None)
@given(st.lists(VALUES, max_size=3) | st.dictionaries(KEYS, VALUES, max_size=3), VALUES, st.data())
def test_json_with_comments_anywhere(container, value, data):
    text = spell({"in": container}, data.draw)
    is_list = isinstance(container, list)
    route = ("in", len(container) if is_list else "new")

    added = jsonc.put(text, route, value)
    removed = jsonc.delete(added, route)

    assert jsonc.load(added)["in"] == (
        [*container, value] if is_list else container | {"new": value}
    )
    assert jsonc.load(removed) == {"in": container}
    assert comments_in(added) == comments_in(removed) == comments_in(text)
    if container:
        del container[first := 0 if is_list else next(iter(container))]
        assert jsonc.load(jsonc.delete(text, ("in", first))) == {"in": container}
