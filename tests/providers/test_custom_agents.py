"""Agents that the user describes in config.toml."""

import json
import os
import re
import shutil
import time

import pytest
from harness import ClaudeActor, CodexActor
from harness.opencode import OpenCodeStore
from providers.reading import history, told
from providers.samples import age
from providers.test_cursor import DONE, Chat, ask, lines, say

from watchd.discovery.registry import ProviderRegistry, Root
from watchd.errors import Ambiguous, InvalidArgument, UnsupportedCondition
from watchd.settings.paths import Home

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
        history(engine, str(path), ["message"])[0]["session_id"],
        "NOTES.md",
        "MINE.md",
    }
    assert (source["sessions"], source["memory_files"]) == (2, 2)
    assert [each["sessions"] for each in findings if each.get("provider") == "mine"] == [2]
    shown = engine.call("show", session=str(path))["messages"]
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
    waiter = box.start("wait", "on", "today-chat", "--until=turn_end")
    box.await_waits(1)

    log(box, line("assistant", "Gone."), {"kind": "done"})

    [event] = waiter.result()["events"]
    assert (event["provider"], event["outcome"], event["excerpt"]) == ("mine", "completed", "Gone.")


def test_a_corrected_field_takes_effect_in_a_running_daemon(box):
    configure(box, GENERIC.replace("message.said", "message.text"))
    log(box, line("user", "An old numbat."))
    box.run("sync")

    configure(box, GENERIC)
    log(box, line("user", "A new numbat."), name="tomorrow/chat")

    assert len(box.json("search", "new numbat", "--json")["sessions"]) == 1
    box.run("sync", "--force")
    assert len(box.json("search", "numbat", "--json")["sessions"]) == 2


def test_a_deleted_file_is_a_gap_and_keeps_its_prose(box, engine):
    configure(box, WITH_ENDS)
    log(box, line("user", "Remember the quokka."))
    cursor = engine.arm("today-chat", until=["turn_end"])
    engine.call("sync")

    shutil.rmtree(box.home / "mine")

    assert engine.wait(cursor)["gap_reason"] == "deleted"
    assert engine.call("search", query="quokka")["sessions"][0]["transcript_gone"]


def test_files_whose_paths_look_alike_are_sessions_apart(box, engine):
    configure(box, WITH_ENDS.replace('"~/mine/**/*.jsonl"', '"~/mine/a/**", "~/mine/b/**"'))
    names = ["a/x-y-z", "a/x-y/z", "a/x/y-z", "a/x/y/z", "a/b/chat", "b/chat", "a/b-chat", "a/old"]
    paths = [log(box, line("assistant", name), name=name) for name in names]
    paths[-1] = paths[-1].rename(paths[0].with_suffix(".log"))

    events = [history(engine, str(path), ["message"])[0] for path in paths]

    assert told(events) == names
    assert len({event["session_id"] for event in events}) == len(names)
    assert [event["session_id"] for event in events[::6]] == ["x-y-z", "b-chat"]
    assert re.fullmatch("x-y-z-[0-9a-f]{8}", events[1]["session_id"])


def test_two_files_that_are_named_for_one_id_are_not_confused_in_silence(box, engine):
    configure(box, GENERIC)
    hidden = log(box, line("user", "Go."), name="a/01JABCDEFGHJKMNPQRSTVW")
    log(box, line("user", "Go."), name="b/01JABCDEFGHJKMNPQRSTVW")

    with pytest.raises(InvalidArgument, match="both be session 01JABCDEFGHJKMNPQRSTVW"):
        engine.arm(str(hidden))
    assert str(hidden) in engine.armed(hidden.stem, until=["message"])["warnings"][0]


@pytest.mark.parametrize("mistake", [('"kind"', '"type"'), ('"done"', '"over"')])
def test_an_end_that_no_line_has_is_warned_of_and_then_refused(box, engine, mistake):
    configure(box, WITH_ENDS.replace(*mistake))
    turn = line("assistant", "Gone."), {"kind": "done"}, line("user", "Go.")
    log(box, line("user", "Go."))
    assert "Check end_field and end_value" in str(engine.armed("today-chat")["warnings"])

    log(box, *turn, *turn, name="yesterday/chat")

    with pytest.raises(UnsupportedCondition, match="2 turns are over, and no line has"):
        engine.arm("today-chat")
    assert engine.armed("today-chat", until=["message"])["warnings"] == []
    configure(box, WITH_ENDS)
    assert "end_field" not in str(engine.armed("today-chat")["warnings"])


@pytest.mark.parametrize(
    ("wrong", "keys"), [("who", ["role_field"]), ("said", ["text_field"]), ("nothing", [])]
)
def test_arming_warns_of_a_field_that_no_line_has(box, engine, wrong, keys):
    configure(box, GENERIC.replace(wrong, wrong.title()))
    log(box, line("user", "Go."))

    warnings = engine.armed("today-chat", until=["message"]).get("warnings", [])

    assert [each.split()[-3] for each in warnings] == keys


def test_a_pipe_among_the_files_holds_nothing_up(box, claude):
    configure(box, '[agents.mine]\nsessions = "~/mine/*"\nformat = "amp"')
    (box.home / "mine").mkdir()
    os.mkfifo(box.home / "mine/pipe")
    claude.turn("Still heard.")

    result = box.json("wait", "on", claude.id[:8], "--since", "start", "--until=turn_end")

    assert result["events"][0]["excerpt"] == "Still heard."


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_database_s_next_session_is_watched_for_and_found(box, earlier):
    configure(box, f'[agents.mine]\nsessions = "{box.home}/mine/*.db"\nformat = "opencode"')
    store = OpenCodeStore(box, 2, box.home / "mine/work.db")
    store.fill(earlier)
    [provider] = ProviderRegistry(Home(box.state)).at([Root("mine", "")])
    provider.refresh(time.monotonic())
    assert f"{store.path}-wal" in provider.folders_for("ses_to_come")

    session = store.session()
    provider.refresh(time.monotonic(), session.id)

    assert session.id in provider.files


def test_the_path_of_a_database_with_several_sessions_is_ambiguous(box, engine):
    configure(box, '[agents.mine]\nsessions = "~/mine/*"\nformat = "opencode"')
    store = OpenCodeStore(box, 2, box.home / "mine/work.db")
    store.fill(2)

    with pytest.raises(Ambiguous, match="fits 2 sessions"):
        engine.arm(str(store.path))


def test_tail_hears_a_format_whose_messages_have_no_time(box):
    configure(box, '[agents.mine]\nsessions = "~/mine/**"\nformat = "cursor"')
    chat = Chat(box, root="mine")
    chat.write(ask("One"), say("Old."), DONE, ask("Two"))
    age(box, 60)
    tail = box.start("tail", "--until", "message", "--json")
    box.await_clients(1)
    Chat(box, "probe").write(ask("Ready?"), say("Ready."))
    assert tail.result()["excerpt"] == "Ready."

    chat.append(lines(say("New.")))

    assert tail.result()["excerpt"] == "New."


@pytest.mark.parametrize("kind", [ClaudeActor, CodexActor])
def test_a_built_in_format_is_read_in_any_folder_under_the_user_s_name(box, engine, kind):
    configure(box, f'[agents.fork]\nsessions = "~/fork/**"\nformat = "{kind.provider}"')
    agent = kind(box, root=box.home / "fork")
    cursor = engine.arm(agent.id, until=["turn_end"], expect=True)
    agent.prompt()
    agent.result(agent.call("ls"), "wombat.txt")
    agent.finish("Listed.")
    (box.home / "fork/README").write_text("No transcript.\n")

    [event] = engine.wait(cursor)["events"]
    [found] = engine.call("search", query="wombat", provider="fork")["sessions"]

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
