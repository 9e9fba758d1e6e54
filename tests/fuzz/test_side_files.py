"""The files that agents keep beside their transcripts, and those that their hooks are given."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest
from fuzz.effort import fuzz
from fuzz.test_records import spoilt, write
from fuzz.values import JSON, damaged, mutated, spliced
from hypothesis import given
from hypothesis import strategies as st

from ccwatch_cli.views.failures import cause_in
from watchd.model import Caller
from watchd.providers.claude.live import mode_notes
from watchd.providers.claude.live.added_folders import added_folders
from watchd.providers.codex.live import hook
from watchd.providers.codex.live.rules import loaded_in
from watchd.providers.copilot.typed import may_be_queued
from watchd.providers.cursor.repeats import Repeats, is_mark
from watchd.providers.gemini import prompt_log, settings
from watchd.providers.kit import result_limits, shapes
from watchd.providers.kit.shapes import Damaged, checked_records
from watchd.providers.pi.provider import Pi
from watchd.settings.approvals import APPROVAL_HOOK, APPROVED_TOOLS
from watchd.settings.paths import Home
from watchd.system import processes
from watchd.util.result_size import CODEX_BYTES
from watchd.util.times import format_time

AT = "2026-03-14T09:00:00.000Z"


@pytest.fixture(autouse=True)
def no_write_is_under_way(monkeypatch):
    monkeypatch.setattr(shapes, "_WRITE_PAUSES_SECONDS", (0.0,))


def any_damage(sound):
    return spoilt(sound) | damaged(json.dumps(sound).encode())


LOGGED = {"sessionId": "s", "message": "Go.", "timestamp": AT}


@fuzz(60)
@given(any_damage([LOGGED, LOGGED | {"timestamp": "2026-03-13T09:00:00Z"}]))
def test_geminis_log_gives_times_in_order_that_can_be_shown(home, data):
    write(Path(home, "logs.json"), data)
    prompt_log._times_in.cache_clear()  # Two examples may be written within one tick of the clock.
    times = prompt_log.taken_at([f"{home}/chats/s.jsonl"], "s")
    assert list(times) == sorted(times)
    assert all(format_time(at).endswith("Z") for at in times)


HOOKED = {"hooksConfig": {"enabled": True}, "hooks": {"SessionStart": [{"command": "ours"}]}}


@fuzz(40)
@given(any_damage(HOOKED))
def test_geminis_settings_run_no_hook_that_they_do_not_name(home, data):
    write(Path(home, "settings.json"), data)
    assert settings.runs_hook(settings.read(str(home)), "ours") <= (b"ours" in data)


PATHS = spliced("/", "~", "..", "a", "\0", "\ud83d", "a" * 300)
CHOICES = PATHS.map(lambda path: json.dumps({"sessionDir": path}).encode())


@fuzz(80)
@given(any_damage({"sessionDir": "/a"}) | CHOICES)
def test_no_settings_of_pis_hide_the_sessions_in_its_usual_folder(home, data):
    root = Path(home, ".pi/agent")
    write(root / "settings.json", data)
    provider = Pi(str(root))
    usual, *chosen = provider.transcript_folders
    assert usual == "sessions" and not (chosen and provider.settings_error)
    for folder in chosen:
        assert os.path.isabs(folder) and b"\0" not in os.fsencode(folder)


@fuzz(40)
@given(
    st.sampled_from(["plan", "auto", ""]), st.binary(max_size=200), spliced("/", "..", "a" * 300)
)
def test_a_note_of_the_mode_is_its_first_line(mode, rest, other_id):
    write(Home.locate().modes / "s", f"{mode}\n".encode() + rest)
    assert mode_notes.read("s").mode == mode
    assert mode_notes.read(f"t{other_id}") is None


TYPED = {"type": "user.message", "timestamp": AT, "data": {"content": "Go."}}


@fuzz(60)
@given(any_damage({"commandHistory": ["Next.", "Go."]}), any_damage(TYPED))
def test_a_damaged_history_or_prompt_of_copilots_hides_no_queued_prompt(home, history, line):
    own, other = Path(home, "own"), Path(home, "other")
    write(own, line + b"\n" + json.dumps(TYPED).encode() + b"\n")
    write(other, line + b"\n")
    write(path := Path(home, "command-history-state.json"), history)
    for first, second in ((own, other), (other, own)):
        assert may_be_queued(str(home), str(first), [str(second)]) in (True, False)
    write(path, b'{"commandHistory": ["Next.", "Go."]}')
    assert may_be_queued(str(home), str(own), [str(other)])


RECORDS = [{"type": "turn", "mode": "a"}, {"type": "text"}, {"type": "turn", "mode": "b"}]
LINES = b"".join(json.dumps(each).encode() + b"\n" for each in RECORDS)


@fuzz(100)
@given(st.integers(0, len(LINES)), st.integers(0, 40), st.sampled_from([b"", b"\0" * 9, b"\n"]))
def test_a_cut_record_is_never_passed_over_for_an_older_one(home, start, length, filling):
    write(path := Path(home, "log"), LINES[:start] + filling + LINES[start + length :])
    last_start = LINES.rindex(b"{")
    with suppress(Damaged):
        newest = next(checked_records(str(path), b'"turn"'), None)
        if start + length < last_start:
            assert newest == RECORDS[-1]
        elif last_start < start and start + length < len(LINES) - 1 and filling and length:
            pytest.fail(f"{newest} was taken for the newest")


ENVIRONMENT = {"attachment": {"snapshot": {"additionalWorkingDirectories": ["/a"]}}}
ADDED = {"message": {"content": "<local-command-stdout>Added /b as a working directory"}}
LOADED = {"permissions": {"approved_command_prefixes": [["git", "[a|b]"]]}}
WORLD = {"type": "world_state", "payload": {"state": LOADED}}


@fuzz(80)
@given(st.one_of(*map(any_damage, (ENVIRONMENT, ADDED, WORLD))))
def test_recorded_folders_and_rules_are_clean_texts_or_unknown(home, line):
    write(path := Path(home, "log"), line + b"\n")
    with suppress(Damaged):
        found = [*added_folders(str(path)), *loaded_in([str(path)])]
        assert b"\0" not in "".join(found).encode()


LIMITS = "".join(
    f"[mcp_servers.ccwatch.tools.{tool}]\noutput_token_limit = 90000\n" for tool in APPROVED_TOOLS
)
ODD_LIMITS = st.sampled_from(["9" * 400, "-1", "true", "inf", '""', "[" * 5000, "{}"])


@fuzz(40)
@given(damaged(LIMITS.encode()) | ODD_LIMITS.map(lambda x: LIMITS.replace("90000", x).encode()))
def test_codex_keeps_no_less_than_its_default_whatever_its_settings(home, data):
    write(path := Path(home, ".codex/config.toml"), data)
    os.utime(path, (0, 0))
    result_limits._least_tokens.cache_clear()
    glimpses = {(pid := os.getpid()): processes.glimpse(pid)}
    caller = Caller(home=str(home), pid=pid, meta={"threadId": "t"}, glimpses=glimpses)
    assert result_limits.kept_by(caller) >= CODEX_BYTES


HOOKS = {"hooks": {"PermissionRequest": [{"hooks": [{"command": APPROVAL_HOOK}]}]}}


@fuzz(40)
@given(any_damage(HOOKS), mutated(HOOKS), st.data())
def test_codexs_hook_is_in_force_only_if_it_is_there_and_trusted(home, hooks, value, data):
    write(file := Path(home, "hooks.json"), hooks)
    trust = f'[hooks.state."{file}:permission_request:0:0"]\ntrusted_hash = "h"\n'.encode()
    write(Path(home, "config.toml"), trust := data.draw(st.just(trust) | damaged(trust)))
    hook._parse_settings.cache_clear()
    if hook.is_in_force(str(home), None, time.time() + 1):
        assert APPROVAL_HOOK.encode() in hooks and b"trusted_hash" in trust
    assert all(key.startswith(f"{file}:") for key in hook.trust_keys_in(file, value))


def _said(role, text):
    return {"role": role, "message": {"content": [{"type": "text", "text": text}]}}


CHAT = [_said("user", "One"), _said("assistant", "A"), _said("user", "Two"), {"type": "turn_ended"}]


@fuzz(80)
@given(
    st.lists(
        st.sampled_from(CHAT)
        | st.builds(_said, st.just("user"), JSON.filter(lambda x: "\\ud" not in json.dumps(x)))
    )
)
def test_leaving_out_a_copy_of_cursors_loses_no_line_that_is_new(lines):
    repeats = Repeats()
    kept = [each for line in lines for each in repeats.add(line)] + repeats.release()
    rest = iter(lines)
    assert all(each in rest for each in kept)
    assert all(line in kept for line in lines if not is_mark(line))


@fuzz(100)
@given(
    spliced(*'{}["\\ ', '{"message":', '{"error":', '"detail": ', '"a"', '"\\ud83d"', "9" * 5000)
)
def test_a_failure_is_shown_as_it_is_or_with_less(message):
    assert len(cause_in(message)) <= len(message)
