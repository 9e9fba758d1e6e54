"""Agents' settings and records of their rights. Damage leaves the rights the same, or unknown.

One value serves for a sender and a receiver, so more rights would widen the one, and fewer would
narrow the other.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pytest
import tomlkit
from fuzz.effort import fuzz
from fuzz.values import damaged, mutated, places_in, spliced
from hypothesis import given
from hypothesis import strategies as st
from providers.recorded import RECORDINGS

from watchd.discovery.registry import ProviderRegistry, Root
from watchd.providers.claude.live import permissions as claude
from watchd.providers.claude.live.settings import ClaudeSettings
from watchd.providers.codex.live import permissions as codex
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.presence_records import record
from watchd.providers.kit.shapes import Damaged, checked_records
from watchd.providers.opencode.live import rules as opencode
from watchd.providers.opencode.live.terminal_settings import accepts_all
from watchd.providers.parts.permissions import Reach, Rights
from watchd.settings.paths import Home

ONE_OF_EACH_TYPE = [0, 7, True, False, "", "x", [], [7], {}, {"x": 7}]
CLAUDE = {
    "permissions": {
        "allow": ["Bash(make:*)"],
        "deny": ["Bash(rm:*)"],
        "ask": ["Edit(.env)"],
        "additionalDirectories": ["/more"],
    },
    "sandbox": {
        "enabled": True,
        "filesystem": {"allowWrite": ["/cache"]},
        "network": {"allowedDomains": ["example.com"]},
    },
}
CODEX_TURN = {"cwd": "/app", "approval_policy": "untrusted", "approvals_reviewer": "user"}
CODEX_SANDBOX = {"type": "workspace-write", "network_access": True, "writable_roots": ["/more"]}
CODEX_ENTRIES = [
    {"access": "write", "path": {"path": "/more"}},
    {"access": "write", "path": {"value": {"kind": "project_roots"}}},
]
CODEX_PROFILE = {
    "type": "managed",
    "network": "enabled",
    "file_system": {"type": "restricted", "entries": CODEX_ENTRIES},
}
CODEX_TURNS = {
    "sandbox": {"sandbox_policy": CODEX_SANDBOX},
    "no sandbox": {"sandbox_policy": {"type": "danger-full-access"}},
    "profile": {"permission_profile": CODEX_PROFILE, "runtime_workspace_roots": ["/root"]},
}
CODEX_SERVERS = {
    "a": {"default_tools_approval_mode": "approve"},
    "b": {"enabled": False, "default_tools_approval_mode": "approve"},
    "c": {"tools": {"t": {"approval_mode": "approve"}}},
}
OPENCODE = [
    {"permission": "*", "pattern": "*", "action": "allow"},
    {"action": "shell", "resource": "rm *", "effect": "deny"},
]
COPILOT = [
    {"kind": "commands", "commandIdentifiers": ["make"]},
    {"kind": "mcp", "serverName": "a", "toolName": "t"},
    {"kind": "write"},
]


class Source(NamedTuple):
    """A sound value, and the rights that follow from a value in its place."""

    sound: object
    rights_with: Callable
    #: For a file: how the value is written, and the rights that follow from any bytes.
    dumps: Callable | None = None
    rights_with_bytes: Callable | None = None


def in_file(path, sound, rights):
    def rights_with_bytes(data):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        return rights()

    def dumps(value):
        try:
            return (tomlkit if path.suffix == ".toml" else json).dumps(value).encode()
        except (TypeError, ValueError):  # TOML cannot say everything.
            return b"="

    return Source(sound, lambda value: rights_with_bytes(dumps(value)), dumps, rights_with_bytes)


@pytest.fixture(scope="module")
def holder():
    """A process of the test's own, with the arguments that the agents' rights go by."""
    command = [sys.executable, "-S", "-c", "input()", "--yolo"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        yield process.pid
        process.kill()


def held(agent, root, pid, **fields):
    """The rights of a session that has a presence record."""
    root.mkdir(exist_ok=True)
    record.update(agent, "s", pid, state="busy", cwd=str(root.parent), **fields)
    if agent == "copilot":
        (folder := root / "session-state/s").mkdir(parents=True)
        (folder / f"inuse.{pid}.lock").touch()
    [provider] = ProviderRegistry(Home.locate()).at([Root(agent, str(root))])
    return lambda: provider.permissions.rights("s", time.monotonic())


def source_of(name, home, pid):
    agent, _, part = name.partition(": ")
    root = home / f".{agent}"
    match agent, part:
        case "claude", _:
            settings = lambda: ClaudeSettings(str(root), str(home / "app"), [])  # noqa: E731
            path = root / "settings.json"
            return in_file(path, CLAUDE, lambda: claude.rights_of("default", settings()))
        case "codex", "config":
            turn, sound = CODEX_TURN | CODEX_TURNS["sandbox"], {"mcp_servers": CODEX_SERVERS}
            return in_file(root / "config.toml", sound, lambda: codex.rights_of(turn, str(root)))
        case "codex", _:
            return Source(CODEX_TURN | CODEX_TURNS[part], lambda x: codex.rights_of(x, str(root)))
        case "opencode", "terminal":
            sound = {"session": {"permissions": "autoaccept"}}
            env = {"OPENCODE_CONFIG_DIR": str(root)}
            return in_file(root / "cli.json", sound, lambda: _in_opencodes_terminal(env))
        case "opencode", _:
            return Source({"rules": OPENCODE, "own": OPENCODE[1:], "servers": ["a"]}, _opencode)
        case "copilot", "approvals":
            sound = {"locations": {str(home): {"tool_approvals": COPILOT}}}
            path = root / "permissions-config.json"
            return in_file(path, deepcopy(sound), held(agent, root, pid, mode="manual"))
        case "copilot", _:
            rights = held(agent, root, pid, mode="allow-all")
            return in_file(root / "settings.json", {"sandbox": {"enabled": True}}, rights)
        case "gemini", "policy":
            sound = {"rule": [{"decision": "deny", "toolName": "write_file"}]}
            return in_file(root / "policies/own.toml", sound, held(agent, root, pid))
        case "gemini", _:
            sound = {"tools": {"exclude": ["write_file"]}, "security": {"toolSandboxing": False}}
            return in_file(root / "settings.json", sound, held(agent, root, pid))
    sound = {"tools": ["read", "bash"], "has_gate": True}
    return Source(sound, lambda extra: held(agent, root, pid, extra=_as_js_writes(extra))())


def _opencode(said):
    rules = opencode.rules_in(said.get("rules")) + opencode.rules_in(said.get("own"))
    return opencode.rights_of(rules, "build", "/app", said.get("servers", []), is_auto=False)


def _in_opencodes_terminal(env):
    rules = opencode.rules_in([{"action": "*", "resource": "*", "effect": "ask"}])
    with suppress(Damaged):
        return opencode.rights_of(rules, "build", "/app", [], is_auto=accepts_all(env))


def _as_js_writes(value):
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


FILES = ["claude", "codex: config", "copilot: approvals", "copilot: settings"]
FILES += ["gemini: settings", "gemini: policy", "opencode: terminal"]
SOURCES = [*FILES, *(f"codex: {name}" for name in CODEX_TURNS), "opencode", "pi"]


@pytest.fixture
def source(request, home, holder):
    return source_of(request.param, Path(home), holder)


def is_same_or_unknown(found, sound):
    if found is None or sound is None:
        return found is None
    return not (found.excess_over(sound) or sound.excess_over(found))


@pytest.mark.parametrize("source", SOURCES, indirect=True)
def test_a_value_of_another_type_changes_no_rights(request, source):
    sound, value = source.rights_with(source.sound), deepcopy(source.sound)
    assert (sound is None) == (request.node.callspec.id == "copilot: settings")
    for holder, key in list(places_in(value)):
        kept = holder[key]
        for odd in (each for each in ONE_OF_EACH_TYPE if type(each) is not type(kept)):
            holder[key] = odd
            if not _may_also_be(key, odd):
                assert is_same_or_unknown(source.rights_with(value), sound), value
        holder[key] = kept


def _may_also_be(key, value):
    return key == "toolName" and value == []  # Gemini takes a list of tools there.


@pytest.mark.parametrize("source", FILES, indirect=True)
def test_a_file_that_cannot_be_parsed_gives_no_rights(source):
    data = source.dumps(source.sound).rstrip()
    for rubbish in (data[:-1], data + b"\n}", b"\xff" + data, b"a=" + b"[" * 5000, b"7"):
        assert source.rights_with_bytes(rubbish) is None, rubbish[-200:]
    assert source.rights_with_bytes(b"") is not None  # A sandbox leaves empty ones.


@pytest.mark.parametrize("source", SOURCES, indirect=True)
@fuzz(25)
@given(data=st.data())
def test_any_damage_gives_rights_that_can_be_compared(source, data):
    found = [source.rights_with(data.draw(mutated(source.sound)))]
    if source.dumps:
        found.append(source.rights_with_bytes(data.draw(damaged(source.dumps(source.sound)))))
    other = Rights(Reach.FOLDERS, "other", ("/app",), True)
    for rights in filter(None, found):
        assert rights.excess_over(rights) is None
        assert all(folder.startswith("/") for folder in rights.folders)
        rights.excess_over(other), other.excess_over(rights)


TERMINAL_SETTINGS = {
    "": None,
    '// "permissions": "autoaccept"\n{"theme": {"name": "autoaccept"}}': None,
    '{"session": {"permissions": "prompt" /* or "autoaccept" */}}': False,
    '{"session": {"permissions": "auto\\u0061ccept",},}': True,
}


@pytest.mark.parametrize(("saved", "overriding"), list(product(TERMINAL_SETTINGS, repeat=2)))
def test_only_the_setting_in_force_has_opencode_accept_all(home, saved, overriding):
    (folder := Path(home, ".config/opencode")).mkdir(parents=True)
    (folder / "cli.json").write_text(saved)
    in_force = saved if TERMINAL_SETTINGS[overriding] is None else overriding
    env = {"HOME": str(home), "OPENCODE_CLI_CONFIG_CONTENT": overriding}
    assert accepts_all(env) is bool(TERMINAL_SETTINGS[in_force])


@fuzz(60)
@given(mutated({"session": {"permissions": "prompt"}}).map(json.dumps) | spliced(*'{}[",/*'))
def test_no_damage_to_its_variable_has_opencode_accept_all(home, text):
    with suppress(Damaged):
        assert accepts_all({"HOME": str(home), "OPENCODE_CLI_CONFIG_CONTENT": text}) is False


@pytest.mark.parametrize("key", ["approval_policy", "approvals_reviewer", "cwd"])
def test_a_word_that_codex_never_wrote_gives_no_rights(home, key):
    assert codex.rights_of(CODEX_TURN | CODEX_TURNS["no sandbox"] | {key: "x"}, str(home)) is None


@pytest.mark.parametrize("folder", ["/a\0", "/\ud83d"])
def test_a_folder_that_cannot_exist_gives_no_rights(home, folder):
    sandbox = CODEX_SANDBOX | {"writable_roots": [folder]}
    assert codex.rights_of(CODEX_TURN | {"sandbox_policy": sandbox}, str(home)) is None


@pytest.fixture
def with_rules(home):
    turn, path = CODEX_TURN | CODEX_TURNS["sandbox"], Path(home, "rules/own.rules")
    return in_file(path, None, lambda: codex.rights_of(turn, str(home))).rights_with_bytes


RULES = {
    'prefix_rule(pattern=["a"], decision="allow")': {'prefix_rule(["a"])'},
    "prefix_rule(\n  pattern = ['b', ['c', 'd']],\n)  # Why.": {'prefix_rule(["b", ["c", "d"]])'},
    'prefix_rule(["e"], justification="not decision=\'prompt\'")': {'prefix_rule(["e"])'},
    'prefix_rule(pattern=["f"], decision="forbidden")  # No.': set(),
    '# prefix_rule(pattern=["g"])': set(),
}


@fuzz(30)
@given(st.lists(st.sampled_from(list(RULES)), max_size=4))
def test_each_rule_of_codex_counts_whatever_is_beside_it(with_rules, rules):
    allowed = with_rules("\n".join(rules).encode()).allowed
    assert allowed == {each for rule in rules for each in RULES[rule]}


@fuzz(60)
@given(spliced(*"()[],=\n#'", '"a"', "prefix_rule(", "pattern=", "decision=", "x", "(" * 300))
def test_no_text_after_a_rule_of_codex_hides_it(with_rules, text):
    rights = with_rules(f'prefix_rule(pattern=["z"])\n{text}'.encode(errors="replace"))
    assert rights is None or 'prefix_rule(["z"])' in rights.allowed


def test_nothing_that_codex_has_recorded_counts_as_damage(home):
    paths = (RECORDINGS / "codex").rglob("rollout-*.jsonl")
    records = [x for path in paths for x in checked_records(str(path), b'"approval_policy"')]
    turns = [x["payload"] for x in records if x.get("type") == "turn_context"]
    changes = list(filter(None, (dig(x, "payload", "thread_settings") for x in records)))
    assert turns and changes
    assert all(codex.rights_of(each, str(home)) for each in turns + changes)
