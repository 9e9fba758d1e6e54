"""The index follows what happens to a transcript."""

import shutil

from harness import ClaudeActor
from index.asking import DAY, aged, entitle, found, page, ran, refusal, snippets, texts
from tail.files import compress, drafted_turn, elsewhere, overwrite

SAID = ["Go.", "walrus said", "Go.", "Done."]
BOTH = ["walrus said", "walrus seen"]


def indexed(engine, agent):
    ran(agent.turn("walrus said"), "ls", "walrus seen")
    assert snippets(engine, "walrus") == BOTH
    return agent


def test_half_a_line_waits_for_its_end(engine, agent):
    data = drafted_turn(agent.turn(), "walrus")
    cut = data.index(b"walrus") + 6
    agent.append(data[:cut])
    assert found(engine, "walrus") == []
    agent.append(data[cut:])
    assert snippets(engine, "walrus") == ["walrus"]
    assert engine.call("sync")["skipped_lines"] == 0


def test_bookkeeping_does_not_make_an_old_session_recent(engine, claude):
    aged(claude, 9 * DAY).turn()
    before = page(engine, claude.id)["session"]["updated_at"]
    entitle(claude, "A late title")
    assert page(engine, claude.id)["session"]["updated_at"] == before


def test_a_deleted_transcript_keeps_its_prose_and_comes_back_whole(engine, agent):
    data = indexed(engine, agent).path.read_bytes()
    agent.path.unlink()
    for force in (False, True):
        engine.call("sync", force=force)
        assert snippets(engine, "walrus") == ["walrus said"]
    assert texts(engine, agent.id[:-2], tools=True) == SAID
    assert page(engine, agent.id)["session"]["transcript_gone"]
    assert refusal(engine, "arm", sessions=[agent.id])["error"] == "not_found"

    agent.append(data)
    assert (snippets(engine, "walrus"), texts(engine, agent.id)) == (BOTH, SAID)


def test_a_session_that_goes_on_after_its_deletion_keeps_both_parts(engine, claude):
    indexed(engine, claude).path.unlink()
    engine.call("sync")
    claude.turn("Later.")
    for force in (False, True):
        engine.call("sync", force=force)
        assert texts(engine, claude.id) == [*SAID, "Go.", "Later."]


def test_what_is_edited_out_of_a_transcript_leaves_the_index(engine, agent):
    path = indexed(engine, agent).path
    path.write_bytes(path.read_bytes().replace(b"walrus", b"[redacted]"))
    assert found(engine, "walrus") == []
    assert snippets(engine, "redacted") == ["[redacted] said", "[redacted] seen"]


def test_force_finds_an_edit_that_left_no_trace(engine, claude):
    overwrite(indexed(engine, claude).path, b"walrus said", b"herons said")
    engine.call("sync", force=True)
    assert snippets(engine, "said") == ["herons said"]


def test_a_moved_transcript_is_read_on(engine, agent):
    agent.path = indexed(engine, agent).path.rename(elsewhere(agent))
    agent.turn("walrus then")
    assert snippets(engine, "walrus") == [*BOTH, "walrus then"]


def test_a_rollout_is_one_session_while_it_is_compressed_and_resumed(engine, codex):
    data, packed = indexed(engine, codex).path.read_bytes(), compress(codex.path)
    assert snippets(engine, "walrus") == BOTH
    codex.path.unlink()
    assert snippets(engine, "walrus") == BOTH
    codex.append(data)
    packed.unlink()
    codex.turn("walrus then")
    assert snippets(engine, "walrus") == [*BOTH, "walrus then"]


def test_records_that_are_appended_again_are_indexed_once(engine, claude):
    claude.append(indexed(engine, claude).path.read_bytes())
    engine.restart()
    assert snippets(engine, "walrus") == BOTH


def test_a_copy_in_a_second_folder_is_found_once(box, engine, claude):
    shutil.copytree(indexed(engine, claude).root, box.home / "second")
    env = {"CLAUDE_CONFIG_DIR": str(box.home / "second")}
    assert snippets(engine, "walrus", env=env) == BOTH
    other = ClaudeActor(box, root=box.home / "second").turn("heron")
    assert found(engine, "heron") == [other.id]


def test_odd_bytes_lose_only_the_line_that_cannot_be_read(engine, agent):
    data = drafted_turn(agent.turn(), "walrus ODD").replace(b"ODD", rb"\ud83d\u0000x")
    agent.append(b"{cut\n" + data.replace(b"\n", b"\r\n"))
    [snippet] = snippets(engine, "walrus")
    assert snippet.startswith("walrus \ufffd")
    assert "\0" not in snippet
    assert engine.call("sync")["skipped_lines"] == 1


def test_a_token_count_that_is_no_count_spares_the_index(engine, claude):
    usage = {"input_tokens": 2**70, "output_tokens": 7}
    claude.turn().record("assistant", message={"id": "m", "content": [], "usage": usage})
    (session,) = engine.call("list")["sessions"]
    assert session["session_id"] == claude.id
    assert engine.call("show", session=claude.id)["session"].get("input_tokens", 0) < 1000
