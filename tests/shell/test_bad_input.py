import pytest
from harness import ClaudeActor
from harness.conditions import NO_DAEMON, forbidden, obey_permissions

from watchd import __version__

NO_SUCH_ID = "0f0f0f0f-0000-4000-8000-000000000000"


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (["wait", "amr"], "cursor_invalid", "ccwatch wait arm"),
        (["wait", "on", NO_SUCH_ID], "not_found", "--expect"),
        (["wait", "arm", "nobody"], "not_found", "ccwatch ps"),
        (["wait", "arm", ""], "invalid_argument", "variable"),
        (["wait", "arm"], "invalid_argument", "Name a session or a channel"),
        (["wait", "arm", "x", "--signal"], "invalid_argument", "needs a channel"),
        (["wait", "arm", "x", "--until", "idel"], "invalid_argument", "Did you mean idle?"),
        (["wait", "arm", "--channel=a", "--until=idle"], "unsupported_condition", "Add a session"),
        (["wait", "on", "--channel=a", "--timeout=soon"], "invalid_argument", "1h30m"),
        (["signal", "a", "x" * 16385], "invalid_argument", "Write it to a file"),
        (["signal", "a", "caf\udce9"], "invalid_argument", "UTF-8"),
    ],
)
def test_bad_input_gets_its_error_and_a_next_step(warm_box, arguments, code, advice):
    error = warm_box.error(*arguments)
    assert error["error"] == code
    assert advice in error["message"]


def test_an_oversized_body_on_standard_input_is_refused_without_reading_it_all(warm_box):
    sender = warm_box.start("signal", "a", "-")
    sender.process.stdin.write("é".encode() * 10_000)
    sender.process.stdin.flush()
    assert sender.code() == 1
    assert b"over 16 KiB" in sender.process.stderr.read()


def test_a_reused_key_is_a_conflict(warm_box, channel):
    warm_box.json("signal", channel, "one", "--key", "k")
    assert warm_box.error("signal", channel, "two", "--key", "k")["error"] == "idempotency_conflict"


def test_a_cursor_with_one_wrong_character_is_invalid(warm_box):
    cursor = warm_box.arm("--mint-channel")
    mistyped = cursor[:20] + ("B" if cursor[20] == "A" else "A") + cursor[21:]
    error = warm_box.error("wait", mistyped)
    assert error["error"] == "cursor_invalid"
    assert "Copy it again" in error["message"]


def test_an_unreadable_folder_is_named_and_is_no_gap(box, engine):
    claude = ClaudeActor(box).turn()
    cursor = engine.arm(claude.id)
    confined = {"env": NO_DAEMON, "preexec_fn": obey_permissions}
    with forbidden([claude.path.parent], 0o777):
        errors = [box.error("wait", *each, **confined) for each in (["arm", claude.id], [cursor])]
    for error in errors:
        assert error["error"] == "unavailable"
        assert str(claude.path.parent) in error["message"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["wiat"],
        ["signal", "a"],
        ["wait", "arm", "--since=then"],
        ["wait", "cw1_", "--through-gaps"],
    ],
)
def test_bad_usage_exits_64(box, arguments):
    done = box.run(*arguments)
    assert (done.returncode, done.stdout) == (64, "")
    assert "--help" in done.stderr


def test_the_version_needs_no_daemon(box):
    assert box.run("--version").stdout == f"ccwatch {__version__}\n"
    assert not box.state.exists()
