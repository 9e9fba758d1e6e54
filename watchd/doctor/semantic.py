"""Search by meaning: whether it is on, and has what it needs."""

from collections.abc import Iterator
from contextlib import closing, suppress

from watchd.doctor.findings import Finding, format_count, ok, warning
from watchd.index.semantic.embedding import read_status
from watchd.index.semantic.model import format_eta, is_on
from watchd.index.semantic.process import ModelProcess, Trial
from watchd.index.storage.database import FAULTS, IndexDatabase
from watchd.settings.paths import Home


def meaning(home: Home) -> Iterator[Finding]:
    if not is_on(home):
        yield ok("Search by meaning is off. `ccwatch sync --embed` turns it on.", enabled=False)
        return
    with closing(ModelProcess(home)) as worker:
        worker.ask(Trial())
    # The check of the stores says what is wrong with the index.
    with suppress(*FAULTS), closing(IndexDatabase(home)) as files, files.reading() as db:
        facts = read_status(db, home)
        if left := facts["messages_left"]:
            yield warning(
                f"{format_count(left, 'message')} cannot be found by meaning yet.",
                f"`ccwatch sync --embed` catches up, in {format_eta(facts['seconds_left'])}.",
                **facts,
            )
        else:
            yield ok(f"Search by meaning is on, with {facts['model']}.", **facts)
