"""Small homes that Claude Code wrote, each with the events that are right for its sessions."""

import json
import shutil
from pathlib import Path

from harness import ClaudeActor

CASES = Path(__file__).parents[1] / "cases/claude"
NAMES = sorted(path.name for path in CASES.iterdir())


def case_of(name):
    return json.loads((CASES / name / "case.json").read_text())


def transcript_of(home, session_id):
    """The start of the id is enough."""
    (path,) = home.rglob(f"{session_id}*.jsonl")
    return path


def install(name, box):
    """Copy the home, and give each session the process that it had when the files were taken."""
    shutil.copytree(CASES / name / "home", box.home, dirs_exist_ok=True)
    (box.home / ".claude/sessions").mkdir()
    case = case_of(name)
    for session_id in case["sessions"]:
        if "status" in case and not session_id.startswith("agent-"):
            ClaudeActor(box, session_id).launch(case["status"])
    return case["sessions"]


def outcomes(events):
    """Each outcome, or `background`, with the answer or the kind of the failure."""
    return [
        [
            "background" if each["kind"] == "background" else each["outcome"],
            each["failure"]["kind"] if "failure" in each else each.get("excerpt"),
        ]
        for each in events
        if each["outcome"] != "gone"
    ]
