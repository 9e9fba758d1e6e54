"""A campaign: rounds of work under faults, each followed by a lull, and at the end an audit."""

import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count

from harness import ClaudeActor, CodexActor, until
from harness.conditions import NO_DAEMON

from campaign import hub
from campaign.faults import FAULTS, HALTING, hang_daemon
from campaign.history import Due, Failed, Fault, Lull, Posted
from campaign.senders import Sender
from campaign.waiters import Blocker, Follower, LoneFollower, Looper, Poller
from campaign.world import PATIENCE, Refusal
from campaign.writers import Writer

CHANNELS = ["left", "right"]
_STEPS_A_ROUND = 4
_WAKE_SECONDS = 45  # Under the 60 s after which a waiter looks again unprompted.
_FAULTS_A_ROUND = 2
_LONG_SECONDS = 120  # A shorter campaign has no time for the daemon to hang.


def populate(world, *, with_hub=False):
    sessions = [Writer(world, kind(world.box)).id for kind in (ClaudeActor, CodexActor) * 2]
    world.hub = hub.Hub(world, sessions) if with_hub else None
    Sender(world, "mcp", CHANNELS, slowness=1)
    Sender(world, "shell", CHANNELS, slowness=8)
    Follower(world, sessions, CHANNELS)
    Blocker(world, sessions, CHANNELS)
    Poller(world, sessions[1:3], CHANNELS[:1], until=["message", "done"])
    Looper(world, sessions[:2], [], until=["done"])
    LoneFollower(world, sessions[2:], CHANNELS[1:])
    world.allow_posts(True)  # So that they arm in the midst of it.
    until(lambda: world.are_all_armed, "every waiter to arm", PATIENCE)


def campaign(world, seconds, only):
    """It goes on until the time is up and every fault has had its turn."""
    random, give_up = world.random("faults"), time.monotonic() + seconds
    every = FAULTS + (hub.FAULTS if world.hub else ())
    kinds = [each for each in every if each is not hang_daemon or seconds >= _LONG_SECONDS]
    kinds = [each for each in every if each.__name__ in only] or kinds
    world.await_last_posts()
    world.writers[0].die()  # A short campaign may have no other death that lasts through a lull.
    if not _lull(world):
        return
    for turn in count():
        deck = random.sample(kinds, len(kinds))
        for at in range(0, len(deck), _FAULTS_A_ROUND):
            if turn and time.monotonic() > give_up:
                return
            faults = sorted(deck[at : at + _FAULTS_A_ROUND], key=every.index)
            if not play_round(world, faults, random):
                return


def play_round(world, faults, random, steps=_STEPS_A_ROUND):
    """False if a waiter is stuck, which would make every later round as slow."""
    if world.askers:
        world.askers.top_up()
    world.allow_posts(True)
    with ExitStack() as stack:
        for fault in faults:
            stack.enter_context(_recorded(world, fault, random))
        time.sleep(world.pace * steps)
        world.allow_posts(False)
        if not HALTING.intersection(faults):
            is_hub_halted = world.hub and hub.HALTING & {each.__name__ for each in faults}
            if not is_hub_halted:
                return _lull(world)
            if not _lull(world, exempt=world.hub.waiters):
                return False
    return _lull(world)


def audit(world):
    local = [each for each in world.waiters if not isinstance(each, hub.ThroughHub)]
    for waiter, env in zip(local, (NO_DAEMON, None), strict=False):
        world.attempt(waiter.name, "replay", partial(waiter.replay, env))
    world.attempt("the audit", "sync", partial(_sync, world))
    for writer in world.writers:
        world.attempt(writer.name, "audit", writer.audit)
    if world.hub:
        world.attempt("the hub", "audit", world.hub.audit)
    for log in world.box.state.glob("daemon.log*"):
        if "The daemon failed" in log.read_text():
            now = time.monotonic()
            world.history.append(Failed(now, now, "the daemon", "run", "crashed", log.name))


def _sync(world):
    with suppress(Refusal):  # The first may report the workers that were killed.
        return world.run("sync", "--json")
    return world.run("sync", "--json")


@contextmanager
def _recorded(world, fault, random):
    began = time.monotonic()
    with fault(world, random):
        yield
    world.history.append(Fault(began, time.monotonic(), fault.__name__))


def _lull(world, exempt=()):
    """With nothing more to be written, only the wake that is owed can end a wait."""
    world.await_last_posts()
    began = time.monotonic()
    posts = [each for each in world.history if isinstance(each, Posted) and each.acknowledged]
    lasting = {fact for writer in world.writers for fact in writer.states}
    posts = [p for p in posts if not p.due.is_state or (p.due != Due.NEVER and p.fact in lasting)]
    owed = {
        waiter: {p.fact for p in posts if waiter.armed.covers(p.fact)}
        - {p.fact for p in posts if p.began < waiter.armed.ended}
        for waiter in world.waiters
        if waiter not in exempt
    }
    try:
        until(lambda: all(facts <= w.told for w, facts in owed.items()), "waiters", _WAKE_SECONDS)
    except AssertionError:
        return False
    finally:
        world.history.append(Lull(began, time.monotonic(), tuple(x.name for x in exempt)))
    return True
