"""What scenarios act on: one agent in a fresh project, and all that is planned for it."""

import itertools
import random
import subprocess
from contextlib import ExitStack
from pathlib import Path

from rig import AGENTS, RigError, until
from rig.driver import CHOICE
from rig.script import Directive
from rig.support import SUPPORT

from .plans import CODEX_DEFAULT, HEADLESS, OTHERS, SCENARIOS, Slot
from .scripts import Script


class Run:
    def __init__(self, world, plan):
        self.world, self.plan = world, plan
        self.agent = AGENTS[plan.agent](world)
        self.claude, self.headless = plan.agent == "claude", plan.mode == HEADLESS
        self.is_other = plan.setup in OTHERS
        self.random = random.Random(plan.seed)
        self._numbers = itertools.count(1)
        self.scripts = {}
        self.first = self.script("main")
        #: The script that steps are added to. Some steps hand over to another.
        self.main = self.first
        #: Commands leave a file here as they end.
        self.marks = world.root / "marks"

        self.prompt = self.main.prompt
        #: The arguments are these, in this order, and then a headless run's prompt.
        self.subcommand = list(self.agent.headless_args) if self.headless else []
        self.flags, self.last_args = [], []
        #: What a headless run reads from its standard input.
        self.input = ""
        #: Whether the session does another piece of work first, and how many there are in all.
        #: The other agents' terminals always do, since some have no session before that.
        self.has_past, self.works = self.is_other and not self.headless, 1
        #: What is done before the agent starts, before arming, and between arming and the prompt.
        self.before_start, self.before_arming, self.before_prompt = [], [], []
        #: Pairs of a condition and what to do, once, when it gives something.
        self.triggers = []
        #: Conditions without which the work is not over, however quiet the agent is.
        self.awaited = []
        #: By what they show: conditions that hold once the scenario has really happened.
        self.proofs = {}
        #: Ends what the agent has started outside its own process tree.
        self.cleanup = ExitStack()

        self.command = []
        self.process = self.terminal = self.session = None
        #: The exchange during which the agent was interrupted or killed, and when.
        self.cut = self.cut_at = None
        #: How many questions the screen has shown.
        self.questions = 0
        #: The kind of job that was left going for longer than a wait bears, if any.
        self.lasting_job = None
        self.ends_early = self.has_failing_calls = False
        #: Whether a subagent is stopped, so that a reply to it may reach nobody.
        self.abandons_replies = False
        #: Whether it leaves before any work, and whether it writes no transcript.
        self.leaves_idle = self.is_unrecorded = False
        #: Whether its transcript is deleted during the wait, and whether it is closed after it.
        self.is_deleted = self.is_closed_after = False
        self.shows_answer = True

    def prepare(self):
        self.marks.mkdir()
        self.git("init", "--initial-branch=main")
        self.commit("README")
        if self.claude:
            allowed = ["Edit", "Write", "NotebookEdit", "Monitor", "Skill", "Workflow", "WebSearch"]
            self.agent.settings["permissions"]["allow"] += allowed
            if not self.headless:  # It also asks unplanned, as for a file outside a worktree.
                self.on_question("Do you want to", is_due=False)
        elif self.plan.setup in CODEX_DEFAULT:
            del self.agent.settings["model"]
        elif self.is_other:
            self.agent.allowed = ["sh", "sleep", "echo", "exit"]
            (self.world.root / "bin" / SUPPORT[self.plan.agent].provider).symlink_to(
                self.agent.binary
            )
        for each in self.plan.scenarios:
            each.apply(*([self, self.main] if each.slot >= Slot.STEP else [self]))
        if not any(each.slot == Slot.END for each in self.plan.scenarios):
            self.main.answer()
        self.world.model.scripts |= {name: each.text() for name, each in self.scripts.items()}

    def unique(self, stem):
        return f"{stem}{next(self._numbers):03}"

    def script(self, stem, depth=0):
        name = self.unique(stem)
        self.scripts[name] = Script(self, name, depth)
        return self.scripts[name]

    def next_prompt(self):
        """A script for a further prompt of the same work."""
        script = self.script("more")
        script.pause(self.random.choice([0, 1]))
        script.answer()
        return script

    def task_for_subagent(self, parent, *, plain=False):
        """A script of random steps, which takes long enough to outlast its parent's turn."""
        script = self.script("sub", parent.depth + 1)
        script.pause(self.random.choice([0.3, 1, 2]))
        steps = [s for s in SCENARIOS if s.nests and s.fits(self.plan.setup, self.plan.mode)]
        if not plain and len(self.plan.names) > 1 and script.depth < 3:
            for step in self.random.sample(steps, self.random.randint(0, 2)):
                step.apply(self, script)
            if self.random.random() < 0.1:
                script.add("http", 400)
        script.answer()
        return script

    def slow_command(self):
        return f"sleep {self.random.choice([0.5, 1.5, 3])}; touch {self.marks}/{self.unique('end')}"

    def at_gate(self, name, action):
        def reached():
            held = (e for e in self.exchanges() if Directive("gate", name) in e.reply)
            return next(held, None)

        def act(exchange):
            action(exchange)
            self.world.model.gate(name).set()

        self.triggers.append((reached, act))

    def after_answer(self, script, action):
        """End the turn, and do ``action`` once the screen shows its answer."""
        text = script.answer()
        self.triggers.append(trigger := (lambda: text in self.terminal.screen(), action))
        self.proofs[f"what follows {text!r}"] = lambda: trigger not in self.triggers

    def hold_first_reply(self, gate):
        scripts, name = self.world.model.scripts, self.first.name
        scripts[name] = f"[[gate {gate}]] {scripts[name]}"

    def on_question(self, text, *, is_due=True):
        """Say yes, whenever the screen asks this."""

        def answer(_):
            if self.is_other:
                self.questions += self.agent.allow(self.terminal)
            else:
                self.questions += 1
                self._point_at_yes(text)
                asking = self.terminal.screen()
                self.terminal.press("Enter")
                until(lambda: self.terminal.screen() != asking, "the answer to be taken")
            self.triggers.append(trigger)

        self.triggers.append(trigger := (lambda: text in self.terminal.screen(), answer))
        if is_due:
            self.proofs[f"the question {text!r}"] = lambda: self.questions

    def _point_at_yes(self, question):
        """That is the first choice, but for a menu without numbers in Claude Code's plan mode."""
        screen = self.terminal.screen
        until(lambda: CHOICE.search(screen()) or "❯ No" in screen(), "the menu")
        if CHOICE.search(screen()):
            self.terminal.asked(question)
        else:
            until(lambda: self.terminal.press("Down") or "❯ Yes" in screen(), "the choice of Yes")

    def must_reach_model(self, text):
        exchanges = self.world.model.exchanges
        self.proofs[f"{text!r} in a request"] = lambda: any(text in str(e.body) for e in exchanges)

    def hook(self, event, body, matcher=""):
        self.agent.add_hook(event, f"sh {self.write(f'~/{self.unique(event)}.sh', body)}", matcher)
        if not self.claude and "--dangerously-bypass-hook-trust" not in self.flags:
            self.flags.append("--dangerously-bypass-hook-trust")  # The hooks are the test's own.

    def write(self, name, text):
        """Write a file in the project, or under ``~/``."""
        path = self.world.home / name[2:] if name.startswith("~/") else self.world.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def editable(self, suffix=".txt"):
        """A path for an editing tool. Only those touch files of such names."""
        return Path(self.world.cwd, self.unique("edited") + suffix)

    def call_agent(self, *args):
        """Run another of the agent's commands to its end, and return what it printed."""
        process = self.agent.spawn(*args)
        output = process.communicate(timeout=60)[0]
        if process.returncode:
            raise RigError(f"`{args[0]}` failed: {output}")
        return output

    def git(self, *args):
        identity = ["-c", "user.name=Demo", "-c", "user.email=demo@example.invalid"]
        where = {"cwd": self.world.cwd, "env": self.world.env}
        subprocess.run(["git", *identity, *args], check=True, capture_output=True, **where)

    def commit(self, name):
        self.git("add", self.write(name, "A line.\n"))
        self.git("commit", "--message", f"Add {name}")

    def sessions(self):
        """The ids of the sessions so far, oldest first."""
        paths = sorted(self.agent.transcripts(), key=lambda path: path.stat().st_mtime)
        return [path.stem[-36:] for path in paths if "subagents" not in path.parts]

    def exchanges(self, *, own=False):
        """The requests of this work, or with ``own`` only those that no subagent made."""
        names = {name for name, each in self.scripts.items() if not (own and each.depth)}
        named = [each for each in self.world.model.exchanges if each.name in names]
        # Claude Code also quotes prompts in side requests, which offer no tools.
        return [each for each in named if not self.claude or each.body.get("tools")]
