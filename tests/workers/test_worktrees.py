"""`ccwatch run --worktree`."""

import os

import psutil
import pytest
from workers.steps import started


def test_each_worker_gets_a_branch_and_a_folder_that_the_project_ignores(box, git):
    first = started(box, "--worktree", "--name", "w", cwd=box.cwd / "src")
    assert (first["worktree"], first["branch"]) == (f"{box.cwd}/.worktrees/w", "ccwatch/w")
    assert psutil.Process(first["pid"]).cwd() == f"{first['worktree']}/src"
    assert (git("status", "--porcelain"), first["warnings"]) == ("", [])
    box.json("stop", "w", "--json")

    (box.cwd / "draft").touch()
    second = started(box, "--worktree", "--name", "w")
    assert (second["branch"], os.path.isdir(first["worktree"])) == ("ccwatch/w-2", True)
    assert "uncommitted" in second["warnings"][0]


def test_a_branch_that_is_named_is_made_or_checked_out(box, git):
    git("branch", "old")
    for branch in ("old", "fix/new"):
        path = started(box, f"--worktree={branch}")["worktree"]
        assert git("-C", path, "branch", "--show-current") == branch
    for branch, says in (("main", "already"), ("a b", "cannot name")):
        assert says in box.error("run", f"--worktree={branch}", "--", "claude")["message"]
    assert sorted(os.listdir(box.cwd / ".worktrees")) == [".gitignore", "worker", "worker-2"]


@pytest.mark.parametrize(
    "work",
    [
        "",
        "touch new",
        "touch ignored.out",
        "echo x >> src/app.py",
        "git -c user.name=w -c user.email=w@example.org commit -q --allow-empty -m Work",
    ],
)
def test_a_failed_start_removes_its_worktree_only_if_that_holds_no_work(box, git, work):
    error = box.error("run", "--worktree", "--", "sh", "-c", f"{work}\nexit 1")
    is_kept = (box.cwd / ".worktrees" / "worker").exists()
    assert is_kept == bool(git("branch", "--list", "ccwatch/*")) == bool(work)
    assert ("worktree is kept" in error["message"]) == is_kept
