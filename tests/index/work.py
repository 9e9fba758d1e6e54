"""The questions about working sessions, in two sets, and how well `recall` answers them."""

import tomllib
from itertools import accumulate
from pathlib import Path

from harness import ClaudeActor, CodexActor

SETS = ("tuning", "held_back")
KINDS = ("plain", "reworded", "named")
_REMARKS = ("Let me look at the code.", "I'll check how this is set up.", "Running the tests now.")


def play(box):
    """Writes the transcripts. Returns, by set and kind, each question's session and sequence."""
    questions = {(name, kind): {} for name in SETS for kind in KINDS}
    for name in SETS:
        path = Path(__file__).with_name("work_questions") / f"{name}.toml"
        for number, session in enumerate(tomllib.loads(path.read_text())["session"]):
            agent = (ClaudeActor, CodexActor)[number % 2](box)
            sequences = list(accumulate(_write(agent, session["said"])))
            for kind in KINDS:
                for place, text in session.get(kind, ()):
                    questions[name, kind][text] = agent.id, sequences[place]
    return questions


def _write(agent, said):
    """Yields how many sequences each message takes. A long answer follows steps of work."""
    for place, text in enumerate(said):
        steps = len(text) // 150 if place % 2 else 0
        for step in range(steps):
            agent.say(_REMARKS[(len(text) + step) % len(_REMARKS)])
            agent.result(agent.call("make"), "ok")
        (agent.finish if place % 2 else agent.prompt)(text)
        yield 3 * steps + 1


def reciprocal_ranks(call, questions):
    """For each question: 1 / the place of the very message that answers it in ten results, or 0."""
    ranks = {}
    for text, answer in questions.items():
        found = [(x["session_id"], x["sequence"]) for x in call("recall", question=text)["results"]]
        ranks[text] = 1 / (found.index(answer) + 1) if answer in found else 0.0
    return ranks
