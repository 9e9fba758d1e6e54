"""The commands that scripts run most, in their plain forms, which need no parser.

Importing click takes half of such a command's time. Every other form goes through `app.py`,
whose commands call the same functions.
"""

from collections.abc import Callable
from functools import partial

from ccwatch_cli.output import Exit, emit, say, say_warnings
from ccwatch_cli.wiring import call, client


def shortcut(arguments: list[str]) -> Callable[[], int] | None:
    match arguments:
        case ["signal", channel, body] if not (channel.startswith("-") or body.startswith("-")):
            return partial(send_signal, channel, body)
        case ["wait", cursor] if cursor.startswith("cw1_"):
            return partial(resume_wait, cursor)
        case ["wait", cursor, "--timeout", timeout] if cursor.startswith("cw1_"):
            return partial(resume_wait, cursor, timeout)
        case ["ps"] | ["ps", "--json"]:
            return partial(list_live, as_json="--json" in arguments)
    return None


def send_signal(channel: str, body: str, key: str | None = None, sender: str | None = None) -> int:
    from watchd.api.signals import SendSignal

    sent = call(SendSignal(channel, body, key=key, sender=sender))
    say_warnings(sent.get("warnings", ()))
    emit(sent)
    return Exit.EVENT


def list_live(*, hub: bool = False, reveal: bool = False, as_json: bool = False) -> int:
    from ccwatch_cli.views.ps_table import ps_table
    from watchd.api.live import Ps

    listed = call(Ps(hub=hub, reveal=reveal))
    emit(listed) if as_json else say(ps_table(listed))
    return Exit.EVENT


def resume_wait(cursor: str, timeout: str | None = None, **flags: bool) -> int:
    from ccwatch_cli.waiting.waiter import Waiter

    with client() as calls:
        return Waiter(timeout, **flags).run(calls, lambda: cursor)
