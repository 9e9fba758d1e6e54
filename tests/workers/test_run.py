"""`ccwatch run`, with a stand-in for the agent."""

import json
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from harness import until
from watch.scenes import only
from workers.steps import NEVER, has_ended, started

import watchd
from watchd.client.connection import Connection
from watchd.errors import NotAllowed, NotFound
from watchd.messages import senders
from watchd.settings.paths import Home
from watchd.store.workers import KEPT_SECONDS, WorkerStore
from watchd.workers.recorder import MAX_LOG_BYTES

SECRET = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dF3hJ5"


def test_it_gives_the_answer_and_passes_on_a_piped_prompt(box):
    done = box.run("run", "--text", "--check", "--", "claude", "-p", input=b"the piped task")
    assert (done.returncode, done.stdout) == (0, "Did: the piped task\n")
    log = Path(done.stderr.rpartition("Its log: ")[2].strip())
    until(lambda: log.read_text() == "Did: the piped task\n", "its output")
    assert log.stat().st_mode & 0o077 == 0


def test_a_name_is_that_of_the_session_and_of_the_watch(box):
    gate = box.home / "gate"
    first = started(box, "--name", "fixer", prompt=f"after:{gate}")
    (row,) = box.json("ps", "--json")["sessions"]
    assert (row["name"], row["pid"], row["session_id"]) == (
        ("fixer", first["pid"], first["session_id"])
    )
    assert all("  fixer · after:" in box.run(each).stdout for each in ("ps", "list"))
    assert "ccwatch stop fixer" in box.error("run", "--name", "fixer", "--", "claude")["message"]
    by_session = box.arm("fixer")
    gate.touch()
    for watch in ("fixer", by_session):
        assert only(box.json("wait", watch), "name", "excerpt") == ("fixer", f"Did: after:{gate}")
    until(lambda: has_ended(first["pid"]), "its end")
    assert box.json("show", "fixer", "--json")["session"]["session_id"] == first["session_id"]

    second = started(box, "--name", "fixer", prompt="again")
    assert only(box.json("wait", "fixer"), "session_id") == second["session_id"]
    assert only(box.json("wait", first["cursor"]), "name") is None


@pytest.mark.parametrize("options", [[], ["--no-wait"], ["--until", "turn_end"]])
def test_a_worker_that_fails_to_start_gives_its_exit_code_and_last_lines(box, options):
    script = f"seq 100; echo 'bad key {SECRET}' >&2; exit 7"
    error = box.error("run", *options, "--", "sh", "-c", script)
    assert (error["error"], error["exit_code"]) == ("not_found", 7)
    lines = error["last_lines"].splitlines()
    assert (len(lines), lines[-2], lines[-1][:7]) == (20, "100", "bad key")
    assert SECRET[4:] not in json.dumps(error)


def test_so_does_one_that_fails_after_run_has_returned_and_its_log_is_capped(box):
    script = "until [ -e go ]; do sleep 0.05; done; seq 900000; exit 3"
    worker = started(box, "--name", "late", "--timeout", "0", prompt=script, command=("sh", "-c"))
    assert "session_id" not in worker
    assert "no session so far" in box.error("show", "late")["message"]
    (box.cwd / "go").touch()
    assert box.error("wait", "late")["exit_code"] == 3
    log = Path(worker["log"]).read_bytes()
    notice, *numbers = log.splitlines()
    assert MAX_LOG_BYTES / 4 < len(log) <= MAX_LOG_BYTES and b"dropped" in notice
    assert list(map(int, numbers)) == list(range(int(numbers[0]), 900_001))


def test_the_worker_gets_its_command_unchanged_and_cannot_speak_as_its_lead(box, claude):
    kept = {"API_KEY": "k", "CLAUDE_CODE_CHILD_SESSION": "1"}
    lead = claude.env | {"CLAUDE_CODE_MESSAGING_TOKEN": "t"}
    prompt = f"{NEVER} $(touch owned) 'é\""
    worker = psutil.Process(started(box, prompt=prompt, env=lead | kept)["pid"])
    environment = worker.environ()
    assert worker.cmdline()[2:] == ["-p", prompt]
    assert kept.items() <= environment.items() and environment.keys().isdisjoint(lead)
    assert environment["CCWATCH_LEAD"] == claude.id
    assert "CCWATCH_LEAD" not in psutil.Process(started(box)["pid"]).environ()


def test_what_an_agent_starts_does_not_pass_for_a_person(engine):
    scope = engine.local.portal.call(engine.local.service.known_scope)
    sender = senders._detached({"CCWATCH_LEAD": "?"}, scope, time.monotonic())
    assert (sender.is_person, sender.rights) == (False, None)


@pytest.mark.parametrize("has_session", [True, False])
def test_ctrl_c_ends_only_the_wait(box, has_session):
    delay = "" if has_session else "until [ -e go ]; do sleep 0.05; done; "
    command = "run", "--name", "w", "--", "sh", "-c", f"{delay}exec claude -p after:go"
    run = box.start(*command, start_new_session=True)
    if has_session:
        box.await_waits(1)
    else:  # It has looked for the session, which it does only once it has the cursor.
        until(lambda: box.json("wait", "list", "--json")["watches"], "the watch")
        assert "no session so far" in box.error("show", "w")["message"]
    os.killpg(run.pid, signal.SIGINT)
    result = run.result()
    assert (result["status"], run.code()) == ("waiting", 130)
    (box.cwd / "go").touch()
    assert only(box.json("wait", result["cursor"]), "excerpt") == "Did: after:go"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--name", "self"], "cannot name a worker"),
        (["--name", "../up"], "cannot name a worker"),
        (["--name", "abc123"], "cannot name a worker"),
        (["--until", "dome"], "Did you mean done"),
        (["--timeout", "soon"], "timeout"),
        (["--worktree"], "not a git repository"),
        (["--worktree="], "branch is empty"),
    ],
)
def test_a_mistake_starts_nothing(box, arguments, says):
    assert says in box.error("run", *arguments, "--", "touch", "ran")["message"]
    assert os.listdir(box.cwd) == []


def test_the_command_must_follow_two_dashes_and_exist(box):
    for arguments in (["claude", "-p"], ["stray", "--", "claude"], ["--"]):
        assert box.run("run", *arguments).returncode == 64
    assert "no program" in box.error("run", "--", "claude -p task")["message"]


def test_a_sandbox_can_start_no_terminal_and_stop_no_session(box, claude):
    claude.launch().turn()
    sandbox = {"CODEX_SANDBOX": "seatbelt"}
    for arguments in (["run", "--terminal", "--", "claude"], ["stop", claude.id]):
        assert box.error(*arguments, env=sandbox)["error"] == "not_allowed"
    assert claude.process.poll() is None


def test_the_daemon_starts_nothing_for_a_client(box):
    box.run("daemon", "start")
    caller = {"home": str(box.home), "cwd": str(box.cwd)}
    with closing(Connection(Home(box.state))) as daemon, pytest.raises(NotAllowed):
        daemon.call(caller, "run", {"command": ["touch", "ran"]})
    assert os.listdir(box.cwd) == []


def test_old_workers_are_forgotten_unless_they_still_run(box):
    ended, running = started(box, prompt="quick"), started(box)
    until(lambda: has_ended(ended["pid"]), "its end")
    WorkerStore(str(box.state / "workers")).prune(time.time() + KEPT_SECONDS + 60)
    assert [os.path.exists(each["log"]) for each in (ended, running)] == [False, True]


async def test_python_runs_waits_and_stops(box, monkeypatch):
    monkeypatch.setenv("PATH", box.env["PATH"])
    with watchd.connect() as client:
        result = client.run(["claude", "-p"], input="the task", cwd=box.cwd, timeout=60)
        assert only(result, "session_id", "excerpt") == (result["session_id"], "Did: the task")
        with pytest.raises(NotFound) as caught:
            client.run(["false"], cwd=box.cwd)
        assert caught.value.details["exit_code"] == 1
    async with watchd.aconnect() as client:
        worker = await client.run(["claude", "-p", NEVER], name="w", cwd=box.cwd, wait=False)
        assert (await client.stop("w"))["pids"] == [worker["pid"]]
        assert only(await client.wait(worker, 60), "outcome") == "interrupted"


def test_a_piped_worker_that_ends_before_the_first_look_gives_its_answer(box):
    late = (
        "import sys, psutil; from ccwatch_cli.main import main; from harness import until\n"
        "from harness.box import is_running; from watchd.workers.starting import WorkerStart\n"
        "def begin(*given, true=WorkerStart.begin):\n"
        "    process = psutil.Process((worker := true(*given)).pid)\n"
        "    until(lambda: not is_running(process), 'its end')\n"
        "    return worker\n"
        "WorkerStart.begin = begin; sys.exit(main())"
    )
    program, env = (sys.executable, "-c", late), {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = box.run("run", "--text", "--", "claude", "-p", input=b"a task", program=program, env=env)
    assert (done.returncode, done.stdout) == (0, "Did: a task\n"), done.stderr
