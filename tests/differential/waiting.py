"""ccwatch's account of a run: what a wait with no options gave, live and afterwards."""

import json
import threading
import time
from dataclasses import dataclass, field

from harness.box import until


@dataclass
class Report:
    #: The live wait's events, each with the time at which it was ``received``.
    events: list[dict] = field(default_factory=list)
    #: The events from the same cursor after the run, and from the session's start.
    again: list[dict] = field(default_factory=list)
    history: list[dict] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Waiter:
    def __init__(self, box):
        self._box, self._report = box, Report()
        self._cursor = self._reader = None
        self._is_closed = False

    def wait_on(self, target):
        self._start("wait", "on", target)
        self._arm(target)

    def arm_and_wait(self, target):
        if self._arm(target):
            self._start("wait", self._cursor)

    def finished_session(self):
        """The id of the only session so far, once its work is over."""
        (listed,) = until(lambda: self._box.json("list", "--json")["sessions"], "a session")
        self._box.json("wait", "on", listed["session_id"], "--since", "prompt", "--timeout", "50")
        return listed["session_id"]

    def is_over(self, lasting):
        """With ``lasting``, no `done` is due, and `background` ends the wait."""
        kinds = [event["kind"] for event in self._report.events]
        return not (self._reader and self._reader.is_alive()) or (lasting and "background" in kinds)

    def close(self):
        self._is_closed = True

    def report(self):
        self.close()
        report = self._report
        if done := [event for event in report.events if event["kind"] == "done"]:
            if self._cursor:
                report.again = self._look(self._cursor)
            if session := done[0].get("session_id"):
                report.history = self._look("on", session, "--since", "start")
        return report

    def _arm(self, target):
        armed = self._box.run("wait", "arm", target, "--json")
        if armed.returncode:
            self._report.errors.append(f"wait arm: {armed.stderr.strip()}")
        else:
            self._cursor = json.loads(armed.stdout)["cursor"]
        return self._cursor

    def _start(self, *args):
        command = self._box.start(*args, "--full")
        self._reader = threading.Thread(target=self._read, args=[command], daemon=True)
        self._reader.start()
        until(lambda: not command.running or self._box.daemon_status().get("waits"), "the wait")

    def _read(self, command):
        """Wait on from each result's cursor, as a user does after `blocked` or `background`."""
        while (line := command.line(patience=None)) and not self._is_closed:
            result = json.loads(line)
            events = [event | {"received": time.time()} for event in result.get("events", [])]
            self._report.events += events
            if not events:
                self._report.errors.append(f"wait: {line.strip()}")
            if not events or any(each["kind"] not in ("blocked", "background") for each in events):
                return
            command = self._box.start("wait", result["cursor"], "--full")
        if not self._is_closed:
            self._report.errors.append(f"wait: {command.process.stderr.read().decode().strip()}")

    def _look(self, *args):
        looked = self._box.run("wait", *args, "--full", "--follow", "--timeout", "0")
        if looked.returncode != 2:
            self._report.errors.append(f"replay: exit {looked.returncode}: {looked.stderr.strip()}")
        results = map(json.loads, looked.stdout.splitlines())
        return [event for result in results for event in result.get("events", [])]
