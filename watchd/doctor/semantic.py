"""Search by meaning: whether it is on, and has what it needs."""

from collections.abc import Iterator
from contextlib import closing, suppress

from watchd.doctor.findings import Finding, Setup, ok, warning
from watchd.index.semantic.embedding import read_status
from watchd.index.semantic.model import format_eta, is_on
from watchd.index.semantic.process import ModelProcess, Trial
from watchd.index.storage.database import FAULTS, IndexDatabase


def meaning(setup: Setup) -> Iterator[Finding]:
    if not is_on(setup.home):
        yield ok("Search by meaning is off. `ccwatch sync --embed` turns it on.", enabled=False)
        return
    with closing(ModelProcess(setup.home)) as worker:
        worker.ask(Trial())
    # The check of the stores says what is wrong with the index.
    with suppress(*FAULTS), closing(IndexDatabase(setup.home)) as files, files.reading() as db:
        facts = read_status(db, setup.home)
        if left := facts["messages_left"]:
            yield warning(
                f"{left:,} message{'s' * (left > 1)} cannot be found by meaning yet.",
                f"`ccwatch sync --embed` catches up, in {format_eta(facts['seconds_left'])}.",
                **facts,
            )
        else:
            yield ok(f"Search by meaning is on, with {facts['model']}.", **facts)
