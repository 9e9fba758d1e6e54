"""How often `recall` has a question's evidence among its first ten. QUESTIONS names the file.

It is JSON: `sessions`, each a list of `role` and `text`, and `questions`, each a `text` and its
`evidence` as pairs of a session's and a message's index.
"""

import json
import os
from pathlib import Path

from harness import ClaudeActor

from benchmarks.measuring import Figure, connected


def measure(box):
    if not (path := os.environ.get("QUESTIONS")):
        print("  Skipped: set QUESTIONS.")
        return
    given, numbers = json.loads(Path(path).read_text()), {}
    for number, messages in enumerate(given["sessions"]):
        agent = ClaudeActor(box)
        numbers[agent.id] = number
        for message in messages:
            (agent.prompt if message["role"] == "user" else agent.finish)(message["text"])
    call, hits = connected(box), 0
    call("sync")
    for question in given["questions"]:
        results = call("recall", question=question["text"], limit=10)["results"]
        found = [[numbers[each["session_id"]], each["sequence"] - 1] for each in results]
        hits += any(evidence in found for evidence in question["evidence"])
    count = len(given["questions"])
    yield Figure("hit@10", hits / count, 0.70, "", f"of {count} questions", is_floor=True)
