"""What leaves a machine, judged by a dump of the database."""

import subprocess

import pytest
from harness import ClaudeActor, CodexActor

from watchd.errors import NotFound
from watchd.hub.sharing import key_of_remote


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
