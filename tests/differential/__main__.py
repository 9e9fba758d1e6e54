"""The command line: ``python -m differential --help``, under ``rig isolate``."""

import argparse
import collections
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig.isolate import is_isolated

from .plans import Plan, compose, each_alone
from .trial import judge


def _plans(text):
    if text == "each":
        return each_alone()
    try:
        if ":" in text:
            return [Plan.parse(text)]
        first, _, last = text.partition("-")
        return [compose(seed) for seed in range(int(first), int(last or first) + 1)]
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text}: {error}") from None


def _summarise(verdicts):
    groups = collections.defaultdict(list)
    for verdict in verdicts:
        groups[f"{verdict.plan.agent} {verdict.plan.mode}"].append(verdict)
    print(f"\n{'':16}{'runs':>6}{'differ':>8}{'unplayed':>10}{'mean s':>8}")
    for name, group in [*sorted(groups.items()), ("all", verdicts)]:
        differ = sum(bool(each.differences) for each in group)
        unplayed = sum(bool(each.faults) for each in group)
        seconds = sum(each.seconds for each in group) / len(group)
        print(f"{name:16}{len(group):6}{differ:8}{unplayed:10}{seconds:8.1f}")


def main():
    parser = argparse.ArgumentParser(prog="differential", description="Compare `done` with agents.")
    runs = "a seed, FIRST-LAST, a plan as it is printed, or `each` for every scenario alone"
    parser.add_argument("runs", nargs="+", type=_plans, help=runs)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="leave out plans that lack this text")
    parser.add_argument("--out", type=Path, default=Path("build/differential"))
    parser.add_argument("--keep-all", action="store_true", help="keep runs that agree too")
    parser.add_argument("--list", action="store_true", help="only print the plans")
    args = parser.parse_args()
    plans = [plan for group in args.runs for plan in group if args.only in str(plan)]
    if not plans:
        parser.error("no plan is left to run")
    if args.list:
        print(*plans, sep="\n")
        return 0
    if not is_isolated():
        parser.error("the network is reachable: use `make differential`")

    def one(plan):
        folder = args.out / str(plan).replace(":", "_")
        verdict = judge(plan, folder, keep_all=args.keep_all)
        word = "UNPLAYED" if verdict.faults else "DIFFERS" if verdict.differences else "same"
        lines = [f"{word} {plan} ({verdict.seconds:.0f} s)", *verdict.faults, *verdict.differences]
        print("\n    ".join(lines), flush=True)
        return verdict

    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = list(pool.map(one, plans))
    _summarise(verdicts)
    if any(each.differences or each.faults for each in verdicts):
        print(f"\nThose runs are kept in {args.out}.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
