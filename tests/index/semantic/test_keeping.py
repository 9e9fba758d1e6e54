"""The vectors' life, and the workers'."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import psutil
import pytest
from harness import ClaudeActor, until
from harness.box import is_running
from harness.conditions import widen
from harness.meaning import MODEL, model_processes, use_model
from hypothesis import given, settings
from hypothesis import strategies as st
from index.asking import DAY, aged, ids, matches, refusal
from release.kept import VERSIONS
from release.kept_vectors import CAR, DOG

from watchd.errors import ReadOnly, Unavailable
from watchd.index.semantic.process import Embed, ModelProcess
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.vectors import MOST_CHARACTERS, spans_of
from watchd.settings.paths import Home

#: The folder of 0.1.0 has no vectors, and is never rewritten.
RELEASED = [
    VERSIONS.parents[1] / "cases/index/vectors-0.1.0.db.gz",
    *sorted(VERSIONS.glob("*/vectors.db.gz")),
]
STARVED = 180  # Seconds for a few of work, at low priority beside other tests.


def stored(box, sql):
    with closing(apsw.Connection(str(box.state / "index" / "index.db"))) as db:
        db.set_busy_timeout(10_000)
        return db.execute(sql).fetchall()


def embedded_texts(box):
    return [text for (text,) in stored(box, "SELECT text FROM passages JOIN prose USING (key)")]


def by_meaning(engine, query):
    engine.call("sync", embed=True)
    return [each["snippet"] for each in matches(engine, query, mode="hybrid")]


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.parent.name)
def test_the_vectors_of_a_release_are_used_as_they_are(box, engine, claude, released):
    use_model(box)
    claude.turn("The oven is too hot for the cake.")
    (index := box.state / "index/index.db").parent.mkdir()
    index.write_bytes(gzip.decompress(released.read_bytes()))
    epoch, vectors = stored(box, "SELECT epoch FROM meaning"), stored(box, "SELECT * FROM vectors")
    assert len(vectors) >= 2
    assert by_meaning(engine, "a noisy dog")[0] == DOG
    assert by_meaning(engine, "a vehicle to repair")[0] == CAR
    assert stored(box, "SELECT epoch FROM meaning") == epoch
    assert set(vectors) < set(stored(box, "SELECT * FROM vectors"))


def test_columns_that_a_later_version_adds_change_nothing(box, engine, claude):
    use_model(box)
    claude.turn(CAR)
    engine.call("sync")
    engine.restart()
    widen(box.state / "index/index.db")
    claude.turn(DOG)
    assert by_meaning(engine, "a noisy dog")[0] == DOG


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["word", " ", "\n", "\n\n", ". ", "。", "x" * 500])).map("".join))
def test_passages_cover_a_text_and_are_short(text):
    passages = [text[first:last] for first, last in spans_of(text)]
    assert "".join(passages) == text
    assert all(len(each) <= 600 for each in passages)
    assert len(passages) == 1 or all(len(each) >= 200 for each in passages)


def test_only_the_start_of_a_huge_text_is_embedded():
    assert list(spans_of("x" * 2 * MOST_CHARACTERS))[-1][1] == MOST_CHARACTERS


@pytest.mark.timeout(4 * STARVED)
def test_the_daemon_embeds_the_newest_first_resumes_keeps_up_and_rests(box):
    for age in range(30):
        aged(ClaudeActor(box), (age + 1) * DAY).turn(f"Day {age}: {CAR * 14}", f"Go on {age}.")
    newest = ClaudeActor(box).turn(DOG)
    use_model(box, embedding_idle="1s")
    box.run("sync")
    syncing = box.start("sync", "--embed")
    daemon = psutil.Process(box.daemon_status()["pid"])
    [embedder] = until(lambda: model_processes(box), "a worker")
    until(lambda: embedder.nice() == min(19, daemon.nice() + 10), "its low priority")
    until(lambda: embedded_texts(box), "the first vectors", STARVED)
    with IndexDatabase(Home(box.state)).write_lock():  # Or it could be stopped holding it.
        embedder.suspend()

    assert not any("onnx" in each.path or "numpy" in each.path for each in daemon.memory_maps())
    early = stored(box, "SELECT * FROM passages")
    [(earliest_done,)] = stored(box, "SELECT min(at) FROM passages")
    [(latest_left,)] = stored(box, "SELECT max(at) FROM unembedded")
    assert earliest_done >= latest_left
    partial = box.json("search", "dog", "--mode", "hybrid", "--json")
    assert (ids(partial)[0], "not embedded yet" in partial["incomplete"]) == (newest.id, True)

    syncing.close()
    embedder.kill()
    box.kill_daemon()
    until(lambda: not model_processes(box), "the workers to follow their daemon")
    box.run("daemon", "start")
    until(lambda: len(embedded_texts(box)) == 62, "the rest, unasked", STARVED)
    assert stored(box, "SELECT * FROM passages")[: len(early)] == early
    newest.turn("Snow and frost are forecast.")
    until(lambda: "Snow and frost are forecast." in embedded_texts(box), "a new message", STARVED)
    until(lambda: not model_processes(box), "the memory to be given back")


@pytest.mark.parametrize("is_meant", [True, False])
def test_an_order_outlasts_any_prunes_but_not_a_worker_that_keeps_dying(box, is_meant):
    use_model(box)
    home = Home(box.state)
    with ThreadPoolExecutor(1) as pool, closing(ModelProcess(home)) as process:
        with IndexDatabase(home).write_lock():  # So that no worker can finish.
            reply = pool.submit(process.ask, Embed())
            for _ in range(2):
                worker = until(lambda: process._worker and model_processes(box), "a worker")[0]
                process.kill() if is_meant else worker.kill()
                until(lambda worker=worker: not is_running(worker), "its end")
        if is_meant:
            assert reply.result() == {}
        else:
            with pytest.raises(Unavailable, match="keeps ending"):
                reply.result()


def test_a_message_with_no_word_is_not_near_every_query(box, engine, claude):
    claude.turn(DOG, "\u200b").turn("...", "👍")
    use_model(box)
    assert by_meaning(engine, "dog") == [DOG]


def test_vectors_follow_the_text(box, engine, claude, codex, monkeypatch):
    secret = "ghp_" + "a1B2" * 9
    claude.turn(DOG, f"Use {secret}")
    codex.turn(CAR, f"Use ghp_{'c3D4' * 9}")
    (notes := box.cwd / "CLAUDE.md").write_text("# One\nBake bread.\n# Two\nSail the boat.")
    use_model(box)
    assert by_meaning(engine, "dog")[0] == DOG
    vectors = stored(box, "SELECT * FROM vectors")
    assert (len(embedded_texts(box)), len(vectors)) == (6, 5)  # Masked, the prompts are one text.

    for worker in model_processes(box):
        worker.kill()
    assert engine.call("sync", force=True, embed=True)["meaning"]["passages"] == 6
    assert stored(box, "SELECT * FROM vectors") == vectors
    assert by_meaning(engine, "yacht")[0] == "# Two Sail the boat."
    notes.write_text("# One\nBake bread.")
    assert "# Two Sail the boat." not in by_meaning(engine, "yacht")
    assert len(stored(box, "SELECT * FROM vectors")) == 4

    [(vector,)] = stored(
        box,
        "SELECT bytes FROM vectors AS v JOIN passages ON vector = v.id JOIN prose USING (key) "
        "WHERE text LIKE '%puppy%'",
    )
    engine.call("prune", matching="puppy", remove=True)
    assert not model_processes(box)
    assert not any(vector in each.read_bytes() for each in (box.state / "index").glob("index.db*"))
    assert DOG not in by_meaning(engine, "dog")

    def refuse(_):
        raise ReadOnly("A sandbox.")

    with monkeypatch.context() as patch:
        patch.setattr(IndexDatabase, "write_lock", refuse)
        claude.turn("An automobile.")
        confined = engine.call("search", query="automobile", mode="hybrid")
        assert {claude.id, codex.id} <= set(ids(confined))
        assert "2 messages are not embedded" in confined["incomplete"]

    assert engine.call("sync", no_embed=True)["meaning"] == {"enabled": False}
    assert stored(box, "SELECT * FROM vectors") == model_processes(box) == []


def test_another_model_rebuilds_and_a_moved_or_broken_one_costs_nothing(box, engine, claude):
    claude.turn(DOG)
    use_model(box)
    engine.call("sync", embed=True)
    passages, vectors = (stored(box, f"SELECT * FROM {each}") for each in ("passages", "vectors"))
    (folder := box.home / "model").mkdir()
    shutil.copy(MODEL.tokenizer, tokenizer := folder / "tokenizer.json")
    (folder / "model.onnx").write_text("Not a model.")
    use_model(box, folder)

    assert "does not work" in refusal(engine, "sync", embed=True)["message"]
    assert "does not work" in refusal(engine, "search", query="dog", mode="hybrid")["message"]
    recalled = engine.call("recall", question="puppy")
    assert (recalled["results"][0]["text"], "words only" in recalled["warnings"][0]) == (DOG, True)

    (folder / "model.onnx").unlink()
    (folder / "model.onnx").symlink_to(MODEL.weights)
    engine.call("sync", embed=True)
    assert stored(box, "SELECT * FROM passages") == passages

    document = json.loads(tokenizer.read_text())
    known = document["model"]["vocab"]
    known["puppy"], known["mango"] = known["mango"], known["puppy"]  # Now it is a fruit.
    tokenizer.write_text(json.dumps(document))
    assert by_meaning(engine, "banana")[0] == DOG
    assert stored(box, "SELECT * FROM vectors") != vectors


def test_it_stays_on_when_the_index_is_lost(box, engine, claude):
    claude.turn(DOG)
    use_model(box)
    engine.call("sync", embed=True)
    engine.restart()
    for path in (box.state / "index").glob("index.db*"):
        path.write_bytes(b"Not a database." * 1000)

    assert engine.call("sync")["meaning"]["passages"] == 2


@pytest.mark.parametrize(
    ("model", "advice"),
    [("Nobody/nothing", "sync --embed"), ("~/nowhere", "lacks"), ("../../x", "OWNER/NAME")],
)
def test_without_its_model_hybrid_says_why_and_recall_goes_on(box, engine, claude, model, advice):
    claude.turn(DOG)
    assert engine.call("recall", question="puppy").keys() == {"results"}
    assert "sync --embed" in refusal(engine, "search", query="dog", mode="hybrid")["message"]
    (box.state / "index" / "embedding-is-on").touch()
    use_model(box, model)

    assert advice in refusal(engine, "search", query="dog", mode="hybrid")["message"]
    recalled = engine.call("recall", question="puppy")
    assert (recalled["results"][0]["text"], advice in recalled["warnings"][0]) == (DOG, True)
    assert advice in engine.call("sync")["meaning"]["problem"]
    assert not (box.state / "models").exists()
