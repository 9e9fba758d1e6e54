"""What Codex's rollout lines mean, in the shapes that real use adds to the recordings."""

import json
from itertools import cycle

import pytest
from harness import CodexActor
from providers.reading import EVERYTHING, entries_of, events_after, gist, history, told
from tail.files import drafted

from watchd.model import Compaction, Details, ToolCall, ToolResult, Usage

ANSWERED = ["Done.", "[completed]"]


def old_turn(codex, turn_id, *, answer="Done."):
    """As 0.130.0 writes one."""
    codex.turn_id = turn_id
    codex.event("task_started", started_at=1_000_000_000 if turn_id == "copied" else 4_000_000_000)
    codex.event("user_message", message="Go.")
    codex.event("agent_message", message=answer)
    codex.event("task_complete", last_agent_message=answer)


def model_view(role, words):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}


@pytest.mark.parametrize("ordinals", [[7], [5, 4, 3, 2, 1]], ids=["repeating", "stepping back"])
def test_ordinals_are_neither_positions_nor_ids(engine, codex, ordinals):
    codex.ordinals = cycle(ordinals)
    cursor = engine.arm(codex.turn().id, until=EVERYTHING)
    codex.turn().new_rollout()
    codex.turn()

    whole = history(engine, codex.id)
    assert told(whole) == ANSWERED * 3
    assert len({event["event_id"] for event in whole}) == len(whole)
    assert events_after(engine, cursor) == whole[2:]


def test_a_subagents_own_lines_stay_its_own_when_ordinals_step_back(codex):
    codex.describe(parent_thread_id="parent", subagent_history_start_ordinal=5)
    old_turn(codex, "copied", answer="The parent's.")
    codex.turn()
    codex.ordinals = cycle([1])
    assert gist(codex.turn()) == ["> Go.", *ANSWERED] * 2


def test_history_that_an_old_fork_copied_is_not_its_own(box, codex):
    codex.describe(cli_version="0.130.0", forked_from_id="parent")
    codex.append(drafted(parent := CodexActor(box, cwd="/elsewhere"), parent.describe))
    old_turn(codex, "copied", answer="The parent's.")
    old_turn(codex, "own")
    assert gist(codex) == ["> Go.", *ANSWERED]
    assert entries_of(codex.path, Details)[-1].cwd == codex.cwd


def test_a_prompt_is_what_the_user_typed(codex):
    codex.describe(cli_version="0.40.0")
    codex.record("response_item", **model_view("user", "<environment_context>…"))
    wrapped = "# Context from my IDE setup:\n\n## Open tabs:\n- a\n\n## My request for Codex:\nGo."
    codex.event("user_message", message=wrapped, images=["data:image/png;base64,AAAA"])
    codex.record("response_item", **model_view("user", wrapped))
    assert gist(codex) == ["> Go."]


def test_a_plan_is_its_turns_answer(engine, codex):
    codex.describe(cli_version="0.130.0")
    codex.event("task_started")
    codex.event("user_message", message="Plan it.")
    codex.event("item_completed", item={"type": "Plan", "id": "p1", "text": "1. Think."})
    codex.event("task_complete", last_agent_message=None)
    _, end = history(engine, codex.id)
    assert (end["outcome"], end["excerpt"]) == ("completed", "1. Think.")


def test_a_rollout_with_no_envelope_is_read(codex):
    codex.write(
        {"id": codex.id, "timestamp": "2025-08-01T10:00:00Z", "git": {"branch": "main"}},
        {"record_type": "state"},
        model_view("user", "<environment_context><cwd>/old/app</cwd></environment_context>"),
        model_view("user", "Go."),
        {"type": "function_call", "name": "shell", "call_id": "c1", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "ok"},
        model_view("assistant", "Done."),
        model_view("user", "More."),
    )
    assert gist(codex) == ["> Go.", *ANSWERED, "> More."]
    assert entries_of(codex.path, Details)[-1] == Details(cwd="/old/app", branch="main")


def test_two_end_marks_are_one_end(codex):
    codex.prompt()
    codex.event("turn_aborted", reason="interrupted")
    codex.event("task_complete", last_agent_message=None)
    assert gist(codex) == ["> Go.", "[interrupted]"]


def test_a_late_end_mark_does_not_end_the_next_turn(codex):
    codex.prompt()
    late = drafted(codex, codex.event, "turn_aborted")
    codex.prompt("Again.")
    codex.append(late)
    codex.finish()
    assert gist(codex) == ["> Go.", "[interrupted]", "> Again.", *ANSWERED]


def test_work_that_outlives_its_turn_opens_no_other(codex):
    codex.turn().result(codex.call("make"), "Built.")
    codex.say("A late word.")
    assert gist(codex.turn()) == ["> Go.", *ANSWERED, "A late word.", "> Go.", *ANSWERED]


@pytest.mark.parametrize(
    ("name", "given", "summary"),
    [
        ("exec_command", {"cmd": "make test"}, "make test"),
        ("shell", {"command": ["bash", "-lc", "ls"]}, "bash -lc ls"),
        ("mcp__docs__find", {"query": "x"}, "mcp__docs__find\nquery: x"),
        ("request_user_input", {"questions": [{"question": "Which?"}]}, "Which?"),
    ],
)
def test_a_call_has_its_input_and_what_a_person_would_be_shown(codex, name, given, summary):
    codex.prompt()
    fields = {"name": name, "call_id": "c1", "arguments": json.dumps(given)}
    codex.record("response_item", type="function_call", **fields)
    codex.result("c1", "Output.")
    call, result = entries_of(codex.path, ToolCall, ToolResult)
    assert call == ToolCall("c1", call.at, name, given, summary, name == "request_user_input")
    assert result == ToolResult("c1", result.at, "Output.")


def test_a_script_is_a_call_and_its_blocks_are_the_result(codex):
    codex.prompt()
    codex.record("response_item", type="custom_tool_call", name="exec", call_id="c1", input="f()")
    blocks = [{"type": "input_text", "text": words} for words in ("One.", "Two.")]
    codex.record("response_item", type="custom_tool_call_output", call_id="c1", output=blocks)
    call, result = entries_of(codex.path, ToolCall, ToolResult)
    assert (call.name, call.input, result.id, result.text) == ("exec", "f()", "c1", "One.\nTwo.")


def test_a_compaction_has_its_summary_and_is_no_turn(codex):
    codex.turn().turn_id = "compacting"
    codex.event("task_started")
    repeated = [model_view("user", "Go.")]
    codex.record("compacted", message="So far: tests.", replacement_history=repeated)
    codex.event("task_complete", last_agent_message=None)
    assert [each.text for each in entries_of(codex.path, Compaction)] == ["So far: tests."]
    assert gist(codex) == ["> Go.", *ANSWERED]


def test_details_keep_the_first_directory_and_the_latest_model(codex):
    codex.describe(git={"branch": "main"}, parent_thread_id="parent")
    for model in ("small", "large"):
        codex.record("turn_context", model=model, cwd="/elsewhere")
    assert entries_of(codex.path, Details)[-1] == Details(
        cwd=codex.cwd, branch="main", model="large", version="0.177.3", parent_id="parent"
    )


def test_a_token_count_that_is_written_twice_counts_once(codex):
    codex.prompt()
    codex.event("token_count", info=None)
    for read, written, total in ((100, 5, 105), (100, 5, 105), (100, 5, 210)):
        last = {"input_tokens": read, "output_tokens": written}
        info = {"last_token_usage": last, "total_token_usage": {"total_tokens": total}}
        codex.event("token_count", info=info)
    by_id = {each.id: each for each in entries_of(codex.path, Usage)}
    assert [(each.input_tokens, each.output_tokens) for each in by_id.values()] == [(100, 5)] * 2
