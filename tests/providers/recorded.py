"""The recordings of real agents, session by session."""

import json
from pathlib import Path
from typing import NamedTuple

from watchd.discovery.registry import ProviderRegistry
from watchd.tail.inflated import zstd

RECORDINGS = Path(__file__).parents[1] / "recordings"
NAMES = sorted(
    str(path.parent.relative_to(RECORDINGS))
    for agent in ("claude", "codex")
    for path in (RECORDINGS / agent).glob("*/expected.json")
)


class Recorded(NamedTuple):
    id: str
    home: Path
    #: In the order in which they were written, relative to ``home``.
    files: list[Path]
    #: What the script made happen. Empty for a file that holds no turn.
    turns: list[dict]

    def plain(self, file):
        data = (self.home / file).read_bytes()
        return zstd.decompress(data) if file.suffix == ".zst" else data


def sessions_in(name):
    home, files = RECORDINGS / name / "home", {}
    for path in sorted(home.rglob("*.jsonl*")):
        if session := ProviderRegistry().owner_of(str(path)):
            files.setdefault(session.id, []).append(path.relative_to(home))
    turns = json.loads((RECORDINGS / name / "expected.json").read_text())["turns"]
    sessions = [
        Recorded(session_id, home, own, [turn for turn in turns if Path(turn["file"]) in own])
        for session_id, own in files.items()
    ]
    assert sum(len(session.turns) for session in sessions) == len(turns)
    return sessions
