"""The checker and the soak's judge pass what is sound, and catch each thing that is planted."""

import pytest
from msgspec.structs import replace

from campaign.checker import violations
from campaign.history import Answered, Armed, Audited, Fact, Failed, Fault, Lull, Posted
from campaign.soak import growth

OLD, ONE, TWO, END = (Fact("s", "message", text) for text in ("old", "one", "two", "end"))
LEFT, RIGHT, UNSURE = (Fact("c", "signal", text) for text in ("left", "right", "unsure"))


def told(*facts):
    return tuple((fact, fact.text) for fact in facts)


SOUND = {
    "old": Posted(0, 1, OLD),
    "arm a": Armed(2, 3, "a", ("s", "c")),
    "arm b": Armed(2, 3, "b", ("s", "c")),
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


def rules_broken(changes):
    history = [replace(record, **changes.get(name, {})) for name, record in SOUND.items()]
    return {violation.rule for violation in violations(history)}


def test_a_sound_history_passes_whether_or_not_a_failed_send_was_stored():
    stored = {"told": told(ONE, TWO, END, RIGHT, LEFT, UNSURE)}
    assert rules_broken({}) == rules_broken({"a hears": stored, "b hears": stored}) == set()


@pytest.mark.parametrize("rule", PLANTED)
def test_each_rule_catches_what_is_planted(rule):
    assert rule in rules_broken(PLANTED[rule])


def test_a_fault_excuses_only_while_it_lasts():
    assert rules_broken({"disk": {"began": 1, "ended": 2}}) == {"unexcused failure"}


def test_the_soak_tells_a_leak_from_a_cache_that_fills():
    samples = [
        {"cache KiB": min(n, 20) * 1000, "leak KiB": 50_000 + n * 50, "leak descriptors": n // 10}
        for n in range(100)
    ]
    assert [name for name, _, _, is_flat in growth(samples) if is_flat] == ["cache KiB"]
