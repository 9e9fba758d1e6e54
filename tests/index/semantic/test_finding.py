"""What is found, with the real model, in the coding conversations."""

import pytest
from harness import ClaudeActor, CodexActor
from harness.meaning import use_model
from index.asking import DAY, aged, compact, found, ids, lasting_engine, matches, ran
from index.coding import by_recall, by_search, mean, play, reciprocal_ranks

LOST = "recovering lost work in version control"  # The example in the docs.


@pytest.fixture(scope="module")
def embedded():
    """Also how questions were answered before there was a model."""
    with lasting_engine() as (box, engine):
        questions = play(box)
        plain = {k: reciprocal_ranks(by_recall(engine.call), own) for k, own in questions.items()}
        use_model(box)
        engine.call("sync", embed=True)
        yield box, engine, questions, plain


@pytest.fixture
def engine(embedded):
    return embedded[1]


@pytest.fixture
def place(embedded, request):
    """A project of the test's own, beside all the conversations."""
    box = embedded[0]
    (folder := box.home / request.node.originalname).mkdir(exist_ok=True)
    return box, folder


def settled(engine):
    assert engine.call("sync", embed=True)["meaning"]["messages_left"] == 0
    return engine


def test_hybrid_wins_on_paraphrases(embedded):
    _, engine, questions, plain = embedded
    own = questions["paraphrase"]
    hybrid = reciprocal_ranks(by_search(engine.call, "hybrid"), own)
    words = reciprocal_ranks(by_search(engine.call, "words"), own)

    assert len(own) >= 50
    recalled = reciprocal_ranks(by_recall(engine.call), own)
    assert min(mean(hybrid), mean(recalled)) >= mean(plain["paraphrase"]) + 0.05
    assert mean(plain["paraphrase"]) >= mean(words) + 0.5
    assert (hybrid[LOST], words[LOST]) == (1, 0)


def test_hybrid_loses_no_identifier_path_or_error_message(embedded):
    _, engine, questions, plain = embedded
    own = questions["exact"]
    hybrid = reciprocal_ranks(by_search(engine.call, "hybrid"), own)
    words = reciprocal_ranks(by_search(engine.call, "words"), own)

    assert len(own) >= 50
    assert [text for text in own if hybrid[text] < max(words[text], plain["exact"][text])] == []
    assert mean(reciprocal_ranks(by_recall(engine.call), own)) >= mean(plain["exact"])


def test_pages_repeat_and_skip_nothing(engine):
    whole = found(engine, "the database is slow", mode="hybrid", limit=1000)
    pages, offset = [], 0
    while offset is not None:
        answer = engine.call(
            "search", query="the database is slow", mode="hybrid", limit=7, offset=offset
        )
        pages, offset = pages + ids(answer), answer.get("next_offset")
    assert pages == whole
    assert len(whole) > 14


@pytest.mark.parametrize("query", ["=>", '"', "語", "\ud83d\0", "[CLS] [SEP]", "qzx " * 250])
def test_no_query_is_an_error(engine, query):
    assert "incomplete" not in engine.call("search", query=query, mode="hybrid")
    assert "warnings" not in engine.call("recall", question=query)


def test_an_unrelated_query_does_not_find_everything(engine):
    assert len(found(engine, "sourdough marmalade", mode="hybrid", limit=1000)) < 10


def test_every_filter_applies_before_the_cut(engine, place):
    box, folder = place
    crowd = ClaudeActor(box)
    for _ in range(400):  # More than are taken either by words or by meaning.
        crowd.say("My puppy is ill.")
    far = aged(CodexActor(box, cwd=folder), 9 * DAY)
    far.turn("Noted.", "The old dog has a fever and must see a vet.")
    notes = folder / "AGENTS.md"
    notes.write_text("When the dog gets sick, call the vet.")

    def first(env=None, **options):
        answer = settled(engine).call("search", env, query="puppy ill", mode="hybrid", **options)
        return [each["session_id"] or each["path"] for each in answer["sessions"]][:2]

    assert first() == [crowd.id]
    for where in ({"session": far.id}, {"before": "8d"}):
        assert first(**where) == [far.id]
    for where in ({"project": str(folder)}, {"provider": "codex"}):
        assert set(first(**where)) == {far.id, str(notes)}
    assert set(first(crowd.env, exclude_current=True)) == {far.id, str(notes)}
    assert first(role="user")[0] == far.id
    assert first(scope="memory") == [str(notes)]
    assert first(scope="tools") == []
    assert first(project=str(folder), after="1d") == [str(notes)]
    results = engine.call("recall", question="puppy ill", project=str(folder))["results"]
    assert {each["source"] for each in results} == {"session", "memory"}


def test_a_long_message_is_shown_at_the_passage_that_was_meant(engine, place):
    filler = "The linter ran over the next folder and had nothing to report there. " * 20
    needle = "The violin and the cello rehearse a sonata with the orchestra. " * 3
    ClaudeActor(place[0]).turn(f"{filler}\n\n{needle}\n\n{filler}")

    assert "violin" in matches(settled(engine), "classical music", mode="hybrid")[0]["snippet"]
    assert "violin" in engine.call("recall", question="classical music")["results"][0]["text"]


def test_tool_text_leads_only_for_what_is_meant_to_the_letter(engine, place):
    box, folder = place
    dump = ran(ClaudeActor(box, cwd=folder), "cat", "harvest 7 of the apples, and zq_41 orchard")
    talk = ClaudeActor(box, cwd=folder).turn("We picked ripe pears from the fruit trees.")

    def order(query):
        return found(settled(engine), query, mode="hybrid", project=str(folder))

    assert order("orchard apples harvest") == [talk.id, dump.id]
    assert order("orchard apples zq_41") == order("of the apples") == [dump.id, talk.id]


def test_recover_finds_by_meaning_and_only_before_the_compaction(engine, place):
    claude = ClaudeActor(place[0]).turn("The aircraft lands at the airport at noon.")
    compact(claude)
    claude.turn("The plane's flight is delayed.")

    past = settled(engine).call("recover", topic="plane flight", session=claude.id)
    texts = [each["text"] for each in past["messages"]]
    assert "The aircraft lands at the airport at noon." in texts
    assert "The plane's flight is delayed." not in texts
