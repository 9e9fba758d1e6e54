"""Uses a home until every store holds something, and says what to ask of it later."""

import math
import sqlite3
import subprocess
from contextlib import closing
from unittest.mock import patch
from uuid import uuid4

import anyio
from harness import ClaudeActor, CodexActor, until, works
from harness.conditions import NO_DAEMON
from harness.receiver import Receiver
from harness.sleeper import Sleeper
from harness.web import Site
from providers.samples import Sample
from release.kept import COMMAND, SLEEPER

from watchd.model import Condition
from watchd.watch.cursor import (
    AnswerTarget,
    Cursors,
    ExpectedTarget,
    HubTarget,
    PageProgress,
    Process,
    SessionTarget,
    Watch,
    Work,
    bits_of,
    pack_id,
)

#: A hub's stores are not in a home, so its cursor is made from this and compared with it.
HUB_WATCH = Watch(
    id=b"hub!",
    conditions=bits_of({Condition.IDLE, Condition.SIGNAL}),
    targets=(
        HubTarget(
            name=f"{SLEEPER}@laptop",
            store=b"base",
            stream=7,
            after=41,
            causes={bits_of({Condition.IDLE}): b"cause"},
        ),
        HubTarget(name="hub:deploy"),
    ),
)

_PROCESS = Process(pid=7, started_by=8, namespace=9, ended_at=10.5, writers=(Process(11, 12),))
#: These fields hold what lasts only while processes live, so this too is only decoded.
WATCH_IN_MID_WORK = Watch(
    id=b"work",
    conditions=bits_of({Condition.DONE}),
    targets=(
        SessionTarget(
            provider="claude",
            packed_id=pack_id(SLEEPER),
            work=Work(
                since=1.5,
                is_open=True,
                holder=Process(2, 3),
                gone_from=4,
                background_due=True,
                moved_from=(b"earlier",),
            ),
            process=_PROCESS,
            unwritten=True,
            already=(b"state",),
            predecessor=pack_id("earlier"),
        ),
        ExpectedTarget("pid", b"/app", armed_at=5.5, from_start=True, dialog=b"trust", gone=True),
        HubTarget(
            name=f"{SLEEPER}@laptop",
            since=6.5,
            skips_before=7.5,
            gone_from=8,
            background_reported=True,
            ended=b"ended",
            already=(b"state",),
            predecessor=b"earlier",
        ),
    ),
    ignore_background=True,
    fail_fast=True,
    failures=(b"fault",),
    former=(b"moved",),
    paging=PageProgress(check=b"pages", events=2, characters=3, full=True),
)
WATCH_ON_MESSAGES = Watch(
    id=b"asks",
    conditions=bits_of({Condition.DONE}),
    targets=(
        SessionTarget("claude", pack_id(SLEEPER), message="msg_000000000001", message_taken=True),
        AnswerTarget("msg_000000000002", {bits_of({Condition.BLOCKED}): b"cause"}),
    ),
    questions=(b"asked",),
)

_HOUR = 3600
_TURN_END = "--until", "turn_end"
_CENTURY = 100 * 365 * 24 * _HOUR
_RECORDINGS = """amp/constructed-legacy-file antigravity/constructed-cli copilot/two-turns-tool
cursor/constructed-cli-store cursor/constructed-rewrite gemini/two-turns-tool
opencode/v2-two-turns-tool pi/two-turns-tool""".split()
_SETTINGS = """\
[daemon]
idle_exit = "10m"

[resume.flags]
claude = ["--model", "opus"]

[agents.mine]
sessions = ["~/mine/*.jsonl"]
end_field = "done"
"""
_EXITS = {"event": 0, "waiting": 2, "gap": 3}


async def _long_form(watch):
    with patch("watchd.watch.cursor.MAX_CHARACTERS", math.inf):
        return await Cursors(None).write(watch)


class History:
    def __init__(self, box):
        self.box = box
        self.cursors = {}
        self.questions = []
        #: For each question, the exit code and the texts that its answer must have.
        self.expected = []

    def make(self):
        self.box.state.mkdir(mode=0o700)
        (self.box.state / "config.toml").write_text(_SETTINGS)
        # Asked first, since a wait has its watch remembered again.
        self._ask("wait", "list", "--json", has=["the build", "alarm"])
        self._other_agents()
        self._channels()
        self._sessions()
        self._works()
        self._several_targets()
        self._expected_sessions()
        self._index_and_library()
        self._messages()
        self._workers()
        self._wakes()
        self._set_up()
        self._further_use()
        self.cursors["a hub's"] = anyio.run(Cursors(None).write, HUB_WATCH)
        self.cursors["work in every state"] = anyio.run(_long_form, WATCH_IN_MID_WORK)
        self.cursors["messages"] = anyio.run(_long_form, WATCH_ON_MESSAGES)

    def outlast_expiry(self):
        """Such rows expire, and these must do for every later test."""
        for file, table, column in (
            ("signals/signals.db", "signals", "at"),
            ("state.db", "handles", "used_at"),
            ("state.db", "watches", "used_at"),
            ("state.db", "wakes", "deadline"),
            ("state.db", "messages", "changed_at"),
        ):
            with closing(sqlite3.connect(self.box.state / file)) as database, database:
                database.execute(f"UPDATE {table} SET {column} = {column} + {_CENTURY}")

    def _other_agents(self):
        """Each provider has a position of its own kind."""
        samples = {name: Sample(name) for name in _RECORDINGS}
        for sample in samples.values():
            sample.lay_out(self.box)
        for name, sample in samples.items():
            session = sample.sessions[0]
            cursor = self.box.arm(session["id"], "--until", "message", "--since", "prompt")
            self._keep(name, cursor, "event", session["turns"][-1]["messages"][-1].split("\n")[0])

        log = self.box.home / "mine/chat.jsonl"
        log.parent.mkdir()
        line = '{"role":"assistant","text":"%s","timestamp":"2026-12-01T10:00:00Z","done":true}\n'
        log.write_text(line % "Mine, before.")
        self._keep("a user's own agent", self.box.arm(log, *_TURN_END), "event", "Mine, after.")
        cursor = self._after(log, "--until", "message,turn_end", "--since", "start", "--all")
        self._keep("part of a record", cursor, "event", "Mine, before.")
        log.write_text(line % "Mine, before." + line % "Mine, after.")

    def _channels(self):
        self._keep("a channel with no store", self.box.arm("--channel", "ci"), "event", "Red")
        self._do("signal", "ci", "Red", "--key", "first")
        cursor = self.box.arm("--channel", "ci", "--name", "the build")
        self._keep("a channel", cursor, "event", "Grün")
        self._do("signal", "ci", "Grün", "--from", self._actor().turn().id)
        self._ask("signal", "ci", "Red", "--key", "first", has=["'duplicate': True"])
        self._ask("signal", "ci", "Blue", "--key", "first", code=1, has=["idempotency_conflict"])

    def _sessions(self):
        for kind in (ClaudeActor, CodexActor):
            agent = self._actor(kind).turn("Earlier.")
            self._keep(
                kind.provider, self.box.arm(agent.id, *_TURN_END), "event", "Later.", "failure"
            )
            cursor = self.box.arm(agent.id, "--phrase", "Lat", "--stalled", "90s")
            self._keep(f"{kind.provider}, phrase and stall", cursor, "event", "'phrase'")
            agent.turn("Later.").prompt()
            agent.fail()

        agent = self._actor(CodexActor).turn("Before the rewind.")
        self._keep(
            "before a new rollout", self.box.arm(agent.id, *_TURN_END), "event", "After the rewind."
        )
        agent.new_rollout()
        agent.turn("After the rewind.")

        agent = self._actor().turn()
        self._keep("a reported state", self._after(agent.id, "--until", "idle"), "waiting")

        agent = self._actor(headless=True).turn()
        self._keep(
            "an inferred end", self._after(agent.id, *_TURN_END, "--since", "prompt"), "waiting"
        )

        agent = self._actor().turn()
        cursor = self.box.arm(agent.id, *_TURN_END)
        agent.path.unlink()
        self._keep("a gap", cursor, "gap", "deleted")
        after = self.box.json("wait", cursor, "--timeout", "0", code=3)["cursor"]
        self._keep("a reported deletion", after, "waiting")

        agent = self._actor(root=self.box.home / "elsewhere").turn()
        self._keep(
            "a path", self.box.arm(agent.path, *_TURN_END), "event", "From afar.", "truncated"
        )
        agent.turn("From afar. " * 200)

    def _works(self):
        agent = self._actor().turn("Earlier.")
        self._keep("the next work", self.box.arm(agent.id), "event", "Next.", "'done'")
        agent.skew = 0
        agent.prompt()
        works.start_job(agent, "subagent", "1")
        works.end_turn(agent, "It is on its way.", ["subagent"])
        self._keep("open work", self.box.arm(agent.id), "event", "Next.")
        works.notify(agent, "subagent", "1")
        agent.finish("Next.")

    def _several_targets(self):
        team = [self._actor(CodexActor).turn() for _ in range(5)]
        ids = [agent.id for agent in team]
        self._keep("a handle", self.box.arm(*ids, "--all"), "event", "Worker 4.")
        nowhere = NO_DAEMON | {"CCWATCH_HOME": "/dev/null/state"}
        self._keep("the long form", self.box.arm(*ids, env=nowhere), "event", "Worker 4.")
        assert len(self.cursors["a handle"]) < 40 and len(self.cursors["the long form"]) > 200
        cursor = self.box.arm(ids[0], "--channel", "silent", "--all")
        self._keep("a session and a channel", cursor, "waiting", "pending")
        for number, agent in enumerate(team):
            agent.turn(f"Worker {number}.")

    def _expected_sessions(self):
        session_id = str(uuid4())
        self._keep("an expected id", self.box.arm(session_id, "--expect"), "event", "By id.")
        ClaudeActor(self.box, session_id).turn("By id.")

        (folder := self.box.home / "next").mkdir()
        self._keep("an expected cwd", self.box.arm(f"cwd:{folder}", "--expect"), "event", "By cwd.")
        CodexActor(self.box, cwd=folder).turn("By cwd.")

        (folder := self.box.home / "worker").mkdir()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=folder, env={}) as worker:
            cursor = self.box.arm(f"pid:{worker.pid}", "--expect")
            self._keep("an expected pid", cursor, "event", "By pid.")
            CodexActor(self.box, cwd=folder, headless=True).turn("By pid.")

    def _index_and_library(self):
        (self.box.cwd / "CLAUDE.md").write_text("# Deploys\n\nThe lighthouse is on port 8443.\n")
        agent = self._actor()
        agent.prompt("Mend the parser.")
        agent.result(agent.call("make check"), "walrus.c:7: overflow")
        agent.finish("The café parser is mended. 修正しました")
        agent.turn("The password is marzipan.")
        saved, forgotten, dropped = (
            self._actor(CodexActor).turn(f"The {word} is here.")
            for word in ("heirloom", "keepsake", "trinket")
        )
        anchor = self._do("anchor", "new", "parser", "--session", agent.id, "--json")["anchor"]
        self._do("anchor", "new", "--json")
        for each in (agent, saved, dropped):
            self._do("bookmark", "save", each.id, "--tag", "kept", "--summary", "Mine", "--json")
        self._do("bookmark", "delete", dropped.id, "--json")
        secretive = self._actor().turn("Use DB_PASSWORD=Xk39fLq0vTz8 there.")
        shortened = self._actor().turn("First.")
        older_copy = shortened.path.read_bytes()
        shortened.turn("The gazelle came later.")
        self._do("sync", "--json")
        shortened.path.write_bytes(older_copy)
        self._do("sync", "--json")
        self._do("prune", "--matching", "marzipan", "--yes", "--json")
        for each in (saved, forgotten, dropped):
            each.path.unlink()

        self._ask("search", "keepsake", "--json", has=[forgotten.id, "transcript_gone"])
        self._ask("search", "cafe 修正", "--json", has=[agent.id])
        self._ask("search", "walrus", "--in", "tools", "--json", has=[agent.id])
        self._ask("recall", "lighthouse", "--json", has=["8443"])
        self._ask("show", shortened.id, "--json", has=["'kept': True", "gazelle"])
        self._ask("search", "gazelle", "--json", has=[shortened.id])
        self._ask("wait", "on", secretive.id, "--since", "start", has=["'masked': True"])
        self._ask("list", "--limit", "100", "--json", has=[forgotten.id])
        self._ask("show", anchor, "--tools", "--json", has=["walrus"])
        self._ask("anchor", "list", "--json", has=[anchor])
        self._ask("bookmark", "list", "--json", has=[saved.id, "Mine"])
        self._ask("bookmark", "show", saved.id, "--json", has=["kept"])
        self._ask("resume", agent.id, "--json", has=["opus"])
        self._ask("sync", "--force", "--json", exact=False)
        self._ask("search", "marzipan", "--json", has=["'sessions': []"])
        self._ask("bookmark", "restore", saved.id, "--json")
        self._ask("wait", "on", saved.id, "--since", "start", "--timeout", "0", has=["heirloom"])
        self._ask("bookmark", "save", dropped.id, "--json", exact=False)
        self._ask("bookmark", "export", agent.id, "../next", "--new-id", "--json", exact=False)
        self._ask("bookmark", "delete", saved.id, "--purge", "--json", exact=False)
        self._ask("prune", "--matching", "keepsake", "--json", exact=False)

    def _messages(self):
        receiver = Receiver(self.box, name="receiver")

        def send(text, *options):
            return self._do("ask", receiver.actor.id, text, "--no-wait", "--json", *options)

        def await_status(asked, status):
            entry = "inbox", asked["message_id"], "--json"
            until(lambda: self._do(*entry)["status"] == status, f"the status {status}")

        answered = send("Review the parser.", "--key", "review")
        receiver.take()
        await_status(answered, "delivered")
        cancelled = send("Never mind.")
        self._do("inbox", cancelled["message_id"], "--cancel", "--json")
        receiver.finish("The parser is sound.")
        await_status(answered, "answered")
        receiver.begin()
        failed = send("Too late.")
        receiver.actor.finish("Goodbye.")
        receiver.actor.leave()
        await_status(failed, "failed")

        self._keep("an answered message", answered["cursor"], "event", "The parser is sound.")
        self._keep("a cancelled message", cancelled["cursor"], "event", "cancelled")
        self._ask("inbox", "--json", has=["answered", "cancelled", "failed", "Too late."])
        self._ask("show", receiver.actor.id, "--json", has=[answered["message_id"]])
        self._ask("channels", "--json", has=["Grün"])

    def _workers(self):
        (folder := self.box.home / "scribe").mkdir()
        script = "touch started; until [ -e stop ]; do sleep 0.1; done"
        # It may end before `run` first looks, and then only its prompt ties it to its session.
        command = "sh", "-c", script, "sh", (prompt := "Write it down.")
        run = self.box.start("run", "--name", "scribe", "--", *command, cwd=folder)
        until((folder / "started").exists, "the worker's start")
        CodexActor(self.box, cwd=folder, headless=True).turn("By name.", prompt)
        (folder / "stop").touch()
        assert "By name." in str(run.result())
        self._ask("show", "scribe", "--json", has=["By name."])
        self._ask("wait", "scribe", "--timeout", "10", has=["By name."])
        self.questions[-1]["kind"] = "wait"

    def _wakes(self):
        sleeper = Sleeper(self.box, resumed=SLEEPER)
        sleeper.actor.turn("I will wait.")
        taken_back = sleeper.set(self.box.arm("--channel", "never", env=sleeper.env))
        self._do("wake", "cancel", taken_back["wake_id"], "--json")
        self._keep("a wake's", self.box.arm("--channel", "alarm", env=sleeper.env), "waiting")
        sleeper.set(self.cursors["a wake's"])
        self._do("anchor", "new", "sleeper", "--json", env=sleeper.env)
        sleeper.actor.leave()

        self._ask("wake", "list", "--json", has=["pending", "cancelled"])
        self._ask("recover", "--json", env=sleeper.actor.env, has=["I will wait.", "sleeper-"])

    def _set_up(self):
        self._do("install", "claude", "codex", "--json")
        Site(self.box).command.close()  # It makes the token.
        self._ask("uninstall", "--json", exact=False, has=["config.toml"])

    def _further_use(self):
        for command in ("ps", "sources", "daemon status", "anchor new", "install claude"):
            self._ask(*command.split(), "--json", exact=False)
        self._ask("doctor", "--json", exact=False)
        minted = "--mint-phrase", "--mint-channel"
        self._ask("wait", "arm", SLEEPER, *minted, "--json", exact=False, has=["last_turn"])

    def _actor(self, kind=ClaudeActor, **options):
        """Its records are so old that no timer has yet to run out for them."""
        actor = kind(self.box, **options)
        actor.skew = -_HOUR
        return actor

    def _do(self, *command, **options):
        return self.box.json(*command, program=[COMMAND], **options)

    def _after(self, *watch):
        return self._do("wait", "on", *watch, "--timeout", "30")["cursor"]

    def _keep(self, about, cursor, status, *texts):
        self.cursors[about] = cursor
        timeout = "0" if status == "waiting" else "10"
        self._ask("wait", cursor, "--timeout", timeout, code=_EXITS[status], has=texts)
        self.questions[-1] |= {"about": f"the cursor for {about}", "kind": "wait"}

    def _ask(self, *command, env=None, exact=True, code=0, has=()):
        is_group = command[0] in ("anchor", "bookmark", "daemon", "wait", "wake")
        kind = " ".join(command[: 1 + is_group])
        question = {"about": " ".join(command), "kind": kind, "command": command}
        self.questions.append(question | {"env": env, "exact": exact})
        self.expected.append((code, has))
