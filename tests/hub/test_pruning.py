"""What was pruned does not come back, judged by a dump of the database."""

from harness import ClaudeActor, CodexActor, until
from hub.test_privacy import use, work_with_tools
from watch.scenes import begin, finish


def holds(fleet, word):
    return word in fleet.dump().decode().lower()


def prune_hub(machine, matching=None, **where):
    return machine.call("prune", hub=True, matching=matching, **where, remove=True)


def texts(machine, name):
    return [each["text"] for each in machine.call("show", hub=True, session=name)["messages"]]


def test_it_stays_away_after_a_restart_a_rename_and_a_purge(fleet):
    machine = fleet.joined("a")
    busy = work_with_tools(ClaudeActor(machine), "bluebird")
    talker = ClaudeActor(machine).launch().turn("Harmless.", "Bluebird?")
    talker.turn("So " * 200 + "Bluebird.", "Next").turn("Bluebird. " + "So " * 200, "More")
    machine.sync()
    assert prune_hub(machine, "bluebird")["session_count"] == 2

    def restart():
        machine.kill_daemon()
        machine.start_daemon()

    def rename(name):
        machine.name = name
        machine.join(fleet.url)

    def purge():
        machine.run("hub", "leave", "--purge")
        assert not holds(fleet, talker.id)
        machine.join(fleet.url)

    steps = restart, lambda: finish(begin(busy), "More."), lambda: rename("b"), lambda: rename("a")
    for step in steps:
        step()
        machine.sync()
        assert not holds(fleet, "bluebird")
    fleet.sql("DELETE FROM streams WHERE name LIKE '%%@b'")
    purge()
    machine.sync()
    assert not holds(fleet, "bluebird")
    assert texts(machine, machine.named(talker)) == ["Harmless.", "Next", "More"]
    request = {"sessions": [machine.named(talker)], "since": "start", "until": ["turn_end"]}
    cursor = machine.call("arm", hub=True, **request)["cursor"]
    assert [each.get("excerpt") for each in machine.look(cursor)["events"]] == [
        *("Harmless.", None, None)
    ]


def test_it_stays_out_of_an_export_and_of_an_export_of_that(fleet):
    machine = fleet.joined("a")
    claude, codex = ClaudeActor(machine).launch(), CodexActor(machine)
    use(begin(claude), "Write", file_path=f"{claude.cwd}/bluebird.py", content="")
    use(claude, "Write", file_path=f"{claude.cwd}/spared.py", content="")
    finish(claude, "A bluebird.")
    codex.turn("A bluebird.", "Bluebird?").turn("Harmless.", "Next")
    machine.sync()
    prune_hub(machine, "bluebird")
    assert not holds(fleet, "bluebird")
    machine.run("daemon", "stop")  # So the first copy is exported before the hub has heard of it.
    copies = {}
    for agent in (claude, codex):
        name = agent.id
        for folder in ("first", "second"):
            (directory := machine.home / folder).mkdir(exist_ok=True)
            machine.run("bookmark", "save", name)
            export = "bookmark", "export", name, str(directory), "--new-id", "--json"
            name = copies[agent.provider] = machine.json(*export)["session_id"]
    machine.start_daemon()
    machine.sync()
    until(lambda: holds(fleet, "second/spared.py"), "the copy's work to end")
    assert [each for each in fleet.dump().decode().lower().splitlines() if "bluebird" in each] == []
    assert texts(machine, f"{copies['codex']}@a") == ["Next", "Harmless."]


def test_the_same_words_said_again_are_news(fleet):
    machine, other = fleet.joined("a"), fleet.joined("other")
    worker = ClaudeActor(machine).launch()
    worker.skew = -60
    worker.turn("ALL DONE").skew = 0
    machine.sync()
    prune_hub(other, session=machine.named(worker))
    cursor = other.cursor(machine.named(worker), phrase="ALL DONE", until=["phrase", "turn_end"])
    worker.turn("ALL DONE", "Again")
    assert [each["excerpt"] for each in other.collect(cursor, 2)[0]] == ["ALL DONE"] * 2
    assert texts(other, machine.named(worker)) == ["Again", "ALL DONE"]
    assert other.call("ps", hub=True)["sessions"][0]["last_message"] == "ALL DONE"


def test_pruning_a_machines_old_name_spares_what_it_sends_under_its_new_one(fleet):
    machine = fleet.joined("old")
    worker = ClaudeActor(machine).turn("One.", "First").turn("Two.", "Second")
    machine.sync()
    machine.name = "new"
    machine.join(fleet.url)
    machine.sync()
    prune_hub(machine, host="old")
    machine.call("prune", matching="second", remove=True)  # Which has all of it sent again.
    machine.sync()
    assert texts(machine, machine.named(worker)) == ["First", "One.", "Two."]


def test_what_the_first_release_prunes_stays_away_too(fleet):
    machine = fleet.joined("a")
    worker = ClaudeActor(machine).launch().turn("Harmless.").turn("Bluebird.")
    machine.sync()
    fleet.sql(
        """WITH gone AS (DELETE FROM messages WHERE text = 'Bluebird.' RETURNING session, identity)
           INSERT INTO pruned SELECT session, identity FROM gone ON CONFLICT DO NOTHING"""
    )
    machine.name = "b"
    machine.join(fleet.url)
    machine.sync()
    assert "Bluebird." not in texts(machine, machine.named(worker))
    of_b = """SELECT concat(event, status) FROM sessions JOIN events ON stream = id
              JOIN followings ON session = id WHERE host = 'b'"""
    assert "Harmless" in (stored := str(fleet.sql(of_b))) and "Bluebird" not in stored


def test_a_prune_at_home_reaches_a_session_that_is_being_followed(fleet):
    machine = fleet.joined("a")
    ClaudeActor(machine).launch().turn("Bluebird.")
    machine.sync()

    def last_message():
        return machine.call("ps", hub=True)["sessions"][0].get("last_message")

    assert last_message() == "Bluebird."
    machine.call("prune", matching="bluebird", remove=True)
    until(lambda: last_message() is None, "the last message to go")


def test_a_subagents_pruned_calls_are_not_in_its_parents_lists(fleet):
    machine = fleet.machine("a")
    parent = begin(ClaudeActor(machine).launch())
    subagent = ClaudeActor(machine, parent.id)
    subagent.path = parent.path.with_suffix("") / "subagents/agent-1.jsonl"
    parent.result(parent.call("delegate"), "Done.", status="completed", agentId="1")
    subagent.prompt()
    for name in ("bluebird", "spared"):
        use(subagent, "Write", file_path=f"src/{name}.py", content="")
        use(subagent, "Bash", is_denied=True, command=f"deploy {name}")
    subagent.finish()
    finish(parent, "Edited.")
    machine.json("prune", "--matching", "bluebird", "--yes", "--json")
    machine.join(fleet.url)
    until(lambda: holds(fleet, "src/spared.py"), "the work's end")
    assert holds(fleet, "deploy spared")
    assert [each for each in fleet.dump().decode().splitlines() if "bluebird" in each] == []


def test_a_title_goes_with_the_users_first_prompt_although_another_came_before(fleet):
    worker = ClaudeActor(machine := fleet.joined("a")).launch()
    message = {"role": "user", "content": "Review the patch."}
    worker.record("user", isMeta=True, turnOrigin="peer", origin={"kind": "peer"}, message=message)
    worker.finish("Reviewed.")
    worker.turn("Harmless.", "Bluebird?")
    machine.sync()
    shown = machine.call("show", hub=True, session=machine.named(worker))
    assert (shown["session"]["title"], shown["messages"][0]["role"]) == ("Bluebird?", "system")
    prune_hub(machine, "bluebird")
    assert not holds(fleet, "bluebird")
