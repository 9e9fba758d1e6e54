import json
import sqlite3
import time
from contextlib import closing
from unittest.mock import patch

import anyio
import pytest
import watchfiles
from providers.following import Follower, found
from providers.reading import history, told
from providers.samples import Sample, age
from providers.wire import message
from watch.scenes import only

from watchd.discovery.changes import ChangeWatcher
from watchd.discovery.registry import ProviderRegistry
from watchd.errors import UnsupportedCondition
from watchd.providers.antigravity.provider import Antigravity
from watchd.providers.parts.resuming import Unresumable
from watchd.tail.notify import Notifier

ID, OTHER = "a9000000-0000-4000-8000-000000000001", "b9000000-0000-4000-8000-000000000002"
RECORDED = "00000000-0000-4000-8000-000000000006"
FULL, CUT = "transcript_full.jsonl", "transcript.jsonl"


def step(number, kind, content, source="MODEL", **rest):
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    fields = {"step_index": number, "source": source, "type": kind, "status": "DONE"}
    return fields | {"created_at": at, "content": content} | rest


def ask(number, text):
    return step(number, "USER_INPUT", f"<USER_REQUEST>\n{text}\n</USER_REQUEST>", "USER_EXPLICIT")


def say(number, text, **arguments):
    calls = [{"name": "run_command", "args": arguments}] * bool(arguments)
    return step(number, "PLANNER_RESPONSE", text, tool_calls=calls)


class Conversation:
    def __init__(self, box, session_id=ID, folder="antigravity-cli"):
        self.root = box.home / ".gemini" / folder
        self.logs = self.root / "brain" / session_id / ".system_generated/logs"
        self.database = self.root / "conversations" / f"{session_id}.db"
        self._box = box

    def add(self, *steps, name=FULL, mode="a", settled=True):
        self.logs.mkdir(parents=True, exist_ok=True)
        with (self.logs / name).open(mode) as file:
            file.writelines(json.dumps(each) + "\n\n" for each in steps)
        if settled:
            age(self._box)

    def store(self, number, kind, payload, status=3):
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.database)) as database, database:
            database.executescript(
                """PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL;
                CREATE TABLE IF NOT EXISTS
                steps (idx PRIMARY KEY, step_type, status, step_payload)"""
            )
            row = number, kind, status, payload
            database.execute("REPLACE INTO steps VALUES (?, ?, ?, ?)", row)


@pytest.fixture
def talk(box):
    return Conversation(box)


@pytest.fixture
def recorded(box):
    Sample("antigravity/constructed-cli").lay_out(box)
    return Conversation(box, RECORDED)


def described(engine, session_id):
    engine.restart()
    return engine.call("show", session=session_id)["session"]


def test_errors_and_tool_output_neither_speak_nor_end_a_turn(engine, talk):
    talk.add(
        ask(0, "One"),
        say(2, "", CommandLine="ibex"),
        step(3, "RUN_COMMAND", "okapi", status="ERROR"),
        step(5, "ERROR_MESSAGE", "", "SYSTEM", error="Retrying"),
        say(6, "Half a thought") | {"status": "GENERATING"},
        say(7, "") | {"thinking": "yak"},
    )
    assert history(engine, ID) == []
    assert [found(engine, word) for word in ("ibex", "okapi", "yak")] == [[ID], [ID], []]

    talk.add(ask(8, "Two"), say(9, "Second."))
    assert told(history(engine, ID)) == ["[interrupted]", "Second.", "[completed]"]


def test_a_step_written_twice_counts_once_and_a_number_used_twice_counts_twice(engine, talk):
    answer = say(1, "Yes.")
    later = {"created_at": "2030-01-01T00:00:00Z"}
    talk.add(ask(0, "One"), answer, answer, ask(0, "One") | later, answer | later)

    events = history(engine, ID)
    assert told(events) == ["Yes.", "[completed]"] * 2
    assert len({event["event_id"] for event in events}) == 4


def test_a_background_task_holds_off_idle_and_wakes_another_turn(engine, talk):
    begun = "Tool is running as a background task with task id: s/task-2"
    talk.add(ask(0, "One"), say(1, "", CommandLine="make"), step(2, "GENERIC", begun))
    follower = Follower(engine, ID, until=["turn_end", "idle"])

    talk.add(say(3, "Waiting."))
    assert follower.news() == ["[completed]"]
    talk.add(step(4, "SYSTEM_MESSAGE", 'Task id "s/task-2" finished with result', "SYSTEM"))
    assert follower.news() == []
    talk.add(say(5, "Built."))
    engine.restart()
    assert follower.news() == ["[completed]", "Built."]

    ends = [event for event in history(engine, ID) if event["kind"] == "turn_end"]
    assert ends == follower.events[:2]
    assert [end.get("background_work") for end in ends] == [True, None]


def use(number, tool, output, **arguments):
    call = step(number, "PLANNER_RESPONSE", "", tool_calls=[{"name": tool, "args": arguments}])
    return call, step(number + 1, "GENERIC", output)


@pytest.mark.parametrize(
    "kill", [{"Action": "kill_all"}, {"Action": "kill", "ConversationIds": ["c2"]}]
)
def test_subagents_hold_done_until_each_has_reported_or_is_killed(engine, talk, kill):
    created = 'Created the following subagents:\n{"conversationId": "c1"}\n{"conversationId": "c2"}'
    talk.add(ask(0, "One"), *use(1, "invoke_subagent", created), say(3, "Waiting."))
    cursor = engine.arm(ID, until=["done"], since="prompt")
    assert engine.look(cursor)["status"] == "waiting"

    report = "[Message] timestamp=2026-10-18T21:10:07Z sender=c1 priority=HIGH content=Found it."
    talk.add(step(4, "SYSTEM_MESSAGE", report, "SYSTEM"))
    talk.add(*use(5, "manage_task", "No background tasks are currently running"), say(7, "Half."))
    assert engine.look(cursor)["status"] == "waiting"

    talk.add(step(8, "SYSTEM_MESSAGE", "Time is up.", "SYSTEM"))
    talk.add(*use(9, "manage_subagents", "Killed.", **kill), say(11, "All."))
    assert only(engine.wait(cursor), "kind", "excerpt") == ("done", "All.")


def test_a_subagent_that_never_reports_holds_up_no_later_work(engine, talk):
    created = 'Created the following subagents:\n{"conversationId": "c1"}'
    long_ago = ask(0, "One"), *use(1, "invoke_subagent", created), say(3, "Waiting.")
    talk.add(*(each | {"created_at": "2026-01-02T10:00:00Z"} for each in long_ago))
    earlier = engine.arm(ID, until=["done"], since="prompt")
    talk.add(ask(4, "Again"))
    later = engine.arm(ID, until=["done"])
    talk.add(say(5, "Fine."))

    assert only(engine.wait(later), "kind", "excerpt") == ("done", "Fine.")
    first = engine.wait(earlier)["events"][0]
    assert (first["kind"], first["excerpt"]) == ("background", "Waiting.")
    assert [job["kind"] for job in first["background"]] == ["subagent"]


def test_each_better_store_takes_over_with_no_gap_and_no_repeat(engine, talk):
    long = "Start. " + "word " * 1000 + "End."
    call = message((2, "run_command"), (3, '{"CommandLine": "ls"}'))
    talk.store(0, 14, message((19, message((3, message((1, "One")))))))
    talk.store(1, 15, message((20, message((1, "Look")))), status=8)
    follower = Follower(engine, ID, until=["message"], since="start")
    assert follower.news() == []
    talk.store(1, 15, message((20, message((1, "Looking."), (7, call)))))
    talk.store(2, 132, b"")
    talk.store(3, 15, message((20, message((1, long)))))
    assert follower.news() == ["Looking.", long]

    start = ask(0, "One"), say(1, "Looking.", CommandLine="ls"), step(2, "GENERIC", "okapi")
    cut = f"{long[:2000]}\n<truncated 1011 bytes>\n{long[-2000:]}"
    for name, text in ((CUT, cut), (FULL, long)):
        for each in (*start, say(3, text)):
            talk.add(each, name=name)
            assert follower.news() == []
    talk.add(ask(4, "Two"), say(5, "Second."))

    assert follower.news() == ["Second."]


def test_every_store_gives_the_same_events(engine, recorded):
    def ids():
        return [event["event_id"] for event in history(engine, RECORDED)]

    from_full = ids()
    assert described(engine, RECORDED)["model"] == "Demo Model 1.5 (High)"
    (recorded.logs / FULL).unlink()
    assert ids() == from_full
    assert "leaves out the middle" in engine.armed(RECORDED, phrase="x")["warnings"][-1]
    (recorded.logs / CUT).write_text("")
    assert ids() == from_full
    assert found(engine, "MIDDLE MARKER") == [RECORDED]


def test_a_compaction_is_a_gap_only_if_it_drops_the_last_step_read(engine, talk):
    steps = ask(0, "One"), say(1, "First."), ask(2, "Two"), say(3, "Looking.", CommandLine="ls")
    summary = step(0, "CHECKPOINT", "So far", "SYSTEM")
    talk.add(*steps)
    follower = Follower(engine, ID)

    talk.add(summary, *steps[2:], say(5, "Second."), mode="w")
    assert follower.news() == ["Second.", "[completed]"]
    talk.add(summary, ask(6, "Three"), mode="w")
    assert follower.gap() == "truncated"


def test_the_directory_and_title_come_from_the_best_file_that_is_left(engine, recorded):
    def without(*paths):
        for path in paths:
            (recorded.root / path).unlink()
        provider = Antigravity(str(recorded.root))
        provider.refresh(time.monotonic())
        details = provider.details(RECORDED)
        return details.cwd, details.title

    annotation = f"annotations/{RECORDED}.pbtxt"
    assert found(engine, "café") == []
    (recorded.root / annotation).write_text(r'seen:1 title:"Caf\303\251 \"\u2603\""')
    assert found(engine, "café") == [RECORDED]
    (recorded.root / "cache/last_conversations.json").write_text(json.dumps({"/last": RECORDED}))
    (recorded.root / "history.jsonl").write_text('{"display": "List the files", "workspace": "/h"}')

    assert without() == ("/last", 'Café "☃"')
    assert without(annotation, "cache/last_conversations.json") == ("/tmp/demo/app", "List files")
    assert without("conversation_summaries.db") == ("/tmp/demo/app", None)
    assert without(recorded.database) == ("/h", None)
    assert without("history.jsonl", recorded.logs / FULL) == ("/tmp/demo/app", None)


def test_the_catalogue_names_a_subagents_parent(engine, recorded):
    with (
        closing(sqlite3.connect(recorded.root / "conversation_summaries.db")) as database,
        database,
    ):
        database.execute("UPDATE conversation_summaries SET parent_conversation_id = ?", (ID,))

    assert described(engine, RECORDED)["parent_id"] == ID


@pytest.mark.parametrize(
    ("folder", "name"),
    [("antigravity-ide", "antigravity-ide"), ("antigravity", "antigravity-desktop")],
)
def test_each_root_has_its_own_name_and_no_resume(box, engine, folder, name):
    talk = Conversation(box, folder=folder)
    talk.add(ask(0, "One"))

    assert described(engine, ID)["provider"] == name
    provider = ProviderRegistry().session_in(str(talk.logs / FULL)).provider
    assert provider.name == name
    with pytest.raises(Unresumable, match="Open it in"):
        provider.resuming.command(ID)


def test_only_what_the_clis_store_has_resumes_and_nothing_forks(recorded, talk):
    talk.add(ask(0, "One"))
    provider = Antigravity(str(talk.root))
    provider.refresh(time.monotonic())

    assert provider.resuming.command(RECORDED) == ("agy", "--conversation", RECORDED)
    with pytest.raises(Unresumable, match="fork"):
        provider.resuming.command(RECORDED, fork=True)
    with pytest.raises(Unresumable, match="new one"):
        provider.resuming.command(ID)


def test_artefacts_are_neither_listed_nor_watched(recorded):
    (recorded.root / "brain" / RECORDED / "scratch/deep").mkdir(parents=True)
    provider = Antigravity(str(recorded.root))
    provider.refresh_all(time.monotonic())
    assert not any("scratch" in folder for folder in provider.all_folders)

    async def watch_until_first_hint():
        async with anyio.create_task_group() as tasks:
            await ChangeWatcher(
                provider, Notifier(tasks), lambda _: tasks.cancel_scope.cancel()
            ).run()

    with (
        patch("watchd.system.events.REPORTS_CONTENTS", False),
        patch("watchfiles.watch", wraps=watchfiles.watch) as watch,
    ):
        anyio.run(watch_until_first_hint)
    assert watch.call_args.args == (str(recorded.root / "conversations"),)


def test_a_wait_wakes_for_a_conversation_that_tells_its_directory_late(box, engine, talk):
    follower = Follower(engine, f"cwd:{box.cwd}", until=["turn_end"], expect=True)
    waiter = box.start("wait", follower.cursor)
    box.await_waits(1)
    talk.add(ask(0, "One"), settled=False)
    assert follower.news() == []
    talk.add(say(1, "", Cwd=str(box.cwd)), step(2, "GENERIC", ""), say(3, "First."), settled=False)

    [event] = waiter.result()["events"]
    assert (event["provider"], event["excerpt"]) == ("antigravity", "First.")


def test_damage_is_counted_and_stops_nothing_else(box, engine, recorded, talk):
    talk.store(0, 14, b"\xff")
    broken = Conversation(box, OTHER).database
    broken.write_bytes(b"no database" * 100)
    (talk.root / "conversation_summaries.db").write_bytes(b"no database" * 100)

    assert Follower(engine, ID, since="start").gap() == "corrupt"
    assert found(engine, "report") == [RECORDED]
    report = box.run("doctor", env={"CCWATCH_NO_DAEMON": "1"}).stdout
    assert f"{broken} cannot be read" in report
    assert f"no records: {ID}" in report


def test_rules_are_memory(box, engine, talk):
    talk.add(ask(0, "One"), say(1, "", Cwd=str(box.cwd)))
    (box.cwd / ".agent/rules").mkdir(parents=True)
    (box.cwd / ".agent/rules/style.md").write_text("Prefer tapirs.")

    [result] = engine.call("recall", question="tapirs")["results"]
    assert result["path"].endswith("style.md")


@pytest.mark.parametrize("condition", ["blocked", "exit"])
def test_what_no_file_tells_is_refused(engine, recorded, condition):
    with pytest.raises(UnsupportedCondition, match="--stalled"):
        engine.arm(RECORDED, until=[condition])


def test_a_file_anywhere_is_a_session(box, engine, recorded):
    expected = told(history(engine, RECORDED))

    for path in (recorded.logs / FULL, recorded.database):
        assert told(history(engine, str(path.rename(box.home / path.name)))) == expected
