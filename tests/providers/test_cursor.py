import hashlib
import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from harness.conditions import linux_only
from providers.following import Follower, found
from providers.growth.cursor import slug_of
from providers.reading import bytes_read, entries_of, history, reader_of, steps_of, told
from providers.samples import age
from providers.wire import message

from watchd.discovery.registry import ProviderRegistry
from watchd.errors import UnsupportedCondition
from watchd.model import Prompt, Unknown
from watchd.providers.cursor import slugs
from watchd.providers.parts.resuming import Unresumable
from watchd.util.times import format_time

ID, OTHER = "c0ffee00-0000-4000-8000-000000000001", "decaf000-0000-4000-8000-000000000002"
DONE = {"type": "turn_ended", "status": "success"}
ABORTED = {"type": "turn_ended", "status": "aborted"}
FAILED = {"type": "turn_ended", "status": "error", "error": "Rate limit reached"}


def ask(text, stamp=None):
    tag = f"<timestamp>{stamp}</timestamp>\n" if stamp else ""
    return {"role": "user", "message": {"content": f"{tag}<user_query>\n{text}\n</user_query>"}}


def say(text, command=None):
    call = [{"type": "tool_use", "name": "Shell", "input": {"command": command}}] * bool(command)
    return {"role": "assistant", "message": {"content": [{"type": "text", "text": text}, *call]}}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


class Chat:
    def __init__(self, box, session_id=ID, root=".cursor"):
        self.folder = box.home / root / "projects" / slug_of(box.cwd) / "agent-transcripts"
        self.path = self.folder / session_id / f"{session_id}.jsonl"
        self.database = box.home / root / "chats" / ("0" * 32) / session_id / "store.db"
        self._id, self._directory = session_id, box.cwd

    def write(self, *records, path=None):
        path = path or self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(lines(*records))

    def append(self, text):
        with self.path.open("a") as file:
            file.write(text)

    def store(self, *records, missing=()):
        blobs = [json.dumps({"role": x["role"], **x["message"]}).encode() for x in records]
        ids = [*missing, *(hashlib.sha256(blob).digest() for blob in blobs)]
        root = message(*((1, each) for each in ids), (9, self._directory.as_uri()))
        meta = {"agentId": self._id, "name": "Stored name", "lastUsedModel": "demo-model"}
        meta["latestRootBlobId"] = hashlib.sha256(root).hexdigest()
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.database)) as database, database:
            database.executescript(
                """PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL;
                CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, data BLOB);
                CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT)"""
            )
            rows = [(hashlib.sha256(blob).hexdigest(), blob) for blob in (root, *blobs)]
            database.executemany("REPLACE INTO blobs VALUES (?, ?)", rows)
            database.execute("REPLACE INTO meta VALUES ('0', ?)", (json.dumps(meta),))


@pytest.fixture
def chat(box):
    return Chat(box)


FIRST = [ask("One"), say("First.")]
SECOND = [ask("Two"), say("Looking.", "ls"), say("Second.")]
GROWTH = {
    "kept": [[*FIRST, DONE, *SECOND[:count]] for count in (1, 2, 3)],
    "deleted": [FIRST, *([*FIRST, *SECOND[:count]] for count in (1, 2, 3))],
    "pushed on": [[*FIRST, *SECOND[:count], DONE] for count in (1, 2)],
}


@pytest.mark.parametrize("mark", GROWTH)
@pytest.mark.parametrize("forgetful", [False, True])
def test_each_turn_ends_once_whatever_becomes_of_its_mark(engine, chat, mark, forgetful):
    chat.write(*FIRST, DONE)
    follower = Follower(engine, ID, since="start")
    assert follower.news() == ["First.", "[completed]"]

    for version in GROWTH[mark]:
        chat.write(*version)
        if forgetful:
            engine.restart()
        assert "[completed]" not in follower.news()
    chat.write(*FIRST, *[DONE] * (mark == "kept"), *SECOND, DONE)
    follower.news()

    assert told(follower.events[2:]) == ["Looking.", "Second.", "[completed]"]
    assert follower.events == history(engine, ID)


def test_silence_does_not_end_a_turn_again_while_its_mark_is_away(box, engine, chat):
    chat.write(*FIRST, DONE)
    follower = Follower(engine, ID)
    chat.write(*FIRST)
    age(box)
    engine.restart()

    assert follower.news() == []


def test_a_reply_that_takes_the_marks_place_is_not_lost(engine, chat):
    chat.write(*FIRST, DONE)
    follower = Follower(engine, ID)
    chat.write(*FIRST, say("One more thing."), DONE)

    assert follower.news() == ["One more thing.", "[completed]"]


def test_a_doubted_mark_and_a_final_reply_with_none_count_after_silence(box, engine, chat):
    chat.write(*FIRST, *SECOND[:2], DONE)
    Chat(box, OTHER).write(*FIRST)
    followers = [Follower(engine, each) for each in (ID, OTHER)]
    assert [each.news() for each in followers] == [[], []]
    age(box)
    engine.restart()

    assert [each.news() for each in followers] == [["[completed]"]] * 2
    assert all(each.events[0]["inferred"] for each in followers)


@pytest.mark.parametrize(("mark", "told_as"), [(FAILED, "[failed]"), (ABORTED, "[interrupted]")])
def test_a_failure_that_is_pushed_on_is_not_the_next_turns(box, engine, chat, mark, told_as):
    chat.write(FIRST[0], mark)
    follower = Follower(engine, ID, since="start")
    assert follower.news() == [told_as]

    for count in (1, 2, 3):
        chat.write(FIRST[0], *SECOND[:count], mark)
        assert told_as not in follower.news()
    chat.write(FIRST[0], *SECOND, DONE)

    assert follower.news() == ["[completed]"]


def test_a_mark_that_differs_from_the_one_before_counts_at_once(engine, chat):
    chat.write(*FIRST, DONE)
    follower = Follower(engine, ID)
    chat.write(*FIRST, SECOND[0], FAILED)

    assert follower.news() == ["[failed]"]


def test_a_doubted_mark_outlasts_a_slow_command_and_then_gives_its_own_outcome(box, engine, chat):
    chat.write(*FIRST, *SECOND[:2], FAILED)
    follower = Follower(engine, ID)
    for seconds, news in ((300, []), (3600, ["[failed]"])):
        age(box, seconds)
        engine.restart()
        assert follower.news() == news


def test_a_turn_left_in_a_call_is_interrupted_by_the_next_prompt(engine, chat):
    chat.write(*SECOND[:2], *FIRST, DONE)

    assert told(history(engine, ID)) == ["Looking.", "[interrupted]", "First.", "[completed]"]


@pytest.mark.parametrize("kept", [[], [DONE]])
@pytest.mark.parametrize("stamped", [False, True])
def test_a_transcript_that_is_appended_to_itself_is_read_once(engine, chat, kept, stamped):
    stamps = [f"Tuesday, Sep 1, 2026, 1:1{n} PM (UTC+2)" * stamped for n in range(3)]
    whole = [ask("One", stamps[0]), FIRST[1], *kept, ask("Two", stamps[1]), *SECOND[1:], DONE]
    chat.write(*whole)
    follower = Follower(engine, ID, since="start")
    follower.news()

    for part in (whole[:2], whole[2:]) if stamped else (whole,):
        chat.append(lines(*part))
        assert follower.news() == []
    chat.append(lines(ask("One", stamps[2]), FIRST[1], DONE))

    assert follower.news() == ["First.", "[completed]"]
    engine.restart()
    assert history(engine, ID) == follower.events


@pytest.mark.parametrize(
    ("version", "reason"),
    [
        ([FIRST[0]], "truncated"),
        ([FIRST[0], say("Other."), DONE], "rewritten"),
        ([*SECOND, DONE], "replaced"),
    ],
)
def test_a_real_change_is_a_gap(engine, chat, version, reason):
    chat.write(*FIRST, DONE)
    follower = Follower(engine, ID)
    chat.write(*version)

    assert follower.gap() == reason
    assert follower.news() == []


@linux_only
def test_an_append_costs_no_more_than_the_tail(chat):
    chat.write(*[ask("Again"), say("x" * 4000), DONE] * 500)
    reader = reader_of(chat.path)
    reader.seek_end()
    with chat.path.open("r+") as file:
        file.truncate(chat.path.stat().st_size - len(lines(DONE)))
    chat.append(lines(*FIRST))
    before = bytes_read()

    assert len(steps_of(reader)) == 2
    assert bytes_read() - before < 200_000


def test_a_transcript_that_comes_after_the_database_repeats_nothing(engine, chat):
    result = {"role": "tool", "message": {"content": [{"type": "tool-result", "result": "a"}]}}
    chat.store(*SECOND[:2], result, SECOND[2])
    follower = Follower(engine, ID, since="start")
    assert follower.news() == ["Looking.", "Second."]

    for count in range(4):
        chat.write(*SECOND[:count])
        assert follower.news() == []
    chat.write(*SECOND, DONE)

    assert follower.news() == ["[completed]"]
    assert follower.events == history(engine, ID)
    assert found(engine, "Second") == [ID]


def test_a_chat_in_the_database_alone_is_described_searched_and_warned_of(box, engine, chat):
    call = {
        "type": "tool-call",
        "toolCallId": "c",
        "toolName": "Shell",
        "args": {"command": "ibex"},
    }
    result = {"type": "tool-result", "toolCallId": "c", "result": "okapi"}
    chat.store(
        ask("One"),
        {"role": "assistant", "message": {"content": [{"type": "reasoning", "text": "yak"}, call]}},
        {"role": "tool", "message": {"content": [result]}},
        say("First."),
        missing=[bytes(32)],
    )

    session = engine.call("show", session=ID)["session"]
    assert (session["title"], session["cwd"]) == ("Stored name", str(box.cwd))
    assert [found(engine, word) for word in ("ibex", "okapi", "yak")] == [[ID], [ID], []]
    assert "60 s of silence" in str(engine.armed(ID)["warnings"])
    assert [path.name for path in chat.database.parent.iterdir()] == ["store.db"]

    chat.database.with_name("meta.json").write_text('{"title": "Renamed"}')
    assert found(engine, "Renamed") == [ID]


def test_the_plain_form_shows_only_what_was_visible(engine, chat):
    chat.folder.mkdir(parents=True)
    (chat.folder / f"{ID}.txt").write_text(
        "user:\n<user_query>\nOne\n</user_query>\n\nassistant:\n[Thinking] yak\n  more yak\n"
        "Looking.\n[Tool call] Shell\n  command: ibex\n\n[Tool result] Shell\n  okapi\n\n"
        "assistant:\nFirst.\n\nIndeed.\n\nuser:\nTwo\n"
    )

    assert told(history(engine, ID)) == ["Looking.", "First.\n\nIndeed.", "[completed]"]
    assert [found(engine, word) for word in ("ibex", "okapi", "yak")] == [[ID], [ID], []]


def test_a_subagent_that_never_began_has_failed(engine, chat):
    chat.write(*FIRST)
    failed = {"type": "turn_ended", "status": "error", "error": "Rate limit reached"}
    chat.write(failed, path=chat.path.parent / "subagents" / f"{OTHER}.jsonl")

    [end] = history(engine, OTHER)
    assert (end["outcome"], end["failure"]["kind"]) == ("failed", "rate_limit")
    assert engine.call("show", session=OTHER)["session"]["parent_id"] == ID


def test_a_prompt_has_the_time_in_its_tag_and_any_other_the_files(box, engine, chat):
    chat.write(ask("One", "Tuesday, Sep 1, 2026, 12:11 AM (UTC+5:30)"), {"type": "novel"})
    Chat(box, OTHER).write(ask("Undated"))

    prompt, unknown = entries_of(chat.path, Prompt, Unknown)
    assert prompt.at == datetime(2026, 8, 31, 18, 41, tzinfo=UTC).timestamp()
    assert unknown.type == "novel"
    [undated] = engine.call("show", session=OTHER)["messages"]
    assert undated["at"] == format_time(Chat(box, OTHER).path.stat().st_mtime)


def test_a_slug_is_believed_only_if_one_directory_fits(box):
    project = box.home / slug_of(box.home / "my-app")
    assert slugs.directory_of(str(project)) is None
    (box.home / "my_app").mkdir()
    assert slugs.directory_of(str(project)) == f"{box.home}/my_app"
    (box.home / "my/app").mkdir(parents=True)
    assert slugs.directory_of(str(project)) is None
    project.mkdir()
    (project / ".workspace-trusted").write_text('{"workspacePath": "/stated"}')
    assert slugs.directory_of(str(project)) == "/stated"


@pytest.mark.parametrize("stamped", [False, True])
def test_the_next_chat_in_a_directory_is_expected_within_the_same_minute(box, engine, stamped):
    def stamp():
        return time.strftime("%A, %b %d, %Y, %I:%M %p (UTC)", time.gmtime()) if stamped else None

    running = Chat(box, OTHER)
    running.write(ask("Earlier", stamp()))
    age(box, 1)
    follower = Follower(engine, f"cwd:{box.cwd}", expect=True)
    running.append(lines(say("Not this one.")))
    assert follower.news() == []
    Chat(box).write(ask("One", stamp()), say("First."), DONE)

    assert follower.news() == ["First.", "[completed]"]


def test_a_wait_wakes_in_a_folder_that_the_variable_names_before_it_exists(box):
    env = {"CURSOR_HOME": str(box.home / "elsewhere")}
    waiter = box.start("wait", "on", f"cwd:{box.cwd}", "--expect", "--until=turn_end", env=env)
    box.await_waits(1)
    Chat(box, root="elsewhere").write(*FIRST, DONE)

    [event] = waiter.result()["events"]
    assert (event["provider"], event["excerpt"]) == ("cursor", "First.")


@pytest.mark.parametrize(
    ("variable", "root"),
    [("CURSOR_CONFIG_DIR", "moved"), ("XDG_CONFIG_HOME", "moved/cursor")],
)
def test_chats_that_are_moved_are_found_and_a_transcript_goes_first(box, engine, variable, root):
    env = {variable: str(box.home / "moved")}
    Chat(box, OTHER, root).store(ask("Walrus"), say("Stored."))
    Chat(box, root=root).store(*FIRST)
    Chat(box).write(*FIRST, DONE)

    both = engine.armed(ID, env=env, since="prompt")

    assert engine.look(both["cursor"])["events"][0].get("inferred") is None
    assert engine.armed(OTHER, env=env)["targets"][0]["provider"] == "cursor"
    found = engine.call("search", query="First", env=env)["sessions"]
    assert [each["session_id"] for each in found] == [ID]


def test_transcripts_are_found_in_its_data_folder(box, engine):
    Chat(box, root="data").write(*FIRST, DONE)

    armed = engine.armed(ID, env={"CURSOR_DATA_DIR": str(box.home / "data")})

    assert armed["targets"][0]["provider"] == "cursor"


def test_tail_tells_new_messages_from_old_though_none_has_a_time(box, chat):
    dormant = Chat(box, OTHER)
    dormant.write(*FIRST, DONE)
    age(box, 86400)
    chat.write(*FIRST, DONE, *SECOND[:2])
    tail = box.start("tail", "--until", "message", "--json")
    box.await_clients(1)
    Chat(box, "probe").write(ask("Ready?"), say("Ready."))
    assert tail.result()["excerpt"] == "Ready."

    chat.append(lines(SECOND[2]))
    assert tail.result()["excerpt"] == "Second."
    dormant.write(*FIRST, ask("Two"), say("Awake."))
    assert tail.result()["excerpt"] == "Awake."


def test_damage_is_counted_and_stops_nothing_else(box, engine, chat):
    chat.write(FIRST[0])
    follower = Follower(engine, ID)
    chat.append('{"role": "assis\n' + lines(say("a\ud83d\0b"), DONE))
    broken = Chat(box, OTHER).database
    broken.parent.mkdir(parents=True)
    broken.write_bytes(b"no database" * 100)

    assert follower.gap() == "corrupt"
    assert follower.news() == ["a\ufffd\ufffdb", "[completed]"]
    assert found(engine, "One") == [ID]
    report = box.run("doctor", env={"CCWATCH_NO_DAEMON": "1"}).stdout
    assert f"{broken} cannot be read" in report
    assert f"no records: {ID}" in report


def test_rules_are_memory(box, engine, chat):
    chat.write(*FIRST)
    (box.cwd / ".cursor/rules").mkdir(parents=True)
    (box.cwd / ".cursor/rules/style.mdc").write_text("Prefer tapirs.")

    [result] = engine.call("recall", question="tapirs")["results"]
    assert result["path"].endswith("style.mdc")


def test_only_a_chat_of_the_cli_resumes_and_none_forks(chat):
    chat.write(*FIRST)
    provider = ProviderRegistry().session_in(str(chat.path)).provider
    provider.refresh(time.monotonic())
    with pytest.raises(Unresumable, match="editor"):
        provider.resuming.command(ID)
    chat.store(*FIRST)
    provider.refresh(time.monotonic())

    assert provider.resuming.command(ID) == ("cursor-agent", f"--resume={ID}")
    with pytest.raises(Unresumable, match="fork"):
        provider.resuming.command(ID, fork=True)


@pytest.mark.parametrize("condition", ["blocked", "exit"])
def test_what_no_file_tells_is_refused(engine, chat, condition):
    chat.write(*FIRST)

    with pytest.raises(UnsupportedCondition, match="--stalled"):
        engine.arm(ID, until=[condition])


def test_a_file_anywhere_is_a_session(box, engine, chat):
    chat.write(*FIRST, DONE, path=box.home / "kept.jsonl")
    chat.store(*SECOND)
    database = chat.database.rename(box.home / "kept.db")

    assert told(history(engine, str(box.home / "kept.jsonl"))) == ["First.", "[completed]"]
    assert told(history(engine, str(database))) == ["Looking.", "Second."]
