"""Plays OpenCode's part: it owns a database with the recorded tables, and writes sessions to it."""

import json
import time
from contextlib import closing
from itertools import count

from providers.growth.opencode import DATABASE, create_empty, upsert
from providers.recorded import RECORDINGS

_numbers = count(1)


def _new_id(kind):
    return f"{kind}_{next(_numbers):012x}AbCdEfGhIjKlMn"


def _now():
    return int(time.time() * 1000)


class OpenCodeStore:
    def __init__(self, box, version, path=None):
        self.version, self.cwd = version, str(box.cwd)
        self.path = path or box.home / DATABASE
        self.db = create_empty(RECORDINGS / f"opencode/v{version}-plain", self.path)
        box.enter_context(closing(self.db))
        #: While this is set, nothing is committed.
        self.holding = False

    def session(self, **columns):
        return OpenCodeSession(self, columns)

    def write(self, session_id, table, row):
        upsert(self.db, table, row | {"time_updated": _now()})
        self.db.execute(
            "INSERT INTO event_sequence VALUES (?, 0, NULL) "
            "ON CONFLICT DO UPDATE SET seq = seq + 1",
            (session_id,),
        )
        if not self.holding:
            self.db.commit()

    def commit(self):
        self.holding = False
        self.db.commit()

    def fill(self, sessions):
        self.holding = True
        made = [self.session(title=f"Task {number}") for number in range(sessions)]
        for number, session in enumerate(made):
            session.turn(f"Question {number}", f"Reply {number}")
        self.commit()
        return made


class OpenCodeSession:
    def __init__(self, store, columns):
        self.id, self._store = _new_id("ses"), store
        self._is_old = store.version == 1
        self._row = {
            "id": self.id,
            "project_id": "global",
            "slug": "calm-lake",
            "directory": store.cwd,
            "title": "New session - 2026-12-25T17:19:45.343Z",
            "version": "1.19.5" if self._is_old else "2.2.5",
            "time_created": _now(),
        }
        self.update(**columns)

    def update(self, **columns):
        self._row |= columns
        self._store.write(self.id, "session" if self._is_old else "session_v2", self._row)

    def row(self, kind, parts=(), **data):
        """Gives a function that changes the row's data in place."""
        row = {"id": _new_id("msg"), "session_id": self.id, "time_created": _now()}
        if self._is_old:
            table, data = "message", data | {"role": kind}
        else:
            table, row = "session_message", row | {"type": kind, "seq": next(_numbers)}
            data |= {"content": parts} if kind == "assistant" else {}

        def change(**fields):
            self._store.write(self.id, table, row | {"data": json.dumps(data | fields)})

        change()
        for part in parts if self._is_old else ():
            own = {"id": _new_id("prt"), "message_id": row["id"], "data": json.dumps(part)}
            self._store.write(self.id, "part", row | own)
        return change

    def prompt(self, text="Go"):
        if self._is_old:
            self.row("user", [{"type": "text", "text": text}])
        else:
            self.row("user", text=text)

    def begin_reply(self, text, *calls):
        """Gives the function that completes it."""
        change = self.row("assistant", [{"type": "text", "text": text}, *calls])
        return lambda **fields: change(time={"completed": _now()}, **fields)

    def finish(self, text="Done"):
        self.begin_reply(text)(finish="stop")
        if not self._is_old:
            self.row("idle", outcome="succeeded")

    def turn(self, prompt="Go", answer="Done"):
        self.prompt(prompt)
        self.finish(answer)

    def call(self, command="ls", output="", **state):
        result = {"output": output} if self._is_old else {"content": [{"text": output}]}
        state = {"status": "completed", "input": {"command": command}} | result | state
        return {"type": "tool", "tool" if self._is_old else "name": "bash", "state": state}
