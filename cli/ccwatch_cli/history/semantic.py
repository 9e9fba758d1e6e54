"""Search by meaning, as ``ccwatch sync`` and ``ccwatch sources`` show it."""

from functools import partial

from ccwatch_cli.history.output import counted
from ccwatch_cli.output import plain, say
from ccwatch_cli.progress import progress_bar
from ccwatch_cli.wiring import call
from watchd.api.maintenance import SemanticStatus, Sync, SyncResult
from watchd.api.progress import Progress
from watchd.index.semantic.model import download_model, format_eta
from watchd.settings.paths import Home

_tell = partial(say, error=True)


def turn_on() -> SyncResult:
    """Returns what ``sync`` does, once everything is embedded."""
    download_model(Home.locate(), lambda news: _tell(plain(news)))
    most = 0

    with progress_bar("Embedding") as show:

        def on_progress(left: Progress) -> None:
            nonlocal most
            if "messages_left" not in left:
                return
            if not most:
                _tell(
                    f"Embedding {counted(left['messages_left'], 'message')}, the newest first, "
                    f"takes {format_eta(left['seconds_left'])}. Interrupting this loses nothing."
                )
            most = max(most, left["characters_left"], 1)
            show(most - left["characters_left"], most)

        return call(Sync(embed=True), on_progress)


def describe(status: SemanticStatus) -> str:
    if not status["enabled"]:
        return "Search by meaning is off. `ccwatch sync --embed` turns it on."
    if "problem" in status:
        return f"Search by meaning is on, but has a problem. {plain(status['problem'])}"
    line = f"Search by meaning has {counted(status['passages'], 'passage')}."
    if left := status["messages_left"]:
        time = format_eta(status["seconds_left"])
        line += (
            f" Embedding {counted(left, 'more message')} takes {time}; "
            "`ccwatch sync --embed` returns when it is done."
        )
    return line
