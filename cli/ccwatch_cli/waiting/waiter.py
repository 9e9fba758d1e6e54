"""The loop of a wait in the shell: ask, print, and go on or end with an exit code."""

import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from ccwatch_cli.output import Exit, emit, leave_quietly, leave_with_reader, warn_if_cut
from watchd.api.events import EventInfo
from watchd.api.request import time_limit
from watchd.api.waits import Arm, Wait, WaitResult
from watchd.client.calls import BaseClient
from watchd.util.durations import parse_duration

WAITER_OPTIONS = "timeout full check follow through_gaps as_text as_json reveal".split()


class _Interrupted(BaseException):
    pass


class Waiter:
    """One `ccwatch wait`, made from its options."""

    def __init__(
        self,
        timeout: str | None,
        *,
        full: bool = False,
        check: bool = False,
        follow: bool = False,
        through_gaps: bool = False,
        as_text: bool = False,
        as_json: bool = False,
        reveal: bool = False,
        fail_fast: bool = False,
    ) -> None:
        if through_gaps and not follow:
            _refuse("--through-gaps needs --follow.")
        if as_text and as_json:
            _refuse("Give --text or --json, but not both.")
        seconds = None if timeout is None else parse_duration(timeout, "--timeout")
        self._request = Wait(
            "",
            full=full or as_text,
            reveal=reveal,
            restated=Arm(fail_fast=True) if fail_fast else None,
            bounded=not as_text,
            # Text is promised whole, a check needs every event, and a follower each one once.
            paged=not (as_text or check or follow),
            **time_limit(seconds),
        )
        self._check, self._follow, self._through_gaps = check, follow, through_gaps
        self._print = _printer(as_text=as_text, as_json=as_json)
        flags = {
            "--text": as_text,
            "--full": full,
            "--check": check,
            "--fail-fast": fail_fast,
            "--reveal": reveal,
            "--follow --timeout 0": follow,
            "--through-gaps": through_gaps,
        }
        #: The options with which the same output is printed again.
        self._flags = "".join(f" {flag}" for flag, is_given in flags.items() if is_given)
        self._signal = 0
        self._interruptible = False

    def run(self, calls: BaseClient, first_cursor: Callable[[], str]) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        unread = Exit.EVENT if self._follow else Exit.NO_READER
        stay = leave_with_reader(unread)
        cursor = first_cursor()
        remedy = (
            f"Nothing was consumed. To read all of it: ccwatch wait {cursor}{self._flags} > FILE"
        )
        try:
            while True:
                result = self._next(calls, cursor)
                if (code := self._exit_code(result)) is not None:
                    stay()
                    self._print(result, cursor, True)
                    warn_if_cut(remedy)
                    if self._signal:  # It may have cut into anything, so cleaning up could hang.
                        leave_quietly(code)
                    return code
                self._print(result, cursor, False)
                warn_if_cut(remedy)
                cursor = result["cursor"]
        except BrokenPipeError:
            leave_quietly(unread)

    def _next(self, calls: BaseClient, cursor: str) -> WaitResult:
        """A signal cuts in only here, so it never parts a result from its printing."""
        try:
            self._interruptible = True
            if not self._signal:
                result = calls.call(replace(self._request, cursor=cursor))
                self._interruptible = False
                return result
            self._interruptible = False
        except _Interrupted:
            pass
        return {"status": "waiting", "cursor": cursor, "events": []}

    def _interrupt(self, number: int, _: object) -> None:
        self._signal = number
        if self._interruptible:
            self._interruptible = False
            raise _Interrupted

    def _exit_code(self, result: WaitResult) -> int | None:
        """None to go on."""
        if result["status"] == "waiting":
            return Exit.SIGNALLED + self._signal if self._signal else Exit.TIMEOUT
        if result["status"] != "event":
            return None if self._through_gaps and "cursor" in result else Exit.GAP
        if self._check and not all(map(_went_well, result["events"])):
            return Exit.CHECK_FAILED
        return None if self._follow else Exit.EVENT


def _refuse(why: str) -> NoReturn:
    import click  # The shortcuts load this module, and do without that one.

    raise click.UsageError(why)


def _printer(*, as_text: bool, as_json: bool) -> Callable[[WaitResult, str, bool], None]:
    """It takes a result, the cursor that gave it, and whether it is the last."""
    if as_json or not (as_text or sys.stdout.isatty()):
        return lambda result, *_: emit(result)
    from ccwatch_cli.waiting import wait_output  # A wait that prints JSON starts without it.

    return wait_output.print_answers if as_text else wait_output.print_for_a_person


def _went_well(event: EventInfo) -> bool:
    stuck = event["kind"] in ("blocked", "stalled", "background")
    return not stuck and event.get("outcome", "completed") == "completed"
