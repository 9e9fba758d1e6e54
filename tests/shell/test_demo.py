import json


def test_the_demo_hands_over_a_task_and_leaves_nothing(box):
    scratch = box.home / "tmp"
    scratch.mkdir()

    done = box.run("demo", env={"TMPDIR": str(scratch)})

    assert (done.returncode, done.stderr) == (0, "")
    steps = (step.partition("\n\n")[0] for step in done.stdout.split("\n$ ccwatch ")[1:])
    ps, _, ask, inbox, wait = (step.partition("\n")[2] for step in steps)
    assert {"claude", "running"} <= set(ps.split())
    assert ask == "One finding: refund() rounds before it converts the currency."
    assert " answered " in inbox and inbox.endswith("Review the billing change.")
    earlier = json.loads(wait)["events"][0]
    assert earlier["excerpt"] == "Uploads now back off between retries. All 42 tests pass."
    assert (list(scratch.iterdir()), box.background(), box.state.exists()) == ([], [], False)
