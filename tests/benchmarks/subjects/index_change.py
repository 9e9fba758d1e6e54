"""A cold index beside that of an earlier commit, by processor time. BASELINE names the commit."""

import os
import resource
import subprocess
import sys
from pathlib import Path

from harness import Box

from benchmarks.corpus import Corpus
from benchmarks.measuring import Figure, ratio

ROUNDS = 3
_RELEASE = "5b08e62"
_PROJECT = Path(__file__).parents[3]
# In one process and its workers, with no daemon, so that all of the time is counted.
_SYNC = """
import sys, watchd
from pathlib import Path
assert watchd.__file__.startswith(sys.argv[1])
if hasattr(watchd, "Client"):
    from watchd.settings.paths import Home
    with watchd.Client(Home(Path(sys.argv[2])), in_process=True) as client:
        client.sync()
else:
    from watchd.config import Home
    from watchd.service.local import local_engine
    with local_engine(Home(Path(sys.argv[2]))) as engine:
        engine.call({"home": str(Path.home())}, "sync", {})
"""


def check_out(folder, commit=_RELEASE):
    folder.mkdir()
    archive = ["git", "archive", commit]
    packed = subprocess.run(archive, cwd=_PROJECT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=packed, check=True)
    return folder


def measure(box):
    earlier = check_out(box.home / "earlier", os.environ.get("BASELINE", _RELEASE))
    user = box.enter_context(Box(box.home / "user"))
    Corpus.obtain(box, share=0.2).copy_to(user.home)

    times, sizes = {_PROJECT: [], earlier: []}, {}
    for number in range(ROUNDS):
        for code, own in times.items():
            state = box.home / f"{code.name}-{number}"
            own.append(_processor_milliseconds(user, code, state))
            sizes[code] = sum(path.stat().st_size for path in state.glob("index/index.db*")) / 1e6
    yield ratio("cold index, to the earlier commit's", times[_PROJECT], times[earlier], 1.15)
    note = f"{sizes[_PROJECT]:.1f} MB against {sizes[earlier]:.1f} MB"
    yield Figure("size, to the earlier commit's", sizes[_PROJECT] / sizes[earlier], 1.15, "x", note)


def _processor_milliseconds(user, code, state):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = user.env | {"PYTHONPATH": str(code)}
    subprocess.run([sys.executable, "-c", _SYNC, code, state], env=env, cwd=user.cwd, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000
