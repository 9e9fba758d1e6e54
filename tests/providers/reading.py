"""Ways to see what ccwatch makes of a transcript."""

import time

from watchd.discovery.registry import ProviderRegistry
from watchd.model import Message, Prompt, TurnEnd

EVERYTHING = ["message", "turn_end"]


def reader_of(path):
    session = ProviderRegistry().session_in(str(path))
    session.provider.refresh(time.monotonic(), session.id)
    return session.provider.reader(session.id)


def steps_of(reader, *kinds):
    steps, more = [], True
    while more:
        batch, more = reader.read(kinds or (object,))
        steps += batch
    return steps


def entries_of(path, *kinds):
    return [entry for step in steps_of(reader_of(path), *kinds) for entry in step.entries]


def gist(agent):
    """Its prompts as quotations, its messages, and each turn's outcome in brackets."""
    forms = {Prompt: "> {0.text}", Message: "{0.text}", TurnEnd: "[{0.outcome}]"}
    return [forms[type(entry)].format(entry) for entry in entries_of(agent.path, *forms)]


def events_after(engine, cursor):
    """Every event that is there, with no gap among or after them."""
    events, rest = engine.drain(cursor)
    assert rest["status"] == "waiting", rest
    return events


def history(engine, session_id, until=EVERYTHING):
    return events_after(engine, engine.arm(session_id, until=until, since="start"))


def told(events):
    """A message as its text, and a turn's end as its outcome in brackets."""
    return [f"[{e['outcome']}]" if e["kind"] == "turn_end" else e["excerpt"] for e in events]


def bytes_read():
    """By this process so far. It measures work where a clock would measure the machine."""
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])
