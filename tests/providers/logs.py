"""Writing a log of JSON lines by hand, and asking what the index makes of it."""

import json
import time
import uuid

from watchd.util.times import format_time


class Log:
    def __init__(self, path):
        self.path = path
        #: Seconds between the clock and the times that are written.
        self.skew = 0.0
        path.parent.mkdir(parents=True, exist_ok=True)

    def now(self):
        return format_time(time.time() + self.skew)

    def append(self, *records):
        with self.path.open("a") as file:
            file.write("".join(json.dumps(record) + "\n" for record in records))

    def stamped(self, **fields):
        return {"id": str(uuid.uuid4()), "timestamp": self.now(), **fields}


def roles_matching(engine, text):
    found = engine.call("search", query=text, mode="substring")["sessions"]
    return [match["role"] for session in found for match in session["matches"]]


def described(engine, session_id):
    engine.call("sync")
    return engine.call("show", session=session_id)["session"]


def remembered(engine, text):
    return [each["path"] for each in engine.call("recall", question=text)["results"]]


def doctored(box, provider):
    """All that `doctor` says of one provider, as one set of facts."""
    report = json.loads(box.run("doctor", "--json").stdout)
    about = (each for each in report["findings"] if each.get("provider") == provider)
    return {key: value for finding in about for key, value in finding.items()}


def texts_with(engine, session_id, mark):
    messages = engine.call("show", session=session_id, tools=True)["messages"]
    return [each["text"] for each in messages if mark in each]
