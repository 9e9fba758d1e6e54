"""The questions about coding conversations, and how well a way of asking answers them."""

import statistics
import tomllib
from pathlib import Path

from harness import ClaudeActor, CodexActor

CONVERSATIONS = tomllib.loads(Path(__file__).with_name("coding_questions.toml").read_text())[
    "conversation"
]


def play(box):
    """Writes the transcripts. Returns, for each kind, its questions and their sessions' ids."""
    questions = {"paraphrase": {}, "exact": {}}
    for number, conversation in enumerate(CONVERSATIONS):
        agent = (ClaudeActor, CodexActor)[number % 2](box)
        for place, text in enumerate(conversation["said"]):
            (agent.finish if place % 2 else agent.prompt)(text)
            if place == 0 and "ran" in conversation:
                command, output = conversation["ran"]
                agent.result(agent.call(command), output)
        for kind in questions.keys() & conversation.keys():
            questions[kind][conversation[kind]] = agent.id
    return questions


def by_search(call, mode):
    return lambda text: call("search", query=text, mode=mode)["sessions"]


def by_recall(call):
    return lambda text: call("recall", question=text)["results"]


def reciprocal_ranks(ask, questions):
    """For each question: 1 / the place of its session among the first ten results, or 0."""
    ranks = {}
    for text, session in questions.items():
        found = list(dict.fromkeys(each["session_id"] for each in ask(text)))
        ranks[text] = 1 / (found.index(session) + 1) if session in found else 0.0
    return ranks


def mean(ranks):
    return statistics.mean(ranks.values())
