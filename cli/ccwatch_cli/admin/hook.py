"""``ccwatch hook``: what the agents' hooks run."""

import json
import re
import signal
import sys
from contextlib import suppress

import click

from ccwatch_cli.output import leave_quietly, plain, say

_PATIENCE_SECONDS = 3
#: Without these a call or a message is denied, or a session is unseen, so they outlast a load.
_ESSENTIAL = ("copilot",), ("gemini",), ("message",)
_LONG_PATIENCE_SECONDS = 9
_LISTED = 5
_MESSAGE = re.compile(r"<cross-session-message [^\n]*\n\[ccwatch message (msg_\w+)\] ")
_UNCHECKED = "ccwatch could not check consent to a peer's message. Run `ccwatch doctor`."
_HOW = (
    "This conversation was compacted. For what was said before, call the ccwatch tool "
    "recover_context, with a query for one topic, or run `ccwatch recover [QUERY]`."
)


@click.command(hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("event", nargs=-1)
def hook(event: tuple[str, ...]) -> None:
    """It always exits 0, and soon, because a hook that fails disturbs the session."""
    signal.signal(signal.SIGALRM, lambda *_: leave_quietly(0))
    signal.alarm(_LONG_PATIENCE_SECONDS if event[:1] in _ESSENTIAL else _PATIENCE_SECONDS)
    with suppress(Exception):
        if event == ("approval",):
            _note_approval()
        elif event == ("message",):
            _check_message()
        elif event == ("copilot",):
            _approve_for_copilot()
        elif event[:1] == ("gemini",):
            _note_gemini(int(event[1]))
        else:
            _remind()
    leave_quietly(0)


def _note_approval() -> None:
    """It prints nothing, since Codex would take that for the answer."""
    from watchd.providers.codex.live.hook import record

    record(json.load(sys.stdin.buffer))


def _check_message() -> None:
    """Claude Code shows a mode that was chosen with Shift+Tab only here, as a prompt arrives."""
    from watchd.api.messages import MessageArrival
    from watchd.client.calls import BaseClient

    event = json.load(sys.stdin.buffer)
    if not (found := _MESSAGE.match(event["prompt"])):
        return

    def block(reason: str) -> None:
        say(json.dumps({"decision": "block", "reason": reason}), wrap=False)
        leave_quietly(0)

    signal.signal(signal.SIGALRM, lambda *_: block(_UNCHECKED))
    try:
        with BaseClient(daemon_command=()) as calls:
            result = calls.call(MessageArrival(found[1], event.get("permission_mode") or ""))
    except Exception:
        result = {"refusal": _UNCHECKED}
    if refusal := result.get("refusal"):
        block(refusal)


def _approve_for_copilot() -> None:
    """With no output, Copilot decides as it would without the hook."""
    from watchd.providers.copilot.hook import approves

    if approves(json.load(sys.stdin.buffer)):
        say(json.dumps({"behavior": "allow"}), wrap=False)


def _note_gemini(pid: int) -> None:
    from watchd.providers.gemini.hook import note, watch_turn_end

    event = json.load(sys.stdin.buffer)
    if event["hook_event_name"] == "AfterAgent":
        signal.alarm(0)  # Gemini does not wait for this one, and it has a limit of its own.
        watch_turn_end(event, pid)
    else:
        note(event, pid)


def _remind() -> None:
    """Its output goes to the model."""
    from ccwatch_cli.waiting.watches import describe_watch
    from watchd.api.anchors import Reminder
    from watchd.client.calls import BaseClient

    say(_HOW)
    session_id = json.load(sys.stdin.buffer)["session_id"]
    say(f"Your session id is {plain(session_id)}.")
    with BaseClient(daemon_command=()) as calls:  # Starting a daemon would take too long.
        known = calls.call(Reminder(session_id))
        if known["anchors"]:
            say(f"Your anchors: {', '.join(known['anchors'][:_LISTED])}")
        if known["watches"]:
            say("Your watches, each of which wait_for_session takes by its cursor:")
        for watch in known["watches"][:_LISTED]:
            say(plain(describe_watch(watch)))
        if (others := known["watch_count"] - _LISTED) > 0:
            say(f"`ccwatch wait list` shows {others} more.")
