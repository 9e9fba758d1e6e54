"""What is particular to OpenCode's format."""

import shutil
import time

import pytest
from harness.opencode import OpenCodeStore
from providers.logs import texts_with
from providers.reading import EVERYTHING, events_after, history, told
from providers.samples import Sample

from watchd.errors import Ambiguous, UnsupportedCondition
from watchd.providers.opencode.provider import OpenCode
from watchd.providers.parts.resuming import Unresumable

REJECTED = "The user rejected permission to use this specific tool call"


@pytest.fixture(params=[1, 2])
def store(box, request):
    return OpenCodeStore(box, request.param)


@pytest.fixture
def old(box):
    return OpenCodeStore(box, 1).session()


def found(engine, query, **options):
    return [
        each["session_id"] for each in engine.call("search", query=query, **options)["sessions"]
    ]


def test_titles_tools_and_memory_are_searched(box, engine, store):
    (box.cwd / "AGENTS.md").write_text("Prefer tabs")
    (box.home / ".config/opencode").mkdir(parents=True)
    (box.home / ".config/opencode/AGENTS.md").write_text("Prefer short names")
    session = store.session()
    session.prompt("Half \ud83d and \0")
    session.begin_reply("Looking", session.call("grep narwhal", "one pelican"))(finish="tool-calls")
    session.finish()
    shown = engine.call("show", session=session.id[:18])
    assert not shown["session"].get("title", "").startswith("New session")
    assert shown["messages"][0]["text"] == "Half \ufffd and \ufffd"

    session.update(title="Bird census")

    for query in ("narwhal", "pelican", "census"):
        assert found(engine, query) == [session.id]
    assert len(engine.call("search", query="Prefer")["sessions"]) == 2


def test_a_queued_prompt_waits_for_the_reply_before_it(engine, old):
    old.prompt("First")
    complete = old.begin_reply("One")
    cursor = engine.arm(old.id, until=EVERYTHING)
    old.prompt("Second")
    assert events_after(engine, cursor) == []

    complete(finish="stop")
    old.finish("Two")

    assert told(events_after(engine, cursor)) == ["[completed]", "Two", "[completed]"]


def test_a_prompt_between_two_replies_steers_and_one_after_a_crash_does_not(engine, store):
    session = store.session()
    session.prompt()
    session.begin_reply("One", session.call())(finish="tool-calls")
    session.prompt("Also this")
    session.begin_reply("Two")
    session.turn("Are you there?", "Three")

    assert told(history(engine, session.id)) == [
        "One",
        "Two",
        "[interrupted]",
        "Three",
        "[completed]",
    ]


@pytest.mark.parametrize(
    ("finish", "error"),
    [("stop", None), ("tool-calls", f"{REJECTED}."), ("tool-calls", f"{REJECTED}, with feedback")],
)
def test_what_only_looks_like_an_end_is_none_if_work_follows(engine, old, finish, error):
    old.prompt()
    old.begin_reply("One", old.call(error=error))(finish=finish)
    old.finish("Two")

    assert told(history(engine, old.id)) == ["One", "Two", "[completed]"]


def test_a_compaction_in_mid_turn_and_a_shell_command_are_no_turns(engine, old):
    note = {"type": "text", "text": "From the harness", "synthetic": True}
    old.row("user", [note])
    old.begin_reply("", old.call())()
    old.prompt()
    old.begin_reply("One")(error={"name": "ContextOverflowError"})
    old.row("user", [{"type": "compaction", "auto": True}])
    old.begin_reply("Summary")(finish="stop", summary=True)
    old.row("user", [note])
    old.finish("Two")

    assert told(history(engine, old.id)) == ["One", "Two", "[completed]"]


def test_a_failure_has_its_kind(engine, old):
    old.prompt()
    old.begin_reply("")(error={"name": "APIError", "data": {"message": "Wait", "statusCode": 429}})

    assert history(engine, old.id)[0]["failure"] == {"kind": "rate_limit", "message": "Wait"}


def test_an_undo_and_a_deletion_are_gaps(engine, store):
    session = store.session()
    session.turn()
    session.turn()
    cursor = engine.look(engine.arm(session.id, until=["turn_end"]))["cursor"]
    messages, sessions = (
        ("message", "session") if store.version == 1 else ("session_message", "session_v2")
    )

    with store.db:
        store.db.execute(f"DELETE FROM {messages} WHERE rowid > {store.version + 1}")
    undone = engine.wait(cursor)
    with store.db:
        store.db.execute(f"DELETE FROM {sessions}")

    assert undone["gap_reason"] == "truncated"
    assert engine.wait(undone["cursor"])["gap_reason"] == "deleted"


def test_a_cursor_lasts_through_the_upgrade(box, engine):
    sample = Sample("opencode/v2-upgraded")
    growth, copied = sample.grow(box), sample.sessions[0]["id"]
    cursor = engine.arm(copied, until=EVERYTHING, expect=True)
    while "[completed]" not in told(events_after(engine, cursor)):
        next(growth)
    cursor = engine.look(cursor)["cursor"]

    list(growth)

    assert events_after(engine, cursor) == []
    assert engine.call("sync")["sessions"] == 3


@pytest.mark.parametrize(
    ("env", "place"),
    [
        ({}, ".local/share/opencode/opencode-beta.db"),
        ({"XDG_DATA_HOME": "{}/data"}, "data/opencode/opencode.db"),
        ({"OPENCODE_DB": "work.sqlite"}, ".local/share/opencode/work.sqlite"),
        ({"OPENCODE_DB": "{}/far/one.db"}, "far/one.db"),
    ],
)
def test_a_session_is_expected_where_the_variables_say(box, engine, env, place):
    env = {name: value.format(box.home) for name, value in env.items()}
    cursor = engine.arm(f"cwd:{box.cwd}", until=["turn_end"], expect=True, env=env)

    OpenCodeStore(box, 2, box.home / place).session().turn(answer="Here")

    assert engine.wait(cursor)["events"][0]["excerpt"] == "Here"


def test_a_database_names_a_session_only_if_it_has_just_one(box, engine):
    store = OpenCodeStore(box, 2, box.home / "elsewhere/copy.db")
    store.session().turn()
    assert told(history(engine, str(store.path))) == ["Done", "[completed]"]

    store.session().turn()

    with pytest.raises(Ambiguous):
        engine.arm(str(store.path))


@pytest.mark.parametrize("condition", ["blocked", "exit"])
def test_what_cannot_be_told_is_refused(engine, old, condition):
    with pytest.raises(UnsupportedCondition, match="--stalled"):
        engine.arm(old.id, until=[condition])


def test_resuming_and_forking(store):
    session, provider = store.session(), OpenCode(str(store.path.parent))

    assert provider.resuming.command(session.id) == ("opencode", "--session", session.id)
    if store.version == 1:
        assert provider.resuming.command(session.id, fork=True)[-1] == "--fork"
    else:
        with pytest.raises(Unresumable, match="opencode run"):
            provider.resuming.command(session.id, fork=True)


def test_a_subagent_at_work_is_a_sign_of_life(store):
    parent, provider = store.session(), OpenCode(str(store.path.parent))
    provider.refresh(time.monotonic(), parent.id)
    assert provider.waiting.subagents_wrote_at(parent.id, ()) == 0

    store.session(parent_id=parent.id).prompt()

    assert provider.waiting.subagents_wrote_at(parent.id, ()) >= provider.written_at(parent.id) > 0


def test_damage_is_counted_and_stops_nothing_else(box, engine):
    store = OpenCodeStore(box, 2)
    sound, damaged = store.fill(2)
    damaged.row("novelty")
    with store.db:
        store.db.execute("UPDATE session_message SET data = '{\"cut' WHERE data LIKE '%Reply 1%'")
    shutil.copyfile(__file__, store.path.with_name("opencode-dev.db"))

    report = box.run("doctor", "--json").stdout

    assert all(each in report for each in ("opencode-dev.db cannot be read", damaged.id, "novelty"))
    assert found(engine, "Reply") == [sound.id]
    assert (
        engine.look(engine.arm(damaged.id, until=["turn_end"], since="start"))["gap_reason"]
        == "corrupt"
    )


def test_an_undo_marks_the_turns_that_it_deleted(engine, store):
    session, table = store.session(), "message" if store.version == 1 else "session_message"
    session.turn("Q1", "A1")
    [(last,)] = store.db.execute(f"SELECT max(id) FROM {table}")
    session.turn("Q2", "A2")
    assert texts_with(engine, session.id, "rewound") == []
    store.db.execute(f"DELETE FROM {table} WHERE id > ?", (last,))
    session.turn("Q3", "A3")
    assert texts_with(engine, session.id, "rewound") == ["Q2", "A2"]

    store.db.execute(f"DELETE FROM {'session' if store.version == 1 else 'session_v2'}")
    store.commit()
    assert not {"Q1", "Q3"} & set(texts_with(engine, session.id, "rewound"))


def test_a_failed_call_and_a_failed_command_are_marked(engine, store):
    session = store.session()
    session.prompt()
    calls = (
        session.call("true", "Fine", metadata={"exit": 0}),
        session.call("make", "No rule", metadata={"exit": 2}),
        session.call("throw 1", "Error: 1", metadata={"toolCalls": [], "error": True}),
        session.call("rm a", status="error", error=REJECTED),
    )
    session.begin_reply("Looking", *calls)(finish="tool-calls")
    assert texts_with(engine, session.id, "is_error") == ["No rule", "Error: 1", REJECTED]
