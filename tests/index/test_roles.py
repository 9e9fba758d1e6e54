"""What an agent said or saw outside its prompts, replies and calls is found, under its role."""

import gzip
import json
import os
import shutil
from contextlib import closing

import apsw
import pytest
from harness import ClaudeActor, CodexActor
from harness.opencode import OpenCodeStore
from index.asking import found, marked, matches, page, ran, texts
from providers.reading import entries_of, history, told
from providers.recorded import RECORDINGS
from providers.samples import Sample

from watchd.model import Unknown

CASES = RECORDINGS.with_name("cases") / "index"
WORDS = [
    ("ansi_colour", "ECONNRESET", ["tool"]),
    ("shell_escape", "ocelot", ["tool"]),
    ("attachments", "capybara", ["system"]),
    ("codex_web_search", "quetzal", ["tool"]),
    ("inline_sidechain", "meerkat", ["assistant"]),
    ("inline_sidechain", "flags", ["system"]),
    ("typed_feedback", "wombat", ["tool", "user"]),
    ("harness_as_user", "idle_notification", ["system"]),
    ("goal_title", "zebrafish", ["tool", "user"]),
    ("aside_copy", "ferret", ["assistant"]),
    ("aside_copy", '"that name"', ["user"]),
]
FACTS = [
    ("goal_title", "01a2c2b2", {"title": "Port the zebrafish module."}),
    ("wrapped_title", "34188aa2", {"title": "Fix the login page"}),
    ("token_counts", "ab3b20e0", {"input_tokens": 5100, "output_tokens": 710}),
    ("aside_copy", "agent-aside_question-0a1b2c", {"title": "Why that name?", "message_count": 2}),
]


def install(box, case):
    shutil.copytree(CASES / case / "home", box.home, dirs_exist_ok=True)


def roles(engine, query, **options):
    return sorted(match["role"] for match in matches(engine, query, **options))


@pytest.mark.parametrize(("case", "query", "expected"), WORDS)
def test_a_word_is_found_under_its_role(box, engine, case, query, expected):
    install(box, case)
    assert roles(engine, query) == expected


@pytest.mark.parametrize(("case", "session", "facts"), FACTS)
def test_a_session_is_described_rightly(box, engine, case, session, facts):
    install(box, case)
    assert page(engine, session)["session"].items() >= facts.items()


def test_an_index_of_the_release_takes_them_in_by_itself(box, engine):
    """0.1.0 made it of the cases, and of a session with a coloured word that was then deleted."""
    cases = {case for case, *_ in WORDS + FACTS} - {"attachments"}  # It shares another's id.
    for case in cases | {"unknown_types"}:
        install(box, case)
    for path in box.home.rglob("*.jsonl"):
        os.utime(path, (1798584000, 1798584000))
    (index := box.state / "index/index.db").parent.mkdir(parents=True, exist_ok=True)
    index.write_bytes(gzip.decompress((CASES / "index-0.1.0.db.gz").read_bytes()))
    with closing(apsw.Connection(str(index))) as db:
        db.execute(
            "UPDATE sources SET place = CAST(? || substr(place, 2) AS BLOB)", [str(box.home)]
        )

    for case, query, expected in WORDS:
        assert case not in cases or roles(engine, query) == expected, query
    for _, session, facts in FACTS:
        assert page(engine, session)["session"].items() >= facts.items()
    assert [each["kept"] for each in matches(engine, "EPIPE")] == [True]
    shown = page(engine, "3af71d51", tools=True)["messages"]
    assert [each["sequence"] for each in shown if each["role"] != "tool"] == [1, 2, 3, 4]
    assert shown[-1]["text"] == "Nothing further."


def test_an_index_of_the_release_gains_the_parts_of_identifiers(box, engine, claude):
    """The message's transcript is gone, so only the migration can add them."""
    claude.turn()
    (index := box.state / "index/index.db").parent.mkdir(parents=True, exist_ok=True)
    index.write_bytes(gzip.decompress((CASES / "index-0.1.0.db.gz").read_bytes()))
    with closing(apsw.Connection(str(index))) as db:
        row = db.execute("SELECT max(key), 'Call getUserProfile.' FROM prose").get
        db.execute("UPDATE prose SET text = ?2 WHERE key = ?1", row)
        db.execute("REPLACE INTO prose_words (rowid, text) VALUES (?, ?)", row)
    assert [each["snippet"] for each in matches(engine, "profile")] == ["Call getUserProfile."]


def test_feedback_is_recalled(box, engine):
    install(box, "typed_feedback")
    assert "keep the wombat column" in json.dumps(engine.call("recall", question="wombat column"))


def test_a_subagent_in_its_parents_file_gives_no_event(box, engine):
    install(box, "inline_sidechain")
    assert told(history(engine, "eaced694", ["message"])) == ["It is done."]


def test_the_records_of_worktrees_and_links_are_known(box):
    install(box, "unknown_types")
    (path,) = box.home.rglob("*.jsonl")
    with path.open("a") as file:
        for kind in ("bridge-session", "pr-link", "frame-link", "file-history-delta", "novel"):
            file.write(json.dumps({"type": kind}) + "\n")
    assert entries_of(path, Unknown) == [Unknown("novel")]


@pytest.mark.parametrize("mode", ["words", "exact", "substring", "regex", "fuzzy"])
def test_every_mode_sees_through_colours(box, engine, mode):
    output = "é \x1b]8;;http://x\x07see\x1b]8;;\x07\x1b[4Chand\x1b[01;31m\x1b[Kshak\x1b[m\x1b[King\x1b[0m."
    ran(ClaudeActor(box), "grep shak", output)
    (match,) = matches(engine, "handshaking", mode=mode)
    assert marked(match) == ["hand\x1b[01;31m\x1b[Kshak\x1b[m\x1b[King"]


def test_the_json_of_a_codex_script_hides_no_word(box, engine):
    result = json.dumps({"chunk_id": "4cba49", "output": "one\nlemur \x1b[31mibex"})
    agent = ran(CodexActor(box), "make", f"Script completed\n{result}")
    assert found(engine, "lemur ibex") == [agent.id]


def oversized(path):
    return (
        f"<persisted-output>\nOutput too large (178.5KB). Full output saved to: {path}\n\n"
        "Preview (first 2KB):\nfirst line\n...\n</persisted-output>"
    )


@pytest.mark.parametrize("suffix", [".txt", ".json"])
def test_an_oversized_output_is_read_from_its_file(box, engine, suffix):
    agent, output = ClaudeActor(box), "first line\n" + "filler\n" * 9000 + "quokka"
    (file := agent.path.with_suffix("") / f"tool-results/b1{suffix}").parent.mkdir(parents=True)
    file.write_text(output if suffix == ".txt" else json.dumps([{"type": "text", "text": output}]))
    ran(agent, "make", oversized(f"/another home/projects/-a/{agent.id}/tool-results/{file.name}"))
    assert [marked(each) for each in matches(engine, "quokka", mode="exact")] == [["quokka"]]
    assert texts(engine, agent.id, tools=True)[2].count("first line") == 1
    file.unlink()
    assert texts(engine, agent.id, tools=True)[2].count("first line") == 1


def test_no_file_is_read_from_outside_the_sessions_folders(box, engine):
    (outside := box.home / "else/tool-results/b1.txt").parent.mkdir(parents=True)
    outside.write_text("quokka")
    agent = ClaudeActor(box)
    (link := agent.path.with_suffix("") / "tool-results/b2.txt").parent.mkdir(parents=True)
    link.symlink_to(outside)
    ran(ran(agent, "make", oversized(outside)), "make", oversized(link))
    assert found(engine, "quokka") == []


@pytest.mark.parametrize(
    ("attachment", "role"),
    [
        ({"type": "file", "content": {"type": "text", "file": {"content": "tapir"}}}, "tool"),
        ({"type": "nested_memory", "content": {"type": "Project", "content": "tapir"}}, "tool"),
        ({"type": "edited_text_file", "filename": "/a", "snippet": "1 tapir"}, "tool"),
        ({"type": "hook_additional_context", "content": ["tapir"], "hookEvent": "Stop"}, "system"),
        ({"type": "hook_system_message", "content": "tapir", "hookEvent": "PostToolUse"}, "tool"),
    ],
)
def test_an_attachment_is_found_once_although_it_is_appended_again(box, engine, attachment, role):
    agent = ClaudeActor(box)
    agent.record("attachment", attachment=attachment)
    agent.prompt("The title.")
    agent.finish()
    assert roles(engine, "tapir") == [role]
    agent.append(agent.path.read_bytes())
    assert roles(engine, "tapir") == [role]
    assert page(engine, agent.id)["session"]["title"] == "The title."


def test_only_an_answer_that_was_typed_is_the_users(box, engine):
    questions = [{"question": "Which?", "id": "a", "options": [{"label": "Okapi"}]}]
    claude, codex = ClaudeActor(box), CodexActor(box)
    claude.prompt()
    codex.prompt()
    for answer in ("Okapi", "A dingo"):
        block = {"type": "tool_result", "tool_use_id": answer, "content": "Answered."}
        outcome = {"questions": questions, "answers": {"Which?": answer}}
        claude.record("user", message={"content": [block]}, toolUseResult=outcome)
        call = {"call_id": answer, "name": "request_user_input"}
        arguments = json.dumps({"questions": questions})
        codex.record("response_item", type="function_call", arguments=arguments, **call)
        output = json.dumps({"answers": {"a": {"answers": [answer]}}})
        codex.record("response_item", type="function_call_output", output=output, call_id=answer)
    assert roles(engine, "dingo").count("user") == 2
    assert "user" not in roles(engine, "okapi")


def test_words_that_share_a_block_with_the_editors_are_the_users(box, engine):
    ClaudeActor(box).prompt("<ide_selection>gecko</ide_selection>\nRename the newt.")
    assert (roles(engine, "gecko"), roles(engine, "newt")) == (["tool"], ["user"])


def test_a_wake_is_not_the_users(box, engine):
    CodexActor(box).prompt("[ccwatch] You asked to be woken. Collect the stoat.")
    assert roles(engine, "stoat") == ["system"]


@pytest.mark.parametrize(
    ("sample", "old", "new"),
    [
        ("cursor/constructed-outcomes", "<user_query>", "<attached>vole</attached><user_query>"),
        (
            "gemini/plain",
            '"type":"user","content":[',
            '"type":"user","content":[{"text":"<hook_context>vole</hook_context>"},',
        ),
        (
            "copilot/plain",
            '"type":"assistant.turn_start","data":{',
            '"type":"skill.invoked","data":{"content":"vole",',
        ),
    ],
)
def test_what_other_agents_add_to_a_prompt_is_found(box, engine, sample, old, new):
    Sample(sample).lay_out(box)
    for path in box.home.rglob("*.jsonl"):
        path.write_text(path.read_text().replace(old, new))
    assert set(roles(engine, "vole")) == {"tool"}


def test_a_file_that_an_opencode_prompt_names_is_found(box, engine):
    Sample("opencode/v1-plain").lay_out(box)
    part = json.dumps({"type": "text", "synthetic": True, "text": "vole"})
    with closing(apsw.Connection(str(next(box.home.rglob("opencode.db"))))) as db:
        db.execute(
            """INSERT INTO part (id, message_id, session_id, time_created, time_updated, data)
               SELECT 'prt_z', id, session_id, time_created, time_updated, ? FROM message
               WHERE data ->> 'role' = 'user'""",
            [part],
        )
    assert roles(engine, "vole") == ["tool"]


def test_a_terminal_is_shown_neither_colour_codes_nor_their_remains(box, claude):
    ran(claude.turn("\x1b[1mBold\x1b[0m walrus."), "ls", "\x1b[31mwal\x1b[Krus\x1b[0m \x1b[2Jseen")
    for command in (("show", claude.id, "--tools"), ("search", "walrus")):
        out = box.run(*command).stdout
        assert "Bold walrus." in out and "walrus seen" in out
        assert "\x1b" not in out and "\ufffd" not in out


def test_opencode_s_shell_and_skill_rows_are_tool_text(box, engine):
    (session := OpenCodeStore(box, 2).session()).turn()
    cursor = engine.arm(session.id, until=["turn_end"])
    finish = session.row("shell", command="echo walrus", status="running")
    session.row("skill", name="review", text="Read the walrus twice.")
    session.turn(answer="Two.")
    assert engine.wait(cursor)["events"][0]["excerpt"] == "Two."
    assert len(matches(engine, "walrus", role="tool")) == 2
    finish(status="exited", output={"output": "walrus printed"})
    assert [each["text"] for each in page(engine, session.id, tools=True)["messages"]] == [
        *("Go", "Done", "shell\ncommand: echo walrus", "walrus printed"),
        *("skill\nname: review", "Read the walrus twice.", "Go", "Two."),
    ]
