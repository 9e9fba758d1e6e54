"""Holds a history to specs/guarantees.md. It does no I/O and imports nothing of ccwatch.

Operations overlap, so it demands only what real time settles: a post that ended before a call
began is before it, one that began after the call ended is after it, and any other may be either.
"""

from bisect import bisect
from collections import defaultdict
from itertools import chain
from math import inf
from typing import NamedTuple

from campaign.history import (
    Answered,
    Armed,
    Asked,
    Audited,
    Ceased,
    Due,
    Failed,
    Fault,
    FellDue,
    Lull,
    Posted,
    Prompted,
    Settled,
    Took,
)
from campaign.message_checker import message_violations
from campaign.wake_checker import wake_violations

#: The failures that a fault excuses while it lasts. No fault excuses a wrong answer.
EXCUSES = {
    "fill_disk": {(action, "unavailable") for action in ("send", "wake", "ask")},
    "use_up_descriptors": {
        (action, "unavailable") for action in ("send", "arm", "wait", "wake", "ask")
    },
    "hang_daemon": {("wake", "unavailable"), ("ask", "unavailable")},
    "kill_waiters": {("wait", "killed")},
} | {f"{what}_database": {("hub send", "unavailable")} for what in ("restart", "stop", "cut_off")}
#: What it is called to be told a fact of that kind too early, or one that was never true.
_UNTRUE = {"done": "false done"} | dict.fromkeys(
    ("idle", "blocked", "exit", "background"), "false state"
)


class Violation(NamedTuple):
    rule: str
    detail: str


def violations(history):
    records = defaultdict(list)
    for record in sorted(history, key=lambda record: record.ended):
        records[type(record)].append(record)
    posts, answers = _posts(records[Posted], records[Ceased]), defaultdict(list)
    for answer in records[Answered]:
        answers[answer.waiter].append(answer)
    return list(
        chain(
            *(_waiter(arm, answers[arm.waiter], posts, records[Lull]) for arm in records[Armed]),
            _one_order(records[Armed], answers, posts),
            _one_id(records[Posted], records[Answered]),
            map(Violation._make, wake_violations(records[FellDue], records[Prompted])),
            map(
                Violation._make, message_violations(records[Asked], records[Took], records[Settled])
            ),
            _receipts(records[Posted]),
            _failures(records[Failed], records[Fault]),
            *(_audit(audit, posts) for audit in records[Audited]),
        )
    )


class _Post(NamedTuple):
    began: float
    #: When it was first acknowledged; infinite if it never was.
    settled: float
    due: Due
    #: A state surely held until the first of these, and no longer than until the second.
    ceased: tuple[float, float] = (inf, inf)


def _posts(attempts, ceasings):
    posts = {}
    for attempt in attempts:
        began, settled, *_ = posts.get(attempt.fact, (inf, inf))
        settled = min(settled, attempt.ended if attempt.acknowledged else inf)
        posts[attempt.fact] = _Post(min(began, attempt.began), settled, attempt.due)
    for each in ceasings:
        posts[each.fact] = posts[each.fact]._replace(ceased=(each.began, each.ended))
    return posts


def _waiter(arm, answers, posts, lulls):
    told_at, latest = {}, defaultdict(lambda: -inf)
    for answer in answers:
        for fact, event_id in answer.told:
            post, about = posts.get(fact), f"{arm.waiter} was told {fact}"
            if post is None or post.began > answer.ended or not arm.covers(fact):
                yield Violation(
                    _UNTRUE.get(fact.kind, "invented") if event_id else "false gap", about
                )
                continue
            if fact in told_at:
                yield Violation("doubled", about)
            elif post.due.is_state:
                if post.ceased[1] < max(arm.began, latest[fact.target]):
                    yield Violation("false state", about)
            elif post.settled < arm.began:
                yield Violation("from before arming", about)
            elif post.settled < latest[fact.target]:
                yield Violation("out of order", about)
            told_at.setdefault(fact, answer.ended)
            latest[fact.target] = max(latest[fact.target], post.began)
    # By each deadline it must have been told all that had settled by some earlier time.
    lulls = [lull for lull in lulls if arm.waiter not in lull.exempt]
    wakes = [(lull.began, lull.ended, "missed wake") for lull in lulls if not arm.is_replay]
    looks = [(each.began, each.ended, "not caught up") for each in answers if not each.told]
    # A wait that times out cannot know what another machine has yet to send.
    every = sorted(wakes if arm.through_hub and not arm.is_replay else wakes + looks)
    # A replay comes after the last lull, when all evidence has held.
    deadlines = {Due.AT_ONCE: every, Due.NEVER: []}
    for fact, post in posts.items():
        if not arm.covers(fact) or post.began < arm.ended:
            continue
        about = f"{arm.waiter} was not told {fact}"
        own = deadlines.get(post.due, every if arm.is_replay else wakes)
        if fact not in told_at and post.settled < latest[fact.target] and not post.due.is_state:
            yield Violation("lost", about)
        elif (first := bisect(own, (post.settled,))) < len(own):
            _, deadline, rule = own[first]
            if told_at.get(fact, inf) > deadline and post.ceased[0] > deadline:
                yield Violation(rule, about)


def _one_order(arms, answers, posts):
    """In a target, whatever follows a fact or a cursor for one waiter follows it for all.

    That is for those who asked for the same, and states are told only to those who look in time.
    """
    successors, states = {}, {fact for fact, post in posts.items() if post.due.is_state}
    for arm in arms:
        for before, fact in _neighbours(answers[arm.waiter], states):
            where = fact.target, arm.kinds
            if (other := successors.setdefault((where, before), fact)) != fact:
                yield Violation("not replayable", f"after {before} comes {fact} or {other}")
            elif before != fact and successors.get((where, fact)) == before:
                yield Violation("not replayable", f"{before} and {fact} come in either order")


def _neighbours(answers, states):
    last = {}
    for answer in answers:
        cursor = {fact.target: answer.cursor for fact, _ in answer.told}
        for fact in (fact for fact, _ in answer.told if fact not in states):
            for before in filter(None, (last.get(fact.target), cursor.pop(fact.target, None))):
                yield before, fact
            last[fact.target] = fact


def _one_id(attempts, answers):
    pairs = {pair for answer in answers for pair in answer.told}
    pairs |= {(attempt.fact, attempt.signal_id) for attempt in attempts}
    # The id of `gone` rests on the process that each waiter saw last.
    pairs = {pair for pair in pairs if not pair[0].text.startswith("gone ")}
    ids, facts = {}, {}
    for fact, event_id in sorted(pair for pair in pairs if pair[1]):
        if ids.setdefault(fact, event_id) != event_id:
            yield Violation("unstable id", f"{fact} is {ids[fact]} and {event_id}")
        if facts.setdefault(event_id, fact) != fact:
            yield Violation("shared id", f"{event_id} is {facts[event_id]} and {fact}")


def _receipts(attempts):
    """A repeat says so if an earlier send was acknowledged, and a first send never does."""
    acknowledged = {}
    for attempt in attempts:
        before = acknowledged.get(attempt.fact)
        if attempt.acknowledged and before is not False and attempt.duplicate != bool(before):
            yield Violation("wrong receipt", f"{attempt.fact} has duplicate={attempt.duplicate}")
        acknowledged[attempt.fact] = bool(before) or attempt.acknowledged


def _failures(failures, faults):
    for failure in failures:
        if not any(
            fault.began <= failure.ended
            and failure.began <= fault.ended
            and (failure.action, failure.code) in EXCUSES.get(fault.name, ())
            for fault in faults
        ):
            what = f"{failure.actor}'s {failure.action}: {failure.code}: {failure.message}"
            yield Violation("unexcused failure", what)


def _audit(audit, posts):
    if audit.found != audit.written:
        yield Violation("transcript changed", audit.target)
    said = [fact.text for fact in posts if fact[:2] == (audit.target, "message")]
    if list(audit.indexed) != said:
        counts = f"{len(audit.indexed)} messages for {len(said)}"
        yield Violation("index differs", f"{audit.target} has {counts}")
