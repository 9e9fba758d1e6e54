"""What a wait prints for a person, and with `--text`."""

import json

import pytest
from harness import CodexActor
from watch.scenes import ask_permission, begin, finish, leave_a_server, only

from ccwatch_cli.waiting.wait_output import print_answers

HOSTILE = "Two\r\nlines\t\x1b]0;title\x07\x9b2J é\n" * 200


@pytest.fixture
def box(warm_box):
    return warm_box


def latest(*agents):
    return "wait", "on", *(each.id for each in agents), "--since=prompt"


def cursor_in(shown):
    return shown.split()[-1]


def test_a_pipe_gets_the_whole_answer_exactly_and_nothing_else(box, agent):
    done = box.run(*latest(finish(begin(agent), HOSTILE + "End.")), "--text")
    assert (done.returncode, done.stdout) == (0, f"{HOSTILE}End.\n")
    assert all(line.startswith("warning:") for line in done.stderr.splitlines())


@pytest.mark.parametrize("options", [(), ("--text",)])
def test_no_control_code_reaches_a_terminal(box, claude, options):
    begin(claude).write({"type": "custom-title", "customTitle": "\x1b[2Jname"})
    words = *latest(finish(claude, HOSTILE)), *options
    code, shown = box.on_a_terminal(*words, env={"NO_COLOR": "1"})
    assert (code, "Two\r\nlines" in shown) == (0, True)
    assert shown.replace("\r\n", "").isprintable()
    assert ("For the whole: ccwatch wait cw1_" in shown) == (not options)


def test_the_way_to_see_a_masked_answer_gives_that_answer_again(box, claude):
    answer = "Use ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    done = box.run(*latest(finish(begin(claude), answer)), "--text")
    [hint] = [line for line in done.stderr.splitlines() if "masked" in line]
    assert done.stdout == "Use [masked]\n"
    assert box.run(*hint.partition(": ccwatch ")[2].split()).stdout == f"{answer}\n"


def test_under_all_every_answer_is_whole_and_in_the_order_of_the_targets(box):
    answers = [letter * 20_000 for letter in "abc"]
    workers = [finish(begin(CodexActor(box)), each) for each in answers]
    assert box.run(*latest(*workers), "--all", "--text").stdout.splitlines() == answers


def test_a_block_is_no_answer_and_says_how_to_wait_on(box, claude):
    call = ask_permission(begin(claude), "rm -r \x1bbuild")
    blocked = box.run("wait", "on", claude.id, "--text", "--check")
    claude.result(call, "")
    finish(claude, "Removed.")

    assert (blocked.returncode, blocked.stdout) == (4, "")
    assert f"{claude.id} needs permission: rm -r ␛build\n" in blocked.stderr
    assert box.run("wait", cursor_in(blocked.stderr), "--text").stdout == "Removed.\n"


def test_background_gives_the_answer_and_fails_the_check(box, claude):
    done = box.run(*latest(leave_a_server(claude, seconds_ago=31)), "--text", "--check")
    assert (done.returncode, done.stdout) == (4, "It is up.\n")
    assert "has left this running: make all" in done.stderr


def test_a_failure_a_timeout_a_gap_and_an_error_are_sentences(box, codex):
    cursor = box.arm(begin(codex).id)
    timeout = box.run("wait", cursor, "--text", "--timeout=0")
    codex.fail('{"error": {"message": "Out of tea"}}')
    failure = box.run("wait", cursor, "--text", "--check")
    codex.path.write_bytes(b"")
    gap = box.run("wait", cursor, "--text")
    error = box.run("wait", "on", "nobody", "--text")

    ends = timeout, failure, gap, error
    assert [(each.returncode, each.stdout) for each in ends] == [(2, ""), (4, ""), (3, ""), (1, "")]
    assert f"no event: {codex.id} is running." in timeout.stderr
    assert failure.stderr == f"{codex.id} failed (other): Out of tea\n"
    assert "were lost (truncated)" in gap.stderr
    assert error.stderr.startswith("Error: There is no session")


def test_a_signals_body_is_its_answer(box, channel):
    box.json("signal", channel, "Approved")
    done = box.run("wait", "on", "--channel", channel, "--since=start", "--text")
    assert (done.stdout, done.stderr) == ("Approved\n", "")


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"kind": "blocked", "reason": "signal", "excerpt": "ci"}, "s waits for a signal on: ci"),
        ({"kind": "blocked", "reason": "later"}, "s is blocked (later)."),
        ({"outcome": "gone"}, "s ended before any work began."),
        ({"outcome": "interrupted", "reason": "agent_gone"}, "s was interrupted (agent_gone)."),
        ({"denied": [{"tool": "Bash", "summary": "ls"}]}, "s was denied Bash: ls"),
    ],
)
def test_each_other_end_has_its_sentence(capsys, fields, sentence):
    event = {"kind": "done", "session_id": "s"} | fields
    print_answers({"status": "event", "events": [event]}, "", True)
    printed = capsys.readouterr()
    assert (printed.out, sentence in printed.err.splitlines()) == ("", True)


def test_a_process_with_no_session_is_not_said_to_have_done_nothing(capsys):
    event = {"kind": "done", "outcome": "gone", "pid": 7}
    print_answers({"status": "event", "events": [event]}, "", True)
    assert capsys.readouterr().err == "pid:7 has ended, and no session of its was found.\n"


def test_a_terminal_gets_words_and_a_way_on_unless_json_is_asked_for(box, claude):
    words = latest(finish(begin(claude), "All pass."))
    _, shown = box.on_a_terminal(*words, env={"NO_COLOR": "1"})
    assert shown.splitlines()[:2] == [f"{claude.id} is done:", "All pass."]
    assert only(json.loads(box.on_a_terminal(*words, "--json")[1]), "excerpt") == "All pass."

    claude.skew = 1
    finish(begin(claude), "Next.")
    assert box.run("wait", cursor_in(shown), "--text").stdout == "Next.\n"
    assert box.on_a_terminal("wait", "on", "nobody")[1].startswith("Error: ")
    assert box.run(*words, "--text", "--json").returncode == 64


def test_fail_fast_after_a_cursor(box, claude, codex):
    cursor = box.arm(begin(claude).id, begin(codex).id, "--all")
    codex.fail()
    assert box.json("wait", cursor, "--timeout=0", code=2)["pending"] == [claude.id]
    result = box.json("wait", cursor, "--fail-fast", "--check", code=4)
    assert (only(result, "outcome"), result["pending"]) == ("failed", [claude.id])


def test_the_result_for_a_closed_session_names_the_way_to_its_answer(engine, claude, monkeypatch):
    monkeypatch.setattr("watchd.watch.work.events._OPENING_SECONDS", 0)
    finish(begin(claude)).kill()
    result = engine.wait(engine.arm(claude.id, waits_now=True))
    assert only(result, "outcome", "reason") == ("gone", "closed")
    assert "--since prompt" in result["message"]
