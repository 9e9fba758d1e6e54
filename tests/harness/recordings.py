"""Putting what the real agents wrote into a test's home."""

import json
import shutil
from pathlib import Path

from watchd.discovery.registry import ProviderRegistry

_TESTS = Path(__file__).parents[1]


def install(box, name):
    """A folder of `recordings` or `cases`. It gives the session that a user last prompted."""
    folder = next(x for kind in ("recordings", "cases") if (x := _TESTS / kind / name).is_dir())
    ended = shutil.ignore_patterns("[0-9]*.json", "*.lock")  # These tell of its processes.
    shutil.copytree(folder / "home", box.home, dirs_exist_ok=True, ignore=ended)
    if (expected := folder / "expected.json").exists():
        turns = json.loads(expected.read_text())["turns"]
        path = folder / "home" / [x["file"] for x in turns if not x.get("subagent")][-1]
    else:
        [path] = folder.glob("home/*/*/*/**/*.jsonl")
    return ProviderRegistry().owner_of(str(path)).id
