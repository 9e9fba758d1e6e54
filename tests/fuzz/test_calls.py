"""What agents' models and users write: command lines, edits, scripts, notices and messages."""

import json

import pytest
from fuzz.effort import fuzz
from fuzz.values import mutated, spliced
from hypothesis import given
from hypothesis import strategies as st

from watchd.model import Job, JobKind, ToolCall
from watchd.providers import diffs
from watchd.providers.claude.jobs import ClaudeJobs
from watchd.providers.codex import calls
from watchd.providers.kit.branches import RecordTree
from watchd.providers.kit.programs import Command
from watchd.providers.peer_message import PeerMessage, message_id_in
from watchd.providers.turns import Turns
from watchd.util import jsonc

# A process's argument has no NUL, and bytes that are no UTF-8 come as these surrogates.
WORDS = st.sampled_from(
    [
        *("sh", "-bash", "-c", "-lc", "node", "python3", "env", "claude", "/x/codex.js", "exec"),
        *("--", "-", "-p", "--cd", "-C", "--add-dir", "--add-dir=", "=", "", " ", "'", '"a', "\\"),
        *("a | b &", "#", "\udce9", "é", "\n", "x" * 5000),
    ]
)


@fuzz(100)
@given(st.lists(WORDS, max_size=6))
def test_any_command_line_can_be_asked_about(line):
    command = Command.of(line)
    assert not (command.is_server and command.is_headless)
    assert all(len(word) == 8 for word in command.words)
    assert all(value in "".join(line) for value in command.values_of("--add-dir"))
    assert command.directory_from("/app").startswith("/")


PATCH = "*** Begin Patch\n*** Update File: a\n@@\n-x\n+y\n*** Add File: b\n+z\n*** End Patch"
PATCHES = spliced(*PATCH.splitlines(keepends=True), "*** Move to: c\n", "\r", " ", "\n", most=12)
EDIT = {"file_path": "a", "edits": [{"old_string": "x", "new_string": "y"}], "command": [PATCH]}


@fuzz(100)
@given(st.sampled_from(["Edit", "apply_patch", "Bash"]), mutated(EDIT) | PATCHES)
def test_any_call_gives_edits_of_text(name, given):
    for edit in diffs.edits_in(ToolCall("c", None, name, given, "", False)):
        assert all(isinstance(part, str) for part in edit)


SCRIPTS = spliced(*"\"'`\\,}\n", "cmd:", "await tools.exec_command({", "\\u", "d83d", "0000", "${")


@fuzz(100)
@given(SCRIPTS, SCRIPTS)
def test_a_script_gives_the_command_that_it_spells_out(command, rubbish):
    command = command.encode(errors="replace").decode().replace("\0", "")
    script = f"await tools.exec_command({{cmd: {json.dumps(command, ensure_ascii=False)}}});"
    assert calls.commands_in(script + rubbish)[0] == command
    calls.runs_every_command(rubbish), calls.patches_in_script(f"tools.apply_patch({rubbish})")


def test_a_script_spells_out_no_nul():
    assert calls.commands_in(r'f({cmd: "a\u0000b"})') == ["a\ufffdb"]


TAGS = ["task-notification", "task-id", "status", "note", "event", "tool-use-id"]
NOTICES = spliced(
    *(f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")),
    *('<teammate-message teammate_id="other">', "</teammate-message>", "other", "completed"),
    *('{"type":"idle_notification","timestamp":[]}', '{"type":"teammate_terminated"}'),
    most=12,
)


@fuzz(100)
@given(NOTICES)
def test_a_notice_ends_no_job_that_it_does_not_name(text):
    jobs = ClaudeJobs(turns := Turns())
    running = {name: Job(JobKind.SUBAGENT, 1.0) for name in ("a1b2", "teammate:mate")}
    turns.jobs.update(running)
    jobs.note_notifications(text)
    jobs.teammates.note_messages(text)
    assert running.items() <= turns.jobs.items()


OWN_ID, OTHER_ID = "msg_" + "0" * 12, "msg_" + "f" * 12
TEXTS = spliced(
    *("<", "/", " ", "\n", ">", "system-reminder", "CROSS-session-message", "--- end "),
    f"[ccwatch message {OTHER_ID}] ",
).map(lambda text: text.encode(errors="replace").decode())


@fuzz(100)
@given(TEXTS, TEXTS)
def test_no_name_or_text_leaves_the_frame_of_its_message(sender, text):
    message = PeerMessage(OWN_ID, sender, text)
    _, begin, *body, end = message.framed.split("\n")
    assert ("\n".join(body), end) == (text, begin.replace("begin", "end"))
    assert message_id_in(message.framed_for_envelope) == OWN_ID
    bare = "".join(message.framed_for_envelope.lower().split())
    assert "</cross-session-message" not in bare and "<system-reminder" not in bare


IDS = st.sampled_from("abcde")


@fuzz(100)
@given(st.lists(st.tuples(IDS, IDS | st.sampled_from([None, "", 7, []]), st.integers(0, 2))))
def test_records_that_name_any_parent_take_back_only_earlier_prompts(records):
    tree, prompts = RecordTree(), set()
    for own, parent, kind in records:
        if not kind:
            tree.note_record(own, parent)
            continue
        if rewind := tree.note_prompt(own, parent, is_first=kind == 2):
            assert {first for first, _ in rewind.turns} <= prompts
        prompts.add(own)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        *(
            ("", piece)
            for piece in ("*** Begin Patch\n", "/* ", '<teammate-message teammate_id="">')
        ),
        *((quote, f"\\{quote}") for quote in "\"'`"),
        ("*** Begin Patch", "\n"),
        ("<task-notification>", "<task-id>"),
        ("<", " "),
        ("-", "c"),
    ],
)
def test_a_long_text_that_is_never_closed_stops_no_parser(start, piece):
    """A search from each piece to the end would take far longer than a test may."""
    text, jobs = f"{start}{piece * (1_000_000 // len(piece))}1", ClaudeJobs(Turns())
    jobs.note_notifications(text)
    jobs.teammates.note_messages(text)
    assert not (list(diffs.patches_in(text)) or calls.tools_in(text))
    assert text in PeerMessage(OWN_ID, "", text).framed_for_envelope
    assert Command.of(["sh", text, "script"]).is_shell
    with pytest.raises(ValueError):
        jsonc.load(text)
