"""Lines as crashes, editors and JavaScript leave them."""

import json

import pytest
from providers.reading import EVERYTHING, entries_of, events_after, history, told
from tail.files import drafted, drafted_turn

from watchd.model import Damage, Message, ToolCall

BOM, NULS = b"\xef\xbb\xbf", b"\0" * 4096
SEPARATED = "One\u2028two\u2029three\u0085four."
HARMLESS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n \t\r\n"),
    "bom": lambda data: BOM + data,
    "nuls before records": lambda data: NULS + data.replace(b"\n{", b"\n" + NULS + b"{"),
    "nuls after records": lambda data: data.replace(b"\n", NULS + b"\n"),
    "lines of nuls": lambda data: data.replace(b"\n", b"\n" + NULS + b"\n"),
    "one line for all": lambda data: data.replace(b"}\n{", b"}{"),
    "nuls for line ends": lambda data: data.replace(b"}\n{", b"}" + NULS + b"{"),
}


def texts_in(agent):
    return [getattr(entry, "text", "lost") for entry in entries_of(agent.path, Message, Damage)]


@pytest.fixture
def cursor(engine, agent):
    cursor = engine.arm(agent.turn("Earlier.").id, until=EVERYTHING)
    agent.prompt()
    return cursor


@pytest.mark.parametrize("alter", HARMLESS.values(), ids=HARMLESS)
def test_what_loses_nothing_gives_the_events_of_the_clean_file(engine, agent, alter):
    clean = history(engine, agent.turn(SEPARATED).turn("Second.").id)
    assert told(clean) == [SEPARATED, "[completed]", "Second.", "[completed]"]

    agent.path.write_bytes(alter(agent.path.read_bytes()))
    engine.restart()
    assert history(engine, agent.id) == clean

    cursor = engine.arm(agent.id, until=EVERYTHING)
    agent.turn("Third.")
    assert told(events_after(engine, cursor)) == ["Third.", "[completed]"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (rb"\ud83d", "\ufffd"),
        (rb"\ude80\ud83d", "\ufffd\ufffd"),
        (rb"\ud83d\ude80 \ud83d", "🚀 \ufffd"),
        (rb"\u0000", "\ufffd"),
        (rb"\\u0000", r"\u0000"),
        (b"\0", "\ufffd"),
        (b"\xff", "\ufffd"),
    ],
)
def test_what_is_no_text_is_replaced_and_its_record_kept(agent, written, read):
    agent.append(drafted_turn(agent, "a ??? z").replace(b"???", written))
    assert texts_in(agent) == [f"a {read} z"]


def test_json_within_a_string_is_cleaned_too(codex):
    codex.prompt()
    codex.call("echo \ud83d\0")
    (call,) = entries_of(codex.path, ToolCall)
    assert (call.input, call.summary) == ({"cmd": "echo \ufffd\ufffd"}, "echo \ufffd\ufffd")


def test_a_last_line_with_no_end_is_only_unfinished(engine, agent, cursor):
    line = drafted(agent, agent.say, "Liftoff 🚀")
    in_a_character = line.index("🚀".encode()) + 2
    for piece in (line[:in_a_character], line[in_a_character:-1]):
        agent.append(piece)
        assert events_after(engine, cursor) == []
    armed_meanwhile = engine.arm(agent.id, until=EVERYTHING)

    agent.append(b"\n")
    for each in (cursor, armed_meanwhile):
        assert told(events_after(engine, each)) == ["Liftoff 🚀"]


@pytest.mark.parametrize("between", [b"", b"\n", NULS], ids=["nothing", "line end", "nuls"])
def test_a_cut_record_is_a_gap_between_the_whole_ones(engine, agent, cursor, between):
    before, cut, after = (drafted(agent, agent.say, text) for text in ("Before.", "Cut.", "After."))
    agent.append(before.rstrip() + cut[: cut.index(b"Cut.")] + between + after)

    events, gap = engine.drain(cursor)
    assert told(events) == ["Before."]
    assert (gap["status"], gap["gap_reason"], gap["gap_target"]) == ("gap", "corrupt", agent.id)
    engine.restart()
    assert told(events_after(engine, gap["cursor"])) == ["After."]


def test_wherever_a_record_is_cut_only_that_record_is_lost(agent):
    agent.prompt()
    cut = drafted(agent, agent.say, json.dumps({"type": "user", "quoted": {"in": "text"}})).rstrip()
    for length in range(1, len(cut)):
        agent.append(cut[:length] + drafted(agent, agent.say, str(length)))

    assert texts_in(agent) == [each for n in range(1, len(cut)) for each in ("lost", str(n))]


def test_nuls_that_run_from_one_record_into_another_are_a_gap(agent):
    agent.prompt()
    first, second, after = (drafted(agent, agent.say, text) for text in ("a|b", "c|d", "After."))
    agent.append(first.partition(b"|")[0] + NULS + second.partition(b"|")[2] + after)
    assert texts_in(agent) == ["lost", "After."]


def test_a_cut_record_full_of_braces_does_not_take_the_next_with_it(agent):
    agent.prompt()
    patch = drafted(agent, agent.write, {"type": "user", "lines": ["if (x) {"] * 5000})
    agent.append(patch[:-10] + drafted(agent, agent.say, "After."))
    assert texts_in(agent) == ["lost", "After."]


@pytest.mark.parametrize(
    "line",
    [b"not json", b"[1, 2]", b"null", b'{"a":' * 5000, bytes(range(11, 256))],
    ids=["words", "array", "null", "deep", "binary"],
)
def test_a_line_of_rubbish_is_one_gap(agent, line):
    agent.turn("Before.").append(line + b"\n")
    assert texts_in(agent.turn("After.")) == ["Before.", "lost", "After."]


def test_damage_before_a_cursor_is_not_its_gap(engine, agent):
    agent.prompt()
    agent.append(b'{"cut\n')
    cursor = engine.arm(agent.id, until=EVERYTHING)
    agent.finish()
    assert told(events_after(engine, cursor)) == ["Done.", "[completed]"]
