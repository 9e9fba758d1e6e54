"""A running OpenCode: its queue, its jobs, its server, and what its rules allow."""

import json
import time

import pytest
from harness.opencode import OpenCodeStore
from harness.opencode_server import PASSWORD, Programs
from watch.scenes import only, quiet_state

from watchd.errors import UnsupportedCondition
from watchd.model import Caller
from watchd.providers.opencode.live.rules import Rule, rights_of, rules_in
from watchd.providers.opencode.provider import OpenCode
from watchd.providers.parts.permissions import Reach

ALLOW_ALL = Rule("*", "*", "allow")


@pytest.fixture
def store(box):
    return OpenCodeStore(box, 2)


@pytest.fixture
def programs(box, store):
    return Programs(box, store)


def claimed(store, programs):
    """A session in the middle of a command, on a server that says so."""
    session = store.session(time_suspended=int(time.time() * 1000))
    programs.answer({"session/active": {session.id: {"type": "running"}}})
    session.prompt()
    session.begin_reply("Looking.", session.call("make", status="running"))
    return session


def states(engine):
    return {row["session_id"]: row["state"] for row in engine.call("ps")["sessions"]}


def dated_back(store, seconds):
    """As if all rows so far had been written that much earlier."""
    completed = f"json_extract(data, '$.time.completed') - {seconds * 1000}"
    store.db.execute(f"UPDATE session_v2 SET time_created = time_created - {seconds * 1000}")
    store.db.execute(
        f"UPDATE session_message SET time_created = time_created - {seconds * 1000}, "
        f"data = json_replace(data, '$.time.completed', {completed})"
    )
    store.commit()


def test_a_prompt_typed_during_the_last_reply_of_version_1_is_the_same_work(engine, box):
    session = OpenCodeStore(box, 1).session()
    session.prompt()
    complete = session.row("assistant", [{"type": "text", "text": "First."}])
    session.prompt("And then?")
    complete(time={"completed": int(time.time() * 1000) + 5000}, finish="stop")
    session.finish("Second.")
    assert only(engine.wait(engine.arm(session.id, since="start")), "excerpt") == "Second."


def test_a_prompt_with_no_idle_row_before_it_is_the_same_work(engine, store):
    session = store.session()
    session.prompt()
    session.begin_reply("First.")(finish="stop")
    dated_back(store, 5)
    session.turn("And then?", "Second.")
    assert only(engine.wait(engine.arm(session.id, since="start")), "excerpt") == "Second."


@pytest.mark.parametrize(("sent", "answer"), [({"agents": []}, "Built."), ({}, "Started.")])
def test_a_background_command_holds_up_a_terminal_but_no_headless_run(engine, store, sent, answer):
    session = store.session()
    session.row("user", text="Build.", files=[], **sent)
    call = session.call("make", metadata={"status": "running", "shellID": "sh_1"})
    session.begin_reply("", call)(finish="tool-calls")
    session.finish("Started.")
    dated_back(store, 5)
    session.row("synthetic", text="It has ended.", metadata={"jobID": "sh_1"})
    session.finish("Built.")
    first = engine.wait(engine.arm(session.id, since="start"))["events"][0]
    assert (first["kind"], first["excerpt"]) == ("done", answer)


def test_a_request_for_permission_is_read_from_the_server(engine, store, programs):
    programs.server()
    session = claimed(store, programs)
    cursor = engine.arm(session.id)
    [row] = engine.call("ps")["sessions"]
    assert (row["state"], row.get("pid")) == ("running", None)  # The server is not its own.

    request = {"id": "per_1", "action": "shell", "resources": ["make install"]}
    programs.answer({f"session/{session.id}/permission": [request]})
    result = engine.wait(cursor)
    assert only(result, "kind", "reason", "excerpt") == ("blocked", "permission", "make install")
    assert quiet_state(engine.look(result["cursor"])) == "blocked"
    with pytest.raises(UnsupportedCondition, match="no terminal"):
        engine.arm(session.id, until=["exit"])


def test_a_dead_server_ends_the_turn_if_nothing_will_start_another(engine, store, programs):
    server, session = programs.server(), claimed(store, programs)
    cursor = engine.arm(session.id)
    server.close()
    assert only(engine.wait(cursor), "outcome", "reason") == ("interrupted", "agent_gone")
    assert states(engine) == {}


def test_a_turn_outlasts_its_server_while_a_terminal_is_open(engine, store, programs):
    server, session = programs.server(), claimed(store, programs)
    programs.terminal()
    cursor = engine.arm(session.id)
    server.close()
    assert quiet_state(engine.wait(cursor, 1.5)) == "running"

    programs.server()
    session.row("synthetic", text="The server restarted.", metadata={"notice": "restart"})
    session.finish("Resumed.")
    session.update(time_suspended=None)
    assert only(engine.wait(cursor), "outcome", "excerpt") == ("completed", "Resumed.")


def test_a_reply_that_a_shutdown_aborted_ends_no_turn(engine, store):
    session = store.session()
    session.prompt()
    session.begin_reply("Half")(error={"type": "aborted", "message": "Step interrupted"})
    session.row("synthetic", text="The server restarted.", metadata={"notice": "restart"})
    session.finish("Whole.")
    result = engine.wait(engine.arm(session.id, since="start", until=["turn_end"]))
    assert only(result, "outcome", "excerpt") == ("completed", "Whole.")


def test_a_private_server_is_followed_and_never_asked(engine, box, store, programs):
    programs.server("--stdio")
    session = claimed(store, programs)
    [row] = engine.call("ps")["sessions"]
    assert (row["session_id"], row["state"], row.get("pid")) == (session.id, "running", None)
    assert "private server" in row["warning"]
    assert not (box.home / "requests").exists()


def test_the_password_goes_only_to_the_process_that_wrote_it(engine, box, store, programs):
    programs.server()
    session = claimed(store, programs)
    service = box.home / ".local/state/opencode/service.json"
    service.write_text(json.dumps(json.loads(service.read_text()) | {"pid": 1 << 22}))
    said = engine.armed(session.id), engine.call("ps")
    assert PASSWORD not in json.dumps(said)
    assert not (box.home / "requests").exists()


def test_stop_interrupts_the_turn_and_spares_the_server(box, store, programs):
    server, session = programs.server(), claimed(store, programs)
    box.run("stop", session.id)
    assert f"POST /api/session/{session.id}/interrupt" in (box.home / "requests").read_text()
    assert server.running


def test_rights_on_version_2_are_those_of_the_sessions_agent(box, store, programs):
    programs.server()
    session = store.session(agent="plan")
    plan = [x._asdict() for x in (ALLOW_ALL, Rule("edit", "*", "deny"))]
    agents = [{"id": "build", "permissions": plan[:1]}, {"id": "plan", "permissions": plan}]
    programs.answer({"agent": agents})
    provider = OpenCode(str(store.path.parent))
    planner = provider.permissions.rights(session.id, time.monotonic())
    builder = provider.permissions.rights(store.session().id, time.monotonic())
    assert builder.is_unlimited and planner.mode == "agent plan"
    assert builder.excess_over(planner) and not planner.excess_over(builder)
    assert PASSWORD not in repr(provider.liveness.shared_server(session.id, time.monotonic()))


def test_a_call_names_its_session_only_below_that_sessions_server(box, store, programs):
    server, session = programs.server(), store.session()
    liveness = OpenCode(str(store.path.parent)).liveness
    caller = Caller(str(box.home), meta={"ai.opencode/sessionID": session.id})
    assert liveness.identify(caller, [1, server.pid], time.monotonic()).session_id == session.id
    assert liveness.identify(caller, [1], time.monotonic()) is None


def rights(*rules, is_auto=False, servers=()):
    given = [dict(zip(("permission", "pattern", "action"), x, strict=True)) for x in rules]
    return rights_of([ALLOW_ALL, *rules_in(given)], "build", "/app", [*servers], is_auto=is_auto)


def test_the_last_rule_about_all_of_an_action_decides():
    asks = ("bash", "*", "ask")
    assert rights().is_unlimited and rights().bypasses
    assert rights(asks, ("*", "*", "allow")).is_unlimited
    assert rights(asks, is_auto=True).is_unlimited
    assert rights(("bash", "*", "deny"), is_auto=True).reach is Reach.FOLDERS
    assert rights(asks, ("external_directory", "*", "ask")).folders == ("/app",)
    careful = rights(("*", "*", "ask"), ("bash", "git *", "allow"), ("db_query", "*", "allow"),
                     servers=["db", "web"])  # fmt: skip
    assert (careful.reach, careful.allowed) == (Reach.NOTHING, {"shell(git *)", "mcp__db"})


def test_an_exception_to_a_rule_is_more_than_the_rule():
    strict = rights(("bash", "git *", "ask"))
    lax = rights(("bash", "git *", "ask"), ("bash", "git push", "allow"))
    assert lax.excess_over(strict) and not strict.excess_over(strict)
    assert not strict.bypasses


@pytest.mark.parametrize("name", ["opencode.json", "opencode.jsonc"])
def test_install_edits_the_file_that_is_there_and_uninstall_restores_it(box, name):
    folder, text = box.home / ".config/opencode", '{\n  // Mine.\n  "model": "a/b",\n}\n'
    folder.mkdir(parents=True)
    (folder / name).write_text(text)
    box.json("install", "opencode", "--json")
    made = {str(x.relative_to(folder)) for x in folder.rglob("*") if x.is_file()}
    assert made == {name, ".npmrc", "plugins/ccwatch.js", "plugins/ccwatch/tui.js"}
    assert '"timeout": 7260000' in (folder / name).read_text()
    assert "OpenCode has ccwatch" in box.run("doctor").stdout

    box.json("uninstall", "opencode", "--json")
    assert [(x.name, x.read_text()) for x in folder.iterdir()] == [(name, text)]


@pytest.mark.parametrize(
    ("own", "asked"),
    [
        ({}, ["ask_session", "cancel_message", "delete_bookmark"]),
        ({"permission": {"ccwatch_ask_session": "allow"}}, ["cancel_message", "delete_bookmark"]),
        ({"permission": {"*_message": "deny"}}, ["ask_session", "delete_bookmark"]),
        ({"permission": "deny"}, []),
        ({"tools": {"ccwatch*": False}}, []),
        ({"permissions": [{"action": "*", "resource": "*", "effect": "deny"}]}, []),
    ],
)
def test_install_has_it_ask_about_the_unapproved_tools_that_have_no_rule(box, own, asked):
    (path := box.home / ".config/opencode/opencode.json").parent.mkdir(parents=True)
    path.write_text(text := json.dumps(own))
    box.json("install", "opencode", "--json")
    rules = json.loads(path.read_text()).get("permission")
    added = [x for x in rules if rules[x] == "ask"] if isinstance(rules, dict) else []
    assert added == [f"ccwatch_{tool}" for tool in asked]
    assert "already installed" in box.run("install", "opencode").stdout

    box.json("uninstall", "opencode", "--json")
    assert path.read_text() == text


def test_the_users_own_settings_for_npm_stay(box):
    (path := box.home / ".config/opencode/.npmrc").parent.mkdir(parents=True)
    path.write_text("fund=false\n")
    assert ".npmrc" not in box.run("install", "opencode").stdout
    box.json("uninstall", "opencode", "--json")
    assert path.read_text() == "fund=false\n"
