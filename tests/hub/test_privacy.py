"""What leaves a machine, judged by a dump of the database."""

import os
import subprocess

import pytest
from harness import ClaudeActor, CodexActor
from watch.scenes import begin, finish, only

from watchd.errors import NotFound
from watchd.hub.send.redaction import key_of_remote


def checkout(folder, remote):
    subprocess.run(["git", "init", "-q", folder], check=True, env={})
    subprocess.run(["git", "-C", folder, "remote", "add", "origin", remote], check=True, env={})
    return folder


def secret(number):
    return f"ghp_planted{number}x" + "Zq7" * 9


def test_a_dump_holds_no_secret_no_tool_text_and_nothing_outside_only(fleet):
    machine = fleet.machine("laptop")
    app = checkout(machine.home / "app", "https://me:plantedRemotePass@example.org/me/app.git")
    diary = checkout(machine.home / "app2", "git@example.org:me/withheldrepo.git")
    old = CodexActor(machine, cwd=app).turn(f"The key is {secret(1)}", f"Use {secret(2)}")
    private = ClaudeActor(machine, cwd=diary).launch().turn("withheld answer", "withheld prompt")
    regretted = ClaudeActor(machine, cwd=app).launch().turn("withheld by a prune")
    machine.json("prune", "--session", regretted.id, "--yes", "--json")
    machine.join(fleet.url, "--only", "~/app")
    worker = ClaudeActor(machine, cwd=app).launch("busy")
    worker.prompt("DB_PASSWORD=plantedInPrompt9 please")
    worker.record("custom-title", customTitle=f"About {secret(3)}")
    worker._reply({"type": "thinking", "thinking": "withheld reasoning"}, "tool_use")
    worker.result(worker.call("cat withheldinput"), "withheld output")
    worker.fail(f"API Error: 401 for {secret(4)}")
    worker.prompt("Again.")
    worker.fail("API Error: 500 " + "x " * 484 + f"{secret(6)} straddles the cut of a failure")
    worker.prompt("And again.")
    worker.say("x" * 290 + f" {secret(5)} straddles the cut of the last message")
    worker.call("curl -u admin:plantedInCommand https://example.org")
    worker.announce("waiting", "permission prompt")
    (app / "CLAUDE.md").write_text("withheld memory")
    private.cwd = str(app)
    private.turn("withheld after moving in")
    ClaudeActor(machine, cwd=diary).turn("withheld and new")
    machine.sync()

    dump = fleet.dump().decode()
    assert "planted" not in dump.lower() and "withheld" not in dump.lower()
    assert private.id not in dump and "app2" not in dump
    for sent in (old.id, "The key is [masked]", "curl -u admin:[masked]", "example.org/me/app"):
        assert sent in dump
    other = fleet.joined("other")
    with pytest.raises(NotFound, match="among those that the machine joined with"):
        other.armed(machine.named(private), until=["turn_end"])
    masked = other.cursor(machine.named(old), phrase="key is [masked]", since="start")
    assert other.wait(masked)["events"][0]["project_key"] == "example.org/me/app"

    assert machine.join(fleet.url)["only"] == [str(app)]
    assert machine.join(fleet.url, "--everything")["only"] == []
    machine.sync()
    assert "withheld answer" in fleet.dump().decode()


def test_what_older_rules_let_into_the_hub_is_masked_when_it_is_read(fleet):
    machine, other = fleet.joined("laptop"), fleet.joined("other")
    worker = ClaudeActor(machine).launch()
    machine.sync()
    worker.turn("walrus SLOT", "walrus SLOT")
    machine.sync()
    name, leak = machine.named(worker), "STRIPE_KEY=" + "Zq7" * 9
    cursor = other.cursor(name, until=["turn_end"], since="start")
    machine.end_background()  # Or it would send its own account again.
    for table, column, kind in (
        ("messages", "text", "text"),
        ("histories", "title", "text"),
        ("events", "event", "jsonb"),
        ("followings", "status", "jsonb"),
    ):
        changed = f"replace({column}::text, 'SLOT', '{leak}')::{kind}"
        assert fleet.sql(f"UPDATE {table} SET {column} = {changed} RETURNING 1")

    answers = [
        other.call("search", query="walrus", hub=True, reveal=True),
        other.call("list", hub=True, reveal=True),
        other.call("show", session=name),
        other.armed(name, until=["turn_end"]),
        other.wait(cursor, reveal=True),
    ]

    for answer in map(str, answers):
        assert ("[masked]" in answer, "Zq7" in answer) == (True, False), answer
    assert "Zq7" not in str(other.call("ps", hub=True))
    assert answers[-1]["events"][0]["masked"]


def use(claude, tool, is_denied=False, **given):
    call = {"type": "tool_use", "id": f"toolu_{os.urandom(8).hex()}", "name": tool, "input": given}
    claude._reply(call, "tool_use")
    text = f"Permission to use {tool} has been denied" if is_denied else "withheld output"
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
    message = {"role": "user", "content": [result | {"is_error": is_denied}]}
    outcome = {"backgroundTaskId": call["id"]} if given.get("run_in_background") else {}
    claude.record("user", message=message, toolUseResult=outcome)


def work_with_tools(claude, word):
    """Two works, whose events between them list a path, a denied call and a command."""
    claude.launch().skew = -40
    claude.write({"type": "custom-title", "customTitle": f"named {word}"})
    use(begin(claude), "Write", file_path=f"src/{word}.py", content="withheld content")
    use(claude, "Bash", is_denied=True, command=f"deploy {word}")
    use(claude, "Bash", command="ls withheld")
    finish(claude, "Edited.").skew = -35
    job = {"command": f"serve {word}", "description": f"Serves {word}", "run_in_background": True}
    use(begin(claude), "Bash", **job)
    claude.finish("It is up.")
    claude.announce("shell")
    return claude


def listed_for(machine, name):
    [done, background], _ = machine.collect(machine.cursor(name, since="start"), 2)
    [denial], [job] = done["denied"], background["background"]
    paths = [os.path.basename(each) for each in done.get("files_changed", ())]
    return [done.get("name"), *paths, denial["summary"], job["command"], job["description"]]


def test_what_done_lists_is_masked_and_what_is_pruned_is_not_listed(fleet):
    machine, other = fleet.machine("laptop"), fleet.joined("other")
    careless = work_with_tools(ClaudeActor(machine), secret(7))
    regretted = work_with_tools(ClaudeActor(machine), "withheld")
    late = work_with_tools(ClaudeActor(machine), "bluebird")
    machine.json("prune", "--session", regretted.id, "--yes", "--json")
    machine.join(fleet.url)
    machine.sync()
    assert listed_for(other, machine.named(careless)) == [
        *("named [masked]", "[masked].py", "deploy [masked]", "serve [masked]", "Serves [masked]")
    ]
    assert listed_for(other, machine.named(regretted)) == [None, "", "", ""]
    assert "deploy bluebird" in listed_for(other, machine.named(late))
    other.json("prune", "--hub", "--matching", "bluebird", "--yes", "--json")
    dump = fleet.dump().decode().lower()
    assert [word for word in ("planted", "withheld", "bluebird") if word in dump] == []


def test_a_deadlock_does_not_name_a_session_outside_only(fleet):
    machine, other = fleet.machine("laptop"), fleet.joined("other")
    machine.join(fleet.url, "--only", str(machine.cwd))
    (diary := machine.home / "diary").mkdir()
    shared, private = begin(ClaudeActor(machine)), begin(ClaudeActor(machine, cwd=diary))
    cursor = other.cursor(machine.named(shared))
    waiter = other.start("wait", cursor)
    for session, awaited in ((shared, private), (private, shared)):
        session.call("ccwatch wait")
        machine.start("wait", "on", awaited.id, "--until", "exit", env=session.env)
    reason, circle = only(waiter.result(), "reason", "excerpt")
    assert (reason, shared.id in circle, "not shared" in circle) == ("deadlock", True, True)
    assert private.id not in fleet.dump().decode()


@pytest.mark.parametrize(
    "remote",
    [
        "git@GitHub.com:me/app.git",
        "github.com:me/app",
        "ssh://git@github.com:22/me/app.git",
        "https://github.com/me/app",
        "https://github.com/me/app.git/",
        "https://token@github.com/me/app.git",
        "https://me:p@ss/w0rd@github.com/me/app.git",
        "https://me:p?ss#w0rd@github.com/me/app.git",
        "https://github.com/me/app.git?private_token=abc",
    ],
)
def test_a_project_has_one_key_however_it_was_cloned(remote):
    assert key_of_remote(remote) == "github.com/me/app"


def test_a_folder_is_no_key():
    assert [key_of_remote(each) for each in ("/srv/app.git", "../app", "file:///a")] == [None] * 3
