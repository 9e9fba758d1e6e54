"""What the web UI and the terminal UI both show of a message."""

import re
from typing import NamedTuple, Self

from ccwatch_cli.display import speaker
from ccwatch_cli.views.diffs import Diff
from watchd.api.history import MessageHeading, MessageInfo

#: The diffs of one call show about so many characters in all, and each at least so many.
_DIFF_CHARACTERS, _LEAST_DIFF_CHARACTERS = 12_000, 500
_COMMAND = re.compile(r"(description: .*\n)?(?:command|cmd): ")
_ARGUMENT = re.compile(r"[a-z_]+: ")
_FENCED = re.compile(r"^(`{3,})([\w+#-]*)[ \t]*\n(.*?)^\1[ \t]*$\n?", re.MULTILINE | re.DOTALL)


def kind_of(message: MessageInfo, *, in_subagent: bool) -> str:
    """Its turn's outcome, or else who speaks."""
    return message.get("outcome") or speaker_of(message, in_subagent=in_subagent)


def speaker_of(message: MessageHeading, *, in_subagent: bool) -> str:
    """A subagent's first prompt comes from its parent."""
    who = speaker(message)
    is_task = in_subagent and message["sequence"] == 1 and who in ("system", "user")
    return "instructions" if is_task else who


class Passage(NamedTuple):
    """A part of a text. It is code if it has a ``language``, which is empty where not known."""

    text: str
    language: str | None = None


def passages_of(prompt: str) -> list[Passage]:
    """Only fenced code is told apart, since a prompt is seldom meant as Markdown."""
    passages, at = list[Passage](), 0
    for found in _FENCED.finditer(prompt):
        passages += Passage(prompt[at : found.start()]), Passage(found[3], found[2])
        at = found.end()
    passages.append(Passage(prompt[at:]))
    return [x._replace(text=x.text.strip("\n")) for x in passages if x.text.strip()]


class Call(NamedTuple):
    """A tool's name and its input, of which the code and the edits are set apart."""

    name: str
    code: Passage | None
    arguments: str
    diffs: list[Diff]

    @classmethod
    def of(cls, message: MessageInfo, sought: re.Pattern[str] | None = None) -> Self:
        """Diffs stand for the arguments, unless only those have what is ``sought``.

        Code that holds a patch is kept, since it may do more. It has no colours of its own,
        which would make a removed line look like an added one.
        """
        name, _, given = message["text"].partition("\n")
        edits = message.get("edits", ())
        share = max(_DIFF_CHARACTERS // (len(edits) or 1), _LEAST_DIFF_CHARACTERS)
        diffs = [Diff.of(edit).cut_to(share, sought) for edit in edits]
        if found := _COMMAND.match(given):
            lines = given[found.end() :].split("\n")
            end = len(lines)
            while end > 1 and _ARGUMENT.match(lines[end - 1]):
                end -= 1
            code = Passage("\n".join(lines[:end]), None if diffs else "bash")
            others = (found[1] or "") + "\n".join(lines[end:])
            return cls(name, code, others.strip("\n"), diffs)
        if name == "exec":  # Codex's tool that runs a script.
            return cls(name, Passage(given, None if diffs else "javascript"), "", diffs)
        texts = (text for diff in diffs for text in (diff.path, *(x.text for x in diff.lines)))
        is_shown = diffs and (sought is None or any(map(sought.search, texts)))
        return cls(name, None, "" if is_shown else given, diffs)

    def is_cut(self, text_is_cut: bool) -> bool:
        """Whether its whole text has more than is shown. Diffs are made from the whole."""
        shows_text = bool(self.code or self.arguments)
        return (text_is_cut and shows_text) or any(each.is_cut for each in self.diffs)

    @property
    def subject(self) -> str:
        """One line that tells it from other calls of its tool."""
        if self.diffs:
            return self.diffs[0].path.rpartition("/")[2]
        line = (self.code.text if self.code else self.arguments).partition("\n")[0]
        return line if self.code else line.split(": ", 1)[-1]
