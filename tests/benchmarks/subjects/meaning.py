"""Hybrid search over 200,000 passages, and wakes while the model is embedding.

Embedding so many takes hours, so the passages' vectors are random ones, stored by the product's own
code. The search is exact, and takes as long whatever their values. Queries go through the model.
The texts are drawn from the words of the coding conversations and 30,000 made-up ones, with Zipf's
frequencies, so that the questions' words are as common as in a real history.
"""

import random
import re
from collections import Counter
from contextlib import closing
from itertools import accumulate, islice

import numpy as np
from harness import ClaudeActor, until
from harness.meaning import MODEL, model_processes, use_model
from index.coding import CONVERSATIONS

from benchmarks.measuring import (
    Figure,
    at_work,
    connected,
    milliseconds,
    percentile,
    resident_megabytes,
    wake_times,
)
from watchd.index.semantic.matrix import quantize
from watchd.index.storage import vectors as tables
from watchd.index.storage.database import IndexDatabase
from watchd.settings.paths import Home

SESSIONS, TURNS, WORDS = 1000, 100, 40
DIMENSIONS = 384
WAKES = 500

_random = random.Random(0)


def measure(box):
    texts = _texts()
    for _ in range(SESSIONS):
        agent = ClaudeActor(box, headless=True)
        with agent.draft() as transcript:
            for _ in range(TURNS):
                agent.prompt(next(texts))
                agent.finish(next(texts))
        agent.append(bytes(transcript))
    use_model(box)
    call = connected(box)
    call("sync")
    _store_random_vectors(box)
    standing = call("sync", embed=True)["meaning"]
    assert (standing["passages"], standing["messages_left"]) == (SESSIONS * TURNS * 2, 0)

    def search(query):
        answer = call("search", query=query, mode="hybrid")
        assert answer["sessions"] and "incomplete" not in answer

    cold = milliseconds(lambda: search("a first question"))
    [finder] = model_processes(box)
    questions = [each["paraphrase"] for each in CONVERSATIONS if "paraphrase" in each]
    times = [milliseconds(lambda query=query: search(query)) for query in questions]
    note = (
        f"p90 {percentile(times, 90):.0f} ms; the first {cold:.0f} ms; "
        f"its worker holds {resident_megabytes(finder.pid):.0f} MB"
    )
    yield Figure("warm hybrid search, p50", percentile(times, 50), 100, "ms", note)
    yield _wakes_while_embedding(box, call, texts)


def _wakes_while_embedding(box, call, texts):
    def left():
        return call("sources")["meaning"]["messages_left"]

    backlog = ClaudeActor(box)
    for _ in range(2500):
        backlog.turn(next(texts), next(texts))
    most = left()
    until(lambda: left() < most, "the embedding to begin")
    wakes = list(islice(wake_times(box, at_work(ClaudeActor(box))), WAKES))
    assert left(), "The embedding ended before the wakes did"
    return Figure("wake while embedding, p99", percentile(wakes, 99), 50, "ms", f"of {WAKES}")


def _texts():
    said = " ".join(text for each in CONVERSATIONS for text in each["said"])
    real = [word for word, _ in Counter(re.findall("[a-z]+", said.lower())).most_common()]
    made_up = ("".join(_random.choices("abcdeiklmnoprstu", k=7)) for _ in range(30_000))
    words = [*real, *made_up]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        yield " ".join(_random.choices(words, cum_weights=weights, k=WORDS))


def _store_random_vectors(box):
    numbers = np.random.default_rng(0)
    with closing(IndexDatabase(Home(box.state))) as files, files.writing() as db:
        tables.adopt(db, MODEL.stamp(), MODEL.checksum(), epoch=1)
        while rows := tables.newest_unembedded(db, 1 << 30, 10_000):
            vectors = numbers.standard_normal((len(rows), DIMENSIONS), np.float32)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            for row, vector in zip(rows, vectors, strict=True):
                tables.store(
                    db, row, [tables.Embedded(0, len(row.text), row.key, quantize(vector))]
                )
