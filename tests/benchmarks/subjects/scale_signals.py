"""A store of 1,000,000 signals against one of 100,000."""

import sqlite3
import time
from contextlib import closing
from functools import partial
from itertools import count

import psutil
from harness.engine import Engine

from benchmarks.scaling import FLAT, LINEAR, against_a_tenth
from watchd.settings.paths import Home
from watchd.store.signals import KEEP_SECONDS, SignalStore

SIGNALS, TIMES = 1_000_000, 50
#: Every other signal is on one busy channel, and the rest are spread over this many.
CHANNELS = 1000
PAGE, APART_SECONDS = 50, 0.5

_FILL = """
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?1)
    INSERT INTO signals (id, channel, key, body, at)
    SELECT 'sig_' || n, iif(n % 2, 'quiet-' || (n / 2 % ?2), 'busy'), 'key-' || n, n, ?3 + n * ?4
    FROM numbers"""


def measure(box):
    yield from against_a_tenth(box, SIGNALS, _load)


def _load(meter, size):
    engine = Engine(meter.box)
    engine.arm(channels=["busy"])
    filled_at = time.time() - size * APART_SECONDS
    with closing(sqlite3.connect(Home(meter.box.state).signals_db)) as store, store:
        store.execute("PRAGMA cache_size = -500000")
        store.execute(_FILL, (size, CHANNELS, filled_at, APART_SECONDS))
    meter.start()
    meter.settle()
    _use(meter, size)
    meter.box.end_background()
    _prune(meter, size, engine, filled_at)


def _prune(meter, size, engine, filled_at):
    """The daemon prunes only by the hour, so this process does."""

    def prune_before(number):
        now = filled_at + (number - 0.5) * APART_SECONDS + KEEP_SECONDS
        engine.local.portal.call(signals.prune, now)

    def first_kept(channel):
        cursor = engine.arm(channels=[channel], since="start")
        return int(engine.look(cursor)["events"][0]["body"])

    signals = SignalStore(Home(meter.box.state))
    meter.attend(psutil.Process())
    meter.repeat("prune nothing", FLAT, TIMES, partial(prune_before, 0))
    for name, at_most, number in (("6,000", FLAT, 6000), ("half", LINEAR, size // 2)):
        with meter.step(f"prune {name}", at_most):
            prune_before(number)
        assert (first_kept("busy"), first_kept("quiet-0")) == (number, number + 1)
    engine.local.portal.call(signals.database.close)


def _use(meter, size):
    def arm(channel, since):
        return meter.call("arm", channels=[channel], since=since)["cursor"]

    def read(cursor, bodies):
        result = meter.call("wait", cursor=cursor, deadline=0)
        assert [event["body"] for event in result["events"]] == list(map(str, bodies))
        return result["cursor"]

    def send_and_read():
        meter.call("signal", channel="busy", body=str(body := next(numbers)))
        cursors.append(read(cursors.pop(), [body]))

    def send_again():
        number = size // 2
        receipt = meter.call("signal", channel="busy", body=str(number), key=f"key-{number}")
        assert (receipt["duplicate"], receipt["signal_id"]) == (True, f"sig_{number}")

    numbers, cursors = count(size), [arm("busy", "now")]
    steps = {
        "arm": partial(arm, "busy", "now"),
        "read a busy channel": partial(read, arm("busy", "start"), range(0, size, 2)[:PAGE]),
        "read a quiet channel": partial(
            read, arm("quiet-0", "start"), range(1, size, 2 * CHANNELS)[:PAGE]
        ),
        "read an empty channel": partial(read, arm("empty", "start"), []),
        "send and read": send_and_read,
        "send a key again": send_again,
    }
    for name, action in steps.items():
        meter.repeat(name, FLAT, TIMES, action)
