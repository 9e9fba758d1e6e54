"""Only ``watchd/system`` knows which system it runs on."""

import re
from pathlib import Path

import pytest

from watchd.system.sandbox import names_a_sandbox

ROOT = Path(__file__).parents[2]
DIFFERS = re.compile(
    r"""["']/proc\b|PEERCRED|sys\.platform|\.sysname|(import|from) psutil"""
    r"|platform\.system\(\)(?!})"  # A report may print it.
    r"|inotify_simple|pidfd_|os\.fsync|os\.fdatasync|system\.(linux|macos)|select\.(kqueue|epoll)"
)


def test_no_other_package_reads_proc_or_tests_the_platform():
    found = [
        f"{path.relative_to(ROOT)}: {use[0]}"
        for package in ("cli", "mcp_server", "watchd")
        for path in (ROOT / package).rglob("*.py")
        if not path.is_relative_to(ROOT / "watchd/system")
        for use in DIFFERS.finditer(path.read_text())
    ]
    assert found == []


@pytest.mark.parametrize(
    ("value", "is_geminis"),
    [("sandbox-exec", True), ("gemini-cli-sandbox-0", True), ("1", False), ("/my/sandbox", False)],
)
def test_other_programs_use_the_variable_sandbox_too(value, is_geminis):
    assert names_a_sandbox({"SANDBOX": value}) is is_geminis
