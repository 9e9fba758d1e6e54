"""The commands that scripts run most, in their plain forms, which need no parser.

Importing click takes a third of such a command's time. Every other form goes through `app.py`,
whose commands call the same functions.
"""

from collections.abc import Callable
from functools import partial

from ccwatch_cli.output import Exit, emit, say_warnings
from ccwatch_cli.wiring import call, client


def shortcut(arguments: list[str]) -> Callable[[], int] | None:
    match arguments:
        case ["signal", channel, body] if not (channel.startswith("-") or body.startswith("-")):
            return partial(send_signal, channel, body)
        case ["wait", cursor] if cursor.startswith("cw1_"):
            return partial(resume_wait, cursor)
        case ["wait", cursor, "--timeout", timeout] if cursor.startswith("cw1_"):
            return partial(resume_wait, cursor, timeout)
    return None


def send_signal(channel: str, body: str, key: str | None = None, sender: str | None = None) -> int:
    from watchd.api.signals import SendSignal

    sent = call(SendSignal(channel, body, key=key, sender=sender))
    say_warnings(sent.get("warnings", ()))
    emit(sent)
    return Exit.EVENT


def resume_wait(cursor: str, timeout: str | None = None, **flags: bool) -> int:
    from ccwatch_cli.waiting.waiter import Waiter

    with client() as calls:
        return Waiter(timeout, **flags).run(calls, lambda: cursor)
