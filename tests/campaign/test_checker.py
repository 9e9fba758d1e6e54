"""The checker and the soak's judge pass what is sound, and catch each thing that is planted."""

import pytest
from msgspec.structs import replace

from campaign.checker import violations
from campaign.history import (
    Answered,
    Armed,
    Audited,
    Ceased,
    Due,
    Fact,
    Failed,
    Fault,
    Lull,
    Posted,
)
from campaign.soak import growth

OLD, ONE, TWO, END = (Fact("s", "message", text) for text in ("old", "one", "two", "end"))
LEFT, RIGHT, UNSURE = (Fact("c", "signal", text) for text in ("left", "right", "unsure"))


def told(*facts):
    return tuple((fact, fact.text) for fact in facts)


SOUND = {
    "old": Posted(0, 1, OLD),
    "arm a": Armed(2, 3, "a", ("s", "c"), ("message", "signal")),
    "arm b": Armed(2, 3, "b", ("s", "c"), ("message", "signal")),
    "one": Posted(4, 5, ONE),
    "two": Posted(6, 7, TWO),
    "end": Posted(8, 9, END),
    # These two overlap, so either order is right, as long as it is everyone's.
    "left": Posted(4, 7, LEFT, signal_id="left"),
    "right": Posted(5, 6, RIGHT, signal_id="right"),
    "again": Posted(8, 9, LEFT, signal_id="left", duplicate=True),
    "disk": Fault(9, 11, "fill_disk"),
    "unsure": Posted(9, 10, UNSURE, acknowledged=False),
    "refusal": Failed(9, 10, "sender", "send", "unavailable", ""),
    "a waits": Answered(4.5, 5.5, "a", "a0", ()),
    "a hears": Answered(10, 11, "a", "a0", told(ONE, TWO, END, RIGHT, LEFT)),
    "b hears": Answered(10, 11, "b", "b0", told(ONE, TWO, END, RIGHT, LEFT)),
    "lull": Lull(12, 13),
    "audit": Audited(14, 15, "s", "x", "x", ("old", "one", "two", "end")),
}


def hears(*facts):
    return {"a hears": {"told": told(*facts)}}


PLANTED = {
    "lost": hears(ONE, END, RIGHT, LEFT),
    "doubled": hears(ONE, TWO, TWO, END, RIGHT, LEFT),
    "out of order": hears(TWO, ONE, END, RIGHT, LEFT),
    "from before arming": hears(OLD, ONE, TWO, END, RIGHT, LEFT),
    "invented": hears(ONE, TWO, END, RIGHT, LEFT, Fact("s", "interrupted", "x")),
    "not replayable": hears(ONE, TWO, END, LEFT, RIGHT),
    "false gap": {"a waits": {"told": ((Fact("s", "deleted", ""), None),)}},
    "missed wake": {"a hears": {"ended": 14}},
    "not caught up": {"a waits": {"began": 5.2}},
    "unstable id": {"left": {"signal_id": "another"}},
    "shared id": {"right": {"signal_id": "left"}},
    "wrong receipt": {"again": {"duplicate": False}},
    "unexcused failure": {"refusal": {"action": "wait"}},
    "transcript changed": {"audit": {"found": "y"}},
    "index differs": {"audit": {"indexed": ("old", "one", "one", "two", "end")}},
}


# One work of two turns with a permission prompt between them, and another of one turn.
HALF, WHOLE, NEXT = (Fact("s", "turn_end", text) for text in ("half", "whole", "next"))
DONE, NEXT_DONE, EARLY = (Fact("s", "done", text) for text in ("whole", "next", "half"))
BLOCKED, IDLE = Fact("s", "blocked", "rm"), Fact("s", "idle", "next")


def told_work(*facts):
    return tuple((fact, f"{fact.kind} {fact.text}") for fact in facts)


KINDS = ("turn_end", "done", "blocked", "idle", "exit")
WORKS = {
    "arm": Armed(0, 1, "a", ("s",), KINDS),
    "half": Posted(2, 3, HALF),
    "blocked": Posted(4, 5, BLOCKED, due=Due.WHILE_TRUE),
    "allowed": Ceased(6, 7, BLOCKED),
    "whole": Posted(8, 9, WHOLE),
    "done": Posted(8, 9, DONE, due=Due.SOON),
    "next": Posted(10, 11, NEXT),
    "next done": Posted(10, 11, NEXT_DONE, due=Due.SOON),
    "idle": Posted(10, 11, IDLE, due=Due.WHILE_TRUE),
    "early": Answered(1, 5.5, "a", "a0", told_work(HALF)),
    "late": Answered(6, 13, "a", "a1", told_work(WHOLE, DONE, NEXT, NEXT_DONE, IDLE)),
    "lull": Lull(12, 14),
    "arm again": Armed(0, 1, "b", ("s",), ("done",), is_replay=True),
    "replay": Answered(15, 16, "b", "b0", told_work(DONE, NEXT_DONE)),
    "replay's end": Answered(15, 17, "b", "b1", ()),
}
REST = (NEXT, NEXT_DONE, IDLE)
PLANTED_IN_WORKS = {
    "done after the first turn": ("false done", "early", (HALF, EARLY)),
    "done before its time": ("false done", "early", (HALF, DONE)),
    "done with another answer": ("false done", "late", (WHOLE, EARLY, *REST)),
    "a lost done": ("lost", "late", (WHOLE, *REST)),
    "a doubled done": ("doubled", "late", (WHOLE, DONE, DONE, *REST)),
    "done after the next work": ("out of order", "late", (WHOLE, NEXT, DONE, NEXT_DONE, IDLE)),
    "a last done that never comes": ("missed wake", "late", (WHOLE, DONE, NEXT, IDLE)),
    "a replay without the last done": ("not caught up", "replay", (DONE,)),
    "idle between two turns": ("false state", "early", (HALF, Fact("s", "idle", "half"))),
    "idle before its time": ("false state", "early", (HALF, IDLE)),
    "an exit that never was": ("false state", "early", (HALF, Fact("s", "exit", "half"))),
    "blocked when it is over": ("false state", "late", (WHOLE, BLOCKED, DONE, *REST)),
    "a doubled state": ("doubled", "early", (HALF, BLOCKED, BLOCKED)),
    "a lasting state that never comes": ("missed wake", "late", (WHOLE, DONE, NEXT, NEXT_DONE)),
}


def rules_broken(changes, sound=SOUND):
    history = [replace(record, **changes.get(name, {})) for name, record in sound.items()]
    return {violation.rule for violation in violations(history)}


def test_a_sound_history_passes_whether_or_not_a_failed_send_was_stored():
    stored = {"told": told(ONE, TWO, END, RIGHT, LEFT, UNSURE)}
    assert rules_broken({}) == rules_broken({"a hears": stored, "b hears": stored}) == set()


@pytest.mark.parametrize("rule", PLANTED)
def test_each_rule_catches_what_is_planted(rule):
    assert rule in rules_broken(PLANTED[rule])


def test_sound_works_pass_whether_or_not_a_passing_state_was_told():
    seen = {"early": {"told": told_work(HALF, BLOCKED)}}
    assert rules_broken({}, WORKS) == rules_broken(seen, WORKS) == set()


@pytest.mark.parametrize("what", PLANTED_IN_WORKS)
def test_a_wrong_done_or_state_is_caught(what):
    rule, answer, facts = PLANTED_IN_WORKS[what]
    assert rule in rules_broken({answer: {"told": told_work(*facts)}}, WORKS)


def test_a_done_must_replay_under_its_id():
    other = ((DONE, "another"), *told_work(NEXT_DONE))
    assert rules_broken({"replay": {"told": other}}, WORKS) == {"unstable id"}


def test_a_fault_excuses_only_while_it_lasts():
    assert rules_broken({"disk": {"began": 1, "ended": 2}}) == {"unexcused failure"}


def test_the_soak_tells_a_leak_from_a_cache_that_fills():
    samples = [
        {"cache KiB": min(n, 20) * 1000, "leak KiB": 50_000 + n * 50, "leak descriptors": n // 10}
        for n in range(100)
    ]
    assert [name for name, _, _, is_flat in growth(samples) if is_flat] == ["cache KiB"]
