"""What Claude Code's records mean, in the shapes that real use adds to the recordings."""

import pytest
from providers.reading import entries_of, gist, reader_of, steps_of

from watchd.model import Compaction, Details, Prompt, ToolCall, ToolResult, Usage

IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
NOTICE = "<task-notification><task-id>a1</task-id><status>completed</status></task-notification>"
ANSWERED = ["Done.", "[completed]"]


def text(words):
    return {"type": "text", "text": words}


def user(claude, content, **fields):
    """As versions that do not say where a turn came from write it."""
    claude.record("user", message={"role": "user", "content": content}, **fields)


def assistant(claude, block, stop_reason="end_turn", *, body=None, **fields):
    message = {"id": "msg_1", "model": "opus", "content": [block], "stop_reason": stop_reason}
    claude.record("assistant", message=message | (body or {}), **fields)


def command(name, arguments=""):
    return f"<command-name>{name}</command-name>\n<command-args>{arguments}</command-args>"


@pytest.mark.parametrize(
    ("content", "typed"),
    [
        ("Fix it.", "Fix it."),
        ([IMAGE, text("Fix it.")], "Fix it."),
        ([text("<ide_opened_file>a.py</ide_opened_file>"), text("Fix it.")], "Fix it."),
        ([text("<system-reminder>Hush.</system-reminder>"), text("Fix it.")], "Fix it."),
        (f"<command-message>review</command-message>\n{command('/review', '12')}", "/review 12"),
        (command("/goal", "green tests"), "/goal green tests"),
    ],
    ids=["plain", "image", "editor", "reminder", "skill", "goal"],
)
def test_a_prompt_is_what_the_user_typed(claude, content, typed):
    user(claude, content)
    user(claude, "What the harness makes of it.", isMeta=True)
    claude.finish()
    assert gist(claude) == [f"> {typed}", *ANSWERED]


@pytest.mark.parametrize(
    "echoes",
    [
        [command("/model"), "<local-command-stdout>Set.</local-command-stdout>"],
        ["<bash-input>ls</bash-input>", "<bash-stdout>a.py</bash-stdout>"],
    ],
    ids=["slash", "shell"],
)
def test_a_local_command_that_the_model_does_not_answer_is_no_turn(claude, echoes):
    for echo in echoes:
        user(claude, echo)
    assert gist(claude.turn()) == ["> Go.", *ANSWERED]


def test_two_notifications_share_a_turn_that_is_not_the_users(claude):
    user(claude, NOTICE)
    user(claude, NOTICE.replace("a1", "a2"))
    claude.finish()
    assert [prompt.by_user for prompt in entries_of(claude.path, Prompt)] == [False, False]
    assert gist(claude)[2:] == ANSWERED


def test_only_a_queued_prompt_of_the_users_joins_a_turn(claude):
    claude.prompt()
    for mode, words in (("prompt", "And lint."), ("task-notification", NOTICE)):
        queued = {"type": "queued_command", "commandMode": mode, "prompt": words}
        claude.record("attachment", attachment=queued)
    claude.finish()
    assert gist(claude) == ["> Go.", "> And lint.", *ANSWERED]


def test_a_subagent_within_the_main_file_is_not_the_session(claude):
    claude.prompt()
    user(claude, "A task.", isSidechain=True)
    assistant(claude, text("A report."), isSidechain=True)
    claude.finish()
    assert gist(claude) == ["> Go.", *ANSWERED]


def test_a_subagents_file_may_have_no_prompt(claude):
    assistant(claude, text("A report."), isSidechain=True, sessionId="parent")
    steps_of(reader := reader_of(claude.path))
    assert (gist(claude), reader.details.parent_id) == (["A report."], "parent")


def test_blank_half_streamed_and_recapping_texts_are_no_messages(claude):
    claude.prompt()
    assistant(claude, text("\n\n"), None)
    assistant(claude, text("Half a"), "stop_sequence", body={"model": "<synthetic>"})
    user(claude, [text("[Request interrupted by user]")])
    claude.record("system", subtype="away_summary", content="You asked for a thing.")
    assert gist(claude) == ["> Go.", "[interrupted]"]


def test_an_error_and_then_a_duration_are_one_end(claude):
    claude.prompt()
    claude.fail()
    claude.record("system", subtype="turn_duration")
    assert gist(claude.turn()) == ["> Go.", "[failed]", "> Go.", *ANSWERED]


def test_a_turn_with_no_mark_ends_once_at_the_next_prompt(claude):
    user(claude, "Go.", version="2.1.20")
    assistant(claude, text("Done."), None, version="2.1.20")
    assert gist(claude) == ["> Go.", "Done."]
    assert gist(claude.turn()) == ["> Go.", *ANSWERED] * 2


def test_stop_hooks_end_an_old_turn_unless_they_send_the_agent_back(claude):
    old = {"version": "2.1.42"}
    user(claude, "Go.", **old)
    assistant(claude, text("Nearly."), None, **old)
    user(claude, "Stop hook feedback:\nNot yet.", isMeta=True, **old)
    claude.record("system", subtype="stop_hook_summary", hookErrors=[], **old)
    assistant(claude, text("Done."), None, **old)
    claude.record("system", subtype="stop_hook_summary", hookErrors=[], **old)
    assert gist(claude) == ["> Go.", "Nearly.", *ANSWERED]


@pytest.mark.parametrize(
    ("name", "given", "summary"),
    [
        ("Bash", {"command": "make test"}, "make test"),
        ("Edit", {"file_path": "/a.py", "new_string": "x"}, "Edit /a.py"),
        ("ExitPlanMode", {"plan": "1. Think."}, "1. Think."),
        ("AskUserQuestion", {"questions": [{"question": "Which?"}]}, "Which?"),
    ],
)
def test_a_call_has_its_input_and_what_a_person_would_be_shown(claude, name, given, summary):
    claude.prompt()
    assistant(claude, {"type": "tool_use", "id": "t1", "name": name, "input": given}, "tool_use")
    (call,) = entries_of(claude.path, ToolCall)
    assert call == ToolCall("t1", call.at, name, given, summary, name == "AskUserQuestion")


@pytest.mark.parametrize("outcome", [{"stdout": "x"}, "Error: x", [text("x")]])
@pytest.mark.parametrize("content", ["One.\nTwo.", [text("One."), IMAGE, text("Two.")]])
def test_a_result_has_its_calls_id_and_its_text(claude, content, outcome):
    claude.prompt()
    block = {"type": "tool_result", "tool_use_id": (call := claude.call("ls")), "content": content}
    user(claude, [block], toolUseResult=outcome)
    (result,) = entries_of(claude.path, ToolResult)
    assert (result.id, result.text) == (call, "One.\nTwo.")


def test_a_compaction_has_its_summary_and_is_no_turn(claude):
    claude.turn().record("system", subtype="compact_boundary")
    user(claude, "So far: tests.", isCompactSummary=True)
    user(claude, command("/compact"))
    assert [each.text for each in entries_of(claude.path, Compaction)] == ["So far: tests."]
    assert gist(claude) == ["> Go.", *ANSWERED]


def test_details_keep_the_first_directory_and_the_latest_of_the_rest(claude):
    user(claude, "Go.", gitBranch="main")
    claude.write(
        {"type": "ai-title", "aiTitle": "First title"},
        {"type": "ai-title", "aiTitle": "Fix the tests"},
        {"type": "custom-title", "customTitle": "fixer"},
        {"type": "summary", "summary": "Another session's title", "leafUuid": "elsewhere"},
    )
    assistant(claude, text("Moved."), "tool_use", cwd="/elsewhere", gitBranch="fix")
    claude.fail()
    assert entries_of(claude.path, Details)[-1] == Details(
        "Fix the tests", "fixer", claude.cwd, branch="fix", model="opus", version="2.1.358"
    )


def test_the_blocks_of_one_reply_count_their_tokens_under_one_id(claude):
    claude.prompt()
    read = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    for written in (5, 9):
        assistant(claude, text("A block."), body={"usage": read | {"output_tokens": written}})
    assert entries_of(claude.path, Usage) == [Usage("msg_1", 321, 5), Usage("msg_1", 321, 9)]
