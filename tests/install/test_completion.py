import os

import pytest
from harness.box import CCWATCH

PRESS_TAB = """
eval "$(ccwatch completion bash)"
COMP_WORDS=(ccwatch "$@") COMP_CWORD=$#
_ccwatch_completion ccwatch
echo "${COMPREPLY[*]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("unin", "uninstall"),
        ("install cl", "claude claude-desktop"),
        ("wait arm --exp", "--expect"),
    ],
)
def test_bash_completes(box, typed, offered):
    path = {"PATH": f"{os.path.dirname(CCWATCH)}:{box.env['PATH']}"}

    bash = box.start_program(["bash", "--norc", "-c", PRESS_TAB, "bash", *typed.split()], env=path)

    assert bash.line() == f"{offered}\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(desk, shell):
    assert f"_CCWATCH_COMPLETE={shell}_complete" in desk.run("completion", shell).out
