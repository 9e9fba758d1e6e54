"""Prompts and steps that scenarios share."""

from __future__ import annotations

import sys
from pathlib import Path

from ..record import Run

FIRST = "Which port do we use? [[say We use port 8080.]]"
SECOND = "And for metrics? [[say Metrics are on port 9090.]]"
AFTER = "Are you still there? [[say Still here.]]"


def add_probe(run: Run) -> None:
    program = str(Path(__file__).parents[1] / "probe_mcp.py")
    run.agent.add_mcp_server("probe", [sys.executable, program, str(run.world.root / "mcp.log")])


def add_hook(run: Run, event: str, body: str, matcher: str = "") -> None:
    path = run.world.home / f"{event}.sh"
    path.write_text(body)
    run.agent.add_hook(event, f"sh {path}", matcher)
    if not run.claude:  # Codex's flag for automation that wrote its own hooks.
        run.args = ["--dangerously-bypass-hook-trust"]


def thread_id(run: Run) -> str:
    return run.agent.transcripts()[0].stem[-36:]
