"""Putting what the real agents wrote into a test's home."""

import json
import shutil
from pathlib import Path

from watchd.discovery.registry import ProviderRegistry

_TESTS = Path(__file__).parents[1]
_RECORDINGS = _TESTS / "recordings"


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


def install_in(box, name, directory):
    """A recording of Codex's, as if it had been made in that directory."""
    recorded = json.loads((_RECORDINGS / name / "expected.json").read_text())["cwd"]
    session_id = install(box, name)
    for path in box.home.glob(f".codex/sessions/**/*{session_id}.jsonl"):
        path.write_text(path.read_text().replace(recorded, str(directory)))
    return session_id


def install_many(box, count):
    """So many sessions of the project `app`, each of which asks which port to use."""

    def fits(folder):
        turns = json.loads((folder / "expected.json").read_text())["turns"]
        return len(list(folder.glob("home/*/*/*/**/*.jsonl*"))) == 1 and "Which port" in str(turns)

    folders = sorted(x for agent in ("claude", "codex") for x in _RECORDINGS.glob(f"{agent}/*/"))
    chosen = list(filter(fits, folders))[:count]
    assert len(chosen) == count
    return [install(box, str(each.relative_to(_RECORDINGS))) for each in chosen]


class GrowingTranscript:
    """A recording of one transcript, which is written as far as the test says."""

    def __init__(self, box, name, up_to=None):
        self.id, folder = install(box, name), _RECORDINGS / name
        file = json.loads((folder / "expected.json").read_text())["turns"][-1]["file"]
        self._path, self._whole = box.home / file, (folder / "home" / file).read_bytes()
        #: A recording in which the agent rewrites the file starts with what that held before.
        earlier = folder / "before/1" / file
        self._path.write_bytes(earlier.read_bytes() if earlier.exists() else self._cut(up_to))

    def play(self, up_to=None):
        """Up to the first record that holds that text, or to the end."""
        written, wanted = self._path.read_bytes(), self._cut(up_to)
        is_longer = wanted.startswith(written)
        with self._path.open("ab" if is_longer else "wb") as file:
            file.write(wanted[len(written) :] if is_longer else wanted)

    def _cut(self, text):
        if text is None:
            return self._whole
        return self._whole[: self._whole.rindex(b"\n", 0, self._whole.index(text.encode())) + 1]
