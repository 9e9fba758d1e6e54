"""Builds what the scripted model does in one conversation."""

import json

from rig.script import replies

from .plans import CLAUDE, CODEX_DEFAULT

#: For turns that the agent starts by itself, whose number no plan can know.
SPARE_ANSWERS = 12


class Script:
    def __init__(self, run, name, depth=0):
        self.run, self.name = run, name
        #: 0 in the session that is waited for, 1 in its subagents, and so on.
        self.depth = depth
        self.prompt = f"Do the task. [[play {name}]]"
        self._directives = []

    def add(self, verb, arg=""):
        self._directives.append(f"[[{verb} {arg}]]")

    def say(self):
        """No two texts are the same, so that a wrong answer shows."""
        self.add("say", text := self.run.unique(f"Text of {self.name} "))
        return text

    def answer(self):
        text = self.say()
        self.add("next")
        return text

    def pause(self, seconds):
        self.add("wait", seconds)

    def tool(self, name, /, **args):
        self.add("tool", f"{name} {json.dumps(args)}")

    def nested_tool(self, name, /, **args):
        """A tool of Codex that its default model can reach only from JavaScript."""
        if self.run.plan.setup in CODEX_DEFAULT:
            self.add("js", f"text(await tools.{name.replace('.', '__')}({json.dumps(args)}))")
        else:
            self.tool(name, **args)

    def deferred_tool(self, name, /, **args):
        """A tool of Claude Code whose schema has to be asked for first."""
        self.tool("ToolSearch", query=f"select:{name}")
        self.tool(name, **args)

    def command(self, line, *, background=False):
        if self.run.plan.setup in CLAUDE or self.run.is_other:
            self.add("bg" if background else "sh", line)
        else:
            self.nested_tool("exec_command", cmd=line, yield_time_ms=250 if background else 30000)

    def meanwhile(self, action):
        """Hold the next reply back until ``action``, which takes its exchange, has been done."""
        gate = self.run.unique("gate")
        self.add("gate", gate)
        self.run.at_gate(gate, action)

    @property
    def planned_replies(self):
        return len(replies(" ".join(self._directives)))

    def text(self):
        spare = (
            f"[[wait 0.4]] [[say Late text {number} of {self.name}.]] [[next]]"
            for number in range(SPARE_ANSWERS)
        )
        return " ".join([*self._directives, *spare])
