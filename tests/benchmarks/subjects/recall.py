"""How often `recall` has a question's evidence among its first ten. QUESTIONS names the file.

It is JSON: `sessions`, each a list of `role` and `text`, and `questions`, each a `text` and its
`evidence` as pairs of a session's and a message's index.
"""

import json
import os
from pathlib import Path

from harness import ClaudeActor
from harness.meaning import use_model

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
    use_model(box)
    call, questions = connected(box), given["questions"]

    def is_hit(question):
        answer = call("recall", question=question["text"], limit=10)
        assert answer.keys() == {"results"}, answer.keys()
        found = [[numbers[each["session_id"]], each["sequence"] - 1] for each in answer["results"]]
        return any(evidence in found for evidence in question["evidence"])

    def hits(**options):
        call("sync", **options)
        return sum(map(is_hit, questions)) / len(questions)

    plain, note = hits(), f"of {len(questions)} questions"
    yield Figure("hit@10 with no model", plain, 0.70, "", f"{plain:.3f} {note}", is_floor=True)
    both = hits(embed=True)
    yield Figure("hit@10 with the model", both, 0.76, "", f"{both:.3f} {note}", is_floor=True)
    gain = both - plain
    yield Figure("what the model adds", gain, 0.03, "", f"{gain:.3f}", is_floor=True)
