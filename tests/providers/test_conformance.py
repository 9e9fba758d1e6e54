"""What every provider must do with its recordings."""

import shutil
from unittest.mock import patch

import pytest
from providers.reading import EVERYTHING, events_after, history
from providers.samples import SAMPLES, Sample, age

OUTCOMES = {"completed": "completed", "interrupted": "interrupted", "error": "failed"}


@pytest.fixture(params=SAMPLES)
def sample(request):
    return Sample(request.param)


def own_turns(session):
    return [turn for turn in session["turns"] if not turn.get("inherited")]


def test_the_finished_store_is_shown_searched_and_replayed_as_expected(box, engine, sample):
    sample.lay_out(box)

    for session in sample.with_turns:
        shown = engine.call("show", session=session["id"])
        asker = "system" if session in sample.subagents else "user"
        spoken = (each for each in shown["messages"] if "outcome" not in each)
        said = [(m["role"], m["text"]) for m in spoken if m["role"] in (asker, "user", "assistant")]
        assert shown["session"]["cwd"] == session.get("cwd", sample.sessions[0]["cwd"])
        assert said == [
            line
            for turn in own_turns(session)
            for line in [(asker, turn["prompt"]), *(("assistant", m) for m in turn["messages"])]
            if line[1] is not None  # A notification began the turn.
        ]
        assert [(e.get("outcome"), e.get("excerpt")) for e in history(engine, session["id"])] == [
            event
            for turn in own_turns(session)
            for event in [
                *((None, message) for message in turn["messages"]),
                (OUTCOMES[turn["outcome"]], turn["final_text"] or None),
            ]
        ]
        for hidden in filter(None, (turn.get("reasoning") for turn in session["turns"])):
            assert engine.call("search", query=hidden, mode="substring")["sessions"] == []
    for subagent in sample.subagents:
        shown = engine.call("show", session=subagent["id"])
        assert shown["session"]["parent_id"] == subagent["parent"]


def test_live_growth_gives_the_events_of_the_finished_store(box, engine, sample):
    ids = [session["id"] for session in sample.with_turns]
    cursors = {each: engine.arm(each, until=EVERYTHING, expect=True) for each in ids}
    seen = {each: [] for each in ids}
    # However long this machine takes between two changes, the agent took no time.
    with patch("watchd.watch.state.SessionState._settled_in", return_value=3600.0):
        for _ in sample.grow(box):
            for each in ids:
                events, rest = engine.drain(cursors[each])
                assert rest["status"] == "waiting", rest
                seen[each] += events
                cursors[each] = rest["cursor"]
    age(box)
    engine.restart()
    for each in ids:
        seen[each] += events_after(engine, cursors[each])

    for path in box.home.iterdir():
        shutil.rmtree(path)
    engine.restart()
    sample.lay_out(box)
    for each in ids:
        assert list(map(essence, seen[each])) == list(map(essence, history(engine, each)))


def essence(event):
    return [event.get(key) for key in ("event_id", "kind", "outcome", "excerpt")]


@pytest.mark.parametrize(
    "name", ["amp/constructed-legacy-file", "cursor/constructed-rewrite", "gemini/legacy-json"]
)
def test_an_edit_that_lengthens_a_rewritten_file_is_followed(box, engine, name):
    (sample := Sample(name)).lay_out(box)
    files = [path for path in box.home.rglob("*.json*") if box.state not in path.parents]

    def messages():
        shown = engine.call("show", session=sample.with_turns[0]["id"])["messages"]
        return [(each["sequence"], each["text"], "kept" in each) for each in shown]

    before = messages()
    old, new = " ".join(before[1][1].split()[:2]), "[taken out by its owner]"
    for path in files:
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    assert messages() == [(number, text.replace(old, new), False) for number, text, _ in before]


@pytest.mark.parametrize("name", [x for x in SAMPLES if not x.startswith(("copilot", "pi"))][::3])
def test_a_store_that_is_indexed_while_it_is_written_leaves_no_copies(box, engine, name):
    sample = Sample(name)

    def messages():
        engine.call("sync", force=True)
        pages = (engine.call("show", session=each["id"]) for each in sample.with_turns)
        return [(m["role"], m["text"], "kept" in m) for page in pages for m in page["messages"]]

    for _ in sample.grow(box):
        engine.call("sync")
    grown = messages()
    engine.restart()
    shutil.rmtree(box.state / "index")
    assert grown == messages()
