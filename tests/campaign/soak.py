"""Steady work under one daemon, and whether anything grows that should not."""

import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil
from harness import until

from campaign.faults import move_files
from campaign.history import Answered, Posted
from campaign.rounds import play_round
from campaign.waiters import Blocker, Follower, LoneFollower

_STEPS_A_ROUND = 20
#: By the last word of a gauge's name: how much it may rise, as a share and as an amount.
_SLACK = {"KiB": (0.02, 256), "descriptors": (0, 3), "threads": (0, 3), "watches": (0, 3)}
_SLACK["post"] = _SLACK["cursor"] = (0.05, 0)


def soak(world, seconds):
    """A sample after each round."""
    random, give_up, samples = world.random("soak"), time.monotonic() + seconds, []
    [daemon] = world.daemons()
    lasting = [w for w in world.waiters if type(w) in (Follower, LoneFollower, Blocker)]
    while time.monotonic() < give_up and play_round(world, [move_files], random, _STEPS_A_ROUND):
        world.attempt("a visitor", "visit", lambda: _visit(world, random))
        processes = {"daemon": daemon} | {w.name: psutil.Process(w.pid) for w in lasting}
        sample = _files(world)
        for name, process in processes.items():
            sample |= {f"{name} {gauge}": value for gauge, value in _gauges(process).items()}
        samples.append(sample)
    return samples


def growth(samples):
    """Each gauge's median in the second and in the last quarter, and whether that is flat."""
    quarter = len(samples) // 4  # The first fills the caches.
    for name in sorted({name for sample in samples for name in sample}):
        early, late = (
            median(sample.get(name, 0) for sample in part)
            for part in (samples[quarter : 2 * quarter], samples[-quarter:])
        )
        share, amount = _SLACK[name.split()[-1]]
        yield name, early, late, late <= early * (1 + share) + amount


def _visit(world, random):
    """Clients that come and go, one of them without a word."""
    session = random.choice(world.writers).id
    world.run("search", f"says {random.randrange(1000)}", "--json")
    world.run("ps", "--json")
    cursor = world.run("wait", "arm", session, "--mint-channel", "--json")["cursor"]
    waits = world.box.daemon_status()["waits"]
    with closing(world.start("wait", cursor)), suppress(AssertionError):
        until(lambda: world.box.daemon_status()["waits"] > waits, "the visitor's wait", 2)


def _gauges(process):
    notes = Path(f"/proc/{process.pid}/fdinfo").iterdir()
    return {
        "memory KiB": process.memory_info().rss >> 10,
        "descriptors": process.num_fds(),
        "threads": process.num_threads(),
        "watches": sum(_text_of(note).count("inotify wd:") for note in notes),
    }


def _text_of(path):
    with suppress(OSError):
        return path.read_text()
    return ""


def _files(world):
    """A database keeps what it is given, so it is held to a size for each post."""
    state, posts = world.box.state, sum(isinstance(each, Posted) for each in world.history)
    sizes = {}
    for path in state.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file():
                name, size = path.relative_to(state), path.stat().st_size
                if path.suffix == ".db":
                    sizes[f"{name} bytes a post"] = round(size / posts)
                else:
                    sizes[f"{name} KiB"] = size >> 10
    # The busier the machine, the more posts share one result, and so one stored cursor.
    cursors = {each.cursor for each in world.history if isinstance(each, Answered)}
    sizes["state.db bytes a cursor"] = round((state / "state.db").stat().st_size / len(cursors))
    return sizes
