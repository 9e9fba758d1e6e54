"""``ccwatch ask`` and ``ccwatch inbox``."""

import sys
from typing import Any

import click

from ccwatch_cli.options import flag, json_option, reveal_option, text_or_stdin
from ccwatch_cli.output import Exit, exit_if_json, plain, say, table
from ccwatch_cli.waiting.waiter import Waiter
from ccwatch_cli.wiring import call, client
from watchd.api.messages import Ask, Inbox, InboxEntry, MessageCancel, MessageRead

_HEADER = ("ID", "STATUS", "FROM", "TO", "AGE", "TEXT")


@click.command()
@click.argument("session")
@click.argument("text")
@click.option("--key", help="Makes the request safe to repeat for 7 days.")
@flag("--no-wait", "Print the cursor that waits for the answer, and return at once.")
@click.option("--timeout", metavar="TIME", help="Such as 90 or 1h30m. The message stays queued.")
@flag("--check", "Exit 4 on blocked, background, or an outcome but completed.")
@flag("--full", "Give the whole answer, not a 2 KiB excerpt.")
@click.option(
    "--text", "as_text", is_flag=True, help="Print only the answer, whole; the rest on stderr."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too.")
@reveal_option
def ask(session: str, text: str, key: str | None, no_wait: bool, **options: Any) -> int:
    """Give a running SESSION a message, and wait for its answer.

    A busy session gets it when its turn has ended, as a peer's words and never its user's.
    One that is waiting on you gets it from that wait instead.
    A TEXT of - is read from standard input; put -- before any other that starts with a dash.
    It prints and exits as `ccwatch wait` does.
    """
    waiter = Waiter(**options)
    text = text_or_stdin(text)
    with client([session]) as calls:
        asked = calls.call(Ask(session, text, key=key, waits=False))
        if not no_wait:
            return waiter.run(calls, lambda: asked["cursor"])
    exit_if_json(asked, options["as_json"])
    say(f"Message {asked['message_id']} is {asked['message_status']}.", error=True)
    say(asked["cursor"])
    return Exit.EVENT


@click.command()
@click.argument("message_id", metavar="[MESSAGE_ID]", required=False)
@click.option("--session", help="By default your own, and for a person everybody's.")
@click.option("--limit", type=int, default=20, show_default=True, help="How many to list.")
@flag("--cancel", "Take back MESSAGE_ID, if it is still queued.")
@reveal_option
@json_option
def inbox(message_id: str | None, cancel: bool, as_json: bool, **options: Any) -> None:
    """List the messages to and from a session, or read one.

    A message is queued, held, delivered, answered, failed or cancelled.
    """
    if message_id is None:
        if cancel:
            raise click.UsageError("--cancel needs a MESSAGE_ID.")
        listed = call(Inbox(**options))
        exit_if_json(listed, as_json)
        _print_list(listed["messages"])
        if "omitted" in listed:
            say(f"{listed['omitted']} more are left out. Raise --limit to see them.", error=True)
        return
    entry = call((MessageCancel if cancel else MessageRead)(message_id, reveal=options["reveal"]))
    exit_if_json(entry, as_json)
    _print_one(entry)


def _print_list(entries: list[InboxEntry]) -> None:
    from ccwatch_cli.display import age_of  # `ask` starts without it.

    if not entries:
        say("There is no message. Send one with `ccwatch ask SESSION TEXT`.")
        return
    rows = [
        (
            x["message_id"],
            x["status"],
            x.get("from_session_id", x["sender"]),
            x["session_id"],
            age_of(x["created_at"]),
            " ".join(x.get("text", "(not delivered)").split())[:60],
        )
        for x in entries
    ]
    say("\n".join(table(_HEADER, rows)))
    for entry in (each for each in entries if "reason" in each):
        say(plain(f"{entry['message_id']} is {entry['status']}: {entry['reason']}"))


def _print_one(entry: InboxEntry) -> None:
    from ccwatch_cli.display import paragraph

    why = f": {entry['reason']}" if "reason" in entry else "."
    say(plain(f"Message {entry['message_id']} to {entry['session_id']} is {entry['status']}{why}"))
    if "text" in entry:
        # Only a terminal needs escapes. The receiver gets the text as it was sent.
        say(paragraph(entry["framed"]) if sys.stdout.isatty() else entry["framed"])
    if "answer" in entry:
        say(f"The answer:\n{paragraph(entry['answer'])}")
