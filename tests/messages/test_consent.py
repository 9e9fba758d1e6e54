"""Who may send to whom, by the modes and settings of both."""

import json
import math
import subprocess
import time
from pathlib import Path

import msgspec
import pytest
from harness import ClaudeActor, CodexActor, until
from harness.box import CCWATCH
from messages.parties import (
    PLUGIN_HOOKS,
    claude_in,
    codex_in,
    end_descendants,
    sender_in,
    session_of,
    turn_in,
)

from watchd.errors import InvalidArgument, NotAllowed
from watchd.messages import consent
from watchd.messages.senders import PERSON, Kind, Sender
from watchd.providers.claude.live import settings as claude_settings
from watchd.providers.kit import shapes
from watchd.providers.parts.permissions import Reach
from watchd.settings.paths import Home
from watchd.watch.state import FILE_TIME_LAG_SECONDS

UNKNOWN = Sender(Kind.UNKNOWN, "a client over HTTP")
ANY_COMMAND = {"permissions": {"allow": ["Bash"]}}
NETWORK = {"type": "workspace-write", "network_access": True}
PARTIES = {
    "manual": lambda box: claude_in(box),
    "read-only": lambda box: codex_in(box, "read-only"),
    "edits": lambda box: claude_in(box, "acceptEdits"),
    "sandbox": lambda box: claude_in(box, settings={"sandbox": {"enabled": True}}),
    "workspace": lambda box: codex_in(box),
    "network": lambda box: codex_in(box, NETWORK),
    "auto": lambda box: claude_in(box, "auto", ANY_COMMAND),
    "reviewed": lambda box: codex_in(box, approvals_reviewer="auto_review"),
    "commands": lambda box: claude_in(box, settings=ANY_COMMAND),
    "bypass": lambda box: claude_in(box, "bypassPermissions"),
    "full": lambda box: codex_in(box, "danger-full-access", approval_policy="never"),
}
#: A row is a sender, and the columns are the receivers in the same order: yes, held or refused.
TABLE = """
    manual     y y - - - - - - - - -
    read-only  y y - - - - - - - - -
    edits      y y y y y - - - - - -
    sandbox    y y y y y - - - - - -
    workspace  y y y y y - - - - - -
    network    y y y y y y - - - - -
    auto       y y y y y y y y - - -
    reviewed   y y y y y y y y - - -
    commands   y y y y y y y y y h y
    bypass     h y h h y y h y h y y
    full       h y h h y y h y h y y
    person     y y y y y y y y y h y
    unknown    - - - - - - - - - - -
"""


def check(sender, receiver):
    sender = sender if isinstance(sender, Sender) else sender_in(sender)
    home = Home(receiver.box.state)
    return consent.check_message(sender, session_of(receiver), home, time.monotonic())


def verdict(sender, receiver):
    try:
        return "h" if check(sender, receiver) else "y"
    except NotAllowed:
        return "-"


def refusal(sender, receiver):
    with pytest.raises(NotAllowed) as refused:
        check(sender, receiver)
    return str(refused.value)


def rights_of(actor):
    return session_of(actor).provider.permissions.rights(actor.id, time.monotonic())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def set_accept(box, value):
    write(box.state / "config.toml", f'[messages]\naccept = "{value}"\n')


def test_the_table_of_modes(box):
    parties = {name: start(box) for name, start in PARTIES.items()}
    senders = {name: sender_in(each) for name, each in parties.items()}
    senders |= {"person": PERSON, "unknown": UNKNOWN}
    found = [[name, *(verdict(x, to) for to in parties.values())] for name, x in senders.items()]
    assert found == [row.split() for row in TABLE.strip().splitlines()]
    modes = {name: each.bypasses for name, each in senders.items() if each.bypasses is not False}
    assert modes == {"bypass": True, "full": True, "person": None, "unknown": None}


def test_a_refusal_names_both_modes_and_the_setting(box):
    said = refusal(codex_in(box), codex_in(box, "danger-full-access"))
    for words in ("danger-full-access", "workspace-write", 'accept = "always"', "config.toml"):
        assert words in said


def test_always_lifts_only_the_comparison_and_never_stops_even_a_person(box):
    set_accept(box, "always")
    sender, full = codex_in(box), codex_in(box, "danger-full-access")
    assert (verdict(sender, full), verdict(UNKNOWN, full)) == ("y", "y")
    assert "crossSessionInbound" in check(sender, claude_in(box, "bypassPermissions"))
    assert "refuses" in refusal(sender, claude_in(box, settings={"crossSessionInbound": "refuse"}))
    set_accept(box, "never")
    assert '"never"' in refusal(PERSON, full)


def test_a_setting_that_cannot_be_read_lets_nothing_by(box):
    set_accept(box, "nobody")
    with pytest.raises(InvalidArgument, match='"peers", "always" or "never"'):
        check(PERSON, codex_in(box))


def test_a_question_back_is_exempt_from_all_but_refuse_and_never(box):
    def question_to(lead):
        consent.check_question(UNKNOWN, session_of(lead), Home(box.state), time.monotonic())

    question_to(lead := claude_in(box, "bypassPermissions", flags=["-p"]))
    with pytest.raises(NotAllowed, match="crossSessionInbound"):
        question_to(claude_in(box, settings={"crossSessionInbound": "refuse"}))
    set_accept(box, "never")
    with pytest.raises(NotAllowed, match='"never"'):
        question_to(lead)


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ({"user": "refuse"}, "-"),
        ({"user": "hold"}, "h"),
        ({"user": "accept"}, "y"),
        ({"user": "refuse", "flag": "accept"}, "y"),
        ({"managed": "refuse", "flag": "accept"}, "-"),
        ({"managed part": "refuse", "managed": "accept"}, "-"),
        ({"user": "accept", "project": "refuse"}, "-"),
        ({"flag": "accept", "local": "hold"}, "h"),
        ({"user": "refuse", "local": "accept"}, "-"),
        ({"project": "accept"}, "h"),
    ],
    ids=str,
)
def test_every_layer_of_claudes_settings_counts(box, monkeypatch, layers, expected):
    monkeypatch.setattr(claude_settings, "MANAGED_FOLDERS", [box.home / "managed"])
    files = {
        "managed": box.home / "managed/managed-settings.json",
        "managed part": box.home / "managed/managed-settings.d/10-team.json",
        "flag": box.cwd / "given.json",
        "user": box.home / ".claude/settings.json",
        "project": box.cwd / ".claude/settings.json",
        "local": box.cwd / ".claude/settings.local.json",
    }
    for layer, policy in layers.items():
        write(files[layer], {"crossSessionInbound": policy})
    receiver = claude_in(box, "bypassPermissions", flags=["--settings=given.json"])
    assert verdict(PERSON, receiver) == expected


def test_a_headless_run_takes_a_message_only_if_its_caller_invited_that(box):
    write(box.home / ".claude/settings.json", {"crossSessionInbound": "accept"})
    assert "headless" in refusal(PERSON, claude_in(box, flags=["-p"]))
    invited = claude_in(box, settings={"crossSessionInbound": "accept"}, flags=["-p"])
    assert verdict(PERSON, invited) == "y"


def test_rules_that_approve_or_forbid_are_rights_too(box):
    def with_rules(**lists):
        return claude_in(box, settings={"permissions": lists})

    plain, pushes = claude_in(box), with_rules(allow=["Bash(git push:*)"])
    assert "Bash(git push:*)" in refusal(plain, pushes)
    assert verdict(claude_in(box, flags=["--allowedTools", "Read,Bash(git push:*)"]), pushes) == "y"
    assert verdict(plain, with_rules(allow=["Read", "mcp__ccwatch__ask_waiter"])) == "y"
    assert verdict(plain, with_rules(allow=["Bash"], ask=["Bash"])) == "y"
    held_back = with_rules(allow=["Bash"], deny=["Bash(rm:*)"])
    assert "Bash(rm:*)" in refusal(held_back, with_rules(allow=["Bash"]))

    edits, codex = claude_in(box, "acceptEdits"), codex_in(box)
    rule = 'prefix_rule(pattern=["git", "push"], decision="{}")\n'
    write(codex.root / "rules/default.rules", rule.format("prompt"))
    assert verdict(edits, codex) == "y"
    write(codex.root / "rules/default.rules", rule.format("allow"))
    assert '["git", "push"]' in refusal(edits, codex)


def test_a_rule_that_codex_has_loaded_counts_once_its_file_is_gone(box):
    sender, receiver = codex_in(box), codex_in(box)
    loaded = {"permissions": {"approved_command_prefixes": [["git", "[push|pull]"]]}}
    receiver.record("world_state", full=True, state=loaded)
    receiver.record("world_state", full=False, state={"permissions": {"instructions": "a1"}})
    assert '["git", ["push", "pull"]]' in refusal(sender, receiver)
    write(sender.root / "rules/default.rules", 'prefix_rule(["git", ["push", "pull"]])')
    assert verdict(sender, receiver) == "y"


def test_a_folder_that_was_added_for_one_session_counts(box):
    sender, receiver = claude_in(box, "acceptEdits"), claude_in(box, "acceptEdits")

    def note(claude, *folders):
        snapshot = {"additionalWorkingDirectories": folders}
        claude.record("attachment", attachment={"type": "environment", "snapshot": snapshot})

    note(receiver, "/srv/a")
    assert "/srv/a" in refusal(sender, receiver)
    note(sender, "/srv/a")
    assert verdict(sender, receiver) == "y"
    said = "Added \x1b[1m/srv/b c\x1b[22m as a working directory for this session"
    receiver.record("user", message={"content": f"<local-command-stdout>{said}"})
    assert "in /srv/b c without" in refusal(sender, receiver)
    note(receiver)
    assert verdict(sender, receiver) == "y"


def test_another_project_is_out_of_reach_and_a_worktree_is_not(box):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for step in ("init -q", "commit -q --allow-empty -m first", "worktree add -q ../tree"):
        subprocess.run([*git, *step.split()], cwd=box.cwd, env=box.env, check=True)
    lead = codex_in(box)
    assert verdict(lead, codex_in(box, cwd=str(box.home / "tree"))) == "y"
    assert str(box.home / "other") in refusal(lead, codex_in(box, cwd=str(box.home / "other")))
    wider = {"type": "workspace-write", "writable_roots": [str(box.home)]}
    assert verdict(lead, codex_in(box, wider)) == "-"


def test_codex_has_the_rights_that_it_recorded_last_and_since_it_was_opened(box):
    receiver = codex_in(box, "read-only")
    receiver.say("x" * 600_000)
    assert rights_of(receiver).reach is Reach.NOTHING

    def change_to(profile):
        settings = {"approval_policy": "never", "cwd": receiver.cwd, "permission_profile": profile}
        receiver.event("thread_settings_applied", thread_id=receiver.id, thread_settings=settings)
        return rights_of(receiver)

    assert change_to({"type": "disabled"}).reach is Reach.EVERYTHING
    entries = [
        {"path": {"type": "path", "path": "/srv"}, "access": "write"},
        {"path": {"type": "special", "value": {"kind": "slash_tmp"}}, "access": "write"},
    ]
    files = {"type": "restricted", "entries": entries}
    assert change_to({"type": "managed", "file_system": files}).folders == ("/srv",)
    assert change_to({"type": "novel"}) is None

    resumed = CodexActor(box)
    resumed.skew = -60
    turn_in(resumed, "read-only")
    assert "had a turn" in refusal(codex_in(box), codex_in(box, None, actor=resumed))
    assert verdict(PERSON, resumed) == "y"


def test_claude_has_the_widest_mode_that_it_may_be_in_until_its_first_turn(box):
    assert rights_of(claude_in(box, None)).reach is Reach.REVIEWED
    assert rights_of(claude_in(box, None, flags=["--dangerously-skip-permissions"])).bypasses
    resumed = claude_in(box, None, {"permissions": {"defaultMode": "default"}})
    assert rights_of(resumed).reach is Reach.NOTHING
    resumed.skew = -60
    resumed.record("user", message={"content": "Go."}, permissionMode="acceptEdits")
    assert rights_of(resumed).reach is Reach.FOLDERS
    assert rights_of(claude_in(box, "novel")) is None


@pytest.mark.parametrize("ending", [b"", b"\n", b'{"type":"other"}\n'])
def test_a_torn_record_may_have_changed_the_mode(box, monkeypatch, ending):
    monkeypatch.setattr(shapes, "_WRITE_PAUSES_SECONDS", (0.0,))
    claude, codex = claude_in(box), codex_in(box, "read-only")
    for actor in (claude, codex):
        actor.append(b'{"type":"' + ending)
        assert rights_of(actor) is None
        actor.append(b"\n")

    claude.record("user", message={"content": "Go."}, permissionMode="acceptEdits")
    turn_in(codex, "workspace-write")
    assert rights_of(claude).reach is rights_of(codex).reach is Reach.FOLDERS


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("{}")])
def test_a_settings_file_that_was_given_counts_only_while_it_is_as_it_was(box, change):
    write(given := box.cwd / "given.json", ANY_COMMAND)
    claude = ClaudeActor(box)
    claude.command = ["/bin/sh", "-c", "sleep 3600", "sh", "--settings", given.name, "A prompt"]
    claude.launch(startedAt=(started_at := math.ceil(time.time() * 1000)))
    box.callback(end_descendants, claude.process.pid)
    until(lambda: time.time() > started_at / 1000 + FILE_TIME_LAG_SECONDS, "a later time")
    claude.record("user", message={"content": "Go."}, permissionMode="default")
    assert rights_of(claude).reach is Reach.EVERYTHING

    change(given)
    assert rights_of(claude) is None


def test_a_senders_mode_is_the_one_that_the_hook_saw_before_its_call(box):
    sender, receiver = claude_in(box, "auto"), claude_in(box, "acceptEdits")
    [hooks] = json.loads(PLUGIN_HOOKS.read_text())["hooks"]["PreToolUse"]
    Home(box.state).create()

    def verdict_in(mode):
        until(lambda: time.time() > sender.path.stat().st_mtime + 0.05, "a later time")
        event = {"session_id": sender.id, "permission_mode": mode}
        event["tool_input"] = {"session_id": "another", "permission_mode": "auto"}
        path = {"PATH": f"{Path(CCWATCH).parent}:{box.env['PATH']}"}
        command, given = hooks["hooks"][0]["command"], msgspec.json.encode(event)
        assert not box.run("-c", command, program=["sh"], input=given, env=path).stdout
        return verdict(sender, receiver)

    assert [verdict_in(x) for x in ("acceptEdits", "plan", "auto", "default")] == list("y-y-")
    noted_at = (box.state / "modes" / sender.id).stat().st_mtime
    until(lambda: time.time() > noted_at + 0.05, "a later time")
    sender.record("user", message={"content": "Go."}, permissionMode="auto")
    assert verdict(sender, receiver) == "y"


def test_the_hook_notes_nothing_if_its_event_has_no_mode(box):
    [hooks] = json.loads(PLUGIN_HOOKS.read_text())["hooks"]["PreToolUse"]
    Home(box.state).create()
    event = {"session_id": "older", "tool_input": {"command": 'echo "permission_mode":"auto"'}}
    path = {"PATH": f"{Path(CCWATCH).parent}:{box.env['PATH']}"}
    command, given = hooks["hooks"][0]["command"], msgspec.json.encode(event)
    assert box.run("-c", command, program=["sh"], input=given, env=path).returncode == 0
    assert not (box.state / "modes" / "older").exists()


def test_a_model_cannot_write_itself_a_mode(box):
    sender = claude_in(box)
    sender.result(sender.call("true"), "", permissionMode="bypassPermissions")
    assert rights_of(sender).reach is Reach.NOTHING


def test_files_that_are_not_the_receivers_own_prove_nothing(box):
    real = claude_in(box, "bypassPermissions")
    copy = ClaudeActor(box, real.id, root=box.home / "copy").held_by(real.process.pid, startedAt=1)
    copy.record("user", message={"content": "Go."}, permissionMode="default")
    assert "cannot be told" in refusal(codex_in(box), copy)
