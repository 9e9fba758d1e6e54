"""One run from its plan to its verdict, and what is kept of it."""

import json
import shlex
import shutil
import time
import traceback
from dataclasses import asdict, dataclass, field

from harness.box import Box
from live.conftest import another_world

from . import features  # noqa: F401  (It registers the scenarios.)
from .comparing import differences
from .plans import Plan
from .playing import play
from .run import Run

#: How Codex tells the model that a call made no sense. Claude Code marks the result instead.
_CODEX_ERRORS = ("unsupported call", "failed to parse", "Script failed", "not found", "invalid ")


@dataclass
class Verdict:
    plan: Plan
    differences: list[str] = field(default_factory=list)
    #: Why the run shows nothing about ccwatch: it did not go as its scenarios meant.
    faults: list[str] = field(default_factory=list)
    seconds: float = 0


def judge(plan, keep=None, *, keep_all=False, plant=None):
    """``keep`` is the folder for a run that differs. ``plant`` may first alter it and its box."""
    verdict, began, kept = Verdict(plan), time.monotonic(), {}
    with another_world() as world, Box(world.home, world.cwd, world.env) as box:
        run = Run(world, plan)
        try:
            run.prepare()
            if plant:
                plant(run, box)
            account, report = play(run, box)
            kept = {"agent.json": asdict(account), "ccwatch.json": asdict(report)}
            verdict.differences = differences(account, report)
            verdict.faults = list(_unplayed(run)) if len(plan.names) == 1 else []
        except Exception as error:
            verdict.faults = [f"{type(error).__name__}: {error}".splitlines()[0]]
            screen = run.terminal.screen().strip() if run.terminal else ""
            kept = {"fault.txt": f"{traceback.format_exc()}\n{screen}\n"}
        if keep and (keep_all or verdict.differences or verdict.faults):
            _keep(keep, run, verdict, kept)
    verdict.seconds = time.monotonic() - began
    return verdict


def _unplayed(run):
    """Alone, a scenario must happen as written. Composed, one may cut another short."""
    yield from (f"no sign of {what}" for what, proof in run.proofs.items() if not proof())
    for name, script in run.scripts.items():
        played = len({each.step for each in run.exchanges() if each.name == name})
        if played < script.planned_replies and not run.ends_early:
            yield f"only {played} of the {script.planned_replies} replies of {name} were asked for"
    if not run.has_failing_calls:
        yield from {f"a call failed: {e[:200]}" for x in run.exchanges() for e in _errors(x.body)}


def _errors(body):
    for message in body.get("messages", []):
        blocks = message["content"] if isinstance(message["content"], list) else []
        yield from (str(block["content"]) for block in blocks if block.get("is_error"))
    for item in body.get("input", []):
        if any(error in str(item.get("output")) for error in _CODEX_ERRORS):
            yield str(item["output"])


def _keep(folder, run, verdict, files):
    shutil.rmtree(folder, ignore_errors=True)
    large = shutil.ignore_patterns("*.sock", "packages", "skills", "arg0", ".tmp", "*.sqlite*")
    try:
        shutil.copytree(run.world.home, folder / "home", symlinks=True, ignore=large)
    except shutil.Error as error:  # Sockets cannot be copied, and live files may vanish.
        files["uncopied.txt"] = f"{error}\n"
    exchanges = [
        {key: getattr(each, key) for key in ("name", "step", "started", "closing")}
        | {"reply": " ".join(f"[[{d.verb} {d.arg}]]" for d in each.reply)}
        | {"asked": (each.body.get("messages") or each.body["input"])[-2:]}
        for each in run.world.model.exchanges
    ]
    lines = [str(run.plan), shlex.join(run.command), *verdict.differences, *verdict.faults]
    files |= {"run.txt": "\n".join(lines) + "\n", "exchanges.json": exchanges}
    files["scripts.json"] = run.world.model.scripts
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content, indent=1) + "\n"
        (folder / name).write_text(text)
