"""``ccwatch tui``.

``SessionLister`` asks which sessions to show, and gives each as a ``ListRow``. The first screen,
``Browser``, draws them with a preview, and opens a ``SessionReader`` for one. Textual is slow to
import, so that is done only once the first requests are on their way.
"""

import gc
import sys

import click

from ccwatch_cli import wiring
from ccwatch_cli.options import flag
from watchd.errors import InvalidArgument
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.util.garbage import collector_paused


@click.command()
@click.argument("query", default="")
@flag("--here", "Start with only this project's sessions.")
def tui(query: str, here: bool) -> None:
    """Browse, search, read and resume sessions."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InvalidArgument(
            "`tui` needs a terminal. In a script, use `ccwatch list`, `search` and `show`."
        )
    settings = Settings.load(Home.locate())

    from ccwatch_cli.tui.listing import SessionLister
    from watchd.client.async_calls import AsyncBaseClient

    with wiring.client() as client:
        client.face = "tui"
        listing = SessionLister(AsyncBaseClient(client), here=here)
        with collector_paused():
            from ccwatch_cli.tui.app import Tui

            gc.freeze()
        app = Tui(listing, settings, query)
        chosen = app.run()
    if chosen:
        from ccwatch_cli.history.resume import resume

        resume.main(chosen, standalone_mode=False)
    sys.exit(app.return_code)
