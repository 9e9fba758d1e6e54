"""Only `prune` removes prose: what the files no longer hold is kept, and edits are followed."""

import json
import shutil

import pytest
from harness import ClaudeActor, CodexActor
from harness.opencode import OpenCodeStore
from index.asking import found, matches, page, ran, snippets, texts
from tail.files import elsewhere, overwrite, pad

from watchd.errors import ReadOnly


def shown(engine, session, **wanted):
    """A kept message has a star."""
    messages = page(engine, session, **wanted)["messages"]
    return [each["text"] + "*" * each.get("kept", False) for each in messages]


def numbered(engine, session):
    return {
        each["sequence"]: each["text"] for each in page(engine, session, tools=True)["messages"]
    }


def in_the_files(box, word):
    return any(word in path.read_bytes() for path in (box.state / "index").glob("index.db*"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(params=[4 << 20, 300], ids=["whole", "in batches"])
def batches(request, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl.BATCH_BYTES", request.param)


def test_an_older_copy_keeps_the_rest_and_the_newer_one_doubles_nothing(engine, agent, batches):
    older = agent.turn("One.", "First").path.read_bytes()
    newer = ran(agent, "ls", "files").turn("Two.", "Second").path.read_bytes()
    before = numbered(engine, agent.id)

    agent.path.write_bytes(older)
    assert shown(engine, agent.id) == ["First", "One.", "Go.*", "Done.*", "Second*", "Two.*"]
    assert [each.get("kept") for each in matches(engine, "Second")] == [True]
    assert page(engine, agent.id)["session"]["message_count"] == 6

    agent.path.write_bytes(newer)
    assert numbered(engine, agent.id) == before
    assert "*" not in "".join(shown(engine, agent.id))


def test_where_nothing_can_be_written_the_merge_is_the_same(engine, agent, monkeypatch):
    def refuse(_):
        raise ReadOnly("A sandbox.")

    older = ran(agent, "ls", "walrus seen").turn("walrus said").path.read_bytes()
    agent.turn("walrus later", "Second")
    engine.call("sync")
    engine.restart()
    agent.path.write_bytes(older.replace(b"walrus said", b"walrus was edited"))
    with monkeypatch.context() as patch:
        patch.setattr("watchd.index.storage.database.IndexDatabase.write_lock", refuse)
        assert snippets(engine, "walrus") == ["walrus later", "walrus seen", "walrus was edited"]
        in_a_sandbox = page(engine, agent.id, tools=True)
    engine.restart()
    assert page(engine, agent.id, tools=True) == in_a_sandbox


def test_show_marks_what_is_kept(box, claude):
    older = claude.turn("One.", "First").path.read_bytes()
    claude.turn("Two.", "Second")
    box.run("sync")
    claude.path.write_bytes(older)
    labels = [line for line in box.run("show", claude.id).stdout.splitlines() if line[:1] == "["]
    assert [line.endswith("(kept)") for line in labels] == [False, False, True, True]


def test_a_file_that_is_made_again_unseen_keeps_the_old_prose(engine, claude):
    claude.turn("One.", "First")
    engine.call("sync")
    engine.restart()
    claude.path.unlink()
    claude.turn("Two.", "Second")
    assert shown(engine, claude.id) == ["First*", "One.*", "Second", "Two."]


def test_a_copy_in_another_folder_takes_over_and_loses_nothing(engine, claude):
    shutil.copy(claude.turn("One.", "First").path, elsewhere(claude))
    claude.turn("Two.", "Second")
    engine.call("sync")
    claude.path.unlink()
    assert shown(engine, claude.id) == ["First", "One.", "Second*", "Two.*"]


@pytest.mark.parametrize("deleted", [0, 1])
def test_either_rollout_of_a_thread_may_be_deleted(engine, codex, deleted):
    first = codex.turn("One.", "First").path
    codex.new_rollout()
    codex.turn("Two.", "Second")
    engine.call("sync")
    (first, codex.path)[deleted].unlink()
    expected = ["First*", "One.*", "Second", "Two."], ["First", "One.", "Second*", "Two.*"]
    assert shown(engine, codex.id) == expected[deleted]


def test_earlier_messages_that_turn_up_later_are_shown_first(engine, claude, batches):
    claude.skew = -60
    earlier = claude.turn("One.", "First").path.read_bytes()
    claude.path.unlink()
    claude.skew = 0
    later = claude.turn("Two.", "Second").path.read_bytes()
    engine.call("sync")
    claude.path.write_bytes(earlier + later)
    assert list(numbered(engine, claude.id).items()) == [
        (3, "First"),
        (4, "One."),
        (1, "Second"),
        (2, "Two."),
    ]
    assert texts(engine, claude.id, around=1, context=1) == ["One.", "Second", "Two."]
    assert page(engine, claude.id)["session"]["title"] == "First"


@pytest.mark.parametrize("blank", ["[removed]", ""])
@pytest.mark.parametrize("where", ["prompt", "answer", "result"])
def test_a_secret_that_is_blanked_out_leaves_the_index_s_files(box, engine, agent, where, blank):
    said = {"prompt": "Asked", "answer": "Said", "result": "Seen"} | {where: "zqxsecret"}
    ran(agent.turn(said["answer"], said["prompt"]), "ls", said["result"])
    engine.call("sync")
    assert in_the_files(box, b"qxsecret")
    edit(agent.path, "zqxsecret", blank)
    engine.call("sync")
    assert found(engine, "zqxsecret") == []
    assert not in_the_files(box, b"qxsecret")
    assert "*" not in "".join(shown(engine, agent.id))


def test_an_edit_that_keeps_the_size_the_time_and_the_inode_is_followed(engine, claude):
    pad(claude, 40_000)
    claude.turn("walrus said").turn()
    engine.call("sync")
    overwrite(claude.path, b"walrus said", b"herons said")
    assert snippets(engine, "said") == ["herons said"]


@pytest.mark.parametrize("generation", [1, 2])
def test_rows_that_are_deleted_from_a_database_are_kept(box, engine, generation):
    store = OpenCodeStore(box, generation)
    session = store.session()
    session.turn(answer="One.")
    table = {1: "message", 2: "session_message"}[generation]
    first = [key for (key,) in store.db.execute(f"SELECT id FROM {table}")]
    session.turn(answer="Two.")
    before = shown(engine, session.id)
    with store.db:
        store.db.execute(
            f"DELETE FROM {table} WHERE id NOT IN ({','.join('?' * len(first))})", first
        )
    session.turn(answer="Three.")
    assert shown(engine, session.id) == [
        *before[:2],
        *(f"{text}*" for text in before[2:]),
        before[0],
        "Three.",
    ]


class Plain:
    """An agent whose records have no ids, so that each is known by its offset."""

    def __init__(self, box, *, dated):
        self.path, self._dated = box.home / "plain" / "one.jsonl", dated
        self.path.parent.mkdir()
        self._box, self._times = box, iter(range(1_700_000_000, 1_800_000_000))
        self.configure("text")

    def configure(self, text_field):
        self._box.state.mkdir(exist_ok=True, mode=0o700)
        (self._box.state / "config.toml").write_text(
            f'[agents.plain]\nsessions = ["{self.path.parent}/*.jsonl"]\n'
            f'role_field = "role"\ntext_field = "{text_field}"\n'
            + 'time_field = "at"\n'
            * self._dated
        )

    def turn(self, prompt, answer):
        with self.path.open("a") as file:
            for role, text in ("user", prompt), ("assistant", answer):
                record = {"role": role, "text": text, "loud": text.upper(), "at": next(self._times)}
                print(json.dumps(record), file=file)


@pytest.fixture(params=[True, False], ids=["dated", "undated"])
def plain(request, box, engine):
    agent = Plain(box, dated=request.param)
    agent.turn("Use hunter2", "Noted well")
    agent.turn("Second", "Two")
    engine.restart()
    [agent.id] = found(engine, "hunter2")
    return agent


def test_an_edit_that_shifts_every_offset_is_an_edit(engine, plain):
    before = numbered(engine, plain.id)
    edit(plain.path, "Use hunter2", "[taken out for good]")
    assert numbered(engine, plain.id) == before | {1: "[taken out for good]"}


def test_other_messages_at_the_same_offsets_are_no_edit(engine, plain):
    plain.path.unlink()
    plain.turn("Try another", "Fine")
    kept = ["Use hunter2*", "Noted well*", "Second*", "Two*"]
    assert shown(engine, plain.id) == [*kept, "Try another", "Fine"]


def test_what_is_pruned_stays_out_when_its_offset_shifts(engine, plain):
    engine.call("prune", matching="Two", remove=True)
    edit(plain.path, "hunter2", "nothing at all")
    plain.turn("Third", "Two")
    expected = {1: "Use nothing at all", 2: "Noted well", 3: "Second", 5: "Third", 6: "Two"}
    assert numbered(engine, plain.id) == expected


def test_a_corrected_setting_corrects_the_rows(engine, plain):
    plain.configure("loud")
    engine.restart()
    engine.call("sync", force=True)
    assert shown(engine, plain.id) == ["USE HUNTER2", "NOTED WELL", "SECOND", "TWO"]


def test_tool_text_of_a_pruned_session_does_not_return_with_its_file(engine, agent):
    data = ran(agent, "ls", "walrus seen").path.read_bytes()
    engine.call("sync")
    agent.path.unlink()
    engine.call("prune", session=agent.id, remove=True)
    agent.append(data)
    assert found(engine, "walrus") == []


def test_another_transcript_at_a_known_path_is_read(box, engine):
    stray = box.home / "stray.jsonl"
    for answer in ("One.", "Two."):
        CodexActor(box).turn(answer).path.replace(stray)
        assert texts(engine, str(stray)) == ["Go.", answer]


def test_an_older_copy_in_another_folder_is_read_once_it_is_the_longer(box, engine, claude):
    twin = ClaudeActor(box, claude.id, cwd=box.home / "other")
    twin.append(claude.turn("One.", "First").path.read_bytes())
    claude.turn("Two.", "Second")
    assert shown(engine, claude.id) == ["First", "One.", "Second", "Two."]
    ran(twin.turn("Three.", "Third"), "ls", "walrus")
    assert shown(engine, claude.id)[:6] == ["First", "One.", "Second*", "Two.*", "Third", "Three."]
    assert snippets(engine, "walrus") == ["walrus"]
