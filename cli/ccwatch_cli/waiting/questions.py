"""``ccwatch ask-waiter`` and ``ccwatch answer``."""

from typing import Any

import click

from ccwatch_cli.options import flag, text_or_stdin
from ccwatch_cli.output import emit
from ccwatch_cli.waiting.waiter import Waiter
from ccwatch_cli.wiring import call, client
from watchd.api.questions import AnswerQuestion, AskWaiter


@click.command("ask-waiter")
@click.argument("question", metavar="TEXT|-")
@click.option("--timeout", metavar="TIME", help="Such as 90 or 1h30m. The question stays open.")
@click.option("--text", "as_text", is_flag=True, help="Print only the answer; the rest on stderr.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too.")
@flag("--check", "Exit 4 unless it is answered.")
def ask_waiter(question: str, **options: Any) -> int:
    """Ask whoever is waiting on your session, and wait for the answer."""
    waiter = Waiter(**options)
    request = AskWaiter(text_or_stdin(question), waits=False)
    with client() as calls:
        return waiter.run(calls, lambda: calls.call(request)["cursor"])


@click.command()
@click.argument("message_id")
@click.argument("text", metavar="TEXT|-")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def answer(message_id: str, text: str) -> None:
    """Answer a question that a wait has returned, once.

    Only the session that was asked, or a person, may. A TEXT of - is read from standard input.
    """
    emit(call(AnswerQuestion(message_id, text_or_stdin(text))))
