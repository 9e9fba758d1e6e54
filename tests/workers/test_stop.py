"""`ccwatch stop`."""

import time

from harness import CodexActor, until
from harness.app_server import AppServer
from harness.workers import Worker
from msgspec.structs import replace
from watch.scenes import only
from workers.steps import NEVER, children_of, has_ended, started

from watchd.store.workers import WorkerStore


def test_a_session_is_ended_gently_and_a_second_stop_does_no_harm(box, agent):
    agent.launch().turn()
    result = box.json("stop", agent.id, "--json")
    assert (result["pids"], result["forced"]) == ([agent.process.pid], False)
    assert agent.process.wait() == -15
    assert box.run("stop", agent.id).stdout == f"{agent.id} is not running.\n"


def test_one_that_will_not_end_is_killed_with_its_script_and_its_commands(box):
    script = f"claude -p 'stubborn {NEVER}'; touch went-on"
    shell = started(box, "--name", "w", command=("sh", "-c"), prompt=script)["pid"]
    (agent,) = children_of(shell)
    (command,) = children_of(agent)
    result = box.json("stop", "w", "--json")
    assert (result["pids"], result["forced"]) == ([shell, agent], True)
    until(lambda: has_ended(command), "its command's end")
    assert only(box.json("wait", "w"), "outcome") == "interrupted"
    assert not (box.cwd / "went-on").exists()


def test_a_later_process_with_the_same_id_is_left_alone(box):
    pid = started(box, "--name", "w", "--timeout", "0", command=["sleep"], prompt="3600")["pid"]
    store = WorkerStore(str(box.state / "workers"))
    store.put(replace(store.named("w"), started_at=time.time() - 3600))
    assert box.json("stop", "w", "--json")["status"] == "not_running"
    assert box.error("stop", f"pid:{pid}")["error"] == "not_found"
    assert not has_ended(pid)


def test_a_shared_server_is_asked_to_interrupt_and_is_never_ended(box, codex):
    codex.command = ["sh", "-c", "while sleep 1; do :; done", "app-server"]
    codex.launch(also=(other := CodexActor(box)))
    for thread in (codex, other):
        thread.prompt()
    assert [row.get("pid") for row in box.json("ps", "--json")["sessions"]] == [None, None]
    assert "may go on in a server" in box.error("stop", codex.id)["message"]
    server = AppServer(codex)
    assert box.json("stop", codex.id, "--json")["status"] == "interrupted"
    until(lambda: "turn/interrupt" in server.asked, "the request")
    assert "has been stopped" in box.error("ask", codex.id, "Go on.")["message"]
    assert box.error("stop", f"pid:{codex.process.pid}")["error"] == "not_allowed"
    assert codex.process.poll() is None


def test_a_stopped_thread_has_ended_although_its_server_still_holds_it(box, codex):
    def listed():
        ps = box.json("ps", "--json")
        lists = (
            ps["sessions"],
            box.json("list", "--live", "--json")["sessions"],
            ps.get("ended", []),
        )
        return [[row["session_id"] for row in rows] for rows in lists]

    codex.command = ["sh", "-c", "while sleep 1; do :; done", "app-server"]
    codex.skew = -5
    codex.launch().turn()
    assert listed() == [[codex.id], [codex.id], []]
    WorkerStore(str(box.state / "workers")).note_stop(codex.id)
    assert listed() == [[], [], [codex.id]]
    codex.skew = 5
    codex.turn()  # Another client of the server has taken it up.
    assert listed() == [[codex.id], [codex.id], []]


def test_a_terminal_is_not_ended_for_a_session_that_it_has_left(box, codex):
    codex.turn().launch(also=(present := CodexActor(box)))
    until(lambda: present.turn().path.stat().st_mtime > codex.path.stat().st_mtime, "a later time")
    assert box.error("stop", codex.id)["error"] == "ambiguous"
    assert box.json("stop", present.id, "--json")["pids"] == [codex.process.pid]


def test_a_subagent_does_not_end_its_parent(box, codex):
    codex.turn().launch(also=(subagent := CodexActor(box)))
    subagent.describe(source={"subagent": {"thread_spawn": {"parent_thread_id": codex.id}}})
    subagent.prompt()
    assert f"Name {codex.id}" in box.error("stop", subagent.id)["message"]
    assert codex.process.poll() is None


def test_an_agent_that_announces_no_process_is_found_by_its_prompt(box):
    mine, other = (Worker(box, "gemini", f"Do task {x}").start_child().begin() for x in "ab")
    pids = box.json("stop", mine.session.id, "--json")["pids"]
    assert (len(pids), pids[0]) == (2, mine.process.pid)
    assert other.process.poll() is None
