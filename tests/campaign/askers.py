"""Those who ask a Claude Code, which also works for its user, and may be cleared or killed."""

import select
import threading
import time
from collections import deque
from contextlib import closing, suppress
from itertools import count, cycle

from harness import until
from harness.receiver import Receiver

from campaign.history import Asked, Settled, Took
from campaign.message_checker import answer_to
from campaign.world import PATIENCE, Relay, result_of

_FEWEST_OPEN, _MOST_OPEN = 3, 6
#: The receiver is cleared or killed, by turns, at one message in so many.
_LIFE = 8


class Askers:
    """No turn ends during a lull, so each fault meets messages that are delivered and queued."""

    def __init__(self, world):
        self._world, self._random = world, world.random("askers")
        self._texts, self._terminals = (f"Task {number}." for number in count()), count()
        self._fates = cycle([*["stay"] * (_LIFE - 1), "clear", *["stay"] * (_LIFE - 1), "die"])
        self._open, self._relay, self._is_over = deque(), Relay(world), False
        #: Held while a message is sent, so that nobody asks a session that has just ended.
        self._sending = threading.Lock()
        self._receiver, habits = self._launch(), world.random("receiver")
        world.repeat(lambda: self._receive(habits), lambda: 0)
        world.repeat(self._ask_in_a_round, lambda: world.pace)
        world.repeat(self._collect, lambda: world.pace)

    def settle(self):
        """A full disk holds a message up, so it only has to be over once the faults are."""
        self._is_over = True
        with self._sending:
            pass  # The last request has returned.
        with suppress(AssertionError):
            until(lambda: not self._open, "the last answer", PATIENCE)

    def top_up(self):
        """For the start of a round, which may be over before a new request is stored."""
        for _ in range(_FEWEST_OPEN - len(self._open)):
            self._ask(self._by_mcp)

    def _ask_in_a_round(self):
        if len(self._open) < _MOST_OPEN and self._world.allows_posts:
            self._ask(self._random.choice([self._by_mcp, self._by_mcp, self._by_shell]))

    def _ask(self, send):
        with self._sending:
            if self._is_over:
                return
            session, text, known = self._receiver.actor.id, next(self._texts), set()
            for _ in range(self._random.choice([1, 1, 2])):  # As one who is unsure would.
                began = time.monotonic()
                sent = self._world.attempt("asker", "ask", lambda: send(session, text))
                message_id = sent and sent["message_id"]
                if sent and message_id not in known:
                    known.add(message_id)
                    self._open.append((message_id, sent["cursor"]))
                self._world.history.append(Asked(began, time.monotonic(), text, message_id))

    def _by_shell(self, session, text):
        return self._world.run("ask", session, text, "--key", text, "--no-wait", "--json")

    def _by_mcp(self, session, text):
        """A result that has the answer already has a cursor that is past it."""
        asked = {"session_id": session, "text": text, "idempotency_key": text}
        sent = self._relay.call("ask_session", **asked, max_wait_seconds=0)
        return sent | {"cursor": None} if sent["events"] else sent

    def _collect(self):
        if self._open and (end := self._world.attempt("asker", "wait", self._await_oldest)):
            self._world.history.append(end)
            self._open.popleft()

    def _await_oldest(self):
        began, (message_id, cursor) = time.monotonic(), self._open[0]
        cursor = cursor or self._world.run("inbox", message_id, "--json")["cursor"]
        # It has no timeout, which a jump of the clock would reach.
        with closing(self._world.start("wait", cursor)) as waiter:
            [event] = result_of(waiter, None)["events"]
        assert (event["kind"], event["message_id"]) == ("done", message_id), event
        why = event.get("failure", {}).get("message") or event.get("reason")
        said = event.get("excerpt") if event["outcome"] == "completed" else why
        return Settled(began, time.monotonic(), message_id, event["outcome"], said)

    def _launch(self):
        return Receiver(self._world.box, name=f"receiver-{next(self._terminals)}")

    def _receive(self, random):
        receiver = self._receiver
        is_posted = select.select([receiver.inbox], [], [], 4 * self._world.pace)[0]
        line = receiver.addressed() if is_posted else None
        receiver.actor.skew = self._world.installation.clock_offset
        if random.random() < 0.2 and self._world.allows_posts:  # The user's prompt gets in first.
            receiver.begin()
            self._work(random)
            receiver.finish("The user's own answer.")
        if not line:
            return
        began, fate = time.monotonic(), next(self._fates)
        text = receiver.take(line).splitlines()[-2]
        self._work(random)
        if fate != "die":
            receiver.finish(answer_to(text))
        self._world.history.append(Took(began, time.monotonic(), text, fate != "die"))
        if fate != "stay":
            with self._sending:
                self._end(receiver, fate)

    def _work(self, random):
        while not (self._world.allows_posts or self._is_over):
            time.sleep(0.05)
        time.sleep(random.uniform(0, 2 * self._world.pace))

    def _end(self, receiver, fate):
        if fate == "die":
            receiver.actor.kill()
            self._receiver = self._launch()
            return
        receiver.clear()
        receiver.actor.turn()
