"""Search by meaning, as ``ccwatch sync`` and ``ccwatch sources`` show it."""

from functools import partial

from ccwatch_cli.history.output import counted
from ccwatch_cli.output import plain, say
from ccwatch_cli.progress import progress_bar
from watchd.client.connection import Client, Json
from watchd.index.semantic.download import download_model
from watchd.index.semantic.model import format_eta
from watchd.settings.paths import Home

_tell = partial(say, error=True)


def turn_on(engine: Client) -> Json:
    """Returns what ``sync`` does, once everything is embedded."""
    download_model(Home.locate(), lambda news: _tell(plain(news)))
    most = 0

    def measure(left: Json) -> tuple[int, int]:
        return most - left["characters_left"], most

    with progress_bar("Embedding", measure) as show:

        def on_progress(left: Json) -> None:
            nonlocal most
            if "messages_left" not in left:
                return
            if not most:
                _tell(
                    f"Embedding {counted(left['messages_left'], 'message')}, the newest first, "
                    f"takes {format_eta(left['seconds_left'])}. Interrupting this loses nothing."
                )
            most = max(most, left["characters_left"], 1)
            if show:
                show(left)

        return engine.call("sync", on_progress, embed=True)


def described(standing: Json) -> str:
    if not standing["enabled"]:
        return "Search by meaning is off. `ccwatch sync --embed` turns it on."
    if "problem" in standing:
        return f"Search by meaning is on, but has a problem. {plain(standing['problem'])}"
    line = f"Search by meaning has {counted(standing['passages'], 'passage')}."
    if left := standing["messages_left"]:
        time = format_eta(standing["seconds_left"])
        line += (
            f" Embedding {counted(left, 'more message')} takes {time}; "
            "`ccwatch sync --embed` returns when it is done."
        )
    return line
