"""What a release leaves in `versions/`, for every later one to be held to."""

import fcntl
import json
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

from harness import Box
from harness.box import CCWATCH
from harness.sleeper import Sleeper

VERSIONS = Path(__file__).with_name("versions")
#: Stores and cursors hold absolute paths, so every home is written and opened in this one place.
STAGE = Path("/tmp/ccwatch-release")
#: What `install` registers, which would otherwise be a path in somebody's clone.
COMMAND = STAGE / "bin/ccwatch"
SLEEPER = "51ee9e40-0000-4000-8000-000000000001"

# Advice may be reworded, and what is seen of processes depends on the machine.
_FREE_TO_CHANGE = {"check", "message", "state", "warnings"}
_PASSING = (".lock", ".sock", "daemon.log")


@contextmanager
def empty_stage():
    with open(STAGE.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(STAGE, ignore_errors=True)
        COMMAND.parent.mkdir(parents=True)
        COMMAND.symlink_to(CCWATCH)
        try:
            with Box(STAGE) as box:
                yield box
        finally:
            shutil.rmtree(STAGE)


class Kept:
    def __init__(self, version):
        self.folder = VERSIONS / version
        self.home = self.folder / "home.tar.gz"
        self.hub = self.folder / "hub.sql"
        self.vectors = self.folder / "vectors.db.gz"
        self.surface = self.folder / "surface.txt"

    def read(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    def write(self, name, value):
        (self.folder / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")

    def pack(self):
        def anonymous(member):
            if not (member.issym() or member.name.endswith(_PASSING)):
                return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
            return None

        with tarfile.open(self.home, "w:gz") as archive:
            archive.add(STAGE, ".", filter=anonymous)

    @contextmanager
    def opened(self):
        """The home, and the session in it that waits to be woken."""
        with empty_stage() as box:
            with tarfile.open(self.home) as archive:
                archive.extractall(STAGE, filter=_as_ours)
            yield box, Sleeper(box, resumed=SLEEPER)


def _as_ours(member, _):
    return member.replace(uid=None, gid=None, uname=None, gname=None, deep=False)


def ask(box, questions, program=COMMAND):
    """Each question with its answer. One that is not ``exact`` is asked only for its fields."""
    answers = []
    for question in questions:
        done = box.run(*question["command"], env=question["env"], program=[program])
        assert done.returncode != 64, done.stderr
        result = json.loads(done.stdout or done.stderr.splitlines()[-1])
        answers.append(question | {"exit": done.returncode, "result": result})
    return answers


def losses(then, now):
    """Where the answers of now say less than those of then, or something else."""
    for old, new in zip(then, now, strict=True):
        where = f"{old['about']}: "
        yield from _differences(old["exit"], new["exit"], f"{where}exit")
        if old["exact"]:
            # The cursor to go on from may have gained fields.
            result = {key: value for key, value in old["result"].items() if key != "cursor"}
            yield from _differences(result, new["result"], f"{where}result")


def _differences(old, new, where):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() - _FREE_TO_CHANGE):
            yield from _differences(old[key], new.get(key), f"{where}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{where}[{at}]")
    elif old != new:
        yield f"{where} was {old!r}, and is {new!r}"
