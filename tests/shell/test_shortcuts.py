"""The plain forms of `signal`, `wait` and `ps` skip click, and behave as the parsed forms do."""

import sys

import pytest

WITHOUT_CLICK = (
    sys.executable,
    "-P",
    "-c",
    "import sys; sys.modules['click'] = None; from ccwatch_cli.main import main; main()",
)


def outcome(done):
    return done.returncode, done.stdout, done.stderr


def test_a_signal_is_sent_and_received_without_click(box):
    cursor = box.arm("--channel", "builds")
    assert box.run("wait", cursor, "--timeout", "0", program=WITHOUT_CLICK).returncode == 2
    assert box.run("signal", "builds", "green", program=WITHOUT_CLICK).returncode == 0
    plain = box.run("wait", cursor, program=WITHOUT_CLICK)
    assert "green" in plain.stdout
    assert outcome(plain) == outcome(box.run("wait", "resume", cursor))


def test_live_sessions_are_listed_without_click(box, claude):
    claude.launch()
    claude.announce("busy")
    claude.prompt("Mend the parser")
    assert "Mend the parser" in box.run("ps", program=WITHOUT_CLICK).stdout
    assert claude.id in box.run("ps", "--json", program=WITHOUT_CLICK).stdout


@pytest.mark.parametrize(
    ("plain", "parsed"),
    [
        (["wait", "cw1_x"], ["wait", "resume", "cw1_x"]),
        (["wait", "cw1_x", "--timeout", "soon"], ["wait", "cw1_x", "--timeout=soon"]),
        (["signal", "", "hi"], ["signal", "--", "", "hi"]),
        (["signal", "builds", "x" * 20_000], ["signal", "--", "builds", "x" * 20_000]),
    ],
    ids=["cursor", "timeout", "channel", "body"],
)
def test_bad_input_gets_the_same_error(box, plain, parsed):
    refused = box.run(*plain, program=WITHOUT_CLICK)
    assert refused.returncode == 1 and "message" in refused.stderr
    assert outcome(refused) == outcome(box.run(*parsed))
