"""What an agent itself says that it offers, and the lists that account for each thing."""

import re
import tomllib
from pathlib import Path

from rig import AGENTS, until

#: The table of a list that names scenarios. The others give reasons.
PLAYED = "scenario"
CATEGORIES = (PLAYED, "no_effect", "needs_account_or_network")
_MENU_LINE = re.compile(r"^ *([❯›]?) *(/[\w:-]+)  +\S", re.MULTILINE)


def listed(agent):
    """By category: each feature, with its scenarios or its reason."""
    tables = tomllib.loads(Path(__file__).with_name(f"{agent}.toml").read_text())
    return {
        category: [(name, text) for names, text in table.items() for name in names.split()]
        for category, table in tables.items()
    }


def offered(world, name):
    """Subcommands, ``--flags``, ``/commands`` and ``tool:Names``."""
    agent = AGENTS[name](world)
    found = _from_help(agent)
    if name == "claude":
        agent.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    else:
        found |= _from_help(agent, "exec") | _from_help(agent, "exec", "review")
        found |= _from_help(agent, "exec", "resume") | _from_help(agent, "exec", "fork")
    agent.headless("[[say Hello.]]").communicate()
    terminal = agent.interactive()
    found |= _from_menu(terminal)
    terminal.send(prompt := "[[say Hello again.]]")
    world.requested(prompt)
    if name == "codex":
        del agent.settings["model"]
        agent.headless(prompt := "[[js text(ALL_TOOLS.map(t => `<${t.name}>`).join())]] [[say .]]")
        nested = re.findall(r"<(\w+)>", world.requested(prompt, 1).tool_output)
        found |= {f"tool:{tool.replace('__', '.')}" for tool in nested}
    return found | {f"tool:{tool}" for each in world.model.exchanges for tool in _tools(each.body)}


def _from_help(agent, *subcommand):
    text = agent.spawn(*subcommand, "--help").communicate()[0]
    flags = re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", text, re.MULTILINE)
    section = "".join(re.findall(r"^Commands:\n((?:  .*\n)+)", text, re.MULTILINE))
    commands = re.findall(r"^  ([\w-]+)", section, re.MULTILINE)
    return {*flags, *(".".join([*subcommand, each]) for each in commands)}


def _from_menu(terminal):
    """Go down the menu that a slash opens, until it starts again."""

    def chosen():
        lines = _MENU_LINE.findall(terminal.screen())
        return next((name for mark, name in lines if mark), None)

    terminal.press("/")
    names = [until(chosen, "the menu")]
    while names[-1] not in names[:-1]:
        terminal.world.tmux("send-keys", "-t", terminal.pane, "Down")
        names.append(until(lambda: (name := chosen()) != names[-1] and name, "the next command"))
    terminal.press("C-u")
    return set(names)


def _tools(body):
    def names(tools, prefix=""):
        for tool in tools:
            name = tool.get("name", tool.get("type"))
            if "tools" in tool:
                yield from names(tool["tools"], "" if name == "functions" else f"{name}.")
            else:
                yield prefix + name

    yield from names(body.get("tools", []))
    for item in body.get("input", []):
        yield from names(item.get("tools", []))
    for deferred in re.findall(r"before calling them:(.*?)\\n\\n", str(body.get("messages"))):
        yield from re.findall(r"\\n(\w+)", deferred)
