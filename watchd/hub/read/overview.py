"""The hub's channels and latest signals, and what its sessions are called."""

from collections.abc import Sequence

from watchd.api.live import RecentSignal, SessionLabel, SessionLabels
from watchd.api.signals import LAST_SIGNAL_BYTES, ChannelInfo, LastSignal
from watchd.hub.db.pool import Pool
from watchd.hub.payloads import IS_HEARD, RemoteSession
from watchd.hub.read.filters import NAME, SESSIONS, TASK
from watchd.model import State
from watchd.util.display.titles import title_line
from watchd.util.wire import Json
from watchd.watch.cursor import HUB_PREFIX
from watchd.watch.overview.rows import shortened
from watchd.watch.truncate import masked_cut

# It goes by channel, since most events are sessions' and no index tells signals from those.
_SIGNALS = f"""
    SELECT event FROM streams CROSS JOIN LATERAL (
        SELECT event, sequence FROM events WHERE stream = id AND kind = 'signal'
        ORDER BY sequence DESC LIMIT %(limit)s) AS latest
    WHERE starts_with(name, '{HUB_PREFIX}') AND last > expired
    ORDER BY event->>'at' COLLATE "C" DESC, sequence DESC LIMIT %(limit)s"""
_CHANNELS = f"""
    SELECT name, count, event FROM streams
    CROSS JOIN LATERAL (
        SELECT count(*), max(sequence) AS latest FROM events WHERE stream = id AND kind = 'signal'
    ) AS kept
    JOIN events ON stream = id AND sequence = latest
    WHERE starts_with(name, '{HUB_PREFIX}') AND last > expired"""
_LABELS = f"""
    SELECT sessions.name, host, {NAME}, {TASK},
        CASE WHEN {IS_HEARD} THEN status->>'state' END
    FROM {SESSIONS}
    JOIN unnest(%s::text[], %s::text[]) AS wanted (session_id, machine)
        ON sessions.name = wanted.session_id COLLATE "C" AND host = wanted.machine COLLATE "C"
"""


async def latest_signals(pool: Pool, limit: int) -> list[RecentSignal]:
    """The newest comes first. Bodies are masked, whatever this machine's settings say."""
    signals: list[RecentSignal] = []
    for (event,) in await pool.rows(_SIGNALS, {"limit": limit}):
        signal_id, channel, host = event["signal_id"], event["channel"], event["host"]
        signals.append(
            {"signal_id": signal_id, "channel": channel, "at": event["at"], "host": host}
        )
        if body := event.get("body"):
            signals[-1]["body"] = shortened(body, masks=True)
        if sender := _sender_of(event):
            signals[-1]["from_session_id"] = sender
    return signals


async def channels(pool: Pool) -> list[ChannelInfo]:
    """Those with kept signals. Bodies are masked, whatever this machine's settings say."""
    found: list[ChannelInfo] = []
    for name, count, event in await pool.rows(_CHANNELS, {}):
        excerpt = masked_cut(event.get("body") or "", LAST_SIGNAL_BYTES)
        last: LastSignal = {"signal_id": event["signal_id"], "at": event["at"], "excerpt": excerpt}
        if sender := _sender_of(event):
            last["from_session_id"] = sender
        found.append({"channel": name, "count": count, "last_signal": last})
    return found


def _sender_of(event: Json) -> str | None:
    sender: str | None = event.get("from_session_id")
    return sender if not sender or "@" in sender else f"{sender}@{event['host']}"


async def labels(pool: Pool, names: Sequence[str]) -> SessionLabels:
    """Of those ``ID@HOST`` that the hub has."""
    wanted = list(map(RemoteSession.of, names))
    values = [each.session_id for each in wanted], [each.host for each in wanted]
    found: SessionLabels = {}
    for name, host, given_name, task, state in await pool.rows(_LABELS, values):
        label: SessionLabel = {"session_id": name, "host": host, "state": state or State.UNKNOWN}
        if line := title_line(given_name or "", masks=True):
            label["name"] = line
        if line := title_line(task or "", masks=True):
            label["task"] = line
        found[RemoteSession(name, host).name] = label
    return found
