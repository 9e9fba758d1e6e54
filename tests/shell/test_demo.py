def test_the_demo_shows_both_answers_and_leaves_nothing(box):
    scratch = box.home / "tmp"
    scratch.mkdir()

    done = box.run("demo", env={"TMPDIR": str(scratch)})

    assert (done.returncode, done.stderr) == (0, "")
    ends = [line for line in done.stdout.splitlines() if "done (completed)" in line]
    assert [line.split()[1] for line in ends] == ["codex", "claude"]
    assert ends[1].endswith("Uploads now back off between retries. All 42 tests pass.")
    assert '"body":"Approved"' in done.stdout
    assert (list(scratch.iterdir()), box.background(), box.state.exists()) == ([], [], False)
