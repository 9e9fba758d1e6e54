"""What OpenCode's permission rules add up to. No I/O.

The last rule that fits a call decides, and with none OpenCode asks. There is no sandbox, so a
session that may run any command may do everything.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.shapes import fits
from watchd.providers.parts.permissions import Reach, Rights

_OWN_SERVER = "ccwatch"


class Rule(NamedTuple):
    """In version 2's words. The action and the resource may have wildcards."""

    action: str
    resource: str
    effect: str


_DAMAGED = Rule("", "", "")


class _Standing(NamedTuple):
    """The effect of the last rule about all of one action, and the narrower rules after it."""

    name: str
    effect: str
    exceptions: Sequence[Rule]

    @property
    def is_allowed(self) -> bool:
        return self.effect == "allow"

    @property
    def asks(self) -> bool:
        return "ask" in (self.effect, *(rule.effect for rule in self.exceptions))

    def allowed(self) -> set[str]:
        return {f"{self.name}({x.resource})" for x in self.exceptions if x.effect == "allow"}

    def denied(self) -> set[str]:
        """Rules compare as text, so each names the later ones that may lift a part of it."""
        rules = [Rule(self.name, "*", self.effect), *self.exceptions]
        found = set()
        for index, rule in enumerate(rules):
            if rule.effect != "allow":
                lifted = ", ".join(x.resource for x in rules[index:] if x.effect == "allow")
                found.add(f"{self.name}({rule.resource}){f' but for {lifted}' if lifted else ''}")
        return found


def rules_in(value: object) -> list[Rule]:
    """From either version's JSON. What is damaged becomes a rule with no effect."""
    if not isinstance(value, list):
        return [] if value is None else [_DAMAGED]
    return list(map(_rule_in, value))


def _rule_in(value: object) -> Rule:
    keys = Rule._fields if dig(value, "effect") else ("permission", "pattern", "action")
    action, resource, effect = fields = [dig(value, key) for key in keys]
    if not fits(fields, [str]):
        return _DAMAGED
    return Rule("shell" if action == "bash" else action, resource, effect)


def rights_of(
    rules: Sequence[Rule], agent: str, directory: str, servers: Any, *, is_auto: bool
) -> Rights | None:
    """``servers`` lists its MCP servers. With ``is_auto`` its terminal approves whatever is asked.

    None if a rule or that list is damaged.
    """
    if not (fits(servers, [str]) and all(x.effect in ("allow", "ask", "deny") for x in rules)):
        return None
    rules = [Rule("*", "*", "ask"), *rules]
    if is_auto:
        rules = [x._replace(effect="allow") if x.effect == "ask" else x for x in rules]
    shell, edit = _standing(rules, "shell"), _standing(rules, "edit")
    mode = f"agent {agent}{', auto-approve' if is_auto else ''}"
    if shell.is_allowed:
        denied = frozenset(shell.denied() | edit.denied())
        return Rights(Reach.EVERYTHING, mode, denied=denied, bypasses=not (shell.asks or edit.asks))
    allowed = shell.allowed() | {f"mcp__{x}" for x in servers if _has_allowed_tools(rules, x)}
    network = _standing(rules, "webfetch").is_allowed
    if not edit.is_allowed:
        return Rights(Reach.NOTHING, mode, (), network, frozenset(allowed | edit.allowed()))
    outside = _standing(rules, "external_directory")
    folders = ("/",) if outside.is_allowed else (directory,)
    allowed |= outside.allowed()
    return Rights(
        Reach.FOLDERS, mode, folders, network, frozenset(allowed), frozenset(edit.denied())
    )


def _standing(rules: Sequence[Rule], action: str) -> _Standing:
    own = [rule for rule in rules if fnmatchcase(action, rule.action)]
    last = max(index for index, rule in enumerate(own) if rule.resource == "*")
    return _Standing(action, own[last].effect, own[last + 1 :])


def _has_allowed_tools(rules: Sequence[Rule], server: str) -> bool:
    """A tool's action is the server's name, an underscore and the tool's."""
    actions = {f"{server}_*", *(x.action for x in rules if x.action.startswith(f"{server}_"))}
    return server != _OWN_SERVER and any(_standing(rules, x).is_allowed for x in actions)
