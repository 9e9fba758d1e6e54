"""A history to index: a folder that is given, or else a made-up one.

A given folder is laid out as a home, with `.claude` and `.codex`. Its `needles.json`, if it has
one, holds `timing_queries` (rare, common, phrase) and `needles`, each a `query` and its `sessions`.
"""

import json
import os
import random
import shutil
from itertools import accumulate
from pathlib import Path

from benchmarks.measuring import AGENTS

_MEGABYTES = 500
_SESSIONS = 1000
_COMMON = "the to and of in test file error with for is not this return value".split()
_QUERIES = {"rare": "quuxotic", "common": "error", "phrase": "the test"}


class Corpus:
    def __init__(self, folder):
        self.folder = folder
        manifest = folder / "needles.json"
        facts = json.loads(manifest.read_text()) if manifest.exists() else {}
        self.queries = facts.get("timing_queries", _QUERIES)
        self.needles = facts.get("needles", [])

    @classmethod
    def obtain(cls, box, share=1):
        if given := os.environ.get("CORPUS"):
            return cls(Path(given))
        folder = box.home / "corpus"
        _generate(box, folder, share)
        return cls(folder)

    def copy_to(self, home):
        for name in (".claude", ".codex"):
            shutil.copytree(self.folder / name, home / name)
        os.sync()

    def decode_every_line(self):
        for path in self.folder.glob(".c*/**/*.jsonl"):
            with path.open("rb") as lines:
                for line in lines:
                    json.loads(line)


def _generate(box, folder, share):
    """Words follow Zipf's law. As in real transcripts, most bytes are not the conversation."""
    chance = random.Random(0)
    made_up = ["".join(chance.choices("abdeiklmnorstu", k=8)) for _ in range(50_000)]
    words = _COMMON + made_up
    weights = list(accumulate(1 / (rank + 3) for rank in range(len(words))))
    lines = [" ".join(chance.choices(words, cum_weights=weights, k=9)) for _ in range(100_000)]

    def text(count):
        return "\n".join(chance.choices(lines, k=1 + int(chance.expovariate(1 / count))))

    holders = []
    for number in range(int(_SESSIONS * share)):
        kind = AGENTS[number % len(AGENTS)]
        agent = kind(box, root=folder / f".{kind.provider}", cwd=f"/home/me/app{number % 40}")
        size = chance.expovariate(_SESSIONS / (_MEGABYTES * 1e6))
        with agent.draft() as whole:
            while len(whole) <= size:
                agent.prompt(text(5))
                for _ in range(2):
                    agent.result(agent.call(text(1)), text(45))
                agent.write({"type": "progress", "data": chance.randbytes(9000).hex()})
                agent.finish(text(12))
            if number % 250 == 0:
                agent.turn(f"It is {_QUERIES['rare']}.")
                holders.append(agent.id)
        agent.append(bytes(whole))
    needles = [{"query": _QUERIES["rare"], "sessions": holders}]
    (folder / "needles.json").write_text(json.dumps({"needles": needles}))
