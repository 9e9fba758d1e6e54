"""Runs a campaign or a soak in namespaces of its own, then judges it. Exits 1 if it fails."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from harness import postgres

from campaign import history, hub, rounds, soak
from campaign.askers import Askers
from campaign.checker import violations
from campaign.faults import FAULTS
from campaign.sleepers import Sleepers
from campaign.world import World, confined

_SHOWN = 20


def main():
    parser = argparse.ArgumentParser(prog="campaign", description=__doc__)
    parser.add_argument("mode", choices=["faults", "soak", "judge"])
    parser.add_argument("out", type=Path, help="the folder for the history and the daemon's log")
    parser.add_argument("--seconds", type=float, default=0, help="how long to go on, at least")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pace", type=float, default=0.5, help="a writer's mean pause, in seconds")
    names = [fault.__name__ for fault in FAULTS + hub.FAULTS]
    parser.add_argument("--only", nargs="+", choices=names, default=[], metavar="FAULT")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        os._exit(_play(options))  # Its threads never end, and the namespace ends the rest.
    if options.mode == "faults" and not postgres.is_installed():
        print("PostgreSQL is not installed, so the hub is left out.")
    played = options.mode == "judge" or _play_confined(options.out) == 0
    sys.exit(0 if _judge(options.out) and played else 1)


def _play_confined(out):
    out.mkdir(parents=True, exist_ok=True)
    for stale in (out / "history.jsonl", out / "samples.json", *out.glob("daemon.log*")):
        stale.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix="ccw-") as folder:
        command = [sys.executable, "-m", "campaign", *sys.argv[1:], "--inside", folder]
        tests = Path(__file__).parents[1]
        env = {"HOME": folder, "PATH": os.environ["PATH"], "PYTHONPATH": f"{tests}:{tests.parent}"}
        return subprocess.run(confined(command), env=env).returncode


def _play(options):
    world = World(options.inside, options.seed, options.pace)
    try:
        rounds.populate(world, with_hub=options.mode == "faults" and postgres.is_installed())
        if options.mode == "soak":
            (options.out / "samples.json").write_text(json.dumps(soak.soak(world, options.seconds)))
        else:
            world.allow_posts(False)  # Or a slow start would leave the waiters a backlog.
            sleepers, world.askers = Sleepers(world), Askers(world)
            rounds.campaign(world, options.seconds, options.only)
            world.askers.settle()
            sleepers.settle()
        rounds.audit(world)
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        history.save(list(world.history), options.out / "history.jsonl")
        for log in world.box.state.glob("daemon.log*"):
            shutil.copy(log, options.out)
    return 0


def _judge(out):
    records = history.load(out / "history.jsonl")
    print(f"{max(r.ended for r in records) - min(r.began for r in records):.0f} s")
    for what, number in sorted(Counter(w for r in records for w in _tallies(r)).items()):
        print(f"{number:8} {what}")
    found = [f"{rule}: {detail}" for rule, detail in violations(records)]
    if (samples := out / "samples.json").exists():
        for name, early, late, is_flat in soak.growth(json.loads(samples.read_text())):
            print(f"{early:8.0f} {late:8.0f} {name}")
            found += [] if is_flat else [f"grows: {name}"]
    print(*found[:_SHOWN], f"{len(found)} violations", sep="\n")
    return not found


def _tallies(record):
    match record:
        case history.Posted(fact=fact, acknowledged=True):
            return [f"posted: {_name_of(fact)}"]
        case history.Answered(told=told):
            return [f"told: {_name_of(fact)}" for fact, _ in told] or ["told: nothing yet"]
        case history.Failed(action=action, code=code):
            return [f"failed: {action}, {code}"]
        case history.Fault(name=name):
            return [f"fault: {name}"]
        case history.Prompted():
            return ["wakes"]
        case history.Settled(outcome=outcome, said=said):
            return ["message: answered" if outcome == "completed" else f"message: {said}"]
        case history.Lull():
            return ["lulls"]
    return []


def _name_of(fact):
    return f"done, {fact.text.split()[0]}" if fact.kind == "done" else fact.kind


if __name__ == "__main__":
    main()
