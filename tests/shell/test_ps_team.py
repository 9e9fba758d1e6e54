"""What `ps` says of a team: who has ended and how, what is asked, and who is who."""

import subprocess
import time

import pytest
from harness import ClaudeActor
from harness.replay import Playback, asking, failed_run, replay, teammate
from providers.recorded import sessions_in
from rig.scenarios.team import SCRIPT
from shell.test_ps import blocked

from ccwatch_cli.views.failures import cause_in
from watchd.watch.overview import ended as ended_module

AGENTS = "claude", "codex"
KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10
#: What `ps` calls each of the recorded teammates. The scripted model titles all sessions alike.
HEADLINES = {"claude": "api · Demo session", "codex": "db · Fix the schema."}
#: With these a process ends in every way that the recordings have.
ENDINGS = [
    f"{agent}/{scenario}"
    for agent in AGENTS
    for scenario in """plain-headless multi-block-headless kill-mid-turn
        terminate-mid-turn-headless refusal-headless silent-end-headless subagent-headless
        background-command-headless subagent-outlives-turn-headless""".split()
]


def listed(box):
    return box.json("ps", "--json")


def test_a_run_that_was_never_seen_live_has_the_outcome_and_answer_of_done(box):
    runs = {replay(box, name).id: name for name in ENDINGS}
    runs |= {failed_run(box, agent).id: f"{agent}'s failure" for agent in AGENTS}
    result = listed(box)
    assert result["sessions"] == box.json("list", "--live", "--json")["sessions"] == []
    rows = {row["session_id"]: row for row in result["ended"]}
    assert rows.keys() == runs.keys()
    assert {row["outcome"] for row in rows.values()} >= {"completed", "failed", "interrupted"}
    for session, row in rows.items():
        [done] = box.json("wait", "on", session, "--since", "prompt")["events"]
        assert (row["state"], row["outcome"]) == ("exited", done["outcome"]), runs[session]
        assert row.get("failure", {}).get("kind") == done.get("failure", {}).get("kind")
        if row["outcome"] == "completed" and "excerpt" in done:
            assert row["last_message"] == done["excerpt"], runs[session]


@pytest.mark.parametrize("agent", AGENTS)
def test_the_table_has_the_ended_apart_with_their_answers(box, agent):
    name = f"{agent}/plain-headless"
    run, [turn] = replay(box, name), sessions_in(name)[0].turns
    live, ended = box.run("ps").stdout.split("Ended lately:")
    assert live.strip() == "No session is live."
    assert all(text in ended for text in (run.id[:8], "completed", turn["final_text"]))


def test_one_that_is_killed_after_a_long_silence_stays_until_it_is_resumed(box, agent):
    agent.skew = -3000
    agent.launch().turn("An earlier answer.").prompt()
    agent.call("sleep 9000")
    seen_at = time.time()
    assert len(listed(box)["sessions"]) == 1
    agent.kill()
    [row] = listed(box)["ended"]
    assert (row["outcome"], row.get("last_message")) == ("interrupted", None)
    assert row["since"] > time.strftime("%FT%T", time.gmtime(seen_at - 1))
    assert listed(box)["ended"] == [row]
    agent.launch()
    assert "ended" not in listed(box)


def test_nothing_is_called_ended_that_is_old_or_whose_process_is_unknown(box):
    replay(box, "claude/plain-headless", ago=1000)
    replay(box, "claude/v1.0.128-plain-headless")
    assert "ended" not in listed(box)


def test_among_too_many_the_failures_stay_and_the_rest_are_counted(box):
    failed = failed_run(box, "claude", ago=600)
    for _ in range(ended_module.MOST_SHOWN + 2):
        ClaudeActor(box, headless=True).turn()
    result = listed(box)
    assert (result["ended"][-1]["session_id"], result["ended_left_out"]) == (failed.id, 3)
    assert "3 more ended" in box.run("ps").stdout


@pytest.mark.parametrize(("agent", "lead"), [("claude", "API Error: 400 "), ("codex", "")])
def test_a_failed_turn_says_why_and_not_what_the_turn_before_said(box, agent, lead):
    teammate(box, agent, "failed")
    shown = box.run("ps").stdout
    assert "idle (failed)" in shown and "Planned." not in shown
    assert shown.endswith(f"\n  │ {lead}No such model.\n")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            'API Error: 529 {"error":{"message":"Over\\"loaded"},"id":1}',
            'API Error: 529 Over"loaded',
        ),
        ('400 {"error":{"message":"Too long."}} · Run /compact', "400 Too long. · Run /compact"),
        ('{"error":{"message":"Too long."},"id":"re…', "Too long."),
        ('{"detail": "Half a pair: \\ud800"}', "Half a pair: ?"),
        ('{"error": {"message": "It is cu…', None),
        ('No "message": "here"', None),
    ],
)
def test_only_a_whole_sentence_is_taken_from_an_apis_reply(message, cause):
    assert cause_in(message) == (cause or message)


def test_a_failure_and_an_mcp_calls_arguments_are_masked(box, claude, codex):
    codex.launch().prompt()
    codex.fail(f"No route for {KEY}")
    claude.launch("busy").prompt()
    given = {"target": {"host": "prod"}, "key": KEY}
    call = {"type": "tool_use", "id": "t1", "name": "mcp__db__run", "input": given}
    claude.record("assistant", message={"id": "m1", "role": "assistant", "content": [call]})
    claude.announce("waiting", "permission prompt")
    shown = box.run("ps").stdout
    assert "No route for [masked]" in shown and "host: prod\n  │ key: [masked]" in shown


@pytest.mark.parametrize("agent", AGENTS)
def test_a_script_and_an_mcp_call_are_whole_in_ps_wait_and_tail(box, agent):
    tail, asker = box.start("tail", "--until", "blocked"), asking(box, agent)
    call = "mcp__probe__echo\ntext: DROP TABLE orders;\nCOMMIT;\nseconds: 0"
    for checkpoint, asked in (("script", SCRIPT), ("MCP call", call)):
        asker.to(checkpoint)
        first, *rest = asked.splitlines()
        lines = "\n  │ ".join(asked.splitlines()) + "\n"
        assert lines in box.run("wait", "on", asker.id, "--until", "blocked", "--text").stderr
        assert box.run("ps").stdout.endswith(lines)
        assert listed(box)["sessions"][0]["excerpt"] == asked
        assert tail.line().endswith(f"blocked (permission)  {first}\n")
        assert [tail.line() for _ in rest] == [f"  │ {line}\n" for line in rest]


def test_tail_says_when_it_has_cut_what_is_asked(box):
    blocked(box, "cp build/part.tar /srv/releases/\n" * 99)
    tail = box.start("tail")
    assert "blocked" in tail.line()
    while (line := tail.line()).startswith("  │ c"):
        pass
    assert "`ccwatch ps` shows the whole" in line


def test_a_terminals_codes_hide_no_part_of_a_command(box):
    blocked(box, "echo \x1b]0; ; rm -rf build \x07")
    assert "␛]0; ; rm -rf build" in box.run("ps").stdout


def test_the_title_is_that_of_list_and_never_the_latest_prompt(box):
    names = {teammate(box, agent, "end").id: headline for agent, headline in HEADLINES.items()}
    names[Playback(box, "codex/two-turns-headless").to("end").id] = "Which port do we use?"
    titles = {x["session_id"]: x["title"] for x in box.json("list", "--json")["sessions"]}
    assert {row["session_id"]: row["title"] for row in listed(box)["sessions"]} == titles
    shown = box.run("ps").stdout
    assert all(each in shown for each in (*names.values(), "(fix/login)", "(fix/schema)"))
    assert all(each in box.run("list").stdout for each in names.values())
    assert "yes" not in shown and "And for metrics" not in shown


def test_a_prompt_that_is_written_after_its_turns_start_becomes_the_title(box, codex):
    with codex.launch().draft() as records:
        codex.prompt("Port it")
    *start, prompt = bytes(records).splitlines(keepends=True)
    codex.append(b"".join(start))
    assert "title" not in listed(box)["sessions"][0]
    codex.append(prompt)
    assert listed(box)["sessions"][0]["title"] == "Port it"


@pytest.mark.parametrize(
    ("source", "title"), [("user", "api · Fix it"), ("auto", "api"), ("derived", "Fix it")]
)
def test_claude_codes_name_for_a_session_is_in_its_title(box, claude, source, title):
    claude.launch(name="api", nameSource=source).turn(prompt="Fix it")
    assert f"  {title}  " in box.run("ps").stdout


def test_workers_in_worktrees_differ_by_branch_or_else_by_folder(box):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    steps = "init -q -b main", "commit -q --allow-empty -m x", "worktree add -qb fix/a ../a"
    for arguments in (*steps, "worktree add -q --detach ../b"):
        subprocess.run([*git, *arguments.split()], cwd=box.cwd, env=box.env, check=True)
    for folder in (box.cwd, box.home / "a", box.home / "b"):
        Playback(box, "codex/plain", cwd=folder).to("end")
    shown = box.run("ps").stdout
    assert all(f"{box.cwd.name} ({each})" in shown for each in ("main", "fix/a", "b"))


def test_what_is_asked_cannot_be_reordered_to_read_as_something_else(box):
    blocked(box, "ls \u202e~ fr- mr\u202c \u2067x\u2069 שלום")
    assert "ls �~ fr- mr� �x� שלום" in box.run("ps").stdout


def test_a_narrow_terminal_still_has_the_branch_and_the_answer(box, claude):
    (box.cwd / ".git").mkdir()
    (box.cwd / ".git" / "HEAD").write_text("ref: refs/heads/fix/login\n")
    claude.launch().turn("It is fixed.", "Fix the login, which fails for every second user")
    for columns, line_count in ((80, 3), (140, 2)):
        _, shown = box.on_a_terminal("ps", env={"COLUMNS": str(columns)})
        assert shown.rstrip().endswith("  app (fix/login)  It is fixed.")
        assert len(shown.splitlines()) == line_count
