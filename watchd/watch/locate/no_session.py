"""Why a live process has no session yet. It blocks."""

import time
from typing import NamedTuple

from watchd.providers.base import Provider
from watchd.providers.kit.programs import word_of
from watchd.system import processes
from watchd.watch.cursor import ExpectedTarget
from watchd.watch.locate.authors import CLOCK_SLACK_SECONDS
from watchd.watch.locate.process_search import ProcessSearch
from watchd.watch.locate.recent import time_in
from watchd.watch.locate.runs import Run
from watchd.watch.scope import ProviderScope

_DIALOG_SECONDS = 3.0  # An agent takes over its terminal some time before it opens a session.
_WARNING_SECONDS = 5.0


class Delay(NamedTuple):
    """Why a live process has no session yet, as far as that is known."""

    #: What it is seen to be asking a person.
    dialog: str | None = None
    warning: str | None = None


def delay_of(
    target: ExpectedTarget, search: ProcessSearch, scope: ProviderScope, as_of: float
) -> Delay:
    """As of the search's last look."""
    agents = [run for run in search.runs.agents if not run.ended_at]
    if agents and not search.authors.doubtful and (dialog := _dialog_of(agents[0], scope, as_of)):
        return Delay(dialog)
    if time.time() - target.since < _WARNING_SECONDS:
        return Delay()
    if doubtful := search.authors.doubtful:
        why = f"Nothing shows so far that one of these is its own: {', '.join(doubtful)}"
    elif not agents:
        why = "No agent is seen to run in it. Check the process id"
    else:
        why = (
            "It may be waiting for a prompt, for the end of its input, or at a question such as "
            '"Trust this folder?". Look at its terminal or its output'
        )
    return Delay(warning=f"it has no session at work that can be seen. {why}.")


def _dialog_of(run: Run, scope: ProviderScope, as_of: float) -> str | None:
    """What a terminal with no session asks, if it reads keys and its settings show that."""
    is_late = time.time() - run.started_at >= _DIALOG_SECONDS
    if run.is_headless or not is_late or not any(map(processes.reads_keys, run.pids)):
        return None

    def ask(provider: Provider) -> list[str | None]:
        if provider.name != run.program or _may_have_opened(provider, run, as_of):
            return []
        return [provider.liveness.opening_dialog(run.pids, run.directory)]

    return next((dialog for _, dialog in scope.ask(ask)), None)


def _may_have_opened(provider: Provider, run: Run, as_of: float) -> bool:
    for holder, session_id in provider.liveness.holders(as_of):
        if holder in run.pids:
            return True
        if provider.liveness.holds_for_others(holder):
            is_new = (time_in(session_id) or 0) >= run.started_at - CLOCK_SLACK_SECONDS
            may_be_its = is_new or word_of("resume") in run.words
            if may_be_its and provider.details(session_id).cwd in (None, run.directory):
                return True
    return False
