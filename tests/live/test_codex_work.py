"""`done` for the real Codex, where its work is more than one plain turn."""

import subprocess

import pytest
from live.steps import PATIENCE, at_work
from watch.scenes import only

GOAL = "[[js await tools.goals__create_goal({objective: 'Win.', token_budget: 300})]]"
PATCH = '[[js await tools.apply_patch("*** Begin Patch\\n*** Add File: a\\n+a\\n*** End Patch")]]'
SPAWN = '[[tool collaboration.spawn_agent {"task_name": "slow", "message": "Go. [[gate never]]"}]]'
LEAVES_WORK = f"{PATCH} [[escalate id]] [[bg sleep 600]] {SPAWN} {GOAL} [[say Left.]]"


@pytest.mark.parametrize(
    ("command", "script", "denied"),
    [
        (["exec"], LEAVES_WORK, [{"tool": "exec_command", "summary": "id"}]),
        (["exec", "review"], "[[bg sleep 600]] [[say A race.]]", None),
        (["exec", "review"], "[[http 400]]", None),
    ],
    ids=["with leftovers", "review", "failed review"],
)
def test_a_headless_runs_done_is_its_own_result(world, box, codex, command, script, denied):
    del codex.settings["model"]
    subprocess.run(["git", "init", "-q"], cwd=world.cwd, env=world.env, check=True)
    prompt, answer = f"Go. [[gate work]] {script}", world.root / "answer"
    run = codex.spawn(*command, "-o", str(answer), prompt)
    world.requested(prompt)
    waiter = box.start("wait", box.arm(f"pid:{run.pid}", "--expect", "--until", "done"))
    world.model.gate("work").set()
    run.communicate(timeout=PATIENCE)
    (done,) = waiter.result()["events"]
    assert (done["outcome"] == "completed") == (run.returncode == 0)
    assert (done.get("excerpt", ""), done.get("denied")) == (answer.read_text(), denied)


def test_a_goal_is_one_piece_of_work_though_its_budget_ends_it_with_no_record(world, box, codex):
    del codex.settings["model"]
    turns = " [[next]] ".join(f"[[wait 0.6]] [[say Turn {number}.]]" for number in range(1, 9))
    prompt = f"Go. [[gate work]] {GOAL} {turns}"
    _, session = at_work(codex, prompt, headless=False)
    waiter = box.start("wait", box.arm(session, "--until", "done"))
    world.model.gate("work").set()
    answer = only(waiter.result(PATIENCE), "excerpt")
    last = max(each.step for each in world.model.exchanges if each.script)
    assert (answer, last > 1) == (f"Turn {last}.", True)
    history = box.json("wait", "on", session, "--until", "turn_end", "--since", "start")
    assert history["events"][-1]["excerpt"] == answer


@pytest.mark.parametrize("waiting", ["goal", "queued prompt"])
def test_so_is_that_of_a_resumed_run_that_finds_work_waiting(world, box, codex, waiting):
    del codex.settings["model"]
    codex.headless(f"Go. {GOAL * (waiting == 'goal')} [[say First.]]").communicate(timeout=PATIENCE)
    session = codex.transcripts()[0].stem[-36:]
    for _ in range(2 * (waiting != "goal")):
        codex.spawn("queue", "--thread", session, "--message", "More.").communicate()
    cursor, answer = box.arm(session, "--until", "done"), world.root / "answer"
    run = codex.headless(f"Again. {SPAWN} [[say Second.]]", "-o", str(answer), "resume", session)
    run.communicate(timeout=PATIENCE)
    assert run.returncode == 0
    assert only(box.json("wait", cursor), "outcome", "excerpt") == ("completed", answer.read_text())
