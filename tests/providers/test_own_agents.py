"""Agents that the user describes in config.toml."""

import json
import shutil

import pytest
from harness import ClaudeActor, CodexActor
from providers.reading import history, told

from watchd.errors import InvalidArgument, UnsupportedCondition

GENERIC = """
[agents.mine]
sessions = ["~/mine/**/*.jsonl"]
memory = ["~/mine/NOTES.md", "MINE.md"]
role_field = "message.who"
text_field = "message.said"
"""
WITH_ENDS = GENERIC + 'end_field = "kind"\nend_value = "done"\n'


def configure(box, text):
    box.state.mkdir(exist_ok=True)
    (box.state / "config.toml").write_text(text)


def log(box, *records, name="today/chat"):
    path = box.home / "mine" / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def line(who, said, **rest):
    return {"message": {"who": who, "said": said}, "timestamp": 1_788_260_400_000, **rest}


def test_a_generic_agent_is_searched_listed_and_examined(box, engine):
    configure(box, GENERIC)
    path = log(box, line("user", "Feed the axolotl.", cwd=str(box.cwd)), line("assistant", "Fed."))
    log(box, line("user", "Another day."), name="yesterday/chat")
    (box.home / "mine/NOTES.md").write_text("The axolotl eats worms.")
    (box.cwd / "MINE.md").write_text("This axolotl is pink.")

    found = engine.call("search", query="axolotl")["sessions"]
    [source] = [each for each in engine.call("sources")["sources"] if each["provider"] == "mine"]
    findings = box.json("doctor", "--json", env={"CCWATCH_NO_DAEMON": "1"})["findings"]

    assert {each["provider"] for each in found} == {"mine"}
    assert {each["session_id"] or each["title"] for each in found} == {
        "today-chat",
        "NOTES.md",
        "MINE.md",
    }
    assert (source["sessions"], source["memory_files"]) == (2, 2)
    assert [each["sessions"] for each in findings if each.get("provider") == "mine"] == [2]
    shown = engine.call("messages", session=str(path))["messages"]
    assert (shown[1]["text"], shown[1]["at"]) == ("Fed.", "2026-09-01T11:00:00.000Z")


def test_with_no_end_field_only_messages_can_be_waited_for(box, engine):
    configure(box, GENERIC)
    log(box, line("user", "Go."))
    with pytest.raises(UnsupportedCondition, match="end_field"):
        engine.arm("today-chat")
    cursor = engine.arm("today-chat", phrase="READY")

    log(box, line("user", "READY?"), line("assistant", "It is READY."))

    assert told(engine.wait(cursor)["events"]) == ["It is READY."]


def test_an_agent_added_while_the_daemon_runs_wakes_a_waiter(box):
    box.run("daemon", "start")
    configure(box, WITH_ENDS)
    log(box, line("user", "Go."))
    waiter = box.start("wait", "on", "today-chat")
    box.await_waits(1)

    log(box, line("assistant", "Gone."), {"kind": "done"})

    [event] = waiter.result()["events"]
    assert (event["provider"], event["outcome"], event["excerpt"]) == ("mine", "completed", "Gone.")


def test_a_deleted_file_is_a_gap_and_keeps_its_prose(box, engine):
    configure(box, WITH_ENDS)
    log(box, line("user", "Remember the quokka."))
    cursor = engine.arm("today-chat")
    engine.call("sync")

    shutil.rmtree(box.home / "mine")

    assert engine.wait(cursor)["gap_reason"] == "deleted"
    assert engine.call("search", query="quokka")["sessions"][0]["transcript_gone"]


@pytest.mark.parametrize("kind", [ClaudeActor, CodexActor])
def test_a_built_in_format_is_read_in_any_folder_under_the_user_s_name(box, engine, kind):
    configure(box, f'[agents.fork]\nsessions = "~/fork/**"\nformat = "{kind.provider}"')
    agent = kind(box, root=box.home / "fork")
    cursor = engine.arm(agent.id, expect=True)
    agent.prompt()
    agent.result(agent.call("ls"), "wombat.txt")
    agent.finish("Listed.")
    (box.home / "fork/README").write_text("No transcript.\n")

    [event] = engine.wait(cursor)["events"]
    [found] = engine.call("search", query="wombat", where={"provider": "fork"})["sessions"]

    assert (event["provider"], event["excerpt"]) == ("fork", "Listed.")
    assert told(history(engine, agent.id)) == ["Listed.", "[completed]"]
    assert found["session_id"] == agent.id


@pytest.mark.parametrize(
    ("text", "key", "allowed"),
    [
        ('[agents.a]\nsessions = "~/a"\nformat = "clod"', "agents.a.format", "generic, claude"),
        ('[agents.a]\nsession = "~/a"', "agents.a.session ", "sessions, format, memory"),
        ('[agents.a]\nformat = "codex"', "agents.a.sessions", "~/folder/*.jsonl"),
        ('[agents.a]\nsessions = ["logs/*"]', "agents.a.sessions", "begin with / or ~"),
        ('[agents.a]\nsessions = "~/a"\nmemory = 3', "agents.a.memory", "list of globs"),
        ('[agents.a]\nsessions = "~/a"\ntext_field = 3', "agents.a.text_field", "in quotes"),
        ('[agents.codex]\nsessions = "~/a"', "codex", "another name"),
        ('[[agents]]\nname = "a"', "agents", "[agents.NAME]"),
    ],
)
def test_a_mistake_names_its_key_and_stops_no_wait(box, engine, claude, text, key, allowed):
    configure(box, text)
    claude.turn("Still heard.")

    with pytest.raises(InvalidArgument) as refusal:
        engine.call("sync")

    assert key in str(refusal.value)
    assert allowed in str(refusal.value)
    assert told(history(engine, claude.id))[0] == "Still heard."
